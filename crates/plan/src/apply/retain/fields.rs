//! Kind by kind, the fields that a member fills in and that an update must not reset.

use flotilla_object::{ObjectExt, Quantity};
use serde_json::Value;

use super::{entries, pod, service};
use crate::interpret::Kind;

pub(crate) fn member_fields(desired: &mut Value, observed: &Value) {
    let Some(kind) = Kind::of(desired) else { return };
    match kind {
        Kind::ApiService if desired.at(&["spec", "insecureSkipTLSVerify"]) != Some(&Value::Bool(true)) => {
            injected_ca(desired, observed, &["spec"]);
        }
        Kind::ClusterRole if desired.at(&["aggregationRule"]).is_some() => {
            desired.set_at(&["rules"], observed.get("rules").cloned());
        }
        Kind::CustomResourceDefinition => {
            injected_ca(desired, observed, &["spec", "conversion", "webhook", "clientConfig"]);
        }
        Kind::Ingress => default_ingress_class(desired, observed),
        Kind::Job => pod::job(desired, observed),
        Kind::Namespace => copy(desired, observed, &["spec"]),
        Kind::PersistentVolume => {
            copy(desired, observed, &["spec", "claimRef"]);
            default_spec(desired, observed, &["nodeAffinity", "volumeAttributesClassName"]);
        }
        Kind::PersistentVolumeClaim => claim(desired, observed),
        Kind::Pod => pod::pod(desired, observed),
        Kind::Service => service::allocations(desired, observed),
        Kind::ServiceAccount => {
            entries::unite(desired, observed, entries::SECRETS);
            entries::unite(desired, observed, entries::PULL_SECRETS);
        }
        Kind::StatefulSet => claim_templates(desired, observed),
        Kind::TokenSecret => {
            for (key, _) in observed.strings_at(&["data"]) {
                default(desired, observed, &["data", key]);
            }
        }
        Kind::WebhookConfiguration => {
            for hook in list_mut(desired, &["webhooks"]) {
                let mut held = observed.list_at(&["webhooks"]).iter();
                if let Some(held) = held.find(|held| held.get("name") == hook.get("name")) {
                    injected_ca(hook, held, &["clientConfig"]);
                }
            }
        }
        _ => {}
    }
}

/// Takes the member's value, if it has one.
pub(super) fn copy(desired: &mut Value, observed: &Value, path: &[&str]) {
    if let Some(value) = observed.at(path) {
        desired.set_at(path, value.clone());
    }
}

/// Takes the member's value where the manifest has none.
pub(super) fn default(desired: &mut Value, observed: &Value, path: &[&str]) {
    if desired.at(path).is_none() {
        copy(desired, observed, path);
    }
}

pub(super) fn default_spec(desired: &mut Value, observed: &Value, fields: &[&str]) {
    for field in fields {
        default(desired, observed, &["spec", field]);
    }
}

pub(super) fn list_mut<'a>(object: &'a mut Value, path: &[&str]) -> &'a mut [Value] {
    object.at_mut(path).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// Keeps a CA that something on the member, such as cert-manager, wrote into the map at `path`.
fn injected_ca(desired: &mut Value, observed: &Value, path: &[&str]) {
    // `Cg==`, a lone newline, is the placeholder that scaffolding tools leave for an injector.
    if let (Some(target), Some(held)) = (desired.at_mut(path), observed.at(path))
        && matches!(target.str_at(&["caBundle"]), "" | "Cg==")
    {
        copy(target, held, &["caBundle"]);
    }
}

/// Admission gives an Ingress the member's default class only once, when it is created.
fn default_ingress_class(desired: &mut Value, observed: &Value) {
    let path = entries::INGRESS_CLASS;
    if desired.annotation("kubernetes.io/ingress.class").is_none()
        && observed.at(path).is_some_and(|class| !entries::is_ours(observed, path, class))
    {
        default(desired, observed, path);
    }
}

const CLAIM_DEFAULTS: [&str; 6] =
    ["volumeName", "storageClassName", "volumeMode", "volumeAttributesClassName", "dataSource", "dataSourceRef"];

fn claim(desired: &mut Value, observed: &Value) {
    default_spec(desired, observed, &CLAIM_DEFAULTS);
    // A volume that was expanded on the member cannot shrink, and asking would block every other edit.
    let path = ["spec", "resources", "requests", "storage"];
    let size = |claim: &Value| claim.at(&path).and_then(|size| Quantity::from_json(size).ok());
    let capacity = observed.at(&["status", "capacity", "storage"]).and_then(|size| Quantity::from_json(size).ok());
    // Lowering a request that the volume has not reached is how a failed expansion is called off.
    if size(observed) > size(desired) && capacity.is_none_or(|capacity| Some(capacity) >= size(desired)) {
        copy(desired, observed, &path);
    }
}

/// A StatefulSet's claim templates are immutable, with whatever the member's admission added to them.
fn claim_templates(desired: &mut Value, observed: &Value) {
    let path = ["spec", "volumeClaimTemplates"];
    for (template, held) in list_mut(desired, &path).iter_mut().zip(observed.list_at(&path)) {
        pod::fill(template, held);
    }
}
