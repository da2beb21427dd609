{{- if ne .Values.installMode "agent" }}
{{- $name := include "flotilla.name" . }}
{{- $values := .Values }}

{{- $api := $values.apiServer }}
{{- $server := include "flotilla.component" (list . $api "kube-apiserver") | fromJson }}
{{- $_ := set $server "serviceType" $api.serviceType }}
{{- $more := dict "nodePort" (int $api.nodePort) "serviceAnnotations" $api.serviceAnnotations "serviceSubnet" $api.serviceClusterIPRange "loadBalancerClass" $api.loadBalancerClass "certSANs" $values.certs.auto.hosts "extraVolumes" $api.extraVolumes "extraVolumeMounts" $api.extraVolumeMounts }}
{{- range $field, $value := $more }}{{ if $value }}{{ $_ := set $server $field $value }}{{ end }}{{ end }}
{{- with $api.encryptionAtRest }}{{ if .enabled }}
{{- $secret := .existingSecret | default dict }}
{{- $file := .configFile | default "/etc/karmada/encryption/encryption-config.yaml" }}
{{- $items := list (dict "key" ($secret.key | default "encryption-config.yaml") "path" (base $file)) }}
{{- $source := dict "secretName" (required "apiServer.encryptionAtRest needs existingSecret.name" $secret.name) "items" $items }}
{{- $_ := set $server "extraVolumes" (append ($server.extraVolumes | default list) (dict "name" "encryption" "secret" $source)) }}
{{- $_ := set $server "extraVolumeMounts" (append ($server.extraVolumeMounts | default list) (dict "name" "encryption" "mountPath" (dir $file) "readOnly" true)) }}
{{- $_ := set $server "extraArgs" (merge (dict "encryption-provider-config" $file) ($server.extraArgs | default dict)) }}
{{- end }}{{ end }}
apiVersion: operator.karmada.io/v1alpha1
kind: Karmada
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- /* The class keeps every operator but this release's away. */}}
  {{- $own := dict "flotilla.io/operator-class" $name "operator.karmada.io/disable-cascading-deletion" "false" }}
  labels: {{ merge $own (include "flotilla.labels" . | fromJson) | toJson }}
  annotations:
    flotilla.io/purge: {{ $values.purgeOnUninstall | quote }}
spec:
  suspend: {{ $values.suspend }}
  hostCluster:
    networking:
      dnsDomain: {{ toJson $values.clusterDomain }}
  {{- with (include "flotilla.pullSecrets" . | fromJson).names }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- with $values.backup }}
  {{- if .schedule }}
  backup:
    schedule: {{ toJson .schedule }}
    claimName: {{ required "backup.schedule needs backup.claimName" .claimName | toJson }}
    keep: {{ int (.keep | default 7) }}
  {{- else if .claimName }}
  {{- fail "backup.claimName needs backup.schedule" }}
  {{- end }}
  {{- end }}
  customCertificate:
    leafCertValidity: {{ toJson $values.certs.auto.expiry }}
    {{- if eq $values.certs.mode "custom" }}
    apiServerCACert: {name: {{ $name }}-own-ca}
    {{- end }}
  components:
    etcd:
      {{- if eq $values.etcd.mode "external" }}
      {{- with $values.etcd.external }}
      external:
        endpoints: {{ required "etcd.mode external needs etcd.external.servers" .servers | nospace | splitList "," | compact | toJson }}
        keyPrefix: {{ toJson .registryPrefix }}
        secretRef:
          name: {{ .existingSecret | default (ternary "" (printf "%s-own-etcd" $name) (empty .certs)) | toJson }}
      {{- end }}
      {{- else }}
      {{- if $values.etcd.external.servers }}{{ fail "etcd.external.servers needs etcd.mode external" }}{{ end }}
      {{- $internal := merge (dict) $values.etcd.internal (pick $values.etcd "podLabels" "affinity") }}
      {{- $volume := dict "hostPath" (dict "path" $internal.hostPath) }}
      {{- if and (not $internal.storageType) (eq $internal.hostPath "/var/lib/karmada-etcd") }}
      {{- $volume = dict }}
      {{- else if eq $internal.storageType "emptyDir" }}
      {{- $volume = dict "emptyDir" dict }}
      {{- else if eq $internal.storageType "pvc" }}
      {{- $claim := dict "accessModes" (list "ReadWriteOnce") "resources" (dict "requests" (dict "storage" ($internal.pvc.size | default "5Gi"))) }}
      {{- with $internal.pvc.storageClass }}{{ $_ := set $claim "storageClassName" . }}{{ end }}
      {{- $volume = dict "volumeClaim" (dict "spec" $claim) }}
      {{- end }}
      local: {{ set (include "flotilla.component" (list . $internal "etcd") | fromJson) "volumeData" $volume | toJson }}
      {{- end }}
    karmadaAPIServer: {{ toJson $server }}
    kubeControllerManager: {{ include "flotilla.component" (list . $values.kubeControllerManager "kube-controller-manager") }}
    karmadaControllerManager: {{ include "flotilla.component" (list . $values.controllerManager "") }}
    {{- range $block, $field := dict "scheduler" "karmadaScheduler" "webhook" "karmadaWebhook" "aggregatedApiServer" "karmadaAggregatedAPIServer" }}
    {{- with get $values $block }}
    {{ $field }}: {{ include "flotilla.component" (list $ . "") }}
    {{- end }}
    {{- end }}
    {{- range $block, $field := dict "descheduler" "karmadaDescheduler" "search" "karmadaSearch" "metricsAdapter" "karmadaMetricsAdapter" }}
    {{- if has $block $values.components }}
    {{ $field }}: {{ include "flotilla.component" (list $ (get $values $block) "") }}
    {{- else if get $values $block }}
    {{- fail (printf "the block %s needs %s in components" $block $block) }}
    {{- end }}
    {{- end }}
{{- end }}
