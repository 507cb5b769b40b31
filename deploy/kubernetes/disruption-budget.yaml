apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenfold
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tenfold
