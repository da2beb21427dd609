{{- /* The chart's own pod, the operator or the agent, has a Service only in order to be scraped. */}}
{{- $monitor := (.Values.monitoring | default dict).serviceMonitor | default dict }}
{{- if $monitor.enabled }}
{{- $part := ternary "agent" "operator" (eq .Values.installMode "agent") }}
{{- $selector := dict "app.kubernetes.io/name" (print "flotilla-" $part) "app.kubernetes.io/instance" .Release.Name }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "flotilla.name" . }}-{{ $part }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $selector (include "flotilla.labels" . | fromJson) | toJson }}
spec:
  clusterIP: None
  selector: {{ toJson $selector }}
  ports: [{name: metrics, port: 8080, protocol: TCP}]
---
{{ include "flotilla.serviceMonitor" (list . $part $selector) }}
{{- end }}
