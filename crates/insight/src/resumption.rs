//! What the end of a pause would do on some clusters, as their Works tell it.
//!
//! Whoever writes to a member says in each Work's status what it holds back, so this needs no way to a pull member.

use std::collections::BTreeMap;

use flotilla_api::{cluster::Cluster, keys::condition, names::Identity, pause, work::Work};
use flotilla_object::{Conditions, Taint};
use flotilla_plan::{
    apply::removal::{self, Cause, Fate},
    claim::bind,
    pause::withheld,
    place::handover,
    render,
    world::World,
};
use serde_json::Value;

use crate::{
    forecast::{Action, Effect, Forecast, Outcome, Shift, Subject, Unknown, mask, shown},
    overview,
};

/// One write that waits.
pub struct Write<'a> {
    pub cluster: &'a str,
    pub manifest: Value,
    /// The fields that belong to the member.
    pub ignored: &'a [String],
    pub action: Action,
    pub reason: Option<String>,
    /// The object on the member, and what it would become.
    pub versions: Option<[Value; 2]>,
}

pub fn writes<'a>(cluster: &'a str, work: &'a Work) -> impl Iterator<Item = Write<'a>> {
    render::stamped(work).filter_map(move |manifest| {
        let (action, reason) = action(work, &manifest)?;
        Some(Write {
            cluster,
            manifest,
            ignored: &work.spec.flotilla.drift.ignore_fields,
            action,
            reason,
            versions: None,
        })
    })
}

fn action(work: &Work, manifest: &Value) -> Option<(Action, Option<String>)> {
    if work.metadata.is_terminating() {
        return match removal::fate(Cause::on(work)?, work, &Identity::of(manifest)) {
            Fate::Leave => None,
            Fate::Orphan => Some((Action::Orphan, None)),
            Fate::DeleteIfEmpty => Some((Action::Delete, Some("unless the member keeps anything in it".into()))),
            Fate::Delete | Fate::DeleteSparingClaims => Some((Action::Delete, None)),
        };
    }
    match withheld::of_manifest(work, manifest) {
        Some(withheld::CREATION) => Some((Action::Create, None)),
        Some(update) => Some((Action::Change, Some(format!("it is {update}")))),
        None if handover::is_reported(work) || work.spec.suspend_dispatching == Some(true) => None,
        None => {
            let action = if handover::has_copy(work) { Action::Change } else { Action::Create };
            Some((action, Some("if need be; the member has not been looked at".into())))
        }
    }
}

/// The world needs the Clusters and the bindings.
pub fn forecast(world: &World, clusters: &[Cluster], writes: Vec<Write>, with_diffs: bool) -> Forecast {
    let (mut copies, mut unknown) = (BTreeMap::<Subject, Vec<Effect>>::new(), Vec::new());
    let mut doubt = |message| unknown.push(Unknown { object: None, message });
    for cluster in clusters {
        let name = &cluster.metadata.name;
        if !cluster.status.conditions.is_true(condition::READY) || !pause::is_confirmed(cluster) {
            doubt(format!("{name} is not ready, or has not confirmed the pause, so more may be written to it"));
        } else if with_diffs
            && writes.iter().any(|it| it.cluster == name && it.action == Action::Change && it.versions.is_none())
        {
            doubt(format!("some objects on {name} cannot be read through the cluster proxy, so they have no diff"));
        }
        for stray in overview::strays(cluster) {
            let why = format!("it is from after the backup, and runs on unmanaged; `{}` deletes it", stray.command);
            copies.entry(stray.object).or_default().push(effect(name, Action::Leave, Some(why), None, None));
        }
    }
    for (name, _) in
        world.clusters.iter().filter(|(_, it)| it.spec.taints.iter().any(|it| it.effect == Taint::NO_EXECUTE))
    {
        doubt(format!("{name} has a NoExecute taint, so evictions from it that were held back may start"));
    }
    for Write { cluster, manifest, action, reason, versions, .. } in writes {
        let (before, after) = match &versions {
            Some([before, after]) => (Some(before), Some(after)),
            None => (None, (action == Action::Create).then_some(&manifest)),
        };
        copies
            .entry((&Identity::of(&manifest)).into())
            .or_default()
            .push(effect(cluster, action, reason, before, after));
    }

    // A move that has waited for these writes goes on, and ends with a deletion elsewhere.
    let is_resumed = |name: &&str| clusters.iter().any(|cluster| cluster.metadata.name == *name);
    let bindings = world.bindings.iter().filter(|(_, binding)| bind::targets(binding).iter().any(is_resumed));
    let moves =
        bindings.filter_map(|(id, it)| Some((Subject::from(id), it.status.conditions.of_type(condition::MOVING)?)));
    let moves = BTreeMap::from_iter(moves);
    let outcome = |(object, copies): (Subject, Vec<Effect>)| {
        let notes = Vec::from_iter(moves.get(&object).map(|moving| format!("a move goes on: {}", moving.message)));
        let [policy, placement] = [(); 2].map(|()| Shift { before: None, after: None });
        Outcome { object, policy, placement, moves: !notes.is_empty(), copies, notes }
    };
    Forecast { control_plane: Vec::new(), objects: copies.into_iter().map(outcome).collect(), unknown }
}

fn effect(
    cluster: &str,
    action: Action,
    reason: Option<String>,
    before: Option<&Value>,
    after: Option<&Value>,
) -> Effect {
    let (mut before, mut after) = (before.map(shown), after.map(shown));
    mask::pair(before.as_mut(), after.as_mut());
    Effect { cluster: cluster.into(), action, reason, stage: None, before, after }
}

#[cfg(test)]
mod tests {
    use flotilla_object::Condition;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_works_status_tells_what_waits() {
        let paused = |writes: &str| Some(("Paused", writes.to_owned()));
        let deleted = |cause: &str| json!({"deletionTimestamp": "2030-01-01T00:00:00Z", "annotations": {"flotilla.io/removal": cause}});
        for (kind, metadata, said, expected) in [
            ("Secret", json!({}), Some(("Dispatching", String::new())), None),
            ("Secret", json!({}), paused("Secret a is to be created"), Some(Action::Create)),
            (
                "Secret",
                json!({}),
                paused("Secret b is to be created; Secret a is to be repaired (data)"),
                Some(Action::Change),
            ),
            ("Secret", json!({}), paused("Secret b is to be created"), None),
            ("Secret", json!({}), None, Some(Action::Create)),
            ("Secret", deleted("Moved"), None, Some(Action::Delete)),
            ("Secret", deleted("no cause"), None, None),
            ("PersistentVolumeClaim", deleted("Moved"), None, None),
        ] {
            let manifest = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}});
            let mut work: Work =
                from_value(json!({"metadata": metadata, "spec": {"workload": {"manifests": [manifest]}}})).unwrap();
            work.status
                .conditions
                .extend(said.map(|(why, text)| Condition::new(condition::DISPATCHING, false, why, text)));
            assert_eq!(writes("east", &work).next().map(|write| write.action), expected, "{work:?}");
        }
    }
}
