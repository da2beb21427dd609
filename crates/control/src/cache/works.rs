//! Works, packed, and found by their template or by the kinds that they hold for a member.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use flotilla_api::{
    keys::{condition, label, reason},
    names::Identity,
    work::Work,
};
use flotilla_object::{ApiResource, Conditions, LabelSketch, ObjectExt, digest};
use flotilla_plan::{
    apply::{drift, removal},
    claim::dependencies::Need,
    interpret::Dependency,
    report::verdict,
    services, typed,
};
use flotilla_runtime::{Key, Store, Stored};
use serde_json::Value;

use super::{kind::Kind, phrases::Packed, templates::Scope};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkIndex {
    Template(Identity),
    /// The namespace of the FederatedResourceQuota that it was made for.
    Quotas(String),
    /// The Service whose endpoints it asks for or delivers.
    Service(Key),
    /// An execution namespace, and a kind that a Work in it holds.
    Holds(String, Kind),
    /// The target of a HorizontalPodAutoscaler that the Work holds.
    Scales(Identity),
    /// A dependency; with an empty name, one that is selected by labels.
    Needs(Identity),
    NeedsKind(Kind),
}

pub struct CachedWork {
    pub key: Key,
    /// `None` for a Work that was not rendered from a template.
    pub template: Option<Identity>,
    pub quota: Option<Box<Key>>,
    pub service: Option<Box<Key>>,
    /// One for each manifest.
    pub kinds: Box<[Kind]>,
    /// The targets of its HorizontalPodAutoscalers.
    pub scales: Box<[Identity]>,
    /// Changes with everything but the status.
    pub intent: String,
    /// The control plane keeps it for its own use.
    pub is_system: bool,
    pub terminating: bool,
    /// It was deleted with a cause.
    pub withdrawn: bool,
    /// Its Namespace or CRD could not be deleted with it.
    pub obstructed: bool,
    /// Its status speaks of its present generation.
    pub reported: bool,
    /// Its member has yet to say what became of its present generation.
    pub awaited: bool,
    /// Somebody holds its copy.
    pub held: bool,
    /// How often its copy has been repaired.
    pub repairs: u32,
    pub need: Option<Box<Need>>,
    released: AtomicBool,
    packed: Packed,
}

impl CachedWork {
    /// Takes in the answer to a write.
    pub fn record(store: &Store<Self>, answer: &Work) {
        store.record_with(Key::of_meta(&answer.metadata), &answer.metadata.resource_version, || Self::of(answer));
    }

    fn of(work: &Work) -> Result<Self> {
        let (meta, manifests) = (&work.metadata, &work.spec.workload.manifests);
        let rendered = [label::BINDING_ID, label::CLUSTER_BINDING_ID].iter().any(|key| meta.label(key).is_some())
            || meta.owner_references.iter().any(|owner| owner.kind == "Namespace" && owner.controller == Some(true));
        let dispatching = work.status.conditions.of_type(condition::DISPATCHING);
        let kinds = manifests.iter().map(|manifest| Kind::new(manifest.api_version(), manifest.kind()));
        let withdrawn = removal::Cause::on(work).is_some();
        Ok(Self {
            key: Key::of_meta(meta),
            template: manifests.first().filter(|_| rendered).map(Identity::of),
            quota: flotilla_plan::place::quota::owner(meta).map(|(namespace, name)| Key::new(namespace, name).into()),
            service: services::owner(|key| meta.label(key)).map(|(namespace, name)| Key::new(namespace, name).into()),
            kinds: kinds.chain(services::survey::subject(work).map(|_| Kind::survey())).collect(),
            scales: manifests.iter().filter_map(flotilla_plan::scale::member_hpa::target).collect(),
            intent: digest(&(&meta.uid, meta.generation, meta.deletion_timestamp, &meta.labels, withdrawn)),
            is_system: meta.label(label::SYSTEM) == Some("true"),
            terminating: meta.is_terminating(),
            withdrawn,
            obstructed: removal::obstacle(work).is_some(),
            reported: dispatching.is_some_and(|found| found.observed_generation == meta.generation),
            awaited: verdict::attempt(work).is_none()
                && dispatching.is_none_or(|it| it.reason != reason::PAUSED)
                && drift::held(work).is_none()
                && work.spec.suspend_dispatching != Some(true),
            held: drift::held(work).is_some(),
            repairs: work.status.last_repair.as_ref().and_then(|it| it.count.try_into().ok()).unwrap_or(0),
            need: Need::of(work).map(Box::new),
            released: AtomicBool::new(false),
            packed: Packed::new(work)?,
        })
    }

    /// It has been deleted, and what becomes of its copy has not been said yet.
    pub fn is_undecided(&self) -> bool {
        self.terminating && !self.withdrawn
    }

    /// Its finalizer has been dropped, which the watch has yet to tell.
    pub fn is_released(&self) -> bool {
        self.released.load(Ordering::Relaxed)
    }

    pub fn set_released(&self) {
        self.released.store(true, Ordering::Relaxed);
    }

    /// It was made for no template, quota or service.
    pub fn has_no_keeper(&self) -> bool {
        self.template.is_none() && self.quota.is_none() && self.service.is_none()
    }

    /// The scopes that cover its dependencies.
    pub fn needed(&self) -> impl Iterator<Item = Scope> {
        self.dependencies().map(|it| {
            let labels = it.label_selector.as_ref().filter(|_| it.name.is_empty()).map(LabelSketch::required_by);
            let pattern = Identity::new(&it.api_version, &it.kind, &it.namespace, &it.name);
            Scope { pattern, labels: labels.unwrap_or_default() }
        })
    }

    fn dependencies(&self) -> impl Iterator<Item = &Dependency> {
        self.need.iter().flat_map(|need| &need.dependencies)
    }

    pub fn parse(&self) -> Result<Work> {
        self.packed.parse()
    }
}

/// The Works that may depend on a template: by its name, or by labels in its namespace.
pub fn needing(works: &Store<CachedWork>, template: &Identity) -> Vec<Arc<CachedWork>> {
    let patterns = [template.clone(), Identity { name: String::new(), ..template.clone() }];
    patterns.into_iter().flat_map(|pattern| works.find(&WorkIndex::Needs(pattern))).collect()
}

impl Stored for CachedWork {
    type Index = WorkIndex;

    fn decode(object: Value) -> Result<Self> {
        Self::of(&typed(&object)?)
    }

    fn read(_: &ApiResource, json: &str) -> Result<Self> {
        Self::of(&serde_json::from_str(json)?)
    }

    fn indexes(&self) -> Vec<WorkIndex> {
        let holds = self.kinds.iter().map(|kind| WorkIndex::Holds(self.key.namespace.clone(), kind.clone()));
        let holds = holds.chain(self.quota.iter().map(|quota| WorkIndex::Quotas(quota.namespace.clone())));
        let kinds = self.dependencies().map(|it| WorkIndex::NeedsKind(Kind::new(&it.api_version, &it.kind)));
        let needs = self.needed().map(|scope| WorkIndex::Needs(scope.pattern)).chain(kinds);
        let holds = holds.chain(self.scales.iter().cloned().map(WorkIndex::Scales));
        let holds = holds.chain(self.service.as_deref().cloned().map(WorkIndex::Service));
        holds.chain(needs).chain(self.template.clone().map(WorkIndex::Template)).collect()
    }
}
