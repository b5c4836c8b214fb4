# Never keep room idle for a waiting gang.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  # A JSON patch, because a merge would replace the whole pluginConfig list.
  - target: {kind: SchedulingProfile, name: batch}
    patch: |
      - op: add
        path: /spec/pluginConfig/-
        value: {name: Coscheduling, args: {maxReservationSeconds: 0}}
