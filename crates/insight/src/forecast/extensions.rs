//! Whole passes, taken in a forecast, under what Flotilla adds to a policy.

use flotilla_api::names::{self, Identity};
use flotilla_object::Taint;
use flotilla_plan::{report::verdict, world::World};
use serde_json::Value;

use crate::{explain::explain, sample::*};

const HALVES: &str = "placement: {replicaScheduling: {replicaSchedulingType: Divided}}";

fn placement(sample: &Sample, id: &Identity) -> String {
    verdict::placement(&sample.world.bindings[id])
}

/// By cluster, one field of the manifests.
fn sent(sample: &Sample, id: &Identity, pointer: &str) -> String {
    let told = sample.world.works(id).iter().map(|work| {
        let value = work.spec.workload.manifests[0].pointer(pointer).unwrap_or(&Value::Null);
        format!("{}={value}", names::cluster_of(&work.metadata.namespace).unwrap())
    });
    let mut told = Vec::from_iter(told);
    told.sort();
    told.join(" ")
}

fn story(sample: &Sample, id: &Identity) -> String {
    explain(&sample.world, sample.world.template(id).unwrap(), &Default::default()).to_string()
}

impl Sample {
    fn tainted(self, is_on: bool) -> Self {
        let taint = Taint { key: "out".into(), effect: Taint::NO_EXECUTE.into(), ..Taint::default() };
        self.and(|it| it.clusters.get_mut("east").unwrap().spec.taints = Vec::from_iter(is_on.then_some(taint)))
            .restart()
    }

    fn later(self, seconds: i64) -> Self {
        self.and(|world| world.now = world.now.plus_seconds(seconds)).restart()
    }
}

#[test]
fn a_workload_fails_back_once_its_cluster_has_been_fit_for_long_enough_without_a_break() {
    let four = WEB.replace("replicas: 3", "replicas: 4");
    let moved =
        |own: &str| Sample::new(&[&four, &policy("main", &format!("{own} {HALVES}"))]).tainted(true).tainted(false);
    assert_eq!(placement(&moved("").later(9000), &web()), "west:4");

    let waiting = moved("flotilla: {failback: {afterSeconds: 60}},").later(50);
    assert!(story(&waiting, &web()).contains("may return to east in 11 s"), "{}", story(&waiting, &web()));
    let flapped = waiting.clone().tainted(true).tainted(false).later(50);
    let placements =
        [waiting.clone(), waiting.later(11), flapped.clone(), flapped.later(11)].map(|it| placement(&it, &web()));
    assert_eq!(placements, ["west:4", "east:2,west:2", "west:4", "east:2,west:2"]);
}

#[test]
fn replicas_of_lower_priority_make_way_only_when_asked_and_if_they_have_somewhere_to_go() {
    let class = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}";
    let packed = |clusters: &str| {
        PACKED.replace("placement: {", &format!("placement: {{clusterAffinity: {{clusterNames: [{clusters}]}}, "))
    };
    let low = |clusters: &str| policy("main", &packed(clusters));
    let urgent = WEB.replace("name: web", "name: urgent").replace("replicas: 3", "replicas: 2");
    let id = Identity { name: "urgent".into(), ..web() };
    let outcome = |room: &str, preempt: bool| {
        let spec = format!(
            "resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment, name: urgent}}], flotilla: {{preempt: {preempt}}},
             schedulePriority: {{priorityClassSource: KubePriorityClass, priorityClassName: high}}, {}",
            packed("east")
        );
        let full = |world: &mut World| {
            let sums = world.clusters.get_mut("east").unwrap().status.resource_summary.as_mut().unwrap();
            sums.allocated = serde_json::from_value(serde_json::json!({"cpu": 3, "pods": 3})).unwrap();
        };
        let sample = Sample::new(&[class, WEB, &low("east"), &low(room)]).and(full);
        sample.then(&[&own("PropagationPolicy", "first", &spec), &urgent])
    };
    let asked = outcome("east, west", true);
    assert_eq!(placement(&asked, &web()), "east:2,west:1");
    assert!(story(&asked, &id).contains("1 of Deployment.apps shop/web on east"), "{}", story(&asked, &id));
    assert!(story(&asked, &web()).contains("shop/urgent"), "{}", story(&asked, &web()));
    assert_eq!([outcome("east, west", false), outcome("east", true)].map(|it| placement(&it, &web())), ["east:3"; 2]);
}

#[test]
fn each_cluster_keeps_its_range_of_ordinals() {
    let set = |replicas: i32| {
        WEB.replace("Deployment", "StatefulSet").replace("replicas: 3", &format!("replicas: {replicas}"))
    };
    let policy =
        |own: &str| policy("main", &format!("flotilla: {{{own}}}, {HALVES}")).replace("Deployment", "StatefulSet");
    let (id, start) = (Identity { kind: "StatefulSet".into(), ..web() }, "/spec/ordinals/start");
    assert_eq!(sent(&Sample::new(&[&set(4), &policy("")]), &id, start), "east=null west=null");
    let distinct = Sample::new(&[&set(4), &policy("distinctOrdinals: true")]);
    assert_eq!(sent(&distinct, &id, start), "east=null west=1000");
    assert_eq!(sent(&distinct.clone().then(&[&set(8)]), &id, start), "east=null west=1000");
    assert_eq!(sent(&distinct.tainted(true), &id, start), "west=1000");

    let with_claims = set(4).replace("replicas: 4", "replicas: 4, volumeClaimTemplates: [{metadata: {name: d}}]");
    let switched = Sample::new(&[&with_claims, &policy("")]).then(&[&policy("distinctOrdinals: true")]);
    assert_eq!(sent(&switched, &id, start), "east=null west=null");
}

#[test]
fn a_wildcard_takes_what_users_made_and_yields_to_any_other_selector() {
    let all = own("PropagationPolicy", "all", &format!("resourceSelectors: [{{apiVersion: '*', kind: '*'}}], {EAST}"));
    let named = |name: &str, more: &str| SETTINGS.replace("name: settings", &format!("name: {name}, {more}"));
    let (furniture, release) = (named("kube-root-ca.crt", ""), named("record", "labels: {owner: helm}"));
    let owned = named("owned", "ownerReferences: [{apiVersion: v1, kind: A, name: a, uid: a, controller: true}]");
    let sample = Sample::new(&[WEB, SETTINGS, &furniture, &release, &owned, &all]);
    assert_eq!(Vec::from_iter(sample.world.bindings.keys().map(|id| &id.name)), ["settings", "web"]);
    let outranked = sample.then(&[&policy("main", WEST)]);
    assert_eq!(sent(&outranked, &web(), "/spec/replicas"), "west=3");
}

#[test]
fn a_value_that_one_cluster_lacks_holds_back_that_cluster_alone() {
    let rule = "{labelsOverrider: [{operator: add, value: {zone: '${cluster.labels[zone]}'}}]}";
    let site = own(
        "OverridePolicy",
        "site",
        &format!("flotilla: {{variables: true}}, overrideRules: [{{overriders: {rule}}}]"),
    );
    let label = |world: &mut World| {
        drop(world.clusters.get_mut("east").unwrap().metadata.labels.insert("zone".into(), "a".into()))
    };
    let sample = Sample::new(&[]).and(label).then(&[&site, WEB, &policy("main", "")]);
    assert_eq!(sent(&sample, &web(), "/metadata/labels/zone"), "east=\"a\"");
    assert!(story(&sample, &web()).contains("has no value for ${cluster.labels[zone]}"), "{}", story(&sample, &web()));
}

#[test]
fn a_tenant_keeps_a_workload_and_its_dependencies_off_other_clusters() {
    let tenant = "{apiVersion: flotilla.io/v1alpha1, kind: Tenant, metadata: {name: t},
        spec: {namespaces: [shop], clusters: {clusterNames: [west]}}}";
    let sample = Sample::new(&[WEB, SETTINGS, &policy("main", "propagateDeps: true")]).then(&[tenant]);
    let settings = Identity::new("v1", "ConfigMap", "shop", "settings");
    assert_eq!([web(), settings].map(|id| sent(&sample, &id, "/metadata/namespace")), ["west=\"shop\""; 2]);
    assert!(story(&sample, &web()).contains("It belongs to the Tenant t, and may go to west"));
}

#[test]
fn a_tenants_object_takes_no_dependency_out_of_another_namespace() {
    let tenant = "{apiVersion: flotilla.io/v1alpha1, kind: Tenant, metadata: {name: t}, spec: {namespaces: [shop], clusters: {}}}";
    let source = SETTINGS.replace("name: settings", "namespace: bank, name: settings");
    let script = "target: {apiVersion: example.com/v1, kind: Cache}, customizations: {dependencyInterpretation: {luaScript: needs}}";
    let user = "{apiVersion: example.com/v1, kind: Cache, metadata: {name: app},
        spec: {needs: [{apiVersion: v1, kind: ConfigMap, namespace: bank, name: settings}]}}";
    let all = policy("main", "propagateDeps: true").replace("apps/v1, kind: Deployment", "example.com/v1, kind: Cache");
    let sample = Sample::new(&[&source, &own("ResourceInterpreterCustomization", "cache", script)]);
    let copies = |sample: Sample| sample.then(&[user, &all]).world.works(&Identity::of(&parse(&source))).len();
    assert_eq!([copies(sample.clone()), copies(sample.then(&[tenant]))], [2, 0]);
}

#[test]
fn a_workload_fails_back_at_the_release_that_its_cluster_stands_at() {
    let staged = "{apiVersion: flotilla.io/v1alpha1, kind: RolloutPolicy, metadata: {name: r}, spec: {stages: [{name: all, approval: Manual}]}}";
    let main = policy("main", &format!("flotilla: {{failback: {{afterSeconds: 1}}}}, {HALVES}"));
    let away = Sample::new(&[WEB, &main]).tainted(true).then(&[staged, &WEB.replace("web:1", "web:2")]);
    let back = away.tainted(false).later(5);
    assert!(placement(&back, &web()).contains("east"), "{}", story(&back, &web()));
    assert!(!sent(&back, &web(), "/spec/template/spec/containers/0/image").contains("web:2"));
}
