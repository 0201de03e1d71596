apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamclf
spec:
  replicas: 2  # One works; the other is its standby. All state is in Kafka.
  # Releases may overlap: an old worker exits once it meets what a later revision wrote. With
  # several shards that is at once, so prefer `type: Recreate` there. See docs/operations.md.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: streamclf}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamclf}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: streamclf}
      containers:
        - name: streamclf
          image: streamclf
          args: [serve, -c, /etc/streamclf/streamclf.toml]
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # A standby is ready too, so a rolling update does not wait for it to take over.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]  # Until the Service has stopped sending requests here.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/streamclf, readOnly: true}
            - {name: token, mountPath: /run/secrets/streamclf, readOnly: true}
            - {name: cache, mountPath: /var/lib/streamclf}
      volumes:
        - name: config
          configMap: {name: streamclf}
        - name: token
          secret: {secretName: streamclf, defaultMode: 288}  # Octal 440.
        - name: cache
          emptyDir: {}
