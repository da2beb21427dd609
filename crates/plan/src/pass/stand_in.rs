//! A deleted template that a release still has. Its passes go on, with its last revision standing in for it.

use std::sync::Arc;

use flotilla_api::{binding::Binding, keys::annotation, names::Identity};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::{Life, Live, Remains, Removal};
use crate::{
    apply::{
        removal::{Cause, records},
        retain,
    },
    claim::{Claim, skip},
    interpret::{self, Interpreter},
    rollout::{Cover, Revision, Rollout, Wish},
};

pub enum Aftermath {
    /// It has not been deleted: the cache lags.
    Exists,
    StandIn(Value, Life),
    /// Its deletion is not staged, and goes on as any other once these removals are done.
    Unstaged(Wish, Vec<Removal>),
}

/// Whether the deletion of an object, or its replacement by another of its name, would be for a rollout to stage.
pub fn is_held(covers: &[Cover], object: &Identity) -> bool {
    covers.iter().any(|cover| cover.rollout.holds(object))
}

/// For a [held](is_held) template that the cache lacks, or shows as being deleted.
pub fn after_deletion(
    remains: &Remains,
    covers: &[Cover],
    live: &Live,
    interpreter: &dyn Interpreter,
    load: impl Fn(&Rollout, &str) -> Option<Arc<Revision>>,
) -> interpret::Result<Aftermath> {
    let Remains { id, works, .. } = *remains;
    let has_finalizer = |name: &str| {
        live.template.iter().flat_map(|it| it.list_at(&["metadata", "finalizers"])).any(|held| held == name)
    };
    let life = match &live.template {
        Some(it) if remains.skips.kind(it.api_version(), it.kind()) || remains.skips.object(it) => {
            return Ok(Aftermath::Unstaged(Wish::Forget, Vec::new()));
        }
        Some(template) if !template.is_terminating() => return Ok(Aftermath::Exists),
        Some(_) if !has_finalizer("foregroundDeletion") => Life::Ending,
        _ => Life::Deleted,
    };
    let binding = remains.bindings.iter().find(|binding| binding.metadata.namespace == id.namespace);
    let is_orphan = |it: &&Binding| it.metadata.owner_references.is_empty() && !records::stands_in(it);
    let orphan = binding.filter(is_orphan);
    if has_finalizer("orphan") || orphan.is_some() {
        let is_ending = live.is_namespace_ending || orphan.is_some_and(|it| it.metadata.is_terminating());
        return Ok(Aftermath::Unstaged(if is_ending { Wish::Forget } else { Wish::Keep }, Vec::new()));
    }
    // Nothing is left of a finished run to protect, and a time to live must not call for approvals.
    let has_ended = interpret::runs_once(id)
        && works.iter().all(|work| work.status.manifest_statuses.iter().any(records::has_ended));
    let last = covers.iter().find_map(|cover| {
        let timeline = cover.rollout.timeline(id)?;
        let revision = timeline.entries.iter().rev().find_map(|it| load(&cover.rollout, it.slot.revision()?))?;
        Some((revision.template.clone(), timeline.replicas))
    });
    let sent = || {
        let mut manifest = works.iter().find_map(|work| work.spec.workload.manifests.first())?.clone();
        let uid = manifest.annotation(annotation::TEMPLATE_UID)?.to_owned();
        manifest.set_at(&["metadata", "uid"], uid);
        retain::release(&mut manifest);
        Some((manifest, None))
    };
    let is_staged = !live.is_namespace_ending && !skip::is_namespace(id) && !has_ended;
    let Some((mut template, replicas)) = last.or_else(sent).filter(|_| is_staged) else {
        // A binding that was being replaced when its namespace began to go has left them without one.
        let is_lost = remains.bindings.is_empty() && !skip::is_namespace(id) && life == Life::Deleted;
        let lost = works.iter().filter(|_| is_lost).map(|work| (work.clone(), Cause::TemplateDeleted));
        return Ok(Aftermath::Unstaged(Wish::Forget, vec![Removal::Copies(lost.collect())]));
    };

    let placed = binding.filter(|binding| binding.spec.placement.is_some());
    let counts = placed.map(|binding| binding.spec.replicas).or(replicas).zip(interpreter.scale_of(&template)?);
    if let Some((count, _)) = counts.filter(|(last, then)| last != then) {
        interpreter.revise_replicas(&mut template, count)?;
    }
    let claim = binding.and_then(|it| Claim::patch(Claim::on(&it.metadata).as_ref(), None, &template));
    claim.iter().for_each(|patch| json_patch::merge(&mut template, patch));
    Ok(Aftermath::StandIn(template, life))
}
