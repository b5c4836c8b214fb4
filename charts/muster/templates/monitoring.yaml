{{- range $folder := list "prometheus" "alerts" }}
{{- $part := get $.Values.monitoring $folder }}
{{- if $part.enabled }}
{{- include "muster.objects" (dict "root" $ "folder" $folder "labels" $part.labels) }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-dashboard
  namespace: {{ include "muster.namespace" . | quote }}
  labels:
    {{- merge (dict "app.kubernetes.io/name" "muster") (.Values.monitoring.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  {{- (.Files.Glob "files/dashboard/*.json").AsConfig | nindent 2 }}
{{- end }}
