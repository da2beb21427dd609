//! The taints that ClusterTaintPolicies give a cluster, and take from it.

use flotilla_api::{
    cluster::Cluster,
    taint_policy::{ClusterTaintPolicy, MatchCondition},
};
use flotilla_object::{Condition, Taint, Time};

use crate::place::affinity;

/// Older policies act first, and within one removal comes last. A taint is known by its key and effect.
pub fn apply(policies: &[&ClusterTaintPolicy], cluster: &Cluster, conditions: &[Condition], now: Time) -> Vec<Taint> {
    let mut policies = policies.to_vec();
    policies.retain(|policy| policy.spec.target_clusters.as_ref().is_none_or(|it| affinity::matches(it, cluster)));
    policies.sort_by_key(|policy| (policy.metadata.creation_timestamp, &policy.metadata.name));

    // The last word on each taint is found first, so that one which is removed and added again keeps its time.
    let mut verdicts = std::collections::BTreeMap::new();
    for spec in policies.into_iter().map(|policy| &policy.spec) {
        let removes = all_hold(&spec.remove_on_conditions, conditions);
        if removes || all_hold(&spec.add_on_conditions, conditions) {
            verdicts.extend(spec.taints.iter().map(|it| ((&it.key, &it.effect), (!removes).then_some(&it.value))));
        }
    }
    let mut taints = cluster.spec.taints.clone();
    for ((key, effect), value) in verdicts {
        match (taints.iter().position(|held| (&held.key, &held.effect) == (key, effect)), value) {
            (Some(index), None) => drop(taints.remove(index)),
            (Some(index), Some(value)) => taints[index].value = value.clone(),
            (None, Some(value)) => {
                let time_added = (effect == Taint::NO_EXECUTE).then_some(now);
                taints.push(Taint { key: key.clone(), value: value.clone(), effect: effect.clone(), time_added });
            }
            (None, None) => {}
        }
    }
    taints
}

/// An empty list never holds, and neither does a test on a condition that the cluster lacks.
fn all_hold(tests: &[MatchCondition], conditions: &[Condition]) -> bool {
    let holds = |test: &MatchCondition| {
        let found = conditions.iter().find(|condition| condition.type_ == test.condition_type);
        found.is_some_and(|it| test.status_values.contains(&format!("{:?}", it.status)) == (test.operator == "In"))
    };
    !tests.is_empty() && tests.iter().all(holds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use flotilla_object::{ConditionStatus::*, yaml};

    #[test]
    fn a_taint_follows_its_conditions_and_keeps_its_time() {
        let text = "{metadata: {}, spec: {taints: [{key: down, effect: NoExecute}],
            addOnConditions: [{conditionType: Ready, operator: NotIn, statusValues: ['True', Unknown]}],
            removeOnConditions: [{conditionType: Ready, operator: In, statusValues: ['True']}]}}";
        let policy = serde_json::from_value(yaml::documents(text.as_bytes()).unwrap().remove(0)).unwrap();
        let mut cluster = Cluster::default();
        cluster.spec.taints.push(Taint { key: "down".into(), effect: "NoSchedule".into(), ..Taint::default() });
        let steps = [
            (None, None),
            (Some(False), Some(1)),
            (Some(False), Some(1)),
            (Some(Unknown), Some(1)),
            (Some(True), None),
        ];
        for (now, (ready, since)) in steps.into_iter().enumerate() {
            let conditions: Vec<_> = ready.map(|status| Condition::new("Ready", status, "R", "")).into_iter().collect();
            cluster.spec.taints = apply(&[&policy], &cluster, &conditions, Time::from_unix(now as i64));
            assert_eq!(cluster.spec.taints[0].effect, "NoSchedule");
            assert_eq!(cluster.spec.taints.get(1).and_then(|taint| taint.time_added).map(Time::unix), since);
        }
    }
}
