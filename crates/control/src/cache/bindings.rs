//! Bindings, packed, and found by the template that they place.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::{annotation, condition, reason},
    names::Identity,
    policy::ClusterAffinity,
};
use flotilla_object::{ApiResource, Conditions, ResourceList, digest};
use flotilla_plan::{
    apply::removal,
    claim::bind,
    place::{affinity, drain::Role, preempt::Preemption, quota},
    report::{
        policy,
        trouble::{self, Trouble},
    },
    typed,
};
use flotilla_runtime::{Key, Store, Stored};
use serde_json::Value;

use super::{kind::Kind, phrases::Packed, twins::Twins};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum BindingIndex {
    Kind(Kind),
    Template(Identity),
    /// Bindings that more room on a cluster might help.
    Unscheduled,
    /// Those of them that lack only room or quota.
    Waiting,
    Group(Group),
    /// A digest of its placement's affinities.
    Affinities(String),
    /// Some target may have no Work.
    Unapplied,
    /// It asks this workload to make way.
    Preempts(Identity),
    /// It runs no workload, and is being evicted from some cluster.
    Outlasting,
}

/// The workloads of one namespace that keep together, or apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub namespace: String,
    /// As `key=value`.
    pub label: String,
    apart: bool,
}

impl Group {
    /// Its affinity group and its anti-affinity group.
    pub fn of(binding: &Binding) -> [Option<Self>; 2] {
        let Some(groups) = &binding.spec.workload_affinity_groups else { return [None, None] };
        [(&groups.affinity_group, false), (&groups.anti_affinity_group, true)].map(|(label, apart)| {
            let namespace = binding.metadata.namespace.clone();
            (!label.is_empty()).then(|| Self { namespace, label: label.clone(), apart })
        })
    }
}

/// What a binding means for others.
#[derive(Default, PartialEq)]
pub struct Entry {
    pub clusters: BTreeSet<String>,
    pub usage: ResourceList,
}

/// The clusters that it may choose, and those that it has.
#[derive(Default)]
struct Reach {
    affinities: Vec<ClusterAffinity>,
    targets: BTreeSet<String>,
}

pub struct CachedBinding {
    pub template: Identity,
    pub kind: Kind,
    /// Changes with everything but the status.
    pub intent: String,
    pub priority: i32,
    /// How many clusters it is placed on.
    pub width: u32,
    pub groups: Vec<Group>,
    pub role: Role,
    /// It is applied and healthy on every target.
    pub is_ready: bool,
    pub troubles: Box<[Trouble]>,
    /// What its copies report: their replicas, and how many of those are ready.
    pub replicas: [i64; 2],
    /// On how many former targets its data stays.
    pub left_behind: u32,
    /// The workloads that it asks to make way.
    pub preempts: Box<[Identity]>,
    affinities: Option<String>,
    unapplied: bool,
    evicting: bool,
    unscheduled: bool,
    waiting: bool,
    /// Worked out on first use, since few bindings are in a group or under a quota.
    entry: OnceLock<Box<Entry>>,
    /// Likewise, since one binding answers for all that have the same affinities.
    reach: OnceLock<Box<Reach>>,
    packed: Packed,
}

impl CachedBinding {
    /// Takes in the answer to a write.
    pub fn record(store: &Store<Self>, answer: &Binding) {
        store.record_with(Key::of_meta(&answer.metadata), &answer.metadata.resource_version, || Self::of(answer));
    }

    fn of(binding: &Binding) -> Result<Self> {
        let (meta, resource) = (&binding.metadata, &binding.spec.resource);
        let scheduled = binding.status.conditions.of_type(condition::SCHEDULED);
        let waits = scheduled.is_some_and(|it| !it.is_true() && it.reason != reason::NO_CLUSTER_FIT)
            || meta.annotation(annotation::QUOTA_HELD_AT).is_some();
        // A dependency's binding never gets the condition, and in a burst many that are placed wait for theirs.
        let is_unplaced = binding.spec.placement.is_some() && binding.spec.clusters.is_empty();
        Ok(Self {
            template: resource.into(),
            kind: Kind::new(&resource.api_version, &resource.kind),
            intent: digest(&(&meta.uid, meta.generation, meta.deletion_timestamp, &meta.labels, &meta.annotations)),
            unscheduled: scheduled.map_or(is_unplaced, |it| !it.is_true()),
            waiting: waits && !meta.is_terminating(),
            priority: bind::priority(binding),
            width: binding.spec.clusters.len() as u32,
            groups: Group::of(binding).into_iter().flatten().collect(),
            role: Role::of(binding),
            is_ready: policy::unreadiness(Some(binding)).is_none(),
            troubles: trouble::all(binding).map(|(state, _)| state).collect(),
            replicas: ["replicas", "readyReplicas"].map(|field| trouble::total(binding, field).unwrap_or(0)),
            left_behind: removal::left_behind_on(binding).count() as u32,
            preempts: Preemption::on(binding).open().iter().map(|take| take.workload.clone()).collect(),
            evicting: !binding.spec.graceful_eviction_tasks.is_empty(),
            affinities: binding
                .spec
                .placement
                .as_ref()
                .map(|it| digest(&(&it.cluster_affinity, &it.cluster_affinities))),
            unapplied: !binding.status.conditions.is_true(condition::FULLY_APPLIED),
            entry: OnceLock::new(),
            reach: OnceLock::new(),
            packed: Packed::new(binding)?,
        })
    }

    pub fn parse(&self) -> Result<Binding> {
        self.packed.parse()
    }

    fn reach(&self) -> &Reach {
        self.reach.get_or_init(|| {
            let reach = self.parse().map(|binding| Reach {
                affinities: binding.spec.placement.as_ref().map(affinity::all_of).unwrap_or_default(),
                targets: bind::targets(&binding).into_iter().map(Into::into).collect(),
            });
            Box::new(reach.unwrap_or_default())
        })
    }

    pub fn entry(&self) -> &Entry {
        self.entry.get_or_init(|| {
            let live = self.parse().ok().filter(|it| !it.metadata.is_terminating() && !quota::has_finished(it));
            let entry = live.map(|binding| Entry {
                usage: quota::usage(&binding),
                clusters: binding.spec.clusters.into_iter().map(|target| target.name).collect(),
            });
            Box::new(entry.unwrap_or_default())
        })
    }
}

impl Twins<CachedBinding> {
    /// The templates that may choose a cluster in any of its `states`, and those that await a Work in it.
    pub fn reaching(&self, states: &[&Cluster]) -> Vec<Identity> {
        let may_choose = |binding: Arc<CachedBinding>| {
            binding.reach().affinities.iter().any(|it| states.iter().any(|cluster| affinity::matches(it, cluster)))
        };
        let mut found = self.find(&BindingIndex::Unapplied);
        found.retain(|binding| states.iter().any(|cluster| binding.reach().targets.contains(&cluster.metadata.name)));
        for store in self.stores() {
            let indexes = store.indexed(|index| matches!(index, BindingIndex::Affinities(_)).then(|| index.clone()));
            let chosen = indexes.iter().filter(|index| store.first(index).is_some_and(may_choose));
            found.extend(chosen.flat_map(|index| store.find(index)));
        }
        found.iter().map(|binding| binding.template.clone()).collect()
    }

    /// The binding that a template's pass acts on, or one of them if somebody has made a second.
    pub fn of(&self, template: &Identity) -> Option<Arc<CachedBinding>> {
        let (store, index) = (self.store(&template.namespace), BindingIndex::Template(template.clone()));
        store.get(store.find_keys(&index).iter().find(|key| key.namespace == template.namespace)?)
    }
}

impl Stored for CachedBinding {
    type Index = BindingIndex;

    fn decode(object: Value) -> Result<Self> {
        Self::of(&typed(&object)?)
    }

    fn read(_: &ApiResource, json: &str) -> Result<Self> {
        Self::of(&serde_json::from_str(json)?)
    }

    fn indexes(&self) -> Vec<BindingIndex> {
        let always = [BindingIndex::Kind(self.kind.clone()), BindingIndex::Template(self.template.clone())];
        let states = [
            self.unscheduled.then_some(BindingIndex::Unscheduled),
            self.waiting.then_some(BindingIndex::Waiting),
            self.unapplied.then_some(BindingIndex::Unapplied),
            self.affinities.clone().map(BindingIndex::Affinities),
        ];
        let groups = self.groups.iter().cloned().map(BindingIndex::Group);
        let outlasting = (self.evicting && self.role != Role::Workload).then_some(BindingIndex::Outlasting);
        let preempts = self.preempts.iter().cloned().map(BindingIndex::Preempts);
        always.into_iter().chain(states.into_iter().flatten()).chain(groups).chain(outlasting).chain(preempts).collect()
    }
}
