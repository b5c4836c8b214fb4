# Three replicas of a leader and three workers. Each replica is a gang of its own, in one rack: it is bound
# whole, or waits whole. A cluster needs the LeaderWorkerSet operator; `muster simulate` does not.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
spec:
  replicas: 3
  startupPolicy: LeaderCreated # Under LeaderReady the workers would wait for the leader, and it for them.
  leaderWorkerTemplate:
    size: 4
    workerTemplate: # The leader's too. A leaderTemplate would need the same annotations.
      metadata:
        annotations:
          scheduling.muster.dev/min-member: "4"
          # A leader and its workers have different controllers, so the operator's labels tell the replicas apart.
          scheduling.muster.dev/group-by: leaderworkerset.sigs.k8s.io/name,leaderworkerset.sigs.k8s.io/group-index
          scheduling.muster.dev/required-topology: example.com/rack
      spec:
        schedulerName: muster
        containers:
          - name: server
            image: busybox:1.37
            command: [sleep, infinity]
            resources:
              requests: {cpu: 500m, memory: 256Mi}
              limits: {nvidia.com/gpu: 2}
