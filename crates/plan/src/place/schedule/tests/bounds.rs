//! `perCluster`, `prefer`, and a Tenant's fence.

use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::tenant::Fence;

impl Fleet {
    fn bound(&mut self, min_replicas: Option<i32>, max_replicas: Option<i32>) -> &mut Self {
        self.spec.flotilla.per_cluster = PerCluster { min_replicas, max_replicas };
        self
    }

    fn prefer(&mut self, order: &str) -> &mut Self {
        self.spec.flotilla.prefer = from_value(json!({"label": "env", "order": order})).unwrap();
        self
    }

    fn fence(&mut self, tenants: &[&[&str]]) -> &mut Self {
        let tenant = |names| json!({"metadata": {"name": "t"}, "spec": {"namespaces": ["shop"], "clusters": {"clusterNames": names}}});
        let tenants = tenants.iter().map(|names| Arc::new(from_value(tenant(names)).unwrap()));
        self.ledger.fence = Fence::of(tenants, "shop", &Default::default());
        self
    }
}

fn anywhere(scheduling: Value) -> Value {
    json!({"replicaScheduling": scheduling})
}

#[test]
fn shares_keep_between_floor_and_ceiling() {
    let skewed = || weighted(&[("a", 8), ("b", 1), ("c", 1)]);
    for (replicas, scheduling, min, max, expected) in [
        (10, skewed(), Some(2), None, "a:6 b:2 c:2"),
        (10, skewed(), None, Some(4), "a:4 b:3 c:3"),
        (5, skewed(), Some(2), None, "a:3 b:2"),
        (1, skewed(), Some(2), None, "a:1"),
        (13, skewed(), None, Some(4), "!Unschedulable"),
        (10, aggregated(), None, Some(6), "a:6 b:4"),
        (7, aggregated(), Some(3), Some(6), "a:4 b:3"),
    ] {
        Fleet::new(replicas, anywhere(scheduling)).bound(min, max).expect(expected);
    }
}

#[test]
fn what_runs_stays_when_the_ceilings_are_too_low() {
    let mut fleet = Fleet::new(9, anywhere(even()));
    fleet.bound(None, Some(3)).expect("a:3 b:3 c:3").scale(10).expect("a:3 b:3 c:3 !Unschedulable");
    fleet.bound(None, Some(4)).scale(12).expect("a:4 b:4 c:4");
}

#[test]
fn a_preference_orders_an_open_choice_and_moves_nothing() {
    let priced = |placement| {
        let mut fleet = Fleet::new(4, placement);
        fleet.label("b", "1k").label("c", "900m");
        fleet
    };
    priced(anywhere(aggregated()))
        .prefer("Lowest")
        .expect("c:4")
        .label("b", "1m")
        .expect("c:4")
        .rebalance()
        .expect("b:4");
    priced(anywhere(aggregated())).prefer("Highest").expect("b:4");
    priced(anywhere(aggregated())).prefer("Lowest").room("c", 3).expect("b:1 c:3");
    priced(spread(&[("cluster", 1, 2)], even())).prefer("Lowest").expect("b:2 c:2");
    priced(anywhere(aggregated())).label("a", "cheap").prefer("Lowest").expect("c:4");
}

#[test]
fn only_clusters_that_every_tenant_allows_are_used() {
    let mut fleet = Fleet::new(6, anywhere(even()));
    fleet.expect("a:2 b:2 c:2").fence(&[&["a", "b"]]).expect("a:3 b:3");
    fleet.fence(&[&["a", "b"], &["b", "c"]]).expect("b:6");
    let mut barred = Fleet::new(6, on(&["c"], even()));
    assert!(barred.fence(&[&["a"]]).message().contains("Tenant t"), "{}", barred.message());
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_bounded_division_is_whole_and_within_its_bounds(
        sizes in prop::collection::vec(1..40, 1..4), min in 0..6, more in 1..12, way in 0..3_usize,
        rooms in [0..30, 0..30, 0..30], weights in [1..9_i64, 1..9_i64, 1..9_i64],
    ) {
        let ways = [weighted(&[("a", weights[0]), ("b", weights[1]), ("c", weights[2])]), dynamic(), aggregated()];
        let mut fleet = Fleet::new(0, anywhere(ways[way].clone()));
        fleet.bound(Some(min), Some(min + more)).room("a", rooms[0]).room("b", rooms[1]).room("c", rooms[2]);
        for total in sizes {
            let before = fleet.spec.clusters.clone();
            let Decision { clusters, outcome, .. } = fleet.scale(total).pass();
            if let Outcome::Placed { .. } = outcome {
                prop_assert_eq!(clusters.iter().map(|it| it.replicas).sum::<i32>(), total);
                prop_assert!(clusters.iter().all(|it| (min.min(total)..=min + more).contains(&it.replicas)), "{clusters:?}");
            } else {
                let is_possible = (1..=3).any(|count| (count * min.min(total)..=count * (min + more)).contains(&total));
                prop_assert!(way > 0 || !is_possible, "{outcome:?}");
                prop_assert_eq!(clusters, before);
            }
        }
    }
}
