//! Servers that hang, restart or compact, and a store that holds what cannot be read.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::{FLEET, during};
use crate::faults::{etcd::Etcd, stage, writes};
use crate::harness::manifests::{deployment, policy_on};
use crate::harness::{Cluster, Fleet, block_on, consistently, eventually};
use crate::isolation::{DEFINITION, definition};

/// The UID and the replicas of each Deployment.
fn deployments(cluster: &Cluster) -> BTreeMap<String, (String, i64)> {
    let entry = |it: &Value| (it.name().into(), (it.uid().into(), it.int_at(&["spec", "replicas"]).unwrap()));
    cluster.list("Deployment").iter().map(entry).collect()
}

#[track_caller]
fn expect_applied(plane: &Cluster, bursts: u32) {
    for number in 1..=bursts {
        plane.expect_condition("ResourceBinding", &format!("burst-{number}-deployment"), "FullyApplied", true, "");
    }
}

/// As [`stage`], with at least `count` more Deployments. They are costly to make, so two tests share them.
fn many(fleet: &Fleet, count: u32) -> [Cluster; 3] {
    let [plane, one, two] = stage(fleet, "many");
    let present = deployments(&plane);
    let missing = (1..=count).map(|number| format!("burst-{number}")).filter(|name| !present.contains_key(name));
    missing.for_each(|name| plane.apply(&deployment(&name, 0, "web:1")));
    expect_applied(&plane, count);
    eventually("every copy", || {
        let wanted = deployments(&plane);
        ensure!([&one, &two].into_iter().all(|member| deployments(member).keys().eq(wanted.keys())));
        Ok(())
    });
    [plane, one, two]
}

#[test]
fn a_hung_member_holds_up_no_other_and_is_not_reported_applied() {
    let fleet = &FLEET.turn();
    let [plane, one, two] = stage(fleet, "hung");
    fleet.freeze("member2", true);
    (1..=50).for_each(|number| plane.apply(&deployment(&format!("burst-{number}"), 0, "web:1")));
    one.expect("Deployment", "burst-50", "{}");
    eventually("the healthy member's reports", || {
        for binding in plane.list("ResourceBinding").iter().filter(|it| it.name().starts_with("burst")) {
            let items = binding.list_at(&["status", "aggregatedStatus"]);
            let applied: Vec<_> =
                items.iter().filter(|it| it["applied"] == true).map(|it| &it["clusterName"]).collect();
            assert!(!applied.contains(&&json!("member2")), "{binding}");
            ensure!(applied == ["member1"], "{} has {items:?}", binding.name());
        }
        Ok(())
    });
    fleet.freeze("member2", false);
    expect_applied(&plane, 50);
    assert_eq!(two.list("Deployment").len(), 51);
}

#[test]
fn restarts_and_compaction_under_load_lose_nothing() {
    let fleet = &FLEET.turn();
    let [plane, one, two] = many(fleet, 50);
    let (before, api, edits) = ([&one, &two].map(deployments), plane.api("Deployment"), Mutex::new(0));
    let edit = |count: u32| {
        let patch = json!({"spec": {"replicas": count}});
        match block_on(api.merge_patch::<Value>(&format!("burst-{}", count % 50 + 1), &patch)) {
            Ok(_) => *edits.lock().unwrap() += 1,
            Err(_) => drop(eventually("the API server", || Ok(block_on(plane.client.get("/readyz", "*/*"))?))),
        }
    };
    let more_edits = || {
        let enough = *edits.lock().unwrap() + 30;
        eventually("more edits", || (*edits.lock().unwrap() > enough).then_some(()).ok_or(anyhow::anyhow!("too few")));
    };
    during(edit, || {
        // The controllers sleep through a compaction and a restart, so none of their watches can resume.
        fleet.freeze("flotilla", true);
        more_edits();
        Etcd::of(fleet).compact();
        fleet.kill("kube-apiserver");
        fleet.freeze("flotilla", false);
        fleet.flotilla("up").succeeds();
        more_edits();
        fleet.kill("etcd");
        fleet.flotilla("up").succeeds();
        more_edits();
    });
    for (member, before) in [&one, &two].into_iter().zip(before) {
        eventually("the member to have every edit, in the objects that it had", || {
            let mut expected = before.clone();
            deployments(&plane).into_iter().for_each(|(name, (_, count))| expected.get_mut(&name).unwrap().1 = count);
            ensure!(deployments(member) == expected);
            Ok(())
        });
    }
}

#[test]
fn a_restart_with_200_deployments_writes_nothing() {
    let fleet = &FLEET.turn();
    let [plane, _, two] = many(fleet, 199);
    let servers = writes::servers(fleet, 2);
    let before = writes::when_quiet(&servers);
    assert!(before.contains_key(&(0, "works".into())) && before.contains_key(&(1, "deployments".into())), "{before:?}");
    let bindings = || plane.within("").list("ResourceBinding");
    let stored = bindings();
    writes::restart(fleet, 2);
    writes::expect_none(&before, 5, || {
        // The counts would not say which.
        let now = bindings();
        assert_eq!(stored.iter().find(|old| !now.contains(old)), None, "this binding has changed, or gone");
        writes::count(&servers)
    });

    writes::restart(fleet, 0);
    plane.apply(&deployment("fresh", 0, "web:1"));
    two.expect("Deployment", "fresh", "{}");
}

#[test]
fn an_undecodable_object_holds_back_only_what_rests_on_it() {
    let fleet = &FLEET.turn();
    let [plane, _, two] = stage(fleet, "unreadable");
    let uid = two.get("Deployment", "web").unwrap()["metadata"]["uid"].clone();
    plane.apply(&policy_on("member1").replace("name: all", "name: fallback"));

    // As a later version might have stored it. The CRD and the webhooks are put right at the next start.
    fleet.kill("flotilla");
    plane.delete("MutatingWebhookConfiguration", "mutating-config");
    plane.delete("ValidatingWebhookConfiguration", "validating-config");
    let definitions = plane.api("CustomResourceDefinition");
    let mut crd = plane.get("CustomResourceDefinition", "propagationpolicies.policy.karmada.io").unwrap();
    let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"]["preemption"] = json!({"type": "string"});
    block_on(definitions.replace::<Value>(&crd)).unwrap();
    let unknown = json!({"spec": {"preemption": "Sometimes"}});
    eventually("the loosened CRD", || {
        Ok(block_on(plane.api("PropagationPolicy").merge_patch::<Value>("all", &unknown))?)
    });
    fleet.flotilla("up").succeeds();

    plane.expect_event("web", "its policy unreadable/all cannot be read");
    plane.apply(&deployment("other", 1, "web:1"));
    plane.expect_condition("ResourceBinding", "other-deployment", "FullyApplied", true, "");
    let staying = json!({"metadata": {"uid": uid}}).to_string();
    consistently("the copy staying", 1, || two.check("Deployment", "web", &staying).map(drop));

    plane.patch("PropagationPolicy", "all", "{spec: {preemption: Never}}");
    plane.patch("Deployment", "web", "{spec: {replicas: 3}}");
    assert_eq!(two.expect("Deployment", "web", "{spec: {replicas: 3}}")["metadata"]["uid"], uid);
}

#[test]
fn a_watch_that_lags_behind_another_deletes_no_copy() {
    let fleet = &FLEET.turn();
    let [plane, _, two] = stage(fleet, "lagging");
    let selecting = |group: &str, clusters: &str| {
        let selector = format!("kind: Deployment, labelSelector: {{matchLabels: {{group: {group}}}}}");
        policy_on(clusters).replace("name: all", &format!("name: {group}")).replace("kind: Deployment", &selector)
    };
    let join = |group: &str| plane.patch("Deployment", "web", &format!("{{metadata: {{labels: {{group: {group}}}}}}}"));
    let follows =
        |policy: &str| format!("{{metadata: {{annotations: {{propagationpolicy.karmada.io/name: {policy}}}}}}}");
    ["old", "new"].iter().for_each(|group| plane.apply(&selecting(group, "member1, member2")));
    join("old");
    plane.delete("PropagationPolicy", "all");
    let uid = two.expect("Deployment", "web", &follows("old"))["metadata"]["uid"].clone();

    // The template leaves its policy before that leaves member2, but the first edit waits behind much else.
    fleet.freeze("flotilla", true);
    plane.delete("MutatingWebhookConfiguration", "mutating-config");
    plane.delete("ValidatingWebhookConfiguration", "validating-config");
    plane.apply(&deployment("bulk", 0, "web:1"));
    for round in 0..20 {
        let bulk = json!({"metadata": {"annotations": {"bulk": format!("{round:02}").repeat(30_000)}}});
        block_on(plane.api("Deployment").merge_patch::<Value>("bulk", &bulk)).unwrap();
    }
    join("new");
    let narrower = json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ["member1"]}}}});
    eventually("an edit without admission", || {
        Ok(block_on(plane.api("PropagationPolicy").merge_patch::<Value>("old", &narrower))?)
    });
    fleet.freeze("flotilla", false);
    assert_eq!(two.expect("Deployment", "web", &follows("new"))["metadata"]["uid"], uid);
    plane.expect("ValidatingWebhookConfiguration", "validating-config", "{}");
    plane.expect("MutatingWebhookConfiguration", "mutating-config", "{}");
}

#[test]
fn copies_go_with_a_crd_that_is_gone_before_the_deletion_of_its_objects_is_read() {
    let fleet = &FLEET.turn();
    let ([plane, member, _], kind) = (stage(fleet, "felled"), "Tree.felled.example");
    for cluster in [&plane, &member] {
        cluster.apply(&definition("{strategy: None}", &[("v1", true, true)]));
    }
    plane.apply(&policy_on("member1").replace("apps/v1, kind: Deployment", "$NS.example/v1, kind: Tree"));
    plane.apply("{apiVersion: felled.example/v1, kind: Tree, metadata: {name: oak}}");
    member.expect(kind, "oak", "{}");
    plane.expect_condition("ResourceBinding", "oak-tree", "FullyApplied", true, "");

    fleet.freeze("flotilla", true);
    plane.delete(DEFINITION, "trees.felled.example");
    plane.expect_absent(DEFINITION, "trees.felled.example");
    fleet.freeze("flotilla", false);
    member.expect_absent(kind, "oak");
    plane.expect_absent("ResourceBinding", "oak-tree");
}
