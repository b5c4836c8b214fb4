apiVersion: v1
kind: Pod
metadata: {name: urgent}
spec:
  schedulerName: muster
  priorityClassName: high
  containers: [{name: main, image: main, resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: pair}
spec:
  parallelism: 2
  template:
    metadata:
      annotations: {scheduling.muster.dev/min-member: "2", scheduling.muster.dev/expected-runtime-seconds: "60"}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers: [{name: main, image: main, resources: {requests: {cpu: 1}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: large}
spec:
  parallelism: 2
  template:
    metadata:
      annotations: {scheduling.muster.dev/min-member: "2", scheduling.muster.dev/expected-runtime-seconds: "60"}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers: [{name: main, image: main, resources: {requests: {cpu: 9}}}]
