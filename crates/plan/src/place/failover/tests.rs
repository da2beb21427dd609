use flotilla_api::{binding::Health, work::ManifestStatus};
use flotilla_object::{Condition, Taint, yaml};
use serde_json::{Value, from_value, json};

use super::*;
use crate::{
    claim::bind,
    place::schedule::{self, Request},
    report::verdict::Target,
};

const GROUPS: &str = "clusterAffinities: [{affinityName: a, clusterNames: [a]}, {affinityName: b, clusterNames: [b]}]";

struct World {
    binding: Binding,
    clusters: Vec<Cluster>,
    works: Vec<Work>,
}

fn parse(text: &str) -> Value {
    yaml::documents(text.as_bytes()).unwrap().remove(0)
}

impl World {
    /// Six replicas, placed at time 0 on clusters `a`, `b` and `c`, and healthy.
    fn new(placement: &str, failover: &str) -> Self {
        let cluster = |name: &str| {
            let status = parse("apiEnablements: [{groupVersion: v1, resources: [{name: pods, kind: Pod}]}]");
            let object = json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": status});
            let mut cluster: Cluster = from_value(object).unwrap();
            cluster.status.conditions.push(Condition::new(condition::READY, true, "R", ""));
            cluster
        };
        let spec = format!(
            "{{resource: {{apiVersion: v1, kind: Pod, name: p}}, replicas: 6, placement: {{{placement}}}, failover: {{{failover}}}}}"
        );
        let binding = from_value(json!({"metadata": {}, "spec": parse(&spec)})).unwrap();
        let mut world = Self { binding, clusters: ["a", "b", "c"].map(cluster).into(), works: Vec::new() };
        world.pass(0);
        world.binding.spec.clusters.clone().iter().for_each(|target| world.report(&target.name, true, 0));
        world
    }

    fn report(&mut self, cluster: &str, healthy: bool, since: i64) {
        let mut work = Work::default();
        work.metadata.namespace = flotilla_api::names::execution_namespace(cluster);
        work.status.conditions.set(Condition::new(condition::APPLIED, true, "R", ""), Time::default());
        work.status.conditions.set(Condition::new(condition::HEALTHY, healthy, "R", ""), Time::from_unix(since));
        let health = if healthy { Health::Healthy } else { Health::Unhealthy };
        work.status.manifest_statuses.push(ManifestStatus {
            health,
            status: Some(json!({"id": 7})),
            ..Default::default()
        });
        self.works.retain(|held| held.metadata.namespace != work.metadata.namespace);
        self.works.push(work);
    }

    fn taint(&mut self, cluster: usize, since: i64) {
        let time_added = Some(Time::from_unix(since));
        self.clusters[cluster].spec.taints =
            vec![Taint { key: "k".into(), effect: "NoExecute".into(), time_added, ..Taint::default() }];
    }

    /// Gives the placement, then `-CLUSTER` for each eviction under way, `!` if stuck and `@TIME` for a timer.
    fn paced_pass(&mut self, now: i64, may_evict: bool) -> String {
        let clusters: Vec<&Cluster> = self.clusters.iter().collect();
        let situation = Situation { clusters: &clusters, works: &self.works, now: Time::from_unix(now) };
        let schedule = |binding: &Binding| {
            schedule::schedule(&Request::of(binding, bind::applied_placement(binding).as_ref()), &clusters, &|_| 100)
        };
        let placed = place(&mut self.binding, &situation, &schedule, may_evict);
        self.binding.spec.clusters = placed.decision.clusters;
        if let Outcome::Placed { affinity_name } = placed.decision.outcome {
            self.binding.status.scheduler_observing_affinity_name = affinity_name.unwrap_or_default();
            bind::record_placement(&mut self.binding);
        }
        let divides = bind::is_divided(&self.binding.spec);
        let spec = &mut self.binding.spec;
        let target = |it: &'_ TargetCluster| (it.name.clone(), situation.work(&it.name));
        let found: Vec<_> = spec.clusters.iter().map(target).collect();
        let targets =
            found.iter().map(|(name, work)| Target { cluster: name, ready: true, work: *work, problem: None });
        let targets: Vec<Target> = targets.collect();
        // The Works of a new eviction have not been rendered for it yet.
        let is_new = |task: &GracefulEvictionTask| task.creation_timestamp == Some(situation.now);
        spec.graceful_eviction_tasks
            .retain(|task| is_new(task) || progress(task, divides, &targets, &situation) != Progress::Done);

        let shares = spec.clusters.iter().map(|target| format!("{}{}", target.name, target.replicas));
        let tasks = spec.graceful_eviction_tasks.iter().map(|task| format!("-{}", task.from_cluster));
        let wake = placed.wake.map(|wake| format!("@{}", wake.unix()));
        shares.chain(tasks).chain(placed.stuck.map(|_| "!".into())).chain(wake).collect::<Vec<_>>().join(" ")
    }

    fn pass(&mut self, now: i64) -> String {
        self.paced_pass(now, true)
    }
}

#[test]
fn a_tainted_copy_stays_until_its_successor_is_healthy_however_long_that_takes() {
    let mut world = World::new(GROUPS, "");
    world.taint(0, 10);
    assert_eq!(world.paced_pass(10, false), "a6");
    assert_eq!(world.pass(12), "b6 -a");
    world.report("b", false, 12);
    assert_eq!(world.pass(1_000_000), "b6 -a");
    world.report("b", true, 12);
    assert_eq!(world.pass(1_000_001), "b6");
    world.clusters[0].spec.taints.clear();
    assert_eq!(world.pass(1_000_002), "b6");
}

#[test]
fn with_nowhere_to_go_nothing_is_evicted_even_directly() {
    let mut world = World::new("clusterAffinity: {clusterNames: [a]}", "cluster: {purgeMode: Directly}");
    world.taint(0, 10);
    assert_eq!(world.pass(1_000_000), "a6 ! @1000030");

    let mut world = World::new("clusterAffinity: {clusterNames: [a, b]}, replicaScheduling: {}", "");
    world.taint(0, 10);
    world.clusters[1].status.conditions.clear();
    assert_eq!(world.pass(10), "a3 b3 ! @40");
}

#[test]
fn an_eviction_whose_cause_ends_is_called_off() {
    for (placement, evicted, restored) in [(GROUPS, "b6 -a", "a6"), ("replicaScheduling: {}", "b3 c3 -a", "a2 b2 c2")] {
        let mut world = World::new(placement, "");
        world.taint(0, 10);
        assert_eq!(world.pass(10), evicted);
        world.clusters[0].spec.taints.clear();
        assert_eq!([world.pass(11), world.pass(12)], [restored; 2]);
    }
}

#[test]
fn a_toleration_runs_from_the_taint_and_does_not_let_the_copy_back_in() {
    let mut world = World::new("clusterTolerations: [{operator: Exists, tolerationSeconds: 60}]", "");
    world.taint(0, 10);
    assert_eq!([world.pass(69), world.pass(70)], ["a6 b6 c6 @70", "b6 c6 -a"]);
    assert_eq!([world.pass(71), world.pass(72)], ["b6 c6"; 2]);

    let mut world =
        World::new("clusterTolerations: [{operator: Exists}, {operator: Exists, tolerationSeconds: 1}]", "");
    world.taint(0, 10);
    assert_eq!(world.pass(1_000_000), "a6 b6 c6");
}

#[test]
fn a_failing_application_moves_and_each_purge_mode_ends_in_its_own_way() {
    for (mode, later) in [("Gracefully, gracePeriodSeconds: 50", "b6"), ("Never", "b6 -a"), ("Directly", "b6 -a")] {
        let rules = "statePreservation: {rules: [{aliasLabelName: id, jsonPath: '{.id}'}, {aliasLabelName: x, jsonPath: '{.x}'}]}";
        let mut world =
            World::new(GROUPS, &format!("application: {{decisionConditions: {{}}, {rules}, purgeMode: {mode}}}"));
        world.report("a", false, 10);
        assert_eq!([world.pass(309), world.pass(310)], ["a6 @310", "b6 -a"]);
        let task = &world.binding.spec.graceful_eviction_tasks[0];
        assert_eq!(task.preserved_label_state, [("id".into(), "7".into())].into());
        assert!(task.message.ends_with("x is not preserved: the status has no such value"), "{}", task.message);
        world.report("b", false, 320);
        assert_eq!([world.pass(359), world.pass(360)], ["b6 -a @620".into(), format!("{later} @620")], "{mode}");
    }
}

#[test]
fn an_eviction_that_gains_nothing_waits_for_its_cluster_and_for_the_taint_to_follow() {
    for failover in ["", "cluster: {purgeMode: Directly}"] {
        let mut world = World::new("", failover);
        let set_ready = |world: &mut World, ready: bool, since| {
            let ready = Condition::new(condition::READY, ready, "R", "");
            world.clusters[0].status.conditions.set(ready, Time::from_unix(since));
        };
        set_ready(&mut world, false, 5);
        world.taint(0, 10);
        assert_eq!([world.pass(10), world.pass(1000)], ["b6 c6 -a"; 2]);
        set_ready(&mut world, true, 2000);
        assert_eq!(world.pass(2029), "b6 c6 -a");
        world.clusters[0].spec.taints.clear();
        assert_eq!(world.pass(2029), "a6 b6 c6");

        set_ready(&mut world, false, 2990);
        world.taint(0, 3000);
        world.pass(3000);
        set_ready(&mut world, true, 4000);
        assert_eq!(world.pass(4030), "b6 c6", "a taint that outlasts the outage is meant");
    }
}

#[test]
fn neither_a_namespace_nor_a_definition_is_evicted() {
    for (api_version, kind) in [("v1", "Namespace"), ("apiextensions.k8s.io/v1", "CustomResourceDefinition")] {
        let mut world = World::new("", "application: {decisionConditions: {tolerationSeconds: 1}}");
        (world.binding.spec.resource.api_version, world.binding.spec.resource.kind) = (api_version.into(), kind.into());
        world.taint(0, 10);
        world.report("b", false, 10);
        assert_eq!(world.pass(1000), "a6 b6 c6");
    }
}

#[test]
fn one_failing_copy_of_many_is_left_alone() {
    let mut world = World::new("", "application: {decisionConditions: {tolerationSeconds: 1}}");
    world.report("a", false, 10);
    assert_eq!(world.pass(20), "a6 b6 c6 ! @50");
}

#[test]
fn nothing_is_evicted_to_a_paused_cluster_or_from_one_for_its_health() {
    let (ailing, three) = (
        "application: {decisionConditions: {tolerationSeconds: 1}}",
        GROUPS.replace("]}]", "]}, {affinityName: c, clusterNames: [c]}]"),
    );
    let divided = "replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}";
    for (placement, failover, paused, expected) in [
        (GROUPS, "", "a", "b6 -a"),
        (GROUPS, "", "b", "a6 ! @42"),
        (&three, "", "b", "c6 -a"),
        (divided, "", "b", "a2 b2 c2 ! @42"),
        ("", "", "abc", "a6 b6 c6 ! @42"),
        (GROUPS, ailing, "", "b6 -a"),
        (GROUPS, ailing, "a", "a6"),
    ] {
        let mut world = World::new(placement, failover);
        for cluster in world.clusters.iter_mut().filter(|cluster| paused.contains(&cluster.metadata.name)) {
            cluster.metadata.annotations.insert(flotilla_api::keys::annotation::PAUSED.into(), "paused".into());
        }
        if failover.is_empty() {
            world.taint(0, 10)
        } else {
            world.report("a", false, 10)
        }
        assert_eq!(world.pass(12), expected, "{placement} {failover} {paused}");
    }
}
