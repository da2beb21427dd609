//! A fleet's clusters, and what in it needs attention.

mod policies;
#[cfg(test)]
mod tests;
mod unselected;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    binding::Binding,
    cluster::{Cluster, SyncMode},
    keys::{condition, taint},
    names::Identity,
    overrides::OverridePolicy,
    pause,
    policy::Policy,
};
use flotilla_object::{Conditions, Quantity};
pub use flotilla_plan::report::trouble::Trouble;
use flotilla_plan::{
    apply::removal,
    claim::{bind, skip::Skips},
    place::drain,
    report::trouble,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::forecast::Subject;

pub struct Fleet<'a> {
    pub skips: &'a Skips,
    pub clusters: Vec<&'a Cluster>,
    pub bindings: Vec<&'a Binding>,
    pub policies: Vec<&'a Policy>,
    pub overrides: Vec<&'a OverridePolicy>,
    /// By `apiVersion` and kind, the metadata of the objects. A kind that could not be read is left out, and one that
    /// is not served is `None`.
    pub templates: BTreeMap<(&'a str, &'a str), Option<Vec<&'a Value>>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub clusters: Vec<ClusterRow>,
    /// How many templates have a binding.
    pub objects: usize,
    pub problems: Vec<Problem>,
    pub left_behind: Vec<LeftBehind>,
    /// Copies from after the backup that the control plane was restored from.
    pub strays: Vec<LeftBehind>,
    pub idle_policies: Vec<IdlePolicy>,
    pub unselected: Vec<Subject>,
    pub workloads: Vec<Workload>,
}

/// A workload's pods, summed over its clusters. Its own status has those of one copy, if it is duplicated.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    pub object: Subject,
    pub clusters: usize,
    pub replicas: i64,
    pub ready_replicas: i64,
}

impl Workload {
    /// `None` if no copy reports replicas.
    pub fn of(binding: &Binding) -> Option<Self> {
        Some(Self {
            replicas: trouble::total(binding, "replicas")?,
            ready_replicas: trouble::total(binding, "readyReplicas").unwrap_or(0),
            object: Subject::from(&Identity::from(&binding.spec.resource)),
            clusters: binding.status.aggregated_status.len(),
        })
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRow {
    pub name: String,
    pub mode: SyncMode,
    pub version: String,
    pub region: String,
    pub ready: bool,
    /// Why it is not ready.
    pub message: Option<String>,
    pub cordoned: bool,
    pub draining: bool,
    /// Since when and why nothing is written to it.
    pub paused: Option<String>,
    pub leaving: bool,
    /// Its other taints.
    pub taints: Vec<String>,
    pub nodes: i32,
    pub ready_nodes: i32,
    /// For `cpu`, `memory` and `pods`, as far as it has reported them.
    pub capacity: BTreeMap<String, Usage>,
    pub objects: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// By pods that run or wait for a node.
    pub requested: Quantity,
    pub allocatable: Quantity,
}

impl Usage {
    /// `None` if nothing is allocatable.
    pub fn share(&self) -> Option<f64> {
        Some(self.requested.as_f64() / self.allocatable.as_f64()).filter(|share| share.is_finite())
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Problem {
    pub state: Trouble,
    pub object: Subject,
    pub message: String,
}

/// A copy that stays on a cluster which is no target of its template.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeftBehind {
    pub object: Subject,
    pub cluster: String,
    /// What deletes it.
    pub command: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct IdlePolicy {
    pub policy: Subject,
    pub message: String,
}

pub fn overview(fleet: &Fleet) -> Overview {
    let mut placed = BTreeMap::<&str, usize>::new();
    fleet
        .bindings
        .iter()
        .flat_map(|binding| bind::targets(binding))
        .for_each(|name| *placed.entry(name).or_default() += 1);
    let row = |cluster: &&Cluster| row(cluster, placed.get(cluster.metadata.name.as_str()).copied().unwrap_or(0));
    let mut clusters: Vec<ClusterRow> = fleet.clusters.iter().map(row).collect();
    clusters.sort_by(|a, b| a.name.cmp(&b.name));

    let bound = BTreeSet::from_iter(fleet.bindings.iter().map(|binding| Identity::from(&binding.spec.resource)));
    let (mut problems, mut left_behind) = (policies::unbound(fleet, &bound), Vec::new());
    for binding in &fleet.bindings {
        let id = Identity::from(&binding.spec.resource);
        let object = Subject::from(&id);
        let left_on = removal::left_behind_on(binding).filter(|_| !binding.metadata.is_terminating());
        left_behind.extend(left_on.map(|cluster| LeftBehind {
            object: object.clone(),
            cluster: cluster.into(),
            command: removal::command(&id, cluster),
        }));
        problems.extend(trouble::all(binding).map(|(state, message)| Problem {
            state,
            object: object.clone(),
            message,
        }));
    }
    problems.sort();
    left_behind.sort();
    let mut workloads = Vec::from_iter(fleet.bindings.iter().filter_map(|binding| Workload::of(binding)));
    workloads.sort();
    let (idle_policies, unselected) = (policies::idle(fleet), unselected::list(fleet, &bound, &problems));
    let mut strays = Vec::from_iter(fleet.clusters.iter().flat_map(|cluster| strays(cluster)));
    strays.sort();
    Overview { clusters, objects: bound.len(), problems, left_behind, strays, idle_policies, unselected, workloads }
}

pub(crate) fn strays(Cluster { metadata, status, .. }: &Cluster) -> impl Iterator<Item = LeftBehind> {
    status.delivery.iter().flat_map(|record| &record.strays).map(Identity::from).map(|id| LeftBehind {
        object: Subject::from(&id),
        cluster: metadata.name.clone(),
        command: removal::command(&id, &metadata.name),
    })
}

/// A pause is not to be relied on until whoever writes to the member has confirmed it.
pub(crate) fn paused(cluster: &Cluster) -> Option<String> {
    let doubt = if pause::is_confirmed(cluster) { "" } else { " (not confirmed yet)" };
    pause::describe(cluster).map(|state| state + doubt)
}

fn row(cluster @ Cluster { metadata, spec, status }: &Cluster, objects: usize) -> ClusterRow {
    let (ready, readiness) = (status.conditions.is_true(condition::READY), status.conditions.of_type(condition::READY));
    let is_told = |key: &str| [taint::UNSCHEDULABLE, taint::NOT_READY, taint::UNREACHABLE].contains(&key);
    let usage = |name: &str| {
        let sums = status.resource_summary.as_ref()?;
        let [running, waiting] =
            [&sums.allocated, &sums.allocating].map(|list| list.get(name).copied().unwrap_or_default());
        Some((name.to_owned(), Usage { requested: running + waiting, allocatable: *sums.allocatable.get(name)? }))
    };
    ClusterRow {
        name: metadata.name.clone(),
        mode: spec.sync_mode,
        version: status.kubernetes_version.clone(),
        region: spec.region.clone(),
        draining: drain::is_draining(cluster),
        ready,
        message: (!ready).then(|| readiness.map_or("it has not reported yet", |it| &it.message).into()),
        cordoned: spec.taints.iter().any(|it| it.key == taint::UNSCHEDULABLE),
        paused: paused(cluster),
        leaving: metadata.is_terminating(),
        taints: spec
            .taints
            .iter()
            .filter(|it| !is_told(&it.key) || it.effect != "NoSchedule")
            .map(ToString::to_string)
            .collect(),
        nodes: status.node_summary.as_ref().map_or(0, |nodes| nodes.total_num),
        ready_nodes: status.node_summary.as_ref().map_or(0, |nodes| nodes.ready_num),
        capacity: ["cpu", "memory", "pods"].into_iter().filter_map(usage).collect(),
        objects,
    }
}
