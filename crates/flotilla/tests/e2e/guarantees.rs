//! No ordinary operation loses data, capacity or a secret. One fleet with no feature switched on tells every story:
//! `member1` is pushed to, and `member2` pulls.

mod absence;
mod containers;
mod data;
mod pauses;
pub mod planes;
mod records;
mod restores;

use anyhow::ensure;
use flotilla_object::{ObjectExt, digest};
use serde_json::{Value, json};

use crate::harness::manifests::{deployment, policy};
use crate::harness::{Cluster, Fleet, consistently};

#[test]
fn nothing_is_lost_on_a_member_that_is_pushed_to_or_pulls() {
    let fleet = Fleet::private("--members 2 --pull-members 1");
    data::a_claim_is_left_behind_listed_and_taken_up_again(&fleet);
    data::a_stateful_sets_claims_outlive_its_moves(&fleet);
    containers::a_namespace_goes_only_where_nothing_would_be_lost(&fleet);
    containers::a_namespace_that_is_no_longer_placed_waits_for_our_copies(&fleet);
    a_rebalance_keeps_its_replicas_ready_and_succeeds_when_they_have_moved(&fleet);
    a_secrets_binding_does_not_confirm_a_guess(&fleet);
    absence::a_deletion_that_waits_for_a_frozen_member_is_called_off(&fleet);
    records::deleting_every_record_deletes_no_copy(&fleet);
    records::a_rejoin_takes_our_copies_back_and_a_work_written_by_hand_takes_its_own_along(&fleet);
}

#[test]
fn nothing_is_written_to_a_member_during_a_pause_or_unasked_after_a_restore() {
    let fleet = Fleet::private("--members 2 --pull-members 1");
    pauses::every_write_waits_through_a_restart_and_a_join_until_it_is_shown_and_resumed(&fleet);
    pauses::a_rollout_neither_passes_nor_fails_a_paused_cluster(&fleet);
    restores::drift_a_crash_and_a_restored_member_cause_no_pause(&fleet);
    restores::a_restored_plane_pauses_and_lists_what_it_would_undo(&fleet);
}

/// The Deployment `web` at `web:1` and the Secret `pin` that it needs, on both members.
fn shop(fleet: &Fleet, namespace: &str) -> [Cluster; 3] {
    let [plane, one, two] = stage(fleet, namespace);
    plane.apply(&placing(DEPLOYMENTS, "member1, member2"));
    plane.apply("{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: first-value}}");
    plane.apply(&mounting("web", "secret: {secretName: pin}").replace("app:1", "web:1"));
    plane.expect_ready("web", &[1, 1]);
    plane.expect_condition("ResourceBinding", "pin-secret", "FullyApplied", true, "");
    [plane, one, two]
}

/// A pattern, or a patch, for `web` and for `pin`: as they start, and as they are edited.
const FIRST: [&str; 2] = [
    "{spec: {replicas: 1, template: {spec: {containers: [{name: app, image: 'web:1'}]}}}}",
    "{data: {pin: Zmlyc3QtdmFsdWU=}}",
];
const SECOND: [&str; 2] = [
    "{spec: {replicas: 2, template: {spec: {containers: [{name: app, image: 'web:2'}]}}}}",
    "{data: {pin: c2Vjb25kLXZhbHVl}}",
];

fn edit(plane: &Cluster) {
    plane.patch("Deployment", "web", SECOND[0]);
    plane.patch("Secret", "pin", SECOND[1]);
}

fn has(member: &Cluster, [web, pin]: [&str; 2]) -> anyhow::Result<()> {
    member.check("Deployment", "web", web)?;
    member.check("Secret", "pin", pin).map(drop)
}

#[track_caller]
fn assert_masked(text: &str) {
    let values = ["first-value", "second-value", "Zmlyc3QtdmFsdWU", "c2Vjb25kLXZhbHVl"];
    assert!(!values.iter().any(|value| text.contains(value)), "{text}");
}

/// The control plane and both members, in a new namespace.
fn stage(fleet: &Fleet, namespace: &str) -> [Cluster; 3] {
    let [plane, one, two] = [fleet.plane.clone(), fleet.member(1), fleet.member(2)].map(|it| it.within(namespace));
    plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    [&one, &two].iter().for_each(|member| drop(member.expect("Namespace", namespace, "{}")));
    [plane, one, two]
}

/// The policy `all`, for one kind and what it needs, on these comma-separated clusters.
fn placing(kind: &str, clusters: &str) -> String {
    let fields = format!("propagateDeps: true, placement: {{clusterAffinity: {{clusterNames: [{clusters}]}}}}");
    policy(&fields).replace("apiVersion: apps/v1, kind: Deployment", kind)
}

const DEPLOYMENTS: &str = "apiVersion: apps/v1, kind: Deployment";

/// A Deployment with one volume, such as `configMap: {name: a}`.
fn mounting(name: &str, volume: &str) -> String {
    deployment(name, 1, "app:1")
        .replace("spec: {containers:", &format!("spec: {{volumes: [{{name: v, {volume}}}], containers:"))
}

/// Requires each object to be the very one that it was, for a while.
#[track_caller]
fn stay(seconds: u64, objects: &[(&Cluster, &Value)]) {
    consistently("the objects staying", seconds, || {
        objects.iter().try_for_each(|(cluster, object)| {
            let same = json!({"metadata": {"uid": object.uid(), "deletionTimestamp": null}}).to_string();
            cluster
                .check(object.kind(), object.name(), &same)
                .map(drop)
                .map_err(|it| it.context(object.name().to_owned()))
        })
    });
}

fn a_rebalance_keeps_its_replicas_ready_and_succeeds_when_they_have_moved(fleet: &Fleet) {
    let [plane, one, two] = stage(fleet, "rebalanced");
    let cordon = |taints: &str| plane.patch("Cluster", "member2", &format!("{{spec: {{taints: {taints}}}}}"));
    cordon("[{key: example.com/new, effect: NoSchedule}]");
    plane.apply(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {name: broken}, spec: {overrideRules: [
          {targetCluster: {clusterNames: [member2]},
           overriders: {imageOverrider: [{component: Repository, operator: replace, value: fake/app}]}}]}}",
    );
    plane.apply(&policy("placement: {replicaScheduling: {replicaSchedulingType: Divided}}"));
    plane.apply(&deployment("web", 4, "app:1"));
    plane.expect("Deployment", "web", "{status: {readyReplicas: 4}}");
    cordon("null");
    plane.expect("Cluster", "member2", "{spec: {taints: null}}");
    plane.apply(
        "{apiVersion: apps.karmada.io/v1alpha1, kind: WorkloadRebalancer, metadata: {name: even},
          spec: {workloads: [{apiVersion: apps/v1, kind: Deployment, namespace: $NS, name: web}]}}",
    );
    two.expect("Deployment", "web", "{spec: {replicas: 2}}");
    plane.expect_condition("ResourceBinding", "web-deployment", "Moving", true, "member1 keeps 4 replicas");
    fleet.flotilla("why deployment/web -n rebalanced").succeeds().says("keeps 4 replicas");
    consistently("the move waiting", 2, || {
        one.check("Deployment", "web", "{spec: {replicas: 4}}")?;
        plane.check("WorkloadRebalancer", "even", "{status: {observedWorkloads: [{result: null}]}}").map(drop)
    });
    plane.delete("OverridePolicy", "broken");
    plane.expect("WorkloadRebalancer", "even", "{status: {observedWorkloads: [{result: Successful}]}}");
    one.check("Deployment", "web", "{spec: {replicas: 2}}").unwrap();
    plane.delete("Deployment", "web");
}

fn a_secrets_binding_does_not_confirm_a_guess(fleet: &Fleet) {
    let [plane, one, _] = stage(fleet, "secrets");
    plane.apply("{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: '1234'}}");
    plane.apply(&placing("apiVersion: v1, kind: Secret", "member1"));
    let copy = one.expect("Secret", "pin", "{}");
    let (secret, binding) = (plane.get("Secret", "pin").unwrap(), plane.expect("ResourceBinding", "pin-secret", "{}"));

    // All that goes into a plain digest is on the binding, or is the guess.
    let body = json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "data": {"pin": "MTIzNA=="}});
    let guess = digest(&(secret.uid(), body, [(); 0], [(); 0]));
    assert_eq!(guess, flotilla_plan::claim::content::Content::of(&secret, None).plain);
    let salt = secret.annotation("flotilla.io/salt").unwrap();
    let readable = json!([binding, plane.list("Event."), copy["metadata"]]).to_string();
    assert!(!readable.contains(&guess) && !readable.contains(salt), "{readable}");

    plane.patch("Secret", "pin", "{stringData: {pin: '5678'}}");
    one.expect("Secret", "pin", "{data: {pin: NTY3OA==}}");
    crate::harness::eventually("the binding to tell of the edit", || {
        let edited = plane.check("ResourceBinding", "pin-secret", "{}")?;
        ensure!(edited.annotation("flotilla.io/template-digest") != binding.annotation("flotilla.io/template-digest"));
        Ok(())
    });
}
