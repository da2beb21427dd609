//! Bindings and Works that somebody else has deleted: whether their copies are still wanted, and what replaces them.

use flotilla_api::{
    binding::{Binding, TargetCluster},
    keys::{annotation, label},
    names::{self, Identity},
    work::{ManifestStatus, Work},
};
use flotilla_object::{ObjectExt, ObjectMeta};
use serde_json::Value;

use super::{Cause, holds_data, is_left_behind};
use crate::{
    claim::{Claim, bind},
    interpret,
    place::handover,
    report::verdict,
};

/// Annotations have 256 KiB in all.
const LONGEST_REPORT: usize = 128 * 1024;
/// More than a history has releases.
const MOST_DELETED_TEMPLATES: usize = 64;

/// Why a deleted binding's copies go; `None` if they are still wanted. `template` must have been read afresh.
pub fn ending(binding: &Binding, template: Option<&Value>) -> Option<Cause> {
    let (resource, meta) = (&binding.spec.resource, &binding.metadata);
    let is_bound = |template: &&Value| ["", template.uid()].contains(&&*resource.uid) && !template.is_terminating();
    let Some(template) = template.filter(is_bound) else {
        // Without an owner it was orphaned, or made by hand: the template's deletion was not meant to reach the copies.
        let is_owned = meta.owner_references.iter().any(|owner| owner.uid == resource.uid) || stands_in(binding);
        return Some(if is_owned {
            Cause::of_deleted(template.filter(|it| it.uid() == resource.uid))
        } else {
            Cause::Unneeded
        });
    };
    let is_wanted = Claim::id_in(|key| meta.label(key)).is_some()
        || !binding.spec.required_by.is_empty()
        || holds_data(&Identity::from(resource))
        || template.label(label::DELETION_PROTECTED) == Some(label::DELETION_PROTECTED_ALWAYS);
    (!is_wanted).then_some(Cause::Unneeded)
}

/// The UIDs of the deleted templates whose copies a rollout may still keep, oldest first.
pub fn deleted_templates(binding: &Binding) -> Vec<&str> {
    binding.metadata.annotation(annotation::DELETED_TEMPLATES).into_iter().flat_map(|list| list.split(',')).collect()
}

/// Whether it has outlived its template, for a rollout.
pub fn stands_in(binding: &Binding) -> bool {
    deleted_templates(binding).contains(&&*binding.spec.resource.uid)
}

/// Takes a binding from its template, unless that is the `live` one, so that the garbage collector leaves it.
pub fn disown(binding: &mut Binding, live: Option<&str>) {
    let uid = binding.spec.resource.uid.clone();
    let owners = &mut binding.metadata.owner_references;
    if live == Some(&uid) || owners.extract_if(.., |owner| owner.uid == uid).count() == 0 || stands_in(binding) {
        return;
    }
    let known = deleted_templates(binding);
    let list = [&known[known.len().saturating_sub(MOST_DELETED_TEMPLATES)..], &[&uid]].concat().join(",");
    binding.metadata.annotations.insert(annotation::DELETED_TEMPLATES.into(), list);
}

/// The binding to create in place of a deleted one, so that nothing is placed anew.
pub fn binding_heir(deleted: &Binding) -> Binding {
    let mut heir = Binding { metadata: unstored(&deleted.metadata), spec: deleted.spec.clone(), ..Binding::default() };
    heir.metadata.add_finalizer(bind::finalizer(deleted));
    // Only the status told that this rebalance was done.
    heir.spec.reschedule_triggered_at.take_if(|_| !verdict::is_rescheduling(deleted));
    heir
}

/// The Work to create in place of a deleted one.
pub fn work_heir(deleted: &Work) -> Work {
    let mut heir = Work { metadata: unstored(&deleted.metadata), spec: deleted.spec.clone(), ..Work::default() };
    heir.metadata.add_finalizer(flotilla_api::keys::finalizer::WORK);
    if heir.metadata.annotations.remove(annotation::REMOVAL).is_some() {
        // The copy may have gone already, so others must wait for it as for a new one.
        heir.metadata.annotations.insert(annotation::TAKING_OVER.into(), "true".into());
    }
    // A Work is created without a status, and a run that has ended and was tidied away must not start again.
    let ended = deleted.status.manifest_statuses.first().filter(|report| has_ended(report));
    let ended = ended.and_then(|report| serde_json::to_string(report).ok()).filter(|it| it.len() <= LONGEST_REPORT);
    heir.metadata.annotations.extend(ended.map(|report| (annotation::FINISHED.into(), report)));
    heir
}

/// The report that a Work has from the one it replaces.
pub fn inherited_report(work: &Work) -> Option<ManifestStatus> {
    serde_json::from_str(work.metadata.annotation(annotation::FINISHED)?).ok()
}

pub fn has_ended(ManifestStatus { identifier: id, status, .. }: &ManifestStatus) -> bool {
    status.as_ref().is_some_and(|status| interpret::is_finished(&id.group, &id.kind, status))
}

/// Has a new binding go on from the Works of one that was lost: with its id, and with `is_placed` its clusters.
pub fn resume(binding: &mut Binding, works: &[Work], is_placed: bool) {
    let key = bind::id_label(binding);
    for work in works.iter().filter(|work| Cause::on(work).is_none()) {
        let Some((id, name)) = work.metadata.label(key).zip(names::cluster_of(&work.metadata.namespace)) else {
            continue;
        };
        binding.metadata.labels.insert(key.into(), id.into());
        if is_placed && !is_left_behind(work) {
            let replicas = handover::given(work).unwrap_or_default();
            binding.spec.clusters.push(TargetCluster::new(name, replicas));
        }
    }
}

fn unstored(meta: &ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        labels: meta.labels.clone(),
        annotations: meta.annotations.clone(),
        owner_references: meta.owner_references.clone(),
        ..ObjectMeta::named(&meta.namespace, &meta.name)
    }
}
