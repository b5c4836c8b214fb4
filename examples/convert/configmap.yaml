# The ConfigMap of a second kube-scheduler, with an extender that shares GPUs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-share-scheduler
  namespace: kube-system
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    percentageOfNodesToScore: 50
    profiles:
      - schedulerName: gpu-share
    extenders:
      - urlPrefix: http://gpu-share.kube-system.svc:8080/scheduler
        filterVerb: filter
        httpTimeout: 10s
        nodeCacheCapable: true
        managedResources:
          - {name: example.com/gpu-memory, ignoredByScheduler: true}
