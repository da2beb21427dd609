//! Who may approve, and that nobody else gets past a gate.

use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::{Client, kubeconfig};
use serde_json::{Value, json};

use super::{GATED, Shop, action};
use crate::harness::manifests::deployment;
use crate::harness::{Cluster, Fleet, block_on, eventually};

/// The control plane as a user who has every right on these resources of the shop, and no other.
fn as_user(fleet: &Fleet, shop: &Shop, user: &str, group: &str, resources: &str) -> Cluster {
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1";
    shop.plane.apply(&format!(
        "{{{rbac}, kind: Role, metadata: {{name: {user}}}, rules: [{{apiGroups: [{group}], resources: [{resources}], verbs: ['*']}}]}}
---
{{{rbac}, kind: RoleBinding, metadata: {{name: {user}}}, roleRef: {{kind: Role, name: {user}}}, subjects: [{{kind: User, name: {user}}}]}}"
    ));
    let mut config = block_on(kubeconfig::load(Some(&fleet.file("kubeconfig")), None)).unwrap();
    config.auth_info.impersonate = Some(user.into());
    let mut plane = shop.plane.clone();
    plane.client = block_on(async { Client::new(&config) }).unwrap();
    plane
}

#[test]
fn approving_is_plain_rbac_and_the_approvers_name_cannot_be_forged() {
    let (fleet, shop) = Shop::shared();
    let approver = as_user(&fleet, &shop, "approver", "flotilla.io", "rolloutactions, rolloutactions/status");
    let editor = as_user(&fleet, &shop, "editor", "apps", "deployments");
    shop.stage(GATED);
    shop.set_image("web:2");
    shop.expect("phase: Waiting, release: 2");

    let approval = action("go", "action: Approve, release: 2, stage: fleet");
    assert!(format!("{:#}", editor.try_apply(&approval).unwrap_err()).contains("forbidden"));
    let mut forged = yaml::objects(approval.as_bytes()).unwrap().remove(0);
    forged.set_annotation("flotilla.io/requested-by", "boss");
    forged["status"] = json!({"by": "boss"});
    let actions = approver.api("RolloutAction");
    block_on(actions.create::<Value>(&forged)).unwrap();
    shop.plane.expect("RolloutAction", "go", "{status: {result: Done, by: approver}}");
    shop.expect("phase: Complete, history: [{}, {approvals: [{stage: fleet, by: approver}]}]");

    let renamed = approver.patch("RolloutAction", "go", "{metadata: {annotations: {flotilla.io/requested-by: boss}}}");
    assert_eq!(renamed.annotation("flotilla.io/requested-by"), Some("approver"));
    let refusal = block_on(actions.merge_patch_status::<Value>("go", &json!({"status": {"by": "boss"}}))).unwrap_err();
    assert!(refusal.to_string().contains("cannot be set"), "{refusal}");
    let refusal = block_on(actions.merge_patch::<Value>("go", &json!({"spec": {"release": 3}}))).unwrap_err();
    assert!(refusal.to_string().contains("cannot be changed"), "{refusal}");
}

#[test]
fn whoever_may_only_edit_deployments_gets_past_no_gate() {
    let (fleet, shop) = Shop::shared();
    let editor = as_user(&fleet, &shop, "editor", "apps", "deployments");
    eventually("the role to take effect", || editor.check("Deployment", "web", "{}"));
    editor.patch("Deployment", "web", "{metadata: {labels: {staged: 'yes'}}}");
    shop.members.iter().for_each(|it| drop(it.expect("Deployment", "web", "{metadata: {labels: {staged: 'yes'}}}")));
    let selector = "{apiVersion: apps/v1, kind: Deployment, labelSelector: {matchLabels: {staged: 'yes'}}}";
    shop.stage(&format!("resourceSelectors: [{selector}], {GATED}"));
    let protected = shop.members[1].get("Deployment", "web").unwrap();
    let is_stopped_after = |release: i64, image: &str| {
        shop.expect(&format!("phase: Waiting, release: {release}"));
        shop.have(&format!("{image} web:1 web:1")).unwrap();
        let copy = shop.members[1].get("Deployment", "web").unwrap();
        assert_eq!((copy.uid(), copy.annotations().count()), (protected.uid(), protected.annotations().count()));
    };

    // Out of the selector's reach, with annotations that look like ours.
    let annotations = "{flotilla.io/deleted-templates: x, flotilla.io/rollout: none, a.karmada.io/skip: 'true'}";
    let spec = "{template: {spec: {containers: [{name: app, image: 'web:2'}]}}}";
    let metadata = format!("{{labels: {{staged: null}}, annotations: {annotations}}}");
    editor.patch("Deployment", "web", &format!("{{metadata: {metadata}, spec: {spec}}}"));
    is_stopped_after(2, "web:2");

    shop.at_once(|| {
        editor.patch("Deployment", "web", "{metadata: {finalizers: [orphan]}}");
        editor.delete("Deployment", "web");
        editor.expect_absent("Deployment", "web");
        editor.apply(&deployment("web", 1, "web:3"));
    });
    is_stopped_after(3, "web:3");

    shop.at_once(|| {
        editor.delete("Deployment", "web");
        editor.apply(&deployment("web", 1, "web:4"));
    });
    is_stopped_after(4, "web:4");

    // Once the release that leaves the policy has been approved, the object is free.
    shop.act("go", "action: Approve, release: 4, stage: fleet");
    shop.expect("phase: Complete, clusters: null");
    editor.apply(&deployment("web", 1, "web:5"));
    shop.come_to("web:5 web:5 web:5");
    shop.expect("release: 4");
}
