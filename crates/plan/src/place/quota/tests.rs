use flotilla_api::work::Work;
use serde_json::{Value, from_value, json};

use super::*;

fn list(amounts: Value) -> ResourceList {
    from_value(amounts).unwrap()
}

fn binding(kind: &str, replicas: i32, cpu: &str) -> Binding {
    from_value(json!({"spec": {
        "resource": {"apiVersion": "batch/v1", "kind": kind, "name": "web"},
        "replicas": replicas, "replicaRequirements": {"resourceRequest": {"cpu": cpu}},
        "clusters": [{"name": "a", "replicas": 1}, {"name": "b", "replicas": 1}],
    }}))
    .unwrap()
}

fn quota() -> FederatedResourceQuota {
    let shares = ["b", "a"].map(|name| json!({"clusterName": name, "hard": {"requests.cpu": "2", "services": "2"}}));
    let spec = json!({"overall": {"requests.cpu": "4", "services": "4", "pods": "9"}, "staticAssignments": shares});
    from_value(json!({"metadata": {"namespace": "n", "name": "team"}, "spec": spec})).unwrap()
}

#[test]
fn only_entries_that_pod_requests_tell_are_enforced() {
    let told = ["cpu", "requests.memory", "count/pods", "requests.example.com/gpu"].map(pod_resource);
    assert_eq!(told, ["cpu", "memory", "pods", "example.com/gpu"].map(Some));
    for entry in
        ["limits.cpu", "requests.storage", "count/jobs.batch", "a.storageclass.storage.k8s.io/requests.storage"]
    {
        assert_eq!(pod_resource(entry), None, "{entry}");
    }
}

#[test]
fn usage_counts_every_copy_and_component_until_the_end() {
    let mut job = binding("Job", 3, "100m");
    assert_eq!(usage(&job), list(json!({"cpu": "600m", "pods": "6"})));
    let part = json!({"name": "b", "replicas": 2, "replicaRequirements": {"resourceRequest": {"cpu": "1"}}});
    job.spec.components = from_value(json!([{"name": "a", "replicas": 1}, part])).unwrap();
    assert_eq!(usage(&job), list(json!({"cpu": "4", "pods": "6"})));
    let done = json!({"clusterName": "a", "status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    job.status.aggregated_status = from_value(json!([done])).unwrap();
    assert_eq!(usage(&job), ResourceList::new());
}

#[test]
fn a_held_binding_counts_for_what_runs() {
    let running = usage(&binding("Deployment", 1, "1"));
    let budget = |others: &str| Budget::new(&[&quota()], running.clone(), list(json!({"cpu": others})));
    for mut raised in [binding("Deployment", 2, "1"), binding("Deployment", 1, "2")] {
        assert!(hold(&mut raised, &budget("1m")).unwrap().contains("4 of requests.cpu"));
        assert_eq!(usage(&raised), running);
        assert_eq!(hold(&mut raised, &budget("0")), None);
        assert_eq!(usage(&raised)["cpu"], Quantity::from_units(4));
    }
}

#[test]
fn assignments_become_works_whose_reports_are_summed() {
    let quota = quota();
    let reported = |share| {
        let mut made: Work = work(&quota, share, None, "w", "id");
        assert_eq!(work(&quota, share, Some(&made), "other", "other"), made);
        assert_eq!(owner(&made.metadata), Some(("n", "team")));
        made.status.manifest_statuses.push(Default::default());
        made.status.manifest_statuses[0].status =
            Some(json!({"hard": {}, "used": {"requests.cpu": "1", "services": "1"}}));
        made
    };
    let works: Vec<_> = quota.spec.static_assignments.iter().map(reported).collect();
    for (enforced, cpu) in [(true, "3"), (false, "2")] {
        let status = status(&quota, &works, &list(json!({"cpu": "3", "pods": "5"})), enforced);
        assert_eq!(status.overall_used, list(json!({"requests.cpu": cpu, "services": "2", "pods": "5"})));
        assert_eq!(Vec::from_iter(status.aggregated_status.iter().map(|it| &*it.cluster_name)), ["a", "b"]);
    }
}
