use flotilla_api::{
    binding::{Health, TargetCluster},
    cluster::Cluster,
    work::ManifestStatus,
};
use flotilla_object::{Condition, ObjectMeta, Time};
use proptest::prelude::*;
use serde_json::{from_value, json};

use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// A workload on three clusters, whose members accept at once what they are given, and are slow to make it ready.
struct Fleet {
    binding: Binding,
    kind: &'static str,
    clusters: Vec<Cluster>,
    works: Vec<Work>,
}

impl Fleet {
    /// With every replica ready.
    fn new(how: &str, shares: [i32; 3]) -> Self {
        let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let placement = json!({"replicaScheduling": {"replicaSchedulingType": how}});
        let binding =
            from_value(json!({"spec": {"resource": resource, "replicas": 1, "placement": placement}})).unwrap();
        let clusters = NAMES.map(|name| Cluster { metadata: ObjectMeta::named("", name), ..Cluster::default() });
        let mut fleet = Self { binding, kind: "Deployment", clusters: clusters.into(), works: Vec::new() };
        NAMES.iter().for_each(|name| fleet.reach(name, true));
        fleet.place(shares);
        NAMES.iter().for_each(|name| fleet.ripen(name, i32::MAX));
        fleet
    }

    fn reach(&mut self, name: &str, ready: bool) {
        let cluster = self.clusters.iter_mut().find(|it| it.metadata.name == name).unwrap();
        cluster.status.conditions.set(Condition::new(condition::READY, ready, "R", ""), Time::default());
    }

    fn place(&mut self, shares: [i32; 3]) -> [i32; 3] {
        let targets = NAMES.iter().zip(shares).filter(|(_, share)| *share > 0);
        self.binding.spec.clusters =
            targets.map(|(name, replicas)| TargetCluster::new(name.to_string(), replicas)).collect();
        self.settle()
    }

    fn work(&self, name: &str) -> Option<&Work> {
        self.works.iter().find(|work| work.metadata.name == name)
    }

    fn ready(&self, name: &str) -> i32 {
        self.work(name).map_or(0, evidence::ready)
    }

    fn ripen(&mut self, name: &str, ready: i32) {
        let Some(work) = self.works.iter_mut().find(|work| work.metadata.name == name) else { return };
        let (given, ready) = (given(work).unwrap(), ready.min(given(work).unwrap()));
        let health = if ready == given { Health::Healthy } else { Health::Unhealthy };
        let status = Some(json!({"replicas": given, "readyReplicas": ready}));
        work.status.manifest_statuses = vec![ManifestStatus { health, status, ..Default::default() }];
    }

    /// Passes until nothing changes, and gives what each cluster then has.
    fn settle(&mut self) -> [i32; 3] {
        for _ in 0..10 {
            let before = self.works.clone();
            self.pass();
            if self.works == before {
                return NAMES.map(|name| self.work(name).and_then(given).unwrap_or(0));
            }
        }
        panic!("it does not settle");
    }

    fn pass(&mut self) {
        let clusters = self.clusters.clone();
        let (clusters, works, binding) = (Vec::from_iter(&clusters), self.works.clone(), self.binding.clone());
        let handover = Handover::of(&binding, &Situation { clusters: &clusters, works: &works, now: Time::default() });
        for TargetCluster { name, replicas, .. } in &binding.spec.clusters {
            let (share, ready) = (handover.share(name), self.ready(name));
            let mut work =
                Work { metadata: ObjectMeta::named(&names::execution_namespace(name), name), ..Work::default() };
            work.spec.workload.manifests =
                vec![json!({"apiVersion": "apps/v1", "kind": self.kind, "spec": {"replicas": replicas}})];
            work.metadata.annotations.extend(share.replicas.map(|it| (annotation::SHARE.into(), it.to_string())));
            work.metadata.annotations.extend(share.takes_over.then(|| (annotation::TAKING_OVER.into(), "true".into())));
            work.status.conditions.push(Condition::new(condition::APPLIED, true, "R", ""));
            self.works.retain(|held| held.metadata.name != *name);
            self.works.push(work);
            self.ripen(name, ready);
        }
        self.works.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));

        let works = self.works.clone();
        let handover = Handover::of(&binding, &Situation { clusters: &clusters, works: &works, now: Time::default() });
        let target = |cluster| {
            let work = works.iter().find(|work| work.metadata.name == cluster);
            Target { cluster, ready: handover.ready.contains(cluster), work, problem: None }
        };
        let targets = Vec::from_iter(bind::targets(&binding).into_iter().map(target));
        let is_target = |name: &str| targets.iter().any(|target| target.cluster == name);
        self.works.retain(|it| is_target(&it.metadata.name) || handover.stay(&it.metadata.name, &targets).is_some());
    }

    fn after(&mut self, name: &str, ready: i32) -> [i32; 3] {
        self.ripen(name, ready);
        self.settle()
    }
}

#[test]
fn a_share_shrinks_step_by_step_as_the_growing_one_becomes_ready() {
    let mut fleet = Fleet::new("Divided", [6, 0, 0]);
    assert_eq!(fleet.place([3, 3, 0]), [6, 3, 0]);
    assert_eq!([fleet.after("b", 1), fleet.after("b", 3)], [[5, 3, 0], [3, 3, 0]]);
    assert!(fleet.works.iter().all(|work| work.metadata.annotation(annotation::TAKING_OVER).is_none()));
}

#[test]
fn a_scale_down_does_not_wait_even_for_a_broken_cluster_and_neither_do_unready_replicas() {
    let mut fleet = Fleet::new("Divided", [3, 3, 3]);
    fleet.ripen("b", 0);
    assert_eq!(fleet.place([1, 1, 0]), [1, 1, 0]);

    let mut fleet = Fleet::new("Divided", [6, 0, 0]);
    fleet.ripen("a", 4);
    assert_eq!(fleet.place([1, 5, 0]), [4, 5, 0]);
    assert_eq!(fleet.place([1, 1, 0]), [2, 1, 0], "of a smaller total, only what moves is covered");
}

#[test]
fn a_stateful_set_keeps_its_unready_replicas_since_it_would_drop_the_last_ones() {
    let mut fleet = Fleet::new("Divided", [6, 0, 0]);
    fleet.kind = "StatefulSet";
    fleet.after("a", 5);
    assert_eq!(fleet.place([1, 5, 0]), [6, 5, 0]);
}

#[test]
fn purging_directly_waits_for_nothing() {
    let mut fleet = Fleet::new("Divided", [3, 3, 0]);
    let task = json!({"fromCluster": "a", "purgeMode": "Directly", "reason": "R", "producer": "P"});
    fleet.binding.spec.graceful_eviction_tasks = vec![from_value(task).unwrap()];
    assert_eq!(fleet.place([0, 3, 3]), [0, 3, 3]);
}

#[test]
fn a_whole_copy_stays_while_it_serves_more_than_its_replacement() {
    let mut fleet = Fleet::new("Duplicated", [6, 6, 0]);
    fleet.ripen("a", 5);
    assert_eq!(fleet.place([0, 6, 6]), [6, 6, 6]);
    assert_eq!([fleet.after("c", 4), fleet.after("c", 5)], [[6, 6, 6], [0, 6, 6]]);
    assert_eq!(fleet.place([0, 0, 6]), [0, 6, 6], "the last healthy copy stays");
    assert_eq!(fleet.after("c", 6), [0, 0, 6]);

    let mut fleet = Fleet::new("Duplicated", [6, 6, 6]);
    fleet.ripen("c", 0);
    assert_eq!(fleet.place([0, 6, 6]), [0, 6, 6], "a bystander's trouble holds nothing up");
}

#[test]
fn a_cluster_that_is_out_of_reach_neither_vouches_for_replicas_nor_loses_its_copy() {
    let mut fleet = Fleet::new("Divided", [3, 3, 0]);
    fleet.reach("a", false);
    assert_eq!(fleet.place([0, 2, 4]), [3, 3, 4]);
    assert_eq!(fleet.after("c", 4), [3, 2, 4]);
    fleet.reach("a", true);
    assert_eq!(fleet.settle(), [0, 2, 4]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_run_of_moves_lowers_the_ready_count_and_each_ends_where_it_should(
        steps in proptest::collection::vec((0..=6_i32, 0..=6_i32, 0..3_usize, 0..3_i32), 1..12),
    ) {
        let (mut fleet, mut shares) = (Fleet::new("Divided", [2, 2, 2]), [2, 2, 2]);
        for (first, second, cluster, more) in steps {
            shares = [first.min(second), i32::abs(first - second), 6 - first.max(second)];
            fleet.place(shares);
            fleet.after(NAMES[cluster], fleet.ready(NAMES[cluster]) + more);
            prop_assert!(NAMES.iter().map(|name| fleet.ready(name)).sum::<i32>() >= 6);
        }
        NAMES.iter().for_each(|name| fleet.ripen(name, i32::MAX));
        prop_assert_eq!(fleet.settle(), shares);
    }
}
