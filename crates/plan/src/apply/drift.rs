//! Copies that differ from their manifests: when that is left as it is, and how it is told.
//!
//! Fields are named and never quoted: the words go on to the binding, which more people may read than the copy.

pub mod fields;
pub mod ignored;
#[cfg(test)]
mod tests;

use flotilla_api::{
    keys::{annotation, condition},
    policy::DriftMode,
    work::{ManifestStatus, Work},
};
use flotilla_object::{Conditions, ObjectExt};
use serde_json::Value;

use super::{
    Step, dropped,
    ownership::{self, Owner},
};

const LONGEST_REASON: usize = 200;

/// Why a step is not taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restraint {
    Held,
    Observed,
    /// The copy has changed or gone since the member took this very manifest.
    Reported,
}

pub fn is_observed(work: &Work) -> bool {
    work.spec.flotilla.drift.mode == DriftMode::Observe
}

/// Whether the member has once taken the manifest whose digest is `wanted`.
pub fn was_applied(last: Option<&ManifestStatus>, wanted: &str) -> bool {
    last.is_some_and(|last| last.applied_digest == wanted)
}

pub fn restraint(work: &Work, step: &Step, observed: Option<&Value>, was_applied: bool) -> Option<Restraint> {
    match (work.spec.flotilla.drift.mode, step) {
        (_, Step::Keep | Step::Finished) => None,
        (DriftMode::Observe, _) => Some(Restraint::Observed),
        _ if observed.and_then(hold).is_some() => Some(Restraint::Held),
        (DriftMode::Report, Step::Repair(_) | Step::Create) if was_applied => Some(Restraint::Reported),
        _ => None,
    }
}

/// The reason that somebody has given for holding a member's object.
pub fn hold(object: &Value) -> Option<String> {
    let reason = object.annotation(annotation::HOLD)?.trim();
    Some(if reason.is_empty() { "no reason is given".into() } else { reason.chars().take(LONGEST_REASON).collect() })
}

/// How the member's object, if it has one, stands to the manifest. `None` if it is our copy, and no field differs.
pub fn describe(manifest: &Value, observed: Option<&Value>, fields: &[String]) -> Option<String> {
    let Some(observed) = observed else { return Some("it is missing".into()) };
    let whose = match ownership::owner(manifest, observed) {
        Owner::Us if fields.is_empty() => return None,
        Owner::Us => "it",
        Owner::Member => "it is the member's own, and",
        Owner::AnotherPlane => "it is another control plane's, and",
    };
    Some(match fields {
        [] => format!("{whose} differs in nothing else"),
        fields => format!("{whose} differs in {}", dropped::describe(fields)),
    })
}

/// How the Work's member says that its copy differs.
pub fn reported(work: &Work) -> Option<&str> {
    said(work, condition::DRIFTED).filter(|_| work.spec.flotilla.drift.mode != DriftMode::Repair)
}

/// Why the Work's copy is held.
pub fn held(work: &Work) -> Option<&str> {
    said(work, condition::HELD)
}

fn said<'a>(work: &'a Work, type_: &str) -> Option<&'a str> {
    work.status.conditions.of_type(type_).map(|it| it.message.as_str())
}
