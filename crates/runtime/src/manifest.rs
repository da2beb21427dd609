//! The pieces that recur in the manifests that Flotilla writes itself.
//!
//! Those are built from k8s-openapi's types, which leave out every field that is `None`. What a user adds to them
//! is put in afterwards, as JSON, since a type would drop the fields that it does not know.

use std::collections::BTreeMap;

use flotilla_object::StringMap;
use k8s_openapi::api::core::v1::{
    Capabilities, EnvVar, EnvVarSource, HTTPGetAction, LocalObjectReference, ObjectFieldSelector, PodSecurityContext,
    Probe, ResourceRequirements, SeccompProfile, SecurityContext, VolumeMount,
};
use k8s_openapi::api::rbac::v1::{RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// The user and group that our containers run as.
pub const USER: u32 = 65532;

pub fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..Default::default() }
}

pub fn named_in(namespace: &str, name: &str) -> ObjectMeta {
    ObjectMeta { namespace: Some(namespace.into()), ..named(name) }
}

pub fn labelled(labels: StringMap) -> ObjectMeta {
    ObjectMeta { labels: Some(labels), ..Default::default() }
}

pub fn owner(owner: flotilla_object::OwnerReference) -> OwnerReference {
    let flotilla_object::OwnerReference { api_version, kind, name, uid, controller, block_owner_deletion } = owner;
    OwnerReference { api_version, kind, name, uid, controller, block_owner_deletion }
}

pub fn strings(items: &[&str]) -> Vec<String> {
    items.iter().copied().map(Into::into).collect()
}

pub fn string_map(pairs: &[(&str, &str)]) -> StringMap {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

pub fn selector(labels: StringMap) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), ..Default::default() }
}

pub fn quantities(pairs: &[(&str, &str)]) -> BTreeMap<String, Quantity> {
    pairs.iter().map(|&(name, amount)| (name.into(), Quantity(amount.into()))).collect()
}

pub fn requests(cpu: &str, memory: &str) -> ResourceRequirements {
    ResourceRequirements { requests: Some(quantities(&[("cpu", cpu), ("memory", memory)])), ..Default::default() }
}

pub fn pull_secrets(names: &[String]) -> Vec<LocalObjectReference> {
    names.iter().map(|name| LocalObjectReference { name: name.clone() }).collect()
}

pub fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..Default::default() }
}

pub fn pod_field(path: &str) -> ObjectFieldSelector {
    ObjectFieldSelector { field_path: path.into(), ..Default::default() }
}

/// A variable that holds a field of its pod.
pub fn field_variable(name: &str, path: &str) -> EnvVar {
    let source = EnvVarSource { field_ref: Some(pod_field(path)), ..Default::default() };
    EnvVar { name: name.into(), value_from: Some(source), ..Default::default() }
}

pub fn http_get(scheme: &str, port: u16, path: &str) -> HTTPGetAction {
    HTTPGetAction {
        scheme: Some(scheme.into()),
        port: IntOrString::Int(port.into()),
        path: Some(path.into()),
        ..Default::default()
    }
}

/// Asks the container's port of this name.
pub fn probe(port: &str, path: &str, period_seconds: i32) -> Probe {
    let get = HTTPGetAction { port: IntOrString::String(port.into()), path: Some(path.into()), ..Default::default() };
    Probe { http_get: Some(get), period_seconds: Some(period_seconds), timeout_seconds: Some(5), ..Default::default() }
}

/// With [`restricted_container`], this meets the restricted Pod Security Standard.
pub fn restricted_pod() -> PodSecurityContext {
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: Some(USER.into()),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), ..Default::default() }),
        ..Default::default()
    }
}

/// It has no capability but those in `kept`.
pub fn restricted_container(kept: &[&str]) -> SecurityContext {
    let add = (!kept.is_empty()).then(|| strings(kept));
    SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { add, drop: Some(strings(&["ALL"])) }),
        ..Default::default()
    }
}

/// `kind` is `Role` or `ClusterRole`.
pub fn role_ref(kind: &str, name: &str) -> RoleRef {
    RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: kind.into(), name: name.into() }
}

pub fn account(namespace: &str, name: &str) -> Subject {
    Subject { kind: "ServiceAccount".into(), namespace: Some(namespace.into()), name: name.into(), api_group: None }
}
