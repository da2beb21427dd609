//! Admission: what is filled in, refused or warned about when an object is written.
//!
//! Defaults edit the object as JSON, so that fields unknown to this version survive. Rules read it typed, after
//! the API server has checked it against the schema, and report every problem at once.

mod autoscaling;
mod binding;
mod cluster;
pub mod conversion;
mod extensions;
mod findings;
mod interpreter;
mod networking;
mod overrides;
mod placement;
mod policy;
mod quota;
mod references;
pub mod rollout;
pub mod strategic;
mod tenant;
mod work;

use flotilla_api::keys::{annotation, label};
use flotilla_api::names::Identity;
use flotilla_api::resources::*;
use flotilla_object::{ApiResource, Nulls, ObjectExt, Time, drop_nulls};
use json_patch::Patch;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::findings::{Finding, Findings};

/// How one kind is admitted.
pub struct Kind {
    pub resource: &'static ApiResource,
    /// Whether a controller acts on it. If none does, its objects are stored with a mark that says so.
    pub acted_on: bool,
    defaults: Option<Defaults>,
    rules: Rules,
}

type Defaults = fn(&mut Value, &Write);
type Rules = fn(&Value, Option<&Value>, &mut Findings);

/// Every kind of the API.
pub static KINDS: [Kind; 26] = [
    Kind::active(&CLUSTER, Some(cluster::defaults), cluster::rules),
    Kind::active(&POLICY, Some(policy::defaults), policy::rules),
    Kind::active(&CLUSTER_POLICY, Some(policy::defaults), policy::rules),
    Kind::active(&OVERRIDE_POLICY, Some(policy::default_selector_namespaces), overrides::rules),
    Kind::active(&CLUSTER_OVERRIDE_POLICY, None, overrides::rules),
    Kind::active(&BINDING, Some(binding::defaults), binding::rules),
    Kind::active(&CLUSTER_BINDING, Some(binding::defaults), binding::rules),
    Kind::active(&WORK, Some(work::defaults), work::rules),
    Kind::active(&TAINT_POLICY, None, cluster::taint_policy_rules),
    Kind::active(&QUOTA, None, quota::rules),
    Kind::active(&CUSTOMIZATION, None, interpreter::customization_rules),
    Kind::active(&INTERPRETER_WEBHOOKS, None, interpreter::webhook_rules),
    Kind::active(&FEDERATED_HPA, Some(autoscaling::defaults), autoscaling::rules),
    Kind::active(&CRON_FEDERATED_HPA, None, autoscaling::cron_rules),
    Kind::active(&MULTI_CLUSTER_SERVICE, Some(networking::service_defaults), networking::service_rules),
    Kind::stored(&MULTI_CLUSTER_INGRESS, None, networking::ingress_rules),
    Kind::active(&SERVICE_EXPORT, None, networking::export_rules),
    Kind::active(&SERVICE_IMPORT, None, networking::import_rules),
    Kind::active(&REBALANCER, None, references::rebalancer_rules),
    Kind::active(&REMEDY, None, readable::<flotilla_api::remedy::Remedy>),
    Kind::active(&RESOURCE_REGISTRY, None, references::registry_rules),
    Kind::active(&TENANT, None, tenant::rules),
    Kind::active(&ROLLOUT_POLICY, Some(rollout::defaults), rollout::rules),
    Kind::active(&CLUSTER_ROLLOUT_POLICY, Some(rollout::defaults), rollout::rules),
    Kind::active(&ROLLOUT_ACTION, Some(rollout::action_defaults), rollout::action_rules),
    Kind::active(&CLUSTER_ROLLOUT_ACTION, Some(rollout::action_defaults), rollout::action_rules),
];

/// The circumstances of a create or an update.
pub struct Write<'a> {
    /// The request's namespace. The object need not carry it yet.
    pub namespace: &'a str,
    /// The stored object, on an update.
    pub old: Option<&'a Value>,
    /// Who makes the request.
    pub user: &'a str,
    /// A random UUID, for an object that needs a permanent id.
    pub new_id: &'a str,
    pub now: Time,
}

impl Kind {
    const fn active(resource: &'static ApiResource, defaults: Option<Defaults>, rules: Rules) -> Self {
        Self { resource, acted_on: true, defaults, rules }
    }

    const fn stored(resource: &'static ApiResource, defaults: Option<Defaults>, rules: Rules) -> Self {
        Self { resource, acted_on: false, defaults, rules }
    }

    /// The least patch that fills in the defaults. The object may still be of any shape.
    pub fn mutate(&self, object: &Value, write: &Write) -> Patch {
        // All that is left to do with a deleted object is to take its finalizers off.
        if !object.is_object() || write.old.is_some_and(ObjectExt::is_terminating) {
            return Patch::default();
        }
        let mut filled = object.clone();
        filled.at_mut(&["spec"]).into_iter().for_each(|spec| drop_nulls(spec, nulls));
        if let Some(defaults) = self.defaults {
            defaults(&mut filled, write);
        }
        if !self.acted_on {
            filled.set_annotation(annotation::NOT_ACTED_ON, &self.not_acted_on());
        } else if filled.annotation(annotation::NOT_ACTED_ON).is_some() {
            filled.remove_annotation(annotation::NOT_ACTED_ON);
        }
        json_patch::diff(object, &filled)
    }

    /// What is wrong with an object that has its defaults. It is refused if there is any problem.
    ///
    /// A problem that the stored object already has is only a warning. Otherwise an object stored under other rules
    /// could be neither repaired step by step nor rid of its finalizers.
    pub fn validate(&self, object: &Value, old: Option<&Value>) -> Findings {
        let mut findings = Findings::default();
        if !self.acted_on {
            findings.warn("", self.not_acted_on());
        }
        (self.rules)(object, old, &mut findings);
        if let Some(old) = old {
            if !findings.problems.is_empty() {
                let mut stored = Findings::default();
                (self.rules)(old, None, &mut stored);
                findings.excuse(stored);
            }
            if object.get("spec").is_some() && object.get("spec") == old.get("spec") {
                findings.warnings.clear();
            }
        }
        findings
    }

    /// Whether its objects say who created them.
    pub fn records_its_creator(&self) -> bool {
        [&ROLLOUT_ACTION, &CLUSTER_ROLLOUT_ACTION].contains(&self.resource)
    }

    fn not_acted_on(&self) -> String {
        let kind = &self.resource.kind;
        format!(
            "a {kind} is checked and stored, and does nothing until you run a controller for it against this control plane"
        )
    }
}

/// Why an object of any kind must not be deleted, if it must not.
pub fn deletion_refusal(object: &Value) -> Option<String> {
    (object.label(label::DELETION_PROTECTED) == Some(label::DELETION_PROTECTED_ALWAYS)).then(|| {
        let key = label::DELETION_PROTECTED;
        // Programs that were written for Karmada look for the first four words.
        format!("This resource is protected: to delete {}, first remove its label {key}", Identity::of(object))
    })
}

/// The rules of a kind whose schema says all there is to say.
fn readable<T: DeserializeOwned>(object: &Value, _: Option<&Value>, findings: &mut Findings) {
    findings.read::<T>(object);
}

/// A key with nothing after it in YAML is a field left out. The API server sees to that, except in a server-side apply.
fn nulls(key: &str, fields: &serde_json::Map<String, Value>) -> Nulls {
    match key {
        "value" if fields.contains_key("path") || fields.contains_key("subPath") => Nulls::Keep,
        // These hold the user's own data, where a missing key means something else.
        "value" | "manifests" | "matchLabels" => Nulls::KeepWithin,
        _ => Nulls::Drop,
    }
}

/// Gives an object the id that it is stored with, or else a new one, unless it brings its own.
fn keep_id(object: &mut Value, key: &str, write: &Write) {
    if object.label(key).is_none_or(str::is_empty) {
        let stored = write.old.and_then(|old| old.label(key)).filter(|id| !id.is_empty());
        object.set_label(key, stored.unwrap_or(write.new_id));
    }
}

fn add_finalizer(object: &mut Value, finalizer: &str) {
    let mut finalizers = object.list_at(&["metadata", "finalizers"]).to_vec();
    if !finalizers.iter().any(|held| held == finalizer) {
        finalizers.push(finalizer.into());
        object.set_at(&["metadata", "finalizers"], finalizers);
    }
}

/// The maps in the list at a path. Anything else there is left for the schema to refuse.
fn maps_at<'a>(object: &'a mut Value, path: &[&str]) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.at_mut(path).and_then(Value::as_array_mut).into_iter().flatten().filter(|item| item.is_object())
}

/// Sets a field of a map if it is missing or, as Go's clients write a missing field, empty.
fn fill(map: &mut Value, field: &str, value: impl Into<Value>) {
    let missing = map.at(&[field]).is_none_or(|held| held == "" || held.as_array().is_some_and(Vec::is_empty));
    if missing && map.is_object() {
        map.set_at(&[field], value);
    }
}

#[cfg(test)]
mod tests;
