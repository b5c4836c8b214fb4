{{- with .Values.extraRules }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-extra
  labels:
    app.kubernetes.io/name: muster
rules:
  {{- toYaml . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-extra
  labels:
    app.kubernetes.io/name: muster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-extra
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: {{ include "muster.namespace" $ | quote }}
{{- end }}
