# vision runs a sweep of 128 trials of an hour, and ten minutes later speech submits a gang of two whole nodes.
# The annotations of time are for `muster simulate` and the sandbox.
apiVersion: v1
kind: Namespace
metadata:
  name: vision
---
apiVersion: v1
kind: Namespace
metadata:
  name: speech
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: vision
spec:
  completions: 128
  parallelism: 64
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    metadata:
      annotations:
        sandbox.muster.dev/run-seconds: "3600"
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: trial
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: speech
  annotations:
    simulate.muster.dev/arrival-seconds: "600"
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    metadata:
      annotations:
        scheduling.muster.dev/min-member: "2"
        sandbox.muster.dev/run-seconds: "1800"
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "1800"]
          resources:
            limits: {nvidia.com/gpu: 8}
