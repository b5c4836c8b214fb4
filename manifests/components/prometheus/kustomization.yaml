# Has the Prometheus Operator scrape every replica, as job="muster".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - reader.yaml
  - pod-monitor.yaml
