//! A divided Job's completions.
//!
//! A member refuses to change a Job's completions, so each copy keeps the share that it was first given, and its
//! Work records that as `SHARE/TOTAL`. Clusters without a copy divide what the others don't hold. A share that is done
//! counts wherever it ran.

use flotilla_api::keys::annotation::{FINISHED, JOB_SHARE, TEMPLATE_UID};
use flotilla_api::{names, work::Work};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::Input;
use crate::apply::removal::records;
use crate::interpret::Kind;
use crate::place::schedule::apportion;

const COMPLETIONS: &[&str] = &["spec", "completions"];

/// `parallelism` is the cluster's share of the replicas, if they are divided.
pub(super) fn assign(input: &Input, parallelism: Option<i32>, manifest: &mut Value, work: &mut Work) {
    let template = input.template;
    let Some(total) = template.int_at(COMPLETIONS).filter(|_| Kind::of(template) == Some(Kind::Job)) else { return };
    let share = match (input.existing.and_then(|existing| held(existing, template, total)), parallelism) {
        (Some(Held::Share(share)), _) | (Some(Held::Unrecorded(share)), Some(_)) => share,
        (_, Some(_)) => new_share(input, total),
        (_, None) => return,
    };
    manifest.set_at(COMPLETIONS, share);
    work.metadata.annotations.insert(JOB_SHARE.into(), format!("{share}/{total}"));
}

/// Whether the Work holds a share of a divided Job that has ended.
pub fn is_done(work: &Work) -> bool {
    let has_ended = work.status.manifest_statuses.first().is_some_and(records::has_ended)
        || work.metadata.annotation(FINISHED).is_some();
    has_ended && work.metadata.annotation(JOB_SHARE).is_some() && !work.metadata.is_terminating()
}

/// How many of a divided Job's completions none of these Works holds, if any, and how many it asks for.
pub fn unplaced_completions(template: &Value, works: &[&Work]) -> Option<(i64, i64)> {
    let total = template.int_at(COMPLETIONS).filter(|_| Kind::of(template) == Some(Kind::Job))?;
    let share = |work: &&Work| match held(work, template, total)? {
        Held::Share(share) => Some(share.max(0)),
        Held::Unrecorded(_) => None,
    };
    let left = works.iter().try_fold(total, |left, work| Some(left.saturating_sub(share(work)?)))?;
    (left > 0 && !works.is_empty()).then_some((left, total))
}

enum Held {
    Share(i64),
    /// The completions of a copy that was made whole, or by Karmada.
    Unrecorded(i64),
}

/// What a Work's copy holds. Nothing, if it is of an earlier Job of this name, or if the total has changed,
/// as an Indexed Job's may.
fn held(work: &Work, template: &Value, total: i64) -> Option<Held> {
    let manifest = work.spec.workload.manifests.first()?;
    if manifest.annotation(TEMPLATE_UID) != Some(template.uid()) {
        return None;
    }
    match work.metadata.annotation(JOB_SHARE).and_then(|record| record.split_once('/')) {
        Some((share, of)) => share.parse().ok().filter(|_| of.parse() == Ok(total)).map(Held::Share),
        None => manifest.int_at(COMPLETIONS).map(Held::Unrecorded),
    }
}

fn new_share(input: &Input, total: i64) -> i64 {
    let cluster = input.cluster.metadata.name.as_str();
    let mut left = total;
    let mut newcomers = Vec::new();
    let targets = input.binding.map_or(&[][..], |binding| &binding.spec.clusters);
    let is_target =
        |work: &Work| targets.iter().any(|it| names::cluster_of(&work.metadata.namespace) == Some(&it.name));
    for done in input.siblings.iter().filter(|work| is_done(work) && !is_target(work)) {
        if let Some(Held::Share(share)) = held(done, input.template, total) {
            left = left.saturating_sub(share.max(0));
        }
    }
    for target in targets {
        let is_there = |work: &&&Work| names::cluster_of(&work.metadata.namespace) == Some(&target.name);
        let sibling = input.siblings.iter().find(is_there).filter(|_| target.name != cluster);
        match sibling.and_then(|sibling| held(sibling, input.template, total)) {
            Some(Held::Share(share) | Held::Unrecorded(share)) => left = left.saturating_sub(share.max(0)),
            None => newcomers.push(target),
        }
    }
    // In proportion to parallelism, the copies take about equally long.
    let all_idle = newcomers.iter().all(|target| target.replicas <= 0);
    let weight = |replicas| if all_idle { 1 } else { u64::try_from(replicas).unwrap_or_default() };
    let weights: Vec<_> = newcomers.iter().map(|target| (target.name.as_str(), weight(target.replicas))).collect();
    let shares = apportion(u32::try_from(left).unwrap_or_default(), &weights, input.template.uid());
    weights.iter().zip(shares).find(|((name, _), _)| *name == cluster).map_or(0, |(_, share)| share.into())
}
