//! A node and a pod of the size that a cloud's are.

use anyhow::Result;
use flotilla_plan::place::capacity::{Excerpt, NodeFacts, PodFacts};
use serde_json::{Map, Value, json};

use super::Size;
use crate::manifests::settings;
use crate::stencil::Stencil;

/// How many pods each workload has.
const REPLICAS: usize = 10;
const TIME: &str = "2025-01-01T00:00:00Z";

/// The object's number and revision, a pod's node and workload, and one of 40 numbers that vary sizes and groups.
pub fn holes(number: usize, revision: usize, nodes: usize) -> [usize; 5] {
    let workload = number / REPLICAS;
    [number, revision, number % nodes, workload, 100 + workload % 40 * 10]
}

/// What a control plane keeps of a member of this size.
pub fn facts(size: Size) -> Result<(Vec<NodeFacts>, Vec<PodFacts>)> {
    fn all<T>(excerpt: &Value, count: usize, size: Size, of: fn(&Value) -> T) -> Result<Vec<T>> {
        let stencil = Stencil::new(excerpt);
        (0..count)
            .map(|number| Ok(of(&serde_json::from_slice(&stencil.fill(&holes(number, 1, size.nodes)))?)))
            .collect()
    }
    let (node, pod) = (Excerpt::NODE.read(&node().to_string())?, Excerpt::POD.read(&pod().to_string())?);
    Ok((all(&node, size.nodes, size, NodeFacts::of)?, all(&pod, size.pods, size, PodFacts::of)?))
}

pub fn node() -> Value {
    let room = json!({
        "cpu": "15890m", "memory": "62$4Mi", "pods": "110", "ephemeral-storage": "95491281146",
        "hugepages-1Gi": "0", "hugepages-2Mi": "0",
    });
    let condition = |(type_, status)| {
        json!({
            "type": type_, "status": status, "lastHeartbeatTime": TIME, "lastTransitionTime": TIME,
            "reason": "KubeletHasChecked", "message": "the kubelet has looked, at revision $1",
        })
    };
    let conditions =
        [("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False"), ("Ready", "True")];
    let image = |n| {
        let name = format!("registry.example.com/team/service-{n}");
        json!({"names": [format!("{name}@sha256:{}", "5e".repeat(32)), format!("{name}:v1.2.3")], "sizeBytes": 123_456_789})
    };
    with_managed_fields(json!({
        "metadata": {
            "name": "node-$0.compute.example.com", "uid": "00000000-0000-4000-8000-0000000$0", "resourceVersion": "$1",
            "creationTimestamp": TIME,
            "labels": {
                "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux",
                "beta.kubernetes.io/instance-type": "standard-16", "kubernetes.io/arch": "amd64",
                "kubernetes.io/os": "linux", "kubernetes.io/hostname": "node-$0.compute.example.com",
                "node.kubernetes.io/instance-type": "standard-16", "topology.kubernetes.io/region": "north-1",
                "topology.kubernetes.io/zone": "north-1a", "example.com/pool": "pool-$4",
                "example.com/capacity-type": "on-demand", "example.com/machine-image": "linux-2025-01-01",
            },
            "annotations": {
                "node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true",
            },
        },
        "spec": {"podCIDR": "10.0.0.0/24", "podCIDRs": ["10.0.0.0/24"], "providerID": "example:///north-1a/machine-$0"},
        "status": {
            "capacity": room, "allocatable": room, "conditions": conditions.map(condition),
            "addresses": [{"type": "InternalIP", "address": "10.1.2.3"}, {"type": "Hostname", "address": "node-$0"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
            "nodeInfo": {
                "machineID": "5e".repeat(16), "systemUUID": "5e".repeat(18), "bootID": "5e".repeat(18),
                "kernelVersion": "6.1.0", "osImage": "Linux", "containerRuntimeVersion": "containerd://2.0.0",
                "kubeletVersion": "v1.34.0", "operatingSystem": "linux", "architecture": "amd64",
            },
            "images": Vec::from_iter((0..30).map(image)),
        },
    }))
}

pub fn pod() -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10});
    let mounts =
        json!([{"name": "token", "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}]);
    let container = |name: &str| {
        json!({
            "name": name, "image": "registry.example.com/team/service-$3:v1.2.3", "imagePullPolicy": "IfNotPresent",
            "ports": [{"containerPort": 8080, "protocol": "TCP"}], "env": settings(), "volumeMounts": mounts,
            "resources": {"requests": {"cpu": "$4m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
            "readinessProbe": probe, "terminationMessagePath": "/dev/termination-log",
        })
    };
    let state = |name: &str| {
        json!({
            "name": name, "state": {"running": {"startedAt": TIME}}, "lastState": {}, "ready": true, "restartCount": 0,
            "image": "registry.example.com/team/service-$3:v1.2.3", "imageID": format!("sha256:{}", "5e".repeat(32)),
            "containerID": format!("containerd://{}", "5e".repeat(32)), "started": true, "volumeMounts": mounts,
        })
    };
    let condition = |type_| json!({"type": type_, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME});
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let token = json!({"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}});
    with_managed_fields(json!({
        "metadata": {
            "name": "service-$3-7d9f8b6c5d-$0", "generateName": "service-$3-7d9f8b6c5d-", "namespace": "team-$4",
            "uid": "00000000-0000-4000-9000-0000000$0", "resourceVersion": "$1", "creationTimestamp": TIME,
            "labels": {"app.kubernetes.io/name": "service-$3", "pod-template-hash": "7d9f8b6c5d"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "service-$3-7d9f8b6c5d"}],
        },
        "spec": {
            "nodeName": "node-$2.compute.example.com", "containers": [container("app"), container("proxy")],
            "volumes": [{"name": "token", "projected": {"sources": [token], "defaultMode": 420}}],
            "tolerations": [toleration("node.kubernetes.io/not-ready"), toleration("node.kubernetes.io/unreachable")],
            "restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "serviceAccountName": "default", "priority": 0,
        },
        "status": {
            "phase": "Running", "hostIP": "10.1.2.3", "podIP": "10.0.0.4", "startTime": TIME, "qosClass": "Burstable",
            "conditions": (["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition)),
            "containerStatuses": [state("app"), state("proxy")],
        },
    }))
}

/// These are about a third of a real object.
fn with_managed_fields(mut object: Value) -> Value {
    let entry = json!({"manager": "kubelet", "operation": "Update", "time": TIME, "fieldsV1": fields(&object)});
    object["metadata"]["managedFields"] = json!([entry]);
    object
}

fn fields(value: &Value) -> Value {
    let named: Map<_, _> = match value {
        Value::Object(map) => map.iter().map(|(key, value)| (format!("f:{key}"), fields(value))).collect(),
        Value::Array(items) => {
            let key = |item: &Value| Some(format!("k:{}", item.get("name").or(item.get("type"))?));
            items.iter().filter_map(|item| Some((key(item)?, fields(item)))).collect()
        }
        _ => Map::new(),
    };
    named.into()
}
