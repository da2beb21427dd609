//! An operator's rights, and asking the server which of them it has.

use futures::future::try_join_all;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::json;

use crate::{ApiError, Client, manifest::strings};

/// Rules made by [`rule`], by where they apply.
pub struct Rules {
    /// On cluster-scoped kinds.
    pub cluster: Vec<PolicyRule>,
    /// In each namespace that has one of the operator's objects.
    pub watched: Vec<PolicyRule>,
    /// In the operator's own namespace.
    pub own: Vec<PolicyRule>,
}

/// `resource` may name a subresource, as `pods/log` does.
pub fn rule(group: &str, resource: &str, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(strings(&[group])),
        resources: Some(strings(&[resource])),
        verbs: strings(verbs),
        ..Default::default()
    }
}

impl Rules {
    /// For electing a leader.
    pub fn lease() -> PolicyRule {
        rule("coordination.k8s.io", "leases", &["create", "get", "update"])
    }

    /// For keeping one CRD. A server-side apply names its object even when it creates it, so `create` too can be
    /// held to that name.
    pub fn definition(name: &str) -> PolicyRule {
        let verbs = ["create", "get", "list", "patch", "watch"];
        PolicyRule {
            resource_names: Some(strings(&[name])),
            ..rule("apiextensions.k8s.io", "customresourcedefinitions", &verbs)
        }
    }

    /// A sentence for each rule that the client lacks in whole or in part. An empty `watched` means all namespaces.
    pub async fn lacking(&self, client: &Client, watched: &str, own: &str) -> Result<Vec<String>, ApiError> {
        let mut asked = Vec::new();
        for (rules, namespace) in [(&self.cluster, ""), (&self.watched, watched), (&self.own, own)] {
            asked.extend(rules.iter().map(|rule| lack(client, rule, namespace)));
        }
        Ok(try_join_all(asked).await?.into_iter().flatten().collect())
    }
}

async fn lack(client: &Client, rule: &PolicyRule, namespace: &str) -> Result<Option<String>, ApiError> {
    let [group, resource, name] = [&rule.api_groups, &rule.resources, &rule.resource_names]
        .map(|list| list.iter().flatten().next().map_or("", String::as_str));
    let mut denied = Vec::new();
    for verb in &rule.verbs {
        if !client.may(verb, [group, resource], namespace, name).await? {
            denied.push(verb.clone());
        }
    }
    let missing = json!(PolicyRule { verbs: denied.clone(), ..rule.clone() });
    let role = if namespace.is_empty() { "ClusterRole".into() } else { format!("Role in the namespace {namespace}") };
    Ok((!denied.is_empty()).then(|| format!("cannot {} {resource}: add {missing} to its {role}", denied.join(", "))))
}
