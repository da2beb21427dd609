//! Defaults and rules of bindings that users write.

use flotilla_api::binding::Binding;
use flotilla_api::keys::{annotation, label};
use serde_json::{Map, Value};

use super::findings::each;
use super::{Findings, Write, extensions, keep_id, placement, policy, references};

pub(super) fn defaults(binding: &mut Value, write: &Write) {
    keep_id(binding, if write.namespace.is_empty() { label::CLUSTER_BINDING_ID } else { label::BINDING_ID }, write);
}

pub(super) fn rules(object: &Value, _: Option<&Value>, findings: &mut Findings) {
    let Some(Binding { metadata, spec, .. }) = findings.read(object) else { return };
    references::kind("spec.resource", &spec.resource.api_version, &spec.resource.kind, findings);
    findings.require("spec.resource.name", &spec.resource.name);
    findings.at_least("spec.replicas", spec.replicas, 0);
    findings.unique("spec.clusters", spec.clusters.iter().map(|cluster| &cluster.name));
    for (at, cluster) in each("spec.clusters", &spec.clusters) {
        findings.check(format!("{at}.name"), references::cluster_name(&cluster.name));
        findings.at_least(format!("{at}.replicas"), cluster.replicas, 0);
        let (listed, whole) = (&cluster.components, spec.whole_set());
        if !listed.is_empty() && (listed.len() != whole.len() || !whole.iter().all(|it| listed.contains(it))) {
            let why = "a cluster runs all of spec.components, with all their replicas; list those, or none";
            findings.refuse(format!("{at}.components"), why);
        }
    }
    findings.unique("spec.components", spec.components.iter().map(|component| &component.name));
    extensions::drift(&spec.flotilla.drift, findings);
    if let Some(placement) = &spec.placement {
        placement::rules(placement, findings);
    }
    if let Some(paused) = &spec.suspension {
        policy::suspension(paused.dispatching, paused.dispatching_on_clusters.as_ref(), findings);
    }
    if let Some(text) = metadata.annotation(annotation::DEPENDENCIES)
        && serde_json::from_str::<Option<Vec<Map<String, Value>>>>(text).is_err()
    {
        findings.refuse("metadata.annotations", format!("{} must be a JSON list of objects", annotation::DEPENDENCIES));
    }
}
