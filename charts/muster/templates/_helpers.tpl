{{/* Where muster runs: the release's namespace, or muster-system if none was chosen. */}}
{{- define "muster.namespace" -}}
{{- eq .Release.Namespace "default" | ternary "muster-system" .Release.Namespace -}}
{{- end -}}

{{/*
The objects in a folder of files/, moved to muster's namespace. They do not pass through the template engine,
since alerts have braces of their own. `labels` are added to each, and with `keep` Helm never deletes them.
*/}}
{{- define "muster.objects" -}}
{{- $namespace := include "muster.namespace" .root -}}
{{- range $path, $_ := .root.Files.Glob (printf "files/%s/*.yaml" .folder) -}}
{{- range $.root.Files.Get $path | replace "muster-system" (quote $namespace) | splitList "\n---\n" -}}
{{- $object := fromYaml . -}}
{{- with $object.Error }}{{ fail (printf "%s: %s" $path .) }}{{ end -}}
{{- $labels := merge (dict "app.kubernetes.io/name" "muster") ($.labels | default dict) -}}
{{- $_ := merge $object.metadata (dict "labels" $labels) -}}
{{- if $.keep -}}
{{- $_ := merge $object.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) -}}
{{- end }}
---
{{ toYaml $object }}
{{- end -}}
{{- end -}}
{{- end -}}

{{/*
A SchedulingProfile or a TeamQueue for each of `specs`.

Helm cannot send an object together with its CRD. So while the kind is not served, the objects are hooks, which
are sent afterwards. They carry Helm's marks of ownership, so the next upgrade adopts them and edits them in place.
*/}}
{{- define "muster.policy" -}}
{{- $served := .root.Capabilities.APIVersions.Has (printf "scheduling.muster.dev/v1alpha1/%s" .kind) -}}
{{- range $name, $spec := .specs }}
---
apiVersion: scheduling.muster.dev/v1alpha1
kind: {{ $.kind }}
metadata:
  name: {{ quote $name }}
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: {{ $.root.Release.Service }}
  annotations:
    helm.sh/resource-policy: keep
    meta.helm.sh/release-name: {{ quote $.root.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.root.Release.Namespace }}
    {{- if and $.root.Values.crds.enabled (not $served) }}
    helm.sh/hook: post-install,post-upgrade
    {{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end -}}
{{- end -}}
