apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - namespace.yaml
  - rbac.yaml
  - user-roles.yaml
  - flow-schemas.yaml
  - deployment.yaml
  - disruption-budget.yaml
labels:
  - pairs:
      app.kubernetes.io/name: muster
