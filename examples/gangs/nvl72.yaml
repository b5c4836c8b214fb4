# A job of 32 nodes across NVL72 racks. A rack is 18 nodes of 4 GPUs that share the label nvidia.com/gpu.clique.
# Ranks 0 to 15 get one rack and 16 to 31 another, so each rack may have two nodes down. If the job loses a node
# that its rack cannot replace, it is restarted whole after five minutes, provided that it then fits.
#
# On the sandbox:
#   muster sandbox --nodes 54
#   for n in 0 1 2; do kubectl label nodes -l example.com/rack=rack-$n-0 nvidia.com/gpu.clique=$n; done
apiVersion: scheduling.muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: pretrain
spec:
  minMember: 32
  segments:
    size: 16
    requiredTopology: nvidia.com/gpu.clique
  restartBrokenAfterSeconds: 300
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  completionMode: Indexed # The index is the rank.
  completions: 32
  parallelism: 32
  backoffLimit: 0
  backoffLimitPerIndex: 0
  # Without this, a restart would count against the limits above, and fail the Job.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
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
            limits: {nvidia.com/gpu: 4}
