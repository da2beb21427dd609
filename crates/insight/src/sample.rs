//! A small fleet for tests, in which the controllers and the members are played by a forecast.

use flotilla_api::{keys::condition, names::Identity, work::Work};
use flotilla_object::{Condition, ObjectExt, Time, yaml};
use flotilla_plan::{
    interpret::customization::{Answer, Operation, Question},
    settings::Settings,
    world::World,
};
use serde_json::{Value, json};

use crate::forecast::{self, Change};

pub const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {tier: front}},
    spec: {replicas: 3, template: {spec: {containers: [{name: app, image: 'web:1', resources: {requests: {cpu: 1}},
    envFrom: [{configMapRef: {name: settings}}]}]}}}}";
pub const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}";
pub const EAST: &str = "placement: {clusterAffinity: {clusterNames: [east]}}";
pub const WEST: &str = "placement: {clusterAffinity: {clusterNames: [west]}}";
pub const PACKED: &str = "placement: {replicaScheduling: {replicaDivisionPreference: Aggregated}}";

pub fn parse(text: &str) -> Value {
    yaml::documents(text.as_bytes()).unwrap().remove(0)
}

/// One of the control plane's own kinds.
pub fn own(kind: &str, name: &str, spec: &str) -> String {
    let group = if kind.starts_with("ResourceInterpreter") { "config" } else { "policy" };
    format!("{{apiVersion: {group}.karmada.io/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

/// It selects every Deployment, unless `spec` says otherwise.
pub fn policy(name: &str, spec: &str) -> String {
    own("PropagationPolicy", name, &format!("resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment}}], {spec}"))
}

pub fn overriding(overriders: &str) -> String {
    own(
        "OverridePolicy",
        "site",
        &format!("overrideRules: [{{targetCluster: {{clusterNames: [east]}}, overriders: {overriders}}}]"),
    )
}

/// A script here is the name of the field in `spec` that holds the replicas, or the dependencies.
fn run(script: &str, question: &Question, _: Time) -> Result<Answer, String> {
    let mut object = question.object.clone();
    if matches!(question.operation, Operation::Replicas | Operation::Dependencies) {
        return Answer::read(question, object["spec"][script].take(), Value::Null);
    }
    object["spec"][script] = json!(question.replicas);
    Answer::read(question, object, Value::Null)
}

#[derive(Clone)]
pub struct Sample {
    pub world: World,
    stored: Vec<Value>,
}

impl Sample {
    /// The clusters `east` and `west`, with four processors each, after these objects of `shop` were applied.
    pub fn new(objects: &[&str]) -> Self {
        let settings = Settings { enforce_quota: true, ..Settings::default() };
        let mut world = World::new(&settings, run, Time::from_unix(1000)).unwrap();
        let core = ["ConfigMap", "Secret", "PersistentVolumeClaim", "Namespace"].map(|kind| ("v1", kind));
        let others = [("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("batch/v1", "Job")];
        let last = [("autoscaling/v2", "HorizontalPodAutoscaler"), ("example.com/v1", "Cache")];
        let kinds = [&core[..], &others, &last].concat();
        for &(version, kind) in &kinds {
            world.served.insert((Identity::new(version, "", "", "").group, kind.into()), vec![version.into()]);
        }
        let api = |(version, kind)| json!({"groupVersion": version, "resources": [{"name": "n", "kind": kind}]});
        let apis = Vec::from_iter(kinds.into_iter().map(api));
        for name in ["east", "west"] {
            let status = json!({
                "apiEnablements": apis, "conditions": [Condition::new(condition::READY, true, "R", "up")],
                "resourceSummary": {"allocatable": {"pods": 100, "cpu": 4}},
            });
            let mut cluster = parse("{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, spec: {syncMode: Push}}");
            json_patch::merge(&mut cluster, &json!({"metadata": {"name": name}, "status": status}));
            world.put(cluster).unwrap();
        }
        Self { world, stored: Vec::new() }.then(objects)
    }

    pub fn changes(&self, objects: &[&str]) -> Vec<Change> {
        let change = |text: &&str| {
            let mut after = parse(text);
            let is_wide = ["Cluster", "Resource", "Namespace"].iter().any(|it| after.kind().starts_with(it));
            if after.namespace().is_empty() && !is_wide {
                after.set_at(&["metadata", "namespace"], "shop");
            }
            let id = Identity::of(&after);
            after.set_at(&["metadata", "uid"], id.to_string());
            Change { before: self.stored.iter().rfind(|it| Identity::of(it) == id).cloned(), after }
        };
        objects.iter().map(change).collect()
    }

    pub fn then(mut self, objects: &[&str]) -> Self {
        let changes = self.changes(objects);
        self.world = forecast::settled(&self.world, &changes).unwrap();
        self.stored.extend(changes.into_iter().map(|change| change.after));
        self
    }

    /// Stores objects that no controller has seen yet.
    pub fn unseen(mut self, objects: &[&str]) -> Self {
        self.changes(objects).into_iter().for_each(|change| self.world.put(change.after).unwrap());
        self
    }

    pub fn and(mut self, change: impl FnOnce(&mut World)) -> Self {
        change(&mut self.world);
        self
    }

    /// Edits the first Work of `web`.
    pub fn work(self, edit: impl FnOnce(&mut Work)) -> Self {
        self.and(|world| world.edit_works(&web(), |works| edit(&mut works[0])))
    }

    /// Has the controllers look at everything, as after a start.
    pub fn restart(self) -> Self {
        let changes = Vec::from_iter(
            self.world.templates.values().flatten().map(|it| Change { before: None, after: Value::clone(it) }),
        );
        Self { world: forecast::settled(&self.world, &changes).unwrap(), ..self }
    }

    /// Has the controllers look at `web` again.
    pub fn again(self) -> Self {
        let web = self.stored.iter().rfind(|it| it.name() == "web").unwrap().clone();
        let world = forecast::settled(&self.world, &[Change { before: None, after: web }]).unwrap();
        Self { world, ..self }
    }
}

pub fn web() -> Identity {
    Identity::new("apps/v1", "Deployment", "shop", "web")
}
