//! `drain`, `uncordon --rebalance` and `rebalance`, and what else needs a fleet of its own. `member3` is a pull member.

use anyhow::ensure;
use flotilla_object::{ObjectExt, Quantity};

use super::{everything, on, with_image};
use crate::harness::manifests::deployment;
use crate::harness::{Cluster, Fleet, Rota, eventually};
use crate::monitoring::require_metrics;

static FLEET: Rota = Rota::new("--members 3 --pull-members 1");

const BINDING: &str = "ResourceBinding";
const DIVIDED: &str =
    "placement: {replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}}";
const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";

/// A namespace, which is deleted with all in it when the test is over.
struct Team(Cluster);

impl Team {
    fn new(fleet: &Fleet, namespace: &str, documents: &[&str]) -> Self {
        let plane = fleet.plane.within(namespace);
        plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
        plane.apply(&documents.join("\n---\n"));
        plane.expect_condition("PropagationPolicy", "all", "Ready", true, "");
        Self(plane)
    }

    fn placement(&self, deployment: &str) -> String {
        self.0.get(BINDING, &format!("{deployment}-deployment")).unwrap().str_at(&["status", "placement"]).into()
    }

    fn end(self) {
        self.0.delete("Namespace", &self.0.namespace);
        eventually("its bindings to go", || {
            ensure!(self.0.list(BINDING).is_empty());
            Ok(())
        });
    }
}

#[test]
fn a_drain_moves_workloads_first_names_what_stays_and_is_undone() {
    let fleet = FLEET.turn();
    let shop = Team::new(&fleet, "shop", &[&deployment("web", 6, "web:1"), SETTINGS, &everything(DIVIDED)]);
    let pinned = Team::new(&fleet, "pinned", &[&deployment("legacy", 1, "old:1"), &everything(&on("member1"))]);
    shop.0.expect_ready("web", &[2, 2, 2]);
    let member = fleet.member(1).within("shop");

    let preview = fleet.flotilla("drain member1 --dry-run").succeeds();
    preview
        .says("member1:2,member2:2,member3:2 → member2:3,member3:3")
        .says("Would stay Deployment.apps pinned/legacy:");
    fleet.plane.check("Cluster", "member1", "{spec: {taints: null}}").unwrap();
    fleet.flotilla("drain member9").fails("there is no cluster");

    let drained = fleet.flotilla("drain member1 --timeout 2m").fails("member1 still runs 1 workload");
    drained.says("shop/web has left").says("shop/settings has left").says("nowhere to go");
    assert_eq!((member.get("Deployment", "web"), member.get("ConfigMap", "settings")), (None, None));
    member.within("pinned").check("Deployment", "legacy", "{status: {readyReplicas: 1}}").unwrap();
    fleet.member(2).within("shop").check("Deployment", "web", "{status: {readyReplicas: 3}}").unwrap();
    eventually("the metric", || require_metrics(&fleet, &["cluster_cordoned_state{member_cluster=\"member1\"}"]));
    pinned.end();
    fleet.flotilla("drain member1 --timeout 2m").succeeds().says("member1 is drained");

    shop.0.apply(&deployment("late", 6, "late:1"));
    shop.0.expect_ready("late", &[3, 3]);
    fleet.flotilla("uncordon member1 --rebalance --dry-run").succeeds().says("shop/web").hides("shop/late");
    fleet.flotilla("uncordon member1 --rebalance --timeout 2m").succeeds().says("shop/web is placed afresh");
    assert_eq!(["web", "late"].map(|it| shop.placement(it)), ["member1:2,member2:2,member3:2", "member2:3,member3:3"]);
    member.check("Deployment", "web", "{status: {readyReplicas: 2}}").unwrap();
    member.expect("ConfigMap", "settings", "{}");

    fleet.flotilla("rebalance").fails("say what to place afresh");
    fleet.flotilla("rebalance deploy/none -n shop").fails("is placed on no cluster");
    fleet.flotilla("rebalance --all --dry-run").succeeds().says("shop/late moves:").hides("shop/web");
    assert_eq!(shop.placement("late"), "member2:3,member3:3");
    fleet.flotilla("rebalance -n shop --timeout 2m").succeeds().says("Placed 1 object afresh");
    assert_eq!(shop.placement("late"), "member1:2,member2:2,member3:2");
    fleet.flotilla("rebalance deploy/web -n shop --timeout 2m").succeeds().says("Placed 1 object afresh");
    shop.end();
}

#[test]
fn configuration_outlasts_a_workload_whose_replacement_does_not_start() {
    let fleet = FLEET.turn();
    let one_of_two = "placement: {clusterAffinities: [{affinityName: a, clusterNames: [member1]},
        {affinityName: b, clusterNames: [member2]}]}";
    let broken = "{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {name: broken}, spec: {
        resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}], overrideRules: [{targetCluster: {clusterNames: [member2]},
        overriders: {plaintext: [{operator: replace, path: /spec/template/spec/containers/0/image, value: fake/web}]}}]}}";
    let team = Team::new(&fleet, "slow", &[broken, &deployment("web", 1, "web:1"), SETTINGS, &everything(one_of_two)]);
    team.0.expect_ready("web", &[1]);
    let member = fleet.member(1).within("slow");

    fleet.flotilla("drain member1 --timeout 8s").fails("2 objects yet to leave").says("Still leaving");
    fleet.member(2).within("slow").expect("ConfigMap", "settings", "{}");
    member.check("Deployment", "web", "{status: {readyReplicas: 1}}").unwrap();
    member.check("ConfigMap", "settings", "{}").unwrap();

    team.0.delete("OverridePolicy", "broken");
    member.expect_absent("ConfigMap", "settings");
    assert_eq!(member.get("Deployment", "web"), None);
    fleet.flotilla("uncordon member1 --rebalance --timeout 2m").succeeds();
    member.check("Deployment", "web", "{status: {readyReplicas: 1}}").unwrap();
    member.check("ConfigMap", "settings", "{}").unwrap();
    team.end();
}

#[test]
fn an_agent_reports_drift_and_honours_a_sync() {
    let fleet = FLEET.turn();
    let policy = everything(&format!("flotilla: {{drift: {{mode: Report}}}}, {}", on("member3")));
    let (team, member) =
        (Team::new(&fleet, "edge", &[&deployment("web", 1, "web:1"), &policy]), fleet.member(3).within("edge"));
    fleet.flotilla("diff -n edge").exits(0);
    member.patch("Deployment", "web", &with_image("web:fix"));
    team.0.expect_condition(BINDING, "web-deployment", "Drifted", true, "member3");
    fleet.flotilla("diff -n edge").exits(1).says("on member3: it differs in /spec/template/spec/containers/0/image");
    fleet.flotilla("sync deploy/web -n edge").succeeds();
    member.check("Deployment", "web", &with_image("web:1")).unwrap();
    team.end();
}

#[test]
fn a_workload_of_higher_priority_gets_its_room_when_another_has_moved() {
    let fleet = FLEET.turn();
    let nodes = fleet.member(1).list("Node");
    let cores = Quantity::from_json(&nodes[0]["status"]["allocatable"]["cpu"]).unwrap().to_string();
    let large = |name: &str, replicas| {
        let resources =
            format!("name: app, resources: {{requests: {{cpu: {}m}}}},", cores.parse::<u32>().unwrap() * 600);
        deployment(name, replicas, "app:1").replace("name: app,", &resources)
    };
    let packed = |clusters: &str| {
        on(clusters).replace("placement: {", "placement: {replicaScheduling: {replicaDivisionPreference: Aggregated}, ")
    };
    let low = Team::new(&fleet, "low", &[&large("filler", nodes.len() as u32), &everything(&packed("member1"))]);
    low.0.expect_ready("filler", &[nodes.len() as i64]);
    low.0.apply(&everything(&packed("member1, member2")));
    low.0.expect_condition("PropagationPolicy", "all", "Ready", true, "");

    fleet.plane.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}");
    let priority = "schedulePriority: {priorityClassSource: KubePriorityClass, priorityClassName: high}";
    let policy = everything(&format!("flotilla: {{preempt: true}}, {priority}, {}", packed("member1")));
    let high = Team::new(&fleet, "high", &[&large("urgent", 1), &policy]);
    high.0.expect_ready("urgent", &[1]);
    fleet.member(2).within("low").check("Deployment", "filler", "{status: {readyReplicas: 1}}").unwrap();
    low.0.expect_event("filler", "high/urgent");
    fleet.flotilla("why deploy/filler -n low").succeeds().says("high/urgent");
    [low, high].into_iter().for_each(Team::end);
}

#[test]
fn each_cluster_gets_a_profile_once_the_kind_is_installed() {
    let fleet = FLEET.turn();
    fleet.plane.apply(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
          metadata: {name: clusterprofiles.multicluster.x-k8s.io},
          spec: {group: multicluster.x-k8s.io, scope: Namespaced, names: {kind: ClusterProfile, plural: clusterprofiles},
            versions: [{name: v1alpha1, served: true, storage: true, subresources: {status: {}},
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}",
    );
    let inventory = fleet.plane.within("karmada-system");
    let version = fleet.plane.get("Cluster", "member3").unwrap().str_at(&["status", "kubernetesVersion"]).to_owned();
    let profile = inventory.expect(
        "ClusterProfile",
        "member3",
        "{spec: {clusterManager: {name: flotilla}}, status: {version: {}}}",
    );
    assert_eq!(profile.str_at(&["status", "version", "kubernetes"]), version.trim_start_matches('v'));
    inventory.expect_condition("ClusterProfile", "member3", "ControlPlaneHealthy", true, "");

    inventory.delete("ClusterProfile", "member3");
    eventually("a new profile", || {
        ensure!(inventory.check("ClusterProfile", "member3", "{}")?.uid() != profile.uid());
        ensure!(inventory.list("ClusterProfile").len() == 3);
        Ok(())
    });
}
