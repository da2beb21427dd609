//! The settings of each program of a control plane.

use std::collections::BTreeMap;

use flotilla_object::StringMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SecretReference;
use crate::wire::{AnyObject, IntOrString, is_default};

/// What the API server fills in for a component that names no priority class.
pub const DEFAULT_PRIORITY_CLASS: &str = "system-node-critical";

/// The programs. One Deployment of Flotilla does the work of all those from karmadaControllerManager on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Components {
    pub etcd: Etcd,
    #[serde(rename = "karmadaAPIServer", default, skip_serializing_if = "is_default")]
    pub karmada_api_server: Option<ApiServer>,
    /// kube-controller-manager, which collects garbage and deletes namespaces in the control plane.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_controller_manager: Option<ControllerManager>,
    /// Flotilla's pods. Where the components that Flotilla replaces disagree, this one wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub karmada_controller_manager: Option<ControllerManager>,
    /// Part of Flotilla.
    #[serde(default, skip_serializing_if = "is_default")]
    pub karmada_scheduler: Option<Gated>,
    /// Part of Flotilla.
    #[serde(default, skip_serializing_if = "is_default")]
    pub karmada_webhook: Option<Program>,
    /// Part of Flotilla.
    #[serde(rename = "karmadaAggregatedAPIServer", default, skip_serializing_if = "is_default")]
    pub karmada_aggregated_api_server: Option<Server>,
    /// Part of Flotilla. Setting it switches the addon on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub karmada_descheduler: Option<Program>,
    /// Part of Flotilla. Setting it switches the addon on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub karmada_search: Option<Program>,
    /// Part of Flotilla. Setting it switches the addon on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub karmada_metrics_adapter: Option<Program>,
}

/// A component's pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pods {
    /// The image without its tag. The parts of Flotilla run the operator's own image instead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_repository: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_tag: String,
    /// Always, IfNotPresent or Never.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_pull_policy: String,
    /// How many pods. If unset, one; but a control plane first installed on three or more nodes has three etcd
    /// members, two API servers and two Flotillas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<i32>,
    /// For the pods and their workload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: StringMap,
    /// For the pods and their workload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: StringMap,
    /// Requests and limits, as in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "AnyObject")]
    pub resources: Option<Value>,
    /// A PriorityClass of the host cluster; empty for none.
    #[serde(default = "default_priority_class")]
    pub priority_class_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_disruption_budget_config: Option<DisruptionBudget>,
    /// As in a pod.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<AnyObject>")]
    pub tolerations: Vec<Value>,
    /// As in a pod. Unset spreads the replicas over nodes where it can.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "AnyObject")]
    pub affinity: Option<Value>,
    /// Flotilla only. As in a pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: StringMap,
}

fn default_priority_class() -> String {
    DEFAULT_PRIORITY_CLASS.into()
}

/// How many pods must outlast a drain. Set exactly one field, to a number or a percentage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DisruptionBudget {
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "IntOrString")]
    pub min_available: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "IntOrString")]
    pub max_unavailable: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Program {
    #[serde(flatten)]
    pub pods: Pods,
    /// Flags by name, without dashes. They replace the operator's own of the same name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra_args: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gated {
    #[serde(flatten)]
    pub program: Program,
    /// The program's feature gates, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub feature_gates: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ControllerManager {
    #[serde(flatten)]
    pub gated: Gated,
    /// Which controllers run, as in the flag --controllers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub controllers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Server {
    #[serde(flatten)]
    pub gated: Gated,
    /// Further names and addresses for its certificate.
    #[serde(rename = "certSANs", default, skip_serializing_if = "is_default")]
    pub cert_sans: Vec<String>,
}

/// kube-apiserver, 1.28 or later.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiServer {
    #[serde(flatten)]
    pub server: Server,
    /// The range from which Services in the control plane get their addresses; 10.96.0.0/12 if unset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_subnet: String,
    #[serde(default)]
    pub service_type: ServiceType,
    /// Flotilla only. The port on the nodes; unset lets the host choose one, which then stays.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: Option<i32>,
    /// Which implementation serves a LoadBalancer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub load_balancer_class: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_annotations: StringMap,
    /// Volumes to add to the pods.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<AnyObject>")]
    pub extra_volumes: Vec<Value>,
    /// Mounts to add to the API server's container.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<AnyObject>")]
    pub extra_volume_mounts: Vec<Value>,
    /// Containers to add to the pods, such as a KMS plugin.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<AnyObject>")]
    pub sidecar_containers: Vec<Value>,
}

/// How the API server is exposed on the host cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    #[serde(rename = "ClusterIP")]
    ClusterIp,
    NodePort,
    LoadBalancer,
}

/// Where the control plane keeps its data. Set at most one field; neither is a local etcd with its defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Etcd {
    #[serde(default, skip_serializing_if = "is_default")]
    pub local: Option<LocalEtcd>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub external: Option<ExternalEtcd>,
}

/// An etcd that the operator runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalEtcd {
    #[serde(flatten)]
    pub program: Program,
    #[serde(default, skip_serializing_if = "is_default")]
    pub volume_data: VolumeData,
    /// Further names and addresses for the certificate that clients see.
    #[serde(rename = "serverCertSANs", default, skip_serializing_if = "is_default")]
    pub server_cert_sans: Vec<String>,
    /// Further names and addresses for the certificate that the other members see.
    #[serde(rename = "peerCertSANs", default, skip_serializing_if = "is_default")]
    pub peer_cert_sans: Vec<String>,
}

/// etcd's disk. Set at most one field; none is a directory on the node, or a claim where the host assigns user ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeData {
    /// The metadata and spec of a PersistentVolumeClaim, of which each member gets one.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "AnyObject")]
    pub volume_claim: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_path: Option<HostPath>,
    /// As in a pod. The data is lost with the pod.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "AnyObject")]
    pub empty_dir: Option<Value>,
}

/// A directory on the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostPath {
    pub path: String,
    /// DirectoryOrCreate, which is the default, or Directory.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub type_: String,
}

/// An etcd of your own, whose data the operator never deletes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalEtcd {
    /// The members' client URLs.
    pub endpoints: Vec<String>,
    /// The client's credentials, under the keys ca.crt, tls.crt and tls.key.
    pub secret_ref: SecretReference,
    /// Flotilla only. What every key starts with, so that control planes can share an etcd; /registry if unset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key_prefix: String,
}
