//! Propagation and override policies, indexed so that a template meets only those that could select it.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use flotilla_api::{
    names::Identity,
    overrides::OverridePolicy,
    policy::{Policy, ResourceSelector},
};
use flotilla_object::{LabelSelector, LabelSketch, ObjectExt};
use flotilla_plan::{
    claim::{Claim, wildcard},
    typed,
};
use flotilla_runtime::{Key, Stored};
use serde_json::Value;

use super::{kind::Kind, templates::Scope, twins::Twins};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum PolicyIndex {
    Kind(Kind),
    /// An empty namespace or name stands for any.
    Selects(Identity),
    /// In place of that, for a selector that asks for labels: with the first of them.
    SelectsLabelled(Identity, LabelSketch),
    /// The name of an override policy in `dependentOverrides`.
    Needs(String),
    /// The id that its templates bear.
    Id(String),
    /// It has the selector `*`, with whether that takes cluster-scoped objects too.
    Wildcard(bool),
}

pub struct CachedPolicy(pub Policy);

impl CachedPolicy {
    pub fn scopes(&self) -> Vec<Scope> {
        let selectors = self.0.spec.resource_selectors.iter();
        let labels = |selector| by_labels(selector).map(LabelSketch::required_by).unwrap_or_default();
        selectors.map(|it| Scope { pattern: it.pattern(&self.0.metadata.namespace), labels: labels(it) }).collect()
    }
}

impl Stored for CachedPolicy {
    type Index = PolicyIndex;

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(typed(&object)?))
    }

    fn indexes(&self) -> Vec<PolicyIndex> {
        let spec = &self.0.spec;
        let kinds = spec.resource_selectors.iter().map(|it| match it.is_wildcard() {
            true => PolicyIndex::Wildcard(wildcard::reaches_beyond_namespaces(it)),
            false => PolicyIndex::Kind(Kind::new(&it.api_version, &it.kind)),
        });
        let needs = spec.dependent_overrides.iter().cloned().map(PolicyIndex::Needs);
        let selects = spec.resource_selectors.iter().map(|selector| {
            let pattern = selector.pattern(&self.0.metadata.namespace);
            match by_labels(selector)
                .filter(|_| !selector.is_wildcard())
                .and_then(|labels| labels.match_labels.first_key_value())
            {
                Some((key, value)) => PolicyIndex::SelectsLabelled(pattern, LabelSketch::of([(&**key, &**value)])),
                None => PolicyIndex::Selects(pattern),
            }
        });
        kinds.chain(needs).chain(selects).chain([PolicyIndex::Id(Claim::of(&self.0).id)]).collect()
    }
}

impl Twins<CachedPolicy> {
    pub fn candidates(&self, template: &Value) -> Vec<Arc<CachedPolicy>> {
        let id = Identity::of(template);
        let labelled = template.labels().flat_map(|label| {
            let labels = LabelSketch::of([label]);
            [&*id.namespace, ""].map(|namespace| PolicyIndex::SelectsLabelled(pattern(&id, namespace, ""), labels))
        });
        let found = lookups(&id).map(PolicyIndex::Selects).chain(labelled).flat_map(|index| self.find(&index));
        distinct(found, |policy| Key::new(&policy.0.metadata.namespace, &policy.0.metadata.name))
    }
}

pub struct CachedOverride(pub OverridePolicy);

impl CachedOverride {
    /// A policy without selectors covers every kind, which an empty kind stands for.
    pub fn patterns(&self) -> Vec<Identity> {
        let namespace = &self.0.metadata.namespace;
        match self.0.spec.resource_selectors.as_slice() {
            [] => vec![Identity::new("", "", namespace, "")],
            selectors => selectors.iter().map(|selector| selector.pattern(namespace)).collect(),
        }
    }
}

impl Stored for CachedOverride {
    type Index = Identity;

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(typed(&object)?))
    }

    fn indexes(&self) -> Vec<Identity> {
        self.patterns()
    }
}

impl Twins<CachedOverride> {
    pub fn candidates(&self, template: &Identity) -> Vec<Arc<CachedOverride>> {
        let found = lookups(template).flat_map(|pattern| self.find(&pattern));
        distinct(found, |policy| Key::new(&policy.0.metadata.namespace, &policy.0.metadata.name))
    }
}

/// Beside a name, labels are not consulted.
fn by_labels(selector: &ResourceSelector) -> Option<&LabelSelector> {
    selector.label_selector.as_ref().filter(|_| selector.name.is_empty())
}

/// Every pattern that covers the template.
fn lookups(template: &Identity) -> impl Iterator<Item = Identity> {
    let (namespace, name) = (template.namespace.as_str(), template.name.as_str());
    let any_kind = ["", namespace].map(|namespace| Identity::new("", "", namespace, ""));
    [(namespace, name), (namespace, ""), ("", name), ("", "")]
        .map(|(ns, name)| pattern(template, ns, name))
        .into_iter()
        .chain(any_kind)
}

fn distinct<T>(found: impl Iterator<Item = Arc<T>>, key: impl Fn(&T) -> Key) -> Vec<Arc<T>> {
    found.map(|item| (key(&item), item)).collect::<BTreeMap<_, _>>().into_values().collect()
}

/// The identity under which a selector is indexed: an empty namespace or name stands for any.
fn pattern(of: &Identity, namespace: &str, name: &str) -> Identity {
    Identity { namespace: namespace.into(), name: name.into(), ..of.clone() }
}

#[cfg(test)]
mod tests {
    use flotilla_api::resources;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_meets_only_the_policies_that_could_select_it() {
        let policies = Twins::<CachedPolicy>::new(&resources::POLICY, &resources::CLUSTER_POLICY, |_| ());
        let labelled = |app: &str| json!({"labelSelector": {"matchLabels": {"app": app}}});
        let named = (0..500).map(|n| ("shop", format!("named-{n}"), json!({"name": format!("app-{n}")})));
        let by_label = (0..500).map(|n| ("shop", format!("labelled-{n}"), labelled(&format!("app-{n}"))));
        let others = [
            ("", "wide", labelled("app-7")),
            ("shop", "kind", json!({})),
            (
                "shop",
                "expression",
                json!({"labelSelector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]}}),
            ),
            ("shop", "name-first", json!({"name": "app-7", "labelSelector": {"matchLabels": {"app": "other"}}})),
            ("elsewhere", "kind", json!({})),
        ];
        let others = others.map(|(namespace, name, selector)| (namespace, name.to_owned(), selector));
        for (namespace, name, mut selector) in named.chain(by_label).chain(others) {
            (selector["apiVersion"], selector["kind"]) = ("apps/v1".into(), "Deployment".into());
            let metadata = json!({"namespace": namespace, "name": name, "resourceVersion": "1"});
            policies.store(namespace).record(json!({"metadata": metadata, "spec": {"resourceSelectors": [selector]}}));
        }
        let metadata = json!({"namespace": "shop", "name": "app-7", "labels": {"a": "b", "app": "app-7"}});
        let found = policies.candidates(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}));
        let names: Vec<&str> = found.iter().map(|policy| &*policy.0.metadata.name).collect();
        assert_eq!(names, ["wide", "expression", "kind", "labelled-7", "name-first", "named-7"]);
    }
}
