//! A small fleet and one binding, scheduled and stored as the controller would.

mod bounds;
mod division;
mod ledger;
mod placement;
mod properties;

use std::cell::Cell;

use flotilla_object::{Condition, Taint};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, from_value, json};

use super::*;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Clone, Debug, Default)]
struct Fleet {
    clusters: Vec<Cluster>,
    room: BTreeMap<String, i32>,
    estimates: Cell<usize>,
    spec: BindingSpec,
    applied: Option<Placement>,
    applied_bounds: PerCluster,
    group: String,
    last_scheduled: Option<Time>,
    ledger: Ledger,
}

impl Fleet {
    /// The clusters a, b and c, each with room for 100, and a Deployment not yet placed.
    fn new(replicas: i32, placement: Value) -> Self {
        let mut fleet = Self::default();
        (fleet.spec.resource.api_version, fleet.spec.resource.kind) = ("apps/v1".into(), "Deployment".into());
        (fleet.spec.replicas, fleet.spec.replica_requirements) = (replicas, Some(Default::default()));
        fleet.join("a").join("b").join("c").edit(placement);
        fleet
    }

    fn join(&mut self, name: &str) -> &mut Self {
        let mut cluster = Cluster::default();
        cluster.metadata.name = name.to_owned();
        let apis = json!([{"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]}]);
        cluster.status.api_enablements = from_value(apis).unwrap();
        self.clusters.push(cluster);
        self.ready(name, true).room(name, 100)
    }

    fn leave(&mut self, name: &str) -> &mut Self {
        self.clusters.retain(|cluster| cluster.metadata.name != name);
        self
    }

    fn with(&mut self, name: &str, change: impl FnOnce(&mut Cluster)) -> &mut Self {
        change(self.clusters.iter_mut().rfind(|cluster| cluster.metadata.name == name).unwrap());
        self
    }

    fn ready(&mut self, name: &str, ready: bool) -> &mut Self {
        self.with(name, |cluster| cluster.status.conditions = vec![Condition::new(condition::READY, ready, "", "")])
    }

    fn label(&mut self, name: &str, value: &str) -> &mut Self {
        self.with(name, |cluster| drop(cluster.metadata.labels.insert("env".into(), value.into())))
    }

    fn region(&mut self, name: &str, region: &str) -> &mut Self {
        self.with(name, |cluster| cluster.spec.region = region.into())
    }

    fn taint(&mut self, name: &str, tainted: bool) -> &mut Self {
        let taint = Taint { key: "repair".into(), effect: Taint::NO_SCHEDULE.into(), ..Taint::default() };
        self.with(name, |cluster| cluster.spec.taints = Vec::from_iter(tainted.then_some(taint)))
    }

    fn room(&mut self, name: &str, room: i32) -> &mut Self {
        self.room.insert(name.to_owned(), room);
        self
    }

    fn edit(&mut self, placement: Value) -> &mut Self {
        self.spec.placement = Some(from_value(placement).unwrap());
        self
    }

    fn scale(&mut self, replicas: i32) -> &mut Self {
        self.spec.replicas = replicas;
        self
    }

    fn rebalance(&mut self) -> &mut Self {
        self.spec.reschedule_triggered_at = Some(self.last_scheduled.unwrap_or_default().plus_seconds(1));
        self
    }

    fn request(&self) -> Request<'_> {
        Request {
            spec: &self.spec,
            applied_placement: self.applied.as_ref(),
            applied_bounds: self.applied_bounds,
            affinity_name: &self.group,
            last_scheduled: self.last_scheduled,
            ledger: &self.ledger,
        }
    }

    fn decide(&self) -> Decision {
        schedule(&self.request(), &self.clusters.iter().collect::<Vec<_>>(), &|cluster| {
            self.estimates.set(self.estimates.get() + 1);
            self.room[&cluster.metadata.name]
        })
    }

    fn relieve(&self, cluster: &str, replicas: i32, ready: i32, shunned: &[&str]) -> Option<Vec<TargetCluster>> {
        let stranded = [Stranded { cluster: cluster.into(), replicas, ready }];
        let (clusters, shunned) = (Vec::from_iter(&self.clusters), shunned.iter().map(ToString::to_string).collect());
        relieve(&self.request(), &clusters, &|it| self.room[&it.metadata.name], &stranded, &shunned)
            .map(|it| it.clusters)
    }

    /// Schedules, stores the result, and checks that a second pass would change nothing.
    #[track_caller]
    fn pass(&mut self) -> Decision {
        let decision = self.decide();
        self.spec.clusters.clone_from(&decision.clusters);
        if let Outcome::Placed { affinity_name } = &decision.outcome {
            self.applied.clone_from(&self.spec.placement);
            self.applied_bounds = self.spec.flotilla.per_cluster;
            self.group = affinity_name.clone().unwrap_or_default();
            self.last_scheduled = self.spec.reschedule_triggered_at;
        }
        let again = self.decide();
        assert_eq!(again.clusters, decision.clusters, "a second pass moved something");
        if let Outcome::Placed { .. } = decision.outcome {
            assert_eq!(again.outcome, decision.outcome);
        }
        decision
    }

    /// `expected` is like `a:2 b:1`, followed by `@group` or by `!Reason` where there is one.
    #[track_caller]
    fn expect(&mut self, expected: &str) -> &mut Self {
        let decision = self.pass();
        let mut words: Vec<_> = decision.clusters.iter().map(|it| format!("{}:{}", it.name, it.replicas)).collect();
        words.extend(match &decision.outcome {
            Outcome::Placed { affinity_name } => affinity_name.as_ref().map(|name| format!("@{name}")),
            Outcome::Failed { reason, .. } => Some(format!("!{reason}")),
        });
        assert_eq!(words.join(" "), expected, "{:#?}", decision.report);
        self
    }

    fn message(&self) -> String {
        match self.decide().outcome {
            Outcome::Failed { message, .. } => message,
            placed => panic!("{placed:?}"),
        }
    }
}

fn even() -> Value {
    json!({"replicaSchedulingType": "Divided"})
}

fn weighted(weights: &[(&str, i64)]) -> Value {
    let rules =
        weights.iter().map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}));
    json!({"replicaSchedulingType": "Divided", "weightPreference": {"staticWeightList": rules.collect::<Vec<_>>()}})
}

fn dynamic() -> Value {
    json!({"replicaSchedulingType": "Divided", "weightPreference": {"dynamicWeight": "AvailableReplicas"}})
}

fn aggregated() -> Value {
    json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"})
}

fn on(names: &[&str], scheduling: Value) -> Value {
    json!({"clusterAffinity": {"clusterNames": names}, "replicaScheduling": scheduling})
}

fn on_prod(scheduling: Value) -> Value {
    json!({"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}, "replicaScheduling": scheduling})
}

/// Bounds are (axis, min, max), where the axis `env` is a label.
fn spread(bounds: &[(&str, usize, usize)], scheduling: Value) -> Value {
    let constraints = bounds.iter().map(|&(axis, min, max)| {
        let by = if axis == "env" { "spreadByLabel" } else { "spreadByField" };
        json!({by: axis, "minGroups": min, "maxGroups": max})
    });
    json!({"spreadConstraints": constraints.collect::<Vec<_>>(), "replicaScheduling": scheduling})
}

fn groups(groups: &[(&str, &[&str])], scheduling: Value) -> Value {
    let terms = groups.iter().map(|(name, clusters)| json!({"affinityName": name, "clusterNames": clusters}));
    json!({"clusterAffinities": terms.collect::<Vec<_>>(), "replicaScheduling": scheduling})
}
