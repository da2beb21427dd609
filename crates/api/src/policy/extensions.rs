//! What Flotilla adds to a propagation policy. It stands under one key, so that it collides with no field of Karmada's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::is_default;

/// Flotilla's own settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Extensions {
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Drift,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failback: Option<Failback>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub per_cluster: PerCluster,
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefer: Option<Prefer>,
    /// If the workload fits nowhere, move replicas of a lower `schedulePriority` out of its way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preempt: bool,
    /// Give each cluster's part of a divided StatefulSet its own range of a thousand ordinals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub distinct_ordinals: bool,
}

/// What happens when a copy differs from what its cluster was given.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: DriftMode,
    /// JSON pointers to fields that belong to the member once the copy exists. `*` stands for any key or item.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_fields: Vec<String>,
}

/// What is done about a difference. The default is Repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DriftMode {
    /// A change on a member is undone.
    #[default]
    Repair,
    /// A change on a member is reported, and stays until the template next changes.
    Report,
    /// Differences are reported, and nothing is created, changed or deleted on a member.
    Observe,
}

/// Returns a workload that a failure or a taint has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failback {
    /// How long the clusters that it returns to must have been fit. The default is 300.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_seconds: Option<i32>,
}

impl Failback {
    pub fn seconds(self) -> i64 {
        self.after_seconds.unwrap_or(300).into()
    }
}

/// Bounds each cluster's share of a divided workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PerCluster {
    /// If there are too few replicas to give every cluster so many, fewer clusters are used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_replicas: Option<i32>,
    /// If there are too many replicas for this, the workload is unschedulable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_replicas: Option<i32>,
}

/// Orders the clusters where a choice among them is open: under Aggregated, and within `maxGroups`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prefer {
    /// A label of the Clusters that holds a quantity. A cluster without one comes last.
    pub label: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Order,
}

/// Which value comes first. The default is Lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Order {
    #[default]
    Lowest,
    Highest,
}
