//! What to write over a member's copy, so that each field keeps its one owner.

pub(crate) mod entries;
mod fields;
mod pod;
mod service;

use std::collections::BTreeMap;

use flotilla_api::keys::{annotation, label};
use flotilla_object::{ObjectExt, digest};
use serde_json::{Map, Value};

pub(crate) use self::fields::member_fields;
use crate::interpret::{InterpretError, Interpreter};

/// The two maps of metadata that are shared with the member, and the annotation that lists our keys in each.
pub const SHARED_MAPS: [(&str, &str); 2] =
    [("labels", annotation::MANAGED_LABELS), ("annotations", annotation::MANAGED_ANNOTATIONS)];

/// The top-level fields that are not an object's content.
const FRAME: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

/// The object to PUT over `observed`, or `None` if that already is what the manifest asks for.
pub fn merge(
    interpreter: &dyn Interpreter,
    manifest: &Value,
    observed: &Value,
) -> Result<Option<Value>, InterpretError> {
    let mut desired = manifest.clone();
    desired.set_at(&["metadata"], merge_metadata(manifest, observed));
    entries::add_finalizers(&mut desired, manifest, observed);
    if keeps_replicas(&desired, observed) {
        fields::copy(&mut desired, observed, &["spec", "replicas"]);
    }
    interpreter.retain(&mut desired, observed)?;

    let same_map =
        |(map, _): (&str, &str)| desired.strings_at(&["metadata", map]).eq(observed.strings_at(&["metadata", map]));
    let same_finalizers = desired.list_at(entries::FINALIZERS) == observed.list_at(entries::FINALIZERS);
    if SHARED_MAPS.into_iter().all(same_map) && same_finalizers && same_entries(content(&desired), content(observed)) {
        return Ok(None);
    }
    // A custom resource without a status subresource would otherwise lose its status to the PUT.
    fields::copy(&mut desired, observed, &["status"]);
    // These make the write conditional, whatever an interpreter did to them.
    fields::copy(&mut desired, observed, &["metadata", "resourceVersion"]);
    fields::copy(&mut desired, observed, &["metadata", "uid"]);
    Ok(Some(desired))
}

/// An autoscaler neither scales to nothing nor from it, so those two steps stay the template's.
fn keeps_replicas(desired: &Value, observed: &Value) -> bool {
    let is_stopped = [desired, observed].iter().any(|it| it.int_at(&["spec", "replicas"]) == Some(0));
    desired.label(label::RETAIN_REPLICAS) == Some("true")
        && !(is_stopped && desired.label(label::MARKED_FOR_HPA).is_some())
}

/// The member's metadata, with the keys that we set last time replaced by those that we set now.
fn merge_metadata(manifest: &Value, observed: &Value) -> Value {
    let mut metadata = observed.at(&["metadata"]).cloned().unwrap_or_default();
    // A write without them keeps them.
    metadata.remove_at(&["managedFields"]);
    for (map, record) in SHARED_MAPS {
        for key in observed.annotation(record).unwrap_or_default().split(',') {
            metadata.remove_entry(&[map], key);
        }
        for (key, value) in manifest.at(&["metadata", map]).and_then(Value::as_object).into_iter().flatten() {
            metadata.set_at(&[map, key], value.clone());
        }
    }
    metadata
}

fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(key, _)| !FRAME.contains(&key.as_str()))
}

/// Equality, but for the `creationTimestamp: null` that API servers before 1.34 put in every embedded template.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => same_entries(a.iter(), b.iter()),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        _ => a == b,
    }
}

fn same_entries<'a>(
    a: impl Iterator<Item = (&'a String, &'a Value)>,
    b: impl Iterator<Item = (&'a String, &'a Value)>,
) -> bool {
    let counts = |(key, value): &(&String, &Value)| !(value.is_null() && *key == "creationTimestamp");
    let mut b = b.filter(counts);
    a.filter(counts).all(|(key, a)| b.next().is_some_and(|(other, b)| key == other && same(a, b))) && b.next().is_none()
}

/// Takes every mark of ours off a member's object, so that it is the member's own from now on.
pub fn release(observed: &mut Value) {
    use annotation::*;
    use label::*;
    if observed.label(MARKED_FOR_HPA).is_some() {
        [MARKED_FOR_HPA, RETAIN_REPLICAS].into_iter().for_each(|key| observed.remove_label(key));
    }
    for key in [MANAGED, WORK_ID, BINDING_ID, CLUSTER_BINDING_ID, POLICY_ID, CLUSTER_POLICY_ID] {
        observed.remove_label(key);
    }
    [MULTI_CLUSTER_SERVICE_ID, CLAIMED_BY].into_iter().for_each(|key| observed.remove_label(key));
    let service = [MULTI_CLUSTER_SERVICE_NAME, MULTI_CLUSTER_SERVICE_NAMESPACE];
    let origin = [POLICY_NAME, POLICY_NAMESPACE, CLUSTER_POLICY_NAME, BINDING_NAME, BINDING_NAMESPACE];
    let delivery = [CLUSTER_BINDING_NAME, WORK_NAME, WORK_NAMESPACE, CONFLICT_RESOLUTION, PLANE, WRITTEN_FROM];
    let records = [TEMPLATE_UID, TEMPLATE_GENERATION, MANAGED_LABELS, MANAGED_ANNOTATIONS, MANAGED_ENTRIES];
    for key in origin.into_iter().chain(service).chain(delivery).chain(records) {
        observed.remove_annotation(key);
    }
}

/// A digest of all in `observed` that counts as drift: its content, and the labels and annotations that we set.
pub fn fingerprint(manifest: &Value, observed: &Value) -> String {
    let marks = SHARED_MAPS.map(|(map, _)| {
        let keys = manifest.at(&["metadata", map]).and_then(Value::as_object).into_iter().flat_map(Map::keys);
        keys.map(|key| (key, observed.at(&["metadata", map, key]))).collect::<BTreeMap<_, _>>()
    });
    digest(&(content(observed).collect::<BTreeMap<_, _>>(), marks))
}

#[cfg(test)]
mod tests;
