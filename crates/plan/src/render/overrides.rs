//! Override policies: which apply to an object on its way to a cluster, in what order, and what they do to it.
//!
//! No error quotes the object's content, because the object may be a Secret.

mod container;
mod field;
mod image;
mod metadata;
pub(crate) mod pointer;
#[cfg(test)]
mod tests;
pub mod variables;

use flotilla_api::cluster::Cluster;
use flotilla_api::keys::annotation::{APPLIED_CLUSTER_OVERRIDES, APPLIED_OVERRIDES};
use flotilla_api::overrides::{OverridePolicy, Overriders};
use flotilla_object::{ObjectExt, ObjectMeta};
use serde::Serialize;
use serde_json::Value;

pub use self::container::images;
use self::variables::Fault;
use crate::claim::selector::{self, Specificity};
use crate::place::affinity;
use crate::tenant::Guard;

/// An object's annotations may total 256 KiB, and a Work carries two of these.
const MAX_ANNOTATION_BYTES: usize = 64 * 1024;

/// The rules that were applied, each list in order of application.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub cluster_wide: Vec<AppliedRule>,
    pub namespaced: Vec<AppliedRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppliedRule {
    pub policy_name: String,
    pub overriders: Overriders,
}

impl Applied {
    /// The Work annotations that record these rules. A scope with no applied rule has no annotation.
    pub fn annotations(&self) -> Vec<(&'static str, String)> {
        [(APPLIED_CLUSTER_OVERRIDES, &self.cluster_wide), (APPLIED_OVERRIDES, &self.namespaced)]
            .into_iter()
            .filter(|(_, rules)| !rules.is_empty())
            .map(|(key, rules)| (key, record(rules.clone())))
            .collect()
    }
}

fn record(mut rules: Vec<AppliedRule>) -> String {
    rules.sort_by(|a, b| a.policy_name.cmp(&b.policy_name));
    let whole = serde_json::to_string(&rules).unwrap_or_default();
    if whole.len() <= MAX_ANNOTATION_BYTES {
        return whole;
    }
    // The record must not make the Work unstorable, so large overrides are listed by name alone.
    rules.dedup_by(|a, b| a.policy_name == b.policy_name);
    rules.iter_mut().for_each(|rule| rule.overriders = Overriders::default());
    serde_json::to_string(&rules).unwrap_or_default()
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{policy}, {field}: {cause}")]
pub struct OverrideError {
    /// Such as `OverridePolicy shop/canary`.
    pub policy: String,
    /// Such as `overrideRules[0].overriders.plaintext[2]`.
    pub field: String,
    pub cause: String,
    /// The cluster has no value for a variable, which is no fault of the policy's.
    pub lacks_value: bool,
}

/// Applies the policies that select `manifest`, as far as their rules target `cluster`.
///
/// `policies` may be of both scopes and in any order, and may name the kind in any of its `served` versions. After an error `manifest` is as it was.
pub fn apply(
    manifest: &mut Value,
    served: &[String],
    policies: &[&OverridePolicy],
    cluster: &Cluster,
) -> Result<Applied, OverrideError> {
    let mut applied = Applied::default();
    let mut edited: Option<Value> = None;
    let namespace = manifest.pointer("/metadata/namespace").and_then(Value::as_str).filter(|name| !name.is_empty());
    for (scope, log) in [(Some(""), &mut applied.cluster_wide), (namespace, &mut applied.namespaced)] {
        let Some(scope) = scope else { continue };
        // Namespaced policies select the object as the cluster-wide ones left it.
        for policy in selecting(policies, scope, edited.as_ref().unwrap_or(manifest), served) {
            for (index, overriders) in rules_for(policy, cluster) {
                let object = edited.get_or_insert_with(|| manifest.clone());
                let filled = policy.spec.flotilla.variables.then(|| variables::fill(policy, overriders, cluster));
                let filled = filled.transpose().map_err(|fault| Failure::from(fault).within(policy, index))?;
                let guard = Guard::of(object).filter(|it| !it.is_named_by(&policy.spec.resource_selectors));
                let guarded = guard.filter(|_| !scope.is_empty()).map(|_| object.clone());
                run(object, filled.as_ref().unwrap_or(overriders)).map_err(|failure| failure.within(policy, index))?;
                guarded.into_iter().for_each(|before| keep_only_marks(object, before));
                log.push(AppliedRule { policy_name: policy.metadata.name.clone(), overriders: overriders.clone() });
            }
        }
    }
    if let Some(edited) = edited {
        *manifest = edited;
    }
    Ok(applied)
}

/// Takes back every edit but those to labels and annotations.
fn keep_only_marks(object: &mut Value, before: Value) {
    let mut edited = std::mem::replace(object, before);
    for path in [["metadata", "labels"], ["metadata", "annotations"]] {
        object.remove_at(&path);
        edited.remove_at(&path).into_iter().for_each(|marks| object.set_at(&path, marks));
    }
}

/// The policies that [`apply`] could use on a template, with nothing that makes no difference to it.
/// Their variables are pinned to the values that `clusters` have now.
pub fn bearing_on(
    template: &Value,
    served: &[String],
    policies: &[&OverridePolicy],
    clusters: &[&Cluster],
) -> Vec<OverridePolicy> {
    let versions = Vec::from_iter(served.iter().map(String::as_str).chain([template.api_version()]));
    let wide = selecting(policies, "", template, served);
    // Then a namespaced policy may select by labels that the template lacks.
    let is_relabelled = wide.iter().any(|policy| edits_labels(policy));
    let is_own =
        |it: &&&OverridePolicy| !template.namespace().is_empty() && it.metadata.namespace == template.namespace();
    let reduce = |policy: &OverridePolicy| {
        let (mut spec, meta) = (policy.spec.clone(), &policy.metadata);
        spec.resource_selectors.retain(|selector| {
            let mut selector = selector.clone();
            selector.label_selector.take_if(|_| is_relabelled && !meta.namespace.is_empty());
            selector::best(&[selector], template, &versions).is_some()
        });
        let selects = policy.spec.resource_selectors.is_empty() || !spec.resource_selectors.is_empty();
        selects.then(|| OverridePolicy {
            metadata: ObjectMeta::named(&meta.namespace, &meta.name),
            status: Default::default(),
            pinned: if spec.flotilla.variables { variables::pin(policy, clusters) } else { Default::default() },
            spec,
        })
    };
    let mut bearing = Vec::from_iter(wide.iter().chain(policies.iter().filter(is_own)).filter_map(|it| reduce(it)));
    bearing.sort_by_key(|it| (it.metadata.namespace.clone(), it.metadata.name.clone()));
    bearing
}

fn edits_labels(OverridePolicy { spec, .. }: &OverridePolicy) -> bool {
    spec.override_rules.iter().map(|rule| &rule.overriders).chain([&spec.overriders]).any(|rule| {
        !rule.labels_overrider.is_empty() || rule.plaintext.iter().any(|item| item.path.starts_with("/metadata"))
    })
}

/// Whether the policy's selectors take the object, which is in its scope.
pub fn selects(policy: &OverridePolicy, object: &Value, served: &[String]) -> bool {
    !selecting(&[policy], &policy.metadata.namespace, object, served).is_empty()
}

/// The policies of one scope that select `object`, least specific first so that the most specific has the last word.
fn selecting<'a>(
    policies: &[&'a OverridePolicy],
    scope: &str,
    object: &Value,
    served: &[String],
) -> Vec<&'a OverridePolicy> {
    let versions = Vec::from_iter(served.iter().map(String::as_str).chain([object.api_version()]));
    let mut ranked: Vec<_> = policies
        .iter()
        .filter(|policy| policy.metadata.namespace == scope)
        .filter_map(|&policy| match policy.spec.resource_selectors.as_slice() {
            [] => Some((Specificity::Kind, policy)),
            selectors => Some((selector::best(selectors, object, &versions)?.0, policy)),
        })
        .collect();
    ranked.sort_by_key(|&(specificity, policy)| (specificity, &policy.metadata.name));
    ranked.into_iter().map(|(_, policy)| policy).collect()
}

/// The rules that target `cluster`, with their positions. The old top-level fields are a rule without a position.
fn rules_for<'a>(policy: &'a OverridePolicy, cluster: &Cluster) -> Vec<(Option<usize>, &'a Overriders)> {
    let spec = &policy.spec;
    let top_level = spec.override_rules.is_empty() && spec.overriders != Overriders::default();
    let listed = spec.override_rules.iter().enumerate();
    listed
        .map(|(index, rule)| (Some(index), &rule.target_cluster, &rule.overriders))
        .chain(top_level.then_some((None, &spec.target_cluster, &spec.overriders)))
        .filter(|(_, target, _)| target.as_ref().is_none_or(|target| affinity::matches(target, cluster)))
        .map(|(index, _, overriders)| (index, overriders))
        .collect()
}

fn run(object: &mut Value, rule: &Overriders) -> Result<(), Failure> {
    each("imageOverrider", &rule.image_overrider, |item| container::image(object, item))?;
    each("commandOverrider", &rule.command_overrider, |item| container::words(object, "command", item))?;
    each("argsOverrider", &rule.args_overrider, |item| container::words(object, "args", item))?;
    each("labelsOverrider", &rule.labels_overrider, |item| metadata::edit(object, "labels", item))?;
    each("annotationsOverrider", &rule.annotations_overrider, |item| metadata::edit(object, "annotations", item))?;
    each("fieldOverrider", &rule.field_overrider, |item| field::edit(object, item))?;
    each("plaintext", &rule.plaintext, |item| {
        metadata::make_room(object, item);
        let path = pointer::parse(&item.path)?;
        pointer::patch(object, &path, item.operator, item.value.clone().unwrap_or_default())
            .map_err(|cause| format!("cannot {} {}: {cause}", pointer::verb(item.operator), item.path))
    })
}

fn each<T>(name: &str, items: &[T], mut run: impl FnMut(&T) -> Result<(), String>) -> Result<(), Failure> {
    items.iter().enumerate().try_for_each(|(index, item)| {
        run(item).map_err(|cause| Failure { overrider: format!(".{name}[{index}]"), cause, lacks_value: false })
    })
}

struct Failure {
    overrider: String,
    cause: String,
    lacks_value: bool,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let (cause, lacks_value) = match fault {
            Fault::Lacks(name) => (format!("the cluster has no value for ${{{name}}}; give it one"), true),
            Fault::Other(cause) => (cause, false),
        };
        Self { overrider: String::new(), cause, lacks_value }
    }
}

impl Failure {
    fn within(self, policy: &OverridePolicy, rule: Option<usize>) -> OverrideError {
        let name = &policy.metadata.name;
        let rule = rule.map(|index| format!("overrideRules[{index}].")).unwrap_or_default();
        OverrideError {
            policy: match policy.metadata.namespace.as_str() {
                "" => format!("ClusterOverridePolicy {name}"),
                namespace => format!("OverridePolicy {namespace}/{name}"),
            },
            field: format!("{rule}overriders{}", self.overrider),
            cause: self.cause,
            lacks_value: self.lacks_value,
        }
    }
}
