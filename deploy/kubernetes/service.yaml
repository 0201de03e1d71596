apiVersion: v1
kind: Service
metadata:
  name: streamclf
  labels: {app.kubernetes.io/name: streamclf}
spec:
  selector: {app.kubernetes.io/name: streamclf}
  ports:
    - {name: http, port: 8000, targetPort: http}
