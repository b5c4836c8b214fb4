# For training: pack GPUs so that whole nodes stay free, and keep room for a gang that has waited a minute.
# Pods choose this profile with `schedulerName: gpu`.
apiVersion: scheduling.muster.dev/v1alpha1
kind: SchedulingProfile
metadata:
  name: gpu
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
            - {name: nvidia.com/gpu, weight: 10}
            - {name: cpu, weight: 1}
            - {name: memory, weight: 1}
    - name: Coscheduling
      args:
        reserveAfterSeconds: 60
