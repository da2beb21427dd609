//! `operator.karmada.io`: a control plane to install on a host cluster. The kind is served by the host.
//!
//! Fields that Karmada's operator lacks say "Flotilla only".

mod components;

use std::collections::BTreeMap;

use flotilla_object::{Condition, ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::components::*;
use crate::wire::{is_default, keyed_by};

/// Holds a deleted Karmada until its control plane has been taken down.
pub const FINALIZER: &str = "operator.karmada.io/finalizer";
/// A label. With any value but `false`, the control plane outlives its Karmada.
pub const DISABLE_CASCADING_DELETION: &str = "operator.karmada.io/disable-cascading-deletion";
/// An annotation. `true` has the data and the certificate authority deleted with the Karmada.
pub const PURGE: &str = "flotilla.io/purge";

/// A label. Only an operator that was started with this `--class` acts on the Karmada.
pub const CLASS: &str = "flotilla.io/operator-class";
/// An annotation of a Secret: the other namespaces, joined by commas, whose Karmadas may refer to it.
pub const SHARED_WITH: &str = "flotilla.io/shared-with";
/// A condition type.
pub const SUSPENDED: &str = "Suspended";

/// The reasons of the Ready condition.
pub mod reason {
    pub const PROGRESSING: &str = "Progressing";
    pub const COMPLETED: &str = "Completed";
    pub const FAILED: &str = "Failed";
}

/// A control plane, which the operator installs and keeps as described.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Karmada {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec: KarmadaSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: KarmadaStatus,
}

/// What to install, and where. Everything has a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KarmadaSpec {
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_cluster: HostCluster,
    #[serde(default, skip_serializing_if = "is_default")]
    pub private_registry: Option<PrivateRegistry>,
    /// Flotilla only. Secrets, in the control plane's namespace on the host, with which to pull images.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_pull_secrets: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Option<Components>,
    /// Karmada's feature gates, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub feature_gates: BTreeMap<String, bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub crd_tarball: Option<CrdTarball>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub custom_certificate: CustomCertificate,
    /// Flotilla only. Backups of the data and the keys, on a schedule.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backup: Option<Backup>,
    /// While true, the operator neither changes nor repairs the control plane, and renews no certificate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

/// Backups that a CronJob writes to a volume. Each holds the keys, so guard the volume as you do Secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    /// When, as in a CronJob: five fields, such as "0 3 * * *", or a word such as @daily.
    pub schedule: String,
    /// A PersistentVolumeClaim of yours, in the control plane's namespace on the host. It is never deleted.
    pub claim_name: String,
    /// How many backups to keep. The oldest is deleted once a newer one has been verified.
    #[serde(default = "default_keep")]
    #[schemars(range(min = 1, max = 1000))]
    pub keep: i32,
}

fn default_keep() -> i32 {
    7
}

/// The cluster that runs the control plane's pods, in a namespace of the same name as this object's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostCluster {
    /// The address of another cluster's API server. It replaces the one in the Secret's kubeconfig.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_endpoint: String,
    /// Credentials for another cluster: the key kubeconfig, or token and caBundle. Unset means this cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: SecretReference,
    #[serde(default, skip_serializing_if = "is_default")]
    pub networking: Networking,
}

/// The host cluster's network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Networking {
    /// The suffix of its Services' names; cluster.local if unset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dns_domain: String,
}

/// A Secret in the cluster that holds this object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretReference {
    /// This object's own if unset. A Secret elsewhere must name ours in its annotation flotilla.io/shared-with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
}

/// Where to pull etcd and the Kubernetes images from, unless a component names its own repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PrivateRegistry {
    /// A host with an optional port and path, such as registry.example:5000/mirror.
    pub registry: String,
}

/// Superseded: Flotilla's CRDs are built in, so nothing is downloaded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CrdTarball {
    #[serde(default, skip_serializing_if = "is_default")]
    pub http_source: Option<HttpSource>,
    #[serde(default)]
    pub crd_download_policy: CrdDownloadPolicy,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HttpSource {
    pub url: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub proxy: Option<Proxy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proxy {
    #[serde(rename = "proxyURL")]
    pub proxy_url: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CrdDownloadPolicy {
    Always,
    #[default]
    IfNotPresent,
}

/// Who signs the certificates, and for how long.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomCertificate {
    /// Your own certificate authority, under the keys tls.crt and tls.key. Unset has one made.
    #[serde(rename = "apiServerCACert", default, skip_serializing_if = "is_default")]
    pub api_server_ca_cert: Option<SecretReference>,
    /// How many days the certificates that it signs last; 365 if unset. They are renewed before that.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub leaf_cert_validity_days: Option<i32>,
    /// Flotilla only. The same as a duration, such as 8760h or 10m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leaf_cert_validity: String,
}

/// How far the installation has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KarmadaStatus {
    /// The generation of the spec that this speaks of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The Secret whose key karmada.config is an administrator's kubeconfig.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<SecretReference>,
    /// The tag of Flotilla's image, as of when it was last ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub karmada_version: String,
    /// The version of the control plane's API server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes_version: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_server_service: Option<ApiServerService>,
    /// Ready, with the reason Progressing, Completed or Failed; and Suspended while spec.suspend is true.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
    /// Flotilla only. The cluster that runs the pods: the address of its API server, or "local".
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: String,
    /// Flotilla only. The image of Flotilla that the conditions speak of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: String,
    /// Flotilla only. The stages of the installation, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stages: Vec<StageStatus>,
    /// Flotilla only. The fields of the spec that are set and that Flotilla has no use for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub superseded: Vec<Superseded>,
    /// Flotilla only. When the first of the certificates runs out, unless it is renewed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub certificates_expire_at: Option<Time>,
    /// Flotilla only. When the last scheduled backup that succeeded ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_backup_at: Option<Time>,
    /// Flotilla only. What is not as safe as it could be, such as an etcd of one member or a failed backup.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

/// The Service in front of the control plane's API server, on the host cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApiServerService {
    pub name: String,
}

/// One stage, which begins when those before it are ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageStatus {
    pub name: String,
    pub state: StageState,
    /// What it waits for, or why it has stalled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StageState {
    /// An earlier stage is not ready.
    #[default]
    Pending,
    /// It is on its way.
    Progressing,
    /// It will not get ready unless something is put right.
    Stalled,
    /// It works.
    Ready,
}

/// A field that has no effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Superseded {
    /// Its path, such as spec.crdTarball.
    pub field: String,
    /// What takes its place.
    pub reason: String,
}
