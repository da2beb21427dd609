//! One bad thing harms nothing else.

use anyhow::ensure;
use flotilla_object::ObjectExt;
use flotilla_runtime::ApiError;
use http::Method;
use serde_json::{Value, json};

use crate::harness::manifests::{deployment, policy, policy_on};
use crate::harness::{Cluster, Fleet, block_on, consistently, eventually};
use crate::insight::plan;

pub const DEFINITION: &str = "CustomResourceDefinition";

/// The kind Tree in a group that is named after the namespace. Its objects take any fields.
pub fn definition(conversion: &str, versions: &[(&str, bool, bool)]) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |(name, served, storage): &(&str, bool, bool)| json!({"name": name, "served": served, "storage": storage, "schema": schema, "subresources": {"status": {}}});
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: {DEFINITION}, metadata: {{name: trees.$NS.example}},
          spec: {{group: $NS.example, scope: Namespaced, names: {{kind: Tree, plural: trees}},
            conversion: {conversion}, versions: {}}}}}",
        Value::from_iter(versions.iter().map(version))
    )
}

/// Defines trees everywhere, with a policy that sends those of `v1` to all members. Gives the kind's name.
fn plant(fleet: &Fleet, versions: &[(&str, bool, bool)]) -> String {
    for cluster in [fleet.member(1), fleet.member(2), fleet.member(3), fleet.plane.clone()] {
        cluster.apply(&definition("{strategy: None}", versions));
        cluster.api(&format!("Tree.{}.example", cluster.namespace));
    }
    fleet.plane.apply(&policy("placement: {}").replace("apps/v1, kind: Deployment", "$NS.example/v1, kind: Tree"));
    format!("Tree.{}.example", fleet.plane.namespace)
}

/// As text, since it may be too deep for a parser here.
fn create(plane: &Cluster, name: &str, spec: &str) -> Result<(), ApiError> {
    let (namespace, version) = (&plane.namespace, format!("{}.example/v1", plane.namespace));
    let body =
        format!(r#"{{"apiVersion": "{version}", "kind": "Tree", "metadata": {{"name": "{name}"}}, "spec": {spec}}}"#);
    let path = format!("/apis/{version}/namespaces/{namespace}/trees");
    block_on(plane.client.send(Method::POST, &path, "application/json", body.into())).map(drop)
}

#[test]
fn an_object_that_is_too_deep_or_reports_too_much_holds_up_no_other() {
    let fleet = Fleet::shared();
    let (plane, here) = (&fleet.plane, format!("-n {}", fleet.plane.namespace));
    let kind = plant(&fleet, &[("v1", true, true)]);
    create(plane, "sound", "{}").unwrap();
    for levels in [124, 130, 900] {
        let name = format!("deep{levels}");
        create(plane, &name, &format!("{}1{}", r#"{"a": "#.repeat(levels), "}".repeat(levels))).unwrap();
        plane.expect_condition(
            "ResourceBinding",
            &format!("{name}-tree"),
            "FullyApplied",
            false,
            "more than 100 levels",
        );
        fleet.flotilla(&format!("why {kind}/{name} {here}")).succeeds().says("more than 100 levels");
    }
    fleet.member(2).expect(&kind, "sound", "{}");
    let narrowed = policy_on("member1").replace("apps/v1, kind: Deployment", "$NS.example/v1, kind: Tree");
    let (code, text) = plan(&fleet, &here, &[&narrowed]);
    assert!(code == 1 && text.contains("DELETE on member2"), "{text}");

    for member in [1, 2, 3].map(|number| fleet.member(number)) {
        member.expect(&kind, "sound", "{}");
        let status = json!({"status": {"log": "x".repeat(600_000)}});
        block_on(member.api(&kind).merge_patch_status::<Value>("sound", &status)).unwrap();
    }
    plane.expect_condition("ResourceBinding", "sound-tree", "FullyApplied", true, "");
    plane.patch("PropagationPolicy", "all", "{spec: {suspension: {dispatching: true}}}");
    // The two edits arrive by different watches, and one that was applied before the suspension would wait for nothing.
    plane.expect("ResourceBinding", "sound-tree", "{spec: {suspension: {dispatching: true}}}");
    plane.patch(&kind, "sound", "{spec: {a: 1}}");
    plane.expect_condition("ResourceBinding", "sound-tree", "FullyApplied", false, "suspended");

    plane.delete(DEFINITION, &format!("trees.{}.example", plane.namespace));
    plane.expect_absent("ResourceBinding", "deep900-tree");
}

#[test]
fn a_copy_outlasts_the_version_that_its_template_was_made_in() {
    let fleet = Fleet::shared();
    let (plane, member) = (&fleet.plane, fleet.member(1));
    let kind = plant(&fleet, &[("v1", true, false), ("v2", true, true)]);
    create(plane, "young", "{}").unwrap();
    let same = json!({"metadata": {"uid": member.expect(&kind, "young", "{}").uid()}}).to_string();
    plane.apply(&definition("{strategy: None}", &[("v1", false, false), ("v2", true, true)]));
    let released = "{metadata: {labels: {propagationpolicy.karmada.io/permanent-id: null}, deletionTimestamp: null,
        ownerReferences: [{apiVersion: $NS.example/v2}]}}";
    let binding = plane.expect("ResourceBinding", "young-tree", released);
    // What the garbage collector does when it looks for the owner in a version that has just gone. It may be doing so too.
    block_on(plane.api("ResourceBinding").delete_if("young-tree", |it| it.uid() == binding.uid())).unwrap();
    eventually("another binding", || {
        ensure!(plane.check("ResourceBinding", "young-tree", released)?.uid() != binding.uid());
        Ok(())
    });
    consistently("the copy", 2, || member.check(&kind, "young", &same).map(drop));
    plane.delete(&kind, "young");
    member.expect_absent(&kind, "young");
}

#[test]
fn a_conversion_webhook_that_would_stall_the_control_plane_is_refused() {
    let fleet = Fleet::shared();
    let hook = "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: absent}}}}";
    let refusal = fleet.plane.try_apply(&definition(hook, &[("v1", true, true), ("v2", true, false)])).unwrap_err();
    assert!(format!("{refusal:#}").contains("store v2, stop serving it"), "{refusal:#}");
    fleet.plane.apply(&definition(hook, &[("v1", true, false), ("v2", true, true)]));
    fleet.plane.delete(DEFINITION, &format!("trees.{}.example", fleet.plane.namespace));
}

#[test]
fn a_plan_follows_a_dependency_of_many_and_refuses_a_file_that_would_exhaust_memory() {
    let fleet = Fleet::shared();
    let (plane, here) = (&fleet.plane, format!("-n {}", fleet.plane.namespace));
    let on = |cluster: &str| policy_on(cluster).replace("placement", "propagateDeps: true, placement");
    plane.apply(&on("member1"));
    plane.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}}");
    let names = Vec::from_iter((0..40).map(|number| format!("app{number}")));
    for name in &names {
        let volumes = "volumes: [{name: a, configMap: {name: shared}}], containers:";
        plane.apply(&deployment(name, 0, "app").replace("containers:", volumes));
    }
    for name in names.iter().map(|name| format!("{name}-deployment")).chain(["shared-configmap".into()]) {
        plane.expect_condition("ResourceBinding", &name, "FullyApplied", true, "");
    }
    let (code, text) = plan(&fleet, &here, &[&on("member2")]);
    assert!(code == 1 && text.matches("DELETE on member1").count() == 41 && !text.contains("script"), "{text}");

    let maps = format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{}{{}}]}}"#, r#"{"a":1},"#.repeat(7_500_000));
    let (code, text) = plan(&fleet, &here, &[&maps]);
    assert!(code == 2 && text.contains("keys and values; split it"), "{text}");
}
