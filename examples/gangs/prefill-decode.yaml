# Disaggregated inference, all in one zone. It starts with at least one prefill replica of two pods and one
# decode replica of four, each in a rack. The second replica of either kind is bound, whole, as room allows.
apiVersion: scheduling.muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: llm
spec:
  minMember: 6
  topology:
    required: topology.kubernetes.io/zone
  roles:
    - name: prefill
      minMember: 2
      selector: {matchLabels: {role: prefill}}
      segments: {size: 2, requiredTopology: example.com/rack}
    - name: decode
      minMember: 4
      selector: {matchLabels: {role: decode}}
      segments: {size: 4, requiredTopology: example.com/rack}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: prefill
spec:
  replicas: 4
  podManagementPolicy: Parallel
  serviceName: prefill
  selector:
    matchLabels: {app: llm, role: prefill}
  template:
    metadata:
      labels: {app: llm, role: prefill, scheduling.x-k8s.io/pod-group: llm}
    spec:
      schedulerName: muster
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {nvidia.com/gpu: 1}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: decode
spec:
  replicas: 8
  podManagementPolicy: Parallel
  serviceName: decode
  selector:
    matchLabels: {app: llm, role: decode}
  template:
    metadata:
      labels: {app: llm, role: decode, scheduling.x-k8s.io/pod-group: llm}
    spec:
      schedulerName: muster
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {nvidia.com/gpu: 1}
