//! The part of a policy that says how a workload leaves a cluster where it is failing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::{is_default, no_default};

/// How the workload moves after a failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailoverBehavior {
    #[serde(default, skip_serializing_if = "is_default")]
    pub application: Option<ApplicationFailoverBehavior>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<ClusterFailoverBehavior>,
}

/// Moves the workload off a cluster where it stays unhealthy. Needs `propagateDeps`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationFailoverBehavior {
    #[serde(default)]
    #[schemars(transform = no_default)]
    pub decision_conditions: DecisionConditions,
    #[serde(default)]
    pub purge_mode: PurgeMode,
    /// How long a graceful move waits for the new copy. The default is 600.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace_period_seconds: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state_preservation: Option<StatePreservation>,
}

/// How the workload leaves a cluster with a NoExecute taint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFailoverBehavior {
    #[serde(default)]
    pub purge_mode: ClusterPurgeMode,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state_preservation: Option<StatePreservation>,
}

/// When the workload counts as failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecisionConditions {
    /// How long it may stay unhealthy.
    #[serde(default = "default_toleration_seconds")]
    pub toleration_seconds: i32,
}

impl Default for DecisionConditions {
    fn default() -> Self {
        Self { toleration_seconds: default_toleration_seconds() }
    }
}

fn default_toleration_seconds() -> i32 {
    300
}

/// When the old copy is removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PurgeMode {
    /// Once the new copy is healthy. An old copy that is known to be unhealthy goes when the grace period ends.
    #[default]
    Gracefully,
    /// Before the new copy is made.
    Directly,
    /// Only when a user says so.
    Never,
    /// The old spelling of Directly.
    Immediately,
    /// The old spelling of Gracefully.
    Graciously,
}

/// When the old copy is removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ClusterPurgeMode {
    /// Once the new copy is healthy. An old copy that is known to be unhealthy goes when the grace period ends.
    #[default]
    Gracefully,
    /// Before the new copy is made.
    Directly,
}

/// Carries values from the old copy's status to the new copy, as labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatePreservation {
    pub rules: Vec<StatePreservationRule>,
}

/// One value to carry over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatePreservationRule {
    /// The label that receives the value.
    pub alias_label_name: String,
    /// Where the value is in the status.
    pub json_path: String,
}
