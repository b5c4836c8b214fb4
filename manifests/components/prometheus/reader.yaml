# The scrape has an identity of its own, so that Prometheus's token is never sent to a self-signed server.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-metrics-reader
  namespace: muster-system
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: muster-metrics-reader
  namespace: muster-system
  annotations:
    kubernetes.io/service-account.name: muster-metrics-reader
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-metrics-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-metrics-reader
subjects:
  - kind: ServiceAccount
    name: muster-metrics-reader
    namespace: muster-system
