//! `diff`, `sync`, `events` and holds.

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::{IMAGE, everything, on, secret, with_image};
use crate::harness::manifests::deployment;
use crate::harness::{Fleet, consistently, eventually};
use crate::monitoring::require_metrics;

const BINDING: &str = "ResourceBinding";

#[test]
fn reported_drift_is_shown_with_secrets_masked_and_is_repaired_by_a_sync() {
    let fleet = Fleet::shared();
    let (plane, member) = (&fleet.plane, fleet.member(1));
    let run = |words: &str| fleet.flotilla(&format!("{words} -n {}", plane.namespace));
    let policy = everything(&format!("flotilla: {{drift: {{mode: Report}}}}, {}", on("member1, member2")));
    plane.apply(&[policy, deployment("web", 1, "web:1"), secret("db", "hunter1")].join("\n---\n"));
    plane.expect("PropagationPolicy", "all", "{status: {matched: 2, ready: 2}}");
    assert_eq!(run("diff").exits(0).stdout, "");

    member.patch("Deployment", "web", &with_image("web:fix"));
    member.patch("Secret", "db", "{stringData: {key: hunter2}}");
    plane.expect_condition(BINDING, "web-deployment", "Drifted", true, IMAGE);
    run("diff deploy/web")
        .exits(1)
        .says("on member1: it differs in")
        .says("- - image: web:fix + - image: web:1")
        .hides("db");
    run("diff").exits(1).says("*** (before)").hides("hunter").hides("aHVudGV").hides("member2");
    let report: Value = serde_json::from_str(&run("diff secret/db -o json").exits(1).hides("aHVudGV").stdout).unwrap();
    assert_eq!(Vec::from_iter(report.list_at(&["copies"]).iter().map(|it| it.str_at(&["state"]))), ["differs", "same"]);
    run("diff deploy/none").exits(2);
    run("status").succeeds().says("Drifted");

    run("sync deploy/web").succeeds().says("is in sync");
    member.check("Deployment", "web", &with_image("web:1")).unwrap();
    run("diff deploy/web").exits(0);
    run("diff secret/db").exits(1);

    member.delete("Deployment", "web");
    plane.expect_condition(BINDING, "web-deployment", "Drifted", true, "member1: it is missing");
    run("diff deploy/web").exits(1).says("it is missing");
    run("sync deploy/web").succeeds();
    member.check("Deployment", "web", &with_image("web:1")).unwrap();
}

#[test]
fn a_running_application_is_observed_and_then_adopted_in_place() {
    let fleet = Fleet::shared();
    let (plane, member) = (&fleet.plane, fleet.member(1));
    let run = |words: &str| fleet.flotilla(&format!("{words} -n {}", plane.namespace));
    member.within("").expect("Namespace", &plane.namespace, "{}");
    member.apply(&deployment("web", 1, "web:live"));
    let running = member.expect("Deployment", "web", "{status: {readyReplicas: 1}}");

    plane.apply(&everything(&format!("flotilla: {{drift: {{mode: Observe}}}}, {}", on("member1"))));
    plane.apply(&deployment("web", 1, "web:1"));
    plane.expect_condition(BINDING, "web-deployment", "Drifted", true, "the member's own");
    run("diff deploy/web").exits(1).says("- - image: web:live + - image: web:1").says("it is only observed");
    run("sync deploy/web").fails("only observes");
    plane.apply(&deployment("web", 1, "web:live"));
    plane.expect_condition(BINDING, "web-deployment", "Drifted", true, "differs in nothing else");
    assert_eq!(member.get("Deployment", "web").unwrap().resource_version(), running.resource_version());

    let pods = Vec::from_iter(member.list("Pod").iter().map(|pod| pod.uid().to_owned()));
    plane.apply(&everything(&format!("conflictResolution: Overwrite, {}", on("member1"))));
    member.expect("Deployment", "web", "{metadata: {labels: {karmada.io/managed: 'true'}}}");
    plane.expect("PropagationPolicy", "all", "{status: {ready: 1}}");
    run("diff").exits(0);
    assert_eq!(Vec::from_iter(member.list("Pod").iter().map(|pod| pod.uid().to_owned())), pods);
}

#[test]
fn a_hold_keeps_a_hot_fix_and_each_repair_is_told() {
    let fleet = Fleet::shared();
    let (plane, one, two) = (&fleet.plane, fleet.member(1), fleet.member(2));
    let run = |words: &str| fleet.flotilla(&format!("{words} -n {}", plane.namespace));
    plane.apply(&[everything(&on("member1, member2")), deployment("web", 1, "web:1")].join("\n---\n"));
    plane.expect_ready("web", &[1, 1]);

    two.patch("Deployment", "web", &with_image("web:stray"));
    plane.expect_event("web", IMAGE);
    run("events deploy/web --types warning,normal")
        .succeeds()
        .says("DriftRepaired")
        .says("member2 Normal ScalingReplicaSet");

    one.patch("Deployment", "web", "{metadata: {annotations: {flotilla.io/hold: incident}}}");
    one.patch("Deployment", "web", &with_image("web:fix"));
    plane.apply(&deployment("web", 1, "web:2"));
    two.expect("Deployment", "web", &with_image("web:2"));
    plane.expect_condition(BINDING, "web-deployment", "Held", true, "member1: incident");
    run("status").succeeds().says("member1: incident");
    run("diff").exits(1).says("its copy is held: incident");
    run("sync deploy/web").fails("member1: incident");
    eventually("the metric", || require_metrics(&fleet, &["flotilla_held_copies{member_cluster=\"member1\"}"]));

    plane.delete("Deployment", "web");
    two.expect_absent("Deployment", "web");
    consistently("the hot fix", 2, || {
        ensure!(!one.check("Deployment", "web", &with_image("web:fix"))?.is_terminating());
        Ok(())
    });
    one.patch("Deployment", "web", "{metadata: {annotations: {flotilla.io/hold: null}}}");
    one.expect_absent("Deployment", "web");
}
