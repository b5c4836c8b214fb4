# One launcher and at least four of six workers. Five workers without the launcher would not start.
apiVersion: scheduling.muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: mpi
spec:
  minMember: 5
  roles:
    - name: launcher
      minMember: 1
      selector:
        matchLabels: {role: launcher}
    - name: worker
      minMember: 4
      selector:
        matchLabels: {role: worker}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: mpi-launcher
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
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
        scheduling.x-k8s.io/pod-group: mpi
        role: launcher
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: launcher
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: mpi-worker
spec:
  completionMode: Indexed
  completions: 6
  parallelism: 6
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
        scheduling.x-k8s.io/pod-group: mpi
        role: worker
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {nvidia.com/gpu: 1}
