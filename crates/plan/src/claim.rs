//! Which policy a template belongs to, and the marks that record it.

pub mod bind;
pub mod content;
pub mod dependencies;
pub mod inert;
pub mod notes;
pub mod promote;
pub mod selector;
pub mod skip;
pub mod wildcard;

use std::cmp::Reverse;

use flotilla_api::{
    keys::{annotation, label},
    policy::{Policy, Preemption},
};
use flotilla_object::{ObjectExt, ObjectMeta};
use serde_json::{Value, json};

use self::selector::Specificity;

/// A policy's hold on a template. The namespace is empty for a cluster-wide policy.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub id: String,
    pub namespace: String,
    pub name: String,
    /// The policy [stands for a MultiClusterService](crate::services::policy).
    pub by_service: bool,
}

/// One label or annotation of a claim, with no value if it must be absent.
struct Mark<'a> {
    is_label: bool,
    key: &'static str,
    value: Option<&'a str>,
}

impl Claim {
    pub fn of(policy: &Policy) -> Self {
        let meta = &policy.metadata;
        let key = if meta.namespace.is_empty() { label::CLUSTER_POLICY_ID } else { label::POLICY_ID };
        let service = meta.label(label::MULTI_CLUSTER_SERVICE_ID).filter(|_| meta.label(key).is_none());
        let id = meta.label(key).or(service).unwrap_or(&meta.uid).into();
        Self { id, namespace: meta.namespace.clone(), name: meta.name.clone(), by_service: service.is_some() }
    }

    /// The id of the policy that a template's or a binding's labels name.
    pub fn id_in<'a>(label: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
        [label::POLICY_ID, label::CLUSTER_POLICY_ID, label::MULTI_CLUSTER_SERVICE_ID].into_iter().find_map(label)
    }

    /// The claim that a binding bears.
    pub fn on(meta: &ObjectMeta) -> Option<Self> {
        let service = meta.annotation(annotation::MULTI_CLUSTER_SERVICE_NAME);
        let name = meta.annotation(annotation::POLICY_NAME).or(meta.annotation(annotation::CLUSTER_POLICY_NAME));
        let namespace = [annotation::POLICY_NAMESPACE, annotation::MULTI_CLUSTER_SERVICE_NAMESPACE];
        Some(Self {
            id: Self::id_in(|key| meta.label(key))?.into(),
            namespace: namespace.into_iter().find_map(|key| meta.annotation(key)).unwrap_or_default().into(),
            name: name.or(service)?.into(),
            by_service: service.is_some(),
        })
    }

    fn marks(claim: Option<&Self>) -> [Mark<'_>; 9] {
        let service = claim.filter(|claim| claim.by_service);
        let namespaced = claim.filter(|claim| !claim.namespace.is_empty() && !claim.by_service);
        let wide = claim.filter(|claim| claim.namespace.is_empty());
        [
            (true, label::POLICY_ID, namespaced.map(|claim| &*claim.id)),
            (false, annotation::POLICY_NAME, namespaced.map(|claim| &*claim.name)),
            (false, annotation::POLICY_NAMESPACE, namespaced.map(|claim| &*claim.namespace)),
            (true, label::CLUSTER_POLICY_ID, wide.map(|claim| &*claim.id)),
            (false, annotation::CLUSTER_POLICY_NAME, wide.map(|claim| &*claim.name)),
            (true, label::MULTI_CLUSTER_SERVICE_ID, service.map(|claim| &*claim.id)),
            (true, label::CLAIMED_BY, service.map(|_| "MultiClusterService")),
            (false, annotation::MULTI_CLUSTER_SERVICE_NAME, service.map(|claim| &*claim.name)),
            (false, annotation::MULTI_CLUSTER_SERVICE_NAMESPACE, service.map(|claim| &*claim.namespace)),
        ]
        .map(|(is_label, key, value)| Mark { is_label, key, value })
    }

    /// Marks a binding with a claim, or with none.
    pub fn mark(claim: Option<&Self>, meta: &mut ObjectMeta) {
        for Mark { is_label, key, value } in Self::marks(claim) {
            let map = if is_label { &mut meta.labels } else { &mut meta.annotations };
            match value {
                Some(value) => map.insert(key.into(), value.into()),
                None => map.remove(key),
            };
        }
    }

    /// Gives an object the claim that another bears, or none.
    pub fn copy_marks(from: &Value, to: &mut Value) {
        for Mark { is_label, key, .. } in Self::marks(None) {
            let map = if is_label { "labels" } else { "annotations" };
            match from.at(&["metadata", map, key]) {
                Some(value) => to.set_at(&["metadata", map, key], value.clone()),
                None => to.remove_entry(&["metadata", map], key),
            }
        }
    }

    /// The merge patch that leaves a template with these marks and no others, unless it has them already.
    /// `awaiting` is the content digest from which a lazy policy waits for a change.
    pub fn patch(claim: Option<&Self>, awaiting: Option<&str>, template: &Value) -> Option<Value> {
        let awaiting = Mark { is_label: false, key: annotation::AWAITING_CHANGE, value: awaiting };
        let mut patch = None;
        for Mark { is_label, key, value } in Self::marks(claim).into_iter().chain([awaiting]) {
            let path = ["metadata", if is_label { "labels" } else { "annotations" }, key];
            if template.at(&path).and_then(Value::as_str) != value {
                let conditional = || json!({"metadata": {"resourceVersion": template.resource_version()}});
                patch.get_or_insert_with(conditional).set_at(&path, value);
            }
        }
        patch
    }
}

impl std::fmt::Display for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "ClusterPropagationPolicy {}", self.name),
            namespace if self.by_service => write!(f, "MultiClusterService {namespace}/{}", self.name),
            namespace => write!(f, "PropagationPolicy {namespace}/{}", self.name),
        }
    }
}

/// A policy that selects the template.
#[derive(Clone, Copy, Debug)]
pub struct Match<'a> {
    pub policy: &'a Policy,
    pub specificity: Specificity,
    /// The version in which the policy asks for the template.
    api_version: &'a str,
}

impl Match<'_> {
    /// The version that the template travels in. A wildcard names none, so it stays in the one that it is `bound` in,
    /// while that is among the `served`.
    pub fn version<'v>(&'v self, bound: Option<&'v str>, served: &'v [String]) -> Option<&'v str> {
        match self.specificity.is_wildcard() {
            true => bound.filter(|bound| served.iter().any(|it| it == bound)).or(served.first().map(String::as_str)),
            false => Some(self.api_version),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ground {
    /// No policy that still selects the template holds it, and this one ranks first.
    BestMatch,
    /// It holds the template, and a better match that came later does not take it away.
    Holds,
    Preempts,
}

#[derive(Debug)]
pub struct Choice<'a> {
    pub winner: Match<'a>,
    pub ground: Ground,
    /// The other policies that select the template, best first.
    pub passed_over: Vec<Match<'a>>,
}

/// Picks a template's policy. `api_versions` are those that its kind is served in; `holder` is a policy's id.
pub fn choose<'a>(
    template: &Value,
    api_versions: &[&str],
    holder: Option<&str>,
    policies: &[&'a Policy],
) -> Option<Choice<'a>> {
    let mut matches: Vec<Match> = policies
        .iter()
        .filter(|policy| !policy.metadata.is_terminating())
        .filter(|policy| is_wide(policy) || policy.metadata.namespace == template.namespace())
        .filter_map(|policy| {
            let (specificity, selector) = selector::best(&policy.spec.resource_selectors, template, api_versions)?;
            Some(Match { policy, specificity, api_version: &selector.api_version })
        })
        .collect();
    matches.sort_by_key(|Match { policy, specificity, .. }| {
        (specificity.is_wildcard(), Reverse(rank(policy)), Reverse(*specificity), &policy.metadata.name)
    });
    matches.dedup_by(|a, b| std::ptr::eq(a.policy, b.policy));

    let held = matches.iter().enumerate().find(|(_, found)| Some(Claim::of(found.policy).id.as_str()) == holder);
    let (index, ground) = match held {
        None if matches.is_empty() => return None,
        None => (0, Ground::BestMatch),
        Some((index, held)) => match matches.iter().position(|rival| preempts(rival, held)) {
            Some(rival) => (rival, Ground::Preempts),
            None => (index, Ground::Holds),
        },
    };
    Some(Choice { winner: matches.remove(index), ground, passed_over: matches })
}

fn is_wide(policy: &Policy) -> bool {
    policy.metadata.namespace.is_empty()
}

/// A MultiClusterService outranks every policy, and a namespace's own policy every cluster-wide one.
fn rank(policy: &Policy) -> (bool, bool, i32) {
    (Claim::of(policy).by_service, !is_wide(policy), policy.spec.priority)
}

fn preempts(rival: &Match, holder: &Match) -> bool {
    let is_forceful = rival.policy.spec.preemption == Preemption::Always && rival.specificity == Specificity::Name;
    (is_forceful && rank(rival.policy) > rank(holder.policy))
        || (holder.specificity.is_wildcard() && !rival.specificity.is_wildcard())
}

#[cfg(test)]
mod tests {
    use super::{Ground::*, *};

    /// `[namespace/]name priority selector [flag]`, where the selector is `kind`, `labels`, `name` or `miss`.
    fn policy(text: &str) -> Policy {
        let words: Vec<&str> = text.split(' ').collect();
        let (namespace, name) = words[0].split_once('/').unwrap_or(("", words[0]));
        let mut selector = json!({"apiVersion": "v1", "kind": "ConfigMap"});
        match words[2] {
            "labels" => selector["labelSelector"] = json!({}),
            "name" => selector["name"] = json!("conf"),
            "miss" => selector["name"] = json!("other"),
            _ => {}
        }
        serde_json::from_value(json!({
            "metadata": {
                "namespace": namespace, "name": name, "uid": name,
                "deletionTimestamp": words.contains(&"deleted").then_some("2024-01-01T00:00:00Z"),
            },
            "spec": {
                "resourceSelectors": [selector], "priority": words[1].parse::<i32>().unwrap(),
                "preemption": if words.contains(&"preempts") { "Always" } else { "Never" },
            },
        }))
        .unwrap()
    }

    fn template() -> Value {
        let metadata = json!({"namespace": "n", "name": "conf", "resourceVersion": "7"});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    }

    #[test]
    fn the_choice_follows_rank_stickiness_and_preemption_in_any_order() {
        for (policies, holder, expected) in [
            ("n/a 0 kind,n/b 0 labels,n/c 0 name", None, Some(("c", BestMatch))),
            ("n/a 1 name,n/c 5 kind,n/b 5 kind", None, Some(("b", BestMatch))),
            ("a 100 name,n/b 0 kind", None, Some(("b", BestMatch))),
            ("other/a 0 kind,n/b 0 miss,n/c 0 name deleted", None, None),
            ("n/a 0 kind,n/b 9 name", Some("a"), Some(("a", Holds))),
            ("n/a 0 miss,n/b 0 kind", Some("a"), Some(("b", BestMatch))),
            ("n/a 0 kind deleted,n/b 0 kind", Some("a"), Some(("b", BestMatch))),
            ("n/a 5 kind,n/b 5 name preempts", Some("a"), Some(("a", Holds))),
            ("n/a 5 kind,n/b 6 name preempts,n/c 7 name preempts,n/d 8 name", Some("a"), Some(("c", Preempts))),
            ("a 100 kind,n/b 0 name preempts", Some("a"), Some(("b", Preempts))),
            ("n/a 0 kind,b 100 name preempts", Some("a"), Some(("a", Holds))),
        ] {
            let owned: Vec<Policy> = policies.split(',').map(policy).collect();
            for ordered in [owned.iter().collect::<Vec<_>>(), owned.iter().rev().collect()] {
                let choice = choose(&template(), &["v1"], holder, &ordered);
                let got = choice.map(|choice| (choice.winner.policy.metadata.name.as_str(), choice.ground));
                assert_eq!(got, expected, "{policies}");
            }
        }
    }

    #[test]
    fn a_patch_swaps_all_marks_at_once_and_is_needed_once() {
        let mut template = template();
        let (wide, local) = (Claim::of(&policy("a 0 kind")), Claim::of(&policy("n/b 0 kind")));
        for (claim, awaiting, marks) in [(Some(&wide), Some("d"), 3), (Some(&local), None, 3), (None, None, 0)] {
            let patch = Claim::patch(claim, awaiting, &template).unwrap();
            assert_eq!(patch.resource_version(), "7");
            json_patch::merge(&mut template, &patch);
            assert_eq!(template.labels().chain(template.annotations()).count(), marks);
            assert_eq!(Claim::id_in(|key| template.label(key)), claim.map(|claim| claim.id.as_str()));
            assert_eq!(Claim::patch(claim, awaiting, &template), None);
        }
    }
}
