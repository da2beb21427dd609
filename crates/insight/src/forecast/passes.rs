//! Whole passes, taken in a forecast: what stays on a cluster, and what never reaches it.

use flotilla_api::{
    keys::{annotation, condition},
    names::Identity,
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt};
use flotilla_plan::{
    apply::removal::{self, Cause},
    claim::content::Content,
    pass::{self, BindingDecision, Progress, Snapshot, Write},
    world::World,
};
use serde_json::{Value, json};

use crate::{
    explain::explain,
    forecast::{forecast, merge::LAST_APPLIED},
    sample::*,
};

const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {}}";
const DIVIDED: &str = "placement: {replicaScheduling: {replicaSchedulingType: Divided}}";

fn id(api_version: &str, kind: &str, name: &str) -> Identity {
    Identity::new(api_version, kind, "shop", name)
}

fn selecting(api_version: &str, kind: &str, spec: &str) -> String {
    policy(&kind.to_lowercase(), &format!("resourceSelectors: [{{apiVersion: {api_version}, kind: {kind}}}], {spec}"))
}

fn effects(sample: &Sample, objects: &[&str]) -> Vec<String> {
    let (forecast, _) = forecast(&sample.world, &sample.changes(objects)).unwrap();
    let copies = forecast.objects.iter().flat_map(|it| it.copies.iter().map(move |copy| (&it.object.name, copy)));
    copies.map(|(name, copy)| format!("{:?} {name} on {}", copy.action, copy.cluster)).collect()
}

fn manifest<'a>(world: &'a World, id: &Identity, cluster: &str) -> &'a Value {
    let work = world.works(id).iter().find(|work| work.metadata.namespace.ends_with(cluster));
    &work.unwrap().spec.workload.manifests[0]
}

#[test]
fn a_claim_stays_when_its_workload_moves_or_lets_go_and_is_taken_up_again() {
    let database =
        WEB.replace("{containers:", "{volumes: [{name: d, persistentVolumeClaim: {claimName: data}}], containers:");
    let on = |placement: &str| policy("main", &format!("propagateDeps: true, {placement}"));
    let (claim, sample) = (id("v1", "PersistentVolumeClaim", "data"), Sample::new(&[CLAIM, &database, &on(EAST)]));
    let moves = ["Leave data on east", "Create data on west", "Delete web on east", "Create web on west"];
    assert_eq!(effects(&sample, &[&on(WEST)]), moves);

    let moved = sample.then(&[&on(WEST)]);
    let told = explain(&moved.world, moved.world.template(&web()).unwrap(), &Default::default()).to_string();
    assert!(told.contains("flotilla delete persistentvolumeclaim/data -n shop --cluster east"), "{told}");
    assert_eq!(effects(&moved, &[&on(EAST)])[..1], ["Leave data on west"]);

    let unneeded = moved.then(&[WEB]);
    assert_eq!(Vec::from_iter(removal::left_behind_on(&unneeded.world.bindings[&claim])), ["east", "west"]);
    assert!(unneeded.world.works(&claim).iter().all(|work| work.spec.suspend_dispatching == Some(true)));
    let emptied = unneeded
        .and(|it| it.edit_works(&claim, |works| works.iter_mut().for_each(|it| it.status.manifest_statuses.clear())));
    let tidied = emptied.then(&[&CLAIM.replace("spec: {}", "spec: {volumeMode: Block}")]);
    assert!(tidied.world.works(&claim).is_empty() && !tidied.world.bindings.contains_key(&claim));
}

#[test]
fn a_namespace_stays_where_a_copy_is_still_wanted_in_it() {
    let skip = "labels: {namespace.karmada.io/skip-auto-propagation: 'true'}";
    let namespace = format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: shop, {skip}}}}}");
    let on =
        |placement| selecting("v1", "Namespace", placement).replace("PropagationPolicy", "ClusterPropagationPolicy");
    let sample = Sample::new(&[&namespace, &on(""), WEB, &policy("main", EAST)]);
    assert_eq!(
        [effects(&sample, &[&on(WEST)]), effects(&sample, &[&on(EAST)])],
        [["Leave shop on east"], ["Delete shop on west"]]
    );
}

#[test]
fn suspension_holds_a_removal_back_until_it_ends() {
    let suspended = policy("main", &format!("suspension: {{dispatching: true}}, {EAST}"));
    let sample = Sample::new(&[WEB, &policy("main", "")]);
    assert_eq!(effects(&sample, &[&suspended]), [""; 0]);
    assert_eq!(effects(&sample.then(&[&suspended]), &[&policy("main", EAST)]), ["Delete web on west"]);
}

#[test]
fn an_edit_that_no_policy_passes_on_is_not_fully_applied() {
    let is_applied = |it: &Sample| it.world.bindings[&web()].status.conditions.is_true(condition::FULLY_APPLIED);
    let away = policy("main", "resourceSelectors: [{apiVersion: v1, kind: Secret}]");
    let released = Sample::new(&[WEB, &policy("main", EAST), &away]);
    let edited = released.clone().then(&[&WEB.replace("web:1", "web:2")]);
    assert_eq!([is_applied(&released), is_applied(&edited), is_applied(&edited.then(&[WEB]))], [true, false, true]);
}

#[test]
fn an_indexed_job_goes_whole_to_one_cluster() {
    for (mode, expected) in [("Indexed", &[4][..]), ("NonIndexed", &[2, 2])] {
        let spec = json!({"completionMode": mode, "parallelism": 2, "completions": 4});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "run"}, "spec": spec});
        let Sample { world, .. } = Sample::new(&[&job.to_string(), &selecting("batch/v1", "Job", DIVIDED)]);
        let works = world.works(&id("batch/v1", "Job", "run")).iter();
        assert_eq!(
            Vec::from_iter(works.map(|it| it.spec.workload.manifests[0]["spec"]["completions"].clone())),
            expected
        );
    }
}

#[test]
fn only_the_copy_beside_an_autoscaler_keeps_its_replicas() {
    let autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h},
        spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}";
    let scaled = selecting("autoscaling/v2", "HorizontalPodAutoscaler", EAST);
    let sample = Sample::new(&[WEB, &policy("main", ""), autoscaler, &scaled]);
    assert_eq!(effects(&sample, &[&WEB.replace("replicas: 3", "replicas: 2")]), ["Change web on west"]);
}

#[test]
fn a_stateful_set_keeps_its_claims_when_a_share_moves_but_not_when_it_is_scaled_down() {
    let policy = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}";
    let set = |replicas| {
        WEB.replace("Deployment", "StatefulSet").replace("replicas: 3", &format!("replicas: {replicas}, {policy}"))
    };
    let on = |more: &str| {
        selecting("apps/v1", "StatefulSet", &DIVIDED.replace("placement: {", &format!("placement: {{{more}")))
    };
    let id = id("apps/v1", "StatefulSet", "web");
    // The member goes on reporting its four pods.
    let running = |works: &mut Vec<Work>| works[0].status.manifest_statuses[0].status = Some(json!({"replicas": 4}));
    let sample =
        Sample::new(&[&set(4), &on("clusterAffinity: {clusterNames: [east]}, ")]).and(|it| it.edit_works(&id, running));
    for (change, expected) in [(set(2), "Delete"), (on(""), "Retain")] {
        let Sample { world, .. } = sample.clone().then(&[&change]);
        let spec = &manifest(&world, &id, "east")["spec"];
        assert_eq!(
            (&spec["replicas"], &spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"]),
            (&json!(2), &json!(expected))
        );
    }
}

#[test]
fn a_value_that_an_override_replaces_is_nowhere_in_the_work_and_the_salt_nowhere_but_on_the_secret() {
    let metadata = json!({"name": "db", "annotations": {LAST_APPLIED: "{\"data\":{\"a\":\"hunter1\"}}"}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": "hunter1"}});
    let site = overriding("{plaintext: [{operator: replace, path: /data/a, value: other}]}");
    let Sample { world, .. } = Sample::new(&[&site, &secret.to_string(), &selecting("v1", "Secret", EAST)]);
    let id = id("v1", "Secret", "db");
    let (template, stored) =
        (world.template(&id).unwrap(), json!([world.works(&id), &*world.bindings[&id]]).to_string());
    assert!(template.annotation(annotation::SALT).is_some());
    for hidden in ["hunter1", annotation::SALT, &Content::of(template, None).plain] {
        assert!(!stored.contains(hidden), "{hidden} is in {stored}");
    }
}

#[test]
fn a_deleted_work_is_recalled_unless_its_copy_is_to_go() {
    let recalled = |cause: Option<Cause>, template: &str, uid: &str, waited: i64, placement: &str| {
        let Sample { mut world, .. } = Sample::new(&[WEB, &policy("main", EAST)]);
        let deleted = world.now.plus_seconds(-waited);
        world.edit_works(&web(), |works| {
            works[0].metadata.deletion_timestamp = Some(deleted);
            works[0].metadata.annotations.extend(cause.map(|it| (annotation::REMOVAL.into(), it.name().into())));
        });
        let then = Sample::new(&[template, &policy("main", placement)]).world;
        let (mut template, id) = (Value::clone(then.template(&web()).unwrap()), web());
        template["metadata"]["uid"] = format!("{id}{uid}").into();
        let scene = world.scene(&id, None);
        let snapshot = Snapshot { binding: Some(&then.bindings[&id]), ..scene.snapshot(&template) };
        let writes = pass::decide_works(&snapshot, &Progress::default(), &BindingDecision::default()).agenda.writes;
        writes.iter().find_map(|write| if let Write::Recall { heir, .. } = write { Some(heir.is_some()) } else { None })
    };
    let (moved, deleted, edited) = (Some(Cause::Moved), Some(Cause::TemplateDeleted), WEB.replace("web:1", "web:2"));
    assert_eq!(recalled(None, WEB, "", 0, EAST), Some(true));
    assert_eq!(recalled(None, WEB, "", 0, WEST), Some(true), "it goes by the usual steps, after its replacement");
    assert_eq!(recalled(moved, WEB, "", 0, WEST), None);
    assert_eq!(recalled(moved, &edited, "", 0, EAST), Some(true));
    assert_eq!(recalled(deleted, WEB, "anew", 0, EAST), None, "a member that answers starts afresh");
    assert_eq!(recalled(deleted, WEB, "anew", 5, EAST), Some(false));
    assert_eq!(recalled(deleted, &edited, "anew", 5, EAST), None);
}

#[test]
fn a_lost_binding_or_work_moves_nothing_and_takes_no_dependency_along() {
    let spread = policy("main", &format!("propagateDeps: true, {PACKED}"));
    let sample = Sample::new(&[WEB, SETTINGS, &policy("main", &format!("propagateDeps: true, {WEST}")), &spread]);
    let lost = sample.clone().and(|world| drop(world.bindings.remove(&web()))).again();
    assert_eq!(lost.world.bindings[&web()].spec.clusters, sample.world.bindings[&web()].spec.clusters);

    let lost = sample.and(|world| world.edit_works(&web(), Vec::clear));
    assert_eq!(effects(&lost, &[&SETTINGS.replace("a: b", "a: c")]), ["Change settings on west"]);
}

#[test]
fn the_move_of_many_that_share_a_dependency_is_foreseen_to_its_end() {
    let parents = Vec::from_iter((0..40).map(|number| WEB.replace("name: web", &format!("name: web-{number}"))));
    let on = |placement: &str| policy("main", &format!("propagateDeps: true, {placement}"));
    let sample = Sample::new(&[SETTINGS, &on(EAST)]).then(&Vec::from_iter(parents.iter().map(String::as_str)));
    assert_eq!(effects(&sample, &[&on(WEST)])[..2], ["Delete settings on east", "Create settings on west"]);
}

#[test]
fn a_dependency_brings_its_own_and_a_circle_of_them_goes_with_its_parent() {
    let chart = |name: &str, source: &str| {
        format!(
            "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {{name: {name}}},
              spec: {{sourceRef: {{kind: HelmChart, name: {source}}}}}}}"
        )
    };
    let placed =
        selecting("source.toolkit.fluxcd.io/v1", "HelmChart, name: first", &format!("propagateDeps: true, {EAST}"));
    let served =
        json!([{"groupVersion": "source.toolkit.fluxcd.io/v1", "resources": [{"name": "n", "kind": "HelmChart"}]}]);
    let serve = |world: &mut World| {
        world.clusters.get_mut("east").unwrap().status.api_enablements = serde_json::from_value(served).unwrap();
    };
    let sample = Sample::new(&[&chart("first", "a"), &chart("a", "b"), &chart("b", "a")]).and(serve);
    assert_eq!(effects(&sample, &[&placed]), ["Create a on east", "Create b on east", "Create first on east"]);
    let cut = effects(&sample.then(&[&placed]), &[&chart("first", "none")]);
    assert_eq!(cut, ["Delete a on east", "Delete b on east", "Change first on east"]);
}

#[test]
fn a_binding_leaves_out_the_statuses_that_it_has_no_room_for() {
    let bulky = |works: &mut Vec<Work>| {
        works
            .iter_mut()
            .for_each(|it| it.status.manifest_statuses[0].status = Some(json!({"log": "x".repeat(600_000)})));
    };
    let Sample { world, .. } = Sample::new(&[WEB, &policy("main", "")]).and(|it| it.edit_works(&web(), bulky)).again();
    let items = &world.bindings[&web()].status.aggregated_status;
    assert_eq!(Vec::from_iter(items.iter().map(|it| (it.applied, it.status.is_some()))), [(true, true), (true, false)]);
}

#[test]
fn an_edit_waits_for_each_clusters_stage_and_scaling_does_not() {
    let rollout = "{apiVersion: flotilla.io/v1alpha1, kind: RolloutPolicy, metadata: {name: careful},
        spec: {stages: [{name: canary, clusters: {clusterNames: [west]}, approval: Manual}]}}";
    let sample = Sample::new(&[WEB, &policy("main", "propagateDeps: true"), rollout]);
    let staged = |objects: &[&str]| {
        let (forecast, _) = forecast(&sample.world, &sample.changes(objects)).unwrap();
        let copies = forecast.objects.iter().flat_map(|it| it.copies.iter().map(move |copy| (&it.object.name, copy)));
        Vec::from_iter(
            copies.map(|(name, it)| format!("{name} {} {}", it.cluster, it.stage.as_deref().unwrap_or("now"))),
        )
    };
    let (edited, scaled) = (WEB.replace("web:1", "web:2"), WEB.replace("replicas: 3", "replicas: 2"));
    assert_eq!(staged(&[&scaled]), ["web east now", "web west now"]);
    assert_eq!(staged(&[&edited]), ["web east rest", "web west canary"]);
    assert_eq!(
        staged(&[&scaled.replace("web:1", "web:2")]),
        ["web east now", "web east rest", "web west now", "web west canary"]
    );
    assert_eq!(staged(&[SETTINGS]), ["settings east rest", "settings west canary"]);

    let waiting = sample.then(&[&edited]);
    assert_eq!(effects(&waiting, &[&policy("rival", EAST)]), [""; 0]);
    let Sample { world, .. } = waiting;
    let told = explain(&world, world.template(&web()).unwrap(), &Default::default()).to_string();
    assert!(told.contains("RolloutPolicy shop/careful covers it") && told.contains("west, in stage canary"), "{told}");
}
