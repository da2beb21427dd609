//! Rules of override policies. Their values can be secrets, so only label values are ever quoted.

use flotilla_api::overrides::{FieldOverrider, OverridePolicy, OverriderOperator, Overriders};
use flotilla_object::syntax;
use json_patch::jsonptr::Pointer;
use serde_json::Value;

use super::findings::each;
use super::{Findings, placement, policy};
use crate::render::overrides::variables;

/// What Kubernetes allows all annotations of an object together.
const ANNOTATION_BYTES: usize = 256 * 1024;

pub(super) fn rules(object: &Value, _: Option<&Value>, findings: &mut Findings) {
    let Some(OverridePolicy { metadata, spec, .. }) = findings.read(object) else { return };
    policy::selectors(&spec.resource_selectors, &metadata.namespace, findings);
    if !spec.override_rules.is_empty() {
        let deprecated = [
            ("targetCluster", spec.target_cluster.is_some()),
            ("overriders", spec.overriders != Overriders::default()),
        ];
        for (field, _) in deprecated.into_iter().filter(|(_, set)| *set) {
            findings.refuse(format!("spec.{field}"), "cannot stand beside overrideRules; move it into a rule");
        }
    }
    let deprecated = ("spec".to_owned(), &spec.target_cluster, &spec.overriders);
    let rules = each("spec.overrideRules", &spec.override_rules);
    for (at, target, changes) in
        rules.map(|(at, rule)| (at, &rule.target_cluster, &rule.overriders)).chain([deprecated])
    {
        if let Some(target) = target {
            placement::affinity(&format!("{at}.targetCluster"), target, findings);
        }
        let at = format!("{at}.overriders");
        let sampled = spec.flotilla.variables.then(|| sample(&at, changes, findings));
        overriders(&at, sampled.as_ref().unwrap_or(changes), findings);
    }
}

/// The overriders as they might read for some cluster.
fn sample(at: &str, overriders: &Overriders, findings: &mut Findings) -> Overriders {
    let (mut sampled, mut frame) = (overriders.clone(), overriders.clone());
    for text in variables::texts(&mut sampled) {
        *text = variables::sample(text).map_err(|why| findings.refuse(at, why)).unwrap_or_default();
    }
    variables::texts(&mut frame).into_iter().for_each(String::clear);
    if serde_json::to_string(&frame).is_ok_and(|frame| frame.contains("${cluster.")) {
        findings.refuse(at, "has a variable in a path, a name or a key, and only values can hold one");
    }
    sampled
}

fn overriders(at: &str, overriders: &Overriders, findings: &mut Findings) {
    for (at, overrider) in each(format!("{at}.plaintext"), &overriders.plaintext) {
        findings.check(format!("{at}.path"), field_pointer(&overrider.path));
    }
    for (at, overrider) in each(format!("{at}.imageOverrider"), &overriders.image_overrider) {
        if let Some(predicate) = &overrider.predicate {
            findings.check(format!("{at}.predicate.path"), field_pointer(&predicate.path));
        }
    }
    for (field, list) in [("command", &overriders.command_overrider), ("args", &overriders.args_overrider)] {
        for (at, overrider) in each(format!("{at}.{field}Overrider"), list) {
            findings.require(format!("{at}.containerName"), &overrider.container_name);
        }
    }
    for (at, overrider) in each(format!("{at}.labelsOverrider"), &overriders.labels_overrider) {
        for (key, value) in &overrider.value {
            findings.check(format!("{at}.value"), syntax::label_key(key));
            findings.check(format!("{at}.value"), syntax::label_value(value));
        }
    }
    for (at, overrider) in each(format!("{at}.annotationsOverrider"), &overriders.annotations_overrider) {
        for key in overrider.value.keys() {
            findings.check(format!("{at}.value"), syntax::label_key(&key.to_lowercase()));
        }
        if overrider.value.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > ANNOTATION_BYTES {
            findings.refuse(format!("{at}.value"), format!("must be at most {ANNOTATION_BYTES} bytes in all"));
        }
    }
    for (at, overrider) in each(format!("{at}.fieldOverrider"), &overriders.field_overrider) {
        embedded(&at, overrider, findings);
    }
}

fn embedded(at: &str, overrider: &FieldOverrider, findings: &mut Findings) {
    findings.check(format!("{at}.fieldPath"), field_pointer(&overrider.field_path));
    if overrider.json.is_empty() == overrider.yaml.is_empty() {
        findings.refuse(at, "needs exactly one of json and yaml");
    }
    let operations = each(format!("{at}.json"), &overrider.json).chain(each(format!("{at}.yaml"), &overrider.yaml));
    for (at, operation) in operations {
        findings.check(format!("{at}.subPath"), pointer(&operation.sub_path));
        match (operation.operator, &operation.value) {
            (OverriderOperator::Remove, None | Some(Value::Null)) => {}
            (OverriderOperator::Remove, Some(_)) => {
                findings.refuse(format!("{at}.value"), "must be left out for remove")
            }
            (_, None) => findings.refuse(format!("{at}.value"), "is required for add and replace"),
            (_, Some(_)) => {}
        }
    }
}

/// A pointer to something within the object: the empty one would mean the object itself.
fn field_pointer(text: &str) -> Result<(), String> {
    if text.is_empty() { Err("must name a field, such as /spec/replicas".into()) } else { pointer(text) }
}

fn pointer(text: &str) -> Result<(), String> {
    Pointer::parse(text).map(drop).map_err(|_| {
        format!("{text:?} is not a JSON pointer: start with /, and within a key write ~1 for / and ~0 for ~")
    })
}
