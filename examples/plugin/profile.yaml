# Pods choose this profile with `schedulerName: thrifty`. It needs the package in this folder.
apiVersion: scheduling.muster.dev/v1alpha1
kind: SchedulingProfile
metadata:
  name: thrifty
spec:
  plugins:
    multiPoint:
      enabled:
        - {name: CheapestNode, weight: 10}
        - {name: Approval}
  pluginConfig:
    - name: Approval
      args: {timeout: 5m}
