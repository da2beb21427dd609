//! The registered webhooks, and a dry run that makes the API server call each.
//!
//! Their addresses are never dialled from here: what counts is whether the API server reaches them.

use std::time::Duration;

use flotilla_api::keys::namespace;
use flotilla_object::{ApiResource, LabelSelector, ObjectExt};
use serde_json::{Value, json};

use super::facts::Facts;
use super::specimen;

const DEFAULT_TIMEOUT_SECONDS: i64 = 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Hook<'a> {
    pub configuration: &'a Value,
    pub entry: &'a Value,
}

/// A creation, to be made as a dry run.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Trial {
    pub resource: ApiResource,
    pub namespace: String,
    pub object: Value,
    /// The longest that one of its webhooks may take.
    pub patience: Duration,
}

pub(super) fn all(facts: &Facts) -> impl Iterator<Item = Hook<'_>> {
    let configurations = facts.webhooks.iter().flatten();
    configurations.flat_map(|configuration| {
        configuration.list_at(&["webhooks"]).iter().map(move |entry| Hook { configuration, entry })
    })
}

/// A sound policy, a sound binding, and one more object for each webhook that those do not reach.
pub(super) fn trials(facts: &Facts) -> Vec<Trial> {
    let specimens = specimen::all(facts.crds.as_deref().unwrap_or_default());
    let open = facts.namespaces.iter().flatten().filter(|found| !found.is_terminating());
    let mut namespaces: Vec<_> = open.map(ObjectExt::name).collect();
    namespaces.sort_by_key(|name| (*name != namespace::SYSTEM, *name != "default"));
    namespaces.push("default");

    let trial = |(resource, object): &(ApiResource, Value), namespace: &str, labels: &Value| {
        let mut object = object.clone();
        object["metadata"] = json!({"generateName": "doctor-", "labels": labels});
        Trial { resource: resource.clone(), namespace: namespace.into(), object, patience: Duration::ZERO }
    };
    let home = namespaces.first().copied().unwrap_or_default();
    let mut trials: Vec<_> = specimen::sound().iter().map(|sound| trial(sound, home, &json!({}))).collect();
    for hook in all(facts).filter(|hook| hook.fails_closed()) {
        if !trials.iter().any(|trial| hook.sees(trial, facts)) {
            let (labels, kinds) = (hook.wanted_labels(), specimens.iter().filter(|(kind, _)| hook.covers(kind)));
            let mut candidates =
                kinds.flat_map(|kind| namespaces.iter().map(|namespace| trial(kind, namespace, &labels)));
            trials.extend(candidates.find(|trial| hook.sees(trial, facts)));
        }
    }
    for trial in &mut trials {
        let limits =
            all(facts).filter(|hook| hook.sees(trial, facts)).filter_map(|hook| hook.entry.int_at(&["timeoutSeconds"]));
        trial.patience =
            Duration::from_secs(limits.max().unwrap_or(DEFAULT_TIMEOUT_SECONDS).clamp(3, 30).unsigned_abs());
    }
    trials
}

impl<'a> Hook<'a> {
    pub fn name(self) -> &'a str {
        self.entry.str_at(&["name"])
    }

    /// The failure of any other is hidden from whoever writes.
    pub fn fails_closed(self) -> bool {
        self.entry["failurePolicy"] != "Ignore"
    }

    pub fn is_mutating(self) -> bool {
        self.configuration.kind().starts_with("Mutating")
    }

    /// As kubectl takes it.
    pub fn holder(self) -> String {
        format!("{}/{}", self.configuration.kind().to_lowercase(), self.configuration.name())
    }

    /// As the API server writes it in an error.
    pub fn url(self) -> String {
        let target = &self.entry["clientConfig"];
        let Some(service) = target.get("service") else { return target.str_at(&["url"]).into() };
        let [name, namespace, path] = ["name", "namespace", "path"].map(|field| service.str_at(&[field]));
        format!("https://{name}.{namespace}.svc:{}{path}", service.int_at(&["port"]).unwrap_or(443))
    }

    /// Whether the API server sends it this creation, its `matchConditions` aside.
    pub fn sees(self, trial: &Trial, facts: &Facts) -> bool {
        let selects = |field: &str, object: &Value| {
            let selector: LabelSelector = serde_json::from_value(self.entry[field].clone()).unwrap_or_default();
            selector.matches_object(object)
        };
        let namespace = match trial.resource.namespaced {
            true => facts.namespaces.iter().flatten().find(|found| found.name() == trial.namespace),
            false => Some(&trial.object).filter(|_| trial.resource.kind == "Namespace"),
        };
        self.covers(&trial.resource)
            && selects("objectSelector", &trial.object)
            && namespace.is_none_or(|namespace| selects("namespaceSelector", namespace))
    }

    fn covers(self, kind: &ApiResource) -> bool {
        self.entry.list_at(&["rules"]).iter().any(|rule| {
            let has = |list: &str, item: &str| {
                rule.list_at(&[list]).iter().any(|has| has == item || has == "*" || has == "*/*")
            };
            let other_scope = if kind.namespaced { "Cluster" } else { "Namespaced" };
            has("operations", "CREATE")
                && has("apiGroups", &kind.group)
                && has("apiVersions", &kind.version)
                && has("resources", &kind.plural)
                && rule["scope"] != other_scope
        })
    }

    fn wanted_labels(self) -> Value {
        let selector = &self.entry["objectSelector"];
        let mut labels = selector["matchLabels"].as_object().cloned().unwrap_or_default();
        for term in selector
            .list_at(&["matchExpressions"])
            .iter()
            .filter(|term| term["operator"] == "In" || term["operator"] == "Exists")
        {
            labels.insert(term.str_at(&["key"]).into(), term["values"][0].as_str().unwrap_or("true").into());
        }
        labels.into()
    }
}
