//! What is asked of users' own interpreters, scripts and webhooks alike, and which answers are acceptable.

pub mod chain;
pub mod scale;
pub mod webhook;

use std::collections::BTreeSet;

use flotilla_api::{
    binding::{AggregatedStatusItem, Component, ReplicaRequirements},
    config::{CustomizationRules, ResourceInterpreterCustomization},
    names::Identity,
};
use flotilla_object::ObjectExt;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::interpret::{Dependency, Replicas};

/// The most JSON that one answer may hold: what an API server takes in one request.
pub const ANSWER_LIMIT: usize = 3 << 20;
/// How deeply an answer may nest, so that it can still be read from inside a Work.
pub const DEPTH_LIMIT: usize = 100;
const LONGEST_COMPONENT_NAME: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Operation {
    Retain,
    Replicas,
    Components,
    Revise,
    Status,
    Aggregate,
    Health,
    Dependencies,
}

impl Operation {
    pub const ALL: [Self; 8] = [
        Self::Retain,
        Self::Replicas,
        Self::Components,
        Self::Revise,
        Self::Status,
        Self::Aggregate,
        Self::Health,
        Self::Dependencies,
    ];

    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Retain => ["Retain", "Retain", "retention"],
            Self::Replicas => ["InterpretReplica", "GetReplicas", "replicaResource"],
            Self::Components => ["InterpretComponent", "GetComponents", "componentResource"],
            Self::Revise => ["ReviseReplica", "ReviseReplica", "replicaRevision"],
            Self::Status => ["InterpretStatus", "ReflectStatus", "statusReflection"],
            Self::Aggregate => ["AggregateStatus", "AggregateStatus", "statusAggregation"],
            Self::Health => ["InterpretHealth", "InterpretHealth", "healthInterpretation"],
            Self::Dependencies => ["InterpretDependency", "GetDependencies", "dependencyInterpretation"],
        }
    }

    /// As webhooks and the command line know it.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// The Lua function that a script defines for it.
    pub fn function(self) -> &'static str {
        self.names()[1]
    }

    /// Its field under `spec.customizations`.
    pub fn field(self) -> &'static str {
        self.names()[2]
    }

    /// Whether it is asked about a member's copy, rather than about a template.
    pub fn is_about_a_copy(self) -> bool {
        matches!(self, Self::Retain | Self::Status | Self::Health)
    }

    pub fn script(self, rules: &CustomizationRules) -> Option<&str> {
        let script = match self {
            Self::Retain => &rules.retention,
            Self::Replicas => &rules.replica_resource,
            Self::Components => &rules.component_resource,
            Self::Revise => &rules.replica_revision,
            Self::Status => &rules.status_reflection,
            Self::Aggregate => &rules.status_aggregation,
            Self::Health => &rules.health_interpretation,
            Self::Dependencies => &rules.dependency_interpretation,
        };
        script.as_ref().map(|script| script.lua_script.as_str()).filter(|source| !source.trim().is_empty())
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Question<'a> {
    pub operation: Operation,
    pub object: &'a Value,
    /// The member's copy, for [`Operation::Retain`].
    pub observed: Option<&'a Value>,
    /// The share, for [`Operation::Revise`].
    pub replicas: i32,
    /// For [`Operation::Aggregate`].
    pub items: &'a [AggregatedStatusItem],
}

impl<'a> Question<'a> {
    pub fn new(operation: Operation, object: &'a Value) -> Self {
        Self { operation, object, observed: None, replicas: 0, items: &[] }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Replicas(Replicas),
    Components(Vec<Component>),
    Dependencies(Vec<Dependency>),
    /// The whole object, retained, revised or with its new status.
    Object(Value),
    Status(Option<Value>),
    Healthy(bool),
}

impl Answer {
    /// Checks what an interpreter gave. `requirements` comes with a replica count; null stands for nothing given.
    pub fn read(question: &Question, value: Value, requirements: Value) -> Result<Self, String> {
        let wrong = |wanted: &str| Err(format!("it gave {}, where {wanted} is expected", type_of(&value)));
        match question.operation {
            Operation::Replicas => {
                let Some(count) = value.as_f64() else { return wrong("a replica count") };
                if !(0.0..=f64::from(i32::MAX)).contains(&count) {
                    return Err(format!("{value} is not a replica count; give a number from 0 to {}", i32::MAX));
                }
                let requirements: Option<ReplicaRequirements> = typed("requirements", &requirements)?;
                Ok(Self::Replicas(Replicas { count: count as i32, requirements }))
            }
            Operation::Components => components(list("components", &value)?).map(Self::Components),
            Operation::Dependencies => dependencies(list("dependencies", &value)?).map(Self::Dependencies),
            Operation::Health => value.as_bool().map_or_else(|| wrong("true or false"), |it| Ok(Self::Healthy(it))),
            Operation::Status if value.is_null() => Ok(Self::Status(None)),
            Operation::Status if value.is_object() => Ok(Self::Status(Some(value))),
            Operation::Status => wrong("a map"),
            _ if !value.is_object() => wrong("the whole object"),
            Operation::Aggregate if value.at(&["status"]).is_some_and(|status| !status.is_object()) => {
                Err("the status that it gave is not a map".into())
            }
            Operation::Aggregate => Ok(Self::Object(value)),
            Operation::Retain | Operation::Revise => {
                let whole = |object: &Value| (object.api_version().to_owned(), Identity::of(object));
                if whole(&value) != whole(question.object) {
                    return Err("it must give the whole object, with the same apiVersion, kind and name".into());
                }
                Ok(Self::Object(value))
            }
        }
    }
}

/// The scripts that answer for an object, each with its customization's name.
///
/// That is the first by name, but dependencies are gathered from all.
pub fn scripts<'a>(
    customizations: impl IntoIterator<Item = &'a ResourceInterpreterCustomization>,
    operation: Operation,
    object: &Value,
) -> Vec<(&'a str, &'a str)> {
    let mut found: Vec<_> = customizations
        .into_iter()
        .filter(|it| it.spec.target.api_version == object.api_version() && it.spec.target.kind == object.kind())
        .filter_map(|it| Some((it.metadata.name.as_str(), operation.script(&it.spec.customizations)?)))
        .collect();
    found.sort_unstable();
    if operation != Operation::Dependencies {
        found.truncate(1);
    }
    found
}

/// The one answer of several scripts, or `None` if there were none.
pub fn merge(answers: Vec<Answer>) -> Option<Answer> {
    answers.into_iter().reduce(|first, next| match (first, next) {
        (Answer::Dependencies(mut all), Answer::Dependencies(more)) => {
            all.extend(more);
            Answer::Dependencies(distinct(all))
        }
        (first, _) => first,
    })
}

/// Whether two states of an object differ in no more than the `observedGeneration`s in their status.
///
/// Without a status subresource every write raises the generation, so such a difference could never be written away.
pub fn only_follows_generation(stored: &Value, updated: &Value) -> bool {
    let [stored, updated] = [stored, updated].map(|object| {
        let mut status = object.at(&["status"]).cloned().unwrap_or_default();
        status.remove_at(&["observedGeneration"]);
        let conditions = status.at_mut(&["conditions"]).and_then(Value::as_array_mut).into_iter().flatten();
        conditions.for_each(|condition| drop(condition.remove_at(&["observedGeneration"])));
        status
    });
    stored == updated
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "nothing",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

fn typed<T: DeserializeOwned>(what: &str, value: &Value) -> Result<T, String> {
    crate::typed(value).map_err(|error| format!("its {what} are malformed: {error}"))
}

/// Lua cannot tell an empty list from an empty map.
fn list<T: DeserializeOwned>(what: &str, value: &Value) -> Result<Vec<T>, String> {
    let is_empty = value.is_null() || value.as_object().is_some_and(|map| map.is_empty());
    if is_empty { Ok(Vec::new()) } else { typed(what, value) }
}

fn components(components: Vec<Component>) -> Result<Vec<Component>, String> {
    let mut names = BTreeSet::new();
    for Component { name, replicas, .. } in &components {
        if !(1..=LONGEST_COMPONENT_NAME).contains(&name.chars().count()) || !names.insert(name) {
            return Err(format!("the component {name:?} needs a unique name of 1 to {LONGEST_COMPONENT_NAME} letters"));
        } else if *replicas < 0 {
            return Err(format!("the component {name:?} has {replicas} replicas; give 0 or more"));
        }
    }
    Ok(components)
}

fn dependencies(dependencies: Vec<Dependency>) -> Result<Vec<Dependency>, String> {
    for (number, it) in (1..).zip(&dependencies) {
        if it.api_version.is_empty() || it.kind.is_empty() || (it.name.is_empty() && it.label_selector.is_none()) {
            return Err(format!("dependency {number} needs an apiVersion, a kind, and a name or a labelSelector"));
        }
        if let Some((field, problem)) = it.label_selector.iter().flat_map(|selector| selector.problems()).next() {
            return Err(format!("dependency {number}: labelSelector.{field}: {problem}"));
        }
    }
    Ok(distinct(dependencies))
}

/// In an order that does not depend on the one given.
fn distinct(mut dependencies: Vec<Dependency>) -> Vec<Dependency> {
    dependencies.sort_by_cached_key(|dependency| serde_json::to_string(dependency).unwrap_or_default());
    dependencies.dedup();
    dependencies
}

#[cfg(test)]
mod tests;
