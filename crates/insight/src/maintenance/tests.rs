use std::collections::BTreeSet;

use flotilla_api::names::Identity;
use flotilla_plan::{place::drain as taints, report::verdict, world::World};

use super::*;
use crate::sample::*;

const HALVES: &str =
    "placement: {replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}}";
const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {}}";

fn standings(sample: &Sample, leave_data: bool) -> Vec<String> {
    let (drain, _) = drain(&sample.world, "east", leave_data).unwrap();
    let told = |standing: &Standing| match standing {
        Standing::Leaving(_) => "leaves".to_owned(),
        Standing::Running(why) => format!("runs: {why}"),
        Standing::Staying(why) => format!("stays: {why}"),
    };
    drain.objects.iter().map(|(id, standing)| format!("{} {}", id.name, told(standing))).collect()
}

fn drained(sample: Sample) -> Sample {
    let taint = |world: &mut World| {
        world.clusters.get_mut("east").unwrap().spec.taints = taints::drained(&[], false);
    };
    sample.and(taint).restart()
}

fn database() -> String {
    WEB.replace("{containers:", "{volumes: [{name: d, persistentVolumeClaim: {claimName: data}}], containers:")
}

#[test]
fn a_drain_takes_off_a_workload_and_what_it_uses() {
    let shared = own("PropagationPolicy", "config", "resourceSelectors: [{apiVersion: v1, kind: ConfigMap}]");
    let sample = Sample::new(&[WEB, SETTINGS, &shared, &policy("main", HALVES)]);
    assert_eq!(standings(&sample, false), ["settings leaves", "web leaves"]);
    let sample = drained(sample);
    assert_eq!(verdict::placement(&sample.world.bindings[&web()]), "west:3");
    assert_eq!(standings(&sample, false), [""; 0]);
}

#[test]
fn a_drain_names_what_stays_and_why() {
    let shared = own("PropagationPolicy", "config", "resourceSelectors: [{apiVersion: v1, kind: ConfigMap}]");
    let tolerant = "placement: {clusterTolerations: [{operator: Exists}]}";
    let pinned = format!("propagateDeps: true, {EAST}");
    for (objects, expected) in [
        (vec![WEB, SETTINGS, &policy("main", &pinned)], ["shop/web needs it", "nowhere to go"]),
        (vec![WEB, SETTINGS, &shared, &policy("main", tolerant)], ["which may use it, has left", "tolerates"]),
        (vec![&database(), CLAIM, &policy("main", "propagateDeps: true")], ["web needs it", "--leave-data"]),
    ] {
        let found = standings(&Sample::new(&objects), false);
        assert!(found[0].contains(" stays: ") && found[0].contains(expected[0]), "{found:?}");
        assert!(found[1].starts_with("web runs: ") && found[1].contains(expected[1]), "{found:?}");
    }
}

#[test]
fn what_waits_for_a_replacement_is_still_leaving_and_so_is_what_it_uses() {
    let shared = own("PropagationPolicy", "config", "resourceSelectors: [{apiVersion: v1, kind: ConfigMap}]");
    for (settings, follows) in [(&*shared, false), (SETTINGS, true)] {
        let main = policy("main", &format!("propagateDeps: {follows}, {HALVES}"));
        let away = |world: &mut World| world.clusters.get_mut("west").unwrap().spec.taints = taints::cordoned(&[]);
        let sample = Sample::new(&[]).and(away).then(&[WEB, SETTINGS, settings, &main]);
        let suspended =
            main.replace("propagateDeps", "suspension: {dispatchingOnClusters: {clusterNames: [west]}}, propagateDeps");
        let sample =
            sample.and(|world| world.clusters.get_mut("west").unwrap().spec.taints.clear()).then(&[&suspended]);
        assert_eq!(standings(&drained(sample), false), ["settings leaves", "web leaves"]);
    }
}

#[test]
fn a_drain_that_may_leave_data_moves_the_workload_and_keeps_the_claim() {
    let sample = Sample::new(&[&database(), CLAIM, &policy("main", &format!("propagateDeps: true, {HALVES}"))]);
    assert_eq!(standings(&sample, true), ["data leaves", "web leaves"]);
    let (Drain { forecast, .. }, _) = drain(&sample.world, "east", true).unwrap();
    let claim = forecast.objects.iter().find(|it| it.object.name == "data").unwrap();
    assert_eq!(Vec::from_iter(claim.copies.iter().map(|it| it.action)), [crate::forecast::Action::Leave]);
}

#[test]
fn only_what_the_drain_moved_comes_back() {
    let late = WEB.replace("name: web", "name: late");
    let sample = drained(Sample::new(&[WEB, &policy("main", HALVES)])).then(&[&late]);
    let moved = |sample: &Sample, choice| {
        let (Rebalance { due, forecast, .. }, _) = rebalance(&sample.world, &choice).unwrap();
        assert!(
            forecast.objects.iter().all(|it| it.placement.after.as_ref().unwrap().contains("east")),
            "{forecast:?}"
        );
        Vec::from_iter(due.iter().map(|it| it.spec.resource.name.clone()))
    };
    assert_eq!(moved(&sample, Choice::Drained(BTreeSet::from(["east".into()]))), ["web"]);
    assert_eq!(moved(&sample, Choice::All), [""; 0]);
    let open = sample.and(|world| world.clusters.get_mut("east").unwrap().spec.taints.clear());
    assert_eq!(moved(&open, Choice::All), ["late", "web"]);
}

#[test]
fn a_workload_with_data_is_rebalanced_only_by_name() {
    let sample = Sample::new(&[&database(), CLAIM, &policy("main", &format!("propagateDeps: true, {HALVES}"))]);
    let spared = |choice| Vec::from_iter(rebalance(&sample.world, &choice).unwrap().0.spared.into_keys());
    let claim = Identity::new("v1", "PersistentVolumeClaim", "shop", "data");
    assert_eq!([spared(Choice::All), spared(Choice::One(web()))], [vec![web()], vec![]]);
    assert_eq!(spared(Choice::One(claim.clone())), [claim]);
}
