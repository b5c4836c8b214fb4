# Four workers that start together or not at all. Watch them with `kubectl get gangs`.
apiVersion: scheduling.muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: train
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A member that crashes fails the Job. One that is preempted does not: the gang starts again, whole.
  backoffLimit: 0
  # Without this, the Job's delay before it replaces the gang doubles with each member that was preempted.
  backoffLimitPerIndex: 0
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: train
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
