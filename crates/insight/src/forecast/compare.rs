//! The difference between the world as it is stored and as a trial left it.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{
    binding::Binding,
    keys::condition,
    names::{self, Identity},
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt, ObjectMeta};
use flotilla_plan::{
    apply::{drift, removal, retain},
    claim::{Claim, bind},
    interpret::customization::{Operation, chain::Customized},
    reason::Wait,
    render,
    report::verdict,
    world::World,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Action, Change, Effect, Outcome, Shift, Unknown, mask,
    member::{self, Fate, Held},
    merge,
    trial::{Note, Trial},
};

/// An object without what we, the server and kubectl keep on it.
pub fn shown(object: &Value) -> Value {
    let mut object = merge::content(object);
    retain::release(&mut object);
    if let Some(metadata) = object.at_mut(&["metadata"]).and_then(Value::as_object_mut) {
        metadata.retain(|key, _| matches!(key.as_str(), "name" | "namespace" | "labels" | "annotations"));
    }
    object
}

impl Trial<'_> {
    pub fn compare(&mut self, changes: &[Change]) -> Vec<Outcome> {
        let named = BTreeSet::from_iter(changes.iter().map(|change| Identity::of(&change.after)));
        let (mut outcomes, stored) = (Vec::new(), self.stored);
        for (id, mut trace) in std::mem::take(&mut self.traces) {
            let mut copies = Vec::new();
            for (cluster, fate) in trace.fates {
                let old =
                    stored.works(&id).iter().find(|it| names::cluster_of(&it.metadata.namespace) == Some(&cluster));
                copies.extend(self.effects(&id, &cluster, old, fate));
            }
            let [before, after] = [stored, &self.world].map(|world| world.bindings.get(&id));
            let policy = Shift { before: policy(stored, &id), after: policy(&self.world, &id) };
            let placement = Shift { before: placement(before), after: placement(after) };
            let shifts = [&policy, &placement].iter().any(|it| it.before != it.after);
            // A policy's selector covers many templates, and what ailed them before is not its doing.
            let is_newly_stuck = !trace.notes.is_empty() && after.is_some_and(|after| is_worse(before, after));
            let is_held_back = policy.after.is_some()
                && trace.notes.iter().any(|note| before.is_none() || *note == Note::Wait(Wait::LazyPolicy));
            if !named.contains(&id) {
                trace.notes.retain(|note| *note != Note::Wait(Wait::NoPolicy));
            }
            let is_told = named.contains(&id) && !trace.notes.is_empty();
            if !copies.is_empty() || shifts || is_newly_stuck || is_held_back || is_told {
                let moves =
                    before.zip(after).is_some_and(|(before, after)| gains(before, after) && gains(after, before));
                let notes = trace.notes.iter().map(Note::text).collect();
                outcomes.push(Outcome { object: (&id).into(), policy, placement, moves, copies, notes });
            }
        }
        outcomes
    }

    fn effects(&mut self, id: &Identity, cluster: &str, old: Option<&Work>, fate: Fate) -> Vec<Effect> {
        let effect = |action, reason: Option<&str>, before: Option<&Value>, after: Option<&Value>| {
            let (mut before, mut after) = (before.map(shown), after.map(shown));
            mask::pair(before.as_mut(), after.as_mut());
            Effect { cluster: cluster.into(), action, reason: reason.map(str::to_owned), stage: None, before, after }
        };
        let sent = old.and_then(|old| render::stamped(old).next());
        let sent = sent.as_ref();
        let had = sent.filter(|_| old.is_some_and(member::has_copy));
        let late = (!self.is_ready(cluster)).then_some("when the cluster is ready again");
        let late = self.is_paused(cluster).then_some("when the cluster is resumed").or(late);
        let mut effects = Vec::new();
        match (&fate.now, had) {
            (Some(Held::Deleted), Some(had)) if removal::is_container(id) => {
                effects.push(match self.occupant(had, cluster) {
                    Some(held) => effect(Action::Leave, Some(&format!("it holds {held}")), Some(had), Some(had)),
                    None => effect(Action::Delete, Some("unless the member keeps anything in it"), Some(had), None),
                });
            }
            (Some(Held::Left(why)), Some(had)) => effects.push(effect(Action::Leave, Some(why), Some(had), Some(had))),
            (Some(Held::Deleted), Some(had)) => effects.push(effect(Action::Delete, late, Some(had), None)),
            (Some(Held::Orphaned), Some(had)) => {
                let why = "preserveResourcesOnDeletion leaves it running there, unmanaged";
                effects.push(effect(Action::Orphan, Some(why), Some(had), Some(had)));
            }
            (Some(Held::Copy(new)), None) => match self.look(cluster, new) {
                Some(Some(own)) => {
                    let (after, why) =
                        (self.retained(id, cluster, new, &own), "it takes over the object that is there");
                    effects.push(effect(Action::Change, Some(why), Some(&own), Some(&after)));
                }
                seen => {
                    if seen.is_none() {
                        let why = "through the cluster proxy, so an object of its own may be in the way of a new copy";
                        self.unknown
                            .insert(Unknown { object: None, message: format!("{cluster} cannot be read {why}") });
                    }
                    effects.push(effect(Action::Create, None, None, Some(new)));
                }
            },
            (Some(Held::Copy(new)), Some(had)) => {
                // A Work that was suspended or refused, or whose drift is reported, does not say what the member has.
                let lags = old.is_some_and(|old| match verdict::attempt(old) {
                    Some((applied, _)) => !applied || drift::reported(old).is_some(),
                    None => old.spec.suspend_dispatching == Some(true),
                });
                let is_scripted = self.world.interpreter.handles(Operation::Retain, new);
                let seen = if lags || is_scripted { self.look(cluster, new).flatten() } else { None };
                if is_scripted && seen.is_none() {
                    self.cannot_know(
                        id,
                        format!("its copy on {cluster} cannot be read, so more of it may be retained"),
                    );
                }
                let observed = seen.as_deref().unwrap_or(had);
                let before = if lags { ours(observed) } else { self.retained(id, cluster, had, observed) };
                let after = self.retained(id, cluster, new, observed);
                if lags && seen.is_none() {
                    let why = "it catches up with changes that it has not taken, which cannot be read from here";
                    effects.push(effect(Action::Change, Some(why), None, None));
                } else if shown(&before) != shown(&after) {
                    effects.push(effect(Action::Change, None, Some(&before), Some(&after)));
                }
            }
            _ => {}
        }
        let latest = match &fate.now {
            Some(Held::Copy(latest)) => Some(latest),
            Some(_) => None,
            None => sent,
        };
        if let Some((new, why)) = fate.withheld.filter(|(new, _)| latest.map(shown) != Some(shown(new))) {
            effects.push(effect(Action::Withhold, Some(&why), latest, Some(&new)));
        }
        effects
    }

    /// A copy that stays on the cluster, in this Namespace or of this CRD.
    fn occupant(&self, container: &Value, cluster: &str) -> Option<&Identity> {
        let defined = (container.str_at(&["spec", "group"]), container.str_at(&["spec", "names", "kind"]));
        let is_inside = |id: &&Identity| match container.kind() {
            "Namespace" => id.namespace == container.name(),
            _ => (&*id.group, &*id.kind) == defined,
        };
        let is_there = |it: &Work| names::cluster_of(&it.metadata.namespace) == Some(cluster) && member::has_copy(it);
        self.world.propagated().filter(is_inside).find(|id| self.world.works(id).iter().any(is_there))
    }

    /// The manifest, with what the member keeps of `observed`.
    fn retained(&mut self, id: &Identity, cluster: &str, manifest: &Value, observed: &Value) -> Value {
        let work = self.world.works(id).iter().find(|it| names::cluster_of(&it.metadata.namespace) == Some(cluster));
        let ignored = work.map_or(&[][..], |work| &work.spec.flotilla.drift.ignore_fields);
        let manifest = &drift::ignored::keep(manifest, observed, ignored).into_owned();
        // A field that no manifest has gets the merged object back even when there is nothing to write.
        let mut observed = observed.clone();
        observed.set_at(&["flotilla.io/differs"], true);
        match retain::merge(&self.world.interpreter, manifest, &observed) {
            Ok(Some(mut merged)) => {
                merged.set_at(&["metadata"], manifest["metadata"].clone());
                return merged;
            }
            Ok(None) => {}
            Err(error) => self.cannot_know(id, format!("what its members retain is not known: {error}")),
        }
        manifest.clone()
    }
}

/// A member's copy, without the labels and annotations that are the member's own.
fn ours(observed: &Value) -> Value {
    let mut copy = observed.clone();
    for (map, record) in retain::SHARED_MAPS {
        let listed: Vec<&str> = observed.annotation(record).unwrap_or_default().split(',').collect();
        let path = ["metadata", map];
        let kept = observed.strings_at(&path).filter(|(key, _)| listed.contains(key));
        copy.set_at(&path, Value::from_iter(kept.map(|(key, value)| (key, json!(value)))));
    }
    copy
}

fn policy(world: &World, id: &Identity) -> Option<String> {
    let marked = || Claim::on(&ObjectMeta::deserialize(&world.template(id)?["metadata"]).ok()?);
    world.bindings.get(id).and_then(|it| Claim::on(&it.metadata)).or_else(marked).map(|claim| claim.to_string())
}

fn placement(binding: Option<&Arc<Binding>>) -> Option<String> {
    binding.map(|binding| verdict::placement(binding)).filter(|placement| !placement.is_empty())
}

/// Whether a cluster has a copy, or replicas, in `to` that it lacks in `from`.
fn gains(from: &Binding, to: &Binding) -> bool {
    let share = |binding: &Binding, name: &str| {
        let replicas = binding.spec.clusters.iter().find(|target| target.name == name).map(|target| target.replicas);
        bind::targets(binding).contains(&name).then_some(replicas.unwrap_or_default())
    };
    bind::targets(to).into_iter().any(|name| share(to, name) > share(from, name))
}

fn is_worse(before: Option<&Arc<Binding>>, after: &Binding) -> bool {
    [condition::SCHEDULED, condition::FULLY_APPLIED].into_iter().any(|type_| {
        let known = before.and_then(|before| before.status.conditions.of_type(type_)).map(|known| &known.message);
        after.status.conditions.of_type(type_).is_some_and(|it| !it.is_true() && Some(&it.message) != known)
    })
}
