//! The proxy to members, and their metrics.

mod double;
pub mod pods;
mod story;
pub mod wire;

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::json;

use self::wire::{CLUSTERS, TABLE, ask, get, origins};
use crate::harness::{Fleet, eventually};
use crate::membership::credentials::accounts;

/// A role with one rule, bound to one subject. `scope` is `Cluster` or empty.
pub fn grant(scope: &str, rule: &str, subject: &str) -> String {
    format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: {scope}Role, metadata: {{name: $NS}}, rules: [{{{rule}}}]}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: {scope}RoleBinding, metadata: {{name: $NS}}, subjects: [{{{subject}}}],
  roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: {scope}Role, name: $NS}}}}"
    )
}

#[test]
fn every_verb_reaches_the_member_and_a_watch_stays_open() {
    let fleet = Fleet::shared();
    let (plane, member) = (&fleet.plane.client, fleet.member(1));
    member.expect("Namespace", &member.namespace, "{}");
    let maps = format!("{CLUSTERS}/member1/proxy/api/v1/namespaces/{}/configmaps", member.namespace);
    let mut watch = get(format!("{maps}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3Da")).send(plane);
    let (one, map) =
        (format!("{maps}/a"), |value| json!({"metadata": {"name": "a"}, "data": {"k": value}}).to_string());

    ask("POST", &maps).body("json", map("1")).gives(plane, 201);
    assert_eq!(watch.event()["type"], "ADDED");
    ask("PUT", &one).body("json", map("2")).gives(plane, 200);
    ask("PATCH", &one).body("strategic-merge-patch+json", map("3")).gives(plane, 200);
    member.check("ConfigMap", "a", "{data: {k: '3'}}").unwrap();
    assert_eq!(get(&one).header("accept", TABLE).gives(plane, 200)["kind"], "Table");
    ask("DELETE", &one).gives(plane, 200);
    assert_eq!([(); 3].map(|()| watch.event()["type"].take()), ["MODIFIED", "MODIFIED", "DELETED"]);
    get(&one).expect_refusal(plane, 404, "configmaps \"a\" not found");
    get(format!("{CLUSTERS}/member9/proxy/version")).expect_refusal(plane, 404, "\"member9\" not found");
}

#[test]
fn a_caller_needs_a_grant_on_both_sides() {
    let fleet = Fleet::shared();
    let (plane, name) = (&fleet.plane.client, fleet.plane.namespace.as_str());
    for member in [fleet.member(1), fleet.member(2)] {
        member.expect("Namespace", name, "{}");
        member.apply(&grant("", "apiGroups: [''], resources: [configmaps], verbs: ['*']", "kind: User, name: ann"));
    }
    let rule = "apiGroups: [cluster.karmada.io], resources: [clusters/proxy], resourceNames: [member1], verbs: [get]";
    fleet.plane.apply(&grant("Cluster", rule, "kind: Group, name: $NS"));
    let path = |cluster: &str, plural: &str| format!("{CLUSTERS}/{cluster}/proxy/api/v1/namespaces/{name}/{plural}");
    let ann = |method, path: String| {
        ask(method, path).by("ann").header("impersonate-group", name).header("impersonate-group", "other")
    };

    eventually("the grant", || {
        ensure!(ann("GET", path("member1", "configmaps")).send(plane).code == 200);
        Ok(())
    });
    ann("GET", path("member1", "secrets")).expect_refusal(plane, 403, "User \"ann\" cannot list resource \"secrets\"");
    ann("GET", path("member1", "secrets")).header("x-remote-group", "system:masters").gives(plane, 403);
    ann("DELETE", path("member1", "configmaps")).expect_refusal(plane, 403, "clusters/proxy");
    for cluster in ["member2", "*"] {
        ann("GET", path(cluster, "configmaps")).expect_refusal(plane, 403, "clusters/proxy");
    }
    for up in ["..", "%2e%2e"] {
        ann("GET", path(&format!("member1/proxy/{up}/{up}/member2"), "configmaps"))
            .expect_refusal(plane, 400, "no step");
    }
    ann("GET", format!("{CLUSTERS}/member1")).gives(plane, 403);

    let role = accounts(&fleet.plane, "member1").impersonator;
    let is_listed =
        || fleet.member(1).get("ClusterRole", &role).unwrap()["rules"].to_string().contains(&format!("{name:?}"));
    assert!(is_listed());
    fleet.plane.delete("ClusterRoleBinding", name);
    eventually("the member to hear of the withdrawal", || {
        ensure!(!is_listed());
        Ok(())
    });
}

#[test]
fn the_proxy_to_all_clusters_lists_each_and_finds_the_holder() {
    let fleet = Fleet::shared();
    let (plane, name) = (&fleet.plane.client, &fleet.plane.namespace);
    for (number, secret) in [(1, "both"), (2, "both"), (2, "one")] {
        fleet.member(number).expect("Namespace", name, "{}");
        fleet.member(number).apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {secret}}}}}"));
    }
    let all = format!("{CLUSTERS}/*/proxy/api/v1/namespaces/{name}/secrets");
    let listed = get(format!("{all}?fieldSelector=type%3DOpaque")).gives(plane, 200);
    assert_eq!(origins(&listed), ["member1/both", "member2/both", "member2/one"]);
    get(format!("{all}/both")).expect_refusal(plane, 409, "member1, member2");
    get(format!("{all}/none")).gives(plane, 404);
    ask("DELETE", &all).expect_refusal(plane, 405, "the proxy of one");
    ask("DELETE", format!("{all}/one")).gives(plane, 200);
    assert_eq!(fleet.member(2).get("Secret", "one"), None);
    assert_eq!(get(format!("{CLUSTERS}/*/proxy/api/v1")).gives(plane, 200).kind(), "APIResourceList");
}

#[test]
fn the_metrics_of_all_members_are_served_on_the_control_plane() {
    let fleet = Fleet::shared();
    let (plane, member) = (&fleet.plane.client, fleet.member(2));
    let nodes = origins(&get("/apis/metrics.k8s.io/v1beta1/nodes").gives(plane, 200));
    assert!(["member1/node-1", "member3/node-2"].iter().all(|node| nodes.contains(&node.to_string())), "{nodes:?}");
    get("/apis/metrics.k8s.io/v1beta1/nodes/node-1").expect_refusal(plane, 409, "several clusters");
    get("/apis/metrics.k8s.io/v1beta1/nodes").by("nobody").gives(plane, 403);

    member.expect("ServiceAccount", "default", "{}");
    member.apply(
        "{apiVersion: v1, kind: Pod, metadata: {name: busy, annotations: {flotilla.io/simulated-usage: cpu=250m}},
          spec: {containers: [{name: a, image: a}]}}",
    );
    member.expect("Pod", "busy", "{status: {phase: Running}}");
    let pods = format!("/apis/metrics.k8s.io/v1beta1/namespaces/{}/pods", member.namespace);
    eventually("the pod's metrics", || {
        let found = origins(&get(&pods).gives(plane, 200));
        ensure!(found == ["member2/busy"], "{found:?}");
        Ok(())
    });
    assert_eq!(origins(&get(format!("{pods}?labelSelector=absent")).gives(plane, 200)), [""; 0]);
    assert_eq!(get(format!("{pods}/busy")).gives(plane, 200)["containers"][0]["usage"]["cpu"], "250m");
}
