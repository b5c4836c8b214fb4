# A morning on a training cluster: small jobs first, then gangs that need whole nodes.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: batch/v1
kind: Job
metadata:
  name: notebooks
  annotations: {simulate.muster.dev/arrival-seconds: "0"}
spec:
  parallelism: 8
  completions: 8
  template:
    metadata:
      annotations:
        scheduling.muster.dev/expected-runtime-seconds: "7200"
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          resources:
            limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  annotations: {simulate.muster.dev/arrival-seconds: "300"}
spec:
  parallelism: 8
  completions: 24
  template:
    metadata:
      annotations:
        scheduling.muster.dev/expected-runtime-seconds: "1500"
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          resources:
            limits: {cpu: "12", memory: 48Gi, nvidia.com/gpu: "2"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  annotations: {simulate.muster.dev/arrival-seconds: "900"}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        scheduling.muster.dev/expected-runtime-seconds: "3600"
        scheduling.muster.dev/min-member: "4"
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          resources:
            limits: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "8"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  annotations: {simulate.muster.dev/arrival-seconds: "1800"}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        scheduling.muster.dev/expected-runtime-seconds: "1800"
        scheduling.muster.dev/min-member: "2"
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          resources:
            limits: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "8"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  annotations: {simulate.muster.dev/arrival-seconds: "3000"}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        scheduling.muster.dev/expected-runtime-seconds: "900"
        scheduling.muster.dev/min-member: "4"
    spec:
      schedulerName: muster
      priorityClassName: urgent
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          resources:
            limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4"}
