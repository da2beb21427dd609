//! Bindings and Works as the other side's controllers need them: pure edits, one for each direction.

use flotilla_api::{
    keys::{annotation, finalizer, label},
    names::{self, IMPERSONATOR},
    work::Work,
};
use flotilla_object::ObjectExt;
use flotilla_plan::{cluster::impersonation::Grantees, render};
use serde::Deserialize;
use serde_json::Value;

/// Karmada's controllers would take these off. None of ours does, so deletions would hang.
const KARMADAS_FINALIZERS: [&str; 5] = [
    "karmada.io/binding-dependencies-distributor",
    "karmada.io/endpointslice-controller",
    "karmada.io/mcs-endpointslice-collect-controller",
    "karmada.io/mcs-endpointslice-dispatch-controller",
    "karmada.io/multiclusterservice-controller",
];
const FINALIZERS: &[&str] = &["metadata", "finalizers"];

pub fn drop_karmadas_finalizers(object: &mut Value) {
    drop_finalizers(object, &KARMADAS_FINALIZERS);
}

/// For the Works that no template's pass looks after. `grantees` gives those who may use a cluster's proxy.
pub fn take_work(work: &mut Value, grantees: impl Fn(&str) -> Grantees) {
    drop_karmadas_finalizers(work);
    let manifest = &work["spec"]["workload"]["manifests"][0];
    let is_grant = manifest.name() == IMPERSONATOR && manifest.group() == "rbac.authorization.k8s.io";
    let is_slice = manifest.kind() == "EndpointSlice";
    if [label::BINDING_ID, label::CLUSTER_BINDING_ID].iter().any(|key| work.label(key).is_some()) {
        return;
    }
    // Up to 1.13, this is how Karmada says that a Work only carries a report.
    if work.label("propagation.karmada.io/instruction") == Some("suppressed") {
        work.set_at(&["spec", "suspendDispatching"], true);
    }
    let service = ["multiclusterservice.karmada.io/namespace", "multiclusterservice.karmada.io/name"]
        .map(|key| work.label(key).map(str::to_owned));
    if let ([Some(namespace), Some(name)], true) = (service, is_slice) {
        // The controller of services replaces the Works that it finds under these.
        work.set_label(label::SERVICE_NAMESPACE, &namespace);
        work.set_label(label::SERVICE_NAME, &name);
    } else if is_grant {
        let mark = grantees(names::cluster_of(work.namespace()).unwrap_or_default()).digest();
        work.set_label(label::SYSTEM, "true");
        work.set_annotation(annotation::INHERITED, &mark);
    } else if work.list_at(&["metadata", "ownerReferences"]).iter().all(|owner| owner.kind() != "Namespace") {
        work.set_annotation(annotation::INHERITED, "true");
    }
}

/// What becomes of a Work on the way back.
#[derive(Debug, PartialEq)]
pub enum Return {
    Stays,
    /// Karmada would delete the data that it stands for, so it goes and leaves its copy alone.
    Abandoned,
    /// Karmada makes its own in its place.
    Deleted,
}

pub fn fate(work: &Value) -> Return {
    let manifests = work.list_at(&["spec", "workload", "manifests"]);
    let is_for_service = work.label(label::SERVICE_NAME).is_some() && work["spec"]["suspendDispatching"] != true;
    let is_undecided = work.is_terminating() && work.annotation(annotation::REMOVAL).is_none();
    let holds = |manifest: &Value| {
        let id = names::Identity::of(manifest);
        flotilla_plan::apply::removal::holds_data(&id) || flotilla_plan::apply::removal::is_container(&id)
    };
    match work.annotation(annotation::LEFT_BEHIND) {
        Some(_) => Return::Abandoned,
        None if is_undecided || manifests.is_empty() => Return::Abandoned,
        None if work.is_terminating() && manifests.iter().any(holds) => Return::Abandoned,
        None if is_for_service => Return::Deleted,
        None => Return::Stays,
    }
}

pub fn abandon(work: &mut Value) {
    drop_finalizers(work, &[finalizer::WORK]);
}

/// Karmada sends a manifest as it stands, and would take a copy that loses its marks for the member's own.
pub fn stamp(stored: &mut Value) {
    if let Ok(work) = Work::deserialize(&*stored)
        && !render::is_stamped(&work)
    {
        stored.set_at(&["spec", "workload", "manifests"], Vec::from_iter(render::stamped(&work)));
    }
}

/// Karmada would keep our annotations for ever, and a second takeover would believe them.
pub fn unmark(object: &mut Value) {
    let ours = object.annotations().map(|(key, _)| key).filter(|key| key.starts_with("flotilla.io/"));
    Vec::from_iter(ours.map(str::to_owned)).iter().for_each(|key| object.remove_annotation(key));
}

fn drop_finalizers(object: &mut Value, names: &[&str]) {
    if let Some(finalizers) = object.at_mut(FINALIZERS).and_then(Value::as_array_mut) {
        finalizers.retain(|finalizer| !names.iter().any(|name| finalizer == name));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn work(kind: &str, metadata: Value) -> Value {
        json!({"metadata": metadata, "spec": {"workload": {"manifests": [{"apiVersion": "v1", "kind": kind}]}}})
    }

    #[test]
    fn karmada_gets_each_manifest_with_its_marks() {
        let mut stored = work("ConfigMap", json!({"name": "w", "labels": {label::BINDING_ID: "b"}}));
        stamp(&mut stored);
        let manifest = &stored["spec"]["workload"]["manifests"][0];
        assert_eq!([label::MANAGED, label::BINDING_ID].map(|key| manifest.label(key)), [Some("true"), Some("b")]);
        assert_eq!(manifest.annotation(annotation::WORK_NAME), Some("w"));
    }

    #[test]
    fn karmada_is_left_no_work_whose_deletion_would_take_data_or_a_wanted_copy() {
        let deleted = |annotations| json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "annotations": annotations});
        let withdrawn = || deleted(json!({annotation::REMOVAL: "Moved"}));
        for (work, expected) in [
            (work("ConfigMap", json!({})), Return::Stays),
            (work("ConfigMap", withdrawn()), Return::Stays),
            (work("ConfigMap", deleted(json!({}))), Return::Abandoned),
            (work("PersistentVolumeClaim", withdrawn()), Return::Abandoned),
            (work("Namespace", withdrawn()), Return::Abandoned),
            (
                work("PersistentVolumeClaim", json!({"annotations": {annotation::LEFT_BEHIND: "true"}})),
                Return::Abandoned,
            ),
            (work("EndpointSlice", json!({"labels": {label::SERVICE_NAME: "web"}})), Return::Deleted),
            (json!({"metadata": {}}), Return::Abandoned),
        ] {
            assert_eq!(fate(&work), expected, "{work}");
        }
    }
}
