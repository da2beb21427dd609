//! Keeps a template that is meant for the members from governing the control plane which stores it.
//!
//! A webhook or an admission policy gets a match condition that never holds. That list is merged by name, so the tool
//! which applies the template sees no drift.

pub mod api_service;

use std::borrow::Cow;

use flotilla_api::keys::namespace;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

const NEVER: &str = "flotilla.io/for-members";
const SPARING: &str = "flotilla.io/spares-the-control-plane";
const CONDITIONS: &[&str] = &["matchConditions"];

/// The object as the control plane should hold it, if that differs. One that is not `sent` anywhere acts there.
pub fn settle(object: &Value, is_sent: bool) -> Option<Value> {
    if !can_govern(object) {
        return None;
    }
    let mut settled = object.clone();
    matchers(&mut settled).into_iter().for_each(|matcher| set_condition(matcher, NEVER, is_sent.then_some("false")));
    match (object.kind(), is_sent) {
        ("APIService", true) => api_service::put_aside(&mut settled),
        ("APIService", false) => api_service::restore(&mut settled),
        _ => {}
    }
    (settled != *object).then_some(settled)
}

/// A webhook configuration whose catch-all rules leave out our leases and records, if it is not that already.
///
/// A webhook that names bindings or Works is meant for them, and stays as it is.
pub fn spare(configuration: &Value) -> Option<Value> {
    let places = json!([namespace::SYSTEM, namespace::CLUSTER, "kube-system"]);
    let leases =
        format!("request.resource.resource == 'leases' && has(request.namespace) && request.namespace in {places}");
    let mut spared = configuration.clone();
    for hook in matchers(&mut spared) {
        let names = |field: &str, wanted: &[&str]| {
            let listed = hook.list_at(&["rules"]).iter().flat_map(|rule| rule.list_at(&[field]));
            listed.filter_map(Value::as_str).any(|name| wanted.contains(&name))
        };
        let takes_all = names("resources", &["*", "*/*"]);
        let expression = match names("apiGroups", &["*"]) && takes_all {
            true => Some(format!("!({leases}) && request.resource.group != 'work.karmada.io'")),
            false => (names("apiGroups", &["*", "coordination.k8s.io"])
                && (takes_all || names("resources", &["leases"])))
            .then(|| format!("!({leases})")),
        };
        set_condition(hook, SPARING, expression.as_deref());
    }
    (spared != *configuration).then_some(spared)
}

/// The template as its author wrote it.
pub fn as_written(template: &Value) -> Cow<'_, Value> {
    if !can_govern(template) {
        return Cow::Borrowed(template);
    }
    let mut written = template.clone();
    for matcher in matchers(&mut written) {
        [NEVER, SPARING].into_iter().for_each(|name| set_condition(matcher, name, None));
    }
    if written.kind() == "APIService" {
        api_service::restore(&mut written);
    }
    Cow::Owned(written)
}

fn can_govern(object: &Value) -> bool {
    matches!(object.group(), "admissionregistration.k8s.io" | "apiregistration.k8s.io")
}

/// The maps in an object that can have match conditions.
fn matchers(object: &mut Value) -> Vec<&mut Value> {
    match object.kind() {
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            object.at_mut(&["webhooks"]).and_then(Value::as_array_mut).into_iter().flatten().collect()
        }
        "MutatingAdmissionPolicy" | "ValidatingAdmissionPolicy" => object.at_mut(&["spec"]).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn set_condition(matcher: &mut Value, name: &str, expression: Option<&str>) {
    let wanted = expression.map(|expression| json!({"name": name, "expression": expression}));
    if matcher.list_at(CONDITIONS).iter().find(|it| it["name"] == name) == wanted.as_ref() {
        return;
    }
    let others = matcher.list_at(CONDITIONS).iter().filter(|it| it["name"] != name).cloned();
    match Vec::from_iter(others.chain(wanted)) {
        none if none.is_empty() => drop(matcher.remove_at(CONDITIONS)),
        conditions => matcher.set_at(CONDITIONS, conditions),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::parse;

    fn hooks(rule: &str) -> Value {
        parse(&format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: a}},
              webhooks: [{{name: a, rules: [{rule}], matchConditions: [{{name: own, expression: 'true'}}]}}, {{name: b}}]}}"
        ))
    }

    #[test]
    fn what_is_sent_is_inert_travels_as_written_and_acts_again_when_it_is_let_go() {
        let policy =
            "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: a},
            spec: {validations: []}}";
        let api = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: a},
            spec: {group: g, service: {name: s}, caBundle: Cg==}}";
        for written in [hooks(""), parse(policy), parse(api)] {
            assert_eq!(settle(&written, false), None);
            let mut inert = settle(&written, true).unwrap();
            assert_eq!(settle(&inert, true), None);
            assert_eq!((&*as_written(&inert), settle(&inert, false)), (&written, Some(written.clone())));
            assert_eq!(inert.at(&["spec", "service"]), None);
            for matcher in matchers(&mut inert) {
                assert_eq!(matcher.list_at(CONDITIONS).last().unwrap()["expression"], "false");
            }
        }
    }

    #[test]
    fn only_a_rule_that_could_catch_our_leases_or_records_unawares_is_narrowed() {
        for (rule, leases, records) in [
            ("{apiGroups: ['*'], resources: ['*']}", true, true),
            ("{apiGroups: [coordination.k8s.io], resources: ['*/*']}", true, false),
            ("{apiGroups: ['*'], resources: [leases]}", true, false),
            ("{apiGroups: ['*'], resources: [pods]}", false, false),
            ("{apiGroups: [work.karmada.io], resources: ['*']}", false, false),
        ] {
            let spared = spare(&hooks(rule)).unwrap_or(hooks(rule));
            let text = spared["webhooks"][0]["matchConditions"].to_string();
            assert_eq!((text.contains("'leases'"), text.contains("work.karmada.io")), (leases, records), "{rule}");
            assert_eq!((spare(&spared), &*as_written(&spared)), (None, &hooks(rule)));
        }
    }
}
