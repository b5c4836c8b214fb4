# Two teams share 64 GPUs. Each can always get what it is guaranteed, and may borrow whatever is idle.
apiVersion: scheduling.muster.dev/v1alpha1
kind: TeamQueue
metadata:
  name: vision
spec:
  namespaces: [vision]
  resources:
    - {name: nvidia.com/gpu, guaranteed: 32}
---
apiVersion: scheduling.muster.dev/v1alpha1
kind: TeamQueue
metadata:
  name: speech
spec:
  namespaces: [speech]
  resources:
    - {name: nvidia.com/gpu, guaranteed: 32}
