# For GPU clusters: place each pod where it wastes the fewest GPUs, so that whole nodes stay free, and keep
# room for a gang that has waited a minute. Pods choose this profile with `schedulerName: gpu`.
apiVersion: scheduling.muster.dev/v1alpha1
kind: SchedulingProfile
metadata:
  name: gpu
spec:
  plugins:
    multiPoint:
      enabled:
        - name: GpuFragmentation
    score:
      disabled: # These two would spread pods again.
        - name: NodeResourcesFit
        - name: NodeResourcesBalancedAllocation
  pluginConfig:
    - name: PodTopologySpread
      args:
        defaultingType: List # Spread only the pods that ask for it.
    - name: Coscheduling
      args:
        reserveAfterSeconds: 60
