//! Fields to which both the template and the member contribute.
//!
//! When something that we set is dropped from the template it must leave the member, while what the member added
//! stays. So each copy records what we set, as `FIELD/NAME` entries in an annotation.

use flotilla_api::keys::annotation::MANAGED_ENTRIES;
use flotilla_object::ObjectExt;
use serde_json::Value;

use crate::interpret::{self, Kind};

pub(super) const SECRETS: &[&str] = &["secrets"];
pub(super) const PULL_SECRETS: &[&str] = &["imagePullSecrets"];
pub(super) const FINALIZERS: &[&str] = &["metadata", "finalizers"];
pub(super) const GATES: &[&str] = &["spec", "schedulingGates"];
pub(super) const INGRESS_CLASS: &[&str] = &["spec", "ingressClassName"];

/// Writes the record into a manifest.
pub(crate) fn record(manifest: &mut Value) {
    let paths: &[&[&str]] = match Kind::of(manifest) {
        Some(Kind::ServiceAccount) => &[PULL_SECRETS, SECRETS],
        Some(Kind::Pod) => &[GATES],
        Some(Kind::Ingress) => &[INGRESS_CLASS],
        _ => interpret::switches(manifest),
    };
    let mut entries = Vec::new();
    for path in paths.iter().chain([&FINALIZERS]) {
        // An entry does not tell true from false, and a switch that is off claims nothing.
        let single = manifest.at(path).filter(|value| !value.is_array() && **value != false);
        entries.extend(manifest.list_at(path).iter().chain(single).map(|value| entry(path, value)));
    }
    if entries.is_empty() {
        manifest.remove_annotation(MANAGED_ENTRIES);
    } else {
        entries.sort();
        manifest.set_annotation(MANAGED_ENTRIES, &entries.join(","));
    }
}

fn name(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| value.str_at(&["name"]))
}

fn entry(path: &[&str], value: &Value) -> String {
    // A pull secret's name is not validated, so it may hold the separator.
    format!("{}/{}", path.last().unwrap_or(&""), name(value).replace('%', "%25").replace(',', "%2C"))
}

/// Whether we put this value, or this element of a list, on the member.
pub(crate) fn is_ours(observed: &Value, path: &[&str], value: &Value) -> bool {
    let entry = entry(path, value);
    observed.annotation(MANAGED_ENTRIES).is_some_and(|record| record.split(',').any(|recorded| recorded == entry))
}

/// The manifest's elements, and then those that the member added.
pub(super) fn unite(desired: &mut Value, observed: &Value, path: &[&str]) {
    let wanted = desired.list_at(path);
    let added = observed.list_at(path).iter().filter(|held| !lists(wanted, held) && !is_ours(observed, path, held));
    set_list(desired, path, wanted.iter().chain(added).cloned().collect());
}

/// The member's finalizers in their order, less those that the manifest has dropped, and then the manifest's new ones.
pub(super) fn add_finalizers(desired: &mut Value, manifest: &Value, observed: &Value) {
    let (wanted, held) = (manifest.list_at(FINALIZERS), observed.list_at(FINALIZERS));
    let kept = held.iter().filter(|it| wanted.contains(it) || !is_ours(observed, FINALIZERS, it));
    set_list(desired, FINALIZERS, kept.chain(wanted.iter().filter(|it| !held.contains(it))).cloned().collect());
}

/// The member's elements less those that the manifest has dropped, for a list that can only shrink.
pub(super) fn shrink(desired: &mut Value, observed: &Value, path: &[&str]) {
    let wanted = desired.list_at(path);
    let kept = observed.list_at(path).iter().filter(|held| lists(wanted, held) || !is_ours(observed, path, held));
    set_list(desired, path, kept.cloned().collect());
}

fn lists(list: &[Value], element: &Value) -> bool {
    list.iter().any(|listed| name(listed) == name(element))
}

fn set_list(object: &mut Value, path: &[&str], list: Vec<Value>) {
    if list.is_empty() {
        object.remove_at(path);
    } else {
        object.set_at(path, list);
    }
}
