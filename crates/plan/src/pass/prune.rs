//! What becomes of the copies on clusters that are no longer targets.

use flotilla_api::{
    binding::{Binding, GracefulEvictionTask},
    keys::annotation,
    names::{self, Identity},
    work::Work,
};

use super::{Agenda, Removal, Snapshot, Write, snapshot::is_leaving};
use crate::{
    apply::{
        drift,
        removal::{self, Cause},
    },
    claim::{bind, dependencies},
    find, inherit,
    place::{
        drain::{self, Role},
        failover,
        handover::{self, Handover, Stay},
    },
    reason::Wait,
    report::verdict::Target,
};

#[derive(Default)]
pub(super) struct Pruning {
    /// The Works to withdraw now.
    pub removed: Vec<(Work, Cause)>,
    /// The clusters that have more than the binding calls for, in order of name.
    pub staying: Vec<(String, Stay)>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn prune(&self, binding: &Binding, targets: &[Target]) -> Pruning {
        if self.is_automatic() {
            return Pruning::default();
        }
        let situation = self.situation();
        let (handover, mut pruning) = (Handover::of(binding, &situation), Pruning::default());
        let is_target = |name: &str| find::by_name(targets, name, |target| Some(target.cluster)).is_some();
        for (name, work) in self.bound(binding).filter(|(name, _)| !is_target(name)) {
            let task = binding.spec.graceful_eviction_tasks.iter().find(|task| task.from_cluster == name);
            let stay = match task {
                _ if self.cluster(name).is_none() => None,
                Some(task) if !failover::is_direct(task) => {
                    let gains = failover::gains(task, bind::is_divided(&binding.spec), targets);
                    Some(if gains { Stay::Replacement } else { Stay::Eviction })
                }
                _ if removal::holds_data(self.id) => may_have_data(work).then_some(Stay::LeftBehind),
                _ if bind::is_dispatch_suspended(&binding.spec, name) => Some(Stay::Suspended),
                _ if drift::is_observed(work) && handover::has_copy(work) => Some(Stay::Observed),
                Some(_) => None,
                None => handover.stay(name, targets),
            };
            match stay {
                Some(stay) => pruning.staying.push((name.into(), stay)),
                None => pruning.removed.push((work.clone(), if task.is_some() { Cause::Purged } else { Cause::Moved })),
            }
        }
        let holding = handover.holding().filter(|_| !inherit::placement::is_kept(binding));
        pruning.staying.extend(holding.map(|(name, stay)| (name.into(), stay)));
        pruning.staying.sort_by(|a, b| a.0.cmp(&b.0));
        pruning
    }

    /// An automatic Namespace's Works on the clusters that its Tenants do not allow. Each copy goes once it is empty.
    pub(super) fn barred_namespaces(&self) -> Vec<(Work, Cause)> {
        if !self.is_automatic() {
            return Vec::new();
        }
        let fence = self.fence();
        let is_barred = |work: &&Work| {
            let cluster = names::cluster_of(&work.metadata.namespace).and_then(|name| self.cluster(name));
            cluster.is_some_and(|it| !fence.allows(it) && !it.metadata.is_terminating()) && Cause::on(work).is_none()
        };
        self.works.iter().filter(is_barred).map(|work| (work.clone(), Cause::Moved)).collect()
    }

    /// The binding's evictions that go on, if any has ended.
    pub(super) fn evictions(
        &self,
        binding: &Binding,
        targets: &[Target],
        agenda: &mut Agenda,
    ) -> Option<Vec<GracefulEvictionTask>> {
        let (tasks, situation) = (&binding.spec.graceful_eviction_tasks, self.situation());
        let mut going_on = Vec::new();
        for task in tasks {
            let progress = failover::progress(task, bind::is_divided(&binding.spec), targets, &situation);
            if let failover::Progress::Waiting(until) = progress {
                agenda.wake_at(until);
                going_on.push(task.clone());
            } else if let Some(user) = self.user_on(&task.from_cluster, binding) {
                agenda.waits.push(Wait::InUse { cluster: task.from_cluster.clone(), user });
                going_on.push(task.clone());
            }
        }
        (going_on.len() < tasks.len()).then_some(going_on)
    }

    /// What has yet to leave a cluster that is being drained, before the template's copy may.
    fn user_on(&self, cluster: &str, binding: &Binding) -> Option<Identity> {
        let role = Role::of(binding);
        let waits = role != Role::Workload
            && self.cluster(cluster).is_some_and(drain::is_draining)
            && self.situation().must_go(cluster).is_some();
        waits.then(|| {
            self.around.find_on(cluster, &|user, its_role| drain::may_use((user, its_role), (self.id, role)))
        })?
    }

    /// The writes that end a binding which was there only for other objects, once none of them needs it.
    pub(super) fn end_if_unneeded(&self, wanted: &Binding) -> Option<Vec<Write>> {
        let is_unneeded = wanted.spec.placement.is_none()
            && wanted.spec.required_by.is_empty()
            && wanted.metadata.annotation(annotation::LEFT_BEHIND).is_none();
        let stored = self.binding.filter(|stored| is_unneeded && dependencies::is_only_required(stored))?;
        // A Work that waits to be stored could not be withdrawn.
        if self.works.iter().any(|work| work.metadata.uid.is_empty()) {
            return Some(Vec::new());
        }
        let own = self.works.iter().filter(|work| bind::has_made(stored, work) && !is_leaving(self.clusters, work));
        let copies = own.filter(|_| !self.is_automatic()).map(|work| (work.clone(), Cause::Unneeded));
        Some([Removal::Copies(copies.collect()), Removal::Binding(stored.clone().into())].map(Write::Remove).into())
    }

    /// The Works of the data that stays on clusters which are no targets.
    pub(super) fn left_behind(&self, binding: &Binding) -> Vec<&'a Work> {
        if !removal::holds_data(self.id) {
            return Vec::new();
        }
        let (targets, tasks) = (bind::targets(binding), &binding.spec.graceful_eviction_tasks);
        let may_return = |name: &str| tasks.iter().any(|task| task.from_cluster == name && !failover::is_direct(task));
        let left = self.bound(binding).filter(|(name, _)| !targets.contains(name) && !may_return(name));
        left.filter_map(|(name, work)| self.cluster(name).and(Some(work))).filter(|work| may_have_data(work)).collect()
    }

    /// Lists them on the binding, which lasts as long as they do.
    pub(super) fn list_left_behind(&self, binding: &mut Binding) {
        let works = self.left_behind(binding);
        let mut names = Vec::from_iter(works.iter().filter_map(|work| names::cluster_of(&work.metadata.namespace)));
        names.sort_unstable();
        match names.join(",") {
            list if list.is_empty() => binding.metadata.annotations.remove(annotation::LEFT_BEHIND),
            list => binding.metadata.annotations.insert(annotation::LEFT_BEHIND.into(), list),
        };
    }

    /// By cluster, the Works that were made for a binding and have not been withdrawn.
    pub(super) fn bound(&self, binding: &Binding) -> impl Iterator<Item = (&'a str, &'a Work)> {
        let key = bind::id_label(binding);
        let works = self.works.iter().filter(move |it| it.metadata.label(key).is_some() && Cause::on(it).is_none());
        let works = works.filter_map(|work| Some((names::cluster_of(&work.metadata.namespace)?, work)));
        // What becomes of the copies on a cluster that is being removed is that removal's to decide.
        works.filter(|(name, _)| self.cluster(name).is_none_or(|cluster| !cluster.metadata.is_terminating()))
    }
}

/// Only a member that has looked, and is no longer asked to make a copy, can tell that there is none.
fn may_have_data(work: &Work) -> bool {
    !removal::is_left_behind(work) || !handover::is_reported(work) || !work.status.manifest_statuses.is_empty()
}
