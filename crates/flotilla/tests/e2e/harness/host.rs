//! A cluster whose pods really run, to install control planes on. It needs root, so such a test is ignored
//! unless asked for:
//!
//! ```ignore
//! #[test]
//! #[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
//! fn init_ends_in_a_working_plane() {
//!     let host = Host::shared();
//!     host.flotilla(&format!("init --namespace $NS --image {} --karmada-data .", host.image())).succeeds();
//!     host.join_and_propagate(&host.path("karmada-apiserver.config"));
//!     host.expect_no_restarts();
//! }
//! ```

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{self, Child};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Mutex, Once};
use std::thread;

use anyhow::ensure;
use flotilla_hosted::{ETCD_TAG, KUBERNETES_REGISTRY, KUBERNETES_TAG};
use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::{Selection, builtin};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use super::node::{NODE, SERVERS};
use super::sandbox::{FLOTILLA, released};
use super::{Cluster, Run, Sandbox, block_on, eventually};

/// Tests take turns on it. When one ends, its namespaces and volumes are deleted.
pub struct Host {
    /// The host's API server, in a namespace of this test's. The namespace is not made.
    pub cluster: Cluster,
    namespaces: Mutex<Vec<String>>,
    volumes: Mutex<Vec<String>>,
    sandbox: Sandbox,
}

impl Host {
    /// Where NodePorts answer, for programs on the node.
    pub const ADDRESS: &str = "10.200.0.1";
    /// An image of busybox, which sleeps.
    pub const BUSYBOX: &str = "localhost/pause:1";

    /// Every default image name is there, and holds Kubernetes 1.34.3 or conda-forge's etcd.
    pub fn shared() -> Self {
        static DEFAULTS: Once = Once::new();
        let sandbox = Sandbox::in_turn("host");
        let kubeconfig = NODE.run("kubectl").args("config view --raw").succeeds().stdout;
        fs::write(sandbox.path("host.kubeconfig"), kubeconfig).unwrap();
        let cluster = connect(&sandbox.path("host.kubeconfig")).within(&unique_name());
        let host =
            Self { namespaces: vec![cluster.namespace.clone()].into(), cluster, volumes: Mutex::default(), sandbox };
        DEFAULTS.call_once(|| {
            host.provide_etcd(&format!("{KUBERNETES_REGISTRY}/etcd:{ETCD_TAG}"));
            host.provide_kubernetes("1.34.3", KUBERNETES_REGISTRY, KUBERNETES_TAG);
        });
        host
    }

    /// The image of the binary under test.
    pub fn image(&self) -> &'static str {
        &NODE.flotilla_image
    }

    /// Offers the servers of `version`, 1.34.3 or 1.29.4, as `REGISTRY/kube-apiserver:TAG` and so on.
    pub fn provide_kubernetes(&self, version: &str, registry: &str, tag: &str) {
        for server in SERVERS {
            NODE.tag(&format!("localhost/{server}:v{version}"), &format!("{registry}/{server}:{tag}"));
        }
    }

    /// Offers etcd and etcdctl under this whole image name.
    pub fn provide_etcd(&self, name: &str) {
        NODE.tag("localhost/etcd:test", name);
    }

    /// Offers the binary under test under one more name, as for an upgrade.
    pub fn provide_flotilla(&self, name: &str) {
        NODE.tag(self.image(), name);
    }

    /// Serves an image of `program` under each of `names`, which begin with `localhost:5000/`, to pods that always pull.
    /// Gives the registry, for [`Self::kill`].
    pub fn serve_image(&self, program: &Path, names: &[&str]) -> Child {
        let registry = self.run("crane registry serve --address localhost:5000").spawn(&self.path("registry.log"));
        NODE.load(names[0], &[program.into()]);
        for name in names {
            self.run(&format!("ctr -n k8s.io images tag --force {} {name}", names[0])).succeeds();
            self.run(&format!("ctr -n k8s.io images push --plain-http {name}")).succeeds();
        }
        registry
    }

    /// The host in one more namespace of this test's, which is not made either.
    pub fn another_namespace(&self) -> Cluster {
        let name = unique_name();
        self.namespaces.lock().unwrap().push(name.clone());
        self.cluster.within(&name)
    }

    /// A NodePort that no Service has. It lies in the band that a host allocates from last.
    pub fn free_node_port(&self) -> u16 {
        static NEXT: AtomicU16 = AtomicU16::new(0);
        let services = self.cluster.within("").list("Service");
        let ports = services.iter().flat_map(|service| service.list_at(&["spec", "ports"]));
        let taken: Vec<_> = ports.filter_map(|port| port.int_at(&["nodePort"])).collect();
        let candidates = (0..86).map(|_| 30_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 86);
        candidates.into_iter().find(|port| !taken.contains(&i64::from(*port))).expect("no NodePort is free")
    }

    /// A file in the directory that commands run in, which is also their home. The node sees it too.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.sandbox.path(relative)
    }

    /// A command on the node, split at spaces, with `$NS` for this test's namespace and `KUBECONFIG` the host's.
    /// There are `kubectl`, `helm` (4), `helm3`, `etcd`, `etcdctl`, `ctr`, `crane` and `busybox`.
    pub fn run(&self, command: &str) -> Run {
        self.on_node("env", command)
    }

    /// As [`Self::run`], for the binary under test.
    pub fn flotilla(&self, arguments: &str) -> Run {
        self.on_node(FLOTILLA, arguments)
    }

    /// As [`Self::run`], for the last release.
    pub fn released(&self, arguments: &str) -> Run {
        self.on_node(&released(), arguments)
    }

    /// `kill -9` for a command that was started with [`Run::spawn`].
    pub fn kill(mut command: Child) {
        // It may have ended already.
        let _ = kill_process_group(Pid::from_child(&command), Signal::KILL);
        command.wait().unwrap();
    }

    /// The server of a kubeconfig that works on the node, in its `default` namespace.
    pub fn connect(&self, kubeconfig: &Path) -> Cluster {
        connect(kubeconfig)
    }

    /// A loopback address that leads to a port as the node sees it.
    pub fn forward(&self, host: &str, port: u16) -> SocketAddr {
        NODE.forward(host, port)
    }

    /// Adds a PersistentVolume of 100 GiB in `class`, which may be empty; the host has no provisioner.
    pub fn add_volume(&self, class: &str) {
        let name = unique_name();
        let folder = format!("/var/lib/volumes/{name}");
        // A kubelet applies no fsGroup to a hostPath.
        self.run(&format!("mkdir -p -m 777 {folder}")).succeeds();
        self.cluster.apply(&format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}}, spec: {{storageClassName: '{class}',
              capacity: {{storage: 100Gi}}, accessModes: [ReadWriteOnce], hostPath: {{path: {folder}}}}}}}"
        ));
        self.volumes.lock().unwrap().push(name);
    }

    /// Requires that this test has pods, and that none of their containers has been restarted.
    #[track_caller]
    pub fn expect_no_restarts(&self) {
        let pods = self.pods();
        assert!(!pods.is_empty(), "there are no pods in {:?}", self.namespaces);
        for pod in &pods {
            for container in containers(pod) {
                assert_eq!(container["restartCount"], 0, "{} was restarted: {}", pod.name(), container["lastState"]);
            }
        }
    }

    /// Joins the host to the control plane of `kubeconfig` as the member `host`, and sees a Deployment `web` run
    /// there and report back. Gives the control plane, in the Deployment's namespace, which is new at each call.
    #[track_caller]
    pub fn join_and_propagate(&self, kubeconfig: &Path) -> Cluster {
        let (accounts, member) = (format!("{}-accounts", self.cluster.namespace), self.another_namespace());
        self.namespaces.lock().unwrap().push(accounts.clone());
        let join =
            format!("join host --cluster-kubeconfig host.kubeconfig --cluster-namespace {accounts} --kubeconfig");
        self.flotilla(&join).arg(kubeconfig).succeeds();
        let plane = connect(kubeconfig).within(&member.namespace);
        plane.apply(&WEB.replace("$IMAGE", Self::BUSYBOX));
        member.expect("Deployment", "web", "{status: {readyReplicas: 1}}");
        plane.expect("Deployment", "web", "{status: {readyReplicas: 1}}");
        plane
    }

    /// Waits until a pod of this test's namespace has ended, well or badly, and gives its log.
    #[track_caller]
    pub fn output_of(&self, pod: &str) -> String {
        eventually(&format!("the pod {pod} to end"), || {
            let status = self.cluster.check("Pod", pod, "{}")?["status"].take();
            ensure!(matches!(status.str_at(&["phase"]), "Succeeded" | "Failed"), "{status}");
            Ok(())
        });
        self.run(&format!("kubectl logs --namespace $NS {pod}")).succeeds().stdout
    }

    fn on_node(&self, program: &str, arguments: &str) -> Run {
        let mut run = NODE.run(program).args(&arguments.replace("$NS", &self.cluster.namespace));
        run.0.current_dir(self.path(""));
        run.env("HOME", self.path("")).env("RUST_BACKTRACE", "1")
    }

    fn pods(&self) -> Vec<Value> {
        let list =
            |namespace: &String| block_on(self.cluster.client.api(&builtin::POD, namespace).list(&Selection::all()));
        self.namespaces.lock().unwrap().iter().flat_map(list).flatten().collect()
    }

    fn explain_failure(&self) {
        for pod in self.pods() {
            let command =
                format!("kubectl logs --all-containers --tail 15 --namespace {} {}", pod.namespace(), pod.name());
            let log = self.run(&command).0.output().map(|output| output.stdout).unwrap_or_default();
            let states: Vec<_> = containers(&pod).map(|container| container["state"].to_string()).collect();
            eprintln!("--- {} {} ---\n{}", pod.name(), states.join(" "), String::from_utf8_lossy(&log));
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if thread::panicking() {
            self.namespaces.clear_poison();
            self.explain_failure();
        }
        // This gives the processor back. If it fails, the next test will say why.
        for name in self.namespaces.get_mut().unwrap().iter() {
            let _ = block_on(self.cluster.client.api(&builtin::NAMESPACE, "").delete_if(name, |_| true));
        }
        for name in self.volumes.lock().unwrap().iter() {
            let _ = self.run(&format!("kubectl delete --wait=false persistentvolume {name}")).0.output();
        }
    }
}

const WEB: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: web}]
  placement: {clusterAffinity: {clusterNames: [host]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {terminationGracePeriodSeconds: 0, containers: [{name: web, image: '$IMAGE'}]}
";

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| pod.list_at(&["status", list]))
}

/// Unique among test runs too, since they may share a host.
fn unique_name() -> String {
    static COUNT: AtomicU16 = AtomicU16::new(1);
    format!("test-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// The tests run outside the node's network, so they reach its servers through a relay.
fn connect(kubeconfig: &Path) -> Cluster {
    let mut config = yaml::documents(&fs::read(kubeconfig).unwrap()).unwrap().remove(0);
    for entry in config["clusters"].as_array_mut().unwrap() {
        let address = entry.str_at(&["cluster", "server"]).trim_start_matches("https://").to_owned();
        let (host, port) = address.rsplit_once(':').unwrap_or((&address, "443"));
        entry["cluster"]["server"] = format!("https://{}", NODE.forward(host, port.parse().unwrap())).into();
        entry["cluster"]["tls-server-name"] = host.into();
    }
    let relayed = tempfile::NamedTempFile::new().unwrap();
    fs::write(&relayed, config.to_string()).unwrap();
    Cluster::connect(relayed.path(), config.str_at(&["current-context"]))
}
