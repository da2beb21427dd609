//! Rollouts while the controller dies and the fleet changes. `member3` pulls.

use anyhow::ensure;
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::clock;

use super::{CANARY, Shop};
use crate::harness::{Rota, consistently, eventually};

static FLEET: Rota = Rota::new("--members 3 --pull-members 1");

#[test]
fn a_kill_in_mid_soak_neither_skips_nor_restarts_it() {
    let fleet = &FLEET.turn();
    let shop = Shop::open(fleet, "soaking");
    let stages =
        |soak: u32| format!("stages: [{{name: canary, clusters: {{clusterNames: [member1]}}, soakSeconds: {soak}}}]");
    shop.stage(&stages(3600));
    shop.set_image("web:2");
    shop.expect_saying("soaking in stage canary");
    let healthy_at =
        |shop: &Shop| shop.expect("")["status"]["clusters"][0].str_at(&["healthyAt"]).parse::<Time>().unwrap();
    let since = healthy_at(&shop);

    fleet.kill("flotilla");
    fleet.flotilla("up").succeeds();
    shop.restage(&stages(3000));
    shop.expect("observedGeneration: 2, phase: Waiting");
    assert_eq!(healthy_at(&shop), since);
    shop.have("web:2 web:1 web:1").unwrap();

    // It has soaked for longer than this already, most of that while nothing ran.
    let soaked = eventually("three seconds of soaking", || {
        let soaked = clock::now().seconds_since(since);
        ensure!(soaked >= 3);
        Ok(soaked)
    });
    shop.restage(&stages(soaked as u32 - 2));
    let next = shop.expect("observedGeneration: 3");
    assert_eq!(next["status"]["clusters"][1]["release"], 2, "{}", next["status"]);
    shop.expect("phase: Complete, stableRelease: 2");
    shop.have("web:2 web:2 web:2").unwrap();
}

#[test]
fn a_kill_in_mid_rollback_ends_in_the_rollback_and_no_retry() {
    let fleet = &FLEET.turn();
    let shop = Shop::open(fleet, "returning");
    shop.stage("");
    shop.at_once(|| {
        shop.plane.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: menu}}");
        shop.plane.patch(
            "Deployment",
            "web",
            "{spec: {template: {spec: {volumes: [{name: v, configMap: {name: menu}}]}}}}",
        );
        shop.set_image("web:2");
    });
    shop.expect("phase: Complete, release: 2");
    let [menu, web] =
        [("ConfigMap", "menu"), ("Deployment", "web")].map(|(kind, name)| shop.members[2].get(kind, name).unwrap());
    let written = |it: &serde_json::Value| it.resource_version().parse::<u64>().unwrap();
    let sets = shop.members[2].list("ReplicaSet");
    assert!(written(&menu) < written(&web) && sets.iter().any(|it| written(it) > written(&menu)));

    fleet.freeze("member2", true);
    shop.act("undo", "action: Rollback, release: 1");
    shop.expect("phase: RollingBack");
    fleet.kill("flotilla");
    fleet.freeze("member2", false);
    fleet.flotilla("up").succeeds();
    shop.expect("phase: RolledBack, release: 2, stableRelease: 1");
    shop.stay_at("web:1 web:1 web:1");
    assert!(shop.members.iter().all(|member| member.get("ConfigMap", "menu").is_none()));

    // Drift is repaired to the cluster's own release, by an agent too.
    for member in [&shop.members[0], &shop.members[2]] {
        member.patch("Deployment", "web", "{spec: {template: {spec: {containers: [{name: app, image: drifted}]}}}}");
    }
    shop.come_to("web:1 web:1 web:1");
}

#[test]
fn a_member_that_is_frozen_at_its_turn_is_waited_for_or_left_for_later_and_does_not_fail() {
    let fleet = &FLEET.turn();
    let shop = Shop::open(fleet, "frozen");
    let spec =
        |skipped: u8| format!("progressDeadlineSeconds: 25, stages: [{CANARY}, {{name: rest, maxSkipped: {skipped}}}]");
    shop.stage(&spec(0));
    fleet.freeze("member2", true);
    shop.set_image("web:2");
    shop.expect_saying("waiting for member2, which is out of reach");
    shop.have("web:2 ? web:1").unwrap();

    shop.restage(&spec(1));
    shop.expect(
        "phase: Complete, stableRelease: 2, clusters: [{state: Healthy}, {state: Unreachable}, {state: Healthy}]",
    );
    shop.have("web:2 ? web:2").unwrap();
    fleet.freeze("member2", false);
    shop.expect("phase: Complete, clusters: [{}, {release: 2, state: Healthy}, {}]");
    shop.have("web:2 web:2 web:2").unwrap();
}

#[test]
fn a_label_moves_a_cluster_to_another_stage_and_one_that_is_unjoined_is_not_waited_for() {
    let fleet = &FLEET.turn();
    let shop = Shop::open(fleet, "relabelled");
    let ring =
        |cluster, ring| shop.plane.patch("Cluster", cluster, &format!("{{metadata: {{labels: {{ring: {ring}}}}}}}"));
    ring("member1", "early");
    shop.stage("stages: [{name: early, clusters: {labelSelector: {matchLabels: {ring: early}}}}, {name: late, approval: Manual}]");
    shop.set_image("web:2");
    shop.expect("phase: Waiting, stage: late");
    ring("member3", "early");
    shop.expect(
        "phase: Waiting, stage: late, clusters: [{}, {release: 1}, {stage: early, release: 2, state: Healthy}]",
    );
    // It keeps the release that it has.
    ring("member1", "null");
    shop.expect("phase: Waiting, clusters: [{stage: late, release: 2}, {}, {}]");
    shop.stay_at("web:2 web:1 web:2");

    fleet.flotilla("unjoin member2").succeeds();
    shop.expect("phase: Complete, stableRelease: 2, clusters: [{name: member1}, {name: member3}]");
    consistently("the copy that was left", 1, || shop.have("web:2 web:1 web:2"));
    fleet.flotilla("join member2 --cluster-context member2").succeeds();
    shop.come_to("web:2 web:2 web:2");
    ring("member3", "null");
}
