//! What is read of a node or a pod gives the facts that the whole would. The other tests of room read excerpts too.

use super::*;

#[test]
fn the_bulk_of_a_node_is_left_out() {
    let small = node("a", "16");
    let mut whole = with(small.clone(), &["status", "images"], json!([{"names": ["a\"b"], "sizeBytes": 1}]));
    whole["metadata"]["managedFields"] = json!([{"fieldsV1": {"f:status": {}}}]);
    whole["status"]["conditions"][0]["lastHeartbeatTime"] = json!("2025-01-01T00:00:00Z");
    assert_eq!(read(Excerpt::NODE, &whole), small);
}

#[test]
fn a_waiting_pod_is_still_seen_to_be_stuck_or_to_be_going() {
    let since = "2025-01-01T00:00:00Z";
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since});
    let metadata = json!({
        "name": "web-7f-abcde",
        "namespace": "n",
        "labels": {"app": "web", "pod-template-hash": "7f"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": "web-7f", "uid": "1"}],
    });
    let spec = json!({"containers": [asks("1")], "initContainers": null});
    let stuck = json!({"metadata": metadata, "spec": spec, "status": {"conditions": [condition]}});
    let going = with(stuck.clone(), &["metadata", "deletionTimestamp"], json!(since));
    for (whole, workload) in [(stuck, Some("web")), (going, None)] {
        let excerpt = read(Excerpt::POD, &whole);
        assert_eq!((PodFacts::of(&excerpt), StuckPod::of(&excerpt)), (PodFacts::of(&whole), StuckPod::of(&whole)));
        assert_eq!(StuckPod::of(&excerpt).as_ref().map(|pod| &*pod.workload.name), workload);
    }
}

#[test]
fn what_is_not_an_object_of_that_shape_is_an_error() {
    for json in ["", "7", r#"{"spec": {"containers": 7}}"#, r#"{"spec": {"#] {
        assert!(Excerpt::POD.read(json).is_err(), "{json}");
    }
}
