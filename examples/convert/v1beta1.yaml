# A packing scheduler, as it was configured for Kubernetes 1.19.
apiVersion: kubescheduler.config.k8s.io/v1beta1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceLock: endpointsleases
profiles:
  - schedulerName: packer
    plugins:
      score:
        disabled:
          - name: NodeResourcesLeastAllocated
        enabled:
          - name: NodeResourcesMostAllocated
            weight: 5
          - name: SelectorSpread
            weight: 1
    pluginConfig:
      - name: NodeResourcesMostAllocated
        args:
          resources:
            - {name: cpu, weight: 1}
            - {name: nvidia.com/gpu, weight: 3}
