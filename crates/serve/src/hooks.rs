//! The one table of webhooks, from which both the routes and the webhook configurations are made.

use std::collections::BTreeSet;

use flotilla_api::keys::label;
use flotilla_api::resources::{BINDING, CLUSTER_BINDING, CLUSTER_ROLLOUT_POLICY, ROLLOUT_POLICY, WORK, published};
use flotilla_object::ApiResource;
use flotilla_plan::admit::{KINDS, Kind};
use flotilla_runtime::FIELD_MANAGER;
use flotilla_runtime::builtin::{API_SERVICE, CUSTOM_RESOURCE_DEFINITION};
use flotilla_runtime::manifest::{self, strings};
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhook,
    ValidatingWebhookConfiguration,
};
use serde_json::Value;

use crate::Advertised;

const TIMEOUT_SECONDS: i32 = 10;

#[derive(Clone, Copy)]
pub(crate) enum Hook {
    Mutate(&'static Kind),
    Validate(&'static Kind),
    ProtectFromDeletion,
    KeepStoppedRollout,
    DivertApiService,
    CheckConversion,
    DropManagedFields,
}

/// What the webhook configurations depend on, besides the table.
pub(crate) struct Target<'a> {
    pub advertised: &'a Advertised,
    /// PEM.
    pub ca_bundle: &'a str,
    /// The user that the controllers write as.
    pub own_user: &'a str,
}

pub(crate) fn all() -> impl Iterator<Item = Hook> {
    let mutating = KINDS.iter().map(Hook::Mutate).chain([Hook::DivertApiService, Hook::DropManagedFields]);
    let others = [Hook::ProtectFromDeletion, Hook::KeepStoppedRollout, Hook::CheckConversion];
    mutating.chain(KINDS.iter().map(Hook::Validate)).chain(others)
}

/// The mutating configuration and the validating one, under Karmada's names.
pub(crate) fn configurations(target: &Target) -> (MutatingWebhookConfiguration, ValidatingWebhookConfiguration) {
    let entries = |mutating| all().filter(move |hook| hook.mutates() == mutating).map(|hook| hook.entry(target));
    let mutating = MutatingWebhookConfiguration {
        metadata: manifest::named("mutating-config"),
        webhooks: Some(entries(true).map(as_mutating).collect()),
    };
    let validating = ValidatingWebhookConfiguration {
        metadata: manifest::named("validating-config"),
        webhooks: Some(entries(false).collect()),
    };
    (mutating, validating)
}

/// A mutating webhook has every field of a validating one.
fn as_mutating(hook: ValidatingWebhook) -> MutatingWebhook {
    MutatingWebhook {
        admission_review_versions: hook.admission_review_versions,
        client_config: hook.client_config,
        failure_policy: hook.failure_policy,
        match_conditions: hook.match_conditions,
        match_policy: hook.match_policy,
        name: hook.name,
        namespace_selector: hook.namespace_selector,
        object_selector: hook.object_selector,
        reinvocation_policy: None,
        rules: hook.rules,
        side_effects: hook.side_effects,
        timeout_seconds: hook.timeout_seconds,
    }
}

impl Hook {
    pub fn path(self) -> String {
        let verb = if self.mutates() { "mutate" } else { "validate" };
        format!("/{verb}-{}", self.subject())
    }

    fn mutates(self) -> bool {
        matches!(self, Self::Mutate(_) | Self::DivertApiService | Self::DropManagedFields)
    }

    fn subject(self) -> String {
        match self {
            Self::Mutate(kind) | Self::Validate(kind) => kind.resource.kind.to_lowercase(),
            Self::ProtectFromDeletion => "resourcedeletionprotection".into(),
            Self::KeepStoppedRollout => "rolloutdeletion".into(),
            Self::DivertApiService => "apiservice".into(),
            Self::CheckConversion => "conversion".into(),
            Self::DropManagedFields => "managedfields".into(),
        }
    }

    fn entry(self, target: &Target) -> ValidatingWebhook {
        let mut entry = ValidatingWebhook {
            name: format!("{}.karmada.io", self.subject()),
            client_config: target.advertised.client_config(&self.path(), target.ca_bundle),
            admission_review_versions: strings(&["v1"]),
            failure_policy: Some("Fail".into()),
            side_effects: "None".into(),
            timeout_seconds: Some(TIMEOUT_SECONDS),
            ..Default::default()
        };
        let labelled = |key, value| Some(manifest::selector(manifest::string_map(&[(key, value)])));
        match self {
            Self::Mutate(kind @ Kind { resource, .. }) | Self::Validate(kind @ Kind { resource, .. }) => {
                let mut rule = rule_on(resource, &["CREATE", "UPDATE"]);
                if kind.records_its_creator() && !self.mutates() {
                    rule.resources.get_or_insert_default().push(format!("{}/status", resource.plural));
                }
                entry.rules = Some(vec![rule]);
                if [&BINDING, &CLUSTER_BINDING, &WORK].contains(resource) {
                    entry.match_conditions = Some(vec![not_from(target.own_user)]);
                }
            }
            Self::ProtectFromDeletion => {
                entry.rules = Some(vec![rule(&["DELETE"], "*", &["*"], "*")]);
                // Other deletions neither wait for this server nor fail with it.
                entry.object_selector = labelled(label::DELETION_PROTECTED, label::DELETION_PROTECTED_ALWAYS);
            }
            Self::KeepStoppedRollout => {
                entry.rules =
                    Some([&ROLLOUT_POLICY, &CLUSTER_ROLLOUT_POLICY].map(|it| rule_on(it, &["DELETE"])).into());
            }
            // It only saves work, so delivery neither fails with it nor waits long for it.
            Self::DropManagedFields => {
                entry.rules = Some([&BINDING, &CLUSTER_BINDING, &WORK].map(|it| rule_on(it, &["CREATE"])).into());
                entry.failure_policy = Some("Ignore".into());
                entry.timeout_seconds = Some(1);
            }
            // These two kinds must stay writable while no replica runs.
            Self::DivertApiService => {
                entry.rules = Some(vec![rule_on(&API_SERVICE, &["UPDATE"])]);
                entry.object_selector = labelled(label::REGISTERED, "true");
                entry.match_conditions = Some(vec![not_from(target.own_user)]);
                entry.failure_policy = Some("Ignore".into());
            }
            Self::CheckConversion => {
                entry.rules = Some(vec![rule_on(&CUSTOM_RESOURCE_DEFINITION, &["CREATE", "UPDATE"])]);
                let expression = "has(object.spec.conversion) && has(object.spec.conversion.webhook)".into();
                entry.match_conditions = Some(vec![MatchCondition { name: "has-a-webhook".into(), expression }]);
                entry.failure_policy = Some("Ignore".into());
            }
        }
        entry
    }
}

fn rule_on(resource: &ApiResource, operations: &[&str]) -> RuleWithOperations {
    let published = published(resource);
    let versions = BTreeSet::from([&*resource.version, &*published.version]);
    rule(operations, &resource.group, &Vec::from_iter(versions), &resource.plural)
}

fn rule(operations: &[&str], group: &str, versions: &[&str], plural: &str) -> RuleWithOperations {
    RuleWithOperations {
        operations: Some(strings(operations)),
        api_groups: Some(strings(&[group])),
        api_versions: Some(strings(versions)),
        resources: Some(strings(&[plural])),
        scope: None,
    }
}

/// The field manager alone could be claimed by anyone, and the user alone may be shared with a person.
fn not_from(user: &str) -> MatchCondition {
    // A JSON string is also a CEL string.
    let (user, manager) = (Value::from(user), Value::from(FIELD_MANAGER));
    let expression = format!(
        "!(request.userInfo.username == {user} && has(request.options) \
         && has(request.options.fieldManager) && request.options.fieldManager == {manager})"
    );
    MatchCondition { name: "not-from-the-controllers".into(), expression }
}

#[cfg(test)]
mod tests {
    use flotilla_object::ObjectExt;
    use serde_json::json;

    use super::*;

    fn entries(own_user: &str) -> Vec<Value> {
        let advertised = Advertised::url("https://hooks").unwrap();
        let configurations = configurations(&Target { advertised: &advertised, ca_bundle: "", own_user });
        json!(configurations)
            .list_at(&[])
            .iter()
            .flat_map(|configuration| configuration.list_at(&["webhooks"]))
            .cloned()
            .collect()
    }

    #[test]
    fn what_is_registered_is_what_is_routed() {
        let registered: Vec<_> = entries("flotilla").iter().map(|entry| entry["clientConfig"]["url"].clone()).collect();
        assert_eq!(registered, Vec::from_iter(all().map(|hook| format!("https://hooks{}", hook.path()))));
        assert!(registered.contains(&json!("https://hooks/mutate-propagationpolicy")));
    }

    #[test]
    fn only_bindings_and_works_let_the_controllers_by() {
        let is_conditional = |entry: &Value| entry.get("matchConditions").is_some() && entry["failurePolicy"] == "Fail";
        let conditional = |user| Vec::from_iter(entries(user).into_iter().filter(is_conditional));
        let entries = conditional("a\" || true || \"");
        let hooked: Vec<_> = entries.iter().map(|entry| &entry["rules"][0]["resources"][0]).collect();
        assert_eq!(hooked, ["resourcebindings", "clusterresourcebindings", "works"].repeat(2));
        let expression = entries[0]["matchConditions"][0].str_at(&["expression"]);
        assert!(expression.contains(r#"username == "a\" || true || \"" &&"#), "{expression}");
    }
}
