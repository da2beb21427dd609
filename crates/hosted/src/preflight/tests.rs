use serde_json::{Value, json};

use super::survey::Host;
use super::*;
use crate::{INSTANCE_LABEL, Storage};

fn sound() -> Installation {
    let mut installation = Installation::default();
    installation.flotilla.image = "registry.example/flotilla:1".into();
    installation.exposure.service_type = crate::ServiceType::NodePort;
    installation.exposure.node_port = Some(32443);
    installation
}

fn local(installation: &mut Installation) -> &mut crate::LocalEtcd {
    let Etcd::Local(etcd) = &mut installation.etcd else { panic!("etcd is external") };
    etcd
}

fn claim(installation: &mut Installation, class: &str) {
    local(installation).storage = Storage::Claim { template: json!({"spec": {"storageClassName": class}}) };
}

fn service(namespace: &str, owner: &str) -> Option<Vec<Value>> {
    let metadata = json!({"namespace": namespace, "name": "web", "labels": {INSTANCE_LABEL: owner}});
    Some(vec![json!({"kind": "Service", "metadata": metadata, "spec": {"ports": [{"nodePort": 32443}]}})])
}

/// `expected` has a part of each problem, then of each note after `note: `.
#[track_caller]
fn assert_finds(findings: Findings, expected: &[&str]) {
    let notes = findings.notes.iter().map(|note| format!("note: {note}"));
    let found: Vec<_> = findings.problems.iter().cloned().chain(notes).collect();
    assert_eq!(found.len(), expected.len(), "{found:#?} for {expected:?}");
    for (found, expected) in found.iter().zip(expected) {
        assert!(found.contains(expected) && found.starts_with("note: ") == expected.starts_with("note: "), "{found}");
    }
}

#[test]
fn a_host_is_judged_by_what_could_be_read_of_it() {
    type Case = (fn(&mut Installation, &mut Host), &'static [&'static str]);
    let cases: &[Case] = &[
        (|_, _| {}, &[]),
        (|_, host| host.minor = 19, &["1.20 or later"]),
        (
            |_, host| host.namespace = Some(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})),
            &["being deleted"],
        ),
        (
            |_, host| {
                host.namespace =
                    Some(json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}))
            },
            &["forbids hostPath"],
        ),
        (|_, host| host.services = service("shop", ""), &["taken by the Service shop/web"]),
        (|_, host| host.services = service("other", "karmada"), &["taken by the Service other/web"]),
        (|_, host| host.services = service("karmada-system", "karmada"), &[]),
        (|wanted, _| wanted.exposure.node_port = Some(443), &["note: the NodePort 443 is outside"]),
        (
            |_, host| host.namesakes = service("karmada-system", "").unwrap(),
            &["Service web, which Flotilla did not make"],
        ),
        (
            |_, host| host.invalid = vec![("Service a".into(), "port is already allocated".into())],
            &["would refuse the Service a"],
        ),
        (|wanted, _| claim(wanted, "fast"), &["no storage class fast; give --storage-classes-name one of slow"]),
        (|wanted, _| claim(wanted, ""), &["no default storage class"]),
        (|wanted, _| claim(wanted, "slow"), &[]),
        (|wanted, host| (_, host.storage_classes) = (claim(wanted, "fast"), None), &[]),
        (
            |wanted, host| {
                (_, host.volumes) = (claim(wanted, "fast"), Some(vec![json!({"spec": {"storageClassName": "fast"}})]))
            },
            &[],
        ),
        (|wanted, _| wanted.flotilla.priority_class = "gold".into(), &["no priority class gold"]),
        (
            |wanted, _| local(wanted).workload.node_selector = [("disk".into(), "ssd".into())].into(),
            &["disk=ssd, which etcd"],
        ),
        (|wanted, _| wanted.image_pull_secrets = vec!["key".into()], &["note: the pull secret key"]),
        (
            |wanted, host| (_, host.minor, host.services) = (claim(wanted, "fast"), 19, service("shop", "")),
            &["1.20", "taken", "fast"],
        ),
    ];
    for (change, expected) in cases {
        let mut host = Host {
            minor: 20,
            nodes: Some(vec![json!({})]),
            secrets: Some(vec![]),
            priority_classes: Some(vec![]),
            storage_classes: Some(vec![json!({"metadata": {"name": "slow"}})]),
            ..Host::default()
        };
        let mut wanted = sound();
        change(&mut wanted, &mut host);
        assert_finds(judge::host(&wanted, None, &host), expected);
    }
}

#[test]
fn a_port_that_is_reserved_for_no_service_stops_only_a_first_run() {
    let invalid = vec![("Service a".into(), "port is already allocated".into())];
    let host = Host { minor: 20, services: Some(Vec::new()), invalid, ..Host::default() };
    assert_finds(judge::host(&sound(), None, &host), &["the host has reserved the NodePort 32443"]);
    assert_finds(judge::host(&sound(), Some(&sound()), &host), &["note: the host has reserved the NodePort 32443"]);
}

#[test]
fn versions_are_read_from_tags() {
    for (server, manager, earlier, expected) in [
        ("r:5000/a:v1.28.3", "r/b:v1.28.3-eks@sha256:00", None, &[][..]),
        ("r/a:v1.30.0", "r/b:v1.31.0", None, &["is newer than"]),
        ("r:5000/a", "r/b:v1.31.0", None, &["note: the tag of r:5000/a does not tell"]),
        ("r/a:v1.31.0", "r/b:v1.30.0", Some("r/a:v1.30.2"), &[]),
        ("r/a:v1.31.0", "r/b:v1.31.0", Some("r/a:v1.29.2"), &["note: the API server goes from 1.29 to 1.31"]),
    ] {
        let with = |image: &str| Installation { api_server: crate::Workload::of(image), ..sound() };
        let wanted = Installation { controller_manager: crate::Workload::of(manager), ..with(server) };
        let mut findings = Findings::default();
        versions::check(&wanted, earlier.map(with).as_ref(), &mut findings);
        assert_finds(findings, expected);
    }
}

#[test]
fn a_users_ca_must_be_one_and_match_its_key() {
    let now = OffsetDateTime::now_utc();
    let bundle: pki::Bundle =
        pki::refresh(&pki::sets::etcd("test", &[]), &pki::Bundle::new(), now).unwrap().into_iter().collect();
    for (certificate, key, days, expected) in [
        ("ca.crt", "ca.key", 0, &[][..]),
        ("ca.crt", "client.key", 0, &["does not match"]),
        ("client.crt", "client.key", 0, &["is not a CA"]),
        ("ca.crt", "ca.key", 4000, &["expired"]),
    ] {
        let mut wanted = sound();
        wanted.certificates.authority =
            Some(crate::OwnAuthority { certificate: bundle[certificate].clone(), key: bundle[key].clone() });
        assert_finds(request(&wanted, None, now + time::Duration::days(days)), expected);
    }
}

#[test]
fn only_the_rights_that_this_plan_uses_are_asked_for() {
    let external = Installation { etcd: Etcd::External(crate::ExternalEtcd::default()), ..sound() };
    // Whether each is needed: by a first install on a host path, by one on an external etcd, and by its change.
    for (resource, verb, expected) in [
        ("deployments", "patch", [true, true, true]),
        ("namespaces", "create", [true, true, false]),
        ("statefulsets", "create", [true, false, false]),
        ("pods", "create", [true, false, false]),
        ("services", "delete", [false, false, true]),
        ("persistentvolumeclaims", "create", [false; 3]),
        ("persistentvolumes", "get", [false; 3]),
    ] {
        let asked = [(&sound(), false), (&external, false), (&external, true)].map(|(wanted, exists)| {
            let manifests: Vec<_> = crate::manifests(wanted, 34).into_iter().flat_map(|(_, objects)| objects).collect();
            let needed = judge::needed(crate::rights(wanted.manager, 34), wanted, &manifests, exists, !exists);
            needed.iter().any(|(right, verbs)| right.resource == resource && verbs.contains(&verb))
        });
        assert_eq!(asked, expected, "{verb} {resource}");
    }
}
