//! The one guard before anything is deleted on a member.
//!
//! Deleting a Work is no request to delete its copy. The control plane states a [`Cause`] on a Work that it withdraws,
//! and [`fate`] says what that cause allows. A Work that was deleted without one is a lost record, and is made again.

pub mod occupants;
pub mod records;
#[cfg(test)]
mod tests;

use flotilla_api::{
    binding::Binding,
    keys::{annotation, condition, reason},
    names::Identity,
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt};
use serde_json::Value;

use crate::interpret::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    TemplateDeleted,
    /// Its template waits for it.
    DeletedInForeground,
    /// Its Work was written by hand, and so is its template.
    WorkDeleted,
    /// Its cluster leaves with `--delete-workloads`.
    Unjoined,
    /// Its cluster is no longer a target.
    Moved,
    /// It is evicted with `purgeMode: Directly`, and its successors wait for it.
    Purged,
    /// What called for it has gone: a parent, a binding, a quota's assignment, a service or a grant.
    Unneeded,
}

/// What becomes of our copy when its Work is withdrawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Delete,
    /// The claims that would go with it are cut loose first.
    DeleteSparingClaims,
    /// Only if [nothing in it would be lost](occupants).
    DeleteIfEmpty,
    /// It loses our marks, and is the member's own.
    Orphan,
    /// It stays, and is still ours.
    Leave,
}

impl Cause {
    const ALL: [Self; 7] = [
        Self::TemplateDeleted,
        Self::DeletedInForeground,
        Self::WorkDeleted,
        Self::Unjoined,
        Self::Moved,
        Self::Purged,
        Self::Unneeded,
    ];

    /// As it is stored.
    pub fn name(self) -> &'static str {
        match self {
            Self::TemplateDeleted => "TemplateDeleted",
            Self::DeletedInForeground => "DeletedInForeground",
            Self::Purged => "Purged",
            Self::WorkDeleted => "WorkDeleted",
            Self::Unjoined => "Unjoined",
            Self::Moved => "Moved",
            Self::Unneeded => "Unneeded",
        }
    }

    /// `None` unless the Work has been withdrawn.
    pub fn on(work: &Work) -> Option<Self> {
        let stated = work.metadata.annotation(annotation::REMOVAL).filter(|_| work.metadata.is_terminating())?;
        Self::ALL.into_iter().find(|cause| cause.name() == stated)
    }

    /// Whether somebody asked for this very object to go, rather than for something from which that follows.
    pub fn is_request(self) -> bool {
        matches!(self, Self::TemplateDeleted | Self::DeletedInForeground | Self::WorkDeleted | Self::Unjoined)
    }

    /// Whether the Work stays until the copy, and all that it owns, have really gone.
    pub fn is_awaited(self) -> bool {
        matches!(self, Self::DeletedInForeground | Self::Purged)
    }

    /// For the copies of a template that is deleted, as it was read afresh.
    pub fn of_deleted(template: Option<&Value>) -> Self {
        let finalizers = template.map_or(&[][..], |template| template.list_at(&["metadata", "finalizers"]));
        if finalizers.iter().any(|it| it == "foregroundDeletion") {
            Self::DeletedInForeground
        } else {
            Self::TemplateDeleted
        }
    }
}

pub fn fate(cause: Cause, work: &Work, object: &Identity) -> Fate {
    if super::drift::is_observed(work) || holds_data(object) && !cause.is_request() {
        Fate::Leave
    } else if work.spec.preserve_resources_on_deletion == Some(true) {
        Fate::Orphan
    } else if is_container(object) {
        Fate::DeleteIfEmpty
    } else if may_own_claims(object) && !cause.is_request() {
        Fate::DeleteSparingClaims
    } else {
        Fate::Delete
    }
}

/// Whether it stands for data, which cannot be made again from a manifest.
pub fn holds_data(object: &Identity) -> bool {
    matches!(
        (&*object.group, &*object.kind),
        ("", "PersistentVolumeClaim" | "PersistentVolume")
            | ("snapshot.storage.k8s.io", "VolumeSnapshot" | "VolumeSnapshotContent")
    )
}

/// Whether deleting it deletes all that is in it.
pub fn is_container(object: &Identity) -> bool {
    matches!(Kind::named(&object.group, &object.kind), Some(Kind::Namespace | Kind::CustomResourceDefinition))
}

/// A StatefulSet may, and so may whatever an operator manages.
fn may_own_claims(object: &Identity) -> bool {
    let is_custom = object.group.contains('.') && !object.group.ends_with(".k8s.io");
    !object.namespace.is_empty() && (is_custom || Kind::named(&object.group, &object.kind) == Some(Kind::StatefulSet))
}

/// Turns a StatefulSet's retention policy from deleting claims to keeping them, for `whenDeleted` or `whenScaled`.
/// Gives whether it would have deleted them.
pub fn retain_claims(set: &mut Value, when: &str) -> bool {
    let path = ["spec", "persistentVolumeClaimRetentionPolicy", when];
    let deletes = set.str_at(&path) == "Delete";
    if deletes {
        set.set_at(&path, "Retain");
    }
    deletes
}

/// Why a withdrawn Work's Namespace or CRD is still on the member.
pub struct Obstacle<'a> {
    pub message: &'a str,
    /// The member has given up, and the Work may go.
    pub is_final: bool,
}

pub fn obstacle(work: &Work) -> Option<Obstacle<'_>> {
    let applied = work.status.conditions.of_type(condition::APPLIED).filter(|_| work.metadata.is_terminating())?;
    let is_final = applied.reason == reason::KEPT_ON_MEMBER;
    (is_final || applied.reason == reason::STILL_OCCUPIED).then_some(Obstacle { message: &applied.message, is_final })
}

/// Whether the Work only keeps track of data on a cluster that is no target. Nothing is sent for it.
pub fn is_left_behind(work: &Work) -> bool {
    work.metadata.annotation(annotation::LEFT_BEHIND).is_some()
}

/// The clusters that keep the data of a binding's template, and are no targets.
pub fn left_behind_on(binding: &Binding) -> impl Iterator<Item = &str> {
    binding.metadata.annotation(annotation::LEFT_BEHIND).into_iter().flat_map(|list| list.split(','))
}

/// The Work from then on. It is suspended, so that a copy which somebody deletes on the member stays deleted.
pub fn leave_behind(work: &Work) -> Work {
    let mut work = work.clone();
    work.metadata.annotations.insert(annotation::LEFT_BEHIND.into(), "true".into());
    work.spec.suspend_dispatching = Some(true);
    work
}

/// The command that deletes what was left behind on a cluster.
pub fn command(object: &Identity, cluster: &str) -> String {
    let Identity { group, kind, namespace, name } = object;
    let group = if group.is_empty() { String::new() } else { format!(".{group}") };
    let namespace = if namespace.is_empty() { String::new() } else { format!(" -n {namespace}") };
    format!("flotilla delete {}{group}/{name}{namespace} --cluster {cluster}", kind.to_lowercase())
}
