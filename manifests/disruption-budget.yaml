apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster
  namespace: muster-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
