//! What is wrong with a customization's scripts, alone or beside the other customizations.

use flotilla_api::config::ResourceInterpreterCustomization as Customization;
use flotilla_plan::{
    admit::{Finding, Findings},
    interpret::{Builtin, Interpreter, customization::Operation},
};
use serde_json::json;

use crate::sandbox::compile;

/// As with every kind, a problem that `old` has too is only a warning. `all` may include the customization itself.
pub fn findings(new: &Customization, old: Option<&Customization>, all: &[Customization]) -> Findings {
    let mut findings = Findings::default();
    let stored = old.map(|old| problems(old, all)).unwrap_or_default();
    (findings.warnings, findings.problems) = problems(new, all).into_iter().partition(|it| stored.contains(it));

    for operation in Operation::ALL {
        let (source, function) = (operation.script(&new.spec.customizations), operation.function());
        if source.is_some_and(|source| !source.contains(function)) {
            findings.warnings.push(finding(operation, format!("must define the function {function}")));
        }
    }
    let has = |it: &Customization, operation: Operation| operation.script(&it.spec.customizations).is_some();
    let sample = json!({"apiVersion": new.spec.target.api_version, "kind": new.spec.target.kind});
    let is_built_in = matches!(Builtin.replicas(&sample), Ok(Some(_)));
    for (given, lacking, effect) in [
        (Operation::Replicas, Operation::Revise, "an object cannot be split over several clusters"),
        (Operation::Revise, Operation::Replicas, "this script is never run, and every cluster gets the whole object"),
    ] {
        if has(new, given) && !is_built_in && !peers(new, all).chain([new]).any(|it| has(it, lacking)) {
            let message = format!("without a {} script, a webhook or a scale subresource, {effect}", lacking.field());
            findings.warnings.push(finding(given, message));
        }
    }
    findings
}

/// Where an operation's script is in a customization.
pub fn field_of(operation: Operation) -> String {
    format!("spec.customizations.{}.luaScript", operation.field())
}

fn problems(customization: &Customization, all: &[Customization]) -> Vec<Finding> {
    let mut problems = Vec::new();
    for operation in Operation::ALL {
        let Some(source) = operation.script(&customization.spec.customizations) else { continue };
        problems.extend(compile(source).err().map(|error| finding(operation, format!("does not compile: {error}"))));
        let rival = peers(customization, all).find(|peer| operation.script(&peer.spec.customizations).is_some());
        if let Some(rival) = rival.filter(|_| operation != Operation::Dependencies) {
            let (name, kind) = (&rival.metadata.name, &rival.spec.target.kind);
            let message = format!("the customization {name} has this script for {kind} already; keep one of the two");
            problems.push(finding(operation, message));
        }
    }
    problems
}

/// The other customizations of the same kind.
fn peers<'a>(of: &'a Customization, all: &'a [Customization]) -> impl Iterator<Item = &'a Customization> {
    all.iter().filter(|other| other.spec.target == of.spec.target && other.metadata.name != of.metadata.name)
}

fn finding(operation: Operation, message: String) -> Finding {
    Finding { field: field_of(operation), message }
}
