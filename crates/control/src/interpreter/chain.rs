//! Lets the chain of interpreters consult the scripts, webhooks and CRDs that are stored.

use std::time::Instant;

use flotilla_api::{binding::AggregatedStatusItem, names::Identity};
use flotilla_object::{ObjectExt, digest};
use flotilla_plan::interpret::{
    Result,
    customization::{Answer, Operation, Question, chain::Customized, scale::Scale},
};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::{LiveInterpreter, Source};

impl Customized for LiveInterpreter {
    fn handles(&self, operation: Operation, object: &Value) -> bool {
        self.sources.find(operation, object).is_some()
    }

    fn ask(&self, question: Question) -> Result<Option<Answer>> {
        let Some(source) = self.sources.find(question.operation, question.object) else { return Ok(None) };
        block_in_place(|| self.consult(&source, &question))
    }

    fn own_status(&self, template: &Value, items: &[AggregatedStatusItem]) -> Option<Result<Option<Value>>> {
        let source = self.sources.find(Operation::Aggregate, template)?;
        Some(block_in_place(|| self.aggregate_once(&source, template, items)))
    }

    fn scale_subresource(&self, object: &Value) -> Option<Scale> {
        self.sources.version(object)?.scale
    }
}

impl LiveInterpreter {
    /// Writing a status brings on another pass. A script that counts its runs or reads the clock would never let
    /// that end, so it is not asked again about a template in which only its own answer has changed.
    fn aggregate_once(&self, by: &Source, template: &Value, items: &[AggregatedStatusItem]) -> Result<Option<Value>> {
        let (id, mut rest) = (Identity::of(template), template.clone());
        for path in [&["status"][..], &["metadata", "resourceVersion"], &["metadata", "generation"]] {
            rest.remove_at(path);
        }
        let input = digest(&(by.digest(), rest, items));
        if let Some(status) = self.recent.status(&id, &input, Instant::now()) {
            return Ok(Some(status));
        }
        let answer = self.consult(by, &Question { items, ..Question::new(Operation::Aggregate, template) })?;
        let Some(Answer::Object(mut object)) = answer else { return Ok(None) };
        let status = object.remove_at(&["status"]).filter(Value::is_object).unwrap_or_else(|| json!({}));
        self.recent.keep_status(id, input, status.clone(), Instant::now());
        Ok(Some(status))
    }
}
