//! Answers a pass's questions from the caches and the members.

use std::{cell::OnceCell, cmp::Reverse, sync::Arc};

use flotilla_api::{
    binding::Binding,
    names::{self, Identity},
    quota::FederatedResourceQuota,
    work::Work,
};
use flotilla_object::ResourceList;
use flotilla_plan::{
    claim::{dependencies, skip::Skips},
    interpret::Interpreter,
    pass::{Assumption, Surroundings},
    place::{
        capacity::{Demand, Promise},
        drain::Role,
        preempt::Class,
        schedule::Peer,
    },
    rollout::{Revision, Rollout},
    tenant::Fence,
};
use flotilla_runtime::Key;
use parking_lot::MutexGuard;

use super::context::Context;
use crate::{
    cache::{BindingIndex, CachedWork, Group, WorkIndex},
    ledger,
};

/// One decision's view of the caches.
pub struct Caches<'a> {
    cx: &'a Context,
    id: &'a Identity,
    /// Held from the first estimate until this is dropped, by when the replicas that take the capacity are assumed.
    capacity: OnceCell<MutexGuard<'a, ()>>,
}

impl<'a> Caches<'a> {
    pub fn new(cx: &'a Context, id: &'a Identity) -> Self {
        Self { cx, id, capacity: OnceCell::new() }
    }

    pub fn assume(&self, assumption: Assumption) {
        let (Assumption::Pods { cluster, .. } | Assumption::Ended { cluster }) = &assumption;
        let Some(member) = self.cx.members.get(cluster) else { return };
        match assumption {
            Assumption::Pods { demand, before, after, .. } => member.room().assume(self.id, &demand, before, after),
            Assumption::Ended { .. } => member.room().end_assumption(self.id),
        }
    }
}

impl Surroundings for Caches<'_> {
    fn interpreter(&self) -> &dyn Interpreter {
        &*self.cx.interpreter
    }

    fn skips(&self) -> &Skips {
        &self.cx.skips
    }

    fn new_id(&self) -> String {
        uuid::Uuid::new_v4().to_string()
    }

    fn fence(&self, namespace: &str) -> Fence {
        self.cx.tenants.fence(namespace)
    }

    fn is_binding_name_taken(&self, name: &str) -> bool {
        let namespace = &self.id.namespace;
        let holder = self.cx.bindings.store(namespace).get(&Key::new(namespace, name));
        holder.is_some_and(|holder| holder.template != *self.id)
    }

    fn is_work_name_taken(&self, cluster: &str, name: &str) -> bool {
        let holder = self.cx.works.get(&Key::new(&names::execution_namespace(cluster), name));
        holder.is_some_and(|holder| holder.template.as_ref() != Some(self.id))
    }

    fn has_override(&self, namespace: &str, name: &str) -> bool {
        self.cx.overrides.store(namespace).get(&Key::new(namespace, name)).is_some()
    }

    fn is_autoscaled(&self, cluster: &str) -> bool {
        let place = names::execution_namespace(cluster);
        // In this order: an heir leaves memory only after the store has it.
        self.cx.heirs.scale(self.id, &place)
            || self.cx.works.find(&WorkIndex::Scales(self.id.clone())).iter().any(|it| it.key.namespace == place)
    }

    fn lacks_work(&self, namespace: &str, binding: &str, cluster: &str) -> bool {
        let Some(parent) = self.cx.bindings.store(namespace).get(&Key::new(namespace, binding)) else {
            return false;
        };
        let (template, place) = (&parent.template, names::execution_namespace(cluster));
        let has_work =
            || self.cx.works.find(&WorkIndex::Template(template.clone())).iter().any(|it| it.key.namespace == place);
        self.cx.heirs.has(template, &place)
            || (!has_work() && parent.parse().is_ok_and(|parent| dependencies::follows_to(&parent, cluster)))
    }

    fn revision(&self, rollout: &Rollout, id: &str) -> Option<Arc<Revision>> {
        self.cx.rollouts.revision(rollout, id)
    }

    fn has_revision(&self, rollout: &Rollout, id: &str) -> bool {
        self.cx.rollouts.has_revision(rollout, id)
    }

    fn served(&self) -> Vec<String> {
        self.cx.served.versions(self.id)
    }

    fn priority_class(&self, name: &str) -> Option<Class> {
        self.cx.ledger.classes.get(name)
    }

    fn binding_of(&self, template: &Identity) -> Option<Binding> {
        self.cx.bindings.of(template)?.parse().ok()
    }

    fn works_of(&self, template: &Identity) -> Vec<Work> {
        self.cx.works.find(&WorkIndex::Template(template.clone())).iter().filter_map(|it| it.parse().ok()).collect()
    }

    fn find_on(&self, cluster: &str, fits: &dyn Fn(&Identity, Role) -> bool) -> Option<Identity> {
        let may_fit = |_: &Key, work: &CachedWork| work.template.as_ref().is_some_and(|it| fits(it, Role::Workload));
        let keys = self.cx.works.keys_where(&names::execution_namespace(cluster), may_fit);
        let mut templates = keys.iter().filter_map(|key| self.cx.works.get(key)?.template.clone());
        templates.find(|template| self.cx.bindings.of(template).is_some_and(|binding| fits(template, binding.role)))
    }

    fn running_below(&self, priority: i32, clusters: &[&str], most: usize) -> Vec<Binding> {
        let all = self.cx.bindings.stores().flat_map(|store| store.all());
        let below = all.filter(|it| it.priority < priority && it.role == Role::Workload);
        let mut below =
            Vec::from_iter(below.filter(|it| clusters.iter().any(|name| it.entry().clusters.contains(*name))));
        below.sort_by(|a, b| (a.priority, &a.template).cmp(&(b.priority, &b.template)));
        below.iter().take(most).filter_map(|cached| cached.parse().ok()).collect()
    }

    fn preemptors(&self) -> Vec<Binding> {
        let asking = self.cx.bindings.find(&BindingIndex::Preempts(self.id.clone()));
        let parsed = asking.iter().filter_map(|cached| cached.parse().ok());
        parsed.filter(|it| it.metadata.namespace == it.spec.resource.namespace && it.spec.flotilla.preempt).collect()
    }

    fn quotas(&self, namespace: &str) -> Vec<FederatedResourceQuota> {
        self.cx.ledger.enforced(namespace).iter().map(|cached| cached.0.clone()).collect()
    }

    fn charged(&self, Binding { metadata: meta, .. }: &Binding) -> ResourceList {
        let stored = self.cx.bindings.store(&meta.namespace).get(&Key::new(&meta.namespace, &meta.name));
        stored.map(|stored| stored.entry().usage.clone()).unwrap_or_default()
    }

    fn used_by_others(&self, binding: &Binding) -> ResourceList {
        ledger::usage(&self.cx.bindings, &binding.metadata.namespace, Some(&Identity::from(&binding.spec.resource)))
    }

    fn peers(&self, binding: &Binding) -> [Vec<Peer>; 2] {
        let own = Identity::from(&binding.spec.resource);
        Group::of(binding).map(|group| {
            let members = group.into_iter().flat_map(|group| self.cx.bindings.find(&BindingIndex::Group(group)));
            let peers = members.filter(|it| it.template != own).map(|it| Peer {
                name: format!("{} {}", it.template.kind, it.template.name),
                clusters: it.entry().clusters.clone(),
            });
            peers.collect()
        })
    }

    fn waiting_above(&self, priority: i32, most: usize) -> Vec<Binding> {
        let mut ahead = self.cx.bindings.find(&BindingIndex::Waiting);
        ahead.retain(|other| other.priority > priority && other.template != *self.id);
        ahead.sort_by_key(|other| (Reverse(other.priority), other.template.namespace != self.id.namespace));
        ahead.iter().take(most).filter_map(|cached| cached.parse().ok()).collect()
    }

    fn room(&self, cluster: &str, workload: &Identity, own: i64, demand: &Demand, ahead: &[Promise]) -> Option<i32> {
        self.capacity.get_or_init(|| self.cx.ledger.room.lock());
        self.cx.members.get(cluster)?.room().estimate(workload, own, demand, ahead)
    }

    fn stranded(&self, cluster: &str, share: i32) -> i32 {
        let both = self.cx.ledger.deschedule_after.and_then(|after| Some((after, self.cx.members.get(cluster)?)));
        both.map_or(0, |(after, member)| member.room().stranded(self.id, share, after))
    }

    fn wants_autoscaler_label(&self) -> Option<bool> {
        self.cx.member_hpas.mark_targets.then(|| self.cx.works.has(&WorkIndex::Scales(self.id.clone())))
    }

    fn follows_members(&self) -> bool {
        self.cx.member_hpas.sync_replicas && !self.cx.scaling.scales(self.id)
    }
}
