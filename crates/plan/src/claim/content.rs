//! The digest of what a template's author wrote, by which a binding knows whether the template has changed.
//!
//! More people may read a binding than its Secret, and a plain digest would let them try out guesses of the value.
//! So a Secret's digest takes in a random salt, which is kept on the Secret alone.

use std::collections::BTreeMap;

use flotilla_api::{
    binding::Binding,
    keys::{annotation, label},
    names::Identity,
};
use flotilla_object::{ObjectExt, digest};
use serde_json::Value;

use crate::claim::inert;

/// Sets a digest that tells nothing of a Secret apart from the plain ones that version 0.1 stored.
const BLIND: &str = "s-";

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    /// Only for the template itself to bear.
    pub plain: String,
    /// For its binding.
    pub public: String,
}

pub fn is_secret(template: &Value) -> bool {
    (template.group(), template.kind()) == ("", "Secret")
}

pub fn is_secret_kind(object: &Identity) -> bool {
    object.group.is_empty() && object.kind == "Secret"
}

impl Content {
    /// It covers neither status, nor server fields, nor our own marks. A Secret without a `salt` goes by its revision.
    pub fn of(template: &Value, salt: Option<&str>) -> Self {
        let template = &*inert::as_written(template);
        let is_users = |(key, _): &(&str, &str)| {
            *key == label::SKIP_AUTO_PROPAGATION || !(key.contains(".karmada.io/") || key.starts_with("flotilla.io/"))
        };
        let fields = template.as_object().into_iter().flatten();
        let body: BTreeMap<_, _> = fields.filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status")).collect();
        let labels: Vec<_> = template.labels().filter(is_users).collect();
        let annotations: Vec<_> = template.annotations().filter(is_users).collect();
        let plain = digest(&(template.uid(), body, labels, annotations));
        let public = match salt {
            _ if !is_secret(template) => plain.clone(),
            Some(salt) => format!("{BLIND}{}", digest(&(salt, &plain))),
            None => format!("{BLIND}{}", digest(&(template.uid(), template.resource_version()))),
        };
        Self { plain, public }
    }

    /// Whether the binding was made from this content.
    pub fn is_recorded_in(&self, binding: &Binding) -> bool {
        binding.metadata.annotation(annotation::TEMPLATE_DIGEST).is_some_and(|it| it == self.public || it == self.plain)
    }

    /// Replaces a Secret's plain digest on its binding, and keeps what it told: whether the Secret has changed since.
    pub fn blind(&self, binding: &mut Binding) {
        let recorded = binding.metadata.annotations.get_mut(annotation::TEMPLATE_DIGEST);
        if let Some(recorded) = recorded.filter(|it| self.public.starts_with(BLIND) && !it.starts_with(BLIND)) {
            *recorded = if *recorded == self.plain { self.public.clone() } else { format!("{BLIND}outdated") };
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, value: &str) -> Value {
        let metadata = json!({"uid": "u", "resourceVersion": "7"});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {"pin": value}})
    }

    #[test]
    fn a_right_guess_at_a_secret_looks_like_a_wrong_one_without_the_salt() {
        let public = |value, salt| Content::of(&object("Secret", value), salt).public;
        assert_eq!(public("1234", None), public("9999", None));
        assert_ne!(public("1234", Some("salt")), public("1234", Some("guess")));
        assert_ne!(public("1234", Some("salt")), public("9999", Some("salt")));
        assert!(!public("1234", Some("salt")).contains(&Content::of(&object("Secret", "1234"), None).plain));
    }

    #[test]
    fn a_stored_plain_digest_is_replaced_and_still_tells_of_a_change() {
        for (kind, now, is_same) in [("Secret", "a", true), ("Secret", "b", false), ("ConfigMap", "b", false)] {
            let (mut binding, stored) = (Binding::default(), Content::of(&object(kind, "a"), None).plain);
            binding.metadata.annotations.insert(annotation::TEMPLATE_DIGEST.into(), stored.clone());
            let content = Content::of(&object(kind, now), Some("salt"));
            assert_eq!(content.is_recorded_in(&binding), is_same);
            content.blind(&mut binding);
            assert_eq!(content.is_recorded_in(&binding), is_same);
            assert_eq!(binding.metadata.annotations[annotation::TEMPLATE_DIGEST] == stored, kind != "Secret");
        }
    }
}
