//! A policy's status, from the bindings of the templates that it holds.

use flotilla_api::{
    binding::{Binding, Health},
    keys::{condition, reason},
    names::Identity,
    policy::{Policy, PolicyStatus},
};
use flotilla_object::{Condition, Conditions, Time};

const LONGEST_CAUSE: usize = 500;

/// Why a template is not applied and healthy on every target; `None` if it is.
pub fn unreadiness(binding: Option<&Binding>) -> Option<String> {
    let Some(Binding { metadata, status, .. }) = binding else { return Some("it has no binding yet".into()) };
    let unplaced = status.conditions.of_type(condition::SCHEDULED).filter(|it| !it.is_true());
    match status.conditions.of_type(condition::FULLY_APPLIED).filter(|it| it.observed_generation == metadata.generation)
    {
        None => Some("its latest change is on its way".into()),
        Some(applied) if !applied.is_true() || unplaced.is_some() => Some(unplaced.unwrap_or(applied).message.clone()),
        Some(_) => {
            let ailing = status.aggregated_status.iter().find(|item| item.health != Health::Healthy)?;
            Some(format!("it is not healthy on {}", ailing.cluster_name))
        }
    }
}

/// `unready` are in order, and `first` is the binding of the first of them.
pub fn status(
    policy: &Policy,
    matched: usize,
    unready: &[Identity],
    first: Option<&Binding>,
    now: Time,
) -> PolicyStatus {
    let ready = match unready.first() {
        _ if matched == 0 => Condition::new(condition::READY, false, reason::NOTHING_MATCHED, "It holds no object"),
        None => Condition::new(condition::READY, true, reason::SUCCESS, "Every object is applied and healthy"),
        Some(id) => {
            let why = String::from_iter(unreadiness(first).unwrap_or_default().chars().take(LONGEST_CAUSE));
            Condition::new(condition::READY, false, "NotReady", format!("{id} is not ready: {why}"))
        }
    };
    let (generation, mut conditions) = (policy.metadata.generation, policy.status.conditions.clone());
    conditions.set(ready.at_generation(generation), now);
    PolicyStatus {
        observed_generation: generation,
        observed_resource_version: spec_revision(policy).into(),
        matched: matched as i64,
        ready: matched.saturating_sub(unready.len()) as i64,
        conditions,
    }
}

/// The policy's resourceVersion, as it would be if no status had been written.
pub fn spec_revision(Policy { metadata, status, .. }: &Policy) -> &str {
    match status.observed_generation == metadata.generation && !status.observed_resource_version.is_empty() {
        true => &status.observed_resource_version,
        false => &metadata.resource_version,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn binding(observed: i64, is_applied: bool, health: &str) -> Binding {
        let applied = Condition::new(condition::FULLY_APPLIED, is_applied, "R", "refused").at_generation(observed);
        let status = json!({"conditions": [applied], "aggregatedStatus": [{"clusterName": "east", "health": health}]});
        let resource = json!({"apiVersion": "v1", "kind": "Pod", "name": "a"});
        from_value(json!({"metadata": {"generation": 2}, "spec": {"resource": resource}, "status": status})).unwrap()
    }

    #[test]
    fn only_a_current_report_of_health_everywhere_counts() {
        for (binding, expected) in [
            (Some(binding(2, true, "Healthy")), None),
            (Some(binding(1, true, "Healthy")), Some("its latest change is on its way")),
            (Some(binding(2, false, "Healthy")), Some("refused")),
            (Some(binding(2, true, "Unknown")), Some("it is not healthy on east")),
            (None, Some("it has no binding yet")),
        ] {
            assert_eq!(unreadiness(binding.as_ref()).as_deref(), expected);
        }
    }

    #[test]
    fn a_status_write_does_not_make_a_policy_newer_than_its_templates() {
        let mut policy = Policy::default();
        (policy.metadata.generation, policy.metadata.resource_version) = (1, "10".into());
        policy.status = status(&policy, 0, &[], None, Time::default());
        policy.metadata.resource_version = "20".into();
        assert_eq!(
            (spec_revision(&policy), &status(&policy, 0, &[], None, Time::from_unix(9))),
            ("10", &policy.status)
        );
        policy.metadata.generation = 2;
        assert_eq!(spec_revision(&policy), "20");
    }
}
