//! From settings to the installation that they ask for.
//!
//! A run starts from what the host has, and changes only what it was told to. So a flag that is left out keeps
//! its effect, and no default, not even a later release's, moves an installation that exists.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;

use anyhow::Result;
use flotilla_hosted::shape::Unset;
use flotilla_hosted::{Installation, OwnAuthority, ServiceType};
use flotilla_install::findings::Findings;
use flotilla_object::syntax;

use super::catalog::{API_SERVER, ETCD, FLOTILLA_AND_REPLACED};
use super::given::{Entry, Given};
use super::{etcd, images, workloads};
use crate::duration;

const NODE_PORT: u16 = 32443;

/// Reads a PEM file.
pub type Files<'a> = &'a dyn Fn(&Path) -> Result<String>;

/// An installation as `init` makes it when told nothing.
pub fn fresh(namespace: &str) -> Installation {
    let mut installation = Installation { namespace: namespace.into(), ..Installation::default() };
    installation.exposure.service_type = ServiceType::NodePort;
    installation.exposure.node_port = Some(NODE_PORT);
    for (_, workload) in workloads::all(&mut installation) {
        workload.priority_class = "system-node-critical".into();
    }
    installation
}

/// What a first run leaves to be chosen for the host.
pub fn unset(given: &Given) -> Unset {
    let has_no_count =
        |components: &[&str]| components.iter().all(|it| given.filled(&format!("{it}-replicas")).is_none());
    Unset {
        etcd: has_no_count(&[ETCD]),
        api_server: has_no_count(&[API_SERVER]),
        flotilla: has_no_count(&FLOTILLA_AND_REPLACED),
        storage: ["etcd-storage-mode", "etcd-data", "etcd-pvc-size"].iter().all(|key| given.filled(key).is_none()),
    }
}

/// `base` with every setting applied, but for those that are wrong.
pub fn apply(given: &Given, mut base: Installation, files: Files, findings: &mut Findings) -> Installation {
    if let Some(domain) = given.text("host-cluster-domain") {
        base.dns_domain = domain.trim_end_matches('.').into();
    }
    etcd::apply(given, &mut base, files, findings);
    images::apply(given, &mut base, findings);
    workloads::apply(given, &mut base, findings);
    exposure(given, &mut base, findings);
    certificates(given, &mut base, files, findings);
    for (key, why) in [
        ("crds", "the CRDs are built in, and always match the controllers"),
        ("karmada-pki", "certificates and keys are kept only in the host's Secrets"),
        ("v", "every stage is shown"),
    ] {
        given.filled(key).into_iter().for_each(|entry| findings.note(format!("{} is superseded: {why}", entry.origin)));
    }
    for entry in ["host-endpoint", "host-secret"].into_iter().filter_map(|key| given.filled(key)) {
        findings.problem(format!("{} is not supported; choose the host with kubeconfig and context", entry.origin));
    }
    base
}

fn exposure(given: &Given, installation: &mut Installation, findings: &mut Findings) {
    let exposure = &mut installation.exposure;
    if let Some(entry) = given.filled("service-type") {
        let parsed =
            serde_json::from_value(entry.value.clone()).map_err(|_| "write NodePort, LoadBalancer or ClusterIP");
        exposure.service_type = entry.accept(parsed, findings).unwrap_or(exposure.service_type);
    }
    if let Some(port) = given.filled("port").and_then(|entry| entry.number(findings)) {
        exposure.node_port = Some(port).filter(|port| *port != 0);
    }
    if exposure.service_type == ServiceType::ClusterIp {
        exposure.node_port = None;
        given
            .filled("port")
            .into_iter()
            .for_each(|port| findings.problem(format!("{}: a ClusterIP Service has no NodePort", port.origin)));
    }
    if let Some(entry) = given.get("service-annotations") {
        exposure.annotations = entry.map();
    }
    if let Some(entry) = given.get("karmada-apiserver-advertise-address") {
        exposure.advertise_address = (entry.value != "").then(|| entry.accept(ip(entry.text()), findings)).flatten();
    }
}

fn certificates(given: &Given, installation: &mut Installation, files: Files, findings: &mut Findings) {
    let certificates = &mut installation.certificates;
    for (key, is_ip) in [("cert-external-ip", true), ("cert-external-dns", false)] {
        let Some(entry) = given.get(key) else { continue };
        certificates.sans.retain(|san| ip(san).is_ok() != is_ip);
        for name in entry.list().iter().map(|name| name.trim_end_matches('.').to_lowercase()) {
            let valid = if is_ip { ip(&name).map(drop) } else { syntax::dns_subdomain(name.trim_start_matches("*.")) };
            certificates.sans.extend(entry.accept(valid, findings).map(|()| name));
        }
    }
    // The same names in any order are the same request.
    certificates.sans.sort();
    certificates.sans.dedup();
    if let Some(entry) = given.filled("cert-validity-period") {
        certificates.validity = entry.accept(duration::parse(entry.text()), findings).unwrap_or(certificates.validity);
    }
    match ["ca-cert-file", "ca-key-file"].map(|key| given.filled(key)) {
        [Some(certificate), Some(key)] => {
            if let [Some(certificate), Some(key)] = [certificate, key].map(|entry| pem(entry, files, findings)) {
                certificates.authority = Some(OwnAuthority { certificate, key });
            }
        }
        [Some(one), None] | [None, Some(one)] => {
            findings.problem(format!("{}: a CA of your own needs both --ca-cert-file and --ca-key-file", one.origin));
        }
        [None, None] => {}
    }
}

/// The text of the file that a setting names.
pub fn pem(entry: &Entry, files: Files, findings: &mut Findings) -> Option<String> {
    entry.accept(files(Path::new(entry.text())).map_err(|error| format!("{error:#}")), findings)
}

/// The pairs of a node selector, if they are labels.
pub fn labels(entry: &Entry, findings: &mut Findings) -> BTreeMap<String, String> {
    let mut labels = entry.map();
    labels
        .retain(|key, value| entry.accept(syntax::label_key(key).and(syntax::label_value(value)), findings).is_some());
    labels
}

fn ip(text: &str) -> Result<IpAddr, String> {
    text.parse().map_err(|_| format!("{text:?} is not an IP address"))
}
