//! Objects that somebody has put on the control plane, and that go nowhere because no policy selects them.

use std::collections::BTreeSet;

use flotilla_api::names::Identity;
use flotilla_plan::claim::wildcard;

use super::{Fleet, Problem};
use crate::forecast::Subject;

/// `problems` name those that a policy selects and has not bound.
pub(super) fn list(fleet: &Fleet, bound: &BTreeSet<Identity>, problems: &[Problem]) -> Vec<Subject> {
    let selected = BTreeSet::from_iter(problems.iter().map(|problem| &problem.object));
    let objects = fleet.templates.values().flatten().flatten().filter(|it| wildcard::awaits_policy(it, fleet.skips));
    let subjects = objects.map(|it| Identity::of(it)).filter(|id| !bound.contains(id)).map(|id| Subject::from(&id));
    BTreeSet::from_iter(subjects.filter(|subject| !selected.contains(subject))).into_iter().collect()
}
