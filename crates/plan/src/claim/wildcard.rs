//! What the selector `*` takes: all that a user has made, and nothing that is there to run the control plane.

use flotilla_api::{keys::label, policy::ResourceSelector};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::{Claim, skip::Skips};

/// By group and kind, where an empty kind is any: what an API server keeps for itself, or what has no use elsewhere.
const HOUSEKEEPING: [(&str, &str); 7] = [
    ("", "Namespace"),
    ("", "Node"),
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("flowcontrol.apiserver.k8s.io", ""),
    ("internal.apiserver.k8s.io", ""),
    ("networking.k8s.io", "IPAddress"),
    ("networking.k8s.io", "ServiceCIDR"),
];
const OWN_LABELS: [&str; 5] =
    [label::SYSTEM, label::REGISTERED, label::AUTOMANAGED, label::SERVICE_NAME, "kubernetes.io/bootstrapping"];

/// Whether users make objects of this kind for the members. Our own kinds, events and leases are [skipped](super::skip)
/// for every selector.
pub fn may_take(group: &str, kind: &str) -> bool {
    !HOUSEKEEPING.iter().any(|it| it.0 == group && (it.1.is_empty() || it.1 == kind))
}

/// Without labels to go by, the control plane's own roles could not be told from those that are meant for members.
pub fn reaches_beyond_namespaces(selector: &ResourceSelector) -> bool {
    selector.namespace.is_empty() && selector.label_selector.as_ref().is_some_and(|it| *it != Default::default())
}

/// Its metadata is enough.
pub fn is_users(object: &Value) -> bool {
    let (kind, name) = (object.kind(), object.name());
    let is_helms = object.label("owner") == Some("helm") || name.starts_with("sh.helm.release.");
    let is_furniture = matches!((kind, name), ("ConfigMap", "kube-root-ca.crt") | ("ServiceAccount", "default"))
        || (matches!(kind, "Service" | "Endpoints" | "EndpointSlice")
            && (object.namespace(), name) == ("default", "kubernetes"))
        || (kind == "PriorityClass" && name.starts_with("system-"))
        || (matches!(kind, "Secret" | "ConfigMap") && is_helms)
        || object.annotation("kubernetes.io/service-account.name").is_some();
    may_take(object.group(), kind)
        && !is_furniture
        && OWN_LABELS.iter().all(|key| object.label(key).is_none())
        && object.list_at(&["metadata", "ownerReferences"]).iter().all(|owner| owner["controller"] != true)
}

/// Whether an object that has no binding goes nowhere only because no policy selects it.
pub fn awaits_policy(object: &Value, skips: &Skips) -> bool {
    let travels = !skips.kind(object.api_version(), object.kind()) && !skips.object(object) && !object.is_terminating();
    let has_owner = !object.list_at(&["metadata", "ownerReferences"]).is_empty();
    travels && !has_owner && Claim::id_in(|key| object.label(key)).is_none() && is_users(object)
}
