//! Objects that somebody has put on the control plane, and that go nowhere because no policy selects them.

use std::collections::BTreeSet;

use flotilla_api::{keys::label, names::Identity};
use flotilla_object::ObjectExt;
use flotilla_plan::claim::{Claim, skip};
use serde_json::Value;

use super::{Fleet, Problem};
use crate::forecast::Subject;

/// By group and kind, where an empty kind is any: what an API server keeps for itself, or what has no use elsewhere.
const HOUSEKEEPING: [(&str, &str); 8] = [
    ("", "Endpoints"),
    ("", "Node"),
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("discovery.k8s.io", ""),
    ("flowcontrol.apiserver.k8s.io", ""),
    ("internal.apiserver.k8s.io", ""),
    ("networking.k8s.io", "IPAddress"),
    ("networking.k8s.io", "ServiceCIDR"),
];
const OWN_LABELS: [&str; 3] = [label::SYSTEM, label::REGISTERED, "kubernetes.io/bootstrapping"];

/// Whether the objects of a kind are worth looking at for this list.
pub fn may_be_unselected(group: &str, kind: &str) -> bool {
    !HOUSEKEEPING.iter().any(|it| it.0 == group && (it.1.is_empty() || it.1 == kind))
}

/// `problems` name those that a policy selects and has not bound.
pub(super) fn list(fleet: &Fleet, bound: &BTreeSet<Identity>, problems: &[Problem]) -> Vec<Subject> {
    let selected = BTreeSet::from_iter(problems.iter().map(|problem| &problem.object));
    let objects = fleet.templates.values().flatten().flatten().filter(|object| {
        let id = Identity::of(object);
        let travels = !fleet.skips.kind(object.api_version(), &id.kind) && !fleet.skips.object(object);
        let is_held = bound.contains(&id) || Claim::id_in(|key| object.label(key)).is_some();
        travels && !is_held && !skip::is_namespace(&id) && !object.is_terminating() && !stays_by_nature(object)
    });
    let subjects = objects.map(|object| Subject::from(&Identity::of(object)));
    BTreeSet::from_iter(subjects.filter(|subject| !selected.contains(subject))).into_iter().collect()
}

fn stays_by_nature(object: &Value) -> bool {
    let (kind, name) = (object.kind(), object.name());
    !may_be_unselected(object.group(), kind)
        || OWN_LABELS.iter().any(|key| object.label(key).is_some())
        || !object.list_at(&["metadata", "ownerReferences"]).is_empty()
        || matches!((kind, name), ("ConfigMap", "kube-root-ca.crt") | ("ServiceAccount", "default"))
        || (kind, object.namespace(), name) == ("Service", "default", "kubernetes")
        || (kind == "PriorityClass" && name.starts_with("system-"))
        || (kind == "Secret" && name.starts_with("sh.helm.release."))
        || object.annotation("kubernetes.io/service-account.name").is_some()
}
