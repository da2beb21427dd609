mod edits;
mod pruning;
mod shares;

use flotilla_api::binding::BindingSpec;
use flotilla_api::cluster::SyncMode;
use serde_json::{from_value, json};

use super::*;
use crate::apply::retain;
use crate::interpret::Builtin;
use crate::place::failover::Situation;
use crate::place::handover::Handover;

/// A template, its binding and its overrides, with the Works stored so far.
struct Scene {
    template: Value,
    binding: Option<Binding>,
    overrides: Vec<OverridePolicy>,
    works: Vec<Work>,
    mode: SyncMode,
}

impl Scene {
    fn new(api_version: &str, kind: &str, mut template: Value) -> Self {
        template.set_at(&["apiVersion"], api_version);
        template.set_at(&["kind"], kind);
        for (field, value) in [("namespace", "shop"), ("name", "web"), ("uid", "template-uid")] {
            template.set_at(&["metadata", field], value);
        }
        let mut binding =
            Binding { metadata: flotilla_object::ObjectMeta::named("shop", "web-binding"), ..Default::default() };
        binding.metadata.labels.insert(label::BINDING_ID.into(), "binding-id".into());
        Self { template, binding: Some(binding), overrides: Vec::new(), works: Vec::new(), mode: SyncMode::Push }
    }

    fn spec(&mut self) -> &mut BindingSpec {
        &mut self.binding.as_mut().unwrap().spec
    }

    fn place(&mut self, how: &str, shares: &[(&str, i32)]) {
        let spec = self.spec();
        spec.replica_requirements = Some(Default::default());
        spec.placement = from_value(json!({"replicaScheduling": {"replicaSchedulingType": how}})).unwrap();
        let targets = shares.iter().map(|(name, replicas)| json!({"name": name, "replicas": replicas}));
        spec.clusters = from_value(targets.collect()).unwrap();
    }

    fn patch(&mut self, path: &str, value: Value) {
        let rule = json!({"overriders": {"plaintext": [{"path": path, "operator": "add", "value": value}]}});
        let policy =
            json!({"metadata": {"name": format!("o{}", self.overrides.len())}, "spec": {"overrideRules": [rule]}});
        self.overrides.push(from_value(policy).unwrap());
    }

    fn try_render(&self, cluster: &str) -> Result<Work, RenderError> {
        let namespace = names::execution_namespace(cluster);
        let situation = Situation { clusters: &[], works: &[], now: Default::default() };
        let mut target = Cluster { metadata: flotilla_object::ObjectMeta::named("", cluster), ..Default::default() };
        target.spec.sync_mode = self.mode;
        work(&Input {
            share: self.binding.as_ref().map(|it| Handover::of(it, &situation).share(cluster)).unwrap_or_default(),
            is_autoscaled: false,
            served: &["example.com/v1beta1".into()],
            interpreter: &Builtin,
            template: &self.template,
            binding: self.binding.as_ref(),
            cluster: &target,
            overrides: &Vec::from_iter(&self.overrides),
            existing: self.works.iter().find(|work| work.metadata.namespace == namespace),
            siblings: &Vec::from_iter(&self.works),
            name: "web-work",
            new_id: &format!("id-{}", self.works.len()),
        })
    }

    /// Stores the cluster's Work, and checks that a second pass would not change it, and that admission would only mark it.
    fn render(&mut self, cluster: &str) -> Work {
        let work = self.try_render(cluster).unwrap();
        self.works.retain(|stored| stored.metadata.namespace != work.metadata.namespace);
        self.works.push(work.clone());
        assert_eq!(self.try_render(cluster).unwrap(), work, "a second pass changed the Work");
        let mut admitted = work.clone();
        adopt(&mut admitted);
        assert_eq!(admitted.spec.workload.manifests, Vec::from_iter(stamped(&work)), "admission changed the Work");
        work
    }

    fn manifest(&mut self, cluster: &str) -> Value {
        stamped(&self.render(cluster)).next().unwrap()
    }
}

#[test]
fn a_work_and_its_manifest_lead_back_to_their_origin() {
    let metadata = json!({
        "generation": 3, "resourceVersion": "9", "finalizers": ["f"], "ownerReferences": [{}],
        "labels": {"tier": "web"}, "annotations": {annotation::AWAITING_CHANGE: "x"},
    });
    let work = Scene::new("v1", "ConfigMap", json!({"metadata": metadata, "status": {}})).render("m1");
    let origin = json!({
        "resourcebinding.karmada.io/name": "web-binding",
        "resourcebinding.karmada.io/namespace": "shop",
        "work.karmada.io/conflict-resolution": "abort",
    });
    assert_eq!(
        json!(work.metadata),
        json!({
            "name": "web-work", "namespace": "karmada-es-m1", "finalizers": ["karmada.io/execution-controller"],
            "labels": {"resourcebinding.karmada.io/permanent-id": "binding-id", "work.karmada.io/permanent-id": "id-0"},
            "annotations": origin,
        })
    );
    assert_eq!(
        work.spec.workload.manifests[0]["metadata"],
        json!({"name": "web", "namespace": "shop", "labels": {"tier": "web"}, "annotations": {
            "resourcetemplate.karmada.io/generation": "3",
            "resourcetemplate.karmada.io/uid": "template-uid",
            "work.karmada.io/conflict-resolution": "abort",
        }})
    );
    assert_eq!(
        Vec::from_iter(stamped(&work)),
        [json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {
            "name": "web", "namespace": "shop",
            "labels": {
                "karmada.io/managed": "true",
                "resourcebinding.karmada.io/permanent-id": "binding-id",
                "tier": "web",
                "work.karmada.io/permanent-id": "id-0",
            },
            "annotations": {
                "resourcebinding.karmada.io/name": "web-binding",
                "resourcebinding.karmada.io/namespace": "shop",
                "resourcetemplate.karmada.io/generation": "3",
                "resourcetemplate.karmada.io/managed-annotations":
                    "resourcebinding.karmada.io/name,resourcebinding.karmada.io/namespace,\
                     resourcetemplate.karmada.io/generation,resourcetemplate.karmada.io/managed-annotations,\
                     resourcetemplate.karmada.io/managed-labels,resourcetemplate.karmada.io/uid,\
                     work.karmada.io/conflict-resolution,work.karmada.io/name,work.karmada.io/namespace",
                "resourcetemplate.karmada.io/managed-labels":
                    "karmada.io/managed,resourcebinding.karmada.io/permanent-id,tier,work.karmada.io/permanent-id",
                "resourcetemplate.karmada.io/uid": "template-uid",
                "work.karmada.io/conflict-resolution": "abort",
                "work.karmada.io/name": "web-work",
                "work.karmada.io/namespace": "karmada-es-m1",
            },
        }})]
    );
}

#[test]
fn a_manifest_is_stored_with_its_marks_for_an_agent_and_where_it_had_them() {
    let exported =
        json!({"metadata": {"labels": {label::MANAGED: "true"}, "annotations": {annotation::WORK_NAME: "x"}}});
    for (template, is_bound) in [(json!({}), true), (json!({}), false), (exported, true)] {
        let scene = |mode| {
            let scene = Scene::new("v1", "ConfigMap", template.clone());
            Scene { mode, binding: scene.binding.clone().filter(|_| is_bound), ..scene }
        };
        let (mut pushing, mut pulling) = (scene(SyncMode::Push), scene(SyncMode::Pull));
        let (pushed, pulled) = (pushing.render("m1"), pulling.render("m1"));
        assert!(!is_stamped(&pushed));
        assert_eq!(Vec::from_iter(stamped(&pushed)), pulled.spec.workload.manifests);

        (pushing.mode, pulling.mode) = (SyncMode::Pull, SyncMode::Push);
        assert_eq!((pushing.render("m1"), pulling.render("m1")), (pulled.clone(), pulled));
    }
}

#[test]
fn releasing_a_copy_leaves_only_what_its_author_wrote() {
    for namespace in ["shop", ""] {
        let claim = json!({
            "generation": 1,
            "labels": {"tier": "web", label::CLUSTER_POLICY_ID: "p"}, "annotations": {annotation::CLUSTER_POLICY_NAME: "p"},
        });
        let mut scene = Scene::new("v1", "ServiceAccount", json!({"metadata": claim, "secrets": [{"name": "s"}]}));
        scene.binding.as_mut().unwrap().metadata.namespace = namespace.into();
        let mut copy = scene.manifest("m1");
        assert_eq!(copy.annotation(annotation::MANAGED_ENTRIES), Some("secrets/s"));
        assert_eq!(copy.annotation(annotation::CLUSTER_BINDING_NAME).is_some(), namespace.is_empty());
        retain::release(&mut copy);
        assert_eq!(copy["metadata"], json!({"name": "web", "namespace": "shop", "labels": {"tier": "web"}}));
    }
}

#[test]
fn an_existing_work_keeps_what_is_not_ours_and_loses_what_no_longer_applies() {
    let mut scene = Scene::new("v1", "ConfigMap", json!({}));
    scene.patch("/data", json!({"a": "1"}));
    assert!(scene.render("m1").metadata.annotations.contains_key(annotation::APPLIED_CLUSTER_OVERRIDES));
    let stored = &mut scene.works[0];
    stored.metadata.resource_version = "7".into();
    stored.metadata.labels.insert("theirs".into(), "x".into());
    stored.metadata.finalizers.insert(0, "example.com/hold".into());
    stored.status.manifest_statuses.push(Default::default());
    let mut expected = stored.clone();
    expected.metadata.annotations.remove(annotation::APPLIED_CLUSTER_OVERRIDES);
    expected.spec.workload.manifests[0].remove_at(&["data"]);
    scene.overrides.clear();
    assert_eq!(scene.render("m1"), expected);
}

#[test]
fn an_automatic_namespace_owns_its_work_until_a_binding_takes_over() {
    let mut scene = Scene::new("v1", "Namespace", json!({}));
    let binding = scene.binding.take();
    let automatic = scene.render("m1");
    assert_eq!(automatic.metadata.owner_references, [OwnerReference::controller(&scene.template)]);
    assert!(automatic.metadata.annotations.is_empty());
    scene.binding = binding;
    assert_eq!(scene.render("m1").metadata.owner_references, []);
    scene.binding = None;
    assert_eq!(scene.render("m1"), automatic);
}

#[test]
fn a_valid_conflict_annotation_outranks_the_policy() {
    for (annotated, policy, expected) in
        [("abort", "Overwrite", "abort"), ("overwrite", "Abort", "overwrite"), ("?", "Overwrite", "overwrite")]
    {
        let mut scene = Scene::new(
            "v1",
            "ConfigMap",
            json!({"metadata": {"annotations": {annotation::CONFLICT_RESOLUTION: annotated}}}),
        );
        scene.spec().conflict_resolution = from_value(json!(policy)).unwrap();
        assert_eq!(scene.manifest("m1").annotation(annotation::CONFLICT_RESOLUTION), Some(expected));
    }
}

#[test]
fn suspension_and_preservation_reach_the_work() {
    let mut scene = Scene::new("v1", "ConfigMap", json!({}));
    scene.spec().preserve_resources_on_deletion = Some(true);
    for (suspension, expected) in [
        (json!({"dispatching": true}), [true, true]),
        (json!({"dispatchingOnClusters": {"clusterNames": ["m2"]}}), [false, true]),
        (json!({"scheduling": true}), [false, false]),
    ] {
        scene.spec().suspension = from_value(suspension).unwrap();
        assert_eq!(["m1", "m2"].map(|cluster| scene.render(cluster).spec.suspend_dispatching), expected.map(Some));
    }
    assert_eq!(scene.render("m1").spec.preserve_resources_on_deletion, Some(true));
}

#[test]
fn preserved_state_goes_only_to_a_lone_new_successor() {
    for (mode, targets, expected) in [
        ("Directly", &[("m2", 1)][..], Some("42")),
        ("Gracefully", &[("m2", 1)], None),
        ("Directly", &[("m2", 1), ("m3", 1)], None),
        ("Directly", &[("m0", 1)], None),
    ] {
        let mut scene = Scene::new("v1", "ConfigMap", json!({}));
        scene.place("Duplicated", targets);
        let task = json!({
            "fromCluster": "m1", "reason": "r", "producer": "p", "purgeMode": mode,
            "preservedLabelState": {"checkpoint": "42"}, "clustersBeforeFailover": ["m0", "m1"],
        });
        scene.spec().graceful_eviction_tasks = vec![from_value(task).unwrap()];
        assert_eq!(scene.manifest(targets[0].0).label("checkpoint"), expected, "{mode} {targets:?}");
    }
}

#[test]
fn what_cannot_be_delivered_is_an_error_that_says_why() {
    for (path, value, cause) in [
        ("/metadata/name", json!("other"), r#"changes the name from "web" to "other""#),
        ("/metadata/namespace", json!("other"), "changes the namespace"),
        ("/kind", json!("Secret"), "changes the kind"),
        ("/apiVersion", json!("example.com/v1"), "changes the API group"),
        ("/no/such", json!(1), "plaintext[0]"),
        ("/data", json!({"a": "x".repeat(MAX_WORK_BYTES)}), "stores at most"),
        ("/data", json!({"a": "<".repeat(MAX_WORK_BYTES / 6)}), "stores at most"),
    ] {
        let mut scene = Scene::new("v1", "ConfigMap", json!({}));
        scene.patch(path, value);
        let error = scene.try_render("m1").map(drop).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_override_may_change_the_version_but_not_the_marks() {
    let mut scene = Scene::new("example.com/v2", "Widget", json!({}));
    scene.patch("/apiVersion", json!("example.com/v1"));
    scene.patch("/metadata/labels", json!({label::MANAGED: "false"}));
    let manifest = scene.manifest("m1");
    assert_eq!((manifest.api_version(), manifest.label(label::MANAGED)), ("example.com/v1", Some("true")));
}

#[test]
fn a_hand_written_work_is_pruned_and_marked() {
    let exported = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "resourceVersion": "4"},
        "spec": {"clusterIP": "10.0.0.1", "ports": [{"nodePort": 30001}]}, "status": {},
    });
    let mut work = Work::default();
    work.metadata.labels.insert(label::WORK_ID.into(), "id".into());
    work.spec.workload.manifests = vec![exported];
    adopt(&mut work);
    let manifest = &work.spec.workload.manifests[0];
    assert_eq!((&manifest["spec"], manifest.get("status")), (&json!({"ports": [{"nodePort": 30001}]}), None));
    assert_eq!((manifest.resource_version(), manifest.label(label::WORK_ID)), ("", Some("id")));
}
