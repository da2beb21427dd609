//! karmadactl's verbs, against a fleet. No test here has kubectl on its PATH, unless it says so.

mod applying;
mod members;
mod streams;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::ensure;
use flotilla_object::{ObjectExt, yaml};
use serde_json::Value;

use crate::harness::manifests::{deployment, policy_on};
use crate::harness::{Fleet, Run, eventually};

/// In the test's namespace.
fn verb(fleet: &Fleet, line: &str) -> Run {
    fleet.flotilla(&format!("-n {} {line}", fleet.plane.namespace)).env("PATH", "/nonexistent")
}

fn document(run: Run) -> Value {
    yaml::documents(run.succeeds().stdout.as_bytes()).unwrap().remove(0)
}

#[test]
fn get_and_describe_read_the_control_plane_as_kubectl_does() {
    let fleet = Fleet::shared();
    let get = |line: &str| verb(&fleet, &format!("get {line}"));
    fleet.plane.apply(&deployment("web-10", 1, "web:1"));
    fleet.plane.apply(&deployment("web-9", 2, "web:1"));
    fleet.plane.apply(
        "{apiVersion: v1, kind: Secret, metadata: {name: key, labels: {a.io/tier: db}}, stringData: {k: hunter2}}",
    );

    get("deploy --chunk-size 1")
        .succeeds()
        .says("NAME CLUSTER READY")
        .says("AGE ADOPTION web-10 Karmada 0/1")
        .says("web-9");
    get("all,secrets").succeeds().says("deployment.apps/web-9 Karmada").says("secret/key Karmada Opaque");
    get("secret key -L a.io/tier --show-labels").succeeds().says("ADOPTION TIER LABELS").says("- db a.io/tier=db");
    get("deploy/web-9 -o wide").succeeds().says("IMAGES").says("web:1");
    get("secrets -A -l a.io/tier=db").succeeds().says(&format!("{} key", fleet.plane.namespace));
    for (line, expected) in [
        ("deploy --sort-by .metadata.name -o name", "deployment.apps/web-9\ndeployment.apps/web-10\n"),
        ("deployments.v1.apps -o jsonpath={.items[*].spec.replicas}", "1 2"),
        (
            "deploy --field-selector metadata.name=web-9 --no-headers -o custom-columns=R:spec.replicas,X:.x",
            "2   <none>\n",
        ),
        ("deploy/absent --ignore-not-found -o json", ""),
        ("services", ""),
    ] {
        assert_eq!(get(line).succeeds().stdout, expected, "{line}");
    }
    let one = document(get("deploy web-9 -o yaml"));
    assert_eq!((one.kind(), one.at(&["metadata", "managedFields"])), ("Deployment", None));
    fs::write(fleet.path("web-9.json"), one.to_string()).unwrap();
    assert_eq!(document(get("-f web-9.json -o json")).uid(), one.uid());
    get("deploy web-9 absent").fails("\"absent\" not found").says("web-9");
    get("widgets").fails("there is no type \"widgets\"");
    get("pods -C nowhere").fails("the members are member1, member2, member3");

    let described = verb(&fleet, "describe secret k").succeeds();
    assert!(!described.says("Name: key").says("k: 7 bytes").says("Events: <none>").stdout.contains("aHVud"));
    fleet.flotilla("api-resources --api-group apps --categories all -o name").succeeds().says("deployments.apps");
    fleet.flotilla("api-versions").succeeds().says("policy.karmada.io/v1alpha1");
}

#[test]
fn members_are_read_and_watched_through_the_proxy() {
    let fleet = Fleet::shared();
    let log = fleet.path("watch.log");
    let usage = "annotations: {flotilla.io/simulated-usage: 'cpu=250m,memory=64Mi'}, labels:";
    fleet.plane.apply(&policy_on("member1, member2"));
    fleet.plane.apply(&deployment("web", 1, "web:1").replace("labels:", usage));
    fleet.plane.expect_ready("web", &[1, 1]);
    fleet.member(1).apply(&deployment("own", 0, "own:1"));

    let all = eventually("the proxy", || {
        let (is_fine, outcome) = verb(&fleet, "get deploy -s all").outcome();
        ensure!(is_fine, "{}", outcome.stderr);
        Ok(outcome)
    });
    let rows = all.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let rows: Vec<_> = rows.map(|cells| format!("{} {} {}", cells[0], cells[1], cells[cells.len() - 1])).collect();
    assert_eq!(rows, ["NAME CLUSTER ADOPTION", "web Karmada -", "own member1 N", "web member1 Y", "web member2 Y"]);
    let sources = r"jsonpath={.items[*].metadata.annotations.resource\.karmada\.io/query-from-cluster}";
    assert_eq!(verb(&fleet, "get deploy web -s members -o").arg(sources).succeeds().stdout, "member1 member2");
    verb(&fleet, "get deploy web -C member1,member3").fails("cluster member3: ").says("web member1");
    verb(&fleet, "describe deploy/web --cluster member2").succeeds().says("Cluster: member2").says("Available True");
    fleet.flotilla("api-resources -C member1").succeeds().says("NodeMetrics");

    verb(&fleet, "top pod --sum").succeeds().says("member2 250m 64Mi").says("500m 128Mi");
    fleet.flotilla("top node node-1 -C member3").succeeds().says("CPU% MEMORY(bytes) MEMORY% node-1 member3");
    verb(&fleet, "exec deploy/web -- true").fails("is on member1, member2; choose one with --cluster");

    let mut watch = verb(&fleet, "get deploy -s members -w --output-watch-events").spawn(&log);
    let shown = |text: &str| {
        eventually(text, || {
            let seen = fs::read_to_string(&log)?.split_whitespace().collect::<Vec<_>>().join(" ");
            ensure!(seen.contains(text), "{seen}");
            Ok(())
        })
    };
    shown("ADDED web member2");
    fleet.member(3).apply(&deployment("late", 0, "own:1"));
    fleet.member(1).delete("Deployment", "own");
    shown("ADDED late member3 0/0");
    shown("DELETED own member1");
    watch.kill().and_then(|()| watch.wait()).unwrap();
}

#[test]
fn kubectl_is_pointed_at_the_cluster_and_given_no_credential() {
    let fleet = Fleet::shared();
    verb(&fleet, "label pod a b=c").fails("kubectl, which is not on the PATH");

    let (folder, kubectl) = (fleet.path("spy"), fleet.path("spy/kubectl"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(&kubectl, "#!/bin/sh\nprintf '<%s>' \"$@\"\n").unwrap();
    fs::set_permissions(&kubectl, fs::Permissions::from_mode(0o755)).unwrap();
    let line = "create job a --karmada-context karmada-apiserver -C member2 -- ls -C";
    let given = fleet.flotilla(line).arg("a $b").env("PATH", &folder).succeeds().stdout;
    let proxy =
        format!("https://{}/apis/cluster.karmada.io/v1alpha1/clusters/member2/proxy", fleet.plane.client.server());
    assert_eq!(given, format!("<create><--context=karmada-apiserver><--server={proxy}><job><a><--><ls><-C><a $b>"));
}
