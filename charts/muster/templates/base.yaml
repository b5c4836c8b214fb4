{{- /* Helm stores a release in its namespace before it sends anything, so a chart cannot make that one. */ -}}
{{- if ne (include "muster.namespace" .) .Release.Namespace }}
{{- include "muster.objects" (dict "root" . "folder" "namespace" "keep" true) }}
{{- end }}
{{- include "muster.objects" (dict "root" . "folder" "base") }}
