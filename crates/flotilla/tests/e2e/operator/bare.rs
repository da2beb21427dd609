//! What the operator writes, and when it writes nothing, on API servers that run no pods.

use std::fs;
use std::path::PathBuf;

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::stage::{IMAGE, act_until, install, prepare, start};
use super::{AIR_GAPPED, NAMESPACE, READY};
use crate::harness::{Cluster, Sandbox, Standalone, block_on, consistently, servers};

const CRD: (&str, &str) = ("CustomResourceDefinition", "karmadas.operator.karmada.io");

fn karmada(name: &str, spec: &str) -> String {
    format!("{{apiVersion: operator.karmada.io/v1alpha1, kind: Karmada, metadata: {{name: {name}}}, spec: {spec}}}")
}

/// How many writes the server has been sent for the operator's kinds, those that changed nothing included.
fn writes(cluster: &Cluster) -> u64 {
    let page = String::from_utf8(block_on(cluster.client.get("/metrics", "*/*")).unwrap().into()).unwrap();
    let kinds = ["karmadas", "deployments", "statefulsets", "services", "secrets", "configmaps", "pods", "cronjobs"];
    let counts = page.lines().filter(|line| {
        line.starts_with("apiserver_request_total")
            && kinds.iter().any(|kind| line.contains(&format!("resource=\"{kind}\"")))
            && !["GET", "LIST", "WATCH"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
    });
    counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[track_caller]
fn remove(home: &Cluster, host: &Cluster, name: &str) {
    home.delete("Karmada", name);
    act_until(host, "the Karmada to go", || {
        ensure!(home.get("Karmada", name).is_none(), "{:?}", home.get("Karmada", name));
        Ok(())
    });
}

#[test]
#[ignore = "needs FLOTILLA_TEST_OLDEST_KUBERNETES, a directory with the servers of Kubernetes 1.20"]
fn an_air_gapped_karmada_on_1_20_settles_and_a_second_pass_writes_nothing() {
    let oldest = PathBuf::from(std::env::var_os("FLOTILLA_TEST_OLDEST_KUBERNETES").expect("no directory was named"));
    let sandbox = Sandbox::exclusive();
    let server = Standalone::start(&sandbox, &oldest);
    // Old enough to be a host, and too old to be a control plane.
    let serve = "serve --advertise-url https://127.0.0.1:1 --tls-cert-file a --tls-private-key-file a --ca-file a";
    sandbox.flotilla(serve).arg("--kubeconfig").arg(&server.kubeconfig).fails("needs 1.28 or later");
    let (cluster, operator) = (&server.cluster.within("karmada-system"), install(&sandbox, &server));
    prepare(cluster);
    cluster.apply(AIR_GAPPED);
    let status = act_until(cluster, "Ready", || cluster.check("Karmada", "karmada", READY))["status"].take();

    assert_eq!(status["secretRef"], json!({"namespace": "karmada-system", "name": "karmada-admin-config"}));
    assert_eq!(status.list_at(&["superseded"]).len(), 8, "a repository and a tag, of four components: {status}");
    for (kind, name, image) in [
        ("StatefulSet", "karmada-etcd", "registry.example/etcd:3.5.9-0"),
        ("Deployment", "karmada-apiserver", "registry.example/kube-apiserver:v1.29.4"),
        ("Deployment", "karmada-kube-controller-manager", "registry.example/kube-controller-manager:v1.29.4"),
        ("Deployment", "karmada-flotilla", IMAGE),
    ] {
        cluster.expect(
            kind,
            name,
            &format!("{{spec: {{template: {{spec: {{containers: [{{image: '{image}'}}]}}}}}}}}"),
        );
    }
    cluster.expect_event("karmada", "the control plane is ready");
    cluster.expect_event("karmada", "the only copy of its data is on the disk of the node node");
    cluster.patch("Karmada", "karmada", "{spec: {backup: {schedule: '@daily', claimName: backups}}}");
    cluster.expect("CronJob", "karmada-backup", "{apiVersion: batch/v1beta1}");
    cluster.expect_event("karmada", "until the PersistentVolumeClaim backups exists");
    cluster.expect("Karmada", "karmada", "{status: {observedGeneration: 2}}");
    operator.expect("/metrics", "certificate_expiry_timestamp_seconds{namespace=\"karmada-system\",name=\"karmada\"}");

    let port =
        || cluster.get("Service", "karmada-apiserver").unwrap()["spec"]["ports"][0]["nodePort"].as_i64().unwrap();
    let keys = || cluster.get("Secret", "karmada-pki").unwrap()["data"].take();
    drop(operator);
    let before = (writes(cluster), port(), keys());
    let operator = start(&sandbox);
    operator.expect("/metrics", "passes_total{result=\"success\"}");
    consistently("a settled installation", 1, || {
        ensure!(before.0 > 0 && (writes(cluster), port(), keys()) == before, "something was written");
        Ok(())
    });

    cluster.delete("Service", "karmada-apiserver");
    cluster.expect("Service", "karmada-apiserver", &format!("{{spec: {{ports: [{{nodePort: {}}}]}}}}", before.1));

    cluster.patch("Karmada", "karmada", "{spec: {suspend: true}}");
    cluster.expect_condition("Karmada", "karmada", "Suspended", true, "nothing is changed");
    cluster.delete("Deployment", "karmada-flotilla");
    consistently("the suspension", 1, || {
        ensure!(cluster.get("Deployment", "karmada-flotilla").is_none());
        Ok(())
    });
    cluster.patch("Karmada", "karmada", "{spec: {suspend: false}}");
    act_until(cluster, "the repair", || cluster.check("Deployment", "karmada-flotilla", "{}"));
    act_until(cluster, "Ready", || cluster.check("Karmada", "karmada", READY));

    let lasting = || ["plane.ca.key", "plane.encryption.key"].map(|file| keys()[file].clone());
    let first = lasting();
    remove(cluster, cluster, "karmada");
    assert_eq!(
        [cluster.list("Deployment"), cluster.list("StatefulSet"), cluster.list("Service"), cluster.list("CronJob")]
            .concat(),
        [Value::Null; 0]
    );
    assert!(first.iter().all(Value::is_string) && lasting() == first, "the keys must outlive the Karmada");
}

#[test]
fn the_operator_refuses_by_name_uses_a_remote_host_and_keeps_its_crd() {
    let (sandbox, other) = (Sandbox::exclusive(), Sandbox::new());
    let programs = servers()["kube-apiserver"].parent().unwrap();
    let (server, far) = (Standalone::start(&sandbox, programs), Standalone::start(&other, programs));
    let _operator = install(&sandbox, &server);
    let (home, remote, vault) =
        (&server.cluster.within("team"), &far.cluster.within("team"), server.cluster.within("vault"));
    home.apply(NAMESPACE);
    vault.apply(NAMESPACE);
    prepare(remote);

    home.apply(&karmada("typo", "{featureGates: {Failovr: true}}"));
    home.expect_condition("Karmada", "typo", "Ready", false, "spec.featureGates[Failovr]: there is no such gate");
    assert_eq!(home.list("Secret"), [Value::Null; 0]);

    let config = fs::read_to_string(&far.kubeconfig).unwrap();
    vault.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "far"}, "stringData": {"kubeconfig": config}}).to_string());
    let spec = "{hostCluster: {secretRef: {namespace: vault, name: far}}}";
    home.apply(&karmada("a", spec));
    home.expect_condition("Karmada", "a", "Ready", false, "lacks the annotation flotilla.io/shared-with=team");
    vault.patch("Secret", "far", "{metadata: {annotations: {flotilla.io/shared-with: team}}}");
    home.apply(&karmada("b", spec));
    for name in ["a", "b"] {
        act_until(remote, "Ready", || home.check("Karmada", name, READY));
        let [copy, original] =
            [home, remote].map(|it| it.get("Secret", &format!("{name}-karmada-admin-config")).unwrap());
        assert_eq!(copy["data"], original["data"]);
    }
    assert_eq!((home.list("Deployment").len(), remote.list("Deployment").len()), (0, 8));
    home.patch("Karmada", "a", "{spec: {hostCluster: null}}");
    home.expect_condition("Karmada", "a", "Ready", false, "cannot move");

    home.patch("Karmada", "a", "{metadata: {labels: {operator.karmada.io/disable-cascading-deletion: 'true'}}}");
    remove(home, remote, "a");
    remove(home, remote, "b");
    let names = |kind, cluster: &Cluster| cluster.list(kind).iter().map(|it| it.name().to_owned()).collect::<Vec<_>>();
    assert_eq!(names("StatefulSet", remote), ["a-karmada-etcd"]);
    assert_eq!(names("Secret", home), ["a-karmada-admin-config"]);

    let stamp = |version| format!("{{metadata: {{annotations: {{flotilla.io/version: {version}}}}}}}");
    home.patch(CRD.0, CRD.1, &stamp("0.0.1"));
    home.expect(CRD.0, CRD.1, &stamp(env!("CARGO_PKG_VERSION")));
    home.patch(CRD.0, CRD.1, &stamp("99.0.0"));
    consistently("a newer CRD", 1, || home.check(CRD.0, CRD.1, &stamp("99.0.0")).map(drop));
}
