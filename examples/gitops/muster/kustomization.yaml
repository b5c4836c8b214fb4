# The scheduler and its CRDs, with your build of the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../manifests
images:
  - name: muster
    newName: registry.example.com/muster
    newTag: 0.1.0
