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
        - name: Defragmentation
    score:
      disabled: # These two would spread pods again.
        - name: NodeResourcesFit
        - name: NodeResourcesBalancedAllocation
  pluginConfig:
    - name: PodTopologySpread
      args:
        defaultingType: List # Spread only the pods that ask for it.
    - name: Defragmentation
      args:
        # A pod or gang that only fragmentation blocks is told which moves would start it. Change this to
        # Move to have them made. Only pods annotated scheduling.muster.dev/movable: "true" count.
        mode: Report
    - name: Coscheduling
      args:
        reserveAfterSeconds: 60
        # A pod that needs a whole node starves behind small jobs just as a gang does. Some GPUs idle
        # while its node empties, and small jobs wait a little longer.
        reserveForLonePods: true
        # A gang that has lost a node holds GPUs that do no work. Ten minutes lets a node reboot, or an
        # autoscaler replace it. A Job survives the restart if its podFailurePolicy ignores DisruptionTarget.
        restartBrokenAfterSeconds: 600
