# The label is the one that the sidecar of Grafana's Helm chart looks for.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: muster-dashboard
    namespace: muster-system
    files: [muster.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
