//! Policies that select nothing, and selected templates that have no binding.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    keys::annotation,
    names::Identity,
    policy::{ActivationPreference, Policy, ResourceSelector},
};
use flotilla_object::{ObjectExt, ObjectMeta};
use flotilla_plan::{
    claim::{Claim, selector},
    pass,
};
use serde_json::Value;

use super::{Fleet, IdlePolicy, Problem, Trouble};
use crate::forecast::Subject;

pub fn unbound(fleet: &Fleet, bound: &BTreeSet<Identity>) -> Vec<Problem> {
    // By namespace, kind and name, each empty for any, so that a template meets only those that could select it.
    let mut index = BTreeMap::<[&str; 3], Vec<&Policy>>::new();
    for policy in &fleet.policies {
        for it in &policy.spec.resource_selectors {
            index.entry([&policy.metadata.namespace, &it.kind, &it.name]).or_default().push(policy);
        }
    }
    let mut found = BTreeMap::new();
    for template in fleet.templates.values().flatten().flatten() {
        let id = Identity::of(template);
        if bound.contains(&id) || template.is_terminating() || fleet.skips.kind(template.api_version(), &id.kind) {
            continue;
        }
        let keys = ["", &id.namespace].into_iter().flat_map(|scope| ["", &id.name].map(|name| [scope, &id.kind, name]));
        let keys = keys.chain(["", &id.namespace].map(|scope| [scope, ResourceSelector::ANY, ""]));
        let near: Vec<&Policy> = keys.filter_map(|key| index.get(&key)).flatten().copied().collect();
        let Some(policy) = pass::choose(template, &[], fleet.skips, None, &near).map(|it| it.winner.policy) else {
            continue;
        };
        let exists = |name: &&String| {
            fleet
                .overrides
                .iter()
                .any(|it| it.metadata.name == **name && it.metadata.namespace == policy.metadata.namespace)
        };
        let why = match policy.spec.dependent_overrides.iter().find(|name| !exists(name)) {
            Some(name) => format!("waits for the override {name}"),
            None if template.annotation(annotation::INHERITED).is_some() => {
                "waits for it to change, since Karmada did not send it".into()
            }
            None if policy.spec.activation_preference == Some(ActivationPreference::Lazy) => {
                "is lazy, and waits for it to change".into()
            }
            None => "has made no binding for it".into(),
        };
        found.insert(Subject::from(&id), format!("{} {why}", Claim::of(policy)));
    }
    found.into_iter().map(|(object, message)| Problem { state: Trouble::Unscheduled, object, message }).collect()
}

pub fn idle(fleet: &Fleet) -> Vec<IdlePolicy> {
    let claims = BTreeSet::from_iter(fleet.bindings.iter().filter_map(|it| Claim::id_in(|key| it.metadata.label(key))));
    let mut by_namespace = BTreeMap::<[&str; 3], Vec<&Value>>::new();
    for ((api_version, kind), objects) in &fleet.templates {
        for object in objects.iter().flatten() {
            for namespace in BTreeSet::from(["", object.namespace()]) {
                by_namespace.entry([api_version, kind, namespace]).or_default().push(object);
            }
        }
    }
    let judge = |kind: &str, meta: &ObjectMeta, selectors: &[ResourceSelector]| {
        let mut reasons = Vec::new();
        for it in selectors {
            if it.is_wildcard() {
                let all = fleet.templates.values().flatten().flatten();
                let mut own = all.filter(|object| !fleet.skips.kind(object.api_version(), object.kind()));
                if own.any(|object| selector::specificity(std::slice::from_ref(it), object).is_some()) {
                    return None;
                }
                reasons.push("there is no object for * to select".into());
                continue;
            }
            let mut near = by_namespace
                .get(&[&it.api_version, &it.kind, &meta.namespace].map(String::as_str))
                .into_iter()
                .flatten();
            reasons.push(match fleet.templates.get(&(it.api_version.as_str(), it.kind.as_str()))? {
                None => format!("{} has no kind {}", it.api_version, it.kind),
                Some(_) if near.any(|object| selector::specificity(std::slice::from_ref(it), object).is_some()) => {
                    return None;
                }
                Some(_) if !it.name.is_empty() => format!("there is no {} {}", it.kind, it.name),
                Some(_) if it.label_selector.is_some() => format!("no {} meets its labelSelector", it.kind),
                Some(_) => format!("there is no {}", it.kind),
            });
        }
        let kind = format!("{}{kind}", if meta.namespace.is_empty() { "Cluster" } else { "" });
        let policy = Subject::from(&Identity::new("policy.karmada.io/v1alpha1", &kind, &meta.namespace, &meta.name));
        (!reasons.is_empty() && !meta.is_terminating()).then(|| IdlePolicy { policy, message: reasons.join("; ") })
    };
    let unclaiming = fleet.policies.iter().filter(|policy| !claims.contains(Claim::of(policy).id.as_str()));
    let policies = unclaiming.filter_map(|it| judge("PropagationPolicy", &it.metadata, &it.spec.resource_selectors));
    let overrides =
        fleet.overrides.iter().filter_map(|it| judge("OverridePolicy", &it.metadata, &it.spec.resource_selectors));
    let mut idle: Vec<IdlePolicy> = policies.chain(overrides).collect();
    idle.sort_by(|a, b| a.policy.cmp(&b.policy));
    idle
}
