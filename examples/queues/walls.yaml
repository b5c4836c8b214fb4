# The same teams, each walled into its half. Compare it with teams.yaml in `muster simulate`.
apiVersion: scheduling.muster.dev/v1alpha1
kind: TeamQueue
metadata:
  name: vision
spec:
  namespaces: [vision]
  resources:
    - {name: nvidia.com/gpu, guaranteed: 32, limit: 32}
---
apiVersion: scheduling.muster.dev/v1alpha1
kind: TeamQueue
metadata:
  name: speech
spec:
  namespaces: [speech]
  resources:
    - {name: nvidia.com/gpu, guaranteed: 32, limit: 32}
