//! Changes in etcd that running nodes do not follow.

use flotilla_object::ObjectExt;

use super::world::{CLUSTER, ROSTER, World};
use super::{ON_DISK, converges, sized};
use crate::names::NEW_PLACEMENT;
use crate::resource::NAMESPACES_MATCH;

const SINGLE: &str = "replicationFactor: 1, isolationGroups: [{name: a, numInstances: 1}]";

#[test]
fn a_wiped_etcd_gets_its_namespaces_and_placement_back_and_each_node_restarts() {
    let mut world = World::running(&format!("{}, {ON_DISK}", sized([2, 1, 1])));
    let mut theirs = world.m3.namespaces["first"].clone();
    theirs["retentionOptions"]["retentionPeriodNanos"] = "9000000000000000".into();
    world.m3.namespaces.insert("theirs".into(), theirs);
    world.expect("green", "did not create: theirs");
    let before = (world.identities(), world.m3.namespaces.clone());
    world.m3.wipe_etcd();
    let expected = [
        "creating namespace first",
        "creating namespace theirs",
        "restoring the placement of 4 instances from the roster",
        "restarting c-rep0-0 to follow etcd again",
        "restarting c-rep0-1 to follow etcd again",
        "restarting c-rep1-0 to follow etcd again",
        "restarting c-rep2-0 to follow etcd again",
    ];
    assert_eq!(converges(&world, "green"), expected);
    world.expect("green", "did not create: theirs");
    assert_eq!((world.identities(), world.m3.namespaces.clone()), before);
    world.edit(&sized([2, 2, 1]));
    world.expect("green", "all 5 instances");
    world.kubernetes.delete(CLUSTER, "c");
    world.expect("", "");
    assert_eq!(Vec::from_iter(world.m3.namespaces.keys()), ["theirs"]);
}

#[test]
fn no_data_is_lost_to_a_wipe_without_volumes_or_in_mid_move() {
    let mut world = World::running("");
    world.m3.wipe_etcd();
    converges(&world, "green");

    let mut world = World::running(ON_DISK);
    world.m3.is_paused = true;
    world.edit(&sized([2, 1, 1]));
    world.expect("yellow", "moving");
    world.m3.wipe_etcd();
    world.m3.is_paused = false;
    converges(&world, "green");
}

#[test]
fn a_placement_that_is_not_certain_comes_back_only_by_consent() {
    for has_roster in [true, false] {
        let mut world = World::running(&format!("{}, {ON_DISK}", sized([2, 1, 1])));
        world.m3.wipe_etcd();
        world.edit(&sized([1, 1, 1]));
        if !has_roster {
            world.kubernetes.remove("ConfigMap", ROSTER);
        }
        world.expect("red", "the placement is gone");
        assert_eq!((world.pods().len(), world.m3.changes.len()), (4, 0));
        world.annotate(CLUSTER, &["c"], NEW_PLACEMENT, "true");
        (world.is_lossy, world.tolerated) = (!has_roster, if has_roster { 1 } else { 3 });
        world.expect("green", "all 3 instances");
        assert_eq!(world.kubernetes.get(CLUSTER, "c").unwrap().annotation(NEW_PLACEMENT), None);
    }
}

#[test]
fn a_lone_replica_is_restarted_only_if_it_must_be_and_keeps_its_data() {
    let mut world = World::running(SINGLE);
    world.m3.wipe_etcd();
    world.expect("yellow", "c-rep0-0 must restart to follow etcd again");

    let mut world = World::running(&format!("{SINGLE}, {ON_DISK}"));
    let pods = world.pods();
    world.edit("namespaces: [{name: second, preset: '1m:40d'}]");
    assert!(!world.expect("green", "deleted namespace first stays on c-rep0-0").holds(NAMESPACES_MATCH));
    world.edit("namespaces: [{name: first, preset: '10s:2d'}, {name: second, preset: '1m:40d'}]");
    world.expect("yellow", "once every node has dropped the old one");
    assert_eq!(world.pods(), pods);
    world.m3.wipe_etcd();
    assert!(world.expect("green", "").holds(NAMESPACES_MATCH));
}

#[test]
fn no_node_is_restarted_into_a_cluster_without_namespaces() {
    let mut world = World::running(ON_DISK);
    let pods = world.pods();
    world.edit("namespaces: []");
    world.step();
    world.step();
    assert_eq!((world.pods(), world.m3.namespaces.len()), (pods, 0));
}
