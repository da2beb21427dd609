//! What a drain may take.

use super::world::{BUDGET, World, parse};
use super::{ON_DISK, sized};

fn spare(world: &World) -> Option<i64> {
    world.kubernetes.get(&BUDGET.kind, "m3dbnode-c")?["spec"]["maxUnavailable"].as_i64()
}

#[test]
fn an_eviction_may_take_one_pod_while_every_replica_has_its_data() {
    let mut world = World::running(ON_DISK);
    assert_eq!(spare(&world), Some(1));
    let grow = |world: &mut World| world.edit(&sized([2, 1, 1]));
    let lose_a_volume = |world: &mut World| world.lose(&["c-rep1-0"], true);
    for disturb in [&grow as &dyn Fn(&mut World), &lose_a_volume] {
        world.m3.is_paused = true;
        disturb(&mut world);
        world.expect("yellow", "moving");
        assert_eq!(spare(&world), Some(0));
        world.m3.is_paused = false;
        world.expect("green", "");
        assert_eq!(spare(&world), Some(1));
    }
    let two = "replicationFactor: 2, isolationGroups: [{name: a, numInstances: 1}, {name: b, numInstances: 1}]";
    assert_eq!(spare(&World::running(two)), Some(0));
}

#[test]
fn a_users_own_budget_stands_alone() {
    let mut world = World::running("");
    let selecting = |label: &str| parse(&format!("{{spec: {{selector: {{matchLabels: {{{label}}}}}}}}}"));
    for (label, expected) in [("app: other", Some(1)), ("app: null, operator.m3db.io/cluster: c", None)] {
        world.kubernetes.patch(&BUDGET.kind, "theirs", &selecting(label));
        world.expect("green", "");
        assert_eq!(spare(&world), expected);
    }
    world.kubernetes.remove(&BUDGET.kind, "theirs");
    world.expect("green", "");
    assert_eq!(spare(&world), Some(1));
}
