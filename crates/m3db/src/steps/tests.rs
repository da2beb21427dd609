//! The lifecycle in a simulation: undisturbed, killed after each write, and with every party out of step.

mod budget;
mod disks;
mod etcd;
mod kubernetes;
mod refusals;
mod troubles;
mod world;

use self::world::{CLUSTER, SET, World};
use crate::names::{PARALLEL_UPDATE, UPDATE};

const SETS: [&str; 3] = ["c-rep0", "c-rep1", "c-rep2"];
const ON_DISK: &str = "dataDirVolumeClaimTemplate: {spec: {}}";
const BY_NAME: &str = "podIdentityConfig: {sources: []}";

fn sized([b, a, c]: [u8; 3]) -> String {
    format!(
        "isolationGroups: [{{name: b, numInstances: {b}}}, {{name: a, numInstances: {a}}}, {{name: c, numInstances: {c}}}]"
    )
}

fn update(world: &mut World, image: &str) {
    world.edit(&format!("image: '{image}'"));
    world.annotate(SET, &SETS, UPDATE, "enabled");
}

/// However it is disturbed, it must end in the same state by the same changes to M3. Gives the undisturbed steps.
#[track_caller]
fn converges(start: &World, state: &str) -> Vec<String> {
    let finish = |killed_after, seed| {
        let mut world = start.clone();
        (world.writes, world.killed_after, world.seed) = (0, killed_after, seed);
        world.expect(state, "");
        world
    };
    let outcome = |world: &World| {
        // An instance is silenced only if its replacement happens to be held up.
        let mut changes = Vec::from_iter(world.m3.changes.iter().filter(|it| !it.ends_with("/set")).cloned());
        changes.sort();
        let pods = Vec::from_iter(world.pods().into_iter().map(|(name, (_, image))| (name, image)));
        let annotations = SETS.map(|set| world.kubernetes.get(SET, set).unwrap()["metadata"]["annotations"].clone());
        (changes, pods, world.m3.placed().join(" "), annotations)
    };
    let plain = finish(None, None);
    let killed = (1..=plain.writes).map(|write| (Some(write), None));
    for (write, seed) in killed.chain((1..=2).map(|seed| (None, Some(seed)))) {
        assert_eq!(outcome(&finish(write, seed)), outcome(&plain), "killed after {write:?}, with the seed {seed:?}");
    }
    plain.steps
}

#[test]
fn creation_goes_from_the_objects_to_the_placement_to_the_namespaces() {
    let expected = [
        "creating ConfigMap m3db-config-map-c",
        "creating Service m3dbnode-c",
        "creating Service m3coordinator-c",
        "creating StatefulSet c-rep0",
        "creating StatefulSet c-rep1",
        "creating StatefulSet c-rep2",
        "creating the placement of 3 instances",
        "creating namespace first",
    ];
    assert_eq!(converges(&World::new(ON_DISK), "green"), expected);
}

#[test]
fn a_settled_cluster_is_not_written_to() {
    let mut world = World::running(ON_DISK);
    let before = (world.kubernetes.version, world.writes);
    world.expect("green", "all 3 instances are available");
    assert_eq!((world.kubernetes.version, world.writes), before);
}

#[test]
fn growth_places_one_instance_at_a_time_and_finishes_one_group_first() {
    let mut world = World::running(ON_DISK);
    world.edit(&sized([3, 2, 1]));
    let expected = [
        "scaling StatefulSet c-rep0 to 3",
        "adding c-rep0-1 to the placement",
        "adding c-rep0-2 to the placement",
        "scaling StatefulSet c-rep1 to 2",
        "adding c-rep1-1 to the placement",
    ];
    assert_eq!(converges(&world, "green"), expected);
}

#[test]
fn a_pod_goes_only_after_its_instance() {
    let mut world = World::running(&sized([3, 2, 1]));
    world.edit(&sized([1, 1, 1]));
    let expected = [
        "removing c-rep0-1, c-rep0-2 from the placement",
        "scaling StatefulSet c-rep0 to 2",
        "scaling StatefulSet c-rep0 to 1",
        "removing c-rep1-1 from the placement",
        "scaling StatefulSet c-rep1 to 1",
    ];
    assert_eq!(converges(&world, "green"), expected);
}

#[test]
fn a_replacement_is_over_before_a_resize_begins() {
    let mut world = World::running("");
    world.kubernetes.delete("Pod", "c-rep1-0");
    world.edit(&sized([2, 1, 1]));
    let steps = converges(&world, "green");
    assert!(steps.len() == 3 && steps[0].starts_with(r#"replacing instance {"name":"c-rep1-0""#), "{steps:?}");
}

#[test]
fn a_rolling_update_takes_one_group_after_another() {
    let mut world = World::running(&sized([2, 1, 1]));
    update(&mut world, "m3:2");
    let steps = converges(&world, "green");
    let verbs = Vec::from_iter(steps.iter().map(|step| step.split(' ').next().unwrap())).join(" ");
    assert_eq!(
        verbs,
        "updating replacing replacing finishing updating replacing finishing updating replacing finishing"
    );
}

#[test]
fn a_parallel_update_restarts_so_many_pods_at_once() {
    let mut world = World::running(&format!("{}, {ON_DISK}, onDeleteUpdateStrategy: true", sized([3, 1, 1])));
    world.edit("image: 'm3:2'");
    world.annotate(SET, &SETS[..2], PARALLEL_UPDATE, "2");
    let expected = [
        "updating StatefulSet c-rep0",
        "restarting c-rep0-0, c-rep0-1 for the update",
        "restarting c-rep0-2 for the update",
        "finishing the update of StatefulSet c-rep0",
        "updating StatefulSet c-rep1",
        "restarting c-rep1-0 for the update",
        "finishing the update of StatefulSet c-rep1",
    ];
    assert_eq!(converges(&world, "green"), expected);
}

#[test]
fn a_namespace_comes_and_goes_with_the_spec() {
    let mut world = World::running(ON_DISK);
    world.edit("namespaces: [{name: 'second:1m', preset: '1m:40d'}]");
    let expected = [
        "deleting namespace first",
        "creating namespace second:1m",
        "restarting c-rep0-0 to drop namespace first",
        "restarting c-rep1-0 to drop namespace first",
        "restarting c-rep2-0 to drop namespace first",
    ];
    assert_eq!(converges(&world, "green"), expected);
    world.expect("green", "");
    assert!(!world.m3.holds("first"));
}

#[test]
fn deletion_clears_etcd_first() {
    let mut world = World::running("");
    world.kubernetes.delete(CLUSTER, "c");
    let expected = ["deleting namespace first", "deleting the placement", "letting the cluster go: etcd is cleared"];
    assert_eq!(converges(&world, ""), expected);
}

#[test]
fn everything_at_once_converges_under_any_timing() {
    let mut start = World::running(&format!("{}, {ON_DISK}", sized([2, 1, 2])));
    start.edit(&sized([1, 2, 2]));
    start.kubernetes.delete("Pod", "c-rep2-1");
    update(&mut start, "m3:2");
    for seed in 0..6 {
        let mut world = start.clone();
        world.edit(&format!("onDeleteUpdateStrategy: {}", seed % 2 == 0));
        (world.seed, world.killed_after) = (Some(seed), Some(world.writes + 1 + 4 * seed as usize));
        world.expect("green", "all 5 instances");
        assert!(world.pods().values().all(|(_, image)| image == "m3:2"), "{seed}: {:?}", world.pods());
    }
}
