apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: muster
  namespace: muster-system
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
  podMetricsEndpoints:
    - port: https
      scheme: https
      interval: 30s
      authorization:
        credentials: {name: muster-metrics-reader, key: token}
      tlsConfig:
        insecureSkipVerify: true
