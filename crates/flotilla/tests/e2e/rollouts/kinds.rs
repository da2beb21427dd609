//! Kinds that a rollout must take care with.

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::json;

use super::{GATED, Shop};
use crate::harness::manifests::{deployment, policy};
use crate::harness::{Cluster, block_on, consistently, eventually};

fn also_placing(shop: &Shop, selector: &str) {
    let selectors = format!("{{apiVersion: apps/v1, kind: Deployment}}, {{{selector}}}");
    let policy = policy("propagateDeps: true, placement: {}");
    shop.plane.apply(&policy.replace("{apiVersion: apps/v1, kind: Deployment}", &selectors));
}

/// Waits for the Job `migrate` to end, and gives its UID.
fn finish(member: &Cluster) -> String {
    member.expect("Job", "migrate", "{status: {succeeded: 1}}").uid().into()
}

#[test]
fn a_finished_job_never_runs_again() {
    let (_fleet, shop) = Shop::shared();
    also_placing(&shop, "apiVersion: batch/v1, kind: Job");
    shop.stage(GATED);
    shop.plane.apply(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: migrate},
          spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: 'migrate:1'}]}}}}",
    );
    let run = finish(&shop.members[0]);
    let has_ended = |count: usize| {
        eventually("the end to be reported", || {
            let binding = shop.plane.check("ResourceBinding", "migrate-job", "{}")?;
            let items = binding.list_at(&["status", "aggregatedStatus"]).iter();
            ensure!(items.filter(|item| item["status"]["conditions"][0]["type"] == "Complete").count() == count);
            Ok(())
        })
    };
    has_ended(1);
    shop.expect("phase: Waiting, release: 2");
    assert_eq!(shop.members[1].get("Job", "migrate"), None);

    shop.act("undo", "action: Rollback");
    shop.expect("phase: RolledBack");
    shop.act("again", "action: Promote");
    shop.expect("phase: Complete, stableRelease: 2");
    assert_eq!(shop.members[0].get("Job", "migrate").unwrap().uid(), run);

    // Its deletion needs no approval, and going back to a release that had it starts nothing.
    shop.members[1..].iter().for_each(|member| drop(finish(member)));
    has_ended(3);
    shop.plane.delete("Job", "migrate");
    shop.members.iter().for_each(|member| member.expect_absent("Job", "migrate"));
    shop.set_image("web:2");
    shop.expect("phase: Waiting, release: 3");
    shop.act("back", "action: Rollback, release: 2");
    shop.expect("phase: RolledBack");
    assert!(shop.members.iter().all(|member| member.get("Job", "migrate").is_none()));
}

#[test]
fn a_rollback_that_an_immutable_field_refuses_halts_and_says_so() {
    let (_fleet, shop) = Shop::shared();
    also_placing(&shop, "apiVersion: v1, kind: ConfigMap");
    shop.plane.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: menu}, data: {soup: leek}}");
    shop.members.iter().for_each(|member| drop(member.expect("ConfigMap", "menu", "{}")));
    shop.stage("onFailure: Rollback, progressDeadlineSeconds: 2");
    shop.at_once(|| {
        shop.plane
            .apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: menu}, immutable: true, data: {soup: pea}}");
        shop.set_image("fake/web:2");
    });
    shop.expect_saying("The rollback to release 1 has failed: on member1, ConfigMap");
    shop.expect_saying("immutable");
    shop.expect("phase: Halted, clusters: [{release: 1, state: Failed}, {state: Healthy}, {state: Healthy}]");
    shop.have("web:1 web:1 web:1").unwrap();

    shop.members[0].delete("ConfigMap", "menu");
    shop.members[0].expect("ConfigMap", "menu", "{data: {soup: leek}}");
    shop.expect("phase: RolledBack");
}

#[test]
fn a_rollback_keeps_a_new_claim_and_brings_back_what_was_deleted_at_its_last_size() {
    let (_fleet, shop) = Shop::shared();
    also_placing(&shop, "apiVersion: v1, kind: PersistentVolumeClaim");
    shop.plane.apply(&deployment("old", 1, "old:1"));
    shop.plane.expect_ready("old", &[1, 1, 1]);
    shop.stage("");
    shop.plane.apply(&deployment("old", 2, "old:1"));
    shop.plane.expect_ready("old", &[2, 2, 2]);
    shop.plane.delete("Deployment", "old");
    shop.expect("phase: Complete, release: 2");
    shop.plane.expect_absent("ResourceBinding", "old-deployment");
    assert!(shop.members.iter().all(|member| member.get("Deployment", "old").is_none()));

    shop.plane.apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    );
    let claim = shop.members[0].expect("PersistentVolumeClaim", "data", "{}");
    shop.act("undo", "action: Rollback, release: 1");
    shop.expect("phase: RolledBack");
    for member in &shop.members {
        member.check("Deployment", "old", "{status: {readyReplicas: 2}}").unwrap();
    }
    let same = json!({"metadata": {"uid": claim.uid(), "deletionTimestamp": null}}).to_string();
    consistently("the claim staying", 1, || shop.members[0].check("PersistentVolumeClaim", "data", &same).map(drop));
    assert_eq!(shop.plane.get("Deployment", "old"), None);
}

#[test]
fn a_secrets_old_value_is_only_in_secrets_and_is_never_shown() {
    let (fleet, shop) = Shop::shared();
    let secret =
        |pin: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: pin}}, stringData: {{pin: {pin}}}}}");
    shop.plane.apply(&secret("first-value"));
    shop.plane.patch(
        "Deployment",
        "web",
        "{spec: {template: {spec: {volumes: [{name: v, secret: {secretName: pin}}]}}}}",
    );
    shop.members.iter().for_each(|member| drop(member.expect("Secret", "pin", "{}")));
    shop.stage(&format!("resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment}}], {GATED}"));
    shop.plane.apply(&secret("second-value"));
    shop.expect("phase: Waiting, release: 2");
    let pin = |member: usize| shop.members[member].get("Secret", "pin").unwrap()["data"]["pin"].clone();
    assert_eq!([pin(0), pin(1)], ["c2Vjb25kLXZhbHVl", "Zmlyc3QtdmFsdWU="]);

    let unpacked = |kind| {
        let read =
            |it| flotilla_plan::rollout::record::Record::read(it).unwrap().unpack::<serde_json::Value>().unwrap();
        json!(Vec::from_iter(shop.records(kind).iter().map(read))).to_string()
    };
    let shown = fleet.flotilla(&format!("rollout diff r -n {}", shop.plane.namespace)).succeeds();
    shown.says("change Secret").says("+ pin:");
    let open = format!("{} {} {}", unpacked("ConfigMap"), shop.expect(""), shown.stdout);
    let plain = flotilla_plan::rollout::Revision::of(
        &flotilla_plan::interpret::Builtin,
        &shop.plane.get("Secret", "pin").unwrap(),
        &[],
        &[],
        &[],
    );
    let plain = json!(plain.unwrap())["digest"].as_str().unwrap().to_owned();
    for hidden in ["Zmlyc3QtdmFsdWU=", "c2Vjb25kLXZhbHVl", &plain] {
        assert!(!open.contains(hidden) && unpacked("Secret").contains(hidden), "{hidden}");
    }
}

#[test]
fn a_cluster_wide_policy_stages_a_cluster_scoped_custom_resource_by_its_ready_condition() {
    let (fleet, shop) = Shop::shared();
    let (plane, kind) = (&shop.plane, "Beacon.rollouts.example.com");
    let definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
        metadata: {name: beacons.rollouts.example.com}, spec: {group: rollouts.example.com, scope: Cluster,
        names: {kind: Beacon, plural: beacons}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
        schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";
    let selectors = "resourceSelectors: [{apiVersion: rollouts.example.com/v1, kind: Beacon}]";
    let colour = |colour: &str| {
        plane.apply(&format!(
            "{{apiVersion: rollouts.example.com/v1, kind: Beacon, metadata: {{name: b}}, spec: {{colour: {colour}}}}}"
        ))
    };
    plane.apply(definition);
    plane.apply(&format!(
        "{{apiVersion: policy.karmada.io/v1alpha1, kind: ClusterPropagationPolicy, metadata: {{name: beacons}},
          spec: {{{selectors}, placement: {{clusterAffinity: {{clusterNames: [member1, member2]}}}}}}}}"
    ));
    shop.members[..2].iter().for_each(|member| member.apply(definition));
    colour("green");
    let report = |member: &Cluster, generation: i64| {
        member.expect(kind, "b", &format!("{{metadata: {{generation: {generation}}}}}"));
        let status =
            json!({"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": generation}]}});
        block_on(member.api(kind).merge_patch_status::<serde_json::Value>("b", &status)).unwrap();
    };
    shop.members[..2].iter().for_each(|member| report(member, 1));
    plane.apply(&format!(
        "{{apiVersion: flotilla.io/v1alpha1, kind: ClusterRolloutPolicy, metadata: {{name: beacons}},
          spec: {{{selectors}, settleSeconds: 0}}}}"
    ));
    let expect = |status: &str| plane.expect("ClusterRolloutPolicy", "beacons", &format!("{{status: {{{status}}}}}"));
    expect("phase: Complete");

    colour("red");
    shop.members[0].expect(kind, "b", "{spec: {colour: red}}");
    fleet.flotilla("rollout pause beacons").succeeds().says("ClusterRolloutPolicy beacons");
    expect("phase: Paused, clusters: [{state: Updating}, {state: Pending}]");
    report(&shop.members[0], 2);
    expect("phase: Paused, clusters: [{state: Healthy}, {state: Pending}]");
    fleet.flotilla("rollout resume clusterrolloutpolicy/beacons").succeeds();
    report(&shop.members[1], 2);
    expect("phase: Complete, release: 2");
    plane.delete("ClusterRolloutPolicy", "beacons");
    plane.delete(kind, "b");
    plane.delete("ClusterPropagationPolicy", "beacons");
}
