# It wants more CPUs than any node of the sandbox has.
apiVersion: v1
kind: Pod
metadata:
  name: too-large
spec:
  schedulerName: muster
  nodeSelector: {topology.kubernetes.io/zone: zone-0}
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: "20"}
