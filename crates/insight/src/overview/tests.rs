use flotilla_plan::world::World;
use serde_json::{from_value, json};

use super::*;
use crate::sample::*;

fn survey(Sample { world, .. }: &Sample) -> Overview {
    let of_kind =
        |kind: &str| world.templates.iter().filter(|(id, _)| id.kind == kind).map(|(_, it)| &*it[0]).collect();
    overview(&Fleet {
        skips: &world.skips,
        clusters: world.clusters.values().collect(),
        bindings: world.bindings.values().map(|it| &**it).collect(),
        policies: world.policies.values().map(|it| &**it).collect(),
        overrides: world.overrides.values().map(|it| &**it).collect(),
        templates: [(("apps/v1", "Deployment"), Some(of_kind("Deployment"))), (("v1", "Pdo"), None)].into(),
    })
}

#[test]
fn each_trouble_is_listed_once() {
    let under = |spec: &str| Sample::new(&[WEB, &policy("main", spec)]);
    let cases = [
        (under(EAST), None),
        (
            under("placement: {clusterAffinity: {clusterNames: [north]}}"),
            Some((Trouble::Unscheduled, "no cluster fits")),
        ),
        (under("dependentOverrides: [site]"), Some((Trouble::Unscheduled, "waits for the override site"))),
        (under("schedulerName: other"), Some((Trouble::Unscheduled, "the scheduler other"))),
        (under("suspension: {dispatching: true}"), Some((Trouble::Unapplied, "east: dispatching is suspended"))),
        (
            under(EAST)
                .work(|it| it.status.manifest_statuses[0].health = flotilla_api::binding::Health::Unhealthy)
                .again(),
            Some((Trouble::Unhealthy, "east")),
        ),
        (under(EAST).then(&[&policy("main", "resourceSelectors: []")]), Some((Trouble::Released, "no policy"))),
    ];
    for (sample, expected) in cases {
        let problems = survey(&sample).problems;
        assert_eq!(Vec::from_iter(problems.iter().map(|it| it.state)), Vec::from_iter(expected.map(|it| it.0)));
        assert!(
            problems.iter().zip(expected).all(|(problem, (_, text))| problem.message.contains(text)),
            "{problems:?}"
        );
    }
}

#[test]
fn a_policy_is_idle_only_if_it_is_known_to_select_nothing() {
    let selecting = |name, selector: &str| policy(name, &format!("resourceSelectors: [{{{selector}}}]"));
    let sample = Sample::new(&[
        WEB,
        &policy("main", EAST),
        &policy("passed-over", WEST),
        &selecting("misspelt", "apiVersion: v1, kind: Pdo"),
        &selecting("unread", "apiVersion: v1, kind: Secret"),
        &own("OverridePolicy", "gone", "resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: api}]"),
        &overriding("{}"),
    ]);
    let idle = Vec::from_iter(survey(&sample).idle_policies.iter().map(|it| format!("{}: {}", it.policy, it.message)));
    assert_eq!(
        idle,
        ["OverridePolicy shop/gone: there is no Deployment api", "PropagationPolicy shop/misspelt: v1 has no kind Pdo"]
    );
}

#[test]
fn an_object_is_unselected_only_if_no_policy_has_a_claim_on_it() {
    let listed =
        |objects: &[&str]| Vec::from_iter(survey(&Sample::new(objects)).unselected.iter().map(|it| it.to_string()));
    assert_eq!(listed(&[WEB]), ["Deployment shop/web"]);
    assert_eq!(listed(&[&WEB.replace("tier: front", "karmada.io/system: 'true'")]), [""; 0]);
    for spec in [EAST, "dependentOverrides: [site]", "activationPreference: Lazy"] {
        assert_eq!(listed(&[WEB, &policy("main", spec)]), [""; 0], "{spec}");
    }
}

#[test]
fn a_duplicated_workloads_pods_are_summed() {
    let reports = [json!({"replicas": 3, "readyReplicas": 3}), json!({"replicas": 3}), json!(null)];
    let items = reports.map(|status| json!({"clusterName": "a", "status": status}));
    let binding = Binding { status: from_value(json!({"aggregatedStatus": items})).unwrap(), ..Binding::default() };
    assert_eq!(Workload::of(&binding).map(|it| (it.clusters, it.replicas, it.ready_replicas)), Some((3, 6, 3)));
    assert_eq!(Workload::of(&Binding::default()), None);
}

#[test]
fn a_cluster_shows_its_cordon_and_what_is_requested() {
    let edit = |world: &mut World| {
        let east = world.clusters.get_mut("east").unwrap();
        east.spec.taints = from_value(json!([{"key": taint::UNSCHEDULABLE, "effect": "NoSchedule"}])).unwrap();
        let sums = json!({"allocatable": {"cpu": 4}, "allocated": {"cpu": 1}, "allocating": {"cpu": "500m"}});
        east.status.resource_summary = from_value(sums).unwrap();
    };
    let east = survey(&Sample::new(&[WEB, &policy("main", EAST)]).and(edit)).clusters.remove(0);
    assert_eq!((east.ready, east.cordoned, east.taints.len(), east.objects), (true, true, 0, 1));
    assert_eq!(json!(east.capacity), json!({"cpu": {"requested": "1500m", "allocatable": "4"}}));
}
