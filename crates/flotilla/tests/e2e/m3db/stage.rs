//! One test's namespace, operator and M3. The safety rules are checked whenever the test waits.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use anyhow::{Result, ensure};
use flotilla_object::{ObjectExt, yaml};
use rustix::process::Pid;
use serde_json::{Value, json};

use super::coordinator::Coordinator;
use super::double::M3;
use super::{CLUSTER, SET, sized};
use crate::harness::{Cluster, Operator, Sandbox, Standalone, block_on, consistently, eventually, servers};

const NAMESPACE: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}";

pub struct Stage {
    pub cluster: Cluster,
    pub coordinator: Coordinator,
    pub operator: Option<Operator>,
    pub sandbox: Sandbox,
    /// Of the M3DBCluster.
    pub name: String,
    /// The operator is killed after each change to M3, and after each that is seen in a StatefulSet's spec.
    pub is_deadly: bool,
    pub deaths: usize,
    /// How many groups the test itself disturbs at once.
    pub tolerated: usize,
    generations: Vec<i64>,
}

pub fn server(sandbox: &Sandbox, bin_dir: &Path) -> Standalone {
    Standalone::with_controllers(sandbox, bin_dir, &["statefulset", "pvc-protection"])
}

/// The server that most tests share, each in its own namespace.
pub fn shared() -> &'static Standalone {
    static SHARED: LazyLock<(Standalone, Sandbox)> = LazyLock::new(|| {
        let sandbox = Sandbox::new();
        (server(&sandbox, servers()["kube-apiserver"].parent().unwrap()), sandbox)
    });
    &SHARED.0
}

impl Stage {
    /// With an operator that is confined to its namespace, and is ready.
    pub fn new() -> Self {
        let mut stage = Self::on(shared(), "--namespaced");
        stage.start(&format!("-namespace {}", stage.cluster.namespace)).expect("/readyz", "200 OK");
        stage
    }

    /// With the cluster `c` too, once that is green.
    #[track_caller]
    pub fn running(spec: &str) -> Self {
        let mut stage = Self::new();
        stage.create(spec);
        stage.expect("green", "");
        stage.m3(|m3| m3.changes.clear());
        stage
    }

    /// With the bundle of these flags but for its CRD, which the operator must be able to make. No operator runs yet.
    pub fn on(server: &Standalone, flags: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(1);
        let cluster = server.cluster.within(&format!("m3-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        cluster.apply(NAMESPACE);
        Self::within(cluster, &server.kubeconfig, "standalone", flags)
    }

    pub fn within(cluster: Cluster, kubeconfig: &Path, context: &str, flags: &str) -> Self {
        let (sandbox, coordinator, name) = (Sandbox::new(), Coordinator::start(), "c".to_owned());
        coordinator.state().environment = format!("{}/{name}", cluster.namespace);
        let (operator, generations) = (None, Vec::new());
        let stage = Self {
            cluster,
            coordinator,
            operator,
            sandbox,
            name,
            is_deadly: false,
            deaths: 0,
            tolerated: 1,
            generations,
        };
        stage.cluster.apply(&stage.bundle(flags).1);
        Operator::sign_in(&stage.sandbox, kubeconfig, context, &stage.cluster, "m3db-operator");
        stage
    }

    /// Its CRD, and the rest.
    pub fn bundle(&self, flags: &str) -> (String, String) {
        let command = format!("m3db manifests --image fake/flotilla --namespace {} {flags}", self.cluster.namespace);
        let mut crd = self.sandbox.flotilla(&command).succeeds().stdout;
        let rest = crd.split_off(crd.find("\n---\n").unwrap());
        (crd, rest)
    }

    pub fn start(&mut self, flags: &str) -> &Operator {
        let proxy = format!("-proxy -proxy-url http://{}", self.coordinator.address);
        let command =
            format!("m3db operator -kubecfg-file=operator.config -devel -poll-interval 400ms {proxy} {flags}");
        self.operator = None;
        self.operator.insert(Operator::start(&self.sandbox, &command))
    }

    pub fn m3<T>(&self, work: impl FnOnce(&mut M3) -> T) -> T {
        work(&mut self.coordinator.state().m3)
    }

    /// The cluster `c`, with these fields of its spec in place of the usual ones.
    pub fn create(&self, spec: &str) {
        let usual = format!(
            "{{apiVersion: operator.m3db.io/v1alpha1, kind: M3DBCluster, metadata: {{name: c}}, spec: {{{},
              image: 'm3:1', replicationFactor: 3, numberOfShards: 4, etcdEndpoints: ['http://etcd:2379'],
              namespaces: [{{name: 'metrics-10s:2d', preset: '10s:2d'}}]}}}}",
            sized([1, 1, 1])
        );
        let [mut cluster, given] =
            [usual, format!("{{{spec}}}")].map(|it| yaml::documents(it.as_bytes()).unwrap().remove(0));
        cluster["spec"].as_object_mut().unwrap().extend(given.as_object().unwrap().clone());
        self.cluster.apply(&cluster.to_string());
    }

    /// Applies a user's file, whose M3DBCluster becomes this stage's.
    pub fn apply(&mut self, file: &str) {
        let objects = yaml::objects(file.as_bytes()).unwrap();
        self.name = objects.iter().find(|object| object.kind() == CLUSTER).unwrap().name().into();
        self.coordinator.state().environment = format!("{}/{}", self.cluster.namespace, self.name);
        self.cluster.apply(file);
    }

    pub fn edit(&self, spec: &str) {
        self.cluster.patch(CLUSTER, &self.name, &format!("{{spec: {{{spec}}}}}"));
    }

    pub fn annotate(&self, sets: &[&str], annotation: &str) {
        let patch = format!("{{metadata: {{annotations: {{{annotation}}}}}}}");
        sets.iter().for_each(|set| drop(self.cluster.patch(SET, set, &patch)));
    }

    /// The UID of each pod.
    pub fn pods(&self) -> BTreeMap<String, String> {
        self.cluster.list("Pod").iter().map(|pod| (pod.name().into(), pod.uid().into())).collect()
    }

    /// Waits for this state of the present spec, with `text` in its message.
    #[track_caller]
    pub fn expect(&mut self, state: &str, text: &str) -> Value {
        self.until(&format!("{state}: {text}"), |stage| {
            let cluster = stage.cluster.check(CLUSTER, &stage.name, "{}")?;
            let status = &cluster["status"];
            let is_current = status["observedGeneration"] == cluster.generation();
            ensure!(is_current && status["state"] == state && status.str_at(&["message"]).contains(text), "{status}");
            let (copies, replicas) = stage.m3(|m3| m3.copies());
            ensure!(state != "green" || copies == replicas, "only {copies} replicas have their data");
            Ok(cluster)
        })
    }

    /// Waits until the cluster is green, and all its pods are of the present spec.
    #[track_caller]
    pub fn expect_rolled_out(&mut self) {
        self.until("the rollout", |stage| {
            let cluster = stage.cluster.check(CLUSTER, &stage.name, "{status: {state: green}}")?;
            let holds = |it: &Value| it["type"] == "UpToDate" && it["status"] == "True";
            let is_current = cluster["status"]["observedGeneration"] == cluster.generation();
            ensure!(
                is_current && cluster.list_at(&["status", "conditions"]).iter().any(holds),
                "{}",
                cluster["status"]
            );
            Ok(())
        });
    }

    #[track_caller]
    pub fn expect_gone(&mut self) {
        self.until("the cluster to go", |stage| match stage.cluster.get(CLUSTER, &stage.name) {
            Some(cluster) => anyhow::bail!("{}", cluster["status"]),
            None => Ok(()),
        });
    }

    /// Requires that for a while no pod comes or goes, and M3 is not changed.
    #[track_caller]
    pub fn expect_stillness(&mut self) {
        let look = |stage: &Self| (stage.pods(), stage.m3(|m3| m3.changes.clone()));
        let before = look(self);
        consistently("stillness", 1, || {
            self.act();
            ensure!(look(self) == before, "{before:?} became {:?}", look(self));
            Ok(())
        });
    }

    #[track_caller]
    pub fn until<T>(&mut self, what: &str, mut check: impl FnMut(&Self) -> Result<T>) -> T {
        eventually(what, || {
            self.act();
            check(self)
        })
    }

    /// One turn of the kubelets and the nodes. No pod is Ready without it, so it sees every disturbance.
    fn act(&mut self) {
        let (sets, pods, api) = (self.cluster.list(SET), self.cluster.list("Pod"), self.cluster.api("Pod"));
        let claims = self.cluster.list("PersistentVolumeClaim");
        // Read last: once it has gone, the garbage collector takes all its pods at once.
        let is_gone = self.cluster.list(CLUSTER).is_empty();
        let mut state = self.coordinator.state();
        state.m3.assert_safe(&sets, &pods, if is_gone { usize::MAX } else { self.tolerated });
        state.endpoints = M3::endpoints(&pods);
        let news = Vec::from_iter(pods.iter().filter_map(|pod| Some((pod, state.m3.next_status(pod)?))));
        state.m3.advance(&pods, &claims);
        if let Some(operator) = self.operator.as_mut().filter(|_| self.is_deadly) {
            let before = std::mem::replace(&mut self.generations, sets.iter().map(Value::generation).collect());
            if state.victim.take().is_none() || before != self.generations {
                operator.restart(&self.sandbox);
                self.deaths += 1;
            }
            state.victim = Some(Pid::from_child(&operator.process));
        }
        drop(state);
        for (pod, status) in news {
            // The pod may have gone, or been replaced.
            let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
            let _ = block_on(api.merge_patch_status::<Value>(pod.name(), &patch));
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.coordinator.state().victim = None;
        if thread::panicking() {
            eprintln!(
                "--- operator.log ---\n{}",
                fs::read_to_string(self.sandbox.path("operator.log")).unwrap_or_default()
            );
        }
    }
}
