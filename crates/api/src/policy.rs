//! `policy.karmada.io`: propagation policies, which say what goes to which clusters.

mod extensions;
mod failover;
mod placement;
mod status;

use flotilla_object::{LabelSelector, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::extensions::*;
pub use self::failover::*;
pub use self::placement::*;
pub use self::status::*;
use crate::names::Identity;
use crate::wire::{atomic, is_default};

/// The scheduler that a policy gets when it names none.
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Sends the objects that it selects to member clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: PropagationSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: PolicyStatus,
}

/// Which objects to propagate, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PropagationSpec {
    /// An object is selected if any of these matches it.
    #[schemars(length(min = 1))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// Deprecated, and without effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub association: bool,
    /// Also propagate what the objects refer to, such as their ConfigMaps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub propagate_deps: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// Among policies that match an unclaimed object, the highest wins.
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub preemption: Preemption,
    /// Override policies that must exist before anything is propagated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependent_overrides: Vec<String>,
    /// The scheduler that places the objects. It cannot be changed.
    #[serde(default = "default_scheduler")]
    pub scheduler_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failover: Option<FailoverBehavior>,
    #[serde(default)]
    pub conflict_resolution: ConflictResolution,
    #[serde(default, skip_serializing_if = "is_default")]
    pub activation_preference: Option<ActivationPreference>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspension: Option<Suspension>,
    /// Leave the members' copies in place when the object is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule_priority: Option<SchedulePriority>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flotilla: Extensions,
}

impl Default for PropagationSpec {
    fn default() -> Self {
        Self {
            resource_selectors: Vec::new(),
            association: false,
            propagate_deps: false,
            placement: Placement::default(),
            priority: 0,
            preemption: Preemption::default(),
            dependent_overrides: Vec::new(),
            scheduler_name: default_scheduler(),
            failover: None,
            conflict_resolution: ConflictResolution::default(),
            activation_preference: None,
            suspension: None,
            preserve_resources_on_deletion: None,
            schedule_priority: None,
            flotilla: Extensions::default(),
        }
    }
}

fn default_scheduler() -> String {
    DEFAULT_SCHEDULER.to_owned()
}

/// Selects objects of one kind. With `*` as both `apiVersion` and `kind`, it selects all that a user has made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSelector {
    pub api_version: String,
    pub kind: String,
    /// Only objects in this namespace. A namespaced policy can only name its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Only the object with this name. `labelSelector` is then not consulted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Only objects with these labels.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = atomic)]
    pub label_selector: Option<LabelSelector>,
}

impl ResourceSelector {
    /// As `apiVersion` and `kind`.
    pub const ANY: &'static str = "*";

    pub fn is_wildcard(&self) -> bool {
        self.kind == Self::ANY
    }

    /// What it may select for a policy of this namespace. An empty kind, namespace or name stands for any.
    pub fn pattern(&self, policy_namespace: &str) -> Identity {
        let namespace = if policy_namespace.is_empty() { &self.namespace } else { policy_namespace };
        let (api_version, kind) = if self.is_wildcard() { ("", "") } else { (&*self.api_version, &*self.kind) };
        Identity::new(api_version, kind, namespace, &self.name)
    }
}

/// Whether the policy takes objects that another policy has claimed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Preemption {
    /// It takes only unclaimed objects.
    #[default]
    Never,
    /// It takes objects from policies of lower priority. Every selector must give a name.
    Always,
}

/// What to do when a member already has an object that was not propagated to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConflictResolution {
    /// Leave the object alone and report the conflict.
    #[default]
    Abort,
    /// Take the object over.
    Overwrite,
}

/// When a change to the policy takes effect. Unset means at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ActivationPreference {
    /// For each object, when that object next changes.
    #[default]
    Lazy,
}

/// Pauses delivery to members. Status is still collected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspension {
    /// Pause delivery to every cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching: Option<bool>,
    /// Pause delivery to these clusters only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching_on_clusters: Option<SuspendClusters>,
}

/// The clusters that delivery is paused for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuspendClusters {
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_names: Vec<String>,
}

/// Where the objects' place in the scheduling queue comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulePriority {
    pub priority_class_source: PriorityClassSource,
    pub priority_class_name: String,
}

/// The kind of object that `priorityClassName` names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassSource {
    /// A Kubernetes PriorityClass.
    #[default]
    KubePriorityClass,
}
