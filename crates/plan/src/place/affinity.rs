//! Whether a cluster is among those that a policy's cluster affinity describes.

use flotilla_api::cluster::Cluster;
use flotilla_api::policy::{ClusterAffinity, Placement};
use flotilla_object::Requirement;

/// Every part of the affinity must hold, so an empty one matches every cluster.
pub fn matches(affinity: &ClusterAffinity, cluster: &Cluster) -> bool {
    mismatch(affinity, cluster).is_none()
}

/// A placement can choose only a cluster that matches one of these.
pub fn all_of(placement: &Placement) -> Vec<ClusterAffinity> {
    let terms = placement.cluster_affinities.iter().flat_map(|term| {
        std::iter::once(&term.affinity).chain(term.overflow_affinities.iter().map(|overflow| &overflow.affinity))
    });
    let all = Vec::from_iter(placement.cluster_affinity.iter().chain(terms).cloned());
    if all.is_empty() { vec![ClusterAffinity::default()] } else { all }
}

/// Says which part of the affinity the cluster fails.
pub fn mismatch(affinity: &ClusterAffinity, cluster: &Cluster) -> Option<&'static str> {
    let name = &cluster.metadata.name;
    let mut field_tests = affinity.field_selector.iter().flat_map(|selector| &selector.match_expressions);
    if affinity.exclude.contains(name) {
        Some("excluded by name")
    } else if !affinity.cluster_names.is_empty() && !affinity.cluster_names.contains(name) {
        Some("not in clusterNames")
    } else if affinity.label_selector.as_ref().is_some_and(|selector| !selector.matches(&cluster.metadata.labels)) {
        Some("not matched by labelSelector")
    } else if !field_tests.all(|test| holds(test, cluster)) {
        Some("not matched by fieldSelector")
    } else {
        None
    }
}

/// The cluster's zones, from `zones` or else from the older `zone`.
pub fn zones(cluster: &Cluster) -> &[String] {
    if cluster.spec.zones.is_empty() { unless_empty(&cluster.spec.zone) } else { &cluster.spec.zones }
}

pub(crate) fn unless_empty(value: &String) -> &[String] {
    if value.is_empty() { &[] } else { std::slice::from_ref(value) }
}

fn holds(test: &Requirement, cluster: &Cluster) -> bool {
    let values = match test.key.as_str() {
        "provider" => unless_empty(&cluster.spec.provider),
        "region" => unless_empty(&cluster.spec.region),
        "zone" => zones(cluster),
        _ => &[],
    };
    // A cluster is in a list of zones if any of its zones is, and so outside it only if all are.
    match (values, test.operator.as_str()) {
        ([], _) => test.holds(None),
        (_, "NotIn") => values.iter().all(|value| test.holds(Some(value))),
        _ => values.iter().any(|value| test.holds(Some(value))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_placement_reaches_the_clusters_of_all_its_groups() {
        let overflowing = json!({"affinityName": "a", "clusterNames": ["a"], "overflowAffinities": [{"affinityName": "b", "clusterNames": ["b"]}]});
        for (placement, expected) in [
            (json!({}), "abcd"),
            (json!({"clusterAffinity": {"exclude": ["a"]}}), "bcd"),
            (json!({"clusterAffinities": [overflowing, {"affinityName": "c", "clusterNames": ["c"]}]}), "abc"),
        ] {
            let all = all_of(&from_value(placement).unwrap());
            let cluster =
                |name: &char| from_value(json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}})).unwrap();
            let reached = "abcd".chars().filter(|name| all.iter().any(|affinity| matches(affinity, &cluster(name))));
            assert_eq!(String::from_iter(reached), expected);
        }
    }

    #[test]
    fn every_part_must_hold() {
        let mut cluster = Cluster::default();
        cluster.metadata.name = "a".to_owned();
        cluster.metadata.labels.insert("env".to_owned(), "prod".to_owned());
        cluster.spec.region = "eu".to_owned();
        cluster.spec.zones = vec!["eu-a".to_owned(), "eu-b".to_owned()];
        let field = |key, operator, value| json!({"fieldSelector": {"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}});
        let cases = [
            (json!({}), true),
            (json!({"clusterNames": ["a", "b"]}), true),
            (json!({"clusterNames": ["b"]}), false),
            (json!({"clusterNames": ["a"], "exclude": ["a"]}), false),
            (json!({"labelSelector": {"matchLabels": {"env": "prod"}}}), true),
            (json!({"clusterNames": ["a"], "labelSelector": {"matchLabels": {"env": "test"}}}), false),
            (field("region", "In", "eu"), true),
            (field("region", "NotIn", "eu"), false),
            (field("provider", "In", ""), false),
            (field("provider", "NotIn", "acme"), true),
            (field("zone", "In", "eu-b"), true),
            (field("zone", "NotIn", "eu-b"), false),
            (field("zone", "NotIn", "us-a"), true),
        ];
        for (affinity, expected) in cases {
            assert_eq!(matches(&from_value(affinity.clone()).unwrap(), &cluster), expected, "{affinity}");
        }
    }
}
