use serde_json::json;

use super::*;
use crate::sample::*;

/// One line for each copy, and then the notes and what is not known, but for the members that were not read.
fn foresee(sample: &Sample, objects: &[&str]) -> Vec<String> {
    let (forecast, _) = forecast(&sample.world, &sample.changes(objects)).unwrap();
    let mut lines = Vec::new();
    for Outcome { object, copies, notes, .. } in &forecast.objects {
        lines.extend(copies.iter().map(|it| format!("{:?} {} on {}", it.action, object.name, it.cluster)));
        lines.extend(notes.iter().map(|note| format!("{}: {note}", object.name)));
    }
    let unknown = forecast.unknown.iter().filter(|it| !it.message.contains("cluster proxy"));
    lines.extend(unknown.map(|it| format!("? {}", it.message)));
    lines
}

#[test]
fn each_kind_of_change_is_foreseen() {
    let under = |spec: &str| Sample::new(&[WEB, SETTINGS, &policy("main", spec)]);
    let and = |placement: &str, more: &str| policy("main", &format!("{placement}, {more}"));
    let (edited, api) = (WEB.replace("web:1", "web:2"), WEB.replace("name: web", "name: api"));
    let by_name =
        format!("resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment, name: web}}], priority: 5, {WEST}");
    let (lazy, suspended) = ("activationPreference: Lazy", "suspension: {dispatching: true}");
    let away = policy("main", "resourceSelectors: [{apiVersion: v1, kind: Secret}]");
    let quota = |cpu: u32| own("FederatedResourceQuota", "team", &format!("overall: {{cpu: {cpu}}}"));
    let together = "placement: {workloadAffinity: {affinity: {groupByLabelKey: tier}}}";
    let cache = "{apiVersion: example.com/v1, kind: Cache, metadata: {name: hot}, spec: {size: 4}}";
    let caches = policy(
        "caches",
        "resourceSelectors: [{apiVersion: example.com/v1, kind: Cache}], placement: {replicaScheduling: {}}",
    );
    let scripts = "target: {apiVersion: example.com/v1, kind: Cache},
        customizations: {replicaResource: {luaScript: size}, replicaRevision: {luaScript: size}}";
    let hooks =
        "{apiVersion: config.karmada.io/v1alpha1, kind: ResourceInterpreterWebhookConfiguration, metadata: {name: c},
        webhooks: [{name: h, clientConfig: {}, interpreterContextVersions: [v1alpha1],
        rules: [{operations: ['*'], apiGroups: [example.com], apiVersions: [v1], kinds: [Cache]}]}]}";
    let assigned = |to: &str| {
        own(
            "FederatedResourceQuota",
            "q",
            &format!("overall: {{services: 1}}, staticAssignments: [{{clusterName: {to}, hard: {{services: 1}}}}]"),
        )
    };
    let occupy = |world: &mut World| {
        world.members.entry("west".into()).or_default().objects.insert(web(), Some(parse(WEB).into()));
    };
    let cases: [(&str, Sample, &[&str]); 26] = [
        ("nothing new", under(EAST), &[WEB, &policy("main", EAST)]),
        ("a new template", under(EAST), &[&api]),
        ("an unselected template", Sample::new(&[]), &[WEB]),
        ("a namespace", Sample::new(&[]), &["{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"]),
        ("an edit", under(""), &[&edited]),
        (
            "a move with its dependency",
            under(&format!("propagateDeps: true, {EAST}")),
            &[&and(WEST, "propagateDeps: true")],
        ),
        (
            "a move that preserves",
            under(&format!("preserveResourcesOnDeletion: true, {EAST}")),
            &[&policy("main", WEST)],
        ),
        ("a move onto the member's own object", under(EAST).and(occupy), &[&policy("main", WEST)]),
        ("a takeover", under(EAST).and(occupy), &[&and(WEST, "conflictResolution: Overwrite")]),
        ("a better policy", under(EAST), &[&policy("better", &by_name)]),
        ("a preempting policy", under(EAST), &[&policy("better", &format!("preemption: Always, {by_name}"))]),
        ("a release", under(EAST), &[&away]),
        ("a release to another policy", under(EAST).then(&[&policy("other", WEST)]), &[&away]),
        ("a lazy edit", under(EAST), &[&and(WEST, lazy)]),
        ("a lazy policy wakes", under(EAST).then(&[&and(WEST, lazy)]), &[&edited]),
        ("an edit under suspension", under(EAST).then(&[&and(EAST, suspended)]), &[&edited]),
        ("an edit and then a suspension", under(EAST), &[&edited, &and(EAST, suspended)]),
        ("a suspension ends", under(EAST).then(&[&and(EAST, suspended), &edited]), &[&policy("main", EAST)]),
        ("an override", under(""), &[&overriding("{labelsOverrider: [{operator: add, value: {a: b}}]}")]),
        ("a quota refuses", under(EAST).then(&[&quota(5)]), &[&api]),
        ("a quota is raised", under(EAST).then(&[&quota(5), &api]), &[&quota(6)]),
        ("an assignment moves", Sample::new(&[&assigned("east")]), &[&assigned("west")]),
        (
            "affinity",
            under(EAST).then(&[&policy(
                "main",
                &together.replace("placement: {", "placement: {clusterAffinity: {clusterNames: [east]}, "),
            )]),
            &[&policy("rest", &format!("priority: 1, {together}")), &api],
        ),
        ("a script", Sample::new(&[cache, &caches]), &[&own("ResourceInterpreterCustomization", "c", scripts)]),
        ("a webhook", Sample::new(&[]).unseen(&[hooks]), &[cache, &caches]),
        ("a tie", Sample::new(&[&policy("main", "placement: {replicaScheduling: {}}")]), &[WEB]),
    ];
    let told = cases.iter().map(|(case, sample, objects)| format!("# {case}\n{}", foresee(sample, objects).join("\n")));
    insta::assert_snapshot!(Vec::from_iter(told).join("\n\n"));
}

#[test]
fn a_secret_is_masked_with_all_that_repeats_it() {
    let secret = |value: &str| {
        let annotations = json!({merge::LAST_APPLIED: value, "tool/original": value});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db", "annotations": annotations}, "data": {"a": value}})
    };
    let sample = Sample::new(&[
        &secret("hunter1").to_string(),
        &policy("main", "resourceSelectors: [{apiVersion: v1, kind: Secret}]"),
    ]);
    let site = overriding("{plaintext: [{operator: add, path: /data/b, value: hunter3}]}");
    let (forecast, _) = forecast(&sample.world, &sample.changes(&[&secret("hunter2").to_string(), &site])).unwrap();
    assert_eq!(forecast.objects[0].copies[0].after.as_ref().unwrap()["data"], json!({"a": "*** (after)", "b": "***"}));
    assert!(!json!(forecast).to_string().contains("hunter"));
}

#[test]
fn it_tells_what_it_looked_for() {
    let sample = Sample::new(&[WEB]);
    let (_, consulted) =
        forecast(&sample.world, &sample.changes(&[&policy("main", &format!("propagateDeps: true, {PACKED}"))]))
            .unwrap();
    let patterns = Vec::from_iter(consulted.templates.iter().map(ToString::to_string));
    assert_eq!(patterns, ["ConfigMap shop/settings", "Deployment.apps shop/"]);
    assert_eq!(Vec::from_iter(consulted.room), ["east", "west"]);
    assert!(consulted.objects.iter().any(|(.., object)| *object == web()));
}
