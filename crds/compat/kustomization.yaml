# Generated from the models in operator/muster/api by `make crds`. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- podgroups.scheduling.x-k8s.io.yaml
