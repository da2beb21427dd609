//! What a change costs the control plane. Counting it takes a fleet on which nothing else happens.

use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::FLEET;
use crate::faults::{stage, writes};
use crate::harness::manifests::{deployment, policy_on};
use crate::harness::{Cluster, block_on};
use crate::monitoring;

/// The sum of the series whose lines hold all of `parts`.
fn sum(page: &str, parts: &[&str]) -> u64 {
    let lines = page.lines().filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

fn wasted_writes_of_works(plane: &Cluster) -> u64 {
    let page = String::from_utf8(block_on(plane.client.get("/metrics", "text/plain")).unwrap().into()).unwrap();
    let count = |code, verb| sum(&page, &["apiserver_request_total{", r#"resource="works""#, code, verb]);
    count(r#"code="409""#, r#"verb="PUT""#) + count(r#"code="404""#, r#"verb="PATCH""#)
}

#[test]
fn nothing_is_stored_written_or_passed_over_in_vain() {
    let fleet = &FLEET.turn();
    let [plane, one, two] = stage(fleet, "costs");
    let works = plane.within("karmada-es-member1").list("Work");
    for record in works.iter().chain(&plane.list("ResourceBinding")) {
        assert_eq!(record["metadata"].get("managedFields"), None, "{}", record.name());
    }
    let own =
        json!({"metadata": {"name": "own"}, "spec": {"resource": {"apiVersion": "v1", "kind": "Secret", "name": "a"}}});
    let own: Value = block_on(plane.api("ResourceBinding").managed_by("somebody").dry_run().create(&own)).unwrap();
    assert_eq!(own["metadata"]["managedFields"][0]["manager"], "somebody");

    let wasted = wasted_writes_of_works(&plane);
    (2..=60)
        .for_each(|replicas| drop(plane.patch("Deployment", "web", &format!("{{spec: {{replicas: {replicas}}}}}"))));
    two.expect("Deployment", "web", "{spec: {replicas: 60}}");
    plane.expect("ResourceBinding", "web-deployment", "{status: {placement: 'member1:60,member2:60'}}");
    plane.expect_condition("ResourceBinding", "web-deployment", "FullyApplied", true, "");
    plane.delete("Deployment", "web");
    plane.expect_absent("ResourceBinding", "web-deployment");
    assert_eq!(wasted_writes_of_works(&plane), wasted);

    // Other tests' Deployments stand on member1 too, so its change is measured with these and without.
    let passes_for = |label: &str| {
        let passes = || sum(&monitoring::page(fleet).unwrap(), &["binding_sync_work_duration_seconds_count"]);
        writes::when_quiet(std::slice::from_ref(&plane));
        let before = passes();
        plane.patch("Cluster.cluster.karmada.io", "member1", &format!("{{metadata: {{labels: {{costs: {label}}}}}}}"));
        writes::when_quiet(std::slice::from_ref(&plane));
        passes() - before
    };
    let without = passes_for("first");
    plane.apply(&policy_on("member1, member2").replace("clusterNames: [member1, member2]", "exclude: [member1]"));
    plane.apply(&deployment("elsewhere", 1, "web:1"));
    plane.expect_condition("ResourceBinding", "elsewhere-deployment", "FullyApplied", true, "");
    assert_eq!(passes_for("second"), without);
    assert_eq!(plane.list("Event.").iter().filter(|it| it["involvedObject"]["name"] == "elsewhere").count(), 0);

    let selecting = "labelSelector: {matchExpressions: [{key: costs, operator: NotIn, values: [second]}]}";
    plane.apply(&policy_on("member1").replace("clusterNames: [member1]", selecting));
    plane.expect("ResourceBinding", "elsewhere-deployment", "{spec: {placement: {clusterAffinity: {exclude: null}}}}");
    plane.patch("Cluster.cluster.karmada.io", "member1", "{metadata: {labels: {costs: null}}}");
    one.expect("Deployment", "elsewhere", "{}");
    plane.expect_event("elsewhere", "Placed on member1:1,member2:1");
}
