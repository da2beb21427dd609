//! A Work keeps the manifest that Karmada gave it, for as long as we would render the same as at the takeover.

use flotilla_api::{
    binding::Binding,
    keys::{annotation, label},
    work::Work,
};
use flotilla_object::{ObjectExt, digest};
use serde_json::Value;

use super::{covers, is_equivalent};
use crate::{
    apply::retain::{self, SHARED_MAPS},
    claim::content::Content,
    interpret::Interpreter,
    place::handover::Share,
    render::Input,
};

/// Until its first pass, a Work's mark is this and the digest of its template.
const UNRENDERED: &str = "template-";
/// Ends the mark while the policy has `propagateDeps`, so that switching that takes effect.
const FOLLOWED: &str = "+dependencies";
const MOST_PATHS: usize = 8;
/// They are made anew from the manifest whenever it is sent.
const RECORDS: [&str; 3] = [annotation::MANAGED_LABELS, annotation::MANAGED_ANNOTATIONS, annotation::MANAGED_ENTRIES];

pub fn is_inherited(work: &Work) -> bool {
    work.metadata.annotation(annotation::INHERITED).is_some()
}

/// The fields that we would send otherwise, as JSON pointers.
pub fn held_back(work: &Work) -> Option<&str> {
    work.metadata.annotation(annotation::HELD_BACK)
}

pub(super) fn first_mark(content: &Content, binding: Option<&Binding>) -> String {
    mark_of(&format!("{UNRENDERED}{}", content.public), binding)
}

/// The share that a Work was last rendered for.
pub fn share(work: &Work) -> Share {
    let replicas = work.metadata.annotation(annotation::SHARE).and_then(|share| share.parse().ok());
    Share { replicas, takes_over: false, gives_up: work.metadata.annotation(annotation::GIVING_UP).is_some() }
}

/// The Work to store in place of an inherited one. `ours` is what was rendered for it, and `before` the same for the
/// [`share`] that it had.
///
/// A change of share is carried over to Karmada's manifest, so that a failover does not also bring our differences.
pub fn keep(existing: &Work, &Input { template, binding, .. }: &Input, before: Option<&Work>, mut ours: Work) -> Work {
    let mark = ours.metadata.annotations.remove(annotation::INHERITED).unwrap_or_default();
    ours.metadata.annotations.remove(annotation::HELD_BACK);
    let [Some(inherited), Some(before), Some(rendered)] =
        [Some(existing), before, Some(&ours)].map(|work| work?.spec.workload.manifests.first())
    else {
        return ours;
    };
    let (before, now) = (unmarked(before), unmarked(rendered));
    let basis = mark.trim_end_matches(FOLLOWED);
    let is_unchanged = match basis.strip_prefix(UNRENDERED) {
        Some(seen) => seen == Content::of(template, template.annotation(annotation::SALT)).public,
        None => basis == digest(&before),
    };
    let mut manifest = inherited.clone();
    if !is_unchanged || json_patch::patch(&mut manifest, &json_patch::diff(&before, &now)).is_err() {
        return ours;
    }
    take_marks(&mut manifest, rendered);

    let annotations = &mut ours.metadata.annotations;
    annotations.insert(annotation::INHERITED.into(), mark_of(&digest(&now), binding));
    annotations.extend(difference(&unmarked(&manifest), now).map(|paths| (annotation::HELD_BACK.into(), paths)));
    // Karmada's manifest needs what Karmada sent along with it, no more and no less.
    if mark.ends_with(FOLLOWED) == follows(binding) {
        annotations.remove(annotation::DEPENDENCIES);
        let list = existing.metadata.annotations.get_key_value(annotation::DEPENDENCIES);
        annotations.extend(list.map(|(key, list)| (key.clone(), list.clone())));
    }
    ours.spec.workload.manifests = vec![manifest];
    // Spelling out a default would be a new generation, which Karmada's agent answers with a write.
    let (stored, spec) = (&existing.spec, &mut ours.spec);
    for (field, stored) in [
        (&mut spec.suspend_dispatching, stored.suspend_dispatching),
        (&mut spec.preserve_resources_on_deletion, stored.preserve_resources_on_deletion),
    ] {
        if field.unwrap_or_default() == stored.unwrap_or_default() {
            *field = stored;
        }
    }
    ours
}

/// Whether the copy that Karmada made will do as it is. `manifest` has all its marks.
///
/// It does if writing the manifest would only mark it, since whatever else it has was put there by its member.
pub fn is_met(interpreter: &dyn Interpreter, manifest: &Value, observed: &Value) -> bool {
    let Ok(merged) = retain::merge(interpreter, manifest, observed) else { return false };
    let Some(merged) = merged else { return true };
    // These tell of an edit that only removed something, and that never arrived.
    let agree = |path: &[&str]| merged.at(path) == observed.at(path);
    agree(&["metadata", "annotations", annotation::TEMPLATE_GENERATION])
        && agree(&["data"])
        && agree(&["binaryData"])
        && observed.label(label::MANAGED) == Some("true")
        && covers(observed, &unmarked(&merged))
}

fn follows(binding: Option<&Binding>) -> bool {
    binding.is_some_and(|it| it.spec.propagate_deps && it.spec.placement.is_some())
}

fn mark_of(basis: &str, binding: Option<&Binding>) -> String {
    format!("{basis}{}", if follows(binding) { FOLLOWED } else { "" })
}

fn unmarked(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    retain::release(&mut manifest);
    manifest
}

/// Our marks say whose the copy is and what its status is about, so they follow the template and its policy.
fn take_marks(manifest: &mut Value, rendered: &Value) {
    let mut marked = unmarked(manifest);
    let plain = unmarked(rendered);
    for (map, _) in SHARED_MAPS {
        let is_mark = |key: &str| plain.at(&["metadata", map, key]).is_none() && !RECORDS.contains(&key);
        let path = ["metadata", map];
        let records = manifest.strings_at(&path).filter(|(key, _)| RECORDS.contains(key));
        for (key, value) in rendered.strings_at(&path).filter(|(key, _)| is_mark(key)).chain(records) {
            marked.set_at(&["metadata", map, key], value);
        }
    }
    *manifest = marked;
}

/// What would change on the member if `ours` were sent.
fn difference(inherited: &Value, mut ours: Value) -> Option<String> {
    retain::member_fields(&mut ours, inherited);
    let changes = json_patch::diff(inherited, &ours);
    let paths = changes.iter().map(|change| change.path().as_str()).filter(|path| {
        let [this, that] = [inherited, &ours].map(|it| it.pointer(path).unwrap_or(&Value::Null));
        !path.starts_with("/metadata/") && !is_equivalent(this, that)
    });
    Some(Vec::from_iter(paths.take(MOST_PATHS)).join(", ")).filter(|paths| !paths.is_empty())
}
