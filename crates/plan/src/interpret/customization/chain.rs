//! Each operation, down the chain of those who may answer it: the user's script or webhook, the built-in rules, the
//! CRD's scale subresource.

use flotilla_api::binding::{AggregatedStatusItem, Component, Health};
use flotilla_object::{ObjectExt, Time};
use serde_json::{Value, json};

use super::{Answer, Operation, Question, scale::Scale};
use crate::interpret::{Builtin, Dependency, InterpretError, Interpreter, Parts, Replicas, Result, whole_count};

/// What users have said about their kinds. Whatever knows this is an [`Interpreter`].
pub trait Customized: Send + Sync {
    /// Whether a script or a webhook handles the operation.
    fn handles(&self, operation: Operation, object: &Value) -> bool;

    /// `None` if none handles the question.
    fn ask(&self, question: Question) -> Result<Option<Answer>>;

    /// The status that a script or a webhook sums up for a template; `None` if none does.
    fn own_status(&self, template: &Value, items: &[AggregatedStatusItem]) -> Option<Result<Option<Value>>>;

    /// The scale subresource of the object's CRD, in the object's version.
    fn scale_subresource(&self, object: &Value) -> Option<Scale>;
}

impl<T: Customized> Interpreter for T {
    fn replicas(&self, template: &Value) -> Result<Option<Replicas>> {
        if let Some(Answer::Replicas(mut replicas)) = self.ask(Question::new(Operation::Replicas, template))? {
            // Requirements mark a binding at zero replicas as a workload's, which is scaled to zero where it runs.
            if can_revise(self, template) {
                replicas.requirements.get_or_insert_default();
            }
            return Ok(Some(replicas));
        }
        scale(self, template).map_or_else(|| Builtin.replicas(template), |scale| scale.replicas(template))
    }

    fn components(&self, template: &Value) -> Result<Vec<Component>> {
        match self.ask(Question::new(Operation::Components, template))? {
            Some(Answer::Components(components)) => Ok(components),
            // Components would take the place of the count that the user's own interpreter gives.
            _ if self.handles(Operation::Replicas, template) => Ok(Vec::new()),
            _ => Builtin.components(template),
        }
    }

    fn dependencies(&self, object: &Value) -> Result<Vec<Dependency>> {
        match self.ask(Question::new(Operation::Dependencies, object))? {
            Some(Answer::Dependencies(dependencies)) => Ok(dependencies),
            _ => Builtin.dependencies(object),
        }
    }

    fn revise_replicas(&self, manifest: &mut Value, count: i32) -> Result<()> {
        let question = Question { replicas: count, ..Question::new(Operation::Revise, manifest) };
        if let Some(Answer::Object(revised)) = self.ask(question)? {
            *manifest = revised;
        } else if let Some(scale) = scale(self, manifest) {
            scale.revise(manifest, count);
        } else if is_built_in_workload(manifest) {
            Builtin.revise_replicas(manifest, count)?;
        } else if let Some(whole) = whole_count(self, manifest)?.filter(|whole| *whole != count) {
            // A whole copy in place of each share would run more than was asked for.
            return Err(InterpretError(format!(
                "its share is {count} of {whole} replicas, but nothing can write that into a {}; add a ReviseReplica \
                 script or webhook, or do not divide it",
                manifest.kind()
            )));
        }
        Ok(())
    }

    fn scale_of(&self, object: &Value) -> Result<Option<i32>> {
        if can_revise(self, object) { whole_count(self, object) } else { Ok(None) }
    }

    fn retain(&self, desired: &mut Value, observed: &Value) -> Result<()> {
        match self.ask(Question { observed: Some(observed), ..Question::new(Operation::Retain, desired) })? {
            Some(Answer::Object(retained)) => *desired = retained,
            _ => Builtin.retain(desired, observed)?,
        }
        Ok(())
    }

    fn reflect_status(&self, observed: &Value) -> Result<Option<Value>> {
        match self.ask(Question::new(Operation::Status, observed))? {
            Some(Answer::Status(status)) => Ok(status),
            _ => Builtin.reflect_status(observed),
        }
    }

    fn health(&self, observed: &Value) -> Result<Health> {
        match self.ask(Question::new(Operation::Health, observed))? {
            Some(Answer::Healthy(healthy)) => Ok(if healthy { Health::Healthy } else { Health::Unhealthy }),
            _ => Builtin.health(observed),
        }
    }

    fn aggregate(
        &self,
        template: &Value,
        items: &[AggregatedStatusItem],
        parts: Parts,
        now: Time,
    ) -> Result<Option<Value>> {
        if let Some(status) = self.own_status(template, items) {
            return status;
        }
        let status = Builtin.aggregate(template, items, parts, now)?;
        let Some(scale) = scale(self, template) else { return Ok(status) };
        let mut status = status.or_else(|| template.at(&["status"]).cloned()).unwrap_or_else(|| json!({}));
        scale.aggregate(&mut status, items, parts);
        Ok(Some(status))
    }
}

fn scale(custom: &impl Customized, object: &Value) -> Option<Scale> {
    custom.scale_subresource(object).filter(|_| !is_built_in_workload(object))
}

fn can_revise(custom: &impl Customized, object: &Value) -> bool {
    custom.handles(Operation::Revise, object) || is_built_in_workload(object) || scale(custom, object).is_some()
}

fn is_built_in_workload(object: &Value) -> bool {
    Builtin.replicas(object) != Ok(None) || Builtin.components(object).map_or(true, |parts| !parts.is_empty())
}
