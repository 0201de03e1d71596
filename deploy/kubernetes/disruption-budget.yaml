apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamclf
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamclf}
