//! Objects that somebody has put on the control plane, and that go nowhere because no policy selects them.

use std::collections::BTreeSet;

use flotilla_api::names::Identity;
use flotilla_object::ObjectExt;
use flotilla_plan::claim::{Claim, wildcard};

use super::{Fleet, Problem};
use crate::forecast::Subject;

/// `problems` name those that a policy selects and has not bound.
pub(super) fn list(fleet: &Fleet, bound: &BTreeSet<Identity>, problems: &[Problem]) -> Vec<Subject> {
    let selected = BTreeSet::from_iter(problems.iter().map(|problem| &problem.object));
    let objects = fleet.templates.values().flatten().flatten().filter(|object| {
        let id = Identity::of(object);
        let travels = !fleet.skips.kind(object.api_version(), &id.kind) && !fleet.skips.object(object);
        let is_held = bound.contains(&id) || Claim::id_in(|key| object.label(key)).is_some();
        let has_owner = !object.list_at(&["metadata", "ownerReferences"]).is_empty();
        travels && !is_held && !has_owner && !object.is_terminating() && wildcard::is_users(object)
    });
    let subjects = objects.map(|object| Subject::from(&Identity::of(object)));
    BTreeSet::from_iter(subjects.filter(|subject| !selected.contains(subject))).into_iter().collect()
}
