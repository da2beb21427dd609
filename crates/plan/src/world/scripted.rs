//! The interpreter of a [`World`](super::World). It runs scripts, and calls no webhook.

use std::{collections::BTreeMap, sync::Arc};

use crate::typed;
use flotilla_api::{
    binding::AggregatedStatusItem,
    config::{ResourceInterpreterCustomization, ResourceInterpreterWebhookConfiguration},
};
use flotilla_object::{ObjectExt, Time};
use serde_json::Value;

use crate::interpret::{
    InterpretError, Result,
    customization::{self, Answer, Operation, Question, chain::Customized, scale::Scale, webhook},
};

/// Runs a script's function for a question.
pub type Runner = fn(&str, &Question, Time) -> std::result::Result<Answer, String>;

#[derive(Clone)]
pub struct Scripted {
    run: Runner,
    now: Time,
    customizations: BTreeMap<String, Arc<ResourceInterpreterCustomization>>,
    hooks: BTreeMap<String, Arc<ResourceInterpreterWebhookConfiguration>>,
    /// By `apiVersion` and kind.
    scales: BTreeMap<(String, String), Option<Scale>>,
}

impl Scripted {
    pub(super) fn new(run: Runner, now: Time) -> Self {
        Self { run, now, customizations: BTreeMap::new(), hooks: BTreeMap::new(), scales: BTreeMap::new() }
    }

    /// Objects of kinds that say nothing about interpreting are passed over.
    pub(super) fn put(&mut self, object: &Value) -> serde_json::Result<()> {
        match (object.group(), object.kind()) {
            ("config.karmada.io", "ResourceInterpreterCustomization") => {
                self.customizations.insert(object.name().into(), Arc::new(typed(object)?));
            }
            ("config.karmada.io", "ResourceInterpreterWebhookConfiguration") => {
                self.hooks.insert(object.name().into(), Arc::new(typed(object)?));
            }
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                let (group, kind) = (object.str_at(&["spec", "group"]), object.str_at(&["spec", "names", "kind"]));
                for version in object.list_at(&["spec", "versions"]) {
                    let api_version = format!("{group}/{}", version.str_at(&["name"]));
                    self.scales.insert((api_version, kind.into()), Scale::of(version));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The webhook on which the object's placement or manifests depend, if there is one.
    pub fn placing_webhook(&self, object: &Value, with_dependencies: bool) -> Option<String> {
        let asked = [Operation::Replicas, Operation::Components, Operation::Revise];
        let asked = asked.into_iter().chain(with_dependencies.then_some(Operation::Dependencies));
        asked.into_iter().find_map(|operation| self.webhook(operation, object))
    }

    fn scripts(&self, operation: Operation, object: &Value) -> Vec<(&str, &str)> {
        customization::scripts(self.customizations.values().map(|it| &**it), operation, object)
    }

    /// A script goes before any webhook.
    fn webhook(&self, operation: Operation, object: &Value) -> Option<String> {
        let mut hooks = self.hooks.iter().flat_map(|(name, it)| it.webhooks.iter().map(move |hook| (name, hook)));
        let (name, hook) = hooks.find(|(_, hook)| webhook::handles(hook, operation, object))?;
        self.scripts(operation, object).is_empty().then(|| format!("{name}/{}", hook.name))
    }
}

impl Customized for Scripted {
    fn handles(&self, operation: Operation, object: &Value) -> bool {
        !self.scripts(operation, object).is_empty() || self.webhook(operation, object).is_some()
    }

    fn ask(&self, question: Question) -> Result<Option<Answer>> {
        let Question { operation, object, .. } = question;
        if let Some(hook) = self.webhook(operation, object) {
            let name = operation.name();
            return Err(InterpretError(format!("{name} is the webhook {hook}'s, which only the control plane calls")));
        }
        let answers = self.scripts(operation, object).into_iter().map(|(name, script)| {
            (self.run)(script, &question, self.now).map_err(|error| {
                InterpretError(format!("{} of the customization {name}: {error}", operation.function()))
            })
        });
        answers.collect::<Result<_>>().map(customization::merge)
    }

    /// No decision reads a template's summed status before it is stored.
    fn own_status(&self, _: &Value, _: &[AggregatedStatusItem]) -> Option<Result<Option<Value>>> {
        None
    }

    fn scale_subresource(&self, object: &Value) -> Option<Scale> {
        self.scales.get(&(object.api_version().into(), object.kind().into()))?.clone()
    }
}
