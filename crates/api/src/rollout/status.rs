//! Where a rollout stands. It is also all that the controller remembers of gates and clocks.

use flotilla_object::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ActionStatus;
use crate::wire::is_default;

/// Where the rollout stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The generation of the policy that this speaks of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The state of the newest release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: Option<Phase>,
    /// The newest release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: i64,
    /// The last release that reached every cluster. One that becomes a target gets it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stable_release: i64,
    /// The stage that is under way, or is waited for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: String,
    /// The clusters that have any of the objects, in order of name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Vec<ClusterProgress>,
    /// Ready, Reconciling and Stalled. Their message names what is awaited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// No further cluster starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// The newest release goes to all clusters at once: it is promoted, or is the same as the stable one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_at_once: bool,
    /// The stages that the newest release is through.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passed_stages: Vec<String>,
    /// Why the newest release has halted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: String,
    /// Why the clusters were sent back to the stable release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: String,
    /// Edits that are in no release yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreleased: Option<Unreleased>,
    /// The releases that are kept, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<Release>,
    /// Actions that have taken effect here, and may not say so themselves yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answered: Vec<Answered>,
}

/// The state of a release.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// Every cluster has it, but for those that were left for later.
    Complete,
    /// A cluster is updating, or edits are about to become a release.
    Progressing,
    /// It waits for an approval, a window, a soak or a cluster.
    Waiting,
    /// No further cluster starts until it is resumed.
    Paused,
    /// A cluster has failed.
    Halted,
    /// The clusters are returning to the stable release.
    RollingBack,
    /// They have returned, and it is not tried again by itself.
    RolledBack,
}

/// Where one cluster stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterProgress {
    /// The name of the Cluster.
    pub name: String,
    /// The stage that it belongs to.
    pub stage: String,
    /// The release that it is given.
    pub release: i64,
    /// How far it is with the release that is under way.
    pub state: ClusterState,
    /// What it waits for, or why it has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The part of the release that is being applied; absent once all of it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<Step>,
    /// The release that it is leaving, while it has a step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous_release: i64,
    /// What its deadline counts from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    /// What its soak counts from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub healthy_at: Option<Time>,
    /// Since when its clocks stand still, because it is out of reach or nothing is sent to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped_at: Option<Time>,
    /// A digest of its copies' generations when they were last healthy, which tells scaling from a fault.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generations: String,
}

/// How far a cluster is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ClusterState {
    /// Its turn has not come.
    #[default]
    Pending,
    /// It has been given the release, and is not healthy yet.
    Updating,
    /// It has become healthy on the release.
    Healthy,
    /// It refused an object, missed its deadline, or turned unhealthy during the soak.
    Failed,
    /// It is not ready, and its clocks stand still.
    Unreachable,
}

/// A part of a release. The deletions follow the last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Step {
    /// What other objects need, and Namespaces and CRDs.
    Dependencies,
    /// All other objects.
    Objects,
}

/// Edits that have yet to settle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unreleased {
    /// Tells these edits from later ones.
    pub digest: String,
    /// When the first was seen.
    pub since: Time,
    /// When the last was seen.
    pub edited_at: Time,
}

/// One release, in brief.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// Its number.
    pub release: i64,
    /// When it was made.
    pub created_at: Time,
    /// When it first had reached every cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completed_at: Option<Time>,
    /// Its state now, or when the next was made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: Option<Phase>,
    /// How many objects differ from the release before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: i64,
    /// The first few of those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<String>,
    /// The stages that were approved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approvals: Vec<Approved>,
}

/// An approval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approved {
    /// The stage that may start.
    pub stage: String,
    /// The user who approved it.
    pub by: String,
}

/// What came of one action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answered {
    /// The UID of the action.
    pub uid: String,
    /// What its status is to be.
    pub status: ActionStatus,
}

impl RolloutStatus {
    pub fn cluster(&self, name: &str) -> Option<&ClusterProgress> {
        self.clusters.iter().find(|cluster| cluster.name == name)
    }

    pub fn is_rolled_back(&self) -> bool {
        !self.rollback.is_empty()
    }

    /// Whether the newest release is being kept from the clusters, because it has failed or was taken back.
    pub fn is_stopped(&self) -> bool {
        self.is_rolled_back() || !self.failure.is_empty()
    }

    /// The release that every cluster is to come to.
    pub fn target(&self) -> i64 {
        if self.is_rolled_back() { self.stable_release } else { self.release }
    }

    pub fn is_approved(&self, stage: &str) -> bool {
        self.history.last().is_some_and(|newest| newest.approvals.iter().any(|approved| approved.stage == stage))
    }
}
