# A model that is served by rings of three pods: ranks 0 to 2, 3 to 5, and 6 to 8. One ring is enough to start.
# Each ring is bound whole, in one rack, or waits whole.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rings
spec:
  replicas: 9
  podManagementPolicy: Parallel # Otherwise only the first pod is made, and no ring is ever complete.
  serviceName: rings
  selector:
    matchLabels: {app: rings}
  template:
    metadata:
      labels: {app: rings}
      annotations:
        scheduling.muster.dev/min-member: "3"
        scheduling.muster.dev/segment-size: "3"
        scheduling.muster.dev/segment-topology: example.com/rack
    spec:
      schedulerName: muster
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {nvidia.com/gpu: 2}
