//! Members that are out for long enough to count as not ready.

use std::fs;
use std::time::Instant;

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::json;

use super::FLEET;
use crate::faults::stage;
use crate::harness::manifests::{deployment, policy, policy_on};
use crate::harness::{consistently, eventually};

#[test]
fn a_replaced_token_is_used_at_once_and_a_refused_one_shows() {
    let fleet = &FLEET.turn();
    let ([plane, ..], secrets) = (stage(fleet, "tokens"), fleet.plane.within("karmada-cluster"));
    plane.expect_ready("web", &[1, 1]);
    let divided = plane.within("divided");
    divided.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    divided.apply(&policy(
        "placement: {replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted,
          weightPreference: {dynamicWeight: AvailableReplicas}}}",
    ));
    divided.apply(&deployment("shop", 2, "shop:1"));
    divided.expect("Deployment", "shop", "{status: {readyReplicas: 2}}");

    // Open watches outlive a revoked token, so only the probe can notice.
    let tokens = fleet.member(2).within("karmada-cluster");
    let mut names = tokens.list("Secret").into_iter().map(|secret| secret.name().to_owned());
    let account = names.find(|name| name.starts_with("karmada-member2")).unwrap();
    tokens.delete("Secret", &account);
    plane.expect_condition("Cluster", "member2", "Ready", false, "refuses our credential");
    plane.expect(
        "ResourceBinding",
        "web-deployment",
        "{status: {aggregatedStatus: [{health: Healthy}, {status: null}]}}",
    );
    plane.patch("Deployment", "web", "{spec: {replicas: 2}}");
    divided.patch("Deployment", "shop", "{spec: {replicas: 6}}");
    let shares = "{spec: {clusters: [{name: member1, replicas: 5}, {name: member2, replicas: 1}]}}";
    divided.expect("ResourceBinding", "shop-deployment", shares);
    divided.expect("Deployment", "shop", "{status: {replicas: 5, readyReplicas: 5}}");

    tokens.apply(&format!(
        "{{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
          metadata: {{name: {account}, annotations: {{kubernetes.io/service-account.name: {account}}}}}}}"
    ));
    let token = eventually("a new token", || {
        let token = tokens.get("Secret", &account).unwrap().str_at(&["data", "token"]).to_owned();
        ensure!(!token.is_empty());
        Ok(token)
    });
    secrets.patch("Secret", "member2", &json!({"data": {"token": token}}).to_string());
    plane.expect_ready("web", &[2, 2]);
    divided.expect("Deployment", "shop", "{status: {readyReplicas: 6}}");
    plane.expect("Cluster", "member2", "{spec: {taints: null}}");
    divided.delete("Deployment", "shop");
    // Every service account token starts so.
    assert!(!fs::read_to_string(fleet.file("flotilla.log")).unwrap().contains("eyJhbGci"));
}

#[test]
fn a_killed_member_loses_only_what_has_somewhere_to_go_and_catches_up_at_once() {
    let fleet = &FLEET.turn();
    let (plane, dying) = (fleet.plane.within("failover"), fleet.member(2).within("failover"));
    plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    plane.apply(&crate::examples::first_example("failover"));
    plane.apply(&policy_on("member2"));
    plane.apply(&deployment("pinned", 1, "web:1"));
    plane.patch(
        "PropagationPolicy",
        "web",
        "{spec: {placement: {clusterTolerations: null, clusterAffinities: [
        {affinityName: main, clusterNames: [member2]}, {affinityName: spare, clusterNames: [member1]}]}}}",
    );
    plane.apply(&deployment("web", 1, "web:1"));
    let pinned = dying.expect("Deployment", "pinned", "{status: {readyReplicas: 1}}");
    dying.expect("Deployment", "web", "{}");

    fleet.kill("member2");
    let moved =
        "{spec: {gracefulEvictionTasks: null}, status: {aggregatedStatus: [{clusterName: member1, health: Healthy}]}}";
    plane.expect("ResourceBinding", "web-deployment", moved);
    plane.expect_condition("ResourceBinding", "pinned-deployment", "Scheduled", false, "nowhere to go");
    // No grace period is long enough to matter: here the outage has lasted for years.
    let mut taints = plane.get("Cluster", "member2").unwrap()["spec"]["taints"].clone();
    taints.as_array_mut().unwrap().iter_mut().for_each(|taint| taint["timeAdded"] = json!("2020-01-01T00:00:00Z"));
    plane.patch("Cluster", "member2", &json!({"spec": {"taints": taints}}).to_string());
    let staying = "{spec: {clusters: [{name: member2}], gracefulEvictionTasks: null}}";
    consistently("the only copy staying", 2, || plane.check("ResourceBinding", "pinned-deployment", staying).map(drop));

    plane.apply(&deployment("pinned", 1, "web:2"));
    fleet.flotilla("up").succeeds();
    let answered = Instant::now();
    dying.expect("Deployment", "pinned", "{spec: {template: {spec: {containers: [{image: 'web:2'}]}}}}");
    assert!(answered.elapsed().as_secs() < 20, "catching up took {:?}", answered.elapsed());
    dying.expect_absent("Deployment", "web");
    plane.expect_condition("ResourceBinding", "pinned-deployment", "Scheduled", true, "member2");
    assert_eq!(dying.get("Deployment", "pinned").unwrap().uid(), pinned.uid());
    plane.expect("Cluster", "member2", "{spec: {taints: null}}");
    plane.delete("ClusterTaintPolicy", "outage");
    plane.expect_absent("ClusterTaintPolicy", "outage");
}
