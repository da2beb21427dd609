//! Whole passes over what Karmada has left.

use std::sync::Arc;

use flotilla_api::{
    binding::{Binding, GracefulEvictionTask, Health, TargetCluster},
    keys::annotation,
    names::Identity,
    work::Work,
};
use flotilla_object::{ObjectExt, Taint, Time};
use flotilla_plan::{
    inherit::{self, Marks, Takeover},
    world::World,
};
use serde_json::{Value, json};

use crate::{
    explain::explain,
    forecast::{Forecast, forecast, start},
    sample::*,
};

const DIVIDED: &str = "placement: {replicaScheduling: {replicaSchedulingType: Divided}}";
const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// The same state without anything that only our controllers record.
fn karmadas(objects: &[&str]) -> Sample {
    Sample::new(objects).and(|world| {
        for id in Vec::from_iter(world.templates.keys().cloned()) {
            let template = Arc::make_mut(&mut world.templates.get_mut(&id).unwrap()[0]);
            template.remove_annotation(annotation::SALT);
            let revision = template.resource_version().to_owned();
            if let Some(binding) = world.bindings.get_mut(&id).map(Arc::make_mut) {
                binding.metadata.annotations.retain(|key, _| !key.starts_with("flotilla.io/"));
                binding.spec.resource.resource_version = revision;
            }
            let is_karmadas = |key: &str| !key.starts_with("flotilla.io/") && key != annotation::DEPENDENCIES;
            world.edit_works(&id, |all| {
                all.iter_mut().for_each(|it| it.metadata.annotations.retain(|key, _| is_karmadas(key)))
            });
        }
    })
}

fn marks(world: &World, id: &Identity, holds: bool) -> Marks {
    inherit::marks(world, id, &Takeover { seen_until: world.now, new_policies: Default::default(), holds }, "salt")
}

fn mark(sample: Sample, holds: bool) -> Sample {
    sample.and(|world| {
        for id in Vec::from_iter(world.templates.keys().cloned()) {
            let Marks { works, binding, template } = marks(world, &id, holds);
            works.into_iter().for_each(|work| world.put_work(work));
            binding.into_iter().for_each(|binding| world.put_binding(binding));
            let stored = Arc::make_mut(&mut world.templates.get_mut(&id).unwrap()[0]);
            template.iter().for_each(|patch| json_patch::merge(stored, patch));
            assert_eq!(marks(world, &id, holds), Marks::default(), "marking {id} again");
        }
    })
}

fn listed(forecast: Forecast) -> Vec<String> {
    let copies = forecast.objects.iter().flat_map(|it| it.copies.iter().map(move |copy| (&it.object.name, copy)));
    copies.map(|(name, copy)| format!("{:?} {name} on {}", copy.action, copy.cluster)).collect()
}

/// Requires that the takeover changes nothing, and that `held` is what the marks prevent.
#[track_caller]
fn take_over(sample: Sample, held: &[&str]) -> Sample {
    assert_eq!(listed(start(&mark(sample.clone(), false).world).unwrap().0), held);
    let marked = mark(sample, true);
    assert_eq!(listed(start(&marked.world).unwrap().0), [""; 0]);
    let running = marked.restart();
    assert_eq!(listed(start(&running.world).unwrap().0), [""; 0]);
    running
}

fn effects(sample: &Sample, objects: &[&str]) -> Vec<String> {
    listed(forecast(&sample.world, &sample.changes(objects)).unwrap().0)
}

fn sent(sample: &Sample, pointer: &str) -> Vec<Value> {
    let mut works = sample.world.works(&web()).to_vec();
    works.sort_by_key(|work| work.metadata.namespace.clone());
    works.iter().map(|work| work.spec.workload.manifests[0].pointer(pointer).unwrap().clone()).collect()
}

fn told(sample: &Sample) -> String {
    explain(&sample.world, sample.world.template(&web()).unwrap(), &Default::default()).to_string()
}

fn render_otherwise(world: &mut World) {
    let otherwise = |it: &mut Work| *it.spec.workload.manifests[0].pointer_mut(IMAGE).unwrap() = json!("karmada:1");
    world.edit_works(&web(), |works| works.iter_mut().for_each(otherwise));
}

fn binding(world: &mut World) -> &mut Binding {
    Arc::make_mut(world.bindings.get_mut(&web()).unwrap())
}

fn taint(world: &mut World, seconds_ago: i64) {
    let time_added = Some(world.now.plus_seconds(-seconds_ago));
    let taint = Taint { key: "outage".into(), effect: Taint::NO_EXECUTE.into(), time_added, ..Taint::default() };
    world.clusters.get_mut("east").unwrap().spec.taints.push(taint);
}

#[test]
fn another_rendering_waits_for_an_edit_of_the_template_or_of_an_override() {
    let sample = karmadas(&[WEB, &policy("main", "")]).and(render_otherwise);
    let running = take_over(sample, &["Change web on east", "Change web on west"]);
    assert!(told(&running).contains(&format!("then these change: {IMAGE}")), "{}", told(&running));

    let labelled = running.clone().then(&[&WEB.replace("tier: front", "tier: back")]);
    assert_eq!(sent(&labelled, IMAGE), ["web:1", "web:1"]);
    assert!(!labelled.world.works(&web()).iter().any(inherit::work::is_inherited));
    let site = overriding("{labelsOverrider: [{operator: add, value: {site: east}}]}");
    assert_eq!(sent(&running.then(&[&site]), IMAGE), ["web:1", "karmada:1"]);
}

#[test]
fn a_failover_scales_karmadas_manifest_and_brings_no_other_change() {
    let sample = karmadas(&[WEB, &policy("main", DIVIDED)]).and(render_otherwise);
    let running = take_over(sample, &["Change web on east", "Change web on west"]);
    let moved = running.and(|world| taint(world, 0)).restart();
    assert_eq!((sent(&moved, "/spec/replicas"), sent(&moved, IMAGE)), (vec![json!(3)], vec![json!("karmada:1")]));
}

#[test]
fn another_placement_waits_for_an_edit_of_the_template_or_of_the_policy() {
    let sample = karmadas(&[WEB, &policy("main", "")]).and(|world| {
        binding(world).spec.clusters.retain(|target| target.name == "east");
        world.edit_works(&web(), |works| works.retain(|work| work.metadata.namespace.ends_with("east")));
    });
    let running = take_over(sample, &["Create web on west"]);
    assert!(told(&running).contains("Flotilla would choose east:3,west:3"), "{}", told(&running));
    assert_eq!(effects(&running, &[&WEB.replace("web:1", "web:2")]), ["Change web on east", "Create web on west"]);
    assert_eq!(effects(&running, &[&policy("main", WEST)]), ["Delete web on east", "Create web on west"]);
}

#[test]
fn a_taint_that_karmada_ignored_evicts_nothing_but_a_later_one_does() {
    let sample = karmadas(&[WEB, &policy("main", DIVIDED)]).and(|world| taint(world, 100));
    let running = take_over(sample, &["Delete web on east", "Change web on west"]);
    assert_eq!(sent(&running, "/spec/replicas").len(), 2);

    let placed = karmadas(&[WEB, &policy("main", "")]).and(|world| {
        binding(world).spec.clusters.retain(|target| target.name == "east");
        world.edit_works(&web(), |works| works.retain(|work| work.metadata.namespace.ends_with("east")));
    });
    let later = take_over(placed, &["Create web on west"]).and(|world| {
        world.now = world.now.plus_seconds(60);
        taint(world, 0);
    });
    assert_eq!(listed(start(&later.world).unwrap().0), ["Delete web on east", "Create web on west"]);
}

#[test]
fn an_eviction_under_way_is_neither_called_off_nor_hurried_and_its_dependency_is_not_sent_again() {
    let sample = karmadas(&[WEB, SETTINGS, &policy("main", &format!("propagateDeps: true, {DIVIDED}"))]).and(|world| {
        let task = GracefulEvictionTask {
            from_cluster: "east".into(),
            reason: "TaintUntolerated".into(),
            replicas: Some(1),
            creation_timestamp: Some(Time::from_unix(990)),
            clusters_before_failover: vec!["east".into(), "west".into()],
            ..Default::default()
        };
        let spec = &mut binding(world).spec;
        (spec.clusters, spec.graceful_eviction_tasks) = (vec![TargetCluster::new("west", 3)], vec![task]);
        world.edit_works(&web(), |works| {
            let west = works.iter_mut().find(|work| work.metadata.namespace.ends_with("west")).unwrap();
            west.spec.workload.manifests[0]["spec"]["replicas"] = json!(3);
            west.status.manifest_statuses[0].health = Health::Unhealthy;
        });
        let settings = Identity::new("v1", "ConfigMap", "shop", "settings");
        world.edit_works(&settings, |works| works.retain(|work| work.metadata.namespace.ends_with("west")));
        Arc::make_mut(world.bindings.get_mut(&settings).unwrap()).spec.required_by[0].clusters =
            vec![TargetCluster::new("west", 3)];
    });
    let running = mark(sample, true);
    assert_eq!(listed(start(&running.world).unwrap().0), [""; 0]);
    let heal =
        |works: &mut Vec<Work>| works.iter_mut().for_each(|it| it.status.manifest_statuses[0].health = Health::Healthy);
    let healthy = running.restart().and(|world| world.edit_works(&web(), heal));
    assert_eq!(listed(start(&healthy.world).unwrap().0)[0], "Delete web on east");
}

#[test]
fn what_karmada_did_not_send_waits_for_its_next_change() {
    let sample = karmadas(&[]).unseen(&[WEB, &policy("main", EAST)]);
    let running = take_over(sample, &["Create web on east"]);
    assert!(told(&running).contains("Karmada did not send it"), "{}", told(&running));
    assert_eq!(effects(&running, &[&WEB.replace("web:1", "web:2")]), ["Create web on east"]);
}

#[test]
fn dependencies_stay_and_switching_them_on_takes_effect() {
    let following = policy("main", &format!("propagateDeps: true, {EAST}"));
    let running = take_over(karmadas(&[WEB, SETTINGS, &following]), &[]);
    assert_eq!(effects(&running, &[&SETTINGS.replace("a: b", "a: c")]), ["Change settings on east"]);
    assert_eq!(effects(&running, &[&policy("main", EAST)]), ["Delete settings on east"]);
    let without = take_over(karmadas(&[WEB, SETTINGS, &policy("main", EAST)]), &[]);
    assert_eq!(effects(&without, &[&following]), ["Create settings on east"]);
}

#[test]
fn an_edit_that_karmada_never_saw_arrives() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {a: YQ==}}";
    let secrets = policy("secrets", &format!("resourceSelectors: [{{apiVersion: v1, kind: Secret}}], {EAST}"));
    let sample = karmadas(&[secret, &secrets]);
    let running = take_over(sample.clone(), &[]);
    let stored = json!(&*running.world.bindings[&Identity::new("v1", "Secret", "shop", "db")]);
    assert!(stored["metadata"]["annotations"][annotation::TEMPLATE_DIGEST].as_str().unwrap().starts_with("s-"));

    let edited = sample.and(|world| {
        let template = Arc::make_mut(&mut world.templates.values_mut().next().unwrap()[0]);
        json_patch::merge(template, &json!({"metadata": {"resourceVersion": "7"}, "data": {"a": "Yg=="}}));
    });
    assert_eq!(listed(start(&mark(edited, true).world).unwrap().0), ["Change db on east"]);
}
