# A gang with no PodGroup: one annotation makes the pods of this Job start together.
# In a CronJob's template, it makes a gang of each run.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 0
  backoffLimitPerIndex: 0
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    metadata:
      annotations:
        scheduling.muster.dev/min-member: "3"
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
