//! An APIService that is meant for the members.
//!
//! One that leads nowhere stalls every namespace's deletion, even if it names no Service. So its own backend is put
//! aside in an annotation, and it is marked as registered, on which `serve` leads it to itself.

use flotilla_api::keys::{annotation, label};
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

const BACKEND: [&str; 3] = ["service", "caBundle", "insecureSkipTLSVerify"];
const OUR_LABELS: [&str; 2] = [label::REGISTERED, label::AUTOMANAGED];
const OUR_ANNOTATIONS: [&str; 4] =
    [annotation::FOR_MEMBERS, annotation::VERSION, annotation::RECHECK, "flotilla.io/registration-digest"];

pub fn is_for_members(object: &Value) -> bool {
    object.annotation(annotation::FOR_MEMBERS).is_some()
}

pub(super) fn put_aside(object: &mut Value) {
    if object.label(label::REGISTERED).is_none() && object.at(&["spec", "service"]).is_some() {
        let own = backend(object);
        set_backend(object, &json!({}));
        object.set_annotation(annotation::FOR_MEMBERS, &own.to_string());
        object.set_label(label::REGISTERED, "true");
    }
}

pub(super) fn restore(object: &mut Value) {
    let Some(own) = aside(object) else { return };
    set_backend(object, &own);
    OUR_LABELS.into_iter().for_each(|key| object.remove_label(key));
    OUR_ANNOTATIONS.into_iter().for_each(|key| object.remove_annotation(key));
}

/// An update of an APIService that leads to us, with whatever it says of the backend put aside for the members.
///
/// Of those that are ours alone, only the metrics addon's can become templates in this way.
pub fn divert(old: &Value, new: &Value) -> Value {
    let (ours, given, mut diverted) = (backend(old), backend(new), new.clone());
    let is_shared = is_for_members(old) || old.name().ends_with("metrics.k8s.io");
    if !is_shared || given == ours || given.get("service").is_none() {
        return diverted;
    }
    let is_new = |path: &[&str]| given.at(path).is_some_and(|value| Some(value) != ours.at(path));
    // Helm 3 sends only what differs from its last release. Other tools send all, and what they leave out is gone.
    let is_whole = is_new(&["service", "name"]) && is_new(&["service", "namespace"]);
    let mut own = aside(old).filter(|_| !is_whole).unwrap_or_else(|| json!({"service": {"port": 443}}));
    let parts =
        [&["service", "name"][..], &["service", "namespace"], &["service", "port"], &BACKEND[1..2], &BACKEND[2..]];
    for (path, value) in parts.into_iter().filter(|path| is_new(path)).filter_map(|it| Some((it, given.at(it)?))) {
        own.set_at(path, value.clone());
    }
    set_backend(&mut diverted, &ours);
    OUR_LABELS.iter().for_each(|key| old.label(key).into_iter().for_each(|value| diverted.set_label(key, value)));
    diverted.set_annotation(annotation::FOR_MEMBERS, &own.to_string());
    diverted
}

fn aside(object: &Value) -> Option<Value> {
    serde_json::from_str(object.annotation(annotation::FOR_MEMBERS)?).ok().filter(Value::is_object)
}

fn backend(object: &Value) -> Value {
    Value::from_iter(BACKEND.into_iter().filter_map(|field| Some((field, object.at(&["spec", field])?.clone()))))
}

fn set_backend(object: &mut Value, backend: &Value) {
    for field in BACKEND {
        match backend.get(field) {
            Some(value) => object.set_at(&["spec", field], value.clone()),
            None => drop(object.remove_at(&["spec", field])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{claim::inert::as_written, sample::parse};

    #[test]
    fn what_a_tool_applies_goes_to_the_members_and_the_control_plane_keeps_its_own() {
        let ours = parse(
            "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, spec: {caBundle: b3Vycw==,
              service: {namespace: karmada-system, name: apis, port: 20000}},
              metadata: {name: v1beta1.metrics.k8s.io, labels: {flotilla.io/registered: 'true'}}}",
        );
        let mut stored = ours.clone();
        for (patch, sent) in [
            (
                "{service: {namespace: a, name: b}, insecureSkipTLSVerify: true}",
                "{service: {namespace: a, name: b, port: 443}, insecureSkipTLSVerify: true}",
            ),
            ("{service: {port: 8443}}", "{service: {namespace: a, name: b, port: 8443}, insecureSkipTLSVerify: true}"),
            ("{}", "{service: {namespace: a, name: b, port: 8443}, insecureSkipTLSVerify: true}"),
            (
                "{service: {namespace: a, name: b, port: 443}, caBundle: Cg==}",
                "{service: {namespace: a, name: b, port: 443}, caBundle: Cg==}",
            ),
        ] {
            let mut new = stored.clone();
            json_patch::merge(&mut new["spec"], &parse(patch));
            stored = divert(&stored, &new);
            assert_eq!((&stored["spec"], &as_written(&stored)["spec"]), (&ours["spec"], &parse(sent)), "{patch}");
            assert_eq!(as_written(&stored).labels().chain(as_written(&stored).annotations()).count(), 0);
        }
    }
}
