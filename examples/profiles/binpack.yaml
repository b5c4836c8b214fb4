# Fill nodes before starting on empty ones, so that an autoscaler can remove the rest.
# Pods choose this profile with `schedulerName: binpack`.
apiVersion: scheduling.muster.dev/v1alpha1
kind: SchedulingProfile
metadata:
  name: binpack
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
