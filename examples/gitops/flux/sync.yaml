apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: muster
  namespace: flux-system
spec:
  url: https://git.example.com/platform/muster
  ref: {branch: main}
  interval: 1m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: muster
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: muster}
  path: ./examples/gitops/muster
  interval: 10m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: muster-policy
  namespace: flux-system
spec:
  # A profile or a queue cannot be in the same apply as its CRD.
  dependsOn:
    - name: muster
  sourceRef: {kind: GitRepository, name: muster}
  path: ./examples/gitops/policy/overlays/production
  interval: 10m
  prune: true
  # The health check. Flux waits for each observedGeneration, then passes on Ready and fails on Stalled.
  wait: true
  timeout: 2m
