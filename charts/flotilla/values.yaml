# The names are those of Karmada's chart. values.schema.json has them all, and docs/helm.md explains them.
#
# Each of apiServer, kubeControllerManager, controllerManager and etcd.internal also takes replicaCount, podLabels,
# podAnnotations, resources, nodeSelector, affinity, tolerations, priorityClassName and podDisruptionBudget.
# Without replicaCount, a first install on three or more nodes has 3 etcd members, 2 API servers and 2 Flotillas.

# Flotilla's image, for the operator, the hooks and the control plane. Required: make one with `flotilla image`.
image: ""
karmadaImagePullPolicy: IfNotPresent

# host installs a control plane, and agent makes this cluster a pull member of one.
installMode: host

global:
  # Takes the place of registry.k8s.io.
  imageRegistry: ""
  imagePullSecrets: []
  commonLabels: {}

clusterDomain: cluster.local
# minAvailable or maxUnavailable, for each component that has no budget of its own.
podDisruptionBudget: {}
# Any of descheduler, search, metricsAdapter and schedulerEstimator.
components: []

certs:
  mode: auto
  auto:
    # How long certificates last. They are renewed before that.
    expiry: 8760h
    # More names and addresses for the API server's certificate.
    hosts: []
  # Your own authority, in PEM, for the mode custom.
  custom:
    caCrt: ""
    caKey: ""

apiServer:
  # registry, repository, tag (v1.28 or later) and pullPolicy.
  image: {}
  serviceType: ClusterIP
  # 0 lets the cluster choose.
  nodePort: 0
  serviceAnnotations: {}
  extraCommandArgs: {}

kubeControllerManager:
  # The tag follows the API server's.
  image: {}

# Flotilla's pods. The blocks scheduler, webhook and aggregatedApiServer are merged into them.
controllerManager: {}

etcd:
  mode: internal
  internal:
    image: {}
    # hostPath, pvc or emptyDir. Empty is hostPath, or a claim of 5Gi in the default class on OpenShift.
    storageType: ""
    hostPath: /var/lib/karmada-etcd
    pvc:
      storageClass: ""
      size: 5Gi
  external:
    # Client URLs, joined by commas.
    servers: ""
    registryPrefix: /registry/karmada
    # In PEM; or name a Secret with the keys ca.crt, tls.crt and tls.key.
    certs: {}
    existingSecret: ""

# Backups of the data and the keys. See docs/backup.md.
backup:
  # As in a CronJob, such as "0 3 * * *". Empty takes none.
  schedule: ""
  # A PersistentVolumeClaim of yours, in the release's namespace.
  claimName: ""
  keep: 7

# The operator's pod. The hooks' pods are placed as it is.
operator:
  replicaCount: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}

# For installMode agent.
agent:
  clusterName: ""
  # This cluster's API server, as the control plane reaches it.
  clusterEndpoint: ""
  # Any of KubeCredentials and KubeImpersonator, to upload to the control plane.
  reportSecrets: []
  # server, and caCrt, crt and key in PEM; or existingSecret, a Secret with the key karmada-kubeconfig.
  kubeconfig: {}
  replicaCount: 1
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  extraCommandArgs: {}

# For the Prometheus Operator, whose CRDs must be installed. See docs/monitoring.md.
monitoring:
  serviceMonitor:
    enabled: false
    # The labels by which your Prometheus selects ServiceMonitors.
    labels: {}
    # How often to scrape; empty for Prometheus's own interval.
    interval: ""
  prometheusRule:
    enabled: false
    # The labels by which your Prometheus selects rules.
    labels: {}
    # More labels for every alert, to route it by.
    alertLabels: {}
    # The names of alerts to leave out.
    disabled: []
    # Alert when a certificate has fewer days left. Keep it under a fifth of the certificates' life.
    certificateDays: 14

# While true, the operator leaves the control plane alone.
suspend: false
# Whether uninstalling also deletes etcd's data, its encryption key and the certificate authority.
purgeOnUninstall: false
