# Kueue resumes this Job when its queue has the quota. muster then starts its three pods together.
apiVersion: batch/v1
kind: Job
metadata:
  name: queued
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  suspend: true
  completionMode: Indexed
  completions: 3
  parallelism: 3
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
      schedulerName: admitted
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
