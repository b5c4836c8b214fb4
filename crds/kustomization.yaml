# Generated from the models in operator/muster/api by `make crds`. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- schedulingprofiles.scheduling.muster.dev.yaml
- podgroups.scheduling.muster.dev.yaml
- teamqueues.scheduling.muster.dev.yaml
- backlogs.scheduling.muster.dev.yaml
