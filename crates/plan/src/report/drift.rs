//! The conditions in which a binding tells of copies that differ, and of those that are held.

use flotilla_api::{binding::Binding, keys::condition, names, policy::DriftMode, work::Work};
use flotilla_object::{Condition, ConditionStatus, Conditions, Time};

use crate::{apply::drift, place::handover};

/// A condition must stay storable however many clusters there are.
const MOST_CLUSTERS: usize = 20;

/// `works` are all that are stored for the binding, those on their way out too.
pub fn note(conditions: &mut Vec<Condition>, binding: &Binding, works: &[Work], now: Time) {
    let live = || works.iter().filter(|work| !work.metadata.is_terminating());
    let mut modes = live().map(|work| work.spec.flotilla.drift.mode).chain([binding.spec.flotilla.drift.mode]);
    let drifted = match by_cluster(live(), drift::reported) {
        Some(message) => Some((ConditionStatus::True, "Differs", message)),
        None if modes.all(|mode| mode == DriftMode::Repair) => None,
        None if live().all(handover::is_reported) => Some((ConditionStatus::False, "InSync", "No copy differs".into())),
        None => Some((ConditionStatus::Unknown, "NotCompared", "Not every member has compared its copy".into())),
    };
    put(conditions, binding, condition::DRIFTED, drifted, now);
    let held = by_cluster(works.iter(), drift::held).map(|message| (ConditionStatus::True, "Held", message));
    put(conditions, binding, condition::HELD, held, now);
}

fn put(
    conditions: &mut Vec<Condition>,
    binding: &Binding,
    type_: &str,
    state: Option<(ConditionStatus, &str, String)>,
    now: Time,
) {
    let Some((status, reason, message)) = state else { return conditions.unset(type_) };
    conditions.set(Condition::new(type_, status, reason, message).at_generation(binding.metadata.generation), now);
}

fn by_cluster<'a>(works: impl Iterator<Item = &'a Work>, said: fn(&Work) -> Option<&str>) -> Option<String> {
    let line = |work: &Work| Some(format!("{}: {}", names::cluster_of(&work.metadata.namespace)?, said(work)?));
    let mut lines = Vec::from_iter(works.filter_map(line));
    lines.sort();
    if lines.len() > MOST_CLUSTERS {
        let more = lines.drain(MOST_CLUSTERS..).count();
        lines.push(format!("and {more} more clusters"));
    }
    (!lines.is_empty()).then(|| lines.join("; "))
}
