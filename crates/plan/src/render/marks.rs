//! The labels and annotations that lead from a member's copy back to its Work, binding and template.
//!
//! Most of them only repeat the Work's own metadata, or list the others. They are a quarter of a small Work, so they are
//! stored only where an agent may send the manifest as it stands. We [`stamp`] each manifest as we send it.

use flotilla_api::binding::{Binding, BindingSpec};
use flotilla_api::cluster::{Cluster, SyncMode};
use flotilla_api::keys::{annotation, label};
use flotilla_api::policy::ConflictResolution;
use flotilla_api::work::Work;
use flotilla_object::{ObjectExt, StringMap};
use serde_json::Value;

use crate::apply::retain::{SHARED_MAPS, entries};
use crate::place::failover;
use crate::place::handover::Share;

pub(super) const BINDING_LABELS: [&str; 2] = [label::BINDING_ID, label::CLUSTER_BINDING_ID];
pub(super) const BINDING_ANNOTATIONS: [&str; 3] =
    [annotation::BINDING_NAME, annotation::BINDING_NAMESPACE, annotation::CLUSTER_BINDING_NAME];

pub(super) fn template(manifest: &mut Value, template: &Value) {
    // A template that was exported from a member may still carry that copy's marks.
    BINDING_LABELS.into_iter().chain([label::MANAGED, label::WORK_ID]).for_each(|key| manifest.remove_label(key));
    let origin = BINDING_ANNOTATIONS.into_iter().chain([annotation::WORK_NAME, annotation::WORK_NAMESPACE]);
    origin.chain(SHARED_MAPS.map(|(_, record)| record)).for_each(|key| manifest.remove_annotation(key));
    manifest.remove_annotation(annotation::AWAITING_CHANGE);
    manifest.remove_annotation(annotation::MEMBER_REPLICAS);
    manifest.remove_annotation(annotation::INHERITED);
    manifest.remove_annotation(annotation::SALT);
    manifest.remove_annotation(annotation::SYNC);
    manifest.remove_annotation(annotation::PLANE);
    manifest.remove_annotation(annotation::WRITTEN_FROM);

    manifest.set_annotation(annotation::TEMPLATE_UID, template.uid());
    match template.generation() {
        0 => manifest.remove_annotation(annotation::TEMPLATE_GENERATION),
        generation => manifest.set_annotation(annotation::TEMPLATE_GENERATION, &generation.to_string()),
    }
}

pub(super) fn share(work: &mut Work, share: Share) {
    let marks = [
        (annotation::SHARE, share.replicas.map(|replicas| replicas.to_string())),
        (annotation::TAKING_OVER, share.takes_over.then(|| "true".into())),
        (annotation::GIVING_UP, share.gives_up.then(|| "true".into())),
    ];
    work.metadata.annotations.extend(marks.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
}

/// Marks the Work, from which [`stamp`] takes them, and gives the manifest the state that a failover has preserved.
pub(super) fn binding(manifest: &mut Value, work: &mut Work, binding: &Binding, cluster: &str) {
    let metadata = &binding.metadata;
    let (id_key, mut origin) = match metadata.namespace.as_str() {
        "" => (label::CLUSTER_BINDING_ID, vec![(annotation::CLUSTER_BINDING_NAME, metadata.name.as_str())]),
        namespace => (
            label::BINDING_ID,
            vec![(annotation::BINDING_NAME, metadata.name.as_str()), (annotation::BINDING_NAMESPACE, namespace)],
        ),
    };
    let overwrite = match manifest.annotation(annotation::CONFLICT_RESOLUTION) {
        Some(annotation::CONFLICT_OVERWRITE) => true,
        Some(annotation::CONFLICT_ABORT) => false,
        _ => binding.spec.conflict_resolution == ConflictResolution::Overwrite,
    };
    let resolution = if overwrite { annotation::CONFLICT_OVERWRITE } else { annotation::CONFLICT_ABORT };
    origin.push((annotation::CONFLICT_RESOLUTION, resolution));

    // The task ends when the successor has started, so its Work remembers the state from then on.
    let inherited = preserved_state(&binding.spec, cluster).filter(|state| !state.is_empty());
    if let Some(state) = inherited.and_then(|state| serde_json::to_string(state).ok()) {
        work.metadata.annotations.insert(annotation::PRESERVED_STATE.into(), state);
    }
    let state = work.metadata.annotation(annotation::PRESERVED_STATE).and_then(|it| serde_json::from_str(it).ok());
    for (key, value) in state.iter().flat_map(StringMap::iter) {
        manifest.set_label(key, value);
    }
    let depth = metadata.annotations.get_key_value(annotation::DEPTH);
    work.metadata.annotations.extend(depth.map(|(key, depth)| (key.clone(), depth.clone())));
    work.metadata.labels.insert(id_key.into(), metadata.label(id_key).unwrap_or_default().into());
    work.metadata.annotations.extend(origin.into_iter().map(|(key, value)| (key.into(), value.into())));
}

/// The state that an evicted copy left for its successor. Only a lone successor, started after the old copy
/// is gone, can safely resume from it.
fn preserved_state<'a>(spec: &'a BindingSpec, cluster: &str) -> Option<&'a StringMap> {
    let task = spec.graceful_eviction_tasks.last()?;
    let is_successor = matches!(spec.clusters.as_slice(), [only] if only.name == cluster)
        && !task.clusters_before_failover.iter().any(|earlier| earlier == cluster);
    (is_successor && failover::is_direct(task)).then_some(&task.preserved_label_state)
}

/// The marks that are stored for every member. A change to the conflict resolution must be a new generation of the
/// Work, for the member to answer.
pub(super) fn essential(manifest: &mut Value, work: &Work) {
    // It is set on one member, and a manifest that was exported from there would hold every copy for good.
    manifest.remove_annotation(annotation::HOLD);
    if let Some(resolution) = work.metadata.annotation(annotation::CONFLICT_RESOLUTION) {
        manifest.set_annotation(annotation::CONFLICT_RESOLUTION, resolution);
    }
    entries::record(manifest);
}

/// Gives a manifest the marks that every applied object needs. Doing it again changes nothing.
pub fn stamp(manifest: &mut Value, work: &Work) {
    let metadata = &work.metadata;
    essential(manifest, work);
    manifest.set_label(label::MANAGED, "true");
    for key in BINDING_LABELS.into_iter().chain([label::WORK_ID]) {
        metadata.label(key).into_iter().for_each(|id| manifest.set_label(key, id));
    }
    manifest.set_annotation(annotation::WORK_NAME, &metadata.name);
    manifest.set_annotation(annotation::WORK_NAMESPACE, &metadata.namespace);
    for key in BINDING_ANNOTATIONS {
        metadata.annotation(key).into_iter().for_each(|value| manifest.set_annotation(key, value));
    }

    // The list of annotations includes both lists.
    SHARED_MAPS.into_iter().for_each(|(_, record)| manifest.set_annotation(record, ""));
    for (map, record) in SHARED_MAPS {
        let list = Vec::from_iter(manifest.strings_at(&["metadata", map]).map(|(key, _)| key)).join(",");
        manifest.set_annotation(record, &list);
    }
}

/// A Work's manifests as they go to its member.
pub fn stamped(work: &Work) -> impl Iterator<Item = Value> {
    work.spec.workload.manifests.iter().cloned().map(|mut manifest| {
        stamp(&mut manifest, work);
        manifest
    })
}

/// Whether a Work's manifests are stored with all their marks.
pub fn is_stamped(work: &Work) -> bool {
    work.spec.workload.manifests.iter().any(|manifest| manifest.label(label::MANAGED).is_some())
}

/// Whether a manifest is to be stored with all its marks, since Karmada's agent may be the one to send it. A Work that has
/// them keeps them: dropping them is not worth a write.
pub(super) fn are_stored(cluster: &Cluster, existing: Option<&Work>) -> bool {
    cluster.spec.sync_mode == SyncMode::Pull || existing.is_some_and(is_stamped)
}
