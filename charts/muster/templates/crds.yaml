{{- /* Helm would never upgrade these in a crds/ folder. They are kept, since deleting one deletes its objects. */ -}}
{{- if .Values.crds.enabled }}
{{- include "muster.objects" (dict "root" . "folder" "crds" "keep" true) }}
{{- end }}
