use flotilla_api::{
    agent::{self, BOUND_TOKEN_GROUP, GROUP},
    cluster::Cluster,
};
use flotilla_object::yaml;
use serde_json::{Value, json};

use super::{
    approval::{Grant, Request, decide},
    refusal,
};

const EAST: &str = "system:karmada:agent:east:1";

fn patched(object: &Value, patch: &str) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &yaml::documents(patch.as_bytes()).unwrap().remove(0));
    object
}

#[test]
fn an_agent_describes_its_cluster_and_changes_nothing_else() {
    let old = json!({"metadata": {"name": "east", "uid": "1"}, "spec": {"syncMode": "Pull", "id": "e", "taints": [1]}});
    for (patch, reason) in [
        ("spec: {apiEndpoint: 'https://e', region: r, secretRef: {namespace: karmada-cluster, name: east.agent}}", ""),
        ("metadata: {annotations: {flotilla.io/delete-workloads: 'true'}}", ""),
        ("metadata: {annotations: {flotilla.io/account-suffix: 0123abcd}}", ""),
        ("spec: {secretRef: {namespace: karmada-cluster, name: west}}", "only for the Secret"),
        ("spec: {impersonatorSecretRef: {namespace: other, name: east.impersonator}}", "only for the Secret"),
        ("spec: {syncMode: Push}", "spec.syncMode"),
        ("spec: {id: w}", "spec.id"),
        ("spec: {taints: null}", "spec.taints"),
        ("metadata: {labels: {tier: secret}}", "labels"),
        ("metadata: {annotations: {flotilla.io/agent-user: x}}", "annotations"),
        ("metadata: {finalizers: [mine]}", "finalizers"),
        ("metadata: {name: west}", "not the agent of west"),
    ] {
        let new = patched(&old, patch);
        let refused = refusal(EAST, "Cluster", &new, Some(&old)).unwrap_or_default();
        assert!(refused.contains(reason) && refused.is_empty() == reason.is_empty(), "{patch}: {refused}");
        assert_eq!(refusal("admin", "Cluster", &new, Some(&old)), None);
    }
    for given in ["spec: {secretRef: {namespace: a, name: b}}", "spec: {proxyHeader: {key: k}}"] {
        let old = patched(&old, given);
        assert_eq!(refusal(EAST, "Cluster", &patched(&old, "spec: {region: r}"), Some(&old)), None);
        assert!(refusal(EAST, "Cluster", &patched(&old, "spec: {proxyURL: 'http://e'}"), Some(&old)).is_some());
    }
}

#[test]
fn an_agent_only_lets_deleted_works_go() {
    let live = json!({"metadata": {"finalizers": ["f"]}, "spec": {"workload": {}}});
    let deleted = patched(&live, "metadata: {deletionTimestamp: t}");
    for (old, patch, allowed) in [
        (&deleted, "metadata: {finalizers: null}", true),
        (&live, "metadata: {finalizers: null}", false),
        (&deleted, "metadata: {annotations: {resourcebinding.karmada.io/dependencies: '[]'}}", false),
        (&deleted, "metadata: {labels: {a: b}}", false),
        (&deleted, "metadata: {ownerReferences: [{kind: Namespace}]}", false),
        (&deleted, "spec: {suspendDispatching: true}", false),
    ] {
        assert_eq!(refusal(EAST, "Work", &patched(old, patch), Some(old)).is_none(), allowed, "{patch}");
    }
    assert!(refusal(EAST, "Work", &live, None).is_some());
}

#[test]
fn a_certificate_is_for_a_free_name_or_for_the_requester_itself() {
    let clusters: Vec<Cluster> = serde_json::from_value(json!([
        {"metadata": {"name": "east", "annotations": {agent::USER: EAST, agent::REQUEST: "first"}},
         "spec": {"syncMode": "Pull", "id": "e"}},
        {"metadata": {"name": "west"}, "spec": {"syncMode": "Push", "id": "w"}},
    ]))
    .unwrap();
    let first = |name: &str, id: &str| Request {
        requester: "system:bootstrap:abcdef".into(),
        usages: vec!["client auth".into()],
        common_names: vec![agent::registered_user(name, b"key")],
        organizations: vec![GROUP.into()],
        public_key: b"key".into(),
        cluster_id: id.into(),
        ..Request::default()
    };
    let bound = |to: &str, request| Request { groups: vec![format!("{BOUND_TOKEN_GROUP}{to}")], ..request };
    let renewal =
        |by: &str, user: &str| Request { requester: by.into(), common_names: vec![user.into()], ..first("", "") };
    let (former, west) = ("system:karmada:agent:east:0", agent::user("west"));
    for (request, expected) in [
        (first("north", "n"), "NewCluster"),
        (Request { uid: "first".into(), ..first("east", "e") }, "Certificate"),
        (bound("east", first("east", "e")), "Replacement"),
        (renewal(EAST, EAST), "Certificate"),
        (first("east", "e"), "is taken"),
        (first("west", "n"), "is taken"),
        (first("north", "w"), "already, as west"),
        (bound("east", first("east", "n")), "taken by another cluster"),
        (bound("west", first("west", "w")), "push mode"),
        (bound("north", first("east", "e")), "for the cluster north alone"),
        (Request { common_names: vec![agent::user("north")], ..first("north", "n") }, "only to `flotilla register`"),
        (Request { public_key: b"other".into(), ..first("north", "n") }, "only to `flotilla register`"),
        (Request { age_seconds: 61, ..first("north", "n") }, "60 s old"),
        (Request { organizations: vec![GROUP.into(), "system:masters".into()], ..renewal(EAST, EAST) }, "no other"),
        (Request { common_names: vec![EAST.into(), west.clone()], ..renewal(EAST, EAST) }, "one common name"),
        (Request { asks_more: true, ..renewal(EAST, EAST) }, "no other name"),
        (Request { usages: vec!["client auth".into(), "cert sign".into()], ..renewal(EAST, EAST) }, "alone"),
        (renewal(EAST, &west), "only its own"),
        (renewal(EAST, &agent::user("east")), "only its own"),
        (renewal(former, former), "no longer"),
        (renewal(&west, &west), "no longer"),
    ] {
        assert!(request.is_ours());
        let verdict = decide(&request, true, &clusters).map_or_else(|why| why, |grant: Grant| format!("{grant:?}"));
        assert!(verdict.contains(expected), "{request:?}: {verdict}");
    }
    assert!(decide(&first("north", "n"), false, &clusters).unwrap_err().contains("may not register"));
    assert!(!renewal("admin", EAST).is_ours());
}
