//! A drain is a NoExecute taint with two rules of its own: what uses data stays, and workloads leave first.

use flotilla_api::{binding::Binding, cluster::Cluster, keys::taint, names::Identity, work::Work};
use flotilla_object::{ObjectExt, Taint};

use crate::{
    apply::removal,
    interpret::{Builtin, Interpreter, Kind},
    place::quota,
};

/// In the order in which they leave.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Role {
    Workload,
    /// A DaemonSet, which may serve the pods of every namespace.
    Daemon,
    /// What runs no pods, such as a Service or a ConfigMap.
    Support,
}

impl Role {
    pub fn of(binding: &Binding) -> Self {
        let (spec, id) = (&binding.spec, Identity::from(&binding.spec.resource));
        match Kind::named(&id.group, &id.kind) {
            _ if quota::has_finished(binding) => Self::Support,
            Some(Kind::DaemonSet) => Self::Daemon,
            Some(Kind::CronJob | Kind::Job | Kind::Pod) => Self::Workload,
            _ if spec.replicas > 0 || spec.replica_requirements.is_some() || !spec.components.is_empty() => {
                Self::Workload
            }
            _ => Self::Support,
        }
    }
}

/// Whether `user` may need `used` on their cluster. No manifest tells which Services a pod calls or what it reads from
/// the API, so all of its namespace counts, and all that has no namespace.
pub fn may_use((user, its_role): (&Identity, Role), (used, role): (&Identity, Role)) -> bool {
    its_role < role && (role == Role::Daemon || ["", &user.namespace].contains(&&*used.namespace))
}

pub fn is_cordon(taint: &Taint) -> bool {
    taint.key == taint::UNSCHEDULABLE && taint.effect == Taint::NO_SCHEDULE
}

pub fn cordoned(taints: &[Taint]) -> Vec<Taint> {
    let cordon = Taint { key: taint::UNSCHEDULABLE.into(), effect: Taint::NO_SCHEDULE.into(), ..Taint::default() };
    taints.iter().cloned().chain((!taints.iter().any(is_cordon)).then_some(cordon)).collect()
}

pub fn drained(taints: &[Taint], leave_data: bool) -> Vec<Taint> {
    let (mut taints, value) = (cordoned(taints), if leave_data { taint::LEAVE_DATA } else { "" });
    if !taints.iter().any(is_drain) {
        taints.push(Taint { key: taint::DRAINING.into(), effect: Taint::NO_EXECUTE.into(), ..Taint::default() });
    }
    taints.iter_mut().filter(|it| is_drain(it)).for_each(|it| it.value = value.into());
    taints
}

/// Without the cordon, and without the drain.
pub fn uncordoned(taints: &[Taint]) -> Vec<Taint> {
    taints.iter().filter(|it| !is_cordon(it) && !is_drain(it)).cloned().collect()
}

pub fn is_drain(taint: &Taint) -> bool {
    taint.key == taint::DRAINING && taint.effect == Taint::NO_EXECUTE
}

pub fn is_draining(cluster: &Cluster) -> bool {
    cluster.spec.taints.iter().any(is_drain)
}

/// Whether the taint is a drain that leaves this copy where its data is.
pub fn spares(taint: &Taint, work: &Work) -> bool {
    is_drain(taint) && taint.value != taint::LEAVE_DATA && uses_data(work)
}

/// Whether the copy is data, or would start without its data on another cluster.
pub fn uses_data(work: &Work) -> bool {
    work.spec.workload.manifests.iter().any(|manifest| {
        let needs = Builtin.dependencies(manifest).unwrap_or_default();
        !manifest.list_at(&["spec", "volumeClaimTemplates"]).is_empty()
            || needs.iter().map(|it| it.pattern()).chain([Identity::of(manifest)]).any(|it| removal::holds_data(&it))
    })
}
