# Four workers with two GPUs each, both on one NUMA node. They start together or not at all.
# `muster sandbox --resource-slices` publishes such GPUs, and their DeviceClass.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.example.com
            count: 2
            selectors:
              - cel:
                  expression: device.capacity["gpu.example.com"].memory.compareTo(quantity("40Gi")) >= 0
      constraints:
        - matchAttribute: gpu.example.com/numa
---
apiVersion: scheduling.muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: finetune
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: finetune
    spec:
      schedulerName: muster
      restartPolicy: Never
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: two-gpus
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            claims:
              - name: gpus
