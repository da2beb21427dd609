# Generated from `flotilla operator manifests`; see docs/helm.md.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    flotilla.io/registration-digest: 2a795f3a34022152d6fff7fa
    flotilla.io/version: "0.1.0"
  labels:
    flotilla.io/registered: "true"
  name: karmadas.operator.karmada.io
spec:
  group: operator.karmada.io
  names:
    categories:
    - karmada-io
    kind: Karmada
    listKind: KarmadaList
    plural: karmadas
    singular: karmada
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.karmadaVersion
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A control plane, which the operator installs and keeps as described.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to install, and where. Everything has a default.
            properties:
              backup:
                description: Flotilla only. Backups of the data and the keys, on a schedule.
                properties:
                  claimName:
                    description: >-
                      A PersistentVolumeClaim of yours, in the control plane's namespace on the host.
                      It is never deleted.
                    type: string
                  keep:
                    default: 7
                    description: >-
                      How many backups to keep. The oldest is deleted once a newer one has been
                      verified.
                    format: int32
                    maximum: 1000
                    minimum: 1
                    type: integer
                  schedule:
                    description: "When, as in a CronJob: five fields, such as \"0 3 * * *\", or a word such as @daily."
                    type: string
                required:
                - schedule
                - claimName
                type: object
              components:
                description: >-
                  The programs. One Deployment of Flotilla does the work of all those from
                  karmadaControllerManager on.
                properties:
                  etcd:
                    description: >-
                      Where the control plane keeps its data. Set at most one field; neither is a
                      local etcd with its defaults.
                    properties:
                      external:
                        description: An etcd of your own, whose data the operator never deletes.
                        properties:
                          endpoints:
                            description: The members' client URLs.
                            items:
                              type: string
                            type: array
                          keyPrefix:
                            description: >-
                              Flotilla only. What every key starts with, so that control planes can share an
                              etcd; /registry if unset.
                            type: string
                          secretRef:
                            description: The client's credentials, under the keys ca.crt, tls.crt and tls.key.
                            properties:
                              name:
                                type: string
                              namespace:
                                description: >-
                                  This object's own if unset. A Secret elsewhere must name ours in its annotation
                                  flotilla.io/shared-with.
                                type: string
                            type: object
                        required:
                        - endpoints
                        - secretRef
                        type: object
                      local:
                        description: An etcd that the operator runs.
                        properties:
                          affinity:
                            description: As in a pod. Unset spreads the replicas over nodes where it can.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          annotations:
                            additionalProperties:
                              type: string
                            description: For the pods and their workload.
                            type: object
                          extraArgs:
                            additionalProperties:
                              type: string
                            description: Flags by name, without dashes. They replace the operator's own of the same name.
                            type: object
                          imagePullPolicy:
                            description: Always, IfNotPresent or Never.
                            type: string
                          imageRepository:
                            description: >-
                              The image without its tag. The parts of Flotilla run the operator's own image
                              instead.
                            type: string
                          imageTag:
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: For the pods and their workload.
                            type: object
                          nodeSelector:
                            additionalProperties:
                              type: string
                            description: Flotilla only. As in a pod.
                            type: object
                          peerCertSANs:
                            description: Further names and addresses for the certificate that the other members see.
                            items:
                              type: string
                            type: array
                          podDisruptionBudgetConfig:
                            description: >-
                              How many pods must outlast a drain. Set exactly one field, to a number or a
                              percentage.
                            properties:
                              maxUnavailable:
                                x-kubernetes-int-or-string: true
                              minAvailable:
                                x-kubernetes-int-or-string: true
                            type: object
                          priorityClassName:
                            default: system-node-critical
                            description: A PriorityClass of the host cluster; empty for none.
                            type: string
                          replicas:
                            description: >-
                              How many pods. If unset, one; but a control plane first installed on three or
                              more nodes has three etcd members, two API servers and two Flotillas.
                            format: int32
                            type: integer
                          resources:
                            description: Requests and limits, as in a container.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          serverCertSANs:
                            description: Further names and addresses for the certificate that clients see.
                            items:
                              type: string
                            type: array
                          tolerations:
                            description: As in a pod.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          volumeData:
                            description: >-
                              etcd's disk. Set at most one field; none is a directory on the node, or a claim
                              where the host assigns user ids.
                            properties:
                              emptyDir:
                                description: As in a pod. The data is lost with the pod.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              hostPath:
                                description: A directory on the node.
                                properties:
                                  path:
                                    type: string
                                  type:
                                    description: DirectoryOrCreate, which is the default, or Directory.
                                    type: string
                                required:
                                - path
                                type: object
                              volumeClaim:
                                description: The metadata and spec of a PersistentVolumeClaim, of which each member gets one.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                    type: object
                  karmadaAPIServer:
                    description: kube-apiserver, 1.28 or later.
                    properties:
                      affinity:
                        description: As in a pod. Unset spreads the replicas over nodes where it can.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      certSANs:
                        description: Further names and addresses for its certificate.
                        items:
                          type: string
                        type: array
                      extraArgs:
                        additionalProperties:
                          type: string
                        description: Flags by name, without dashes. They replace the operator's own of the same name.
                        type: object
                      extraVolumeMounts:
                        description: Mounts to add to the API server's container.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      extraVolumes:
                        description: Volumes to add to the pods.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      featureGates:
                        additionalProperties:
                          type: boolean
                        description: The program's feature gates, by name.
                        type: object
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageRepository:
                        description: >-
                          The image without its tag. The parts of Flotilla run the operator's own image
                          instead.
                        type: string
                      imageTag:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      loadBalancerClass:
                        description: Which implementation serves a LoadBalancer.
                        type: string
                      nodePort:
                        description: >-
                          Flotilla only. The port on the nodes; unset lets the host choose one, which
                          then stays.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Flotilla only. As in a pod.
                        type: object
                      podDisruptionBudgetConfig:
                        description: >-
                          How many pods must outlast a drain. Set exactly one field, to a number or a
                          percentage.
                        properties:
                          maxUnavailable:
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            x-kubernetes-int-or-string: true
                        type: object
                      priorityClassName:
                        default: system-node-critical
                        description: A PriorityClass of the host cluster; empty for none.
                        type: string
                      replicas:
                        description: >-
                          How many pods. If unset, one; but a control plane first installed on three or
                          more nodes has three etcd members, two API servers and two Flotillas.
                        format: int32
                        type: integer
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      serviceAnnotations:
                        additionalProperties:
                          type: string
                        type: object
                      serviceSubnet:
                        description: >-
                          The range from which Services in the control plane get their addresses;
                          10.96.0.0/12 if unset.
                        type: string
                      serviceType:
                        default: ClusterIP
                        description: How the API server is exposed on the host cluster.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                      sidecarContainers:
                        description: Containers to add to the pods, such as a KMS plugin.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      tolerations:
                        description: As in a pod.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  karmadaAggregatedAPIServer:
                    description: Part of Flotilla.
                    properties:
                      affinity:
                        description: As in a pod. Unset spreads the replicas over nodes where it can.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      certSANs:
                        description: Further names and addresses for its certificate.
                        items:
                          type: string
                        type: array
                      extraArgs:
                        additionalProperties:
                          type: string
                        description: Flags by name, without dashes. They replace the operator's own of the same name.
                        type: object
                      featureGates:
                        additionalProperties:
                          type: boolean
                        description: The program's feature gates, by name.
                        type: object
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageRepository:
                        description: >-
                          The image without its tag. The parts of Flotilla run the operator's own image
                          instead.
                        type: string
                      imageTag:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Flotilla only. As in a pod.
                        type: object
                      podDisruptionBudgetConfig:
                        description: >-
                          How many pods must outlast a drain. Set exactly one field, to a number or a
                          percentage.
                        properties:
                          maxUnavailable:
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            x-kubernetes-int-or-string: true
                        type: object
                      priorityClassName:
                        default: system-node-critical
                        description: A PriorityClass of the host cluster; empty for none.
                        type: string
                      replicas:
                        description: >-
                          How many pods. If unset, one; but a control plane first installed on three or
                          more nodes has three etcd members, two API servers and two Flotillas.
                        format: int32
                        type: integer
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tolerations:
                        description: As in a pod.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  karmadaControllerManager:
                    description: >-
                      Flotilla's pods. Where the components that Flotilla replaces disagree, this one
                      wins.
                    properties:
                      affinity:
                        description: As in a pod. Unset spreads the replicas over nodes where it can.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      controllers:
                        description: Which controllers run, as in the flag --controllers.
                        items:
                          type: string
                        type: array
                      extraArgs:
                        additionalProperties:
                          type: string
                        description: Flags by name, without dashes. They replace the operator's own of the same name.
                        type: object
                      featureGates:
                        additionalProperties:
                          type: boolean
                        description: The program's feature gates, by name.
                        type: object
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageRepository:
                        description: >-
                          The image without its tag. The parts of Flotilla run the operator's own image
                          instead.
                        type: string
                      imageTag:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Flotilla only. As in a pod.
                        type: object
                      podDisruptionBudgetConfig:
                        description: >-
                          How many pods must outlast a drain. Set exactly one field, to a number or a
                          percentage.
                        properties:
                          maxUnavailable:
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            x-kubernetes-int-or-string: true
                        type: object
                      priorityClassName:
                        default: system-node-critical
                        description: A PriorityClass of the host cluster; empty for none.
                        type: string
                      replicas:
                        description: >-
                          How many pods. If unset, one; but a control plane first installed on three or
                          more nodes has three etcd members, two API servers and two Flotillas.
                        format: int32
                        type: integer
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tolerations:
                        description: As in a pod.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  karmadaDescheduler:
                    description: Part of Flotilla. Setting it switches the addon on.
                    properties:
                      affinity:
                        description: As in a pod. Unset spreads the replicas over nodes where it can.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      extraArgs:
                        additionalProperties:
                          type: string
                        description: Flags by name, without dashes. They replace the operator's own of the same name.
                        type: object
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageRepository:
                        description: >-
                          The image without its tag. The parts of Flotilla run the operator's own image
                          instead.
                        type: string
                      imageTag:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Flotilla only. As in a pod.
                        type: object
                      podDisruptionBudgetConfig:
                        description: >-
                          How many pods must outlast a drain. Set exactly one field, to a number or a
                          percentage.
                        properties:
                          maxUnavailable:
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            x-kubernetes-int-or-string: true
                        type: object
                      priorityClassName:
                        default: system-node-critical
                        description: A PriorityClass of the host cluster; empty for none.
                        type: string
                      replicas:
                        description: >-
                          How many pods. If unset, one; but a control plane first installed on three or
                          more nodes has three etcd members, two API servers and two Flotillas.
                        format: int32
                        type: integer
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tolerations:
                        description: As in a pod.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  karmadaMetricsAdapter:
                    description: Part of Flotilla. Setting it switches the addon on.
                    properties:
                      affinity:
                        description: As in a pod. Unset spreads the replicas over nodes where it can.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      extraArgs:
                        additionalProperties:
                          type: string
                        description: Flags by name, without dashes. They replace the operator's own of the same name.
                        type: object
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageRepository:
                        description: >-
                          The image without its tag. The parts of Flotilla run the operator's own image
                          instead.
                        type: string
                      imageTag:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Flotilla only. As in a pod.
                        type: object
                      podDisruptionBudgetConfig:
                        description: >-
                          How many pods must outlast a drain. Set exactly one field, to a number or a
                          percentage.
                        properties:
                          maxUnavailable:
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            x-kubernetes-int-or-string: true
                        type: object
                      priorityClassName:
                        default: system-node-critical
                        description: A PriorityClass of the host cluster; empty for none.
                        type: string
                      replicas:
                        description: >-
                          How many pods. If unset, one; but a control plane first installed on three or
                          more nodes has three etcd members, two API servers and two Flotillas.
                        format: int32
                        type: integer
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tolerations:
                        description: As in a pod.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  karmadaScheduler:
                    description: Part of Flotilla.
                    properties:
                      affinity:
                        description: As in a pod. Unset spreads the replicas over nodes where it can.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      extraArgs:
                        additionalProperties:
                          type: string
                        description: Flags by name, without dashes. They replace the operator's own of the same name.
                        type: object
                      featureGates:
                        additionalProperties:
                          type: boolean
                        description: The program's feature gates, by name.
                        type: object
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageRepository:
                        description: >-
                          The image without its tag. The parts of Flotilla run the operator's own image
                          instead.
                        type: string
                      imageTag:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Flotilla only. As in a pod.
                        type: object
                      podDisruptionBudgetConfig:
                        description: >-
                          How many pods must outlast a drain. Set exactly one field, to a number or a
                          percentage.
                        properties:
                          maxUnavailable:
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            x-kubernetes-int-or-string: true
                        type: object
                      priorityClassName:
                        default: system-node-critical
                        description: A PriorityClass of the host cluster; empty for none.
                        type: string
                      replicas:
                        description: >-
                          How many pods. If unset, one; but a control plane first installed on three or
                          more nodes has three etcd members, two API servers and two Flotillas.
                        format: int32
                        type: integer
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tolerations:
                        description: As in a pod.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  karmadaSearch:
                    description: Part of Flotilla. Setting it switches the addon on.
                    properties:
                      affinity:
                        description: As in a pod. Unset spreads the replicas over nodes where it can.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      extraArgs:
                        additionalProperties:
                          type: string
                        description: Flags by name, without dashes. They replace the operator's own of the same name.
                        type: object
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageRepository:
                        description: >-
                          The image without its tag. The parts of Flotilla run the operator's own image
                          instead.
                        type: string
                      imageTag:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Flotilla only. As in a pod.
                        type: object
                      podDisruptionBudgetConfig:
                        description: >-
                          How many pods must outlast a drain. Set exactly one field, to a number or a
                          percentage.
                        properties:
                          maxUnavailable:
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            x-kubernetes-int-or-string: true
                        type: object
                      priorityClassName:
                        default: system-node-critical
                        description: A PriorityClass of the host cluster; empty for none.
                        type: string
                      replicas:
                        description: >-
                          How many pods. If unset, one; but a control plane first installed on three or
                          more nodes has three etcd members, two API servers and two Flotillas.
                        format: int32
                        type: integer
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tolerations:
                        description: As in a pod.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  karmadaWebhook:
                    description: Part of Flotilla.
                    properties:
                      affinity:
                        description: As in a pod. Unset spreads the replicas over nodes where it can.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      extraArgs:
                        additionalProperties:
                          type: string
                        description: Flags by name, without dashes. They replace the operator's own of the same name.
                        type: object
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageRepository:
                        description: >-
                          The image without its tag. The parts of Flotilla run the operator's own image
                          instead.
                        type: string
                      imageTag:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Flotilla only. As in a pod.
                        type: object
                      podDisruptionBudgetConfig:
                        description: >-
                          How many pods must outlast a drain. Set exactly one field, to a number or a
                          percentage.
                        properties:
                          maxUnavailable:
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            x-kubernetes-int-or-string: true
                        type: object
                      priorityClassName:
                        default: system-node-critical
                        description: A PriorityClass of the host cluster; empty for none.
                        type: string
                      replicas:
                        description: >-
                          How many pods. If unset, one; but a control plane first installed on three or
                          more nodes has three etcd members, two API servers and two Flotillas.
                        format: int32
                        type: integer
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tolerations:
                        description: As in a pod.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  kubeControllerManager:
                    description: >-
                      kube-controller-manager, which collects garbage and deletes namespaces in the
                      control plane.
                    properties:
                      affinity:
                        description: As in a pod. Unset spreads the replicas over nodes where it can.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      controllers:
                        description: Which controllers run, as in the flag --controllers.
                        items:
                          type: string
                        type: array
                      extraArgs:
                        additionalProperties:
                          type: string
                        description: Flags by name, without dashes. They replace the operator's own of the same name.
                        type: object
                      featureGates:
                        additionalProperties:
                          type: boolean
                        description: The program's feature gates, by name.
                        type: object
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageRepository:
                        description: >-
                          The image without its tag. The parts of Flotilla run the operator's own image
                          instead.
                        type: string
                      imageTag:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: For the pods and their workload.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Flotilla only. As in a pod.
                        type: object
                      podDisruptionBudgetConfig:
                        description: >-
                          How many pods must outlast a drain. Set exactly one field, to a number or a
                          percentage.
                        properties:
                          maxUnavailable:
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            x-kubernetes-int-or-string: true
                        type: object
                      priorityClassName:
                        default: system-node-critical
                        description: A PriorityClass of the host cluster; empty for none.
                        type: string
                      replicas:
                        description: >-
                          How many pods. If unset, one; but a control plane first installed on three or
                          more nodes has three etcd members, two API servers and two Flotillas.
                        format: int32
                        type: integer
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tolerations:
                        description: As in a pod.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                required:
                - etcd
                type: object
              crdTarball:
                description: "Superseded: Flotilla's CRDs are built in, so nothing is downloaded."
                properties:
                  crdDownloadPolicy:
                    default: IfNotPresent
                    enum:
                    - Always
                    - IfNotPresent
                    type: string
                  httpSource:
                    properties:
                      proxy:
                        properties:
                          proxyURL:
                            type: string
                        required:
                        - proxyURL
                        type: object
                      url:
                        type: string
                    required:
                    - url
                    type: object
                type: object
              customCertificate:
                description: Who signs the certificates, and for how long.
                properties:
                  apiServerCACert:
                    description: >-
                      Your own certificate authority, under the keys tls.crt and tls.key. Unset has
                      one made.
                    properties:
                      name:
                        type: string
                      namespace:
                        description: >-
                          This object's own if unset. A Secret elsewhere must name ours in its annotation
                          flotilla.io/shared-with.
                        type: string
                    type: object
                  leafCertValidity:
                    description: Flotilla only. The same as a duration, such as 8760h or 10m.
                    type: string
                  leafCertValidityDays:
                    description: >-
                      How many days the certificates that it signs last; 365 if unset. They are
                      renewed before that.
                    format: int32
                    minimum: 1
                    type: integer
                type: object
              featureGates:
                additionalProperties:
                  type: boolean
                description: Karmada's feature gates, by name.
                type: object
              hostCluster:
                description: >-
                  The cluster that runs the control plane's pods, in a namespace of the same name
                  as this object's.
                properties:
                  apiEndpoint:
                    description: >-
                      The address of another cluster's API server. It replaces the one in the
                      Secret's kubeconfig.
                    type: string
                  networking:
                    description: The host cluster's network.
                    properties:
                      dnsDomain:
                        description: The suffix of its Services' names; cluster.local if unset.
                        type: string
                    type: object
                  secretRef:
                    description: "Credentials for another cluster: the key kubeconfig, or token and caBundle. Unset means this cluster."
                    properties:
                      name:
                        type: string
                      namespace:
                        description: >-
                          This object's own if unset. A Secret elsewhere must name ours in its annotation
                          flotilla.io/shared-with.
                        type: string
                    type: object
                type: object
              imagePullSecrets:
                description: >-
                  Flotilla only. Secrets, in the control plane's namespace on the host, with
                  which to pull images.
                items:
                  type: string
                type: array
              privateRegistry:
                description: >-
                  Where to pull etcd and the Kubernetes images from, unless a component names its
                  own repository.
                properties:
                  registry:
                    description: A host with an optional port and path, such as registry.example:5000/mirror.
                    type: string
                required:
                - registry
                type: object
              suspend:
                description: >-
                  While true, the operator neither changes nor repairs the control plane, and
                  renews no certificate.
                type: boolean
            type: object
          status:
            description: How far the installation has come.
            properties:
              apiServerService:
                description: The Service in front of the control plane's API server, on the host cluster.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              certificatesExpireAt:
                description: >-
                  Flotilla only. When the first of the certificates runs out, unless it is
                  renewed.
                format: date-time
                type: string
              conditions:
                description: >-
                  Ready, with the reason Progressing, Completed or Failed; and Suspended while
                  spec.suspend is true.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition speaks of.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect that this condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              host:
                description: "Flotilla only. The cluster that runs the pods: the address of its API server, or \"local\"."
                type: string
              image:
                description: Flotilla only. The image of Flotilla that the conditions speak of.
                type: string
              karmadaVersion:
                description: The tag of Flotilla's image, as of when it was last ready.
                type: string
              kubernetesVersion:
                description: The version of the control plane's API server.
                type: string
              lastBackupAt:
                description: Flotilla only. When the last scheduled backup that succeeded ended.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this speaks of.
                format: int64
                type: integer
              secretRef:
                description: The Secret whose key karmada.config is an administrator's kubeconfig.
                properties:
                  name:
                    type: string
                  namespace:
                    description: >-
                      This object's own if unset. A Secret elsewhere must name ours in its annotation
                      flotilla.io/shared-with.
                    type: string
                type: object
              stages:
                description: Flotilla only. The stages of the installation, in order.
                items:
                  description: One stage, which begins when those before it are ready.
                  properties:
                    message:
                      description: What it waits for, or why it has stalled.
                      type: string
                    name:
                      type: string
                    state:
                      description: |-

                        - Pending: An earlier stage is not ready.
                        - Progressing: It is on its way.
                        - Stalled: It will not get ready unless something is put right.
                        - Ready: It works.
                      enum:
                      - Pending
                      - Progressing
                      - Stalled
                      - Ready
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              superseded:
                description: >-
                  Flotilla only. The fields of the spec that are set and that Flotilla has no use
                  for.
                items:
                  description: A field that has no effect.
                  properties:
                    field:
                      description: Its path, such as spec.crdTarball.
                      type: string
                    reason:
                      description: What takes its place.
                      type: string
                  required:
                  - field
                  - reason
                  type: object
                type: array
              warnings:
                description: >-
                  Flotilla only. What is not as safe as it could be, such as an etcd of one
                  member or a failed backup.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
