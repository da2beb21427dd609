//! Whose an object on a member is.

use flotilla_api::{
    keys::{annotation, label},
    names::Identity,
};
use flotilla_object::ObjectExt;
use serde_json::Value;

use crate::apply::removal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Us,
    AnotherPlane,
    Member,
}

/// `manifest` is what we would send under that name, with all its marks.
pub fn owner(manifest: &Value, observed: &Value) -> Owner {
    let agree = |ours: Option<&str>, theirs: Option<&str>| ours.is_some_and(|id| !id.is_empty()) && ours == theirs;
    let is_ours = match manifest.annotation(annotation::PLANE).zip(observed.annotation(annotation::PLANE)) {
        Some((ours, theirs)) => ours == theirs,
        // Karmada and Flotilla 0.1 name no plane, but no other plane has these ids.
        None => {
            agree(manifest.annotation(annotation::TEMPLATE_UID), observed.annotation(annotation::TEMPLATE_UID))
                || agree(manifest.label(label::WORK_ID), observed.label(label::WORK_ID))
        }
    };
    // A copy that we give up loses every mark. One that has lost only this label has merely drifted.
    match observed.label(label::MANAGED) {
        _ if is_ours => Owner::Us,
        Some("true") => Owner::AnotherPlane,
        _ => Owner::Member,
    }
}

/// Whether the deletion of the manifest's template, or of its Work, is about this object.
///
/// A restore can bring back a deletion from before a claim of the same name was created and filled.
pub fn may_delete(manifest: &Value, observed: &Value) -> bool {
    let [deleted, held] = [manifest, observed].map(|it| it.annotation(annotation::TEMPLATE_UID));
    owner(manifest, observed) == Owner::Us && (deleted == held || !removal::holds_data(&Identity::of(manifest)))
}

/// Why an object that is already on the member is neither ours to update nor to take over.
pub fn conflict(manifest: &Value, observed: &Value) -> Option<String> {
    let (kind, name) = (manifest.kind(), manifest.name());
    let held = match owner(manifest, observed) {
        _ if manifest.annotation(annotation::CONFLICT_RESOLUTION) == Some(annotation::CONFLICT_OVERWRITE) => None,
        Owner::Us => None,
        Owner::Member => Some(format!("the member has its own {kind} {name};")),
        Owner::AnotherPlane => {
            Some(format!("another control plane manages the member's {kind} {name}; stop it there, and then"))
        }
    }?;
    Some(format!(
        "{held} set the policy's conflictResolution to Overwrite, or annotate the object on the control plane with \
         {}: overwrite, to take it over",
        annotation::CONFLICT_RESOLUTION
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Owner::*, *};

    fn marked(plane: Option<&str>, template: Option<&str>, work: Option<&str>) -> Value {
        json!({"metadata": {
            "labels": {label::MANAGED: "true", label::WORK_ID: work},
            "annotations": {annotation::PLANE: plane, annotation::TEMPLATE_UID: template},
        }})
    }

    #[test]
    fn a_copy_is_ours_by_its_plane_and_without_one_by_its_ids() {
        let ours = marked(Some("p"), Some("t"), Some("w"));
        for (observed, expected) in [
            (marked(Some("p"), Some("older"), Some("older")), Us),
            (marked(Some("other"), Some("t"), Some("w")), AnotherPlane),
            (marked(None, Some("t"), Some("older")), Us),
            (marked(None, None, Some("w")), Us),
            (marked(None, Some("other"), Some("other")), AnotherPlane),
            (json!({"metadata": {"annotations": {annotation::PLANE: "p"}}}), Us),
            (json!({"metadata": {"annotations": {annotation::PLANE: "other"}}}), Member),
            (json!({}), Member),
        ] {
            assert_eq!(owner(&ours, &observed), expected, "{observed}");
            assert_eq!(conflict(&ours, &observed).is_none(), expected == Us);
        }
        assert_eq!(owner(&marked(Some("p"), None, None), &marked(None, None, None)), AnotherPlane);
    }

    #[test]
    fn data_goes_only_with_the_very_template_that_it_was_made_from() {
        for (kind, made_from, expected) in
            [("PersistentVolumeClaim", "t", true), ("PersistentVolumeClaim", "later", false), ("Secret", "later", true)]
        {
            let mut manifest = marked(Some("p"), Some("t"), None);
            json_patch::merge(&mut manifest, &json!({"apiVersion": "v1", "kind": kind}));
            assert_eq!(may_delete(&manifest, &marked(Some("p"), Some(made_from), None)), expected);
            assert!(!may_delete(&manifest, &marked(Some("other"), Some("t"), None)));
        }
    }

    #[test]
    fn only_our_own_wish_to_overwrite_ends_a_conflict() {
        let mut overwriting = marked(Some("p"), None, None);
        overwriting.set_annotation(annotation::CONFLICT_RESOLUTION, annotation::CONFLICT_OVERWRITE);
        assert_eq!(conflict(&overwriting, &json!({})), None);
        assert_eq!(conflict(&overwriting, &marked(Some("other"), None, None)), None);
        assert!(conflict(&marked(Some("other"), None, None), &overwriting).unwrap().contains("another control plane"));
    }
}
