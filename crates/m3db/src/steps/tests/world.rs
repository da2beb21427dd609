//! The decider in a simulated world, where the safety rules are checked at every tick.

use std::collections::BTreeMap;

use flotilla_object::{ApiResource, ObjectExt, Time, yaml};
use serde_json::{Value, json};

use super::kubernetes::Kubernetes;
use crate::double::M3;
use crate::placement::Topology;
use crate::resource::{Cluster, Status};
use crate::steps::{self, Attempt, Failure, Observed, State, Step};

pub const CLUSTER: &str = "M3DBCluster";
pub const SET: &str = "StatefulSet";
pub const CLAIM: &str = "PersistentVolumeClaim";
pub const ROSTER: &str = "m3db-roster-c";

pub static BUDGET: ApiResource = ApiResource::namespaced("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets");

const SPEC: &str = "
{metadata: {namespace: team}, spec: {image: 'm3:1', replicationFactor: 3, numberOfShards: 4, etcdEndpoints: ['http://etcd'],
 isolationGroups: [{name: b, numInstances: 1}, {name: a, numInstances: 1}, {name: c, numInstances: 1}],
 namespaces: [{name: first, preset: '10s:2d'}]}}";

#[derive(Clone)]
pub struct World {
    pub kubernetes: Kubernetes,
    pub m3: M3,
    /// The message of each step that was taken and is worth an event.
    pub steps: Vec<String>,
    pub writes: usize,
    /// The operator dies after this write, and is away for a while.
    pub killed_after: Option<usize>,
    /// With one, every other party acts at uneven times, also between the operator's reads and its write.
    pub seed: Option<u64>,
    /// How many groups the test itself disturbs at once.
    pub tolerated: usize,
    pub is_cut_off: bool,
    /// Every pod has been Ready since 2001.
    pub now: Time,
    /// The test has destroyed data beyond repair, so a green cluster need not have it all.
    pub is_lossy: bool,
    attempts: Vec<Attempt>,
}

pub fn parse(text: &str) -> Value {
    yaml::documents(text.as_bytes()).unwrap().remove(0)
}

impl World {
    /// With a cluster `c` of three groups, whose spec has these changes.
    pub fn new(spec: &str) -> Self {
        let mut world = Self {
            kubernetes: Kubernetes::default(),
            m3: M3::default(),
            steps: Vec::new(),
            writes: 0,
            killed_after: None,
            seed: None,
            tolerated: 1,
            is_cut_off: false,
            now: Time::from_unix(2_000_000_000),
            is_lossy: false,
            attempts: Vec::new(),
        };
        world.kubernetes.patch(CLUSTER, "c", &parse(SPEC));
        world.edit(spec);
        world
    }

    /// The same once it is green, with its history forgotten.
    pub fn running(spec: &str) -> Self {
        let mut world = Self::new(spec);
        world.expect("green", "");
        world.steps.clear();
        world.m3.changes.clear();
        world
    }

    pub fn edit(&mut self, spec: &str) {
        self.kubernetes.patch(CLUSTER, "c", &parse(&format!("{{spec: {{{spec}}}}}")));
    }

    pub fn annotate(&mut self, kind: &str, names: &[&str], key: &str, value: &str) {
        names
            .iter()
            .for_each(|name| self.kubernetes.patch(kind, name, &json!({"metadata": {"annotations": {key: value}}})));
    }

    /// Deletes the cluster and its objects, and creates it again with these changes to the usual spec.
    pub fn recreate(&mut self, spec: &str) {
        self.kubernetes.delete(CLUSTER, "c");
        self.expect("", "");
        for kind in [SET, "Pod", "Service", &BUDGET.kind] {
            self.kubernetes.list(kind).iter().for_each(|object| self.kubernetes.remove(kind, object.name()));
        }
        self.kubernetes.patch(CLUSTER, "c", &parse(SPEC));
        self.edit(spec);
    }

    /// Takes away these pods at once, and their volumes too if asked.
    pub fn lose(&mut self, pods: &[&str], with_volumes: bool) {
        self.tolerated = self.tolerated.max(pods.len());
        for pod in pods {
            self.kubernetes.remove("Pod", pod);
            if with_volumes {
                self.kubernetes.remove(CLAIM, &format!("m3db-data-{pod}"));
            }
        }
    }

    /// The ID of each instance, sorted.
    pub fn identities(&self) -> Vec<String> {
        self.m3.placement.iter().flat_map(|placement| placement.instances.keys().cloned()).collect()
    }

    /// One reconcile, and one tick of everybody else.
    pub fn step(&mut self) {
        while self.operate() {}
        self.tick();
    }

    /// Runs until nothing changes any more. The state is empty if the cluster is gone.
    #[track_caller]
    pub fn expect(&mut self, state: &str, text: &str) -> Status {
        let mut quiet = 0;
        for _ in 0..2000 {
            let before = self.progress();
            // An uneven tick may have left everybody out.
            let seed = if quiet > 0 { self.seed.take() } else { None };
            self.step();
            self.seed = self.seed.or(seed);
            quiet = if self.progress() == before { quiet + 1 } else { 0 };
            if quiet == 2 {
                let status = self.cluster().unwrap_or_default().status;
                assert!(status.state == state && status.message.contains(text), "{status:#?} after {:#?}", self.steps);
                let (copies, replicas) = self.m3.copies();
                assert!(state != "green" || self.is_lossy || copies == replicas, "{copies} copies: {:#?}", self.steps);
                return status;
            }
        }
        panic!("it never settles: {:#?}", self.steps);
    }

    /// The UID and the image of each pod, by name.
    pub fn pods(&self) -> BTreeMap<String, (String, String)> {
        let image = |pod: &Value| pod["spec"]["containers"][0].str_at(&["image"]).to_owned();
        self.kubernetes.list("Pod").iter().map(|pod| (pod.name().into(), (pod.uid().into(), image(pod)))).collect()
    }

    fn cluster(&self) -> Option<Cluster> {
        self.kubernetes.get(CLUSTER, "c").map(|stored| serde::Deserialize::deserialize(stored).unwrap())
    }

    fn progress(&self) -> (u64, usize, Option<Value>) {
        let version = self.m3.placement.as_ref().map(|placement| placement.to_json()["version"].take());
        (self.kubernetes.version, self.m3.changes.len(), version)
    }

    fn happens(&mut self) -> bool {
        self.seed.as_mut().is_none_or(|seed| {
            *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            *seed >> 63 == 1
        })
    }

    /// Everybody but the operator acts once.
    fn tick(&mut self) {
        for pod in self.kubernetes.list("Pod") {
            if let Some(status) = self.happens().then(|| self.m3.next_status(&pod)).flatten() {
                self.kubernetes.patch("Pod", pod.name(), &json!({"status": status}));
            }
        }
        if self.happens() {
            self.kubernetes.collect();
        }
        let sets = self.kubernetes.list(SET);
        for set in &sets {
            if self.happens() {
                self.kubernetes.sync_pods(set);
                if self.happens() {
                    self.kubernetes.sync_status(set);
                }
            }
        }
        let pods = self.kubernetes.list("Pod");
        self.m3.assert_safe(&sets, &pods, self.tolerated);
        if self.happens() {
            self.m3.advance(&pods, &self.kubernetes.list(CLAIM));
        }
    }

    fn consult(&mut self, pods: &[Value]) -> Result<Topology, String> {
        if self.is_cut_off || !M3::endpoints(pods).contains(&true) {
            return Err("no route".into());
        }
        let [placement, registry] = ["/placement", "/namespace"].map(|it| self.m3.answer("GET", it, "", &Value::Null));
        Topology::read((placement.0 == 200).then_some(&placement.1), &registry.1)
    }

    /// Takes one step, and says whether the reconcile goes on.
    fn operate(&mut self) -> bool {
        let Some(cluster) = self.cluster() else { return false };
        let [sets, pods, claims, services, configs] =
            [SET, "Pod", CLAIM, "Service", "ConfigMap"].map(|kind| self.kubernetes.list(kind));
        let (fixtures, attempts) = ([services, configs].concat(), std::mem::take(&mut self.attempts));
        let roster = self.kubernetes.get("ConfigMap", ROSTER).cloned();
        let budgets = Some((&BUDGET, self.kubernetes.list(&BUDGET.kind)));
        let mut observed =
            Observed { cluster, sets, pods, claims, fixtures, roster, budgets, attempts, ..Observed::default() };
        observed.now = self.now;
        let mut decision = loop {
            let decision = steps::next(&observed);
            match decision.step {
                Some(Step::Consult) => observed.m3 = Some(self.consult(&observed.pods)),
                Some(Step::Rehearse(_)) => observed.rehearsal = Some(Ok(())),
                _ => break decision,
            }
        };
        if let Some(step) = &decision.step {
            if self.seed.is_some() && self.happens() {
                self.tick();
            }
            let Some(failure) = self.execute(step, observed.cluster.spec.zone()) else { return false };
            self.steps.extend((failure.is_none() && !decision.is_quiet).then(|| decision.message.clone()));
            match failure {
                Some(failure) if !decision.is_optional => decision = decision.failed(&failure),
                failure => {
                    self.attempts = observed.attempts;
                    self.attempts
                        .extend(decision.is_optional.then_some(Attempt { message: decision.message, failure }));
                    return true;
                }
            }
        }
        // It is much of the cost, and these runs are many.
        if self.killed_after.is_some() && decision.state == State::Yellow {
            return false;
        }
        let status = crate::status::next(&observed, &decision, Time::from_unix(self.kubernetes.version as i64));
        self.kubernetes.patch(CLUSTER, "c", &json!({"status": status}));
        false
    }

    /// `None` if the reconcile ends without a word, by a lost race or by the operator's death.
    fn execute(&mut self, step: &Step, zone: &str) -> Option<Option<Failure>> {
        match step {
            Step::Write(writes) => {
                writes.iter().all(|write| self.kubernetes.write(write) && self.survives()).then_some(None)
            }
            Step::Call(call) => {
                let (method, path, body) = call.request();
                let (code, answer) = self.m3.answer(method, &path, zone, &body);
                let failure =
                    Failure { code: Some(code), is_lasting: false, message: answer.str_at(&["error"]).into() };
                self.survives().then_some((code != 200).then_some(failure))
            }
            Step::Consult | Step::Rehearse(_) => unreachable!("a question is answered at once"),
        }
    }

    fn survives(&mut self) -> bool {
        self.writes += 1;
        assert!(self.writes < 2000, "the steps go round in a circle: {:#?}", self.steps);
        let dies = self.killed_after == Some(self.writes);
        (0..if dies { 8 } else { 0 }).for_each(|_| self.tick());
        !dies
    }
}
