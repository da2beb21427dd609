//! Pods and volumes that are lost. Whenever a cluster is green, the world checks that every replica has its data.

use flotilla_object::ObjectExt;
use serde_json::json;

use super::world::{CLAIM, CLUSTER, ROSTER, World, parse};
use super::{BY_NAME, ON_DISK, SETS, converges, sized, update};
use crate::names::{ACCEPT_LOSS, IDENTITY, REUSE, USED, VOLUME};

const PODS: [&str; 3] = ["c-rep0-0", "c-rep1-0", "c-rep2-0"];
const NOTHING: [&str; 0] = [];

/// A cluster on volumes that has no `podIdentityConfig`, and whose instances are known by their pods' UIDs.
fn by_pod_uid() -> World {
    let mut world = World::running(&format!("{ON_DISK}, podIdentityConfig: {{sources: [PodUID]}}"));
    world.edit("podIdentityConfig: null");
    world
}

fn verbs(steps: &[String]) -> String {
    Vec::from_iter(steps.iter().map(|step| step.split(' ').next().unwrap())).join(" ")
}

#[test]
fn a_new_cluster_on_volumes_moves_no_shard_for_any_restart() {
    let mut world = World::running(ON_DISK);
    let before = world.identities();
    for count in 1..=3 {
        world.lose(&PODS[..count], false);
        world.expect("green", "");
    }
    update(&mut world, "m3:2");
    world.expect("green", "");
    assert_eq!((world.identities(), world.m3.changes.len()), (before, 0));
}

#[test]
fn under_pod_uids_a_restart_is_a_replacement_only_while_the_others_can_refill_it() {
    let mut world = by_pod_uid();
    world.lose(&PODS[..1], false);
    assert_eq!(verbs(&converges(&world, "green")), "replacing");
    for count in 2..=3 {
        let mut world = by_pod_uid();
        world.lose(&PODS[..count], false);
        world.expect("green", "");
        assert_eq!(world.m3.changes, NOTHING);
    }
}

#[test]
fn a_node_pool_upgrade_that_waits_for_nothing_loses_no_data_under_pod_uids() {
    for (seed, pace) in (0..24).map(|seed| (seed, seed % 8)) {
        let mut world = by_pod_uid();
        (world.seed, world.tolerated) = (Some(seed), 3);
        for pod in [PODS, PODS].concat() {
            world.kubernetes.remove("Pod", pod);
            (0..pace).for_each(|_| world.step());
        }
        world.expect("green", "");
    }
}

#[test]
fn an_empty_list_of_sources_takes_a_cluster_over_to_its_volumes_with_no_move() {
    let mut world = by_pod_uid();
    let before = world.identities();
    world.edit(BY_NAME);
    update(&mut world, "m3:2");
    world.expect("green", "");
    assert_eq!((world.identities(), world.m3.changes.len()), (before, 0));
}

#[test]
fn without_a_roster_a_volume_is_its_instances_or_waits() {
    let mut world = by_pod_uid();
    let before = world.identities();
    world.kubernetes.remove("ConfigMap", ROSTER);
    let mut outage = world.clone();
    world.lose(&PODS[..2], false);
    world.expect("green", "");
    assert_eq!(world.identities(), before);

    outage.lose(&PODS, false);
    outage.expect("yellow", "a volume whose instance is not known");
    outage.annotate("Pod", &PODS[..1], IDENTITY, &before[0]);
    outage.expect("green", "");
    assert_eq!(outage.identities(), before);
}

#[test]
fn an_empty_disk_is_refilled_under_every_kind_of_identity() {
    for spec in [ON_DISK.into(), format!("{ON_DISK}, {BY_NAME}"), BY_NAME.into(), String::new()] {
        let mut world = World::running(&spec);
        for _ in 0..2 {
            world.lose(&PODS[1..2], true);
            assert_eq!(verbs(&converges(&world, "green")), "replacing", "{spec}");
            world.expect("green", "");
            world.steps.clear();
        }
    }
}

#[test]
fn a_pod_whose_claim_is_replaced_under_it_is_restarted_and_refilled() {
    let mut world = World::running(&format!("{ON_DISK}, {BY_NAME}"));
    world.kubernetes.remove(CLAIM, "m3db-data-c-rep1-0");
    world.kubernetes.patch(CLAIM, "m3db-data-c-rep1-0", &json!({}));
    assert_eq!(verbs(&converges(&world, "green")), "restarting replacing");
}

#[test]
fn a_refill_waits_for_peers_that_are_only_down() {
    let mut world = World::running("");
    world.kubernetes.patch("Pod", PODS[0], &parse("{spec: {containers: [{image: fake/m3}]}, status: null}"));
    world.lose(&PODS[1..2], false);
    world.annotate(CLUSTER, &["c"], ACCEPT_LOSS, "true");
    world.expect("yellow", "c-rep1-0 is to be refilled once a majority of its peers is up");
    assert_eq!(world.steps, NOTHING);
    assert!(world.identities()[1].ends_with("(gone)"), "the empty node must not answer for it");
    world.kubernetes.patch("Pod", PODS[0], &parse("{spec: {containers: [{image: 'm3:1'}]}, status: null}"));
    world.expect("green", "");
}

#[test]
fn a_lost_majority_waits_for_consent_and_is_then_refilled_from_the_last_replica() {
    for spec in [ON_DISK, BY_NAME, ""] {
        let mut world = World::running(spec);
        world.lose(&PODS[..2], true);
        world.expect("red", ACCEPT_LOSS);
        assert_eq!(world.steps, NOTHING);
        update(&mut world, "m3:2");
        world.annotate(CLUSTER, &["c"], ACCEPT_LOSS, "true");
        for seed in [None, Some(1), Some(2), Some(3)] {
            let mut world = world.clone();
            world.seed = seed;
            world.expect("green", "");
            assert_eq!(world.steps.iter().filter(|step| step.contains("without its data")).count(), 1);
            assert_eq!(world.kubernetes.get(CLUSTER, "c").unwrap().annotation(ACCEPT_LOSS), None);
        }
    }
}

#[test]
fn a_node_that_ran_empty_is_given_time_to_delete_its_files() {
    let mut world = World::running(ON_DISK);
    world.lose(&PODS[..2], true);
    world.expect("red", ACCEPT_LOSS);
    world.annotate(CLUSTER, &["c"], ACCEPT_LOSS, "true");
    world.now = serde_json::from_value(json!("2001-01-01T00:00:59Z")).unwrap();
    world.expect("yellow", "once its disk is cleaned");
    world.now = world.now.plus_seconds(1);
    world.expect("green", "");
}

#[test]
fn a_cluster_with_no_replica_to_spare_keeps_its_volumes_and_never_hides_a_loss() {
    let single = "replicationFactor: 1, isolationGroups: [{name: a, numInstances: 1}]";
    let mut world = World::running(&format!("{single}, {ON_DISK}, podIdentityConfig: {{sources: [PodUID]}}"));
    world.lose(&PODS[..1], false);
    world.expect("green", "");
    for spec in [ON_DISK, BY_NAME] {
        let mut world = World::running(&format!("{single}, {spec}"));
        world.lose(&PODS[..1], true);
        world.expect("red", ACCEPT_LOSS);
        world.annotate(CLUSTER, &["c"], ACCEPT_LOSS, "true");
        world.is_lossy = true;
        world.expect("green", "");
    }
}

#[test]
fn volumes_that_are_restored_under_new_claims_are_not_emptied() {
    for mark in [Some(USED), None] {
        let mut world = World::running(ON_DISK);
        world.lose(&PODS, false);
        let claims = PODS.map(|pod| format!("m3db-data-{pod}"));
        for name in &claims {
            let uid = |world: &World| world.kubernetes.get(CLAIM, name).unwrap().uid().to_owned();
            let old = uid(&world);
            world.kubernetes.remove(CLAIM, name);
            world.kubernetes.patch(CLAIM, name, &json!({"metadata": {"annotations": {VOLUME: mark}}}));
            let new = uid(&world);
            world.m3.copy_disk(&old, &new);
        }
        if mark.is_none() {
            world.expect("red", "if the claim m3db-data-c-rep0-0 holds the old data");
            world.annotate(CLAIM, &claims.each_ref().map(String::as_str), VOLUME, REUSE);
        }
        world.expect("green", "");
        assert_eq!(world.m3.changes, NOTHING);
    }
}

#[test]
fn a_receiver_that_is_lost_in_mid_move_is_replaced_unasked() {
    for (spec, sizes, pod) in
        [("", [3, 1, 1], "c-rep0-2"), (ON_DISK, [3, 1, 1], "c-rep0-2"), (ON_DISK, [1, 1, 1], "c-rep0-0")]
    {
        let mut world = World::running(&format!("{}, {spec}", sized([2, 1, 1])));
        world.m3.is_paused = true;
        world.edit(&sized(sizes));
        world.expect("yellow", "moving");
        world.steps.clear();
        world.lose(&[pod], true);
        world.m3.is_paused = false;
        assert!(verbs(&converges(&world, "green")).starts_with("replacing"), "{spec} {pod}");
    }
}

#[test]
fn a_cluster_that_is_deleted_and_created_again_has_its_data() {
    let again = format!(
        "{ON_DISK}, isolationGroups: [{{name: c, numInstances: 2}}, {{name: a, numInstances: 1}}, {{name: b, numInstances: 1}}]"
    );
    for keeps_etcd in [true, false] {
        let mut world = World::running(&format!("{}, {ON_DISK}, keepEtcdDataOnDelete: {keeps_etcd}", sized([2, 1, 1])));
        world.tolerated = SETS.len();
        world.recreate(&again);
        if !keeps_etcd {
            world.expect("yellow", "an old volume would join");
            world.edit("numberOfShards: 8");
            world.expect("yellow", "an earlier cluster with numberOfShards 4");
            world.edit("numberOfShards: 4");
            let claims = ["c-rep0-0", "c-rep0-1", "c-rep1-0", "c-rep2-0"].map(|pod| format!("m3db-data-{pod}"));
            world.annotate(CLAIM, &claims.each_ref().map(String::as_str), VOLUME, REUSE);
        }
        converges(&world, "green");
        world.expect("green", "all 4 instances");
        assert_eq!(world.m3.placed(), ["c-rep0-0", "c-rep1-0", "c-rep2-0", "c-rep2-1"]);
    }
}

#[test]
fn a_cluster_that_is_created_again_on_new_volumes_starts_afresh_unasked() {
    let mut world = World::running(ON_DISK);
    world.recreate(&format!("{ON_DISK}, numberOfShards: 8"));
    world.lose(&PODS, true);
    world.is_lossy = true;
    world.expect("green", "");
    assert!(world.m3.changes.contains(&"POST /placement/init".into()));
}
