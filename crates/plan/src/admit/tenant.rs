//! Rules of Tenants.

use flotilla_api::tenant::Tenant;
use flotilla_object::syntax;
use serde_json::Value;

use super::{Findings, findings::each, placement};

pub(super) fn rules(object: &Value, _: Option<&Value>, findings: &mut Findings) {
    let Some(Tenant { spec, .. }) = findings.read(object) else { return };
    if spec.namespaces.is_empty() && spec.namespace_selector.is_none() {
        findings.refuse("spec.namespaces", "is required, unless there is a namespaceSelector");
    }
    each("spec.namespaces", &spec.namespaces).for_each(|(at, name)| findings.check(at, syntax::dns_label(name)));
    findings.label_selector("spec.namespaceSelector", spec.namespace_selector.as_ref());
    placement::affinity("spec.clusters", &spec.clusters, findings);
    if spec.clusters == Default::default() {
        findings.warn("spec.clusters", "is empty, which allows every cluster");
    }
}
