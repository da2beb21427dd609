//! Specs that are not acted on, and what the status says of them.

use super::world::{CLUSTER, SET, World, parse};
use super::{SETS, sized};
use crate::names::PARALLEL_UPDATE;
use crate::resource::WRITABLE;

#[test]
fn a_bad_spec_is_named_before_anything_is_created() {
    let one = |group: &str| format!("replicationFactor: 1, isolationGroups: [{{name: a, numInstances: 1, {group}}}]");
    for (spec, named) in [
        ("image: ''".into(), "spec.image"),
        ("replicationFactor: 2".into(), "spec.replicationFactor: it is 2"),
        ("numberOfShards: 0".into(), "spec.numberOfShards"),
        ("isolationGroups: []".into(), "spec.isolationGroups: one is needed"),
        (sized([0, 1, 1]), "spec.isolationGroups[0].numInstances"),
        (sized([1, 5, 1]), "[1].numInstances: it exceeds numberOfShards"),
        (sized([1, 1, 1]).replace("name: c", "name: a"), "[2].name: \"a\" is a duplicate"),
        (one("usePodAntiAffinity: true"), "podAffinityToplogyKey"),
        (one("nodeAffinityTerms: [{key: a, values: []}]"), "nodeAffinityTerms.values"),
        (one("storageClassName: fast"), "storageClassName"),
        ("etcdEndpoints: []".into(), "spec.etcdEndpoints"),
        ("configMapName: ''".into(), "spec.configMapName"),
        ("podIdentityConfig: {sources: [PodName]}".into(), "spec.podIdentityConfig.sources"),
        ("nodeEndpointFormat: '{{ .Host }}'".into(), "spec.nodeEndpointFormat"),
        ("nodeEndpointFormat: 'a:1'".into(), "one address"),
        ("zone: \"a\\r\\nb: c\"".into(), "spec.zone"),
        ("externalCoordinator: {serviceEndpoint: 'http://a:1'}".into(), "serviceEndpoint"),
        ("labels: {operator.m3db.io/cluster: other}".into(), "the operator's own"),
        ("podMetadata: {name: a}".into(), "spec.podMetadata.name"),
        ("namespaces: [{name: a/b, preset: '10s:2d'}]".into(), "spec.namespaces[0].name"),
        ("namespaces: [{name: a, preset: '10s:2d'}, {name: b, preset: '10s:2d'}]".into(), "spec.namespaces[1].preset"),
    ] {
        let mut world = World::new(&spec);
        assert_eq!(world.expect("red", named).observed_generation, 2);
        assert_eq!(world.writes, 0, "{spec}");
    }
}

#[test]
fn without_a_namespace_there_is_no_placement() {
    let mut world = World::new("namespaces: []");
    world.expect("yellow", "spec.namespaces is empty");
    assert_eq!(world.m3.changes, [""; 0]);
}

#[test]
fn a_change_that_cannot_be_made_is_named_and_disturbs_nothing() {
    let start = World::running(&sized([2, 1, 1]));
    let fourth = sized([2, 1, 1]).replace(']', ", {name: d, numInstances: 1}], replicationFactor: 4");
    for (spec, state, named) in [
        ("numberOfShards: 8".into(), "red", "spec.numberOfShards: the placement's is 4"),
        ("zone: other".into(), "red", "spec.zone"),
        (fourth, "red", "spec.replicationFactor: the placement's is 3"),
        (sized([2, 1, 1]).replace("name: a", "name: z"), "red", "cannot be renamed"),
        (sized([0, 1, 1]), "red", "numInstances"),
        (sized([1, 1, 1]) + ", preventScaleDown: true", "yellow", "preventScaleDown"),
        (sized([3, 1, 1]) + ", frozen: true", "yellow", "frozen"),
        ("parallelPodManagement: false".into(), "green", "spec.parallelPodManagement reaches only new StatefulSets"),
    ] {
        let mut world = start.clone();
        world.edit(&spec);
        world.expect(state, named);
        assert_eq!(world.steps, [""; 0], "{spec}");
    }
    let mut world = start;
    world.annotate(SET, &SETS[..1], PARALLEL_UPDATE, "0");
    world.expect("red", "must be 1 or more");
}

#[test]
fn anothers_set_of_the_same_name_is_left_alone() {
    let mut world = World::new("");
    world.kubernetes.patch(SET, "c-rep1", &parse("{spec: {replicas: 0}}"));
    world.expect("red", "StatefulSet c-rep1 already exists");
    assert_eq!(world.writes, 0);
    world.kubernetes.remove(SET, "c-rep1");
    world.expect("green", "");
}

#[test]
fn a_frozen_cluster_is_not_deleted() {
    let mut world = World::running("");
    world.edit("frozen: true");
    world.kubernetes.delete(CLUSTER, "c");
    world.expect("yellow", "frozen");
    world.edit("frozen: false, keepEtcdDataOnDelete: true");
    world.expect("", "");
    assert_eq!(world.m3.changes, [""; 0]);
}

#[test]
fn a_cluster_that_can_take_no_writes_says_so() {
    let mut world = World::running("");
    assert!(!world.expect("green", "no namespace is unaggregated").holds(WRITABLE) && !world.m3.takes_writes());
    let raw = "retentionOptions: {retentionPeriod: 2h, blockSize: 2h, bufferFuture: 1m, bufferPast: 1m,
               blockDataExpiryAfterNotAccessPeriod: 5m}, indexOptions: {blockSize: 2h}";
    world.edit(&format!("namespaces: [{{name: raw, options: {{{raw}}}}}]"));
    world.expect("red", "it could never become ready");
    world.edit(&format!(
        "namespaces: [{{name: raw, options: {{{raw}, aggregationOptions: {{aggregations: [{{}}]}}}}}}]"
    ));
    assert!(world.expect("green", "").holds(WRITABLE) && world.m3.takes_writes());
}

#[test]
fn a_second_unaggregated_namespace_is_refused_and_the_first_keeps_taking_writes() {
    let raw = |name: &str| {
        format!(
            "{{name: {name}, options: {{indexOptions: {{blockSize: 2h}}, aggregationOptions: {{aggregations: [{{}}]}},
              retentionOptions: {{retentionPeriod: 2h, blockSize: 2h, bufferFuture: 1m, bufferPast: 1m,
              blockDataExpiryAfterNotAccessPeriod: 5m}}}}}}"
        )
    };
    let both = format!("namespaces: [{}, {}]", raw("new"), raw("old"));
    World::new(&both).expect("red", "spec.namespaces[1].options.aggregationOptions: \"new\" is unaggregated too");
    let mut world = World::running(&format!("namespaces: [{}]", raw("old")));
    world.edit(&both);
    world.expect("red", "spec.namespaces[0].options.aggregationOptions: \"old\" is unaggregated too");
    assert!(world.m3.takes_writes());

    let theirs = world.m3.namespaces.remove("old").unwrap();
    world.m3.namespaces.insert("theirs".into(), theirs);
    world.edit(&format!("namespaces: [{}]", raw("new")));
    world.expect("red", "new is unaggregated, and so is theirs in M3");
    assert!(world.m3.takes_writes());
}
