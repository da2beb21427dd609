//! What a Work and its member's last report say about the replicas there.

use flotilla_api::{
    keys::{annotation, condition},
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt};

use crate::{interpret::Kind, report::verdict};

/// The replicas that its cluster was given.
pub fn given(work: &Work) -> Option<i32> {
    match work.metadata.annotation(annotation::SHARE) {
        Some(share) => share.parse().ok(),
        None => work.spec.workload.manifests.first()?.int_at(&["spec", "replicas"])?.try_into().ok(),
    }
}

/// Some version of it has been accepted by the member.
pub fn has_copy(work: &Work) -> bool {
    !work.metadata.is_terminating() && !work.status.manifest_statuses.is_empty()
}

/// The member has looked for the copy since the Work last changed, whether or not it was to write.
pub fn is_reported(work: &Work) -> bool {
    let looked = work.status.conditions.of_type(condition::DISPATCHING);
    verdict::attempt(work).is_some() || looked.is_some_and(|it| it.observed_generation == work.metadata.generation)
}

/// The member has accepted the Work as it now is, and the copy's controller has acted on that.
pub(super) fn is_current(work: &Work) -> bool {
    let is_observed = count(work, "observedGeneration") >= count(work, "generation");
    verdict::attempt(work).is_some_and(|(applied, _)| applied) && is_observed
}

/// How much of its share is ready. A healthy copy has all of it, whatever an override or an autoscaler made of the count.
pub(super) fn ready(work: &Work) -> i32 {
    let given = given(work).unwrap_or(0);
    if verdict::is_healthy(work) { given } else { count(work, "readyReplicas").unwrap_or(0).min(given) }
}

/// To how many replicas it can shrink and lose no ready one.
pub(super) fn worth_keeping(work: &Work) -> i32 {
    // A StatefulSet drops its last pods, ready or not, and a rollout would take its allowance anew after each step.
    let is_ordered = work.spec.workload.manifests.first().and_then(Kind::of) == Some(Kind::StatefulSet);
    let is_rolling = count(work, "updatedReplicas").is_some_and(|updated| Some(updated) < count(work, "replicas"));
    match ready(work) {
        ready if ready > 0 && (is_ordered || is_rolling) => given(work).unwrap_or(ready),
        ready => ready,
    }
}

/// Its ready pods; at least 1 for a healthy copy of any kind.
pub(super) fn serving(work: &Work) -> i32 {
    let pods = count(work, "readyReplicas").or(count(work, "numberReady")).unwrap_or(0);
    pods.max(verdict::is_healthy(work).into())
}

/// The pods beyond its share have gone.
pub(super) fn has_shrunk(work: &Work) -> bool {
    is_current(work) && count(work, "replicas") <= given(work)
}

fn count(work: &Work, field: &str) -> Option<i32> {
    work.status.manifest_statuses.first()?.status.as_ref()?.int_at(&[field])?.try_into().ok()
}
