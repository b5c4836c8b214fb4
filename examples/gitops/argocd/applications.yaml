apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: muster
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/muster
    targetRevision: main
    path: examples/gitops/muster
  destination:
    server: https://kubernetes.default.svc
  syncPolicy:
    automated: {prune: true, selfHeal: true}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: muster-policy
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/muster
    targetRevision: main
    path: examples/gitops/policy/overlays/production
  destination:
    server: https://kubernetes.default.svc
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # The first sync fails until the other application has installed the CRD.
    retry:
      limit: 10
      backoff: {duration: 5s, factor: 2, maxDuration: 1m}
