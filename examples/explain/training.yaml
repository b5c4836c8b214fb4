# A gang that wants more GPUs than the sandbox has.
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  completions: 8
  parallelism: 8
  template:
    metadata:
      annotations:
        scheduling.muster.dev/min-member: "8"
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            limits: {nvidia.com/gpu: "4"}
