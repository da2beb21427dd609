use std::collections::BTreeSet;

use flotilla_object::{ObjectExt, yaml};
use serde_json::{Value, json};

use super::*;

pub type Edit = fn(&mut Installation);

fn sound() -> Installation {
    Installation { flotilla: Workload::of("registry.example/flotilla:1"), ..Installation::default() }
}

pub fn edited(edit: Edit) -> Installation {
    let mut installation = sound();
    edit(&mut installation);
    installation
}

pub fn local(installation: &mut Installation) -> &mut LocalEtcd {
    let Etcd::Local(etcd) = &mut installation.etcd else { panic!("not local") };
    etcd
}

fn external(prefix: &str) -> Etcd {
    let tls = EtcdTls { authority: "ca".into(), certificate: "certificate".into(), key: "secret-key".into() };
    Etcd::External(ExternalEtcd {
        servers: vec!["https://etcd.example:2379".into()],
        prefix: prefix.into(),
        tls: Some(tls),
    })
}

fn claim(size: &str) -> Storage {
    Storage::Claim { template: json!({"spec": {"resources": {"requests": {"storage": size}}}}) }
}

fn objects(installation: &Installation, host_minor: u32) -> Vec<Value> {
    manifests(installation, host_minor).into_iter().flat_map(|(_, objects)| objects).collect()
}

fn find(all: &[Value], kind: &str, name: &str) -> Value {
    all.iter().find(|it| it.kind() == kind && it.name() == name).unwrap_or_else(|| panic!("no {kind} {name}")).clone()
}

#[test]
fn the_default_installation() {
    let all = objects(&sound(), 34);
    let documents = all.iter().filter(|it| it.kind() != "ConfigMap").map(|it| yaml::to_string(it).unwrap());
    insta::assert_snapshot!(documents.collect::<Vec<_>>().join("---\n"));
}

#[test]
fn an_api_server_with_a_memory_limit_collects_garbage_by_it() {
    let wanted = edited(|it| it.api_server.resources = Some(json!({"limits": {"memory": "5Gi"}})));
    let server = find(&objects(&wanted, 34), "Deployment", "karmada-apiserver");
    let variables = server["spec"]["template"]["spec"]["containers"][0].list_at(&["env"]);
    let limit = (4_i64 << 30).to_string();
    assert_eq!(
        variables[2..],
        [json!({"name": "GOGC", "value": "400"}), json!({"name": "GOMEMLIMIT", "value": limit})]
    );
}

#[test]
fn replicas_get_budgets_in_the_hosts_version() {
    let wanted = edited(|it| (it.api_server.replicas, local(it).workload.replicas) = (2, 3));
    for (minor, version) in [(20, "policy/v1beta1"), (21, "policy/v1"), (34, "policy/v1")] {
        let all = objects(&wanted, minor);
        let budgets =
            all.iter().filter(|it| it.kind() == "PodDisruptionBudget").map(|it| (it.name(), it.api_version()));
        assert_eq!(Vec::from_iter(budgets), [("karmada-etcd", version), ("karmada-apiserver", version)]);
    }
}

#[test]
fn instances_and_members_share_no_name_and_no_directory() {
    let mut taken = BTreeSet::new();
    for (namespace, name) in [("a", "b-c"), ("a-b", "c"), ("a", "b")] {
        let wanted = Installation {
            namespace: namespace.into(),
            name: name.into(),
            ..edited(|it| local(it).workload.replicas = 3)
        };
        for object in objects(&wanted, 34).iter().filter(|it| it.kind() != "Namespace") {
            assert!(taken.insert(format!("{} {namespace}/{}", object.kind(), object.name())), "{object}");
            let directory = object["spec"]["template"]["spec"]["volumes"][1]["hostPath"]["path"].as_str();
            assert!(directory.is_none_or(|path| taken.insert(path.into())), "{object}");
        }
    }
    assert_eq!(taken.iter().filter(|name| name.starts_with(ETCD_HOST_PATH)).count(), 9);
}

#[test]
fn an_external_etcd_gets_no_pod_and_its_key_is_not_shown() {
    let wanted = edited(|it| it.etcd = external("/team/$(HOME)"));
    let all = objects(&wanted, 34);
    assert!(all.iter().all(|it| !it.name().contains("etcd") && !it.to_string().contains("secret-key")));
    let command =
        find(&all, "Deployment", "karmada-apiserver")["spec"]["template"]["spec"]["containers"][0]["command"].take();
    for arg in ["--etcd-prefix=/team/$$(HOME)", "--etcd-keyfile=/etc/flotilla/keys/external-etcd.client.key"] {
        assert!(command.list_at(&[]).contains(&json!(arg)), "{command}");
    }
}

#[test]
fn settings_reach_the_pod() {
    let wanted = edited(|it| {
        it.api_server.extra_args = vec!["--authorization-mode=RBAC".into()];
        it.api_server.feature_gates = [("A".into(), true)].into();
        it.api_server.sidecars = vec![json!({"name": "kms", "ports": [{"containerPort": 1}]})];
        it.api_server.affinity = Some(json!({"nodeAffinity": {"a": "b"}}));
    });
    let spec = find(&objects(&wanted, 20), "Deployment", "karmada-apiserver")["spec"]["template"]["spec"].take();
    let command = spec["containers"][0].list_at(&["command"]).iter().filter_map(Value::as_str);
    let chosen = command.filter(|arg| arg.contains("authorization-mode") || arg.contains("gates"));
    assert_eq!(Vec::from_iter(chosen), ["--authorization-mode=RBAC", "--feature-gates=A=true"]);
    assert_eq!(spec["containers"][1]["ports"][0]["protocol"], "TCP");
    assert!(spec["affinity"]["podAntiAffinity"].is_object() && spec["affinity"]["nodeAffinity"]["a"] == "b");
}

#[test]
fn an_unsound_request_is_named() {
    assert_eq!(problems(&sound()), Vec::<String>::new());
    assert_eq!(problems(&edited(|it| it.api_server.image = "kube-apiserver:v1.28.0".into())), Vec::<String>::new());
    let cases: [(Edit, &str); 10] = [
        (|it| it.flotilla.image.clear(), "flotilla: no image is named"),
        (|it| it.name = "a".repeat(40), "at most 39 characters"),
        (|it| it.api_server.image = "host:5000/kube-apiserver:v1.27.9".into(), "v1.27.9 is too old"),
        (|it| it.api_server.feature_gates = [("AdmissionWebhookMatchConditions".into(), false)].into(), "turned off"),
        (|it| local(it).workload.replicas = 2, "1 or 3 members, not 2"),
        (|it| local(it).storage = Storage::HostPath { path: "data".into() }, "must be absolute"),
        (|it| local(it).workload.extra_args = vec!["--data-dir=/x".into()], "--data-dir cannot be set"),
        (|it| it.flotilla.labels = [(INSTANCE_LABEL.into(), "x".into())].into(), "is reserved"),
        (|it| it.flotilla.disruption_budget = Some(json!({})), "exactly one of"),
        (|it| it.exposure.node_port = Some(30_000), "needs a NodePort"),
    ];
    for (edit, expected) in cases {
        let found = problems(&edited(edit));
        assert!(found.len() == 1 && found[0].contains(expected), "{expected}: {found:?}");
    }
}

#[test]
fn a_change_that_would_lose_data_is_refused_once_there_is_any() {
    let fleeting: Edit = |it| local(it).storage = Storage::EmptyDir { source: json!({}) };
    let cases: [(Edit, Edit, &str); 9] = [
        (|_| (), |it| local(it).workload.image = "etcd:next".into(), ""),
        (|_| (), |it| local(it).storage = claim("1Gi"), "etcd's storage from the host path"),
        (|_| (), |it| local(it).workload.replicas = 3, "members from 1 to 3"),
        (|_| (), |it| it.etcd = external(""), "to an external etcd"),
        (|_| (), |it| it.api_server.extra_args = vec!["--etcd-prefix=/a".into()], "prefix from /registry to /a"),
        (|it| it.etcd = external("/a"), |it| it.etcd = external("/b"), "prefix from /a to /b"),
        (|it| it.etcd = external(""), |it| it.etcd = external("/registry/"), ""),
        (|it| local(it).storage = claim("1Gi"), |it| local(it).storage = claim("2Gi"), ""),
        (fleeting, |it| local(it).workload.image = "etcd:next".into(), "in an emptyDir"),
    ];
    for (before, after, expected) in cases {
        let mut stored = Stored { installation: edited(before), ..Stored::default() };
        let mut wanted = stored.installation.clone();
        after(&mut wanted);
        assert_eq!(conflicts(&stored, &wanted), Vec::<String>::new());
        stored.started = true;
        let found = conflicts(&stored, &wanted).join("\n");
        assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{expected}: {found}");
    }
}

#[test]
fn another_front_end_takes_over_only_what_was_removed() {
    let mut stored = Stored { installation: sound(), started: true, ..Stored::default() };
    let wanted = edited(|it| it.manager = Manager::Operator);
    assert!(conflicts(&stored, &wanted)[0].contains("belongs to flotilla init"));
    stored.removed = true;
    assert!(conflicts(&stored, &wanted).is_empty());
}

#[test]
fn the_address_is_the_most_lasting_one_that_the_service_has() {
    let service =
        |ingress| json!({"spec": {"ports": [{"nodePort": 30001}]}, "status": {"loadBalancer": {"ingress": ingress}}});
    for (service_type, advertised, ingress, expected) in [
        (ServiceType::ClusterIp, None, json!([]), "karmada-apiserver.karmada-system.svc.cluster.local:5443"),
        (ServiceType::NodePort, None, json!([]), "192.0.2.1:30001"),
        (ServiceType::NodePort, "2001:db8::1".parse().ok(), json!([]), "[2001:db8::1]:30001"),
        (ServiceType::LoadBalancer, None, json!([]), "192.0.2.1:30001"),
        (ServiceType::LoadBalancer, None, json!([{"hostname": "lb.example"}]), "lb.example:5443"),
    ] {
        let exposure = Exposure { service_type, advertise_address: advertised, ..Exposure::default() };
        let found = address::of(&Installation { exposure, ..sound() }, &service(ingress), Some("192.0.2.1"));
        assert_eq!(found.url, format!("https://{expected}"));
    }
}
