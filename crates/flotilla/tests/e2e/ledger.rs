//! Decisions that depend on other bindings or on the members' pods: quota, priority, room and the descheduler.

use std::thread;

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use crate::examples::first_example;
use crate::harness::manifests::{deployment, policy, policy_on};
use crate::harness::{Cluster, Fleet, block_on, consistently, eventually};

const BINDING: &str = "ResourceBinding";
const QUOTA: &str = "FederatedResourceQuota";

fn asking(name: &str, replicas: u32, cpu: &str) -> String {
    deployment(name, replicas, "web:1")
        .replace("name: app,", &format!("name: app, resources: {{requests: {{cpu: {cpu}}}}},"))
}

fn quota(spec: &str) -> String {
    format!("{{apiVersion: policy.karmada.io/v1alpha1, kind: {QUOTA}, metadata: {{name: team}}, spec: {spec}}}")
}

fn at_once(plane: &Cluster, manifests: impl Iterator<Item = String>) {
    thread::scope(|scope| manifests.for_each(|manifest| drop(scope.spawn(move || plane.apply(&manifest)))));
}

/// The Deployments' placements, sorted, once `count` of them have had a verdict.
fn verdicts(plane: &Cluster, count: usize) -> Vec<String> {
    eventually("every verdict", || {
        let mut bindings = plane.list(BINDING);
        bindings.retain(|it| it["status"]["schedulerObservedGeneration"] == it["metadata"]["generation"]);
        ensure!(bindings.len() == count, "there are {}", bindings.len());
        let mut placements = Vec::from_iter(bindings.iter().map(|it| it.str_at(&["status", "placement"]).to_owned()));
        placements.sort();
        Ok(placements)
    })
}

#[test]
fn an_overall_quota_holds_under_concurrent_writes() {
    let fleet = Fleet::shared();
    let plane = &fleet.plane;
    plane.apply(&quota("{overall: {cpu: 50m}}"));
    plane.expect(QUOTA, "team", "{status: {overall: {}, overallUsed: null}}");
    plane.apply(&policy_on("member1"));
    at_once(plane, (0..12).map(|number| asking(&format!("web-{number}"), 1, "10m")));
    assert_eq!(verdicts(plane, 12).concat(), "member1:1".repeat(5));
    plane.expect(QUOTA, "team", "{status: {overallUsed: {cpu: 50m}}}");

    // Seven wait for what is added, and two get it.
    plane.apply(&quota("{overall: {cpu: 70m}}"));
    plane.expect(QUOTA, "team", "{status: {overallUsed: {cpu: 70m}}}");
    consistently("the limit", 1, || plane.check(QUOTA, "team", "{status: {overallUsed: {cpu: 70m}}}").map(drop));
    assert_eq!(verdicts(plane, 12).concat(), "member1:1".repeat(7));
}

#[test]
fn growth_past_the_quota_leaves_the_copies_alone_and_freed_quota_goes_by_priority() {
    let fleet = Fleet::shared();
    let (plane, one) = (&fleet.plane, fleet.member(1));
    plane.apply(&quota("{overall: {cpu: 20m}}"));
    plane.expect(QUOTA, "team", "{status: {overall: {cpu: 20m}}}");
    plane.apply(&policy_on("member1"));
    plane.apply(&asking("app", 2, "10m"));
    let running = one.expect("Deployment", "app", "{spec: {replicas: 2}}");
    for (replicas, cpu, needs) in [(3, "10m", "30m"), (2, "20m", "40m")] {
        plane.apply(&asking("app", replicas, cpu));
        plane.expect_condition(BINDING, "app-deployment", "Scheduled", false, &format!("needs {needs} of cpu"));
        assert_eq!(one.get("Deployment", "app").unwrap()["spec"], running["spec"]);
    }

    plane.apply(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy, metadata: {name: urgent}, spec: {
          resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: urgent}],
          schedulePriority: {priorityClassSource: KubePriorityClass, priorityClassName: $NS},
          placement: {clusterAffinity: {clusterNames: [member1]}}}}",
    );
    plane.apply(&asking("urgent", 1, "20m"));
    plane.expect_event("urgent", "which does not exist");
    plane.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $NS}, value: 9}");
    plane.expect(BINDING, "urgent-deployment", "{spec: {schedulePriority: {priority: 9}}}");
    plane.expect_condition(BINDING, "urgent-deployment", "Scheduled", false, "FederatedResourceQuota team");

    plane.apply(&quota("{overall: {cpu: 40m}}"));
    one.expect("Deployment", "urgent", "{}");
    assert_eq!(one.get("Deployment", "app").unwrap()["spec"], running["spec"]);
    plane.delete("Deployment", "urgent");
    one.expect("Deployment", "app", "{spec: {template: {spec: {containers: [{resources: {requests: {cpu: 20m}}}]}}}}");
    plane.delete("PriorityClass", &plane.namespace);
}

#[test]
fn a_burst_does_not_overfill_a_members_quota() {
    let fleet = Fleet::shared();
    let plane = &fleet.plane;
    let shares = [1, 2, 3].map(|number| json!({"clusterName": format!("member{number}"), "hard": {"pods": "2"}}));
    plane.apply(&quota(&json!({"overall": {"pods": "99"}, "staticAssignments": shares}).to_string()));
    plane.expect(QUOTA, "team", "{status: {aggregatedStatus: [{}, {}, {}]}}");
    plane.apply(&policy("placement: {replicaScheduling: {replicaDivisionPreference: Aggregated}}"));
    at_once(plane, (0..4).map(|number| deployment(&format!("web-{number}"), 2, "web:1")));
    assert_eq!(verdicts(plane, 4), ["", "member1:2", "member2:2", "member3:2"]);

    // Those that run are not counted twice, and the one that waits takes what is added.
    fleet.member(1).expect("ResourceQuota", "team", "{status: {used: {pods: '2'}}}");
    plane.patch(QUOTA, "team", &json!({"spec": {"staticAssignments": [{"clusterName": "member1", "hard": {"pods": "4"}}, shares[1], shares[2]]}}).to_string());
    fleet.member(1).expect("ResourceQuota", "team", "{status: {used: {pods: '4'}}}");
}

#[test]
fn replicas_that_stay_unschedulable_move_and_do_not_come_back() {
    let fleet = Fleet::shared();
    let (plane, one, two) = (&fleet.plane, fleet.member(1), fleet.member(2));
    let pinned = |clusters: &str| {
        format!(
            "{{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {{name: pin}}, spec: {{
              resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment}}], overrideRules: [{{
              targetCluster: {{clusterNames: [{clusters}]}}, overriders: {{plaintext: [
              {{operator: add, path: /spec/template/spec/nodeSelector, value: {{disk: none}}}}]}}}}]}}}}"
        )
    };
    // Waits for this many unschedulable pods, and makes them look as if they had waited for years.
    let age = |member: &Cluster, count: usize| {
        let stuck = eventually("unschedulable pods", || {
            let mut pods = member.list("Pod.");
            pods.retain(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable");
            ensure!(pods.len() >= count, "there are {}", pods.len());
            Ok(pods)
        });
        for mut pod in stuck.into_iter().take(count) {
            pod["status"]["conditions"][0]["lastTransitionTime"] = json!("2020-01-01T00:00:00Z");
            block_on(member.api("Pod.").replace_status::<Value>(&pod)).unwrap();
        }
    };
    plane.apply(&pinned("member1"));
    plane.apply(&first_example("estimation"));
    plane.apply(&deployment("web", 6, "web:1"));
    let copy = one.expect("Deployment", "web", "{}");
    let share = copy.int_at(&["spec", "replicas"]).unwrap();
    // Nothing moves from a cluster whose dispatching is suspended. So the pods, aged one by one, go in one step.
    let policy = plane.list("PropagationPolicy")[0].name().to_owned();
    let (works, work) = (plane.within("karmada-es-member1"), copy.annotation("work.karmada.io/name").unwrap());
    plane.patch(
        "PropagationPolicy",
        &policy,
        "{spec: {suspension: {dispatchingOnClusters: {clusterNames: [member1]}}}}",
    );
    works.expect_condition("Work", work, "Dispatching", false, "");
    age(&one, share.try_into().unwrap());
    plane.patch("PropagationPolicy", &policy, "{spec: {suspension: null}}");
    two.expect("Deployment", "web", "{status: {readyReplicas: 6}}");
    one.expect_absent("Deployment", "web");
    plane.expect_event("web", &format!("unschedulable: {share} from member1"));

    plane.apply(&pinned("member1, member2"));
    age(&two, 1);
    plane.expect_event("web", "stay unschedulable on member2, and cannot be moved");
    plane.check(BINDING, "web-deployment", "{spec: {clusters: [{name: member2, replicas: 6}]}}").unwrap();
}
