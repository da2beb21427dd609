//! Running clusters in which something has gone wrong, or somebody has interfered.

use serde_json::json;

use super::world::{CLAIM, CLUSTER, SET, World, parse};
use super::{BY_NAME, ON_DISK, SETS, sized, update};
use crate::names::{RECORD, REUSE, UPDATE, VOLUME};

const NOTHING: [&str; 0] = [];

#[test]
fn a_bad_image_stops_at_one_group_and_is_mended_through_the_spec() {
    for strategy in ["onDeleteUpdateStrategy: false", "onDeleteUpdateStrategy: true"] {
        let mut world = World::running(strategy);
        update(&mut world, "fake/m3");
        world.expect("yellow", "c-rep0-0 to be Ready (ImagePullBackOff)");
        world.edit("image: 'm3:2'");
        world.expect("yellow", "=enabled: c-rep0, c-rep1, c-rep2");
        world.annotate(SET, &SETS[..1], UPDATE, "enabled");
        world.expect("green", "");
        assert!(world.pods().values().all(|(_, image)| image == "m3:2"));
    }
}

#[test]
fn a_cluster_that_never_started_is_corrected_unasked() {
    let mut world = World::new("image: fake/m3");
    world.expect("yellow", "ImagePullBackOff");
    world.edit(&format!("image: 'm3:1', {}", sized([2, 1, 1])));
    world.expect("green", "all 4 instances");
    assert_eq!(world.m3.changes, ["POST /placement/init", "POST /namespace", "POST /namespace/ready"]);
}

#[test]
fn nothing_restarts_or_changes_while_shards_move() {
    let mut world = World::running("");
    world.m3.is_paused = true;
    world.edit(&sized([2, 2, 1]));
    world.expect("yellow", "shards to finish moving on c-rep0-0, c-rep0-1");
    let pods = world.pods();
    update(&mut world, "m3:2");
    world.expect("yellow", "c-rep0 waits its turn");
    assert_eq!((world.pods(), world.m3.changes.len()), (pods, 1));
    world.m3.is_paused = false;
    world.expect("green", "all 5 instances");
}

#[test]
fn a_rollout_is_held_while_another_group_is_down() {
    let mut world = World::running(&format!("{}, {ON_DISK}", sized([3, 1, 1])));
    world.edit("image: 'm3:2'");
    world.annotate(SET, &SETS[..1], UPDATE, "enabled");
    world.tolerated = 2;
    world.step();
    world.kubernetes.patch("Pod", "c-rep1-0", &parse("{spec: {containers: [{image: fake/m3}]}, status: null}"));
    world.expect("yellow", "c-rep1-0 to be Ready");
    assert_eq!(world.pods()["c-rep0-0"].1, "m3:1", "{:?}", world.steps);
    world.kubernetes.delete("Pod", "c-rep1-0");
    world.tolerated = 1;
    world.expect("green", "");
    assert_eq!(world.pods()["c-rep0-0"].1, "m3:2");
    assert_eq!(world.kubernetes.get(SET, SETS[0]).unwrap()["spec"]["updateStrategy"]["type"], "RollingUpdate");
}

#[test]
fn two_groups_that_lost_a_pod_do_not_wait_for_each_other() {
    let mut world = World::running(&sized([2, 1, 2]));
    // They have no shard in common.
    world.lose(&["c-rep0-0", "c-rep2-1"], false);
    world.expect("green", "");
    assert_eq!(world.steps.iter().filter(|step| step.starts_with("replacing")).count(), 2);
}

#[test]
fn a_failing_namespace_holds_back_no_repair() {
    for (namespace, state, text) in
        [("1m:40d", "yellow", "etcd is unwell"), ("typo", "red", "spec.namespaces[0].preset")]
    {
        let mut world = World::running("");
        world.m3.failing = Some("/namespace");
        world.edit(&format!("namespaces: [{{name: second, preset: '{namespace}'}}], {}", sized([2, 1, 1])));
        world.kubernetes.delete("Pod", "c-rep1-0");
        world.expect(state, text);
        assert_eq!(world.m3.changes, ["POST /placement/set", "POST /placement"]);
    }
}

#[test]
fn a_namespace_that_was_there_first_stays_even_if_the_spec_once_listed_it() {
    let mut world = World::running("");
    world.m3.namespaces.insert("theirs".into(), world.m3.namespaces["first"].clone());
    world.edit("namespaces: [{name: first, preset: '10s:2d'}, {name: theirs, preset: '1m:40d'}]");
    world.expect("green", "namespace theirs keeps another retentionOptions.retentionPeriod");
    world.edit("namespaces: [{name: first, preset: '10s:2d'}]");
    world.expect("green", "did not create: theirs");
    world.kubernetes.delete(CLUSTER, "c");
    world.expect("", "");
    assert_eq!(Vec::from_iter(world.m3.namespaces.keys()), ["theirs"]);
}

#[test]
fn a_lost_record_gives_no_title_to_a_namespace() {
    let mut world = World::running("");
    world.kubernetes.patch(CLUSTER, "c", &json!({"metadata": {"annotations": null, "finalizers": null}}));
    world.expect("green", "");
    world.kubernetes.delete(CLUSTER, "c");
    world.expect("", "");
    assert_eq!(world.m3.changes, ["DELETE /placement"]);
}

#[test]
fn other_identity_sources_reach_only_new_pods() {
    let mut world = World::running(&format!("{ON_DISK}, {BY_NAME}"));
    let before = world.identities();
    world.edit("podIdentityConfig: {sources: [PodUID]}");
    world.expect("green", "");
    assert_eq!(world.steps, NOTHING);
    world.lose(&["c-rep0-0"], false);
    world.expect("green", "");
    assert!(world.identities()[0].contains("uid") && world.identities()[1..] == before[1..]);
}

#[test]
fn an_old_volume_joins_only_by_consent_and_only_once() {
    let mut world = World::running(&format!("{}, {ON_DISK}", sized([2, 1, 1])));
    for _ in 0..2 {
        world.edit(&sized([1, 1, 1]));
        world.expect("green", "all 3 instances");
        world.edit(&sized([2, 1, 1]));
        world.expect("yellow", "PersistentVolumeClaim m3db-data-c-rep0-1");
        assert_eq!(world.pods().len(), 3);
        world.annotate(CLAIM, &["m3db-data-c-rep0-1"], VOLUME, REUSE);
        world.expect("green", "all 4 instances");
    }
}

#[test]
fn orphaned_pods_are_adopted_without_a_restart() {
    let mut world = World::running(&sized([2, 1, 1]));
    let pods = world.pods();
    pods.keys().for_each(|pod| world.kubernetes.patch("Pod", pod, &parse("{metadata: {ownerReferences: null}}")));
    SETS.iter().for_each(|set| world.kubernetes.remove(SET, set));
    world.edit("image: 'm3:2'");
    world.expect("green", "out of date");
    assert_eq!(world.pods(), pods);
}

#[test]
fn a_silent_coordinator_lets_no_pod_go_even_if_all_memory_is_lost() {
    let mut world = World::running(&sized([2, 1, 1]));
    world.is_cut_off = true;
    world.kubernetes.patch(CLUSTER, "c", &json!({"metadata": {"annotations": {RECORD: null}}, "status": null}));
    world.kubernetes.patch("Pod", "c-rep0-1", &parse("{spec: {containers: [{image: fake/m3}]}, status: null}"));
    world.edit(&format!("image: 'm3:2', {}", sized([1, 1, 1])));
    world.expect("yellow", "c-rep0 is to shrink");
    assert_eq!(world.steps, NOTHING);
}

#[test]
fn an_image_that_is_too_old_is_named_once_it_crashes() {
    for (image, state, text) in [
        ("old/m3:v1.1.0", "red", "c-rep0-0 cannot start on old/m3:v1.1.0: the generated configuration needs M3 1.2"),
        ("old/m3:0.15.17@sha256:1", "red", "needs M3 1.2"),
        ("old/m3:latest", "yellow", "if its log says"),
    ] {
        World::new(&format!("image: '{image}'")).expect(state, text);
    }
    for spec in ["image: 'old/m3:v1.2.0'", "image: 'old/m3:v1.1.0', configMapName: own"] {
        assert!(!World::new(spec).expect("yellow", "CrashLoopBackOff").message.contains("1.2 or newer"), "{spec}");
    }
}
