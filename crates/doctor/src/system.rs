//! The namespaces, APIServices and leaders that a control plane cannot do without.

use flotilla_api::keys::namespace;
use flotilla_object::ObjectExt;

use super::facts::{condition, registrar};
use super::{Facts, Notes, Severity};

/// The leases of those who reconcile. Flotilla holds only the first.
pub(super) const LEADERS: [&str; 2] = ["karmada-controller-manager", "karmada-scheduler"];
const CLUSTERS: &str = "v1alpha1.cluster.karmada.io";

pub(super) fn namespaces(facts: &Facts, notes: &mut Notes) {
    let Some(namespaces) = &facts.namespaces else { return };
    // Karmada makes the second when a member first joins.
    let for_members = if facts.flotilla().is_some() { Severity::Fault } else { Severity::Warning };
    for (name, severity) in [(namespace::SYSTEM, Severity::Fault), (namespace::CLUSTER, for_members)] {
        match namespaces.iter().find(|found| found.name() == name) {
            None => notes.add(
                severity,
                format!("the namespace {name} is missing"),
                format!("run `kubectl create namespace {name}`"),
            ),
            Some(found) if found.is_terminating() => notes.fault(
                format!("the namespace {name} is being deleted"),
                format!("let it go, then run `kubectl create namespace {name}` and restore what was in it"),
            ),
            Some(_) => {}
        }
    }
}

pub(super) fn api_services(facts: &Facts, notes: &mut Notes) {
    for found in facts.api_services.iter().flatten() {
        let (available, name) = (condition(found, "Available"), found.name());
        let Some(service) = found.at(&["spec", "service"]).filter(|service| service.is_object()) else {
            if name == CLUSTERS && facts.flotilla().is_some() {
                notes.warn(
                    format!(
                        "the APIService {name} does not lead to `flotilla serve`, so there is no proxy to the members"
                    ),
                    "read in the log of `flotilla serve` why it has not registered it",
                );
            }
            continue;
        };
        if available["status"] != "True" {
            let why = available["message"].as_str().unwrap_or("it has never answered");
            let [namespace, service] = ["namespace", "name"].map(|part| service.str_at(&[part]));
            let remedy = match registrar(found) {
                Some(_) => {
                    format!("start `flotilla serve`, and see that the Service {namespace}/{service} leads to it")
                }
                None => format!(
                    "start the server behind the Service {namespace}/{service}, or run `kubectl delete apiservice {name}` if it is gone for good"
                ),
            };
            notes.fault(
                format!(
                    "the APIService {name} is unavailable, which also holds up the deletion of every namespace: {why}"
                ),
                remedy,
            );
        }
    }
}

pub(super) fn leaders(facts: &Facts, notes: &mut Notes) {
    let Some(leases) = &facts.leases else { return };
    let is_flotilla = facts.flotilla().is_some();
    for name in LEADERS.into_iter().take(if is_flotilla { 1 } else { LEADERS.len() }) {
        let program = if is_flotilla { "`flotilla serve`" } else { name };
        let remedy = format!("start {program}, or read in its log why it does not lead");
        let named: Vec<_> = leases.iter().filter(|(lease, _)| lease.name() == name).collect();
        let is_led =
            named.iter().any(|(lease, renewed)| *renewed && !lease.str_at(&["spec", "holderIdentity"]).is_empty());
        match named.first() {
            None => notes.warn(
                format!("there is no lease {name}: {program} has never led, or runs with --leader-elect=false"),
                remedy,
            ),
            Some((lease, _)) if !is_led => {
                let renewed = lease["spec"]["renewTime"].as_str().unwrap_or("no known time");
                notes.fault(
                    format!("nobody holds the lease {name}, last renewed at {renewed}, so nothing is reconciled"),
                    remedy,
                );
            }
            Some(_) => {}
        }
    }
}
