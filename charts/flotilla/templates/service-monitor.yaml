{{- /* An upgrade with --reuse-values brings no defaults for a block that the last release lacked. */}}
{{- $monitor := (.Values.monitoring | default dict).serviceMonitor | default dict }}
{{- if and $monitor.enabled (ne .Values.installMode "agent") }}
{{- /* The operator makes this Service. */}}
{{- $selector := dict "flotilla.io/installation" (include "flotilla.name" .) "flotilla.io/component" "flotilla" }}
{{- include "flotilla.serviceMonitor" (list . "flotilla" $selector) | nindent 0 }}
{{- end }}
