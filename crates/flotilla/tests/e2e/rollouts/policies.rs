//! Rollouts beside other policies, and edits to their own.

use anyhow::ensure;
use flotilla_object::ObjectExt;

use super::{CANARY, GATED, POLICY, Shop};
use crate::harness::manifests::{deployment, policy};
use crate::harness::{block_on, consistently, eventually};

#[test]
fn edited_stages_hold_from_then_on_and_deleting_the_policy_lets_the_edit_through() {
    let (_fleet, shop) = Shop::shared();
    shop.stage(GATED);
    shop.set_image("web:2");
    shop.expect("phase: Waiting, stage: fleet");
    let closed = "windows: [{schedule: '0 0 0 1 1 * 2099', durationSeconds: 1}]";
    shop.restage(&format!(
        "stages: [{CANARY}, {{name: next, clusters: {{clusterNames: [member3]}}}}, {{name: last, {closed}}}]"
    ));
    shop.expect_saying("waiting for stage last's window at 2099-01-01T00:00:00Z");
    shop.have("web:2 web:1 web:2").unwrap();

    shop.plane.delete(POLICY, "r");
    shop.come_to("web:2 web:2 web:2");
    eventually("its records to go", || {
        ensure!(shop.records("ConfigMap").is_empty() && shop.records("Secret").is_empty());
        Ok(())
    });
}

#[test]
fn a_lazy_policy_stays_put_and_a_suspended_cluster_is_waited_for_beyond_the_deadline() {
    let (_fleet, shop) = Shop::shared();
    let lazy = |more: &str| shop.plane.apply(&policy(&format!("activationPreference: Lazy, placement: {{}}, {more}")));
    lazy("suspension: {dispatchingOnClusters: {clusterNames: [member2]}}");
    shop.stage("");
    let suspension = || shop.plane.get("ResourceBinding", "web-deployment").unwrap()["spec"]["suspension"].clone();
    assert!(suspension().is_null());

    // The edit wakes the lazy policy at once, and is itself staged.
    shop.set_image("web:2");
    shop.expect_saying("held up on member2");
    shop.restage("progressDeadlineSeconds: 1");
    shop.stay_at("web:2 web:1 web:1");
    shop.expect("observedGeneration: 2, phase: Waiting, clusters: [{}, {state: Updating}, {state: Pending}]");
    shop.restage("");
    shop.plane.apply(&policy("placement: {}"));
    shop.expect("phase: Complete, release: 2");
    shop.have("web:2 web:2 web:2").unwrap();
}

#[test]
fn a_federated_hpa_scales_every_release_and_neither_makes_one_nor_fails_a_soak() {
    let (_fleet, shop) = Shop::shared();
    shop.plane.apply(&policy("placement: {replicaScheduling: {replicaSchedulingType: Divided}}"));
    let at_least = |replicas: i64| {
        shop.plane.apply(&format!(
            "{{apiVersion: autoscaling.karmada.io/v1alpha1, kind: FederatedHPA, metadata: {{name: web}}, spec: {{
              scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}, minReplicas: {replicas}, maxReplicas: 20}}}}"
        ));
        shop.plane.expect_ready("web", &[replicas / 3; 3]);
    };
    at_least(3);
    let stages =
        |soak: u32| format!("stages: [{{name: canary, clusters: {{clusterNames: [member1]}}, soakSeconds: {soak}}}]");
    shop.stage(&stages(3600));
    shop.set_image("web:2");
    shop.expect_saying("soaking");
    let since = shop.expect("")["status"]["clusters"][0]["healthyAt"].clone();
    [6, 9].into_iter().for_each(at_least);
    shop.expect(&format!("phase: Waiting, release: 2, clusters: [{{healthyAt: {since}}}, {{}}, {{}}]"));
    shop.have("web:2 web:1 web:1").unwrap();

    shop.restage(&stages(0));
    at_least(12);
    shop.expect("phase: Complete, release: 2");
    shop.act("undo", "action: Rollback, release: 1");
    shop.expect("phase: RolledBack");
    shop.have("web:1 web:1 web:1").unwrap();
    shop.plane.expect_ready("web", &[4, 4, 4]);
}

#[test]
fn a_short_history_keeps_the_releases_that_clusters_stand_at_and_a_revert_needs_no_approval() {
    let (_fleet, shop) = Shop::shared();
    shop.stage(&format!("historyLimit: 1, {GATED}"));
    for release in 2..=4 {
        shop.set_image(&format!("web:{release}"));
        shop.expect(&format!("phase: Waiting, release: {release}"));
        shop.act(&format!("resume-{release}"), "action: Resume");
    }
    shop.expect("history: [{release: 1}, {release: 4}]");
    shop.plane.expect_absent("RolloutAction", "resume-3");
    eventually("the history and two revisions to be left", || {
        ensure!(shop.records("ConfigMap").len() == 3, "there are {}", shop.records("ConfigMap").len());
        Ok(())
    });
    shop.members[1].delete("Deployment", "web");
    shop.come_to("web:4 web:1 web:1");

    shop.set_image("web:1");
    shop.expect("phase: Complete, release: 5");
    shop.have("web:1 web:1 web:1").unwrap();
}

#[test]
fn an_edit_that_comes_with_the_policy_is_staged_and_what_ran_is_the_first_release() {
    let (_fleet, shop) = Shop::shared();
    // A missing override keeps the edit from the Works until the policy is there, as a race might.
    shop.plane.apply(&policy("placement: {}, dependentOverrides: [absent]"));
    shop.plane.expect_condition("ResourceBinding", "web-deployment", "FullyApplied", false, "absent");
    shop.plane.apply(&deployment("web", 2, "web:2"));
    shop.restage(GATED);
    shop.expect("release: 2, stableRelease: 1");
    shop.plane.apply(&policy("placement: {}"));
    shop.expect("phase: Waiting, stage: fleet");
    shop.plane.expect_ready("web", &[2, 2, 2]);
    shop.have("web:2 web:1 web:1").unwrap();
    assert_eq!(shop.members[1].list("ReplicaSet").len(), 1);
    shop.act("undo", "action: Rollback");
    shop.come_to("web:1 web:1 web:1");
}

#[test]
fn a_halted_policy_goes_only_with_its_namespace_which_takes_every_copy_at_once() {
    let (_fleet, shop) = Shop::shared();
    shop.plane.apply(&deployment("old", 1, "old:1"));
    shop.plane.expect_ready("old", &[1, 1, 1]);
    shop.stage("progressDeadlineSeconds: 2");
    shop.at_once(|| {
        shop.plane.delete("Deployment", "old");
        shop.set_image("fake/web:2");
    });
    shop.expect("phase: Halted");
    let refusal = block_on(shop.plane.api(POLICY).delete_if("r", |_| true)).unwrap_err().to_string();
    assert!(refusal.contains("has halted, and deleting the policy would send it to every cluster"), "{refusal}");
    consistently("the deleted Deployment staying", 1, || {
        shop.members.iter().try_for_each(|member| member.check("Deployment", "old", "{}").map(drop))
    });

    let namespace = shop.plane.namespace.clone();
    shop.plane.delete("Namespace", &namespace);
    shop.plane.expect_absent("Namespace", &namespace);
    shop.come_to("none none none");
    shop.members.iter().for_each(|member| member.expect_absent("Deployment", "old"));
    eventually("its Works to go", || {
        let works = shop.plane.within("").list("Work");
        ensure!(works.iter().all(|work| work["spec"]["workload"]["manifests"][0].namespace() != namespace));
        Ok(())
    });
}
