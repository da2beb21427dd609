{{- $given := (.Values.monitoring | default dict).prometheusRule | default dict }}
{{- if $given.enabled }}
{{- $name := include "flotilla.name" . }}
{{- $isAgent := eq .Values.installMode "agent" }}
{{- $ours := printf "namespace=%q" .Release.Namespace }}
{{- $controllers := printf "%s, job=\"%s-%s\"" $ours $name (ternary "agent" "flotilla" $isAgent) }}
{{- $operator := printf "%s, job=\"%s-operator\"" $ours $name }}
{{- $everyJob := ternary $controllers (printf "%s, job=~\"%s-(flotilla|operator)\"" $ours $name) $isAgent }}
{{- $days := $given.certificateDays | default 14 | int | toString }}
{{- $disabled := $given.disabled | default list }}

{{- $rules := list }}
{{- $unknown := $disabled }}
{{- range .Files.Get "alerts.yaml" | replace "$CERTIFICATE_DAYS" $days | fromYamlArray }}
{{- $unknown = without $unknown .alert }}
{{- if not (or (has .alert $disabled) (and $isAgent (contains "$OPERATOR" .expr))) }}
{{- $_ := set . "expr" (.expr | replace "$CONTROLLERS" $controllers | replace "$OPERATOR" $operator | replace "$EVERY_JOB" $everyJob) }}
{{- /* absent() gives its result no labels of its own when it is applied to a comparison. */}}
{{- $own := ternary (dict "namespace" $.Release.Namespace) (dict) (hasPrefix "absent(" .expr) }}
{{- $_ := set . "labels" (merge (dict) ($given.alertLabels | default dict) .labels $own) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- with $unknown }}{{ fail (printf "monitoring.prometheusRule.disabled names no alert: %s" (join ", " .)) }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}-alerts
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) ($given.labels | default dict) (include "flotilla.labels" . | fromJson) | toJson }}
spec:
  groups:
    - name: {{ $name }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
