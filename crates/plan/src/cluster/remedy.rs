//! The actions that Remedies put on a cluster.

use std::collections::BTreeSet;

use flotilla_api::remedy::{ClusterConditionOperator, DecisionMatch, Remedy};
use flotilla_object::{Condition, Conditions};
use serde_json::json;

/// A cluster's `status.remedyActions`, sorted.
pub fn actions(remedies: &[&Remedy], cluster: &str, conditions: &Vec<Condition>) -> Vec<String> {
    let applies = |remedy: &&&Remedy| {
        let (spec, mut occasions) = (&remedy.spec, remedy.spec.decision_matches.iter());
        !remedy.metadata.is_terminating()
            && spec.cluster_affinity.as_ref().is_none_or(|only| only.cluster_names.iter().any(|name| name == cluster))
            && (spec.decision_matches.is_empty() || occasions.any(|occasion| holds(occasion, conditions)))
    };
    let actions: BTreeSet<&String> = remedies.iter().filter(applies).flat_map(|it| &it.spec.actions).collect();
    actions.into_iter().cloned().collect()
}

/// A condition that the cluster lacks is neither equal nor unequal to anything.
fn holds(occasion: &DecisionMatch, conditions: &Vec<Condition>) -> bool {
    occasion.cluster_condition_match.as_ref().is_some_and(|wanted| {
        conditions.of_type(&wanted.condition_type).is_some_and(|found| {
            (json!(found.status) == wanted.condition_status) == (wanted.operator == ClusterConditionOperator::Equal)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::from_value;

    #[test]
    fn actions_apply_to_the_named_clusters_while_any_occasion_holds() {
        let conditions = vec![Condition::new("Dns", false, "R", "")];
        let on = |type_, operator, status| json!({"clusterConditionMatch": {"conditionType": type_, "operator": operator, "conditionStatus": status}});
        for (mut spec, applies) in [
            (json!({}), true),
            (json!({"clusterAffinity": {"clusterNames": ["east"]}}), true),
            (json!({"clusterAffinity": {"clusterNames": ["west"]}}), false),
            (json!({"clusterAffinity": {}}), false),
            (json!({"decisionMatches": [on("Dns", "Equal", "True"), on("Dns", "Equal", "False")]}), true),
            (json!({"decisionMatches": [on("Dns", "NotEqual", "True")]}), true),
            (json!({"decisionMatches": [on("Dns", "NotEqual", "False")]}), false),
            (json!({"decisionMatches": [on("Other", "NotEqual", "True"), {}]}), false),
        ] {
            spec["actions"] = json!(["B", "A"]);
            let remedy: Remedy = from_value(json!({"spec": spec})).unwrap();
            let expected: &[&str] = if applies { &["A", "B"] } else { &[] };
            assert_eq!(actions(&[&remedy, &remedy], "east", &conditions), expected, "{spec}");
        }
    }
}
