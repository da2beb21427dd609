{{/* The Karmada's name, which starts the name of each of its objects and may have 39 characters. */}}
{{- define "flotilla.name" -}}
{{- $name := .Release.Name -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,30}$" $name) -}}
{{- $name = printf "karmada-%s" (sha256sum $name | trunc 10) -}}
{{- else if not (contains "karmada" $name) -}}
{{- $name = printf "%s-karmada" $name -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "flotilla.labels" -}}
{{- $own := dict "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/managed-by" .Release.Service -}}
{{- merge $own .Values.global.commonLabels | toJson -}}
{{- end }}

{{/* Takes the root and the end of the name. */}}
{{- define "flotilla.metadata" -}}
{{- $root := index . 0 -}}
name: {{ printf "%s-%s" (include "flotilla.name" $root) (index . 1) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{ include "flotilla.labels" $root }}
{{- end }}

{{/* Pull secrets are given as names, or as in a pod. */}}
{{- define "flotilla.pullSecrets" -}}
{{- $names := list -}}
{{- range .Values.global.imagePullSecrets -}}
{{- if kindIs "string" . }}{{ $names = append $names . }}{{ else }}{{ $names = append $names .name }}{{ end -}}
{{- end -}}
{{- dict "names" $names | toJson -}}
{{- end }}

{{/* A pod that runs Flotilla. Takes the root, further arguments, and the command unless it is operator; its one container comes last. */}}
{{- define "flotilla.pod" -}}
{{- $root := index . 0 -}}
{{- $command := index (append . "operator") 2 -}}
{{- $block := get $root.Values $command -}}
serviceAccountName: {{ include "flotilla.name" $root }}-{{ $command }}
{{- /* The image names its user, and a host that assigns ids would refuse a pod that did. */}}
securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
{{- with (include "flotilla.pullSecrets" $root | fromJson).names }}
imagePullSecrets:
  {{- range . }}
  - name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick $block "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
{{ $field }}: {{ toJson $value }}
{{- end }}
containers:
  - name: {{ $command }}
    image: {{ required "set image to Flotilla's image; `flotilla image` makes one" $root.Values.image | toJson }}
    imagePullPolicy: {{ toJson $root.Values.karmadaImagePullPolicy }}
    args: {{ prepend (index . 1) $command | toJson }}
    resources: {{ toJson $block.resources }}
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{/* One component of the Karmada, as JSON. Takes the root, its block of values, and its program if it has one. */}}
{{- define "flotilla.component" -}}
{{- $values := (index . 0).Values -}}
{{- $block := index . 1 | default dict -}}
{{- $program := index . 2 -}}
{{- $out := pick $block "resources" "nodeSelector" "affinity" "tolerations" "priorityClassName" "featureGates" -}}
{{- range $field, $value := $out }}{{ if kindIs "invalid" $value }}{{ $_ := unset $out $field }}{{ end }}{{ end -}}
{{- with $block.replicaCount }}{{ $_ := set $out "replicas" (int .) }}{{ end -}}
{{- with merge (dict) ($block.podLabels | default dict) $values.global.commonLabels }}{{ $_ := set $out "labels" . }}{{ end -}}
{{- with $block.podAnnotations }}{{ $_ := set $out "annotations" . }}{{ end -}}
{{- with $block.podDisruptionBudget | default $values.podDisruptionBudget }}{{ $_ := set $out "podDisruptionBudgetConfig" . }}{{ end -}}
{{- with $block.controllers }}{{ $_ := set $out "controllers" (splitList "," .) }}{{ end -}}

{{- $flags := dict "logVerbosity" "v" "maxRequestsInflight" "max-requests-inflight" "maxMutatingRequestsInflight" "max-mutating-requests-inflight" -}}
{{- $given := dict -}}
{{- range $field, $flag := $flags }}{{ if hasKey $block $field }}{{ $_ := set $given $flag (get $block $field) }}{{ end }}{{ end -}}
{{- range $field, $value := $block.oidc }}{{ if $value }}{{ $_ := set $given (printf "oidc-%s" (kebabcase $field)) $value }}{{ end }}{{ end -}}
{{- range $flag, $value := $block.extraCommandArgs }}{{ $_ := set $given $flag $value }}{{ end -}}
{{- $args := dict -}}
{{- /* toString would write a million as 1e+06. */ -}}
{{- range $flag, $value := $given }}{{ $_ := set $args $flag (ternary $value (toJson $value) (kindIs "string" $value)) }}{{ end -}}
{{- with $args }}{{ $_ := set $out "extraArgs" . }}{{ end -}}

{{- if $program -}}
{{- $image := $block.image | default dict -}}
{{- $registry := $values.global.imageRegistry | default $image.registry | default "registry.k8s.io" | trimSuffix "/" -}}
{{- $_ := set $out "imageRepository" (printf "%s/%s" $registry ($image.repository | default $program)) -}}
{{- /* The operator refuses it too, but by then the release has replaced the operator that could run it. */ -}}
{{- if and (ne $program "etcd") (regexMatch "^v1[.](1?[0-9]|2[0-7])([^0-9]|$)" (toString $image.tag)) -}}
{{- fail (printf "%s %s is too old; a control plane needs Kubernetes 1.28 or later" $program $image.tag) -}}
{{- end -}}
{{- with $image.tag }}{{ $_ := set $out "imageTag" . }}{{ end -}}
{{- with $image.pullPolicy }}{{ $_ := set $out "imagePullPolicy" . }}{{ end -}}
{{- else -}}
{{- $_ := set $out "imagePullPolicy" $values.karmadaImagePullPolicy -}}
{{- end -}}
{{- toJson $out -}}
{{- end }}

{{/* Takes the root, the end of a Service's name, and its labels. That name becomes the label job, by which alerts select. */}}
{{- define "flotilla.serviceMonitor" -}}
{{- $root := index . 0 -}}
{{- $monitor := $root.Values.monitoring.serviceMonitor -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "flotilla.name" $root }}-{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{ merge (dict) ($monitor.labels | default dict) (include "flotilla.labels" $root | fromJson) | toJson }}
spec:
  selector:
    matchLabels: {{ index . 2 | toJson }}
  endpoints:
    - port: metrics
      path: /metrics
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
