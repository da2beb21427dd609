//! Members that refuse, fight back, or lose an API.

use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::{FLEET, during};
use crate::faults::stage;
use crate::harness::manifests::{policy, policy_on};
use crate::harness::{Cluster, block_on, consistently, eventually};
use crate::webhook::Server;

#[test]
fn a_member_that_answers_429_or_500_is_reported_and_retried() {
    let fleet = &FLEET.turn();
    let [plane, one, two] = stage(fleet, "refusals");
    let uid = two.get("Deployment", "web").unwrap().uid().to_owned();
    let (server, kind, mut replicas) = (Server::start("fault"), "ValidatingWebhookConfiguration", 1);
    for code in [429, 500] {
        let told = &format!("refused with {code}");
        two.apply(&format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: {kind}, metadata: {{name: fault}},
              webhooks: [{{name: fault.example.com, admissionReviewVersions: [v1], sideEffects: None,
                clientConfig: {{url: 'https://127.0.0.1:{}/refuse/{code}', caBundle: {}}},
                rules: [{{operations: ['*'], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}}]}}]}}",
            server.port, server.ca_bundle
        ));
        eventually("the fault to set in", || {
            let tried = block_on(two.api("Deployment").dry_run().merge_patch::<Value>("web", &json!({})));
            anyhow::ensure!(tried.is_err_and(|error| error.code() == Some(code)));
            Ok(())
        });
        replicas += 1;
        plane.patch("Deployment", "web", &format!("{{spec: {{replicas: {replicas}}}}}"));
        one.expect("Deployment", "web", &format!("{{spec: {{replicas: {replicas}}}}}"));
        plane.expect_condition("ResourceBinding", "web-deployment", "FullyApplied", false, told);
        two.delete(kind, "fault");
        two.expect("Deployment", "web", &format!("{{metadata: {{uid: {uid}}}, spec: {{replicas: {replicas}}}}}"));
        plane.expect_condition("ResourceBinding", "web-deployment", "FullyApplied", true, "");
    }
}

#[test]
fn a_field_that_the_member_keeps_rewriting_starts_no_hot_loop() {
    let fleet = &FLEET.turn();
    let [plane, one, _] = stage(fleet, "fight");
    let rewrite = |_| drop(one.patch("Deployment", "web", "{spec: {replicas: 7}}"));
    during(rewrite, || {
        plane.expect_condition("ResourceBinding", "web-deployment", "FullyApplied", false, "keeps changing it back");
        let before = one.get("Deployment", "web").unwrap().generation();
        consistently("the fight staying slow", 3, || {
            let changes = one.get("Deployment", "web").unwrap().generation() - before;
            anyhow::ensure!(changes <= 8, "{changes} changes");
            Ok(())
        });
    });
    // An edit by the user does not wait for the pause to end.
    plane.patch("Deployment", "web", "{spec: {replicas: 2}}");
    one.expect("Deployment", "web", "{spec: {replicas: 2}}");
    plane.expect_condition("ResourceBinding", "web-deployment", "FullyApplied", true, "");
}

#[test]
fn a_preserving_work_is_deleted_through_write_conflicts() {
    let fleet = &FLEET.turn();
    let [plane, one, _] = stage(fleet, "preserve");
    plane.apply(&policy("preserveResourcesOnDeletion: true, placement: {clusterAffinity: {clusterNames: [member1]}}"));
    let copy = one.get("Deployment", "web").unwrap();
    let (works, name) = (plane.within("karmada-es-member1"), copy.annotation("work.karmada.io/name").unwrap());
    works.expect("Work", name, "{spec: {preserveResourcesOnDeletion: true}}");

    // Both the copy and the Work change under the deletion's feet.
    let touch = |at: &Cluster, kind: &str, name: &str, count: u32| {
        let patch = json!({"metadata": {"annotations": {"touched": count.to_string()}}});
        drop(block_on(at.api(kind).merge_patch::<Value>(name, &patch)));
    };
    let jostle = |count| {
        touch(&one, "Deployment", "web", count);
        touch(&works, "Work", name, count);
    };
    during(jostle, || {
        plane.delete("Deployment", "web");
        works.expect_absent("Work", name);
    });
    plane.expect_absent("ResourceBinding", "web-deployment");
    let released = format!("{{metadata: {{uid: {}}}}}", copy.uid());
    assert_eq!(one.check("Deployment", "web", &released).unwrap().label("karmada.io/managed"), None);
}

#[test]
fn a_removed_crd_and_a_lost_api_group_take_nothing_else_with_them() {
    let fleet = &FLEET.turn();
    let [plane, one, two] = stage(fleet, "kinds");
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kites.example.com},
        spec: {group: example.com, scope: Namespaced, names: {kind: Kite, plural: kites}, versions: [{name: v1,
          served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";
    [&plane, &one, &two].iter().for_each(|at| at.apply(crd));
    plane.apply(
        &policy_on("member1, member2").replace("Deployment}", "Deployment}, {apiVersion: example.com/v1, kind: Kite}"),
    );
    plane.apply("{apiVersion: example.com/v1, kind: Kite, metadata: {name: red}, spec: {tail: 1}}");
    let uids = || {
        [one.expect("Kite", "red", "{}"), two.expect("Deployment", "web", "{}")].map(|it| it["metadata"]["uid"].clone())
    };
    two.expect("Kite", "red", "{}");
    let before = uids();

    // The group is handed to a server that is not there, while its objects stay stored.
    one.apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com,
            labels: {kube-aggregator.kubernetes.io/automanaged: 'false'}},
          spec: {group: example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10,
            insecureSkipTLSVerify: true, service: {namespace: $NS, name: absent}}}",
    );
    two.delete("CustomResourceDefinition", "kites.example.com");
    plane.expect_condition("Cluster", "member1", "CompleteAPIEnablements", false, "example.com/v1");
    plane.patch("Kite", "red", "{spec: {tail: 2}}");
    plane.expect_condition("ResourceBinding", "red-kite", "FullyApplied", false, "member1");
    plane.patch("Deployment", "web", "{spec: {replicas: 2}}");
    [&one, &two].iter().for_each(|at| drop(at.expect("Deployment", "web", "{spec: {replicas: 2}}")));

    one.delete("APIService", "v1.example.com");
    two.expect_absent("CustomResourceDefinition", "kites.example.com");
    two.apply(crd);
    [&one, &two].iter().for_each(|at| drop(at.expect("Kite", "red", "{spec: {tail: 2}}")));
    plane.expect_condition("ResourceBinding", "red-kite", "FullyApplied", true, "");
    assert_eq!(uids(), before);
}

#[test]
fn unjoin_names_a_revoked_role_and_spares_the_members_own_objects() {
    let fleet = &FLEET.turn();
    let [plane, one, two] = stage(fleet, "leaving");
    one.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}");
    fleet.flotilla("unjoin member1 --cluster-context member1 --delete-workloads --wait 90s").succeeds();
    assert_eq!(one.get("Deployment", "web"), None);
    one.check("ConfigMap", "mine", "{}").unwrap();
    one.check("Namespace", "leaving", "{status: {phase: Active}}").unwrap();

    two.delete("ClusterRoleBinding", &crate::membership::credentials::accounts(&plane, "member2").role());
    let unjoin = || fleet.flotilla("unjoin member2 --cluster-context member2 --delete-workloads --wait 1s");
    unjoin().fails("is still there");
    plane.expect_condition("Cluster", "member2", "Removable", false, "forbidden");
    unjoin().fails("forbidden");
    let forced = fleet.flotilla("unjoin member2 --cluster-context member2 --delete-workloads --wait 0 --force");
    forced.succeeds().says("unjoined by force").says("Deployment.apps leaving/web");
    plane.expect_absent("Cluster", "member2");
    two.check("Deployment", "web", "{}").unwrap();

    plane.expect_absent("Namespace", "karmada-es-member2");
    one.expect_absent("Namespace", "karmada-cluster");
    fleet.flotilla("up --members 2").succeeds();
    one.expect("Deployment", "web", "{}");
}
