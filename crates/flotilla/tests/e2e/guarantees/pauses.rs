//! `flotilla pause` and `flotilla resume`.

use std::fs;

use anyhow::ensure;

use super::{FIRST, SECOND, assert_masked, edit, has, shop};
use crate::harness::manifests::deployment;
use crate::harness::{Cluster, Fleet, consistently, eventually};
use crate::monitoring::require_metrics;

pub fn every_write_waits_through_a_restart_and_a_join_until_it_is_shown_and_resumed(fleet: &Fleet) {
    let [plane, one, two] = shop(fleet, "paused");
    for name in ["deleted", "drifted"] {
        plane.apply(&deployment(name, 1, "app:1"));
        plane.expect_ready(name, &[1, 1]);
    }
    fleet.flotilla("resume").succeeds().says("Nothing is paused");
    fleet.flotilla("pause member9").fails("member9");
    fleet.flotilla("pause --reason drill").succeeds().says("Paused the fleet");

    fs::write(fleet.path("created.yaml"), deployment("created", 1, "app:1")).unwrap();
    let (_, planned) = fleet.flotilla("plan -n paused -f created.yaml").outcome();
    planned.says("withheld on member1, member2: the cluster is paused");
    edit(&plane);
    plane.apply(&deployment("created", 1, "app:1"));
    plane.delete("Deployment", "deleted");
    [&one, &two].iter().for_each(|member| drop(member.patch("Deployment", "drifted", "{spec: {replicas: 3}}")));
    plane.expect_ready("drifted", &[3, 3]);
    for (binding, write) in [
        ("web-deployment", "updated (spec.replicas, spec.template.spec.containers[0].image)"),
        ("pin-secret", "updated (data)"),
        ("created-deployment", "created"),
        ("drifted-deployment", "repaired (spec.replicas)"),
    ] {
        let (name, kind) = binding.split_once('-').unwrap();
        let kind = if kind == "secret" { "Secret" } else { "Deployment" };
        let [first, second] =
            [1, 2].map(|it| format!("member{it}: the cluster is paused, and {kind} {name} is to be {write}"));
        plane.expect_condition("ResourceBinding", binding, "FullyApplied", false, &format!("{first}; {second}"));
    }
    fleet.flotilla("status").succeeds().says("member2 Ready,Paused").says("paused with the fleet since").says("drill");
    fleet.flotilla("why deployment/web -n paused").succeeds().says("drill").says("Next: run `flotilla resume member1`");
    fleet.flotilla("why cluster/member2").succeeds().says("It is paused with the fleet");
    fleet.flotilla("doctor").succeeds().says("nothing is written to the member member2");
    eventually("the metric", || require_metrics(fleet, &["cluster_paused_state{member_cluster=\"member2\"}"]));
    fleet.flotilla("unjoin member1 --delete-workloads").fails("flotilla resume member1");

    ["flotilla", "member2-agent"].iter().for_each(|process| fleet.kill(process));
    fleet.flotilla("up").succeeds();
    // Once an edit there is reported, the new processes have had their chance to write.
    [&one, &two].iter().for_each(|member| drop(member.patch("Deployment", "drifted", "{spec: {replicas: 2}}")));
    plane.expect_ready("drifted", &[2, 2]);
    let is_untouched = |member: &Cluster| {
        has(member, FIRST)?;
        member.check("Deployment", "drifted", "{spec: {replicas: 2}}")?;
        member.check("Deployment", "deleted", "{metadata: {deletionTimestamp: null}}")?;
        ensure!(member.get("Deployment", "created").is_none(), "it was created");
        Ok(())
    };
    consistently("no write", 2, || is_untouched(&one).and(is_untouched(&two)));

    let shown = fleet.flotilla("resume").fails("add --yes");
    shown.says("- image: web:1").says("+ - image: web:2").says("*** (after)").says("DELETE on member1, member2");
    shown.says("Plan for 2 clusters: 2 to create, 6 to change, 2 to delete.");
    assert_masked(&shown.stdout);
    fleet.flotilla("resume member2 --yes").succeeds().says("Plan for 1 cluster:");
    eventually("member2 to catch up", || has(&two, SECOND));
    two.expect("Deployment", "created", "{}");
    two.expect("Deployment", "drifted", "{spec: {replicas: 1}}");
    two.expect_absent("Deployment", "deleted");

    fleet.flotilla("unjoin member1").succeeds();
    assert_eq!(
        one.within("kube-public").list("ConfigMap").iter().filter(|it| it["data"]["tally"].is_string()).count(),
        0
    );
    fleet.flotilla("join member1 --cluster-context member1").succeeds();
    plane.expect_condition(
        "ResourceBinding",
        "created-deployment",
        "FullyApplied",
        false,
        "member1: the cluster is paused",
    );
    consistently("no write", 1, || is_untouched(&one));
    fleet.flotilla("resume --yes --summary").succeeds().says("Resumed the fleet");
    eventually("member1 to catch up", || has(&one, SECOND));
    for name in ["web", "created", "drifted"] {
        plane.expect_condition("ResourceBinding", &format!("{name}-deployment"), "FullyApplied", true, "");
        plane.delete("Deployment", name);
    }
    // Its Work went with the unjoin.
    one.delete("Deployment", "deleted");
}

pub fn a_rollout_neither_passes_nor_fails_a_paused_cluster(fleet: &Fleet) {
    let [plane, one, two] = shop(fleet, "staged");
    plane.apply(
        "{apiVersion: flotilla.io/v1alpha1, kind: RolloutPolicy, metadata: {name: r}, spec: {settleSeconds: 1,
          stages: [{name: canary, clusters: {clusterNames: [member1]}}, {name: fleet}]}}",
    );
    plane.expect("RolloutPolicy", "r", "{status: {phase: Complete, release: 1}}");
    fleet.flotilla("pause member1").succeeds();
    edit(&plane);
    plane.expect_condition("RolloutPolicy", "r", "Ready", false, "the cluster is paused");
    let status = plane.get("RolloutPolicy", "r").unwrap()["status"].take();
    assert!(status["clusters"][0]["stoppedAt"].is_string(), "its clock runs: {status}");
    // Replicas are not staged.
    let later_stage = FIRST.map(|pattern| pattern.replace("replicas: 1, ", ""));
    consistently("no write", 2, || has(&one, FIRST).and(has(&two, [&later_stage[0], &later_stage[1]])));
    fleet.flotilla("resume member1 --yes").succeeds();
    eventually("the rollout to go on", || has(&one, SECOND).and(has(&two, SECOND)));
    plane.expect("RolloutPolicy", "r", "{status: {phase: Complete}}");
    plane.delete("RolloutPolicy", "r");
}
