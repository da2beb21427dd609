//! Rules of FederatedResourceQuotas.

use flotilla_api::quota::FederatedResourceQuota;
use flotilla_object::{ResourceList, add_resources, syntax};
use serde_json::Value;

use super::findings::each;
use super::{Findings, references};
use crate::place::quota::pod_resource;

pub(super) fn rules(object: &Value, _: Option<&Value>, findings: &mut Findings) {
    let Some(FederatedResourceQuota { metadata, spec, .. }) = findings.read(object) else { return };
    // The name is a label's value on the quota's Works.
    findings.check("metadata.name", syntax::label_value(&metadata.name));
    limits("spec.overall", &spec.overall, findings);
    let list = "spec.staticAssignments";
    findings.unique(list, spec.static_assignments.iter().map(|share| &share.cluster_name));
    let mut assigned = ResourceList::new();
    for (at, share) in each(list, &spec.static_assignments) {
        findings.check(format!("{at}.clusterName"), references::cluster_name(&share.cluster_name));
        limits(&format!("{at}.hard"), &share.hard, findings);
        add_resources(&mut assigned, &share.hard);
    }
    for name in spec.overall.keys().filter(|name| pod_resource(name).is_none() && !assigned.contains_key(*name)) {
        findings.warn("spec.overall", format!("{name:?} is limited only through {list}, and none lists it"));
    }
    for (name, sum) in assigned {
        match spec.overall.get(&name) {
            None => findings.refuse(list, format!("{name:?} is assigned, but spec.overall does not list it")),
            Some(limit) if sum > *limit => {
                findings.refuse(list, format!("{sum} of {name:?} is assigned, but spec.overall allows only {limit}"));
            }
            Some(_) => {}
        }
    }
}

fn limits(at: &str, limits: &ResourceList, findings: &mut Findings) {
    for (name, amount) in limits {
        findings.check(at, syntax::label_key(name));
        if amount.is_negative() {
            findings.refuse(at, format!("{name:?} must not be negative"));
        }
    }
}
