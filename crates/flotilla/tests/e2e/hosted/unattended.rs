//! What happens to an installation of `init` while nobody runs anything.

use std::fs;
use std::time::Duration;

use anyhow::ensure;
use flotilla_hosted as hosted;
use flotilla_install::pki;
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::clock;
use serde_json::{Value, json};

use super::{INIT, KUBECONFIG, init};
use crate::harness::{Cluster, Host, block_on, eventually, within};

const USER: u32 = 1_000_680_000;
const MIB: usize = 1 << 20;

fn first_expiry(host: &Host) -> Time {
    let all = block_on(hosted::certificates(&host.cluster.client, &host.cluster.namespace, "karmada")).unwrap();
    pki::expiries(&all).iter().map(|expiry| expiry.expires).min().unwrap()
}

/// With the kubeconfig that the host has now.
fn plane(host: &Host) -> Cluster {
    let text = block_on(hosted::admin_kubeconfig(&host.cluster.client, &host.cluster.namespace, "karmada")).unwrap();
    fs::write(host.path(KUBECONFIG), text).unwrap();
    host.connect(&host.path(KUBECONFIG))
}

/// Writes half a mebibyte at a time, under the names that `name` gives, until etcd has no room.
fn fill(plane: &Cluster, name: impl Fn(usize) -> String) {
    let failure = (0..200).find_map(|round| {
        let data = json!({"round": round.to_string(), "filler": "x".repeat(MIB / 2)});
        block_on(plane.api("ConfigMap").apply::<Value>(&json!({"metadata": {"name": name(round)}, "data": data}))).err()
    });
    assert!(failure.as_ref().is_some_and(|it| it.to_string().contains("database space exceeded")), "{failure:?}");
}

#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn under_assigned_ids_a_full_etcd_is_relieved_or_named_and_certificates_renew() {
    let host = Host::shared();
    host.cluster.apply(&format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: $NS, annotations: {{openshift.io/sa.scc.uid-range: {USER}/10000}},
          labels: {{pod-security.kubernetes.io/enforce: restricted}}}}}}"
    ));
    host.add_volume("");
    let quota = |mebibytes: usize| format!("--etcd-extra-args=--quota-backend-bytes={}", mebibytes * MIB);
    let flags = format!("--port {} --cert-validity-period 150s {}", host.free_node_port(), quota(16));
    let said = host.flotilla(&init(&host, &flags)).succeeds().stderr;
    assert!(said.contains("the only copy of its data is on one volume"), "{said}");
    let pods = host.cluster.list("Pod");
    assert!(pods.len() == 5 && pods.iter().all(|pod| pod["spec"]["securityContext"]["runAsUser"] == USER), "{pods:?}");

    // History alone fills it, and then it mends itself.
    fill(&plane(&host), |_| "one".into());
    let write = || plane(&host).try_apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}}");
    eventually("etcd to take writes again", write);

    // Then objects do, which only a person can mend.
    fill(&plane(&host), |round| format!("many-{round}"));
    eventually("the report of a full etcd", || {
        let report = block_on(hosted::step(&host.cluster.client, &super::stored(&host)))?;
        if report.stall().is_some_and(|stall| stall.reason == "EtcdFull" && stall.cause.contains("quota is 16 MiB")) {
            return Ok(());
        }
        // Dropping the history may have made room for a few more.
        let filler = json!({"metadata": {"generateName": "more-"}, "data": {"filler": "x".repeat(MIB / 2)}});
        let written = block_on(plane(&host).api("ConfigMap").create::<Value>(&filler)).map(drop);
        anyhow::bail!("{:?}, and a write gives {written:?}", report.current())
    });
    host.cluster.expect("Pod", "karmada-etcd-0", "{status: {containerStatuses: [{ready: true, restartCount: 0}]}}");
    host.flotilla(INIT).arg(quota(64)).succeeds();

    let (expiry, controllers) =
        (first_expiry(&host), || host.cluster.get("Deployment", "karmada-kube-controller-manager").unwrap());
    let generation = controllers().generation();
    within(Duration::from_secs(180), "the certificates to expire", || {
        ensure!(clock::now() > expiry.plus_seconds(2), "they last until {expiry}");
        Ok(())
    });
    assert!(first_expiry(&host) > expiry && controllers().generation() > generation);
    // That passes the API server, etcd and Flotilla; and only the controller manager deletes a namespace.
    let plane = plane(&host).within("brief");
    block_on(hosted::tasks::admission(&plane.client)).unwrap();
    plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: brief}}");
    plane.delete("Namespace", "brief");
    plane.expect_absent("Namespace", "brief");
}
