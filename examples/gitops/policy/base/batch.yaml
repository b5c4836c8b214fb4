# Pods with `schedulerName: batch` fill GPU nodes one by one, which leaves whole nodes free for large gangs.
apiVersion: scheduling.muster.dev/v1alpha1
kind: SchedulingProfile
metadata:
  name: batch
spec:
  plugins:
    score:
      disabled:
        - name: NodeResourcesBalancedAllocation
  pluginConfig:
    - name: NodeResourcesFit
      args:
        scoringStrategy:
          type: MostAllocated
          resources:
            - {name: nvidia.com/gpu, weight: 5}
            - {name: cpu, weight: 1}
            - {name: memory, weight: 1}
