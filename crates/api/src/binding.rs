//! `work.karmada.io`: bindings, which record where one object is placed and how it fares there.

use std::collections::BTreeMap;

use flotilla_object::{Condition, NodeSelector, ObjectMeta, ResourceList, Time, Toleration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::policy::{ConflictResolution, Extensions, FailoverBehavior, Placement, PurgeMode, SuspendClusters};
use crate::wire::{AnyObject, is_default, no_default};

/// Ties one object to the clusters that it is placed on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: BindingSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: BindingStatus,
}

/// The object, what its policy asks for, and the clusters chosen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingSpec {
    pub resource: ObjectReference,
    /// Also propagate what the object refers to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub propagate_deps: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica_requirements: Option<ReplicaRequirements>,
    /// The replicas that the object asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: i32,
    /// The parts of a workload that has several pod templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Vec<Component>,
    /// Where the object is placed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Vec<TargetCluster>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Option<Placement>,
    /// The clusters that the object is leaving.
    #[serde(default, skip_serializing_if = "is_default")]
    pub graceful_eviction_tasks: Vec<GracefulEvictionTask>,
    /// Bindings that depend on this object. It also goes to their clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub required_by: Vec<BindingSnapshot>,
    /// The scheduler that fills in `clusters`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failover: Option<FailoverBehavior>,
    #[serde(default)]
    pub conflict_resolution: ConflictResolution,
    /// Place the object afresh if this is later than `status.lastScheduledTime`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reschedule_triggered_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspension: Option<BindingSuspension>,
    /// Leave the members' copies in place when the object is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule_priority: Option<BindingPriority>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload_affinity_groups: Option<WorkloadAffinityGroups>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flotilla: Extensions,
}

impl BindingSpec {
    /// Every component with all its replicas.
    pub fn whole_set(&self) -> Vec<TargetComponent> {
        self.components.iter().map(|it| TargetComponent { name: it.name.clone(), replicas: it.replicas }).collect()
    }
}

/// The object on the control plane that is propagated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReference {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_version: String,
}

/// What one replica needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaRequirements {
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_claim: Option<NodeClaim>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_request: ResourceList,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority_class_name: String,
}

/// The nodes that a replica can run on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClaim {
    #[serde(default, skip_serializing_if = "is_default")]
    pub hard_node_affinity: Option<NodeSelector>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
}

/// One pod template of a workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    /// Unique within the workload.
    #[schemars(length(max = 32))]
    pub name: String,
    pub replicas: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica_requirements: Option<ComponentReplicaRequirements>,
}

/// What one replica of a component needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComponentReplicaRequirements {
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_claim: Option<NodeClaim>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_request: ResourceList,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority_class_name: String,
}

/// A chosen cluster and its share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetCluster {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: i32,
    /// The parts of a workload that run there, which are always all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Vec<TargetComponent>,
}

impl TargetCluster {
    pub fn new(name: impl Into<String>, replicas: i32) -> Self {
        Self { name: name.into(), replicas, components: Vec::new() }
    }
}

/// One part of a workload in a chosen cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetComponent {
    pub name: String,
    pub replicas: i32,
}

/// A move off one cluster that is under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GracefulEvictionTask {
    pub from_cluster: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub purge_mode: Option<PurgeMode>,
    /// The replicas that ran there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<i32>,
    /// The cause, in CamelCase.
    #[schemars(length(min = 1, max = 32))]
    pub reason: String,
    /// The cause, for people.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024))]
    pub message: String,
    /// The controller that started the move.
    pub producer: String,
    /// How long to wait for the new copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace_period_seconds: Option<i32>,
    /// Keep the old copy until this is set to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suppress_deletion: Option<bool>,
    /// Labels for the new copy, taken from the old one's status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserved_label_state: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub creation_timestamp: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters_before_failover: Vec<String>,
}

/// Another binding and its clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingSnapshot {
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Vec<TargetCluster>,
}

/// Pauses scheduling or delivery.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingSuspension {
    /// Pause delivery to every cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching: Option<bool>,
    /// Pause delivery to these clusters only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching_on_clusters: Option<SuspendClusters>,
    /// Leave `clusters` as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduling: Option<bool>,
}

/// The binding's place in the scheduling queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingPriority {
    /// Higher goes first.
    #[serde(default)]
    pub priority: i32,
}

/// The groups that the workload belongs to, each as `label=value`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAffinityGroups {
    #[serde(default, skip_serializing_if = "is_default")]
    pub affinity_group: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub anti_affinity_group: String,
}

/// The result of scheduling, and each cluster's report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingStatus {
    /// The generation that was last scheduled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_observed_generation: i64,
    /// The group of `clusterAffinities` in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_observing_affinity_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_scheduled_time: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub aggregated_status: Vec<AggregatedStatusItem>,
    /// The clusters and their replicas in one line, such as `member1:2,member2:1`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: String,
}

/// One cluster's report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AggregatedStatusItem {
    pub cluster_name: String,
    /// The status of the object there.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "AnyObject")]
    pub status: Option<Value>,
    /// Whether the object was written to the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied: bool,
    /// Why it was not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied_message: String,
    #[serde(default)]
    #[schemars(transform = no_default)]
    pub health: Health,
}

/// Whether the object works on the member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    #[default]
    Unknown,
    Healthy,
    Unhealthy,
}
