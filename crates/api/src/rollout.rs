//! `flotilla.io`: sending a change to a few clusters first.

mod action;
mod status;

use flotilla_object::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    action::{Action, ActionResult, ActionSpec, ActionStatus, RolloutAction},
    status::{Answered, Approved, ClusterProgress, ClusterState, Phase, Release, RolloutStatus, Step, Unreleased},
};
use crate::{
    policy::{ClusterAffinity, ResourceSelector},
    wire::{IntOrString, is_default},
};

/// The stage of the clusters that are in no other.
pub const REST: &str = "rest";
pub const DEFAULT_DEADLINE_SECONDS: i32 = 600;
pub const DEFAULT_SETTLE_SECONDS: i32 = 5;
pub const DEFAULT_HISTORY_LIMIT: i32 = 10;
/// A stream of edits holds a release back for no longer.
pub const LONGEST_SETTLE_SECONDS: i32 = 60;

/// Sends each change to some objects to a few clusters first, and stops it there if it does harm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicy {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec: RolloutSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: RolloutStatus,
}

/// Which objects are released together, and in which order the clusters get them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutSpec {
    /// The objects to cover, with what they depend on. Without any selector, all that are propagated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_selectors: Vec<ResourceSelector>,
    /// A cluster belongs to the first that matches. The others form a last stage, `rest`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100))]
    pub stages: Vec<Stage>,
    /// How long one cluster may take to become healthy; 600 by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress_deadline_seconds: Option<i32>,
    /// What happens when a cluster fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// How long the objects must stay unedited before a release is made; 5 by default, and at most 60.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settle_seconds: Option<i32>,
    /// How many releases are kept to go back to; 10 by default. One that a cluster has is kept besides.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history_limit: Option<i32>,
}

/// Clusters that get a release after those of the stage before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    /// Unique within the policy.
    pub name: String,
    /// Its clusters. Empty, it takes all that are left.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: ClusterAffinity,
    /// How long all of them must stay healthy before the next stage starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soak_seconds: i32,
    /// What the stage needs in order to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Approval,
    /// How many clusters update at once, or a percentage of them, rounded down; 1 by default and at least.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "IntOrString")]
    pub max_concurrent: Option<Value>,
    /// How many clusters may be out of reach, and be left for later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_skipped: i32,
    /// When a cluster may start. Without any, at any time.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 20))]
    pub windows: Vec<Window>,
}

/// A recurring span of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When it opens, as a cron expression.
    pub schedule: String,
    /// How long it stays open.
    pub duration_seconds: i32,
    /// An IANA name, such as Europe/Oslo; UTC by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: String,
}

/// Who lets a stage start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    /// It starts when the stage before is done.
    #[default]
    Automatic,
    /// It also waits for a RolloutAction that approves this stage of this release.
    Manual,
}

/// What happens when a cluster fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// No further cluster starts, and those that have the release keep it.
    #[default]
    Halt,
    /// Every cluster returns to the stable release.
    Rollback,
}

impl RolloutPolicy {
    /// Such as `RolloutPolicy shop/web`.
    pub fn title(&self) -> String {
        let ObjectMeta { namespace, name, .. } = &self.metadata;
        match namespace.as_str() {
            "" => format!("ClusterRolloutPolicy {name}"),
            _ => format!("RolloutPolicy {namespace}/{name}"),
        }
    }
}

impl Stage {
    /// How many of its `clusters` update at once; `None` if `maxConcurrent` is neither a count nor a percentage.
    pub fn concurrency(&self, clusters: usize) -> Option<usize> {
        match &self.max_concurrent {
            None => Some(1),
            Some(Value::String(text)) => {
                let percent = text.strip_suffix('%')?.parse().ok().filter(|it: &usize| (1..=100).contains(it))?;
                Some((clusters * percent / 100).max(1))
            }
            Some(count) => count.as_u64()?.try_into().ok().filter(|count| *count > 0),
        }
    }
}
