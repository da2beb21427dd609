//! All that a step of the pass may read.

use std::sync::Arc;

use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::condition,
    names::{self, Identity},
    overrides::OverridePolicy,
    policy::Policy,
    quota::FederatedResourceQuota,
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt, ResourceList, Time};
use serde_json::Value;

use crate::{
    claim::{
        Ground,
        dependencies::Need,
        skip::{self, Skips},
    },
    find, inherit,
    interpret::{self, Interpreter},
    pause,
    place::{
        capacity::{Demand, Promise},
        drain::Role,
        failover::Situation,
        preempt::Class,
        schedule::Peer,
    },
    rollout::{Cover, Revision, Rollout},
    tenant::Fence,
};

#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub now: Time,
    pub id: &'a Identity,
    /// In the version that its policy names.
    pub template: &'a Value,
    /// As [chosen](super::choose).
    pub policy: Option<(&'a Policy, Ground)>,
    pub binding: Option<&'a Binding>,
    pub works: &'a [Work],
    pub clusters: &'a [&'a Cluster],
    /// The override policies that may apply to it.
    pub overrides: &'a [&'a OverridePolicy],
    /// The rollouts that may give a cluster something other than `template` and `overrides`.
    pub covers: &'a [Cover],
    /// Unless it is stored, `template` is a [stand-in](super::after_deletion).
    pub life: Life,
    /// What other templates' Works need, whether or not that includes this one.
    pub needs: &'a [&'a Need],
    /// False where the kind's webhook cannot be called. What would rest on its answers is then taken as it is stored.
    pub can_interpret: bool,
    pub around: &'a dyn Surroundings,
}

/// Whether a template is still there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life {
    Stored,
    /// It is deleted, and somebody's finalizer holds that up.
    Ending,
    Deleted,
}

/// The parts of a snapshot that are too large to copy for every pass, and are looked up instead. No answer changes
/// anything.
pub trait Surroundings {
    fn interpreter(&self) -> &dyn Interpreter;
    fn skips(&self) -> &Skips;
    fn new_id(&self) -> String;
    fn fence(&self, namespace: &str) -> Fence;
    /// Whether a binding of this name, in the template's namespace, is another template's.
    fn is_binding_name_taken(&self, name: &str) -> bool;
    fn is_work_name_taken(&self, cluster: &str, name: &str) -> bool;
    fn has_override(&self, namespace: &str, name: &str) -> bool;
    /// Whether a Work in the cluster holds an autoscaler of the template.
    fn is_autoscaled(&self, cluster: &str) -> bool;
    /// Whether any Work holds an autoscaler of the template; `None` unless such templates are to be labelled.
    fn wants_autoscaler_label(&self) -> Option<bool>;
    /// Whether a labelled template is to take its replicas from its members.
    fn follows_members(&self) -> bool;
    /// Whether the binding of this namespace and name still wants a Work in the cluster, and has lost it.
    fn lacks_work(&self, namespace: &str, binding: &str, cluster: &str) -> bool;
    fn revision(&self, rollout: &Rollout, id: &str) -> Option<Arc<Revision>>;
    fn has_revision(&self, rollout: &Rollout, id: &str) -> bool;
    /// The versions that the template's kind is served in.
    fn served(&self) -> Vec<String>;
    fn priority_class(&self, name: &str) -> Option<Class>;
    /// Another template's binding.
    fn binding_of(&self, template: &Identity) -> Option<Binding>;
    fn works_of(&self, template: &Identity) -> Vec<Work>;
    /// The first template, in the order of their Works' names, that has a binding and a Work in the cluster and `fits`.
    fn find_on(&self, cluster: &str, fits: &dyn Fn(&Identity, Role) -> bool) -> Option<Identity>;
    /// At most `most` of the workloads on these clusters that have a lower priority, the lowest first.
    fn running_below(&self, priority: i32, clusters: &[&str], most: usize) -> Vec<Binding>;
    /// The bindings that ask the template to make way.
    fn preemptors(&self) -> Vec<Binding>;
    /// The quotas that bindings in the namespace must keep to.
    fn quotas(&self, namespace: &str) -> Vec<FederatedResourceQuota>;
    /// What a binding uses as it is stored.
    fn charged(&self, binding: &Binding) -> ResourceList;
    /// What the other bindings of its namespace use together.
    fn used_by_others(&self, binding: &Binding) -> ResourceList;
    /// The other workloads of its affinity group, and of its anti-affinity group.
    fn peers(&self, binding: &Binding) -> [Vec<Peer>; 2];
    /// At most `most` of the other bindings that wait for capacity or quota with a higher priority, the highest first.
    fn waiting_above(&self, priority: i32, most: usize) -> Vec<Binding>;
    /// How many more units fit for a workload with `own` pods there; `None` if the cluster's nodes are not known.
    fn room(&self, cluster: &str, workload: &Identity, own: i64, demand: &Demand, ahead: &[Promise]) -> Option<i32>;
    /// How many replicas of its `share` there have been unschedulable for long enough to be moved.
    fn stranded(&self, cluster: &str, share: i32) -> i32;
}

impl<'a> Snapshot<'a> {
    pub fn cluster(&self, name: &str) -> Option<&'a Cluster> {
        find::cluster(self.clusters, name)
    }

    pub fn is_ready(&self, cluster: &str) -> bool {
        self.cluster(cluster).is_some_and(|cluster| cluster.status.conditions.is_true(condition::READY))
    }

    pub fn is_paused(&self, cluster: &str) -> bool {
        self.cluster(cluster).is_some_and(pause::is_paused)
    }

    pub fn work_in(&self, cluster: &str) -> Option<&'a Work> {
        find::work_in(self.works, cluster)
    }

    /// Whether the template is a Namespace that goes to every cluster, whatever its binding says.
    pub fn is_automatic(&self) -> bool {
        self.around.skips().is_automatic(self.template) && !inherit::is_skipped(self.template)
    }

    /// The Tenants of the template's namespace, or of the Namespace that it is.
    pub fn fence(&self) -> Fence {
        self.around.fence(if skip::is_namespace(self.id) { &self.id.name } else { &self.id.namespace })
    }

    /// The clusters that it may go to at all. An [automatic](Self::is_automatic) Namespace goes to each.
    pub fn allowed(&self) -> Vec<&'a Cluster> {
        let fence = self.fence();
        self.clusters.iter().copied().filter(|cluster| fence.allows(cluster)).collect()
    }

    pub(super) fn policy(&self) -> Option<&'a Policy> {
        self.policy.map(|(policy, _)| policy)
    }

    /// `None` for a stand-in.
    pub(super) fn live_uid(&self) -> Option<&'a str> {
        (self.life == Life::Stored).then(|| self.template.uid())
    }

    pub(super) fn situation(&self) -> Situation<'a> {
        Situation { clusters: self.clusters, works: self.works, now: self.now }
    }

    /// A Job or a Pod that has ended, and must not start anywhere again.
    pub(super) fn is_finished(&self) -> bool {
        let status = self.template.get("status");
        status.is_some_and(|status| interpret::is_finished(&self.id.group, &self.id.kind, status))
    }

    /// Whether quota or workload affinity makes its placement depend on other bindings of its namespace.
    pub(super) fn depends_on_neighbours(&self) -> bool {
        self.policy().is_some_and(|policy| policy.spec.placement.workload_affinity.is_some())
            || !self.around.quotas(&self.id.namespace).is_empty()
    }
}

/// Whether a Work's cluster is being removed, so that what becomes of the copy is that removal's to decide.
pub(super) fn is_leaving(clusters: &[&Cluster], work: &Work) -> bool {
    let cluster = names::cluster_of(&work.metadata.namespace).and_then(|name| find::cluster(clusters, name));
    cluster.is_some_and(|cluster| cluster.metadata.is_terminating())
}
