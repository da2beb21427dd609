mod demand;
mod excerpt;

use flotilla_api::binding::ReplicaRequirements;
use flotilla_object::ObjectExt;
use serde_json::{Value, from_value, json};

use super::*;

fn node(name: &str, cpu: &str) -> Value {
    let allocatable = json!({"cpu": cpu, "memory": "64Gi", "pods": "10"});
    json!({"metadata": {"name": name}, "status": {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]}})
}

fn with(mut object: Value, path: &[&str], value: Value) -> Value {
    object.set_at(path, value);
    object
}

fn asks(cpu: &str) -> Value {
    json!({"resources": {"requests": {"cpu": cpu}}})
}

fn pod(node: &str, cpu: &str) -> Value {
    json!({"spec": {"nodeName": node, "containers": [asks(cpu)]}})
}

fn read(excerpt: Excerpt, object: &Value) -> Value {
    excerpt.read(&object.to_string()).unwrap()
}

fn summary(nodes: &[Value], pods: &[Value], models: &[ResourceModel]) -> Summary {
    let nodes: Vec<_> = nodes.iter().map(|node| NodeFacts::of(&read(Excerpt::NODE, node))).collect();
    let pods: Vec<_> = pods.iter().map(|pod| PodFacts::of(&read(Excerpt::POD, pod))).collect();
    let summary = summarize(&Vec::from_iter(&nodes), &Vec::from_iter(&pods), models);
    let reversed = summarize(&Vec::from_iter(nodes.iter().rev()), &Vec::from_iter(pods.iter().rev()), models);
    assert_eq!(summary, reversed, "the order mattered");
    summary
}

fn wants(request: Value, claim: Value) -> ReplicaRequirements {
    from_value(json!({"resourceRequest": request, "nodeClaim": claim})).unwrap()
}

fn cpus(cpu: &str) -> ReplicaRequirements {
    wants(json!({"cpu": cpu}), Value::Null)
}

#[test]
fn a_pods_requests_are_reckoned_as_the_scheduler_does() {
    let sidecar = with(asks("1"), &["restartPolicy"], json!("Always"));
    let limited = |request: Value| json!({"resources": {"requests": request, "limits": {"cpu": "2", "memory": "1Gi"}}});
    for (spec, expected) in [
        (json!({"containers": [asks("500m"), asks("0.5"), {}]}), json!({"cpu": "1"})),
        (json!({"containers": [limited(json!({"cpu": "1"}))]}), json!({"cpu": "1", "memory": "1Gi"})),
        (json!({"containers": [limited(json!({"cpu": "0"}))]}), json!({"memory": "1Gi"})),
        (json!({"initContainers": [asks("3"), asks("2")], "containers": [asks("1")]}), json!({"cpu": "3"})),
        (json!({"initContainers": [sidecar, asks("3")], "containers": [asks("1")]}), json!({"cpu": "4"})),
        (json!({"initContainers": [asks("3"), sidecar], "containers": [asks("1")]}), json!({"cpu": "3"})),
        (
            json!({"initContainers": [sidecar], "containers": [asks("1")], "overhead": {"cpu": "250m"}}),
            json!({"cpu": "2250m"}),
        ),
        (json!({"resources": {"requests": {"cpu": "4"}}, "containers": [asks("1")]}), json!({"cpu": "4"})),
        (with(limited(json!({})), &["containers"], json!([asks("1")])), json!({"cpu": "1", "memory": "1Gi"})),
        (json!({"containers": 7}), json!({})),
    ] {
        assert_eq!(json!(pod_requests(&spec)), expected, "{spec}");
        if spec["containers"].is_array() {
            let excerpt = read(Excerpt::POD, &json!({"spec": spec}));
            assert_eq!(json!(pod_requests(&excerpt["spec"])), expected, "{excerpt}");
        }
    }
}

#[test]
fn totals_cover_every_node_and_every_unfinished_pod() {
    let nodes = [node("a", "16"), with(node("b", "16"), &["status", "conditions"], json!([]))];
    let ended = |node| with(pod(node, "8"), &["status", "phase"], json!("Failed"));
    let summary = summary(&nodes, &[pod("a", "1"), pod("b", "500m"), pod("", "2"), ended("a"), ended("")], &[]);
    assert_eq!(summary.nodes, NodeSummary { total_num: 2, ready_num: 1 });
    assert_eq!(
        json!(summary.resources),
        json!({
            "allocatable": {"cpu": "32", "memory": "128Gi", "pods": "20"},
            "allocated": {"cpu": "1500m", "pods": "2"},
            "allocating": {"cpu": "2", "pods": "1"},
        })
    );
    let from_totals = |wanted: Option<&_>| room_from_summary(&summary.resources, wanted);
    let gpu = wants(json!({"example.com/gpu": "1"}), Value::Null);
    assert_eq!([None, Some(&cpus("4")), Some(&gpu)].map(from_totals), [17, 7, 0]);
}

#[test]
fn a_full_node_does_not_stop_the_count_of_grades() {
    let model =
        |grade, cpu| from_value(json!({"grade": grade, "ranges": [{"name": "cpu", "min": cpu, "max": "99"}]})).unwrap();
    let mut pods = vec![pod("a", "0"); 10];
    pods.extend([pod("b", "13"), pod("d", "99")]);
    let nodes = ["a", "b", "c", "d"].map(|name| node(name, "16"));
    let grades = summary(&nodes, &pods, &[model(0, "0"), model(1, "2"), model(2, "8")]).resources.allocatable_modelings;
    assert_eq!(grades.iter().map(|grade| (grade.grade, grade.count)).collect::<Vec<_>>(), [(0, 1), (1, 1), (2, 1)]);
}

#[test]
fn room_is_counted_node_by_node_after_the_waiting_pods() {
    let nodes = [node("a", "16"), node("b", "16")];
    for (pods, cpu, room) in [
        (vec![], "10", 2),
        (vec![], "17", 0),
        (vec![], "100m", 20),
        (vec![pod("a", "7")], "10", 1),
        (vec![pod("a", "99"), pod("gone", "16")], "8", 2),
        (vec![pod("", "8"); 3], "8", 1),
        (vec![pod("", "500")], "8", 4),
        (vec![pod("", "0"); 25], "0", 0),
    ] {
        assert_eq!(summary(&nodes, &pods, &[]).free.room(Some(&cpus(cpu))), room, "{cpu} beside {pods:?}");
    }
}

#[test]
fn only_nodes_that_would_take_the_pod_count() {
    let gpu = with(node("gpu", "16"), &["status", "allocatable", "example.com/gpu"], json!("4"));
    let nodes = [
        with(node("ssd", "16"), &["metadata", "labels"], json!({"disk": "ssd"})),
        with(gpu, &["spec", "taints"], json!([{"key": "gpu", "effect": "NoSchedule"}])),
        with(node("cordoned", "16"), &["spec", "unschedulable"], json!(true)),
        with(node("down", "16"), &["status", "conditions"], json!([{"type": "Ready", "status": "Unknown"}])),
    ];
    let free = summary(&nodes, &[], &[]).free;
    let tolerant = json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]});
    let not_ssd = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "DoesNotExist"}]}]});
    assert_eq!(free.room(None), 10);
    for (request, claim, room) in [
        (json!({}), tolerant.clone(), 20),
        (json!({"example.com/gpu": "1"}), Value::Null, 0),
        (json!({"example.com/gpu": "1"}), tolerant.clone(), 4),
        (json!({}), json!({"nodeSelector": {"disk": "ssd"}}), 10),
        (json!({}), json!({"nodeSelector": {"disk": "tape"}}), 0),
        (json!({}), with(tolerant, &["hardNodeAffinity"], not_ssd), 10),
        (json!({"example.com/unknown": "1"}), Value::Null, 0),
        (json!({"example.com/unknown": "0"}), Value::Null, 10),
    ] {
        assert_eq!(free.room(Some(&wants(request.clone(), claim.clone()))), room, "{request} {claim}");
    }
}

#[test]
fn a_heartbeat_changes_no_facts() {
    let mut later = node("a", "16");
    later["status"]["conditions"][0]["lastHeartbeatTime"] = json!("2025-01-01T00:00:00Z");
    assert_eq!(NodeFacts::of(&later), NodeFacts::of(&node("a", "16")));
    assert_eq!(
        PodFacts::of(&with(pod("a", "1"), &["status", "phase"], json!("Running"))),
        PodFacts::of(&pod("a", "1"))
    );
}
