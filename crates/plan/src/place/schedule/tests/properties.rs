//! Rules that hold for any fleet, placement and history.

use std::collections::BTreeSet;

use proptest::prelude::{Just, any, prop, prop_assert, prop_assert_eq, prop_oneof, proptest};
use proptest::strategy::Strategy as Generator;

use super::*;

const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const AXES: [&str; 4] = ["cluster", "region", "provider", "env"];

type Bounds = Vec<(&'static str, usize, usize)>;

fn bounds() -> impl Generator<Value = Bounds> {
    let bound = prop::option::weighted(0.4, (1..4usize, prop::option::of(0..2usize)));
    prop::array::uniform4(bound).prop_map(|bounds| {
        let given = AXES.into_iter().zip(bounds).filter_map(|(axis, bound)| Some((axis, bound?)));
        given.map(|(axis, (min, more))| (axis, min, more.map_or(0, |more| min + more))).collect()
    })
}

fn schedulings() -> impl Generator<Value = Value> {
    let weights =
        prop::array::uniform6(1..9i64).prop_map(|weights| weighted(&Vec::from_iter(NAMES.into_iter().zip(weights))));
    prop_oneof![Just(Value::Null), Just(even()), weights, Just(dynamic()), Just(aggregated())]
}

fn placements() -> impl Generator<Value = Value> {
    let names = || prop::sample::subsequence(NAMES.to_vec(), 1..6);
    (bounds(), schedulings(), names(), names(), 0..4).prop_map(|(bounds, scheduling, first, second, shape)| {
        let mut placement = spread(&bounds, scheduling);
        let (first, second) =
            (json!({"affinityName": "1", "clusterNames": first}), json!({"affinityName": "2", "clusterNames": second}));
        match shape {
            0 => {}
            1 => placement["clusterAffinity"] = on_prod(Value::Null)["clusterAffinity"].clone(),
            2 => placement["clusterAffinities"] = json!([first, second]),
            _ => {
                placement["clusterAffinities"] = json!([first]);
                placement["clusterAffinities"][0]["overflowAffinities"] = json!([second]);
            }
        }
        placement
    })
}

fn fleets() -> impl Generator<Value = Fleet> {
    let cluster = ("[xyz]", "[xyz]", "(prod|prod|test|dev)", 0..9);
    (prop::array::uniform6(cluster), "[0-9]", 0..16).prop_map(|(clusters, uid, replicas)| {
        let mut fleet = Fleet::new(replicas, json!({}));
        fleet.join("d").join("e").join("f").spec.resource.uid = uid;
        for (name, (region, provider, env, room)) in NAMES.into_iter().zip(clusters) {
            fleet.region(name, &region).label(name, &env).room(name, room).with(name, |it| it.spec.provider = provider);
        }
        fleet
    })
}

#[derive(Clone, Debug)]
enum Event {
    Scale(i32),
    Edit(Value),
    Rebalance,
    Delete(&'static str),
    Room(&'static str, i32),
    Ready(&'static str, bool),
    Taint(&'static str, bool),
    Label(&'static str, String),
}

fn events() -> impl Generator<Value = Event> {
    let name = || prop::sample::select(NAMES.to_vec());
    prop_oneof![
        5 => (0..16).prop_map(Event::Scale),
        2 => placements().prop_map(Event::Edit),
        1 => Just(Event::Rebalance),
        1 => name().prop_map(Event::Delete),
        1 => (name(), 0..9).prop_map(|(name, room)| Event::Room(name, room)),
        1 => (name(), any::<bool>()).prop_map(|(name, ready)| Event::Ready(name, ready)),
        1 => (name(), any::<bool>()).prop_map(|(name, tainted)| Event::Taint(name, tainted)),
        1 => (name(), "(prod|test)").prop_map(|(name, env)| Event::Label(name, env)),
    ]
}

fn share(clusters: &[TargetCluster], name: &str) -> i32 {
    clusters.iter().find(|target| target.name == name).map_or(0, |target| target.replicas)
}

fn span(fleet: &Fleet, axis: &str, chosen: impl Fn(&str) -> bool) -> usize {
    let groups = fleet.clusters.iter().filter(|it| chosen(&it.metadata.name)).map(|it| match axis {
        "cluster" => &it.metadata.name,
        "region" => &it.spec.region,
        "provider" => &it.spec.provider,
        _ => &it.metadata.labels["env"],
    });
    groups.collect::<BTreeSet<_>>().len()
}

proptest! {
    #![proptest_config(seeded(400))]

    /// `pass` adds that scheduling a result again changes nothing.
    #[test]
    fn any_history_keeps_the_rules(mut fleet in fleets(), placement in placements(), events in prop::collection::vec(events(), 1..10)) {
        let mut before = fleet.edit(placement).pass();
        for event in events {
            let (total, group) = (fleet.spec.replicas, fleet.group.clone());
            match event.clone() {
                Event::Scale(replicas) => fleet.scale(replicas),
                Event::Edit(placement) => fleet.edit(placement),
                Event::Rebalance => fleet.rebalance(),
                Event::Delete(name) => fleet.with(name, |it| it.metadata.deletion_timestamp = Some(Time::default())),
                Event::Room(name, room) => fleet.room(name, room),
                Event::Ready(name, ready) => fleet.ready(name, ready),
                Event::Taint(name, tainted) => fleet.taint(name, tainted),
                Event::Label(name, env) => fleet.label(name, &env),
            };
            let mut reordered = fleet.clone();
            reordered.clusters.reverse();
            reordered.spec.clusters.reverse();
            let after = fleet.pass();
            prop_assert_eq!(&reordered.decide(), &after);

            let strategy = after.report.strategy;
            let [was_placed, is_placed] = [&before, &after].map(|it| matches!(it.outcome, Outcome::Placed { .. }));
            let changes = NAMES.map(|name| share(&after.clusters, name) - share(&before.clusters, name));
            if is_placed && strategy.divides() {
                prop_assert_eq!(after.clusters.iter().map(|it| it.replicas).sum::<i32>(), fleet.spec.replicas);
            }
            match event {
                _ if !was_placed => {}
                Event::Scale(replicas) if replicas < total => prop_assert!(is_placed && changes.iter().all(|&change| change <= 0)),
                Event::Scale(_) if fleet.group == group => {
                    prop_assert!(changes.iter().all(|&change| change >= 0));
                    prop_assert!(!strategy.needs_room() || NAMES.iter().zip(changes).all(|(&name, change)| change <= fleet.room[name]));
                }
                Event::Room(..) | Event::Ready(..) => prop_assert_eq!(&after.clusters, &before.clusters),
                Event::Taint(..) | Event::Label(..) if strategy.divides() => prop_assert_eq!(&after.clusters, &before.clusters),
                _ => {}
            }
            before = after;
        }
    }

    /// Workloads of one group and one quota are scaled in any order, each against the ledger of the others.
    #[test]
    fn no_order_of_changes_breaks_a_group_or_a_quota(
        fleet in fleets(),
        placements in prop::array::uniform3(placements()),
        apart in any::<bool>(),
        limit in 0..40i64,
        changes in prop::collection::vec((0..3usize, 0..12), 1..12),
    ) {
        let mut workloads = placements.map(|placement| fleet.clone().edit(placement).clone());
        // What runs: a workload that the quota refuses keeps its Works as they were.
        let mut running = [0; 3];
        for (index, replicas) in changes {
            let mut others = workloads.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, it)| {
                Peer { name: "other".into(), clusters: it.spec.clusters.iter().map(|it| it.name.clone()).collect() }
            }).collect::<Vec<_>>();
            others.retain(|peer| !peer.clusters.is_empty());
            let budget = ledger::pods(limit, running[index], running.iter().sum::<i64>() - running[index]);
            let workload = &mut workloads[index];
            let before = workload.spec.clusters.clone();
            let (companions, rivals) = if apart { (Vec::new(), others.clone()) } else { (others.clone(), Vec::new()) };
            workload.ledger = Ledger { companions, rivals, budget, ..Ledger::default() };
            let mut reordered = workload.scale(replicas).clone();
            reordered.ledger.companions.reverse();
            reordered.ledger.rivals.reverse();
            let after = workload.decide();
            prop_assert_eq!(&reordered.decide(), &after);

            let cost = quota::cost(&workload.spec, &after.clusters);
            if workload.ledger.budget.refusal(&cost).is_none() {
                running[index] = cost.get("pods").map_or(0, |pods| pods.units());
                workload.pass();
            } else {
                prop_assert_eq!(&after.clusters, &before);
            }
            prop_assert!(running.iter().sum::<i64>() <= limit);
            for added in after.clusters.iter().filter(|it| before.iter().all(|old| old.name != it.name)) {
                prop_assert!(others.iter().all(|peer| peer.clusters.contains(&added.name) != apart));
            }
        }
    }

    #[test]
    fn relief_keeps_the_total_and_takes_only_what_is_stranded(mut fleet in fleets(), placement in placements(), stuck in 1..6, ready in 0..4) {
        let before = fleet.edit(placement).pass();
        let is_movable = before.report.strategy.needs_room() && matches!(before.outcome, Outcome::Placed { .. });
        let from = before.clusters.first().filter(|_| is_movable);
        if let Some((from, after)) = from.and_then(|from| Some((from, fleet.relieve(&from.name, stuck, ready, &["f"])?))) {
            prop_assert_eq!(after.iter().map(|it| it.replicas).sum::<i32>(), fleet.spec.replicas);
            for name in NAMES {
                let (old, new) = (share(&before.clusters, name), share(&after, name));
                let most = if name == "f" { old } else { old + fleet.room[name] };
                let allowed = if name == from.name { ready.max(old - stuck)..=old - 1 } else { old..=most };
                prop_assert!(allowed.contains(&new), "{name}: {old} to {new}");
            }
            fleet.spec.clusters.clone_from(&after);
            prop_assert_eq!(fleet.pass().clusters, after);
        }
    }

    #[test]
    fn spread_is_met_whenever_some_set_of_clusters_meets_it(mut fleet in fleets(), bounds in bounds(), scheduling in schedulings(), total in 6..20) {
        let decision = fleet.edit(spread(&bounds, scheduling)).scale(total).pass();
        let meets = |chosen: &dyn Fn(&str) -> bool| {
            let rooms: Vec<_> = NAMES.into_iter().filter(|name| chosen(name)).map(|name| fleet.room[name]).collect();
            let fits = !decision.report.strategy.needs_room() || !rooms.contains(&0) && rooms.iter().sum::<i32>() >= total;
            fits && bounds.iter().all(|&(axis, min, max)| (min..=if max == 0 { 6 } else { max }).contains(&span(&fleet, axis, chosen)))
        };
        let possible = (1..64).any(|set| meets(&|name| set >> NAMES.iter().position(|it| *it == name).unwrap() & 1 == 1));
        prop_assert_eq!(matches!(decision.outcome, Outcome::Placed { .. }), possible);
        prop_assert!(!possible || meets(&|name| share(&decision.clusters, name) > 0), "{:?}", decision.clusters);
    }
}
