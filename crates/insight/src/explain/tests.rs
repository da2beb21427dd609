use std::sync::Arc;

use flotilla_api::{binding::Health, keys::condition, work::Work};
use flotilla_object::Condition;
use flotilla_plan::place::capacity::{self, NodeFacts, QuotaFacts};
use serde_json::{from_value, json};

use super::*;
use crate::sample::*;

fn tell(cases: &[(&str, Sample)]) -> String {
    let told = cases.iter().map(|(cause, Sample { world, .. })| {
        let subject = if *cause == "a dependency" { "settings" } else { "web" };
        let template = &world.templates.iter().find(|(id, _)| id.name == subject).unwrap().1[0];
        let warning = (*cause == "a refused binding").then(|| "failed calling webhook \"old.example\"".into());
        format!("# {cause}\n{}", explain(world, template, &Clues { warning, ..Clues::default() }))
    });
    Vec::from_iter(told).join("\n\n")
}

fn under(spec: &str) -> Sample {
    Sample::new(&[WEB, &policy("main", spec)])
}

fn selecting(selector: &str) -> Sample {
    under(&format!("resourceSelectors: [{{{selector}}}]"))
}

fn ailing(work: &mut Work) {
    work.status.manifest_statuses[0].health = Health::Unhealthy;
    work.status.manifest_statuses[0].status = Some(json!({"replicas": 3, "readyReplicas": 1}));
}

fn taint(world: &mut World, cluster: &str) {
    let taint = json!({"key": "outage", "effect": "NoExecute", "timeAdded": world.now});
    world.clusters.get_mut(cluster).unwrap().spec.taints.push(from_value(taint).unwrap());
}

#[test]
fn causes_in_the_claim() {
    let by_name = "resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: web}]";
    let elsewhere = policy("main", by_name).replace("name: main", "name: main, namespace: default");
    let wide = policy("wide", WEST).replace("PropagationPolicy", "ClusterPropagationPolicy");
    let told = tell(&[
        ("rivals", Sample::new(&[&wide, &policy("main", EAST), WEB, &policy("better", "priority: 9")])),
        ("no policy", selecting("apiVersion: v1, kind: Secret")),
        ("a misspelt kind", selecting("apiVersion: apps/v1, kind: Deploymnet")),
        ("a misspelt name", selecting("apiVersion: apps/v1, kind: Deployment, name: wbe")),
        ("a wrong version", selecting("apiVersion: v1, kind: Deployment")),
        (
            "other labels",
            selecting("apiVersion: apps/v1, kind: Deployment, labelSelector: {matchLabels: {tier: back}}"),
        ),
        ("a policy in another namespace", Sample::new(&[WEB, &elsewhere])),
        ("a system namespace", Sample::new(&[&WEB.replace("name: web", "name: web, namespace: kube-system")])),
        ("a lazy policy", under("activationPreference: Lazy")),
        ("a missing override", under("dependentOverrides: [site]")),
        ("a refused binding", Sample::new(&[]).unseen(&[WEB, &policy("main", EAST)])),
        ("released", under(EAST).then(&[&policy("main", "resourceSelectors: [{apiVersion: v1, kind: Secret}]")])),
        ("a dependency", under(&format!("propagateDeps: true, {EAST}")).then(&[SETTINGS])),
    ]);
    insta::assert_snapshot!(told);
}

#[test]
fn causes_in_scheduling() {
    let large = WEB.replace("replicas: 3", "replicas: 9");
    let picky = WEB.replace("containers:", "nodeSelector: {disk: ssd}, containers:");
    let members = |edit: &dyn Fn(&mut flotilla_plan::world::Member)| {
        Sample::new(&[])
            .and(|world| ["east", "west"].into_iter().for_each(|it| edit(world.members.entry(it.into()).or_default())))
    };
    let node = parse("{status: {allocatable: {pods: 9, cpu: 9}, conditions: [{type: Ready, status: 'True'}]}}");
    let nodes = Arc::new(capacity::summarize(&[&NodeFacts::of(&node)], &[], &[]).free);
    let limit = ("shop".to_owned(), QuotaFacts::of(&parse("{spec: {hard: {pods: 1}}}")));
    let quota = own("FederatedResourceQuota", "team", "overall: {cpu: 3}");
    let groups = "placement: {clusterAffinities: [{affinityName: a, clusterNames: [north]}, {affinityName: b, clusterNames: [west]}]}";
    let apart = "placement: {clusterAffinity: {clusterNames: [east]}, workloadAffinity: {antiAffinity: {groupByLabelKey: tier}}}";
    let patient = "placement: {clusterTolerations: [{key: outage, operator: Exists, tolerationSeconds: 60}]}";
    let suspend = |world: &mut World| {
        let binding = Arc::make_mut(world.bindings.get_mut(&web()).unwrap());
        binding.spec.suspension = from_value(json!({"scheduling": true})).unwrap();
    };
    let evict = |world: &mut World| {
        let task =
            json!({"fromCluster": "west", "reason": "R", "producer": "P", "message": "west has the taint outage"});
        Arc::make_mut(world.bindings.get_mut(&web()).unwrap())
            .spec
            .graceful_eviction_tasks
            .push(from_value(task).unwrap());
    };
    let told = tell(&[
        ("divided", under(PACKED)),
        ("a second group", under(groups)),
        ("no cluster fits", under("placement: {clusterAffinity: {clusterNames: [north]}}")),
        ("a taint", Sample::new(&[]).and(|world| taint(world, "east")).then(&[WEB, &policy("main", EAST)])),
        (
            "too few clusters to spread over",
            under("placement: {spreadConstraints: [{spreadByField: cluster, minGroups: 3, maxGroups: 3}]}"),
        ),
        ("a short resource", Sample::new(&[&large, &policy("main", PACKED)])),
        ("no suitable node", members(&|it| it.nodes = Some(nodes.clone())).then(&[&picky, &policy("main", PACKED)])),
        ("a member's quota", members(&|it| it.quotas = vec![limit.clone()]).then(&[WEB, &policy("main", PACKED)])),
        ("a federated quota", Sample::new(&[&quota, WEB, &policy("main", "")])),
        ("growth past a quota", under(EAST).then(&[&quota, &WEB.replace("cpu: 1", "cpu: 2")])),
        ("anti-affinity", Sample::new(&[&WEB.replace("name: web", "name: api"), &policy("main", apart), WEB])),
        ("suspended scheduling", under(EAST).and(suspend)),
        ("another scheduler", under("schedulerName: other")),
        ("a toleration runs", under(patient).and(|world| taint(world, "east"))),
        ("a failover", under(EAST).and(evict)),
        ("nowhere to fail over to", under(EAST).and(|world| taint(world, "east")).again()),
    ]);
    insta::assert_snapshot!(told);
}

#[test]
fn causes_in_delivery() {
    let refused = Condition::new(condition::APPLIED, false, "R", "exceeded quota\x1b[2J");
    let following = format!("propagateDeps: true, {EAST}");
    let told = tell(&[
        (
            "delivered",
            under(&following).then(&[SETTINGS, &overriding("{labelsOverrider: [{operator: add, value: {a: b}}]}")]),
        ),
        ("a broken override", under(EAST).then(&[&overriding("{plaintext: [{operator: remove, path: /spec/none}]}")])),
        ("a member refuses", under(EAST).work(|work| work.status.conditions = vec![refused])),
        ("an outage", under(EAST).and(|world| world.clusters.get_mut("east").unwrap().status.conditions.clear())),
        ("suspended dispatching", under(&format!("suspension: {{dispatching: true}}, {EAST}"))),
        ("a missing dependency", under(&following).work(ailing)),
        ("a dependency that does not follow", under(EAST).work(ailing)),
        ("unhealthy", under(&following).then(&[SETTINGS]).work(ailing)),
        ("a handover", under(EAST).then(&[&policy("main", &format!("suspension: {{dispatching: true}}, {WEST}"))])),
    ]);
    insta::assert_snapshot!(told);
}

#[test]
fn a_queued_eviction_and_pods_that_were_never_made_are_told() {
    let spare = "placement: {clusterAffinities: [{affinityName: a, clusterNames: [east]}, {affinityName: b, clusterNames: [west]}]}";
    let refused = |work: &mut Work| {
        let conditions = json!([{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}]);
        let counts = json!({"replicas": 1, "readyReplicas": 1, "availableReplicas": 1, "unavailableReplicas": 2, "conditions": conditions});
        work.status.manifest_statuses[0].health = Health::Unhealthy;
        work.status.manifest_statuses[0].status = Some(counts);
    };
    for (sample, expected) in [
        (under(spare).and(|world| taint(world, "east")), "Its eviction waits for its turn"),
        (under(EAST).work(refused), "1 of 3 pods ready; exceeded quota"),
    ] {
        let told = tell(&[("", sample)]);
        assert!(told.contains(expected), "{told}");
    }
}
