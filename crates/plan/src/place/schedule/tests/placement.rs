//! Which clusters are chosen, and what is said when none is.

use super::*;

#[test]
fn duplicates_follow_cluster_changes() {
    let mut fleet = Fleet::new(2, on_prod(Value::Null));
    fleet.expect("!NoClusterFit").label("a", "prod").expect("a:2").label("b", "prod").expect("a:2 b:2");
    fleet.label("a", "test").scale(3).expect("b:3").label("b", "test").expect("b:3 !NoClusterFit");
    assert_eq!(fleet.estimates.get(), 0);
}

#[test]
fn taints_and_missing_apis_keep_out_only_newcomers() {
    let mut fleet = Fleet::new(1, json!({}));
    fleet.taint("a", true).with("b", |cluster| cluster.status.api_enablements.clear()).expect("c:1");
    fleet.taint("c", true).with("c", |cluster| cluster.status.api_enablements.clear()).expect("c:1");
    fleet.edit(json!({"clusterTolerations": [{"key": "repair", "operator": "Exists"}]})).expect("a:1 c:1");
}

#[test]
fn duplicates_start_where_there_is_room_and_do_not_hop() {
    let mut fleet = Fleet::new(1, spread(&[("cluster", 2, 2)], Value::Null));
    fleet.room("a", 1).expect("b:1 c:1").estimates.set(0);
    fleet.room("a", 999).room("b", 0).ready("c", false).expect("b:1 c:1");
    assert_eq!(fleet.estimates.get(), 0);
    fleet.rebalance().expect("a:1 c:1");
}

#[test]
fn every_axis_is_enforced() {
    type Setter = fn(&mut Cluster, &str);
    let setters: [(_, Setter); 4] = [
        ("region", |cluster, value| cluster.spec.region = value.into()),
        ("provider", |cluster, value| cluster.spec.provider = value.into()),
        ("zone", |cluster, value| cluster.spec.zones = vec![value.into()]),
        ("env", |cluster, value| drop(cluster.metadata.labels.insert("env".into(), value.into()))),
    ];
    for (axis, set) in setters {
        let fleet = |bounds: &[_], scheduling| {
            let mut fleet = Fleet::new(2, spread(bounds, scheduling));
            fleet.join("0").with("a", |it| set(it, "x")).with("b", |it| set(it, "x")).with("c", |it| set(it, "y"));
            fleet
        };
        fleet(&[(axis, 2, 2), ("cluster", 2, 2)], Value::Null).expect("a:2 c:2");
        fleet(&[(axis, 2, 2), ("cluster", 2, 2)], even()).expect("a:1 c:1");
        fleet(&[(axis, 1, 1)], Value::Null).expect("a:2 b:2");
        fleet(&[(axis, 1, 0)], Value::Null).expect("a:2 b:2 c:2");
        fleet(&[(axis, 3, 3)], Value::Null).expect("!NoClusterFit");
        fleet(&[(axis, 2, 2)], dynamic()).room("c", 0).expect("!Unschedulable");
    }
}

#[test]
fn a_cluster_in_several_zones_counts_once_toward_the_maximum() {
    let mut fleet = Fleet::new(1, spread(&[("zone", 2, 2), ("cluster", 2, 2)], Value::Null));
    for name in ["a", "b"] {
        fleet.with(name, |cluster| cluster.spec.zones = (1..4).map(|n| format!("{name}{n}")).collect());
    }
    fleet.expect("a:1 b:1");
}

#[test]
fn the_group_in_use_is_kept_until_it_fails_or_a_rebalance() {
    for scheduling in [Value::Null, even(), dynamic()] {
        let placement = |spare| groups(&[("gone", &["x"]), ("main", &["a"]), ("spare", &[spare])], scheduling.clone());
        let mut fleet = Fleet::new(1, placement("b"));
        fleet
            .taint("a", true)
            .expect("b:1 @spare")
            .taint("a", false)
            .expect("b:1 @spare")
            .scale(2)
            .expect("b:2 @spare");
        fleet.edit(placement("c")).expect("c:2 @spare").rebalance().expect("a:2 @main");
        fleet.leave("a").expect("c:2 @spare").join("a").leave("c").expect("a:2 @main");
    }
    let mut fleet = Fleet::new(2, groups(&[("main", &["a"]), ("spare", &["b"])], dynamic()));
    fleet.expect("a:2 @main").room("a", 0).scale(3).expect("b:3 @spare");
}

#[test]
fn editing_another_group_moves_nothing() {
    let mut fleet = Fleet::new(2, groups(&[("main", &["a", "b"]), ("spare", &["x"])], even()));
    fleet.taint("a", true).expect("b:2 @main").taint("a", false);
    fleet.edit(groups(&[("new", &["c"]), ("main", &["a", "b"])], even())).expect("b:2 @main");
}

#[test]
fn a_stale_group_name_moves_nothing() {
    for scheduling in [Value::Null, even()] {
        for stale in ["", "main", "last", "renamed"] {
            let mut fleet =
                Fleet::new(1, groups(&[("main", &["a"]), ("spare", &["b"]), ("last", &["c"])], scheduling.clone()));
            fleet.taint("a", true).expect("b:1 @spare").taint("a", false).group = stale.into();
            fleet.expect("b:1 @spare");
        }
    }
}

#[test]
fn duplicates_follow_labels_within_their_group() {
    let main = json!({"affinityName": "main", "labelSelector": {"matchLabels": {"env": "prod"}}});
    let mut fleet = Fleet::new(1, json!({"clusterAffinities": [main, {"affinityName": "any"}]}));
    fleet.label("a", "prod").expect("a:1 @main").label("a", "test").label("b", "prod").expect("b:1 @main");
}

#[test]
fn a_binding_without_a_placement_goes_nowhere() {
    let mut fleet = Fleet::new(1, json!({}));
    fleet.spec.placement = None;
    fleet.expect("!NoClusterFit");
}

#[test]
fn messages_say_why_for_each_cluster_and_leave_out_estimates() {
    let mut fleet = Fleet::new(9, groups(&[("main", &["a"]), ("spare", &["b", "c"])], dynamic()));
    let message = fleet.taint("a", true).room("b", 1).room("c", 2).message();
    assert_eq!(
        message,
        "group main: no cluster fits (a: taint repair:NoSchedule is not tolerated; b, c: not in clusterNames). \
         group spare: not enough room for 9 replicas in b, c (a: not in clusterNames)"
    );
    assert_eq!(fleet.room("b", 0).room("c", 3).message(), message);
    assert_eq!(
        fleet.edit(spread(&[("region", 2, 2)], even())).region("b", "eu").message(),
        "spreading by region needs 2 groups and finds 1 among b (a, c: no region to spread by)"
    );
}

fn thousand_clusters(replicas: i32, placement: Value) -> Fleet {
    let mut fleet = Fleet::new(replicas, placement);
    fleet.clusters.clear();
    for n in 0..1000 {
        let name = format!("m{n:03}");
        fleet
            .join(&name)
            .region(&name, &format!("r{}", n / 25))
            .label(&name, &format!("e{}", n % 7))
            .room(&name, n % 97);
        fleet.with(&name, |cluster| cluster.spec.provider = if n == 999 { "rare" } else { "usual" }.into());
    }
    fleet
}

#[test]
fn a_large_fleet_is_searched_within_the_budget() {
    let bounds = [("region", 3, 3), ("provider", 2, 2), ("env", 4, 4), ("cluster", 4, 4)];
    let chosen = thousand_clusters(300, spread(&bounds, dynamic())).pass().clusters;
    assert_eq!((chosen.len(), chosen[3].name.as_str()), (4, "m999"));
    let wide = thousand_clusters(1, spread(&[("region", 40, 40), ("cluster", 40, 40)], Value::Null)).pass().clusters;
    assert_eq!(wide.len(), 40);
    // Four clusters could hold this many, but not if the small one of the rare provider is among them.
    let outcome = thousand_clusters(380, spread(&bounds, dynamic())).decide().outcome;
    assert!(matches!(outcome, Outcome::Failed { reason: "Unschedulable", .. }), "{outcome:?}");
}

#[test]
fn a_message_is_bounded() {
    let mut fleet = thousand_clusters(1, on(&["x"], Value::Null));
    assert_eq!(fleet.message(), "no cluster fits (m000, m001, m002, m003, m004 and 995 more: not in clusterNames)");
    for cluster in &mut fleet.edit(json!({})).clusters {
        let key = format!("é{}", cluster.metadata.name);
        cluster.spec.taints = vec![Taint { key, effect: Taint::NO_EXECUTE.into(), ..Taint::default() }];
    }
    assert!(fleet.message().len() <= 2000);
}
