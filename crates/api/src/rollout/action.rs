//! What a person or a pipeline tells a rollout to do.

use flotilla_object::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::is_default;

/// Approves, pauses, retries or takes back a release, once. It cannot be edited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutAction {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: ActionSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: ActionStatus,
}

/// What to do, and to which rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActionSpec {
    /// The name of a RolloutPolicy in this namespace, or for a ClusterRolloutAction of a ClusterRolloutPolicy.
    pub policy: String,
    /// What to do.
    pub action: Action,
    /// For Rollback, the release to return to. For any other action, it is refused unless this is the newest release.
    /// Approve needs it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<i64>,
    /// The stage that Approve lets start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: String,
}

/// What to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    /// Lets one stage of one release start.
    #[default]
    Approve,
    /// Lets no further cluster start.
    Pause,
    /// Ends a pause.
    Resume,
    /// Starts a halted or rolled-back release again.
    Retry,
    /// Sends the newest release to all clusters now.
    Promote,
    /// Returns all clusters now to an earlier release, by default the stable one.
    Rollback,
}

/// What came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActionStatus {
    /// Absent until it has been looked at.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<ActionResult>,
    /// What was done, or why not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The user who created it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: String,
    /// The newest release at that time. The action is deleted when that leaves the history.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: i64,
}

/// Whether it was carried out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ActionResult {
    /// It has taken effect.
    Done,
    /// It has had no effect, and will have none.
    Refused,
}
