//! Pod specs that cannot change once created: a Pod's, and a Job's template.
//!
//! Whatever the member's admission and scheduler added must be sent back as it is, or every edit is refused.
//! Where the manifest contradicts the member it still stands, so that the refusal is reported instead of hidden.

use flotilla_object::ObjectExt;
use serde_json::Value;

use super::entries;
use super::fields::{copy, default, default_spec, list_mut};

pub(super) fn pod(desired: &mut Value, observed: &Value) {
    entries::shrink(desired, observed, entries::GATES);
    let gates = desired.remove_at(entries::GATES);
    if let (Some(spec), Some(held)) = (desired.at_mut(&["spec"]), observed.at(&["spec"])) {
        pod_spec(spec, held);
    }
    restore(desired, entries::GATES, gates);
}

pub(super) fn job(desired: &mut Value, observed: &Value) {
    default_spec(desired, observed, &["selector", "completionMode", "managedBy"]);

    // Until a suspended Job first starts these can be edited, and so something can be taken out of them.
    let editable = observed.at(&["spec", "suspend"]) == Some(&Value::Bool(true))
        && observed.at(&["status", "startTime"]).is_none();
    let directives = ["nodeSelector", "affinity", "tolerations", "schedulingGates"];
    let directives = directives.map(|field| ["spec", "template", "spec", field]);
    let wanted = directives.map(|path| desired.at(&path).cloned());
    let path = ["spec", "template", "spec"];
    if let (Some(spec), Some(held)) = (desired.at_mut(&path), observed.at(&path)) {
        pod_spec(spec, held);
    }
    if editable {
        for (path, value) in directives.iter().zip(wanted) {
            restore(desired, path, value);
        }
    }
    for map in ["labels", "annotations"] {
        for (key, _) in observed.strings_at(&["spec", "template", "metadata", map]) {
            let bare = key.strip_prefix("batch.kubernetes.io/").unwrap_or(key);
            if !editable || matches!(bare, "controller-uid" | "job-name") {
                default(desired, observed, &["spec", "template", "metadata", map, key]);
            }
        }
    }
}

fn restore(object: &mut Value, path: &[&str], value: Option<Value>) {
    match value {
        Some(value) => object.set_at(path, value),
        None => drop(object.remove_at(path)),
    }
}

fn pod_spec(spec: &mut Value, held: &Value) {
    // Admission replaces these, where the author left them to their defaults.
    for (field, unset) in [
        ("serviceAccount", "default"),
        ("serviceAccountName", "default"),
        ("schedulerName", "default-scheduler"),
        ("dnsPolicy", "ClusterFirst"),
    ] {
        if spec.str_at(&[field]) == unset {
            copy(spec, held, &[field]);
        }
    }
    for list in ["containers", "initContainers"] {
        for container in list_mut(spec, &[list]) {
            // AlwaysPullImages rewrites the first, and a vertical autoscaler the second.
            if let Some(held) = held.list_at(&[list]).iter().find(|held| is_same_element(container, held)) {
                copy(container, held, &["imagePullPolicy"]);
                copy(container, held, &["resources"]);
            }
        }
    }
    fill(spec, held);
}

/// Adds to `desired` all that only `held` has, at any depth. Lists of objects take the member's order.
pub(super) fn fill(desired: &mut Value, held: &Value) {
    match (desired, held) {
        (Value::Object(desired), Value::Object(held)) => {
            for (key, held) in held {
                match desired.get_mut(key) {
                    Some(value) => fill(value, held),
                    None => drop(desired.insert(key.clone(), held.clone())),
                }
            }
        }
        (Value::Array(desired), Value::Array(held)) if held.iter().all(Value::is_object) => {
            let mut unmatched = std::mem::take(desired);
            for held in held {
                let position = unmatched.iter().position(|element| is_same_element(element, held));
                let mut element = position.map_or_else(|| held.clone(), |position| unmatched.remove(position));
                fill(&mut element, held);
                desired.push(element);
            }
            desired.append(&mut unmatched);
        }
        _ => {}
    }
}

/// Elements go by their list's key. Those of a list without one are the same if one only adds to the other.
fn is_same_element(desired: &Value, held: &Value) -> bool {
    if let Some(key) = ["mountPath", "containerPort", "name"].into_iter().find(|key| desired.get(key).is_some()) {
        return desired.get(key) == held.get(key);
    }
    // Tolerations: a missing key or effect widens one, so it is another; only the seconds can be edited.
    if ["effect", "operator", "tolerationSeconds"].iter().any(|key| desired.get(key).or(held.get(key)).is_some()) {
        return ["key", "operator", "value", "values", "effect"].iter().all(|key| desired.get(key) == held.get(key));
    }
    let mut filled = desired.clone();
    fill(&mut filled, held);
    filled == *held
}
