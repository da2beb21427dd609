//! Pods that a member's scheduler has found no node for.

use flotilla_api::names::Identity;
use flotilla_object::{ObjectExt, Time};
use serde::Deserialize;
use serde_json::Value;

/// The random end of a generated name.
const SUFFIX: usize = 5;

/// An unschedulable pod of a Deployment or a ReplicaSet. Only their controllers are sure to give up such a pod,
/// rather than a running one, when the count falls.
#[derive(Clone, Debug, PartialEq)]
pub struct StuckPod {
    pub workload: Identity,
    pub since: Time,
    name: String,
}

impl StuckPod {
    pub fn of(pod: &Value) -> Option<Self> {
        if !pod.str_at(&["spec", "nodeName"]).is_empty() || pod.is_terminating() {
            return None;
        }
        let said = pod.list_at(&["status", "conditions"]).iter().find(|it| {
            ["type", "status", "reason"].map(|key| it.str_at(&[key])) == ["PodScheduled", "False", "Unschedulable"]
        })?;
        let owners = pod.list_at(&["metadata", "ownerReferences"]);
        let set = owners.iter().find(|owner| owner.kind() == "ReplicaSet")?.str_at(&["name"]);
        let deployment = pod.label("pod-template-hash").and_then(|hash| set.strip_suffix(hash)?.strip_suffix('-'));
        let (kind, name) = deployment.map_or(("ReplicaSet", set), |name| ("Deployment", name));
        Some(Self {
            workload: Identity::new("apps/v1", kind, pod.namespace(), name),
            since: Time::deserialize(said.get("lastTransitionTime")?).ok()?,
            name: pod.name().into(),
        })
    }

    fn is_sibling(&self, name: &str) -> bool {
        let stem = self.name.get(..self.name.len().saturating_sub(SUFFIX));
        name.len() == self.name.len() && stem.is_some_and(|stem| name.starts_with(stem))
    }
}

/// How many of a cluster's `share` are stranded, given the workload's overdue pods and all pod names in its namespace.
///
/// Pods beyond the share are on their way out already. Counting them would move the same replicas twice.
pub fn stranded(overdue: &[&StuckPod], names: &[&str], share: i32) -> i32 {
    let count = |pods: usize| i32::try_from(pods).unwrap_or(i32::MAX);
    let siblings = names.iter().filter(|name| overdue.iter().any(|pod| pod.is_sibling(name))).count();
    (count(overdue.len()) - count(siblings).saturating_sub(share).max(0)).max(0)
}
