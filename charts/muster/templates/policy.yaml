{{- include "muster.policy" (dict "root" . "kind" "SchedulingProfile" "specs" .Values.profiles) }}
{{- include "muster.policy" (dict "root" . "kind" "TeamQueue" "specs" .Values.queues) }}
