//! Whether a policy's resource selectors name an object, and how closely.

use flotilla_api::policy::ResourceSelector;
use flotilla_object::ObjectExt;
use serde::Serialize;
use serde_json::Value;

use super::wildcard;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Specificity {
    Any,
    AnyLabelled,
    Kind,
    Labels,
    Name,
}

impl Specificity {
    pub fn is_wildcard(self) -> bool {
        self < Self::Kind
    }
}

/// How closely the best of `selectors` matches.
pub fn specificity(selectors: &[ResourceSelector], object: &Value) -> Option<Specificity> {
    best(selectors, object, &[object.api_version()]).map(|(specificity, _)| specificity)
}

/// The closest selector, of those that name the object's kind in one of `api_versions`.
pub fn best<'a>(
    selectors: &'a [ResourceSelector],
    object: &Value,
    api_versions: &[&str],
) -> Option<(Specificity, &'a ResourceSelector)> {
    let in_version =
        selectors.iter().rev().filter(|it| it.is_wildcard() || api_versions.contains(&it.api_version.as_str()));
    in_version.filter_map(|selector| Some((closeness(selector, object)?, selector))).max_by_key(|(close, _)| *close)
}

fn closeness(selector: &ResourceSelector, object: &Value) -> Option<Specificity> {
    if !(selector.namespace.is_empty() || selector.namespace == object.namespace()) {
        return None;
    } else if selector.is_wildcard() {
        let is_in_reach = !object.namespace().is_empty() || wildcard::reaches_beyond_namespaces(selector);
        return match &selector.label_selector {
            _ if !is_in_reach || !wildcard::is_users(object) => None,
            None => Some(Specificity::Any),
            Some(labels) => labels.matches_object(object).then_some(Specificity::AnyLabelled),
        };
    } else if selector.kind != object.kind() {
        return None;
    }
    match (selector.name.as_str(), &selector.label_selector) {
        ("", None) => Some(Specificity::Kind),
        ("", Some(labels)) => labels.matches_object(object).then_some(Specificity::Labels),
        // As in Karmada, a name settles the match and a label selector beside it is not consulted.
        (name, _) => (name == object.name()).then_some(Specificity::Name),
    }
}

#[cfg(test)]
mod tests {
    use super::{Specificity::*, *};
    use serde_json::json;

    #[test]
    fn a_selector_matches_as_closely_as_it_is_written() {
        let metadata = json!({"namespace": "shop", "name": "web", "labels": {"tier": "front"}});
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata});
        for (fields, expected) in [
            (json!({}), Some(Kind)),
            (json!({"namespace": "shop"}), Some(Kind)),
            (json!({"namespace": "other"}), None),
            (json!({"apiVersion": "apps/v2"}), None),
            (json!({"kind": "deployment"}), None),
            (json!({"labelSelector": {"matchLabels": {"tier": "front"}}}), Some(Labels)),
            (json!({"labelSelector": {"matchLabels": {"tier": "back"}}}), None),
            (json!({"name": "web", "labelSelector": {"matchLabels": {"tier": "back"}}}), Some(Name)),
            (json!({"name": "db"}), None),
        ] {
            let mut selector = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
            json_patch::merge(&mut selector, &fields);
            assert_eq!(specificity(&[serde_json::from_value(selector).unwrap()], &object), expected, "{fields}");
        }
    }
}
