apiVersion: scheduling.muster.dev/v1alpha1
kind: TeamQueue
metadata:
  name: research
spec:
  namespaces: [research]
  resources:
    - {name: nvidia.com/gpu, guaranteed: 8}
