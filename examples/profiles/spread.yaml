# Prefer the emptiest nodes, and keep the pods of each Service or controller even across zones.
# Pods choose this profile with `schedulerName: spread`.
apiVersion: scheduling.muster.dev/v1alpha1
kind: SchedulingProfile
metadata:
  name: spread
spec:
  plugins:
    score:
      enabled:
        - name: PodTopologySpread
          weight: 5
  pluginConfig:
    - name: NodeResourcesFit
      args:
        scoringStrategy:
          type: LeastAllocated
    - name: PodTopologySpread
      args:
        defaultingType: List
        defaultConstraints:
          - topologyKey: topology.kubernetes.io/zone
            maxSkew: 1
            whenUnsatisfiable: ScheduleAnyway
