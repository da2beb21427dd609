//! What a front end asks for. Kubernetes's own structures stay JSON, and reach the manifests as they are.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use flotilla_object::{OwnerReference, StringMap};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::HostRules;
use super::shape::Shape;

/// Where Kubernetes publishes its images.
pub const KUBERNETES_REGISTRY: &str = "registry.k8s.io";
/// The default tag of kube-apiserver and kube-controller-manager.
pub const KUBERNETES_TAG: &str = "v1.35.2";
/// The default tag of etcd.
pub const ETCD_TAG: &str = "3.6.6-0";
/// The default directory of [`Storage::HostPath`].
pub const ETCD_HOST_PATH: &str = "/var/lib/karmada-etcd";

/// A control plane in pods. The default is complete but for `flotilla.image`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Installation {
    /// Every object's name starts with it.
    pub name: String,
    /// On the host. It is made if it is missing.
    pub namespace: String,
    /// Only this front end may change or remove the installation.
    pub manager: Manager,
    /// Put on every object but those that outlive a removal: the authorities and etcd's data.
    pub owner: Option<OwnerReference>,
    /// The host's.
    pub dns_domain: String,
    pub image_pull_secrets: Vec<String>,
    pub etcd: Etcd,
    pub api_server: Workload,
    pub controller_manager: Workload,
    pub flotilla: Workload,
    pub exposure: Exposure,
    /// The range of the control plane's own Services.
    pub service_subnet: String,
    pub certificates: Certificates,
    /// The addons that are on, by name, each with the arguments that it adds to `flotilla serve`.
    pub addons: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupSchedule>,
    /// What was chosen for the settings that the first request left out. No object depends on it.
    pub shape: Shape,
    /// A reconcile finds these out, whatever the request says.
    pub host_rules: HostRules,
    /// What the front end derived the images from, for its next run. No object depends on it.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub remembered: StringMap,
}

/// Backups that a CronJob takes. Only the operator offers them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackupSchedule {
    /// As in a CronJob.
    pub schedule: String,
    pub keep: u32,
    /// The user's own PersistentVolumeClaim, which no removal touches.
    pub claim: String,
}

/// A front end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    #[default]
    Init,
    Operator,
}

/// The pods of one component.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workload {
    /// A whole reference, with its tag or digest.
    pub image: String,
    pub image_pull_policy: String,
    pub replicas: u32,
    /// Of the workload and its pods, as are the annotations.
    pub labels: StringMap,
    pub annotations: StringMap,
    /// Replaces the default requests.
    pub resources: Option<Value>,
    /// Empty for none.
    pub priority_class: String,
    /// `minAvailable` or `maxUnavailable`. By default one of several replicas may be away, and a lone one has no budget.
    pub disruption_budget: Option<Value>,
    pub tolerations: Vec<Value>,
    /// Each of its three parts replaces our own: by default replicas prefer different nodes.
    pub affinity: Option<Value>,
    pub node_selector: StringMap,
    /// Each is `--name` or `--name=value`, and replaces our argument of that name.
    pub extra_args: Vec<String>,
    pub feature_gates: BTreeMap<String, bool>,
    pub extra_volumes: Vec<Value>,
    pub extra_volume_mounts: Vec<Value>,
    pub sidecars: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Etcd {
    Local(Box<LocalEtcd>),
    External(ExternalEtcd),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalEtcd {
    /// Its `replicas` are the members: 1 or 3.
    pub workload: Workload,
    pub storage: Storage,
    /// More names and addresses for the members' certificate, which serves clients and peers.
    pub sans: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Storage {
    /// Each member has the directory `PATH/NAMESPACE_MEMBER`, and stays on the node where it first ran.
    HostPath { path: String },
    /// A PersistentVolumeClaim's `metadata` and `spec`, as the template of one claim for each member.
    Claim { template: Value },
    /// An `emptyDir` volume source, whose data ends with its pod.
    EmptyDir { source: Value },
}

/// An etcd that somebody else runs. Only the API server ever writes to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExternalEtcd {
    pub servers: Vec<String>,
    /// Empty for `/registry`.
    pub prefix: String,
    /// PEM. `None` keeps what the host has, as after [`load`](super::load).
    #[serde(skip)]
    pub tls: Option<EtcdTls>,
}

/// Any of the three may be empty: for plain HTTP, or a server that asks for no certificate.
#[derive(Clone, Default, PartialEq)]
pub struct EtcdTls {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

/// The Service in front of the API server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exposure {
    pub service_type: ServiceType,
    /// `None` lets the host choose one, which then stays.
    pub node_port: Option<u16>,
    pub load_balancer_class: Option<String>,
    pub annotations: StringMap,
    /// The address in the admin kubeconfig. By default a node's, the load balancer's, or the Service's name.
    pub advertise_address: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServiceType {
    #[default]
    #[serde(rename = "ClusterIP")]
    ClusterIp,
    NodePort,
    LoadBalancer,
}

impl ServiceType {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::ClusterIp => "ClusterIP",
            Self::NodePort => "NodePort",
            Self::LoadBalancer => "LoadBalancer",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Certificates {
    /// More names and addresses for the API server's certificate.
    pub sans: Vec<String>,
    /// Of every certificate but the authorities'.
    pub validity: Duration,
    /// The user's own. `None` keeps what the host has, or makes one.
    #[serde(skip)]
    pub authority: Option<OwnAuthority>,
}

/// PEM.
#[derive(Clone, PartialEq)]
pub struct OwnAuthority {
    pub certificate: String,
    pub key: String,
}

impl Default for Installation {
    fn default() -> Self {
        let kubernetes = |program| Workload::of(format!("{KUBERNETES_REGISTRY}/{program}:{KUBERNETES_TAG}"));
        Self {
            name: "karmada".into(),
            namespace: "karmada-system".into(),
            manager: Manager::default(),
            owner: None,
            dns_domain: "cluster.local".into(),
            image_pull_secrets: Vec::new(),
            etcd: Etcd::Local(Box::default()),
            api_server: kubernetes("kube-apiserver"),
            controller_manager: kubernetes("kube-controller-manager"),
            flotilla: Workload::default(),
            exposure: Exposure::default(),
            service_subnet: "10.96.0.0/12".into(),
            certificates: Certificates::default(),
            addons: BTreeMap::new(),
            backup: None,
            shape: Shape::default(),
            host_rules: HostRules::default(),
            remembered: StringMap::new(),
        }
    }
}

impl Installation {
    pub fn local_etcd(&self) -> Option<&LocalEtcd> {
        match &self.etcd {
            Etcd::Local(local) => Some(local),
            Etcd::External(_) => None,
        }
    }

    /// Every image that its pods run, but for sidecars'.
    pub fn images(&self) -> Vec<&str> {
        let etcd = self.local_etcd().map(|etcd| &etcd.workload);
        let all = etcd.into_iter().chain([&self.api_server, &self.controller_manager, &self.flotilla]);
        all.map(|workload| workload.image.as_str()).collect()
    }
}

impl Etcd {
    /// Every key of the control plane starts with it.
    pub fn prefix(&self) -> &str {
        match self {
            Self::External(external) if !external.prefix.is_empty() => &external.prefix,
            _ => "/registry",
        }
    }
}

impl Storage {
    /// Of the host's default class.
    pub fn default_claim() -> Self {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}});
        Self::Claim { template: json!({"spec": spec}) }
    }
}

impl Workload {
    /// One replica of `image`.
    pub fn of(image: impl Into<String>) -> Self {
        Self { image: image.into(), ..Self::default() }
    }
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            image: String::new(),
            image_pull_policy: "IfNotPresent".into(),
            replicas: 1,
            labels: StringMap::new(),
            annotations: StringMap::new(),
            resources: None,
            priority_class: String::new(),
            disruption_budget: None,
            tolerations: Vec::new(),
            affinity: None,
            node_selector: StringMap::new(),
            extra_args: Vec::new(),
            feature_gates: BTreeMap::new(),
            extra_volumes: Vec::new(),
            extra_volume_mounts: Vec::new(),
            sidecars: Vec::new(),
        }
    }
}

impl Default for LocalEtcd {
    fn default() -> Self {
        Self {
            workload: Workload::of(format!("{KUBERNETES_REGISTRY}/etcd:{ETCD_TAG}")),
            storage: Storage::HostPath { path: ETCD_HOST_PATH.into() },
            sans: Vec::new(),
        }
    }
}

impl Default for Certificates {
    fn default() -> Self {
        Self { sans: Vec::new(), validity: Duration::from_hours(365 * 24), authority: None }
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Init => "flotilla init",
            Self::Operator => "the operator",
        })
    }
}

impl fmt::Debug for EtcdTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EtcdTls").finish_non_exhaustive()
    }
}

impl fmt::Debug for OwnAuthority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnAuthority").finish_non_exhaustive()
    }
}
