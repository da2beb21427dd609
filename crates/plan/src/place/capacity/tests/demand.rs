//! Room for sets, under quotas and after promises; and pods that find no node.

use std::sync::Arc;

use flotilla_api::names::Identity;
use flotilla_object::Time;

use super::*;

fn demand(fields: Value, pod: Value) -> Arc<Demand> {
    let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "n", "name": "web"});
    let template = json!({"spec": {"template": {"spec": pod}}});
    Arc::new(Demand::of(&from_value(with(fields, &["resource"], resource)).unwrap(), Some(&template)))
}

fn replica(cpu: &str) -> Arc<Demand> {
    demand(json!({"replicaRequirements": cpus(cpu)}), Value::Null)
}

fn two_nodes() -> FreeNodes {
    summary(&[node("x", "4"), node("y", "4")], &[], &[]).free
}

#[test]
fn a_set_must_fit_node_by_node_with_all_its_components_at_once() {
    for (parts, sets) in [([("1", 1), ("1", 3)], 2), ([("1", 2), ("3", 2)], 1), ([("2", 1), ("3", 2)], 0)] {
        let parts =
            parts.map(|(cpu, replicas)| json!({"name": cpu, "replicas": replicas, "replicaRequirements": cpus(cpu)}));
        assert_eq!(
            estimate(&two_nodes(), &[], &[], &demand(json!({"components": parts}), Value::Null)),
            sets,
            "{parts:?}"
        );
    }
}

#[test]
fn promises_are_packed_in_their_order_whether_or_not_they_are_alike() {
    for (promised, room) in [
        (&[("1", 1), ("1", 2), ("1", 1)][..], 4),
        (&[("3", 1), ("3", 1), ("3", 1)], 2),
        (&[("1", 1), ("3", 1), ("1", 2), ("3", 1)], 2),
        (&[("5", 1), ("1", 0), ("1", 3)], 5),
    ] {
        let promises = Vec::from_iter(promised.iter().map(|&(cpu, pods)| Promise { demand: replica(cpu), pods }));
        assert_eq!(estimate(&two_nodes(), &[], &promises, &replica("1")), room, "{promised:?}");
    }
}

#[test]
fn a_members_quota_bounds_the_pods_in_its_scope() {
    let pod = json!({"priorityClassName": "high", "containers": [{"resources": {"limits": {"cpu": "2"}}}]});
    let demand = demand(json!({"replicaRequirements": cpus("1")}), pod);
    let class =
        |name| json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [name]}]});
    for (spec, room) in [
        (json!({"hard": {"requests.cpu": "5"}}), 4),
        (json!({"hard": {"limits.cpu": "5"}}), 2),
        (json!({"hard": {"count/pods": "3", "services": "0", "memory": "0"}}), 3),
        (json!({"hard": {"pods": "0"}, "scopes": ["BestEffort"]}), 8),
        (json!({"hard": {"pods": "0"}, "scopes": ["NotBestEffort", "NotTerminating"]}), 0),
        (json!({"hard": {"pods": "1"}, "scopeSelector": class("high")}), 1),
        (json!({"hard": {"pods": "1"}, "scopeSelector": class("low")}), 8),
    ] {
        let quota = QuotaFacts::of(&json!({"spec": spec, "status": {"used": {"requests.cpu": "1"}}}));
        assert_eq!(estimate(&two_nodes(), &[&quota], &[], &demand), room, "{spec}");
        let promised = [Promise { demand: demand.clone(), pods: 1 }];
        assert_eq!(estimate(&two_nodes(), &[&quota], &promised, &demand), (room - 1).max(0), "{spec}");
    }
}

#[test]
fn placed_replicas_take_room_until_their_pods_come_or_time_runs_out() {
    let [web, api, other] = ["web", "web-api", "other"].map(|name| Identity::new("apps/v1", "Deployment", "n", name));
    let (mut assumed, now, unit) = (Assumed::default(), Time::from_unix(1000), replica("1"));
    let room = |assumed: &Assumed, asker, own| estimate(&two_nodes(), &[], &assumed.promises(asker, own), &unit);
    assumed.place(&web, &unit, 1, 4, now);
    assumed.place(&web, &unit, 1, 4, now);
    assumed.place(&api, &unit, 0, 1, now);
    assert_eq!([room(&assumed, &other, 0), room(&assumed, &web, 4), room(&assumed, &web, 1)], [4, 4, 7]);

    assumed.settle([("n", "web-api-1-a"), ("n", "web-1-a"), ("n", "webs-1"), ("m", "web-1-b")].into_iter(), now);
    assert_eq!((room(&assumed, &other, 0), assumed.end(&api)), (6, false));
    assumed.place(&web, &unit, 4, 3, now);
    assert_eq!(room(&assumed, &other, 0), 7);
    assumed.settle(std::iter::empty(), assumed.next_expiry().unwrap());
    assert!(assumed.is_empty());
}

#[test]
fn a_stuck_pod_names_its_workload_and_is_moved_once() {
    let said = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": Time::from_unix(5)});
    let owner = json!({"kind": "ReplicaSet", "name": "web-5d"});
    let metadata = json!({"name": "web-5d-aaaaa", "labels": {"pod-template-hash": "5d"}, "ownerReferences": [owner]});
    let pod = json!({"metadata": metadata, "status": {"conditions": [said]}});
    let stuck = StuckPod::of(&pod).unwrap();
    assert_eq!((&*stuck.workload.kind, &*stuck.workload.name, stuck.since.unix()), ("Deployment", "web", 5));
    assert_eq!(StuckPod::of(&with(pod, &["spec", "nodeName"], json!("x"))), None);

    let names = ["web-5d-aaaaa", "web-5d-bbbbb", "web-5d-other-ccccc"];
    assert_eq!([2, 1].map(|share| stranded(&[&stuck], &names, share)), [1, 0]);
}
