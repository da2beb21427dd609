//! Which policies have a say on an object.

use std::{cmp::Reverse, sync::Arc};

use flotilla_api::names::Identity;
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::{Board, Requirement, Rollout};
use crate::claim::selector::{self, Specificity};

/// A policy that covers an object, or has it in its history.
#[derive(Clone)]
pub struct Cover {
    pub rollout: Arc<Rollout>,
    /// At most one policy's is true.
    pub is_selected: bool,
    /// How something that the policy covers needs it.
    pub need: Option<Requirement>,
}

impl Cover {
    pub fn is_covered(&self) -> bool {
        self.is_selected || self.need.is_some()
    }
}

/// `template` is `None` once it is deleted, `served` are the versions of its kind, and `parents` have Works that need it.
///
/// A policy keeps an object that it no longer selects until it has released that very edit. Otherwise whoever may edit
/// the object's labels could take it past the gates.
pub fn covers(
    object: &Identity,
    template: Option<&Value>,
    served: &[String],
    parents: &[&Identity],
    rollouts: &[Arc<Rollout>],
    board: &Board,
) -> Vec<Cover> {
    if rollouts.is_empty() {
        return Vec::new();
    }
    let mut needs = template.map(|template| board.requirements(template)).unwrap_or_default();
    let in_scope = |it: &&Arc<Rollout>| ["", &object.namespace].contains(&&*it.policy.metadata.namespace);
    let rollouts = Vec::from_iter(rollouts.iter().filter(in_scope));
    // After a restart, its pass may come before those that would say so.
    for rollout in rollouts.iter().filter(|it| parents.iter().any(|parent| !board.has(parent) && it.holds(parent))) {
        needs.entry(rollout.uid()).or_insert(Requirement { brings: true, depth: 0 });
    }
    let specificity = |rollout: &Rollout| {
        let template = template?;
        let versions = Vec::from_iter(served.iter().map(String::as_str).chain([template.api_version()]));
        match rollout.policy.spec.resource_selectors.as_slice() {
            [] => Some(None),
            selectors => selector::best(selectors, template, &versions).map(|(it, _)| Some::<Specificity>(it)),
        }
    };
    let ranked = rollouts.iter().filter_map(|rollout| {
        let meta = &rollout.policy.metadata;
        Some(((rollout.holds(object), !meta.namespace.is_empty(), specificity(rollout)?, Reverse(&meta.name)), rollout))
    });
    let is_kept = rollouts.iter().any(|it| it.holds(object) && !needs.contains_key(it.uid()));
    let best = ranked.max_by_key(|(rank, _)| *rank).map(|(_, rollout)| rollout);
    let owner = best.filter(|it| it.holds(object) || !is_kept).map(|it| it.uid());
    let all = rollouts.iter().map(|rollout| Cover {
        rollout: Arc::clone(rollout),
        is_selected: owner == Some(rollout.uid()),
        need: needs.get(rollout.uid()).copied(),
    });
    all.filter(|cover| cover.is_covered() || cover.rollout.timeline(object).is_some()).collect()
}
