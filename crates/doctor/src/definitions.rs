//! Missing and stale CRDs.

use flotilla_api::crds;
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::facts::{condition, registrar};
use super::{Facts, Notes, Severity, some_of};

/// The release whose API this binary knows.
const KARMADA: &str = "Karmada v1.18";
const APPLY: &str = "apply the CRDs of the Karmada release that is running, with `kubectl apply --server-side`";
/// A sound Karmada may lack these: they come with an addon, or with a later release.
const OPTIONAL: [&str; 4] = ["ResourceRegistry", "ClusterTaintPolicy", "WorkloadRebalancer", "Remedy"];

pub(super) fn judge(facts: &Facts, notes: &mut Notes) {
    let Some(found) = &facts.crds else { return };
    let mut missing = Vec::new();
    for wanted in crds::all() {
        match found.iter().find(|crd| crd.name() == wanted.name()) {
            Some(crd) => compare(facts, crd, &wanted, notes),
            None if is_needed(facts, &wanted) => missing.push(wanted.name().to_owned()),
            None => {}
        }
    }
    for name in missing {
        let remedy = match name.starts_with("clusters.") {
            true => "start karmada-aggregated-apiserver, and register its APIService v1alpha1.cluster.karmada.io",
            false => APPLY,
        };
        notes.fault(format!("the CRD {name} is missing"), facts.to_restore(remedy));
    }
}

fn is_needed(facts: &Facts, wanted: &Value) -> bool {
    let (spec, plural) = (&wanted["spec"], &wanted["spec"]["names"]["plural"]);
    // Our own APIServices stand on the CRDs, where Karmada's stand in for them.
    let is_aggregated = |service: &Value| {
        service["spec"]["group"] == spec["group"]
            && service["spec"]["service"].is_object()
            && registrar(service).is_none()
    };
    let hooks = facts.webhooks.iter().flatten().flat_map(|configuration| configuration.list_at(&["webhooks"]));
    let is_hooked =
        hooks.flat_map(|hook| hook.list_at(&["rules"])).any(|rule| rule.list_at(&["resources"]).contains(plural));
    facts.api_services.as_ref().is_some_and(|services| !services.iter().any(is_aggregated))
        && (facts.flotilla().is_some() || is_hooked || !OPTIONAL.contains(&spec.str_at(&["names", "kind"])))
}

fn compare(facts: &Facts, crd: &Value, wanted: &Value, notes: &mut Notes) {
    let (name, remedy, wanted) = (crd.name(), facts.to_restore(APPLY), &wanted["spec"]["versions"][0]);
    let version = wanted.str_at(&["name"]);
    let Some(served) =
        crd.list_at(&["spec", "versions"]).iter().find(|it| it["name"] == version && it["served"] == true)
    else {
        return notes.fault(format!("the CRD {name} is stale: it does not serve {version}"), remedy);
    };
    if condition(crd, "Established")["status"] != "True" {
        let why = condition(crd, "NamesAccepted").str_at(&["message"]);
        return notes
            .fault(format!("the CRD {name} is not established: {why}"), "remove the CRD whose names it clashes with");
    }
    let [served, wanted] = [served, wanted].map(|version| &version["schema"]["openAPIV3Schema"]);
    let (severity, whose, lacking) = match (facts.flotilla(), registrar(crd)) {
        (Some(newest), Some(own)) if own < newest => {
            return notes.fault(
                format!("the CRD {name} is stale: it is from Flotilla {own}, and others from {newest}"),
                remedy,
            );
        }
        (Some(newest), _) if newest.to_string() == env!("CARGO_PKG_VERSION") => {
            (Severity::Fault, "Flotilla", lacks(served, wanted, ""))
        }
        // Only that version knows its own fields.
        (Some(_), _) => return,
        // Karmada does not tell its release, and an older one is sound with fewer fields. Our statuses have more.
        (None, _) => {
            (Severity::Warning, KARMADA, lacks(&served["properties"]["spec"], &wanted["properties"]["spec"], ".spec"))
        }
    };
    if !lacking.is_empty() {
        let problem = format!("the CRD {name} is stale for {whose}: the API server drops {}", some_of(&lacking));
        notes.add(severity, problem, remedy);
    }
}

/// The paths of the fields in `wanted` that `served` would prune.
fn lacks(served: &Value, wanted: &Value, path: &str) -> Vec<String> {
    if served.is_null() || served["x-kubernetes-preserve-unknown-fields"] == true {
        return Vec::new();
    }
    let mut lacking = Vec::new();
    for (name, field) in wanted["properties"].as_object().into_iter().flatten() {
        match served["properties"].get(name) {
            Some(present) => lacking.extend(lacks(present, field, &format!("{path}.{name}"))),
            None => lacking.push(format!("{path}.{name}")),
        }
    }
    lacking.extend(lacks(&served["items"], &wanted["items"], &format!("{path}[]")));
    lacking
}
