//! A host of several nodes: Kubernetes's own scheduler and controllers, and kubelets that are only acted.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use flotilla_install::components::{Component, Probe, Program, flag};
use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::{Deletion, Manner};
use serde_json::{Value, json};

use super::stage::{IMAGE, install};
use super::{NAMESPACE, objects};
use crate::harness::{Cluster, Sandbox, Standalone, block_on, eventually, tether};

const CONTROLLERS: [&str; 5] = ["deployment", "replicaset", "statefulset", "disruption", "serviceaccount"];
const MEMBERS: [&str; 3] = ["karmada-etcd-a", "karmada-etcd-b", "karmada-etcd-c"];
/// As on GKE: a namespace needs a quota for a system priority class.
const GUARD: &str = "
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical]}]
";

/// Its zone is the first letter of its name. It has no address, so nothing calls it.
fn add_node(host: &Cluster, name: &str, spec: &str) {
    let labels = json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": name[..1]});
    host.apply(&format!("{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {labels}}}, spec: {spec}}}"));
    set_ready(host, name, "True");
}

fn set_ready(host: &Cluster, node: &str, ready: &str) {
    let room = json!({"cpu": "8", "memory": "8Gi", "pods": "100"});
    let status = json!({"status": {"allocatable": room, "conditions": [{"type": "Ready", "status": ready}]}});
    block_on(host.api("Node").merge_patch_status::<Value>(node, &status)).unwrap();
}

/// What the kubelets would report. A pod on a node that is down or gone is not ready, and never ends.
fn act(host: &Cluster) -> Result<()> {
    let (pods, nodes) = (host.api("Pod"), host.list("Node"));
    for pod in host.list("Pod").iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
        let runs = |node: &Value| {
            node.name() == pod["spec"]["nodeName"] && node["status"]["conditions"][0]["status"] == "True"
        };
        let is_up = nodes.iter().any(runs);
        if is_up && pod.is_terminating() {
            block_on(pods.delete(pod.name(), Deletion { manner: Manner::WithoutGrace, ..Deletion::of(pod.uid()) }))?;
            continue;
        }
        let phase = if is_up && pod["spec"]["restartPolicy"] != "Always" { "Succeeded" } else { "Running" };
        let conditions = json!([{"type": "Ready", "status": if is_up { "True" } else { "False" }}]);
        if pod["status"]["phase"] != phase || pod["status"]["conditions"] != conditions {
            block_on(pods.merge_patch_status::<Value>(
                pod.name(),
                &json!({"status": {"phase": phase, "conditions": conditions}}),
            ))?;
        }
    }
    Ok(())
}

/// Acts until the Ready condition of the present spec says `text`.
#[track_caller]
fn until(host: &Cluster, text: &str, also: impl Fn() -> bool) -> Value {
    eventually(text, || {
        act(host)?;
        let karmada = host.check("Karmada", "karmada", "{}")?;
        let ready = &karmada["status"]["conditions"][0];
        let is_current = ready["observedGeneration"] == karmada.generation();
        ensure!(is_current && ready.str_at(&["message"]).contains(text) && also(), "{ready}");
        Ok(karmada["status"].clone())
    })
}

/// The node of each member's pod; empty if it has none.
fn places(host: &Cluster) -> [String; 3] {
    MEMBERS.map(|it| host.get("Pod", &format!("{it}-0")).unwrap_or_default().str_at(&["spec", "nodeName"]).into())
}

/// The numbers of etcd members, API servers, Flotillas and disruption budgets.
fn shape(all: &[Value]) -> [i64; 4] {
    let count = |kind| all.iter().filter(|it| it.kind() == kind).count().try_into().unwrap();
    let replicas = |name| {
        let found = all.iter().find(|it| it.kind() == "Deployment" && it.name() == name);
        found.and_then(|it| it.int_at(&["spec", "replicas"])).unwrap_or_default()
    };
    [count("StatefulSet"), replicas("karmada-apiserver"), replicas("karmada-flotilla"), count("PodDisruptionBudget")]
}

fn live_shape(host: &Cluster) -> [i64; 4] {
    shape(&["StatefulSet", "Deployment", "PodDisruptionBudget"].map(|kind| host.list(kind)).concat())
}

#[test]
#[ignore = "needs FLOTILLA_TEST_HOST_PROGRAMS, for the scheduler"]
fn members_get_nodes_of_their_own_and_a_lost_one_is_replaced() {
    let programs =
        PathBuf::from(std::env::var_os("FLOTILLA_TEST_HOST_PROGRAMS").expect("no directory was named")).join("bin");
    let sandbox = Sandbox::exclusive();
    fs::write(sandbox.path("guard.json"), yaml::documents(GUARD.as_bytes()).unwrap()[0].to_string()).unwrap();
    let guard = [flag("admission-control-config-file", sandbox.path("guard.json").display())];
    let server = Standalone::with_arguments(&sandbox, &programs, &CONTROLLERS, &guard);
    let args =
        vec![flag("kubeconfig", server.kubeconfig.display()), flag("secure-port", 0), flag("leader-elect", false)];
    // The program only names the log.
    let scheduler = Component {
        program: Program::Flotilla,
        args,
        ports: Vec::new(),
        readiness: Probe { port: 0, path: "", tls: None },
    };
    let mut scheduler = tether(&sandbox, &programs.join("kube-scheduler"), &scheduler);
    let _operator = install(&sandbox, &server);
    let [small, host] = &["small", "large"].map(|name| server.cluster.within(name));
    let karmada = "{apiVersion: operator.karmada.io/v1alpha1, kind: Karmada, metadata: {name: karmada},
                    spec: {components: {etcd: {}, karmadaAPIServer: {imageTag: v1.33.1}}}}";
    let init = |flags: &str| {
        sandbox.flotilla(&format!("init --dry-run --image {IMAGE} {flags} --kubeconfig")).arg(&server.kubeconfig)
    };
    let planned = |flags| shape(&objects(&init(flags).succeeds().stdout));

    // Of four nodes, two take pods.
    add_node(host, "a1", "{}");
    add_node(host, "a2", "{}");
    add_node(host, "b-cordoned", "{unschedulable: true}");
    add_node(host, "c-tainted", "{taints: [{key: gpu, effect: NoSchedule}]}");
    assert_eq!(planned(""), [1, 1, 1, 0]);
    init("--etcd-replicas 3").fails("three etcd members need three nodes, and etcd can be scheduled on 2");
    small.apply(NAMESPACE);
    small.apply(karmada);
    let status = until(small, "is ready", || true);
    assert!(
        status["warnings"][0].to_string().contains("the only copy of its data is on the disk of the node a"),
        "{status}"
    );

    ["b1", "c1"].iter().for_each(|name| add_node(host, name, "{}"));
    assert_eq!([planned(""), planned("--etcd-replicas 1 --karmada-webhook-replicas 3")], [[3, 2, 2, 3], [1, 2, 3, 2]]);
    host.apply(NAMESPACE);
    host.apply(karmada);
    let status = until(host, "is ready", || true);
    let first = places(host);
    assert_eq!(BTreeSet::from_iter(first.iter().map(|node| &node[..1])), ["a", "b", "c"].into(), "{first:?}");
    assert_eq!(live_shape(host), [3, 2, 2, 3]);
    host.expect("PodDisruptionBudget", "karmada-etcd", "{status: {desiredHealthy: 2, disruptionsAllowed: 1}}");
    let warnings = status.list_at(&["warnings"]);
    assert!(
        warnings.len() == 1 && warnings[0].to_string().contains("without the priority class system-node"),
        "{status}"
    );

    // The older one keeps its shape, and skips no version.
    small.patch("Karmada", "karmada", "{spec: {components: {karmadaAPIServer: {imageTag: v1.35.0}}}}");
    until(small, "Kubernetes cannot go from 1.33 to 1.35", || true);
    small.patch(
        "Karmada",
        "karmada",
        "{spec: {components: {karmadaAPIServer: {imageTag: v1.34.0}, etcd: {local: {imageTag: 3.8.0}}}}}",
    );
    until(small, "etcd cannot go from 3.6 to 3.8", || true);
    assert!(!json!(small.list("Deployment")).to_string().contains("v1.34.0"));
    small.patch("Karmada", "karmada", "{spec: {components: {etcd: {local: null}}}}");
    assert_eq!(until(small, "is ready", || true)["kubernetesVersion"], "v1.34.0");
    assert_eq!(live_shape(small), [1, 1, 1, 0]);

    // A node that is down may come back. With two down, nothing is replaced even when one is gone.
    let index = |zone| first.iter().position(|node| node.starts_with(zone)).unwrap();
    let (lost, set) = (index("b"), || host.get("StatefulSet", MEMBERS[index("b")]).unwrap_or_default());
    let before = set();
    set_ready(host, "b1", "Unknown");
    until(host, &format!("run `flotilla init replace-etcd-member {} -n large`", MEMBERS[lost]), || true);
    set_ready(host, "c1", "Unknown");
    until(host, "cannot be replaced without", || true);
    host.delete("Node", "b1");
    let replace = format!("init replace-etcd-member {} -n large --kubeconfig", MEMBERS[lost]);
    sandbox
        .flotilla(&replace)
        .arg(&server.kubeconfig)
        .fails(&format!("cannot be replaced without {}", MEMBERS[index("c")]));
    assert_eq!(set().uid(), before.uid());

    // Then it is, on the one node that has no member.
    set_ready(host, "c1", "True");
    // Kubernetes would evict the other pods of that node.
    for pod in host.list("Pod").iter().filter(|pod| pod["spec"]["nodeName"] == "b1" && !pod.name().contains("etcd")) {
        block_on(
            host.api("Pod").delete(pod.name(), Deletion { manner: Manner::WithoutGrace, ..Deletion::of(pod.uid()) }),
        )
        .unwrap();
    }
    until(host, "is ready", || true);
    let mut expected = first.clone();
    expected[lost] = if first[index("a")] == "a1" { "a2" } else { "a1" }.into();
    assert_eq!(places(host), expected);
    assert!(set()["spec"].to_string().contains("--initial-cluster-state=existing"));

    // With no node to spare, it waits rather than share one.
    host.delete("Node", "c1");
    until(host, "each etcd member needs a node of its own", || true);
    scheduler.wait().unwrap();
}
