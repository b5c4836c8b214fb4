# Four workers of two GPUs each, all in one zone, and in one rack of it if any has room.
apiVersion: scheduling.muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: allreduce
spec:
  minMember: 4
  topology:
    required: topology.kubernetes.io/zone
    preferred: [example.com/rack]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: allreduce
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  backoffLimitPerIndex: 0
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: allreduce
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
