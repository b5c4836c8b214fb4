image:
  # No image is published: build the Dockerfile, and name your copy.
  repository: muster
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: ""
imagePullSecrets: []

# A leader and a warm standby.
replicas: 2
# Flags of `muster run`, such as --v=2.
extraArgs: []
# More rules for muster's ServiceAccount, for the kinds that your own plugins read.
extraRules: []

# No limits: memory grows with the cluster, and throttling delays the Lease's renewal.
resources:
  requests: {cpu: 500m, memory: 512Mi}
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

crds:
  # Install and upgrade the CRDs. Helm never deletes them.
  enabled: true

# `labels` are for the selectors of your Prometheus and Grafana.
monitoring:
  # A PodMonitor, and an identity for the scrape. It needs the Prometheus Operator.
  prometheus:
    enabled: false
    labels: {}
  # A PrometheusRule. It needs the Prometheus Operator.
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for the sidecar of Grafana's chart.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# The spec of each SchedulingProfile, by name. Helm never deletes one.
#   binpack:
#     pluginConfig:
#       - name: NodeResourcesFit
#         args: {scoringStrategy: {type: MostAllocated}}
profiles: {}

# The spec of each TeamQueue, by name. Helm never deletes one.
#   research:
#     namespaces: [research]
#     resources:
#       - {name: nvidia.com/gpu, guaranteed: 8}
queues: {}
