//! `cluster.karmada.io`: a member cluster, how to reach it and what it reports.

use std::collections::BTreeMap;

use flotilla_object::{Condition, ObjectMeta, Quantity, ResourceList, Taint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names::Identity, wire::is_default};

/// A member cluster that workloads can be placed on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: ClusterSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: ClusterStatus,
}

/// How to reach the member, and what placement knows about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// Tells members apart: the UID of the member's kube-system namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: String,
    pub sync_mode: SyncMode,
    /// The address of the member's API server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_endpoint: String,
    /// The Secret with the member's `token` and `caBundle`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalSecretReference>,
    /// The Secret with the `token` that acts on the member for other users.
    #[serde(default, skip_serializing_if = "is_default")]
    pub impersonator_secret_ref: Option<LocalSecretReference>,
    /// Accept any certificate from the member.
    #[serde(rename = "insecureSkipTLSVerification", default, skip_serializing_if = "is_default")]
    pub insecure_skip_tls_verification: bool,
    /// An http, https or socks5 proxy on the way to the member.
    #[serde(rename = "proxyURL", default, skip_serializing_if = "is_default")]
    pub proxy_url: String,
    /// Headers for the proxy. Commas separate several values of one header.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proxy_header: BTreeMap<String, String>,
    /// Who hosts the member.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: String,
    /// The region that the member is in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: String,
    /// Deprecated: use `zones`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone: String,
    /// The zones that the member spans.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zones: Vec<String>,
    /// Keep away workloads whose policy does not tolerate them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// The grades by which the member's nodes are counted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_models: Vec<ResourceModel>,
}

/// Which side opens the connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SyncMode {
    /// The control plane calls the member.
    #[default]
    Push,
    /// An agent in the member calls the control plane.
    Pull,
}

/// A Secret on the control plane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalSecretReference {
    pub namespace: String,
    pub name: String,
}

/// One grade of node, by its free resources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceModel {
    /// Higher grades have more room.
    pub grade: i32,
    pub ranges: Vec<ResourceModelRange>,
}

/// The amounts of one resource that belong to a grade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceModelRange {
    /// The resource, such as `cpu`.
    pub name: String,
    /// The least amount in the grade.
    pub min: Quantity,
    /// The least amount above the grade.
    pub max: Quantity,
}

/// What was last seen of the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes_version: String,
    /// The APIs that the member serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_enablements: Vec<ApiEnablement>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_summary: Option<NodeSummary>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_summary: Option<ResourceSummary>,
    /// The actions of the Remedies that match the member.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remedy_actions: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delivery: Option<DeliveryRecord>,
}

/// What the control plane remembers of its writes to the member, so as to notice when it has been restored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryRecord {
    /// Grows when copies are created or deleted. The member is told afterwards, so only a restore leaves it ahead.
    pub tally: i64,
    /// Grows when a restore is noticed. What was written in an earlier epoch is no news.
    pub epoch: i64,
    /// Copies on the member that a restored control plane has no Work for. They are left as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strays: Vec<Stray>,
}

/// Names an object on the member.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stray {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
}

impl From<&Stray> for Identity {
    fn from(stray: &Stray) -> Self {
        Self::new(&stray.api_version, &stray.kind, &stray.namespace, &stray.name)
    }
}

/// The resources of one API version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiEnablement {
    pub group_version: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<EnabledResource>,
}

/// A resource that the member serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnabledResource {
    /// The plural name.
    pub name: String,
    pub kind: String,
}

/// How many nodes the member has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSummary {
    #[serde(default, skip_serializing_if = "is_default")]
    pub total_num: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_num: i32,
}

/// The member's capacity and its use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSummary {
    /// What the nodes offer to pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocatable: ResourceList,
    /// Requested by pods that wait for a node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocating: ResourceList,
    /// Requested by unfinished pods on a node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocated: ResourceList,
    /// The number of nodes in each grade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocatable_modelings: Vec<AllocatableModeling>,
}

/// The number of nodes in one grade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AllocatableModeling {
    pub grade: i32,
    pub count: i32,
}
