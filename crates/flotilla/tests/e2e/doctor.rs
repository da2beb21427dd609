//! `flotilla doctor`, against faults that are planted in a real control plane.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use crate::harness::{Fleet, Sandbox, eventually};

const PLANTED: &str = "
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.gone.example}
spec: {group: gone.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: gone}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: held, finalizers: [example.com/never]}
spec: {}
";

/// Waits until `doctor` fails with all of these in its findings.
#[track_caller]
fn expect_findings(sandbox: &Sandbox, texts: &[&str]) {
    eventually("the doctor's findings", || {
        let (healthy, outcome) = sandbox.flotilla("doctor -o json").outcome();
        let diagnosis: Value = serde_json::from_str(&outcome.stdout)?;
        ensure!(!healthy && diagnosis["healthy"] == false, "{}", outcome.stdout);
        texts.iter().try_for_each(|text| {
            ensure!(diagnosis["findings"].to_string().contains(text), "no {text:?} in {}", outcome.stdout);
            Ok(())
        })
    });
}

fn foreign_hook(name: &str, resource: &str, client: &Value) -> String {
    let rule = json!({"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]});
    let hook = json!({
        "name": name, "clientConfig": client, "rules": [rule],
        "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 1,
    });
    let kind = "ValidatingWebhookConfiguration";
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": resource}, "webhooks": [hook]}).to_string()
}

#[test]
fn each_planted_fault_is_named() {
    let fleet = Fleet::private("--members 1 --bare-members");
    let plane = &fleet.plane;
    let sound: Value = serde_json::from_str(&fleet.flotilla("doctor -o json").succeeds().stdout).unwrap();
    assert_eq!(sound["findings"], json!([]));
    let untried = sound.list_at(&["untriedWebhooks"]).iter().filter_map(|hook| hook.as_str()?.split('.').next());
    assert_eq!(
        Vec::from_iter(untried),
        ["apiservice", "managedfields", "resourcedeletionprotection", "rolloutdeletion", "conversion"],
        "{sound}"
    );
    assert_eq!(plane.within("").list("PropagationPolicy"), [Value::Null; 0]);

    plane.apply(PLANTED);
    plane.delete("OverridePolicy", "held");
    plane.patch("Cluster", "member1", "{spec: {secretRef: {name: wrong}}}");
    let mut secret = plane.within("karmada-cluster").get("Secret", "member1").unwrap();
    secret["metadata"] = json!({"namespace": "karmada-cluster", "name": "wrong"});
    secret["data"]["token"] = "d3Jvbmc=".into();
    plane.apply(&secret.to_string());

    // One hook is at a path that the server lacks, as when a configuration is newer than its server. One hangs.
    let mut client =
        plane.get("MutatingWebhookConfiguration", "mutating-config").unwrap()["webhooks"][0]["clientConfig"].take();
    client["url"] = format!("{}-of-a-later-release", client.str_at(&["url"])).into();
    plane.apply(&foreign_hook("resourcebinding.karmada.io", "resourcebindings", &client));
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    plane.apply(&foreign_hook(
        "slow.example.com",
        "deployments",
        &json!({"url": format!("https://{}/", silent.local_addr().unwrap())}),
    ));
    expect_findings(
        &fleet,
        &[
            "of-a-later-release is not served, so no ResourceBinding can be written",
            "kubectl edit validatingwebhookconfiguration/resourcebindings`",
            "the webhook slow.example.com at",
            "the APIService v1.gone.example is unavailable",
            "the member member1 refuses",
            "OverridePolicy default/held has waited",
        ],
    );

    // While it runs, it repairs these.
    fleet.kill("flotilla");
    plane.delete("CustomResourceDefinition", "remedies.remedy.karmada.io");
    let mut crd = plane.get("CustomResourceDefinition", "works.work.karmada.io").unwrap();
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].remove_at(&[
        "properties",
        "spec",
        "properties",
        "suspendDispatching",
    ]);
    plane.patch("CustomResourceDefinition", "works.work.karmada.io", &json!({"spec": crd["spec"]}).to_string());
    plane.within("karmada-system").patch("Lease", "karmada-controller-manager", "{spec: {leaseDurationSeconds: 1}}");
    plane.delete("Namespace", "karmada-cluster");
    expect_findings(
        &fleet,
        &[
            "the CRD remedies.remedy.karmada.io is missing",
            "drops .spec.suspendDispatching",
            "connection refused",
            "nobody holds the lease",
            "the namespace karmada-cluster is",
        ],
    );
    fleet.flotilla("doctor --karmada-context member1").fails("1 fault").says("ordinary cluster");
}

#[test]
fn a_server_that_hangs_is_one_fault() {
    let (sandbox, silent) = (Sandbox::new(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
    let config = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("https://{}", silent.local_addr().unwrap())}}],
    });
    fs::write(sandbox.path("config"), config.to_string()).unwrap();
    sandbox.flotilla("doctor --kubeconfig config --timeout 1s").fails("1 fault").says("did not answer within 1 s");
}
