//! Affinity groups, quota, component sets and stranded replicas.

use flotilla_api::binding::GracefulEvictionTask;
use flotilla_object::{Quantity, ResourceList};

use super::*;
use crate::place::quota::Budget;

/// Under a quota of `limit` pods.
pub fn pods(limit: i64, charged: i64, others: i64) -> Budget {
    let list = |pods| ResourceList::from([("pods".into(), Quantity::from_units(pods))]);
    let quota = from_value(json!({"metadata": {"name": "team"}, "spec": {"overall": list(limit)}})).unwrap();
    Budget::new(&[&quota], list(charged), list(others))
}

fn peer(clusters: &[&str]) -> Peer {
    Peer { name: "Deployment db".into(), clusters: clusters.iter().map(ToString::to_string).collect() }
}

#[test]
fn a_workload_goes_where_all_its_companions_are_and_may_leave_a_failed_cluster_first() {
    let mut fleet = Fleet::new(1, json!({}));
    fleet.ledger.companions = vec![peer(&["a", "b"]), peer(&["b", "c"]), peer(&[])];
    fleet.expect("b:1").ledger.companions = vec![peer(&["b"])];
    fleet.spec.graceful_eviction_tasks = vec![GracefulEvictionTask { from_cluster: "b".into(), ..Default::default() }];
    fleet.expect("a:1 c:1");
}

#[test]
fn a_workload_avoids_its_rivals_but_leaves_one_only_on_a_rebalance() {
    let mut fleet = Fleet::new(1, spread(&[("cluster", 1, 1)], Value::Null));
    fleet.ledger.rivals = vec![peer(&["a", "b", "c"])];
    assert!(fleet.expect("!NoClusterFit").message().contains("has Deployment db of the same anti-affinity group"));
    fleet.ledger.rivals = vec![peer(&["a"])];
    fleet.expect("b:1").ledger.rivals = vec![peer(&["a", "b"])];
    fleet.expect("b:1").rebalance().expect("c:1");
}

#[test]
fn quota_counts_every_copy_and_refuses_only_growth() {
    for (scheduling, placed, pods_used, shrunk) in
        [(Value::Null, "a:2 b:2", 4, "a:1 b:1"), (even(), "a:1 b:1", 2, "a:1")]
    {
        let mut fleet = Fleet::new(2, on(&["a", "b"], scheduling));
        fleet.ledger.budget = pods(pods_used, 0, 1);
        assert!(fleet.expect("!QuotaExceeded").message().contains("FederatedResourceQuota team"));
        fleet.ledger.budget = pods(pods_used, 0, 0);
        fleet.expect(placed).ledger.budget = pods(1, pods_used, 5);
        fleet.expect(placed).scale(3).expect(&format!("{placed} !QuotaExceeded")).scale(1).expect(shrunk);
    }
}

#[test]
fn components_go_whole_to_where_a_set_fits_and_stay() {
    let set = |placement| {
        let mut fleet = Fleet::new(0, placement);
        fleet.spec.replica_requirements = None;
        fleet.spec.components =
            from_value(json!([{"name": "head", "replicas": 1}, {"name": "work", "replicas": 3}])).unwrap();
        fleet.room("a", 0).room("b", 0).room("c", 0).clone()
    };
    set(json!({})).expect("a:0 b:0 c:0");
    let mut one = set(spread(&[("cluster", 1, 1)], Value::Null));
    assert!(one.expect("!Unschedulable").message().contains("no room for all its components"));
    one.room("b", 1).room("c", 2).expect("c:0").room("c", 0).expect("c:0").leave("c").expect("b:0");
    set(on(&["a", "b"], dynamic())).room("b", 1).expect("b:0").room("a", 5).expect("b:0").rebalance().expect("a:0 b:0");
}

#[test]
fn stranded_replicas_move_as_far_as_there_is_room_and_not_back() {
    let mut fleet = Fleet::new(8, on(&["a", "b"], dynamic()));
    fleet.expect("a:4 b:4");
    for (stuck, ready, room, shunned, expected) in [
        (4, 0, 9, "", Some(vec![8])),
        (3, 2, 9, "", Some(vec![2, 6])),
        (4, 0, 1, "", Some(vec![3, 5])),
        (1, 4, 9, "", None),
        (4, 0, 0, "", None),
        (4, 0, 9, "b", None),
    ] {
        let moved = fleet.room("b", room).relieve("a", stuck, ready, &[shunned]);
        assert_eq!(moved.map(|targets| targets.iter().map(|it| it.replicas).collect()), expected);
    }

    let (mut binding, now) = (Binding { spec: fleet.spec.clone(), ..Binding::default() }, Time::from_unix(0));
    let losses = record_relief(&mut binding, &fleet.room("b", 9).relieve("a", 3, 0, &[]).unwrap(), now);
    assert_eq!(losses, [TargetCluster::new("a", 3)]);
    assert_eq!([3599, 3600].map(|later| shunned(&binding, now.plus_seconds(later)).contains("a")), [true, false]);
}
