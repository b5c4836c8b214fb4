# Start keeping room for a gang once it has waited two minutes.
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
        value: {name: Coscheduling, args: {reserveAfterSeconds: 120}}
