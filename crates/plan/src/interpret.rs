//! What an object of each kind means: its replicas, its health, and how members' statuses add up.
//!
//! Status makes three hops. [`Interpreter::reflect_status`] picks what matters from a member's copy, the binding
//! collects one such report a cluster, and [`Interpreter::aggregate`] folds them into the template's own status.

mod autoscaler;
mod balancer;
mod budget;
mod conditions;
mod cronjob;
mod custom;
pub mod customization;
mod daemonset;
mod dependencies;
mod deployment;
mod job;
mod kind;
mod pod;
mod ready;
mod replicas;
mod replicaset;
mod reports;
mod rollout;
pub mod staged;
mod statefulset;
mod volume;

use flotilla_api::binding::{AggregatedStatusItem, Component, Health, ReplicaRequirements};
use flotilla_api::names::Identity;
use flotilla_object::{LabelSelector, ObjectExt, Time, split_api_version};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::custom::Custom;
pub(crate) use self::custom::switches;
pub use self::dependencies::pod_dependencies;
pub use self::kind::Kind;
use self::reports::Reports;
pub use self::reports::name_some;

/// Why an object could not be interpreted, in words for its owner.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct InterpretError(pub String);

pub type Result<T> = std::result::Result<T, InterpretError>;

/// How many pods a workload wants, and what each of them needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replicas {
    pub count: i32,
    /// Set for every built-in workload, even if empty: it is what marks a binding at zero replicas as a workload's.
    pub requirements: Option<ReplicaRequirements>,
}

/// An object that another needs beside it: one by name, or all that have certain labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependency {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped kind.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
}

/// The questions whose answers depend on an object's kind.
pub trait Interpreter: Send + Sync {
    /// `None` for a kind that is not divided.
    fn replicas(&self, template: &Value) -> Result<Option<Replicas>>;

    /// The pod templates of a workload that has several, and is placed whole.
    fn components(&self, template: &Value) -> Result<Vec<Component>>;

    /// What a template or a manifest needs on its cluster.
    fn dependencies(&self, object: &Value) -> Result<Vec<Dependency>>;

    /// Gives a manifest one cluster's share of the replicas.
    fn revise_replicas(&self, manifest: &mut Value, count: i32) -> Result<()>;

    /// The count that [`Self::revise_replicas`] replaces; `None` for an object that cannot be scaled.
    fn scale_of(&self, object: &Value) -> Result<Option<i32>> {
        whole_count(self, object)
    }

    /// Copies into `desired` the fields of `observed` that belong to the member.
    fn retain(&self, desired: &mut Value, observed: &Value) -> Result<()>;

    /// The part of a member's status to report; `None` while there is nothing to say.
    fn reflect_status(&self, observed: &Value) -> Result<Option<Value>>;

    fn health(&self, observed: &Value) -> Result<Health>;

    /// The template's whole new `status`, or `None` for a kind that aggregates nothing.
    ///
    /// There is one item for every target, without a status if it has not reported or is out of reach.
    /// Once the result is stored in the template, the same items give it again.
    fn aggregate(
        &self,
        template: &Value,
        items: &[AggregatedStatusItem],
        parts: Parts,
        now: Time,
    ) -> Result<Option<Value>>;
}

/// A sole component is divided like any replicas.
fn whole_count(interpreter: &(impl Interpreter + ?Sized), object: &Value) -> Result<Option<i32>> {
    Ok(match &interpreter.components(object)?[..] {
        [only] => Some(only.replicas),
        _ => interpreter.replicas(object)?.map(|replicas| replicas.count),
    })
}

impl Dependency {
    /// What it names. With an empty name, it selects by labels.
    pub fn pattern(&self) -> Identity {
        Identity::new(&self.api_version, &self.kind, &self.namespace, &self.name)
    }

    pub fn includes(&self, object: &Value) -> bool {
        let is_selected = || self.label_selector.as_ref().is_some_and(|labels| labels.matches_object(object));
        split_api_version(&self.api_version).0 == object.group()
            && (&*self.kind, &*self.namespace) == (object.kind(), object.namespace())
            && if self.name.is_empty() { is_selected() } else { self.name == object.name() }
    }
}

/// What the members have of a template.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parts {
    Shares,
    /// Tools compare a status's counts with `spec.replicas`, so where there is one they get those of the worst copy.
    WholeCopies,
}

/// Interprets Kubernetes's own kinds, and those of well-known projects.
///
/// Any other kind is copied whole, reports its whole status, and is healthy unless a `Ready` condition denies it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Builtin;

/// How one kind reports.
struct StatusRules {
    reflect: fn(observed: &Value) -> Option<Value>,
    healthy: fn(observed: &Value) -> bool,
    /// Edits the template's present status, so that what the API server keeps there itself is written back unchanged.
    aggregate: fn(reports: &Reports, status: &mut Value),
}

fn status_rules(object: &Value) -> Option<StatusRules> {
    Some(match Kind::of(object)? {
        Kind::CronJob => cronjob::RULES,
        Kind::DaemonSet => daemonset::RULES,
        Kind::Deployment => deployment::RULES,
        Kind::HorizontalPodAutoscaler => autoscaler::RULES,
        Kind::Ingress | Kind::Service => balancer::RULES,
        Kind::Job => job::RULES,
        Kind::PersistentVolume => volume::VOLUME_RULES,
        Kind::PersistentVolumeClaim => volume::CLAIM_RULES,
        Kind::Pod => pod::RULES,
        Kind::PodDisruptionBudget => budget::RULES,
        Kind::ReplicaSet => replicaset::RULES,
        Kind::StatefulSet => statefulset::RULES,
        _ => return None,
    })
}

fn whole_status(object: &Value) -> Option<Value> {
    object.at(&["status"]).filter(|status| status.is_object()).cloned()
}

impl Interpreter for Builtin {
    fn replicas(&self, template: &Value) -> Result<Option<Replicas>> {
        Custom::of(template).map_or_else(|| replicas::read(template), |custom| custom.replicas(template))
    }

    fn components(&self, template: &Value) -> Result<Vec<Component>> {
        Custom::of(template).map_or(Ok(Vec::new()), |custom| custom.components(template))
    }

    fn dependencies(&self, object: &Value) -> Result<Vec<Dependency>> {
        Ok(Custom::of(object).map_or_else(|| dependencies::read(object), |custom| custom.dependencies(object)))
    }

    fn revise_replicas(&self, manifest: &mut Value, count: i32) -> Result<()> {
        match Custom::of(manifest) {
            Some(custom) => custom.revise(manifest, count),
            None => replicas::revise(manifest, count),
        }
        Ok(())
    }

    fn retain(&self, desired: &mut Value, observed: &Value) -> Result<()> {
        match Custom::of(desired) {
            Some(custom) => custom.retain(desired, observed),
            None => crate::apply::retain::member_fields(desired, observed),
        }
        Ok(())
    }

    fn reflect_status(&self, observed: &Value) -> Result<Option<Value>> {
        Ok(match (status_rules(observed), Custom::of(observed)) {
            (Some(rules), _) => (rules.reflect)(observed),
            (_, Some(custom)) => custom.status.reflect(observed),
            _ => whole_status(observed),
        })
    }

    fn health(&self, observed: &Value) -> Result<Health> {
        let healthy = match (status_rules(observed), Custom::of(observed)) {
            (Some(rules), _) => (rules.healthy)(observed),
            (_, Some(custom)) => custom.status.healthy(observed),
            _ => ready::healthy(observed),
        };
        Ok(if healthy { Health::Healthy } else { Health::Unhealthy })
    }

    fn aggregate(
        &self,
        template: &Value,
        items: &[AggregatedStatusItem],
        parts: Parts,
        now: Time,
    ) -> Result<Option<Value>> {
        let is_replicated = matches!(Kind::of(template), Some(Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet))
            || Custom::of(template).is_some_and(|custom| custom.has_replicas(template));
        let worst = (parts == Parts::WholeCopies && is_replicated).then(|| rollout::worst(template, items)).flatten();
        let reports = Reports { template, items, worst, now };
        let mut status = whole_status(template).unwrap_or_else(|| json!({}));
        match (status_rules(template), Custom::of(template)) {
            (Some(rules), _) => (rules.aggregate)(&reports, &mut status),
            (_, Some(custom)) => custom.status.aggregate(&reports, &mut status),
            _ => return Ok(None),
        }
        Ok(Some(status))
    }
}

/// Whether a status, reflected or whole, is that of a Job, a Pod or the like which has ended and must never run again.
pub fn is_finished(group: &str, kind: &str, reflected_status: &Value) -> bool {
    match Kind::named(group, kind) {
        Some(Kind::Job) => job::is_finished(reflected_status),
        Some(Kind::Pod) => pod::is_finished(reflected_status),
        _ => Custom::named(group, kind).is_some_and(|custom| custom.status.is_finished(reflected_status)),
    }
}

/// Whether a status is that of a Job which has failed. Its health does not say, so that it is never failed over.
pub fn is_failed_job(object: &Identity, reflected_status: &Value) -> bool {
    Kind::named(&object.group, &object.kind) == Some(Kind::Job) && conditions::is_true(reflected_status, "Failed")
}

/// Whether objects of the kind run once, to an end.
pub fn runs_once(object: &Identity) -> bool {
    matches!(Kind::named(&object.group, &object.kind), Some(Kind::Job | Kind::Pod))
        || Custom::named(&object.group, &object.kind).is_some_and(|custom| custom.status.can_finish())
}

/// Whether a rollout has replaced another pod between two reports on the same generation of a copy.
pub fn has_advanced(before: &Value, after: &Value) -> bool {
    let counts = |status: &Value| {
        let count = |fields: [&str; 2]| fields.iter().find_map(|field| status.int_at(&[field])).unwrap_or(0);
        let updated = count(["updatedReplicas", "updatedNumberScheduled"]);
        (updated, count(["replicas", "currentNumberScheduled"]).saturating_sub(updated))
    };
    let [(updated_before, old_before), (updated, old)] = [before, after].map(counts);
    // With no old pod left it is no rollout, and pods that are made again and again are no progress.
    before.get("generation") == after.get("generation")
        && old_before > 0
        && (updated > updated_before || old < old_before)
}

/// Whether each share of a template would do the same part of the work: every copy of an Indexed Job counts from 0.
pub fn is_indivisible(template: &Value) -> bool {
    Kind::of(template) == Some(Kind::Job) && job::is_indexed(template)
}

/// Takes out of an aggregated status what a control plane of Kubernetes 1.`minor` would refuse.
pub fn suit_plane(template: &Value, status: &mut Value, minor: u32) {
    if Kind::of(template) == Some(Kind::Job) {
        job::suit_plane(template, status, minor);
    }
}

#[cfg(test)]
mod tests;
