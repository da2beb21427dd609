//! Leaving a workload's replicas to the HorizontalPodAutoscalers of its members, and following what they decide.

use std::collections::BTreeMap;

use flotilla_api::{
    binding::{Binding, Health},
    keys::{annotation, label},
    names::Identity,
};
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use crate::claim::bind;

/// What a manifest scales, if it is a HorizontalPodAutoscaler.
pub fn target(manifest: &Value) -> Option<Identity> {
    let field = |name| manifest.str_at(&["spec", "scaleTargetRef", name]);
    ((manifest.group(), manifest.kind()) == ("autoscaling", "HorizontalPodAutoscaler"))
        .then(|| Identity::new(field("apiVersion"), field("kind"), manifest.namespace(), field("name")))
}

/// Has the member keep the replicas of a copy that is scaled there, unless the template's own label says otherwise.
pub fn leave_replicas(manifest: &mut Value) {
    if manifest.label(label::RETAIN_REPLICAS).is_none() {
        [label::RETAIN_REPLICAS, label::MARKED_FOR_HPA].into_iter().for_each(|key| manifest.set_label(key, "true"));
    }
}

/// The merge patch that has a template's members keep their replicas while it is `scaled` there, and not afterwards.
/// A label that the user has set, to any value, is left alone.
pub fn mark(template: &Value, scaled: bool) -> Option<Value> {
    let is_ours = template.label(label::MARKED_FOR_HPA).is_some();
    let labels = match (template.label(label::RETAIN_REPLICAS), scaled) {
        (None, true) => json!({label::RETAIN_REPLICAS: "true", label::MARKED_FOR_HPA: "true"}),
        (Some("true"), true) => return None,
        _ if !is_ours => return None,
        (Some("true"), false) => json!({label::RETAIN_REPLICAS: null, label::MARKED_FOR_HPA: null}),
        _ => json!({label::MARKED_FOR_HPA: null}),
    };
    Some(json!({"metadata": {"resourceVersion": template.resource_version(), "labels": labels}}))
}

/// Whether [`sync`] may have something to do.
pub fn is_followed(template: &Value) -> bool {
    (template.group(), template.kind()) == ("apps", "Deployment")
        && (is_retained(template) || template.annotation(annotation::MEMBER_REPLICAS).is_some())
}

/// The merge patch that sets a divided Deployment's replicas to what its members run.
///
/// It records the members' counts, and is made again only when they change. So a user's edit stands until then.
pub fn sync(template: &Value, binding: Option<&Binding>) -> Option<Value> {
    let recorded = template.annotation(annotation::MEMBER_REPLICAS);
    let record = |counts: Option<String>| {
        let annotations = json!({annotation::MEMBER_REPLICAS: counts});
        json!({"metadata": {"resourceVersion": template.resource_version(), "annotations": annotations}})
    };
    if !is_retained(template) {
        return recorded.map(|_| record(None));
    }
    let binding = binding.filter(|binding| bind::is_ours_to_schedule(binding) && bind::is_divided(&binding.spec))?;
    if template.int_at(&["spec", "replicas"]) != Some(binding.spec.replicas.into()) {
        return None;
    }
    // A copy that is not healthy may be in a rollout, with more pods than replicas.
    let running = |cluster: &str| {
        let item = binding.status.aggregated_status.iter().find(|item| item.cluster_name == cluster)?;
        let status = item.status.as_ref().filter(|_| item.applied && item.health == Health::Healthy)?;
        i32::try_from(status.int_at(&["replicas"])?).ok().filter(|count| *count > 0)
    };
    let counts = binding.spec.clusters.iter().map(|target| Some((target.name.as_str(), running(&target.name)?)));
    let counts: BTreeMap<&str, i32> = counts.collect::<Option<_>>()?;
    let text = Vec::from_iter(counts.iter().map(|(cluster, count)| format!("{cluster}:{count}"))).join(",");
    (!counts.is_empty() && recorded != Some(&text)).then(|| {
        let mut patch = record(Some(text));
        patch.set_at(&["spec", "replicas"], sum(counts.into_values()));
        patch
    })
}

/// Takes the counts that [`sync`] recorded as the shares of the new total, so that the scheduler has nothing to move.
pub fn adopt_counts(binding: &mut Binding, template: &Value) {
    let Some(recorded) = template.annotation(annotation::MEMBER_REPLICAS) else { return };
    let entries = recorded.split(',').filter_map(|entry| entry.split_once(':'));
    let counts: BTreeMap<&str, i32> = entries.filter_map(|(name, count)| Some((name, count.parse().ok()?))).collect();
    let (targets, total) = (&binding.spec.clusters, i64::from(binding.spec.replicas));
    if is_retained(template)
        && bind::is_divided(&binding.spec)
        && sum(targets.iter().map(|target| target.replicas)) != total
        && sum(counts.values().copied()) == total
        && counts.len() == targets.len()
        && targets.iter().all(|target| counts.get(target.name.as_str()).is_some_and(|count| *count > 0))
    {
        for target in &mut binding.spec.clusters {
            target.replicas = counts.get(target.name.as_str()).copied().unwrap_or(target.replicas);
        }
    }
}

fn is_retained(template: &Value) -> bool {
    template.label(label::RETAIN_REPLICAS) == Some("true")
}

fn sum(counts: impl Iterator<Item = i32>) -> i64 {
    counts.map(i64::from).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_label_is_taken_off() {
        let (retain, ours) = (label::RETAIN_REPLICAS, label::MARKED_FOR_HPA);
        for (before, scaled, after) in [
            (json!({}), true, json!({retain: "true", ours: "true"})),
            (json!({ours: "true"}), true, json!({retain: "true", ours: "true"})),
            (json!({retain: "true", ours: "true"}), false, json!({})),
            (json!({retain: "true"}), true, json!({retain: "true"})),
            (json!({retain: "true"}), false, json!({retain: "true"})),
            (json!({retain: "false", ours: "true"}), true, json!({retain: "false"})),
        ] {
            let mut template = json!({"metadata": {"labels": before}});
            mark(&template, scaled).iter().for_each(|patch| json_patch::merge(&mut template, patch));
            assert_eq!((&template["metadata"]["labels"], mark(&template, scaled)), (&after, None));
        }
    }

    fn binding(replicas: i32, running: [i32; 2]) -> Binding {
        let item = |name, count| json!({"clusterName": name, "applied": true, "health": "Healthy", "status": {"replicas": count}});
        let scheduling = json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"});
        serde_json::from_value(json!({
            "metadata": {"labels": {label::POLICY_ID: "id"}},
            "spec": {
                "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
                "replicas": replicas, "placement": {"replicaScheduling": scheduling},
                "clusters": [{"name": "a", "replicas": 1}, {"name": "b", "replicas": 1}],
            },
            "status": {"aggregatedStatus": [item("a", running[0]), item("b", running[1])]},
        }))
        .unwrap()
    }

    #[test]
    fn the_template_follows_its_members_and_no_replica_moves() {
        let mut template = json!({"metadata": {"labels": {label::RETAIN_REPLICAS: "true"}}, "spec": {"replicas": 2}});
        assert_eq!(sync(&template, Some(&binding(2, [5, 0]))), None, "a member has not reported");
        assert_eq!(sync(&template, Some(&binding(3, [5, 1]))), None, "an edit is on its way");
        let patch = sync(&template, Some(&binding(2, [5, 1]))).unwrap();
        json_patch::merge(&mut template, &patch);
        assert_eq!(template["spec"]["replicas"], 6);

        for (total, shares) in [(6, [5, 1]), (7, [1, 1])] {
            let mut binding = binding(total, [5, 1]);
            adopt_counts(&mut binding, &template);
            assert_eq!(Vec::from_iter(binding.spec.clusters.iter().map(|target| target.replicas)), shares);
        }
        template["spec"]["replicas"] = 9.into();
        assert_eq!(sync(&template, Some(&binding(9, [5, 1]))), None, "the user's edit stands");
        assert_eq!(sync(&template, Some(&binding(9, [5, 2]))).unwrap()["spec"]["replicas"], 7);

        template.remove_label(label::RETAIN_REPLICAS);
        assert_eq!(
            sync(&template, None).unwrap()["metadata"]["annotations"],
            json!({annotation::MEMBER_REPLICAS: null})
        );
    }
}
