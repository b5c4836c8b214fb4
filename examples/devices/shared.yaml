# Four pods share one GPU, with 20Gi of its memory each.
#   muster sandbox --nodes 1 --gpus 1 --gpu-mode shared
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: quarter-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.example.com
            capacity:
              requests: {memory: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notebook
spec:
  replicas: 4
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook}
    spec:
      schedulerName: muster
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: quarter-gpu}
      containers:
        - name: notebook
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m}
            claims: [{name: gpu}]
