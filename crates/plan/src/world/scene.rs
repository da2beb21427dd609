//! A [`World`] as one template's pass sees it.

use std::{
    cell::{OnceCell, RefCell},
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::{annotation, condition, reason},
    names::{self, Identity},
    overrides::OverridePolicy,
    quota::FederatedResourceQuota,
    work::Work,
};
use flotilla_object::{Conditions, ResourceList, add_resources};
use serde_json::Value;

use super::World;
use crate::{
    claim::{
        bind,
        dependencies::{self, Need},
        skip::Skips,
    },
    interpret::Interpreter,
    pass::{Life, Snapshot, Surroundings},
    place::{
        capacity::{self, Assumed, Demand, FreeNodes, Promise, QuotaFacts},
        drain::Role,
        preempt::{Class, Preemption},
        quota,
        schedule::Peer,
    },
    rollout::{Cover, Revision, Rollout},
    scale::member_hpa,
    tenant::Fence,
};

/// What was read from a member itself.
#[derive(Clone, Default)]
pub struct Member {
    pub nodes: Option<Arc<FreeNodes>>,
    /// Its ResourceQuotas, each with its namespace.
    pub quotas: Vec<(String, QuotaFacts)>,
    /// The objects that were looked for; `None` for one that is not there.
    pub objects: BTreeMap<Identity, Option<Arc<Value>>>,
}

pub struct Scene<'a> {
    world: &'a World,
    id: &'a Identity,
    /// By cluster, the pods that earlier passes have placed.
    assumed: Option<&'a BTreeMap<String, Assumed>>,
    clusters: Vec<&'a Cluster>,
    overrides: Vec<&'a OverridePolicy>,
    needs: Vec<&'a Need>,
    covers: OnceCell<Vec<Cover>>,
    /// The clusters whose room had a part in a decision.
    pub estimated: RefCell<BTreeSet<String>>,
}

impl World {
    pub fn scene<'a>(&'a self, id: &'a Identity, assumed: Option<&'a BTreeMap<String, Assumed>>) -> Scene<'a> {
        let (clusters, overrides, needs) =
            (self.clusters.values().collect(), self.overrides_for(id), self.needs_for(id));
        Scene {
            world: self,
            id,
            assumed,
            clusters,
            overrides,
            needs,
            covers: OnceCell::new(),
            estimated: RefCell::default(),
        }
    }

    /// The bindings that lack only room or quota.
    pub fn waiting(&self) -> impl Iterator<Item = (&Identity, &Arc<Binding>)> {
        self.bindings.iter().filter(|(_, binding)| {
            let scheduled = binding.status.conditions.of_type(condition::SCHEDULED);
            let waits = scheduled.is_some_and(|it| !it.is_true() && it.reason != reason::NO_CLUSTER_FIT)
                || binding.metadata.annotation(annotation::QUOTA_HELD_AT).is_some();
            waits && !binding.metadata.is_terminating()
        })
    }

    /// The other bindings of its affinity group, and of its anti-affinity group.
    pub fn groups(&self, binding: &Binding) -> [Vec<(&Identity, &Binding)>; 2] {
        fn label(binding: &Binding, apart: bool) -> Option<&String> {
            let groups = binding.spec.workload_affinity_groups.as_ref()?;
            Some(if apart { &groups.anti_affinity_group } else { &groups.affinity_group }).filter(|it| !it.is_empty())
        }
        [false, true].map(|apart| match label(binding, apart) {
            None => Vec::new(),
            own => self.neighbours(binding).filter(|(_, other)| label(other, apart) == own).collect(),
        })
    }

    /// A member's nodes if they were read, and else its totals.
    pub fn free(&self, cluster: &str) -> Option<Arc<FreeNodes>> {
        let nodes = self.members.get(cluster).and_then(|member| member.nodes.clone());
        nodes.or_else(|| Some(FreeNodes::pooled(self.clusters.get(cluster)?.status.resource_summary.as_ref()?).into()))
    }

    pub fn member_quotas(&self, cluster: &str, namespace: &str) -> Vec<&QuotaFacts> {
        let quotas = self.members.get(cluster).into_iter().flat_map(|member| &member.quotas);
        quotas.filter(|(within, _)| within == namespace).map(|(_, quota)| quota).collect()
    }

    /// The other bindings of its namespace.
    fn neighbours<'a>(&'a self, binding: &Binding) -> impl Iterator<Item = (&'a Identity, &'a Binding)> + use<'a> {
        let own = Identity::from(&binding.spec.resource);
        let others = self.bindings.iter().filter(move |(id, _)| id.namespace == own.namespace && **id != own);
        others.map(|(id, other)| (id, &**other))
    }
}

impl Scene<'_> {
    pub fn snapshot<'a>(&'a self, template: &'a Value) -> Snapshot<'a> {
        self.snapshot_of(template, Life::Stored)
    }

    pub fn snapshot_of<'a>(&'a self, template: &'a Value, life: Life) -> Snapshot<'a> {
        let (world, binding) = (self.world, self.world.bindings.get(self.id).map(|it| &**it));
        let policy = world.choose(template).map(|choice| (choice.winner.policy, choice.ground));
        let follows = policy.map_or(binding.is_some_and(|it| it.spec.propagate_deps), |it| it.0.spec.propagate_deps);
        Snapshot {
            now: world.now,
            id: self.id,
            template,
            policy,
            binding,
            works: world.works(self.id),
            clusters: &self.clusters,
            overrides: &self.overrides,
            covers: self.covers.get_or_init(|| world.covers(self.id, (life == Life::Stored).then_some(template))),
            life,
            needs: &self.needs,
            can_interpret: world.interpreter.placing_webhook(template, follows).is_none(),
            around: self,
        }
    }
}

impl Surroundings for Scene<'_> {
    fn interpreter(&self) -> &dyn Interpreter {
        &self.world.interpreter
    }

    fn skips(&self) -> &Skips {
        &self.world.skips
    }

    /// Nothing that is made here is stored, and no decision compares two ids.
    fn new_id(&self) -> String {
        "planned".into()
    }

    fn fence(&self, namespace: &str) -> Fence {
        self.world.fence(namespace)
    }

    fn is_binding_name_taken(&self, name: &str) -> bool {
        let mut holders = self.world.bindings.iter().filter(|(_, binding)| binding.metadata.name == name);
        holders.any(|(id, _)| id.namespace == self.id.namespace && id != self.id)
    }

    fn is_work_name_taken(&self, cluster: &str, name: &str) -> bool {
        let namesakes = self.world.works.iter().filter(|(id, _)| id.name == self.id.name && *id != self.id);
        let mut metas = namesakes.flat_map(|(_, works)| works.iter()).map(|work| &work.metadata);
        metas.any(|meta| meta.name == name && names::cluster_of(&meta.namespace) == Some(cluster))
    }

    fn has_override(&self, namespace: &str, name: &str) -> bool {
        self.world.overrides.contains_key(&(namespace.into(), name.into()))
    }

    fn is_autoscaled(&self, cluster: &str) -> bool {
        let works = self.world.works_of_kind("autoscaling", "HorizontalPodAutoscaler", &self.id.namespace);
        let there = works.filter(|work| names::cluster_of(&work.metadata.namespace) == Some(cluster));
        there.flat_map(|work| &work.spec.workload.manifests).any(|it| member_hpa::target(it).as_ref() == Some(self.id))
    }

    fn lacks_work(&self, namespace: &str, binding: &str, cluster: &str) -> bool {
        let is_named = |it: &Binding| (&*it.metadata.namespace, &*it.metadata.name) == (namespace, binding);
        self.world.bindings.iter().find(|(_, it)| is_named(it)).is_some_and(|(id, parent)| {
            let is_there = |work: &Work| names::cluster_of(&work.metadata.namespace) == Some(cluster);
            dependencies::follows_to(parent, cluster) && !self.world.works(id).iter().any(is_there)
        })
    }

    fn revision(&self, rollout: &Rollout, id: &str) -> Option<Arc<Revision>> {
        self.world.revisions.get(&(rollout.uid().into(), id.into())).cloned()
    }

    fn has_revision(&self, rollout: &Rollout, id: &str) -> bool {
        self.revision(rollout, id).is_some()
    }

    fn served(&self) -> Vec<String> {
        self.world.versions(self.id).to_vec()
    }

    fn binding_of(&self, template: &Identity) -> Option<Binding> {
        self.world.bindings.get(template).map(|it| Binding::clone(it))
    }

    fn works_of(&self, template: &Identity) -> Vec<Work> {
        self.world.works(template).to_vec()
    }

    fn find_on(&self, cluster: &str, fits: &dyn Fn(&Identity, Role) -> bool) -> Option<Identity> {
        let is_there = |work: &&Work| names::cluster_of(&work.metadata.namespace) == Some(cluster);
        let fitting = self.world.bindings.iter().filter(|(id, binding)| fits(id, Role::of(binding)));
        let found =
            fitting.filter_map(|(id, _)| Some((&self.world.works(id).iter().find(is_there)?.metadata.name, id)));
        found.min().map(|(_, id)| id.clone())
    }

    fn running_below(&self, priority: i32, clusters: &[&str], most: usize) -> Vec<Binding> {
        let is_there = |it: &Binding| it.spec.clusters.iter().any(|target| clusters.contains(&target.name.as_str()));
        let below =
            self.world.bindings.values().filter(|it| bind::priority(it) < priority && Role::of(it) == Role::Workload);
        let mut below = Vec::from_iter(below.filter(|it| is_there(it) && !it.metadata.is_terminating()));
        below.sort_by_key(|it| bind::priority(it));
        below.into_iter().take(most).map(|it| Binding::clone(it)).collect()
    }

    fn preemptors(&self) -> Vec<Binding> {
        let asks = |it: &&Arc<Binding>| {
            it.spec.flotilla.preempt && Preemption::on(it).open().iter().any(|take| take.workload == *self.id)
        };
        self.world.bindings.values().filter(asks).map(|it| Binding::clone(it)).collect()
    }

    fn priority_class(&self, name: &str) -> Option<Class> {
        self.world.classes.get(name).copied()
    }

    fn quotas(&self, namespace: &str) -> Vec<FederatedResourceQuota> {
        let enforced = self.world.quotas.values().filter(|_| self.world.enforces_quota);
        enforced.filter(|quota| quota.metadata.namespace == namespace).map(|quota| (**quota).clone()).collect()
    }

    fn charged(&self, binding: &Binding) -> ResourceList {
        let stored = self.world.bindings.get(&Identity::from(&binding.spec.resource));
        stored.map(|stored| quota::usage(stored)).unwrap_or_default()
    }

    fn used_by_others(&self, binding: &Binding) -> ResourceList {
        let mut total = ResourceList::new();
        self.world.neighbours(binding).for_each(|(_, other)| add_resources(&mut total, &quota::usage(other)));
        total
    }

    fn peers(&self, binding: &Binding) -> [Vec<Peer>; 2] {
        self.world.groups(binding).map(|group| {
            let live = group.into_iter().filter(|(_, it)| !it.metadata.is_terminating() && !quota::has_finished(it));
            let peers = live.map(|(id, peer)| Peer {
                name: format!("{} {}", id.kind, id.name),
                clusters: peer.spec.clusters.iter().map(|target| target.name.clone()).collect(),
            });
            peers.collect()
        })
    }

    fn waiting_above(&self, priority: i32, most: usize) -> Vec<Binding> {
        let above = self.world.waiting().filter(|(id, other)| bind::priority(other) > priority && *id != self.id);
        let mut ahead: Vec<_> = above.collect();
        ahead.sort_by_key(|(id, other)| (Reverse(bind::priority(other)), id.namespace != self.id.namespace));
        ahead.into_iter().take(most).map(|(_, other)| (**other).clone()).collect()
    }

    fn room(&self, cluster: &str, workload: &Identity, own: i64, demand: &Demand, ahead: &[Promise]) -> Option<i32> {
        self.estimated.borrow_mut().insert(cluster.into());
        let assumed = self.assumed.and_then(|assumed| assumed.get(cluster));
        let mut promised = assumed.map(|assumed| assumed.promises(workload, own)).unwrap_or_default();
        promised.extend_from_slice(ahead);
        let quotas = self.world.member_quotas(cluster, &workload.namespace);
        Some(capacity::estimate(&*self.world.free(cluster)?, &quotas, &promised, demand))
    }

    /// Members' pods are not read for this.
    fn stranded(&self, _: &str, _: i32) -> i32 {
        0
    }

    fn wants_autoscaler_label(&self) -> Option<bool> {
        None
    }

    fn follows_members(&self) -> bool {
        false
    }
}
