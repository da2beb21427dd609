//! Puts each object in the world, and passes over the templates that it bears on.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    keys::annotation,
    names::{self, Identity},
    policy::ResourceSelector,
    resources,
};
use flotilla_object::{ObjectExt, ObjectMeta};
use flotilla_plan::{
    apply::removal::Cause,
    claim::{Claim, skip},
    place::{capacity::Assumed, quota},
    reason::{Problem, Wait},
    world::World,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Change, Consulted, Unknown, member::Fate, merge};

/// Later than any that a server has given out.
const FIRST_REVISION: u64 = 1 << 62;
/// A template settles in a few passes. One whose script reads a random number never would.
const MOST_PASSES: usize = 64;
const PASSES_FOR_ANOTHER: usize = 8;

pub struct Trial<'a> {
    pub stored: &'a World,
    pub world: World,
    pub assumed: BTreeMap<String, Assumed>,
    pub traces: BTreeMap<Identity, Trace>,
    pub consulted: Consulted,
    pub unknown: BTreeSet<Unknown>,
    /// A copy has left a cluster since those that wait for such a thing last had a pass.
    pub has_departures: bool,
    due: BTreeSet<Identity>,
}

/// What has happened to one template.
#[derive(Default)]
pub struct Trace {
    /// By cluster.
    pub fates: BTreeMap<String, Fate>,
    /// Of its last pass.
    pub notes: Vec<Note>,
}

#[derive(Clone, PartialEq)]
pub enum Note {
    Wait(Wait),
    Other(String),
}

impl Note {
    pub fn other(text: impl ToString) -> Self {
        Self::Other(text.to_string())
    }

    pub fn text(&self) -> String {
        match self {
            Self::Wait(wait) => wait.to_string(),
            Self::Other(text) => text.clone(),
        }
    }
}

impl<'a> Trial<'a> {
    /// With `stepwise` the controllers catch up after each object, as they mostly do with `kubectl apply`.
    pub fn run(stored: &'a World, changes: &[Change], stepwise: bool) -> serde_json::Result<Self> {
        let (assumed, traces, consulted, unknown, due) = Default::default();
        let mut this =
            Self { stored, world: stored.clone(), assumed, traces, consulted, unknown, has_departures: false, due };
        for (revision, change) in (FIRST_REVISION..).zip(changes) {
            // A file that only rewrites this annotation still wakes a lazy policy.
            let applied = |object: &Value| object.annotation(merge::LAST_APPLIED).map(str::to_owned);
            if change.action() != Action::Keep || change.before.as_ref().and_then(applied) != applied(&change.after) {
                this.apply(change, revision)?;
            }
            if stepwise {
                this.settle();
            }
        }
        this.settle();
        Ok(this)
    }

    pub fn cannot_know(&mut self, object: &Identity, message: impl Into<String>) {
        self.unknown.insert(Unknown { object: Some(object.into()), message: message.into() });
    }

    /// Calls for a pass over what a pattern covers, where an empty kind, namespace or name stands for any.
    pub fn wake(&mut self, pattern: Identity) {
        let fits = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        let covers = |id: &&Identity| fits(&pattern.namespace, &id.namespace) && fits(&pattern.name, &id.name);
        if pattern.kind.is_empty() {
            let all = Vec::from_iter(self.world.propagated().filter(covers).cloned());
            return all.into_iter().for_each(|id| self.wake(id));
        }
        let first = if pattern.namespace.is_empty() {
            Identity { name: String::new(), ..pattern.clone() }
        } else {
            pattern.clone()
        };
        let of_kind = self.world.templates.range(first..).map(|(id, _)| id);
        let of_kind = of_kind.take_while(|id| {
            (&id.group, &id.kind) == (&pattern.group, &pattern.kind) && (pattern.namespace.is_empty() || covers(id))
        });
        self.due.extend(of_kind.filter(covers).cloned());
        self.consulted.templates.insert(pattern);
    }

    /// Calls for a pass over the propagated templates that `affected` picks.
    pub fn wake_bound(&mut self, affected: impl Fn(&Identity) -> bool) {
        let bound = Vec::from_iter(self.world.bindings.keys().filter(|id| affected(id)).cloned());
        bound.into_iter().for_each(|id| self.wake(id));
    }

    pub fn pass_over_all(&mut self) {
        self.due.extend(self.world.templates.keys().cloned());
        self.settle();
    }

    pub fn settle(&mut self) {
        let mut passes = BTreeMap::<Identity, usize>::new();
        // A dependency has a few passes for each template that needs it.
        let most = MOST_PASSES + PASSES_FOR_ANOTHER * self.world.templates.len();
        while let Some(id) = self.next_due() {
            let count = passes.entry(id.clone()).or_default();
            *count += 1;
            if *count > most {
                self.cannot_know(&id, "its result changes with every pass, as when a script reads a random number");
            } else if self.pass(&id) {
                self.due.insert(id);
            }
        }
    }

    fn next_due(&mut self) -> Option<Identity> {
        if self.due.is_empty() && std::mem::take(&mut self.has_departures) {
            let evicting = self.world.bindings.iter().filter(|(_, it)| !it.spec.graceful_eviction_tasks.is_empty());
            self.due.extend(evicting.map(|(id, _)| id.clone()));
        }
        self.due.pop_first()
    }

    fn apply(&mut self, change: &Change, revision: u64) -> serde_json::Result<()> {
        let (id, mut object) = (Identity::of(&change.after), change.after.clone());
        object.set_at(&["metadata", "resourceVersion"], revision.to_string());
        // An earlier object may have changed its claim, and applying a file leaves those marks alone.
        if let Some(held) = self.world.templates.remove(&id).as_ref().and_then(|views| views.first()) {
            let meta = ObjectMeta::deserialize(&held["metadata"])?;
            let patch = Claim::patch(Claim::on(&meta).as_ref(), meta.annotation(annotation::AWAITING_CHANGE), &object);
            patch.iter().for_each(|patch| json_patch::merge(&mut object, patch));
        }
        if id.group != "work.karmada.io" {
            self.world.put(object)?;
        }
        for version in change.before.iter().chain([&change.after]) {
            self.wake_for(&id, version);
        }
        Ok(())
    }

    fn wake_for(&mut self, id: &Identity, object: &Value) {
        let pattern = |api_version: &str, kind: &str| Identity::new(api_version, kind, "", "");
        match (id.group.as_str(), id.kind.as_str()) {
            ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => self.wake_selected(object),
            ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => {
                self.wake_selected(object);
                if object.list_at(&["spec", "resourceSelectors"]).is_empty() {
                    self.wake(Identity::new("", "", &id.namespace, ""));
                }
                let waiting = self.world.policies.values().filter(|it| it.spec.dependent_overrides.contains(&id.name));
                let waiting = Vec::from_iter(waiting.filter_map(|policy| serde_json::to_value(&**policy).ok()));
                waiting.iter().for_each(|policy| self.wake_selected(policy));
            }
            ("policy.karmada.io", "FederatedResourceQuota") => {
                self.assign(id);
                self.wake_waiting(&id.namespace);
            }
            ("networking.karmada.io", "MultiClusterService") => {
                self.wake(Identity::new("v1", "Service", &id.namespace, &id.name));
                self.cannot_know(id, "the EndpointSlices that it carries between clusters are not forecast");
            }
            ("cluster.karmada.io", "Cluster") => self.wake(Identity::default()),
            ("flotilla.io", "Tenant") => {
                self.wake(Identity::default());
                self.wake(Identity::new("v1", "Namespace", "", ""));
                let quotas = self.world.quotas.keys().map(|(namespace, name)| {
                    Identity::new(&resources::QUOTA.api_version(), &resources::QUOTA.kind, namespace, name)
                });
                Vec::from_iter(quotas).iter().for_each(|quota| self.assign(quota));
            }
            ("config.karmada.io", "ResourceInterpreterCustomization") => {
                let [api_version, kind] = ["apiVersion", "kind"].map(|key| object.str_at(&["spec", "target", key]));
                self.wake(pattern(api_version, kind));
            }
            // It changes nothing that runs, and the stages that later objects wait for are in the world.
            ("flotilla.io", "RolloutPolicy" | "ClusterRolloutPolicy") => {}
            (group, _) if group.ends_with(".karmada.io") || group == "flotilla.io" => {
                self.cannot_know(id, "what an object of this kind goes on to do is not forecast");
            }
            (group, kind) => {
                self.due.insert(id.clone());
                if skip::is_namespace(id) && !self.world.tenants.is_empty() {
                    self.wake(Identity::new("", "", &id.name, ""));
                }
                if (group, kind) == ("apiextensions.k8s.io", "CustomResourceDefinition") {
                    let (group, kind) = (object.str_at(&["spec", "group"]), object.str_at(&["spec", "names", "kind"]));
                    self.wake_bound(|bound| bound.group == group && bound.kind == kind);
                }
            }
        }
    }

    pub fn wake_waiting(&mut self, namespace: &str) {
        let waiting = self.world.waiting().map(|(id, _)| id).filter(|id| id.namespace == namespace);
        Vec::from_iter(waiting.cloned()).into_iter().for_each(|id| self.wake(id));
    }

    fn wake_selected(&mut self, policy: &Value) {
        for selector in policy.list_at(&["spec", "resourceSelectors"]) {
            let selector = ResourceSelector::deserialize(selector).ok();
            let patterns = selector.map(|it| self.world.patterns(&it, policy.namespace()));
            patterns.into_iter().flatten().for_each(|pattern| self.wake(pattern));
        }
    }

    /// Makes the Works of a quota's static assignments.
    fn assign(&mut self, id: &Identity) {
        let Some(quota) = self.world.quotas.get(&(id.namespace.clone(), id.name.clone())).cloned() else { return };
        let (mut unassigned, mut notes) = (self.world.works(id).to_vec(), Vec::new());
        for share in &quota.spec.static_assignments {
            let cluster = share.cluster_name.as_str();
            let fence = self.world.fence(&id.namespace);
            if let Some(tenant) = self.world.clusters.get(cluster).and_then(|it| fence.bars(it)) {
                notes.push(Note::other(format!("{cluster}: {}", Problem::Barred(tenant.into()))));
                continue;
            }
            let existing =
                unassigned.extract_if(.., |it| names::cluster_of(&it.metadata.namespace) == Some(cluster)).next();
            let work = quota::work(&quota, share, existing.as_ref(), &id.name, "planned");
            if !self.world.clusters.contains_key(cluster) {
                notes.push(Note::other(format!("{cluster}: {}", Problem::NotJoined)));
            } else if Some(&work) != existing.as_ref() {
                self.deliver(id, work);
            }
        }
        unassigned.iter().for_each(|work| self.withdraw(id, work, Cause::Unneeded));
        self.traces.entry(id.clone()).or_default().notes = notes;
    }
}
