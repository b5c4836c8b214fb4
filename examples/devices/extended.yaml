# A gang of four plain nvidia.com/gpu pods. It also runs on nodes that have only ResourceSlices:
#   muster sandbox --resource-slices --newer-features
apiVersion: scheduling.muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: pretrain
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: pretrain
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {nvidia.com/gpu: 2}
