//! How replicas are divided, and how the shares change.

use super::*;

#[test]
fn static_weights_hold_through_scaling() {
    let mut fleet = Fleet::new(6, on(&[], weighted(&[("a", 3), ("b", 2), ("c", 1)])));
    fleet.expect("a:3 b:2 c:1").scale(12).expect("a:6 b:4 c:2").scale(1).expect("a:1");
    fleet.scale(i32::MAX).expect("a:1073741824 b:715827882 c:357913941");
    assert_eq!(fleet.estimates.get(), 0);
}

#[test]
fn weights_count_only_for_eligible_clusters() {
    Fleet::new(4, on(&[], weighted(&[("a", 1), ("c", 3)]))).expect("a:1 c:3");
    Fleet::new(4, on(&["a", "b"], weighted(&[("a", 1), ("b", 1), ("c", 8)]))).expect("a:2 b:2");
    Fleet::new(4, on(&["a", "b"], weighted(&[("c", 8)]))).expect("a:2 b:2");
    Fleet::new(4, on(&[], weighted(&[("a", 1), ("a", 3), ("b", 1)]))).expect("a:3 b:1");
}

#[test]
fn editing_weights_divides_again() {
    let mut fleet = Fleet::new(4, on(&["a", "b"], even()));
    fleet.expect("a:2 b:2").edit(on(&["b", "c"], weighted(&[("b", 1), ("c", 3)]))).expect("b:1 c:3");
    fleet.edit(on(&["b", "c"], Value::Null)).expect("b:4 c:4");
}

#[test]
fn dynamic_weights_follow_room_only_when_the_total_changes() {
    let mut fleet = Fleet::new(6, on(&["a", "b"], dynamic()));
    fleet.room("a", 200).expect("a:4 b:2").room("a", 0).expect("a:4 b:2");
    fleet.scale(3).expect("a:2 b:1").scale(5).expect("a:2 b:3").edit(on(&[], dynamic())).expect("a:2 b:3");
    fleet.scale(206).expect("a:2 b:3 !Unschedulable").scale(6).rebalance().expect("b:3 c:3");
}

#[test]
fn aggregated_uses_the_fewest_clusters() {
    let mut fleet = Fleet::new(3, on(&[], aggregated()));
    fleet.room("b", 101).expect("b:3").room("b", 2).scale(5).expect("b:5");
    fleet.room("b", 0).scale(7).expect("a:2 b:5").scale(4).expect("b:4");
    Fleet::new(4, on(&[], aggregated())).room("a", 1).room("b", 2).room("c", 2).expect("b:2 c:2");
    Fleet::new(3, on(&["b", "c"], even())).expect("b:2 c:1").edit(on(&[], aggregated())).expect("b:3");
}

#[test]
fn overflow_fills_in_order_and_drains_in_reverse() {
    let overflow =
        json!([{"affinityName": "rented", "clusterNames": ["c"]}, {"affinityName": "costly", "clusterNames": ["a"]}]);
    let term = json!({"affinityName": "own", "clusterNames": ["b"], "overflowAffinities": overflow});
    for scheduling in [dynamic(), aggregated()] {
        let placement = json!({"clusterAffinities": [term], "replicaScheduling": scheduling});
        let mut fleet = Fleet::new(5, placement.clone());
        fleet.room("b", 2).room("c", 2).expect("a:1 b:2 c:2 @own").scale(3).expect("b:2 c:1 @own");
        fleet.rebalance().expect("b:3 @own");
        Fleet::new(0, placement.clone()).expect("b:0 @own");
        let mut config_map = Fleet::new(0, placement);
        config_map.spec.replica_requirements = None;
        config_map.expect("b:0 @own");
    }
}

#[test]
fn zero_replicas_keep_the_objects() {
    for scheduling in [even(), dynamic()] {
        let mut fleet = Fleet::new(2, on(&[], scheduling.clone()));
        fleet.expect("a:1 b:1").scale(0).expect("a:0 b:0").scale(3).expect("a:1 b:1 c:1");
        fleet.scale(0).edit(on(&["c"], scheduling.clone())).expect("c:0").leave("c").expect("!NoClusterFit");
        Fleet::new(0, on(&["a", "c"], scheduling))
            .room("a", 0)
            .expect("a:0 c:0")
            .scale(1)
            .room("a", 1000)
            .expect("a:1");
    }
}

#[test]
fn divided_replicas_stay_through_cluster_changes() {
    let mut fleet = Fleet::new(4, on_prod(even()));
    fleet.label("a", "prod").label("b", "prod").expect("a:2 b:2");
    fleet.label("c", "prod").label("a", "test").expect("a:2 b:2");
    // The cluster that no longer matches gains nothing, and is the first to lose.
    fleet.scale(8).expect("a:2 b:3 c:3").scale(7).expect("a:1 b:3 c:3").scale(4).expect("b:2 c:2");
}

#[test]
fn replicas_of_a_lost_cluster_are_placed_again() {
    for scheduling in [even(), dynamic()] {
        let mut fleet = Fleet::new(6, on(&[], scheduling.clone()));
        fleet.expect("a:2 b:2 c:2").leave("a").expect("b:3 c:3");
        fleet.with("b", |cluster| cluster.metadata.deletion_timestamp = Some(Time::default())).expect("c:6");

        let mut fleet = Fleet::new(6, on(&[], scheduling));
        fleet.expect("a:2 b:2 c:2").spec.graceful_eviction_tasks = vec![Default::default()];
        fleet.spec.graceful_eviction_tasks[0].from_cluster = "c".into();
        fleet.expect("a:3 b:3");
    }
}

#[test]
fn a_cluster_out_of_reach_keeps_its_share_and_gains_only_as_a_last_resort() {
    for scheduling in [even(), dynamic()] {
        let mut fleet = Fleet::new(4, on(&["a", "b"], scheduling.clone()));
        fleet.expect("a:2 b:2").ready("b", false).taint("b", true).scale(8).expect("a:6 b:2");
        fleet.rebalance().expect("a:6 b:2").leave("a").expect("b:8");
    }
    let mut fleet = Fleet::new(2, groups(&[("main", &["a"]), ("spare", &["b"])], dynamic()));
    fleet.expect("a:2 @main").ready("a", false).room("a", 0).scale(3).expect("a:2 !Unschedulable");
}

#[test]
fn a_failing_edit_keeps_the_copies_and_follows_the_count() {
    let mut fleet = Fleet::new(2, on(&["a", "b"], Value::Null));
    fleet.expect("a:2 b:2").edit(on(&["x"], even())).expect("a:2 b:2 !NoClusterFit");
    fleet.scale(5).expect("a:5 b:5 !NoClusterFit").leave("a").expect("b:5 !NoClusterFit");

    let mut fleet = Fleet::new(4, on(&["a", "b"], even()));
    fleet.expect("a:2 b:2").edit(on(&["x"], Value::Null)).scale(6).expect("a:2 b:2 !NoClusterFit");
    fleet.scale(2).expect("a:1 b:1 !NoClusterFit").scale(0).expect("a:0 b:0 !NoClusterFit");
}

#[test]
fn divided_replicas_reach_the_minimum_of_groups() {
    for scheduling in [weighted(&[("a", 99), ("b", 50), ("c", 1)]), dynamic(), aggregated()] {
        let mut fleet = Fleet::new(1, spread(&[("region", 2, 0)], scheduling));
        fleet.region("a", "eu").region("b", "eu").region("c", "us").room("b", 50).room("c", 1);
        fleet.expect("a:1").scale(2).expect("a:1 c:1").rebalance().expect("a:1 c:1");
        fleet.room("c", 0).scale(20).pass();
        fleet.scale(2).expect("a:1 c:1");
    }
    let mut fleet = Fleet::new(4, on(&[], aggregated()));
    fleet.expect("a:4").edit(spread(&[("cluster", 2, 2)], aggregated())).expect("a:3 b:1");
}

#[test]
fn a_maximum_of_clusters_is_spent_on_those_with_room() {
    let mut fleet = Fleet::new(5, spread(&[("cluster", 1, 1)], dynamic()));
    fleet.room("a", 4).room("b", 5).room("c", 1).expect("b:5");
    fleet.room("b", 0).room("a", 9).scale(6).expect("b:5 !Unschedulable").rebalance().expect("a:6");
}
