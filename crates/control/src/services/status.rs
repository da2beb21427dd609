//! What a MultiClusterService, a ServiceExport and a ServiceImport say of themselves.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use flotilla_api::{
    binding::Binding, cluster::Cluster, keys::condition, names, networking::MultiClusterService, resources, work::Work,
};
use flotilla_object::{ApiResource, Condition, Conditions, ObjectExt};
use flotilla_plan::{reason::Problem, report::verdict, services::Side};
use flotilla_runtime::{Event, Store, clock};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, reconcile::stored};

pub struct Found<'a> {
    pub clusters: &'a [&'a Cluster],
    /// As they were before this pass wrote.
    /// The clusters that a Tenant does not allow, each with that Tenant.
    pub barred: BTreeMap<&'a str, &'a str>,
    pub works: &'a [Work],
    pub wanted: &'a [Work],
}

impl Found<'_> {
    /// For each cluster that `matters`, what keeps its Works from being applied.
    fn problems(&self, matters: impl Fn(&str, &Work) -> bool) -> BTreeSet<String> {
        let problem = |wanted: &Work| {
            let name = names::cluster_of(&wanted.metadata.namespace).filter(|name| matters(name, wanted))?;
            let cluster = self.clusters.iter().find(|cluster| cluster.metadata.name == name)?;
            let why = match stored(self.works, wanted).and_then(verdict::attempt) {
                _ if !cluster.status.conditions.is_true(condition::READY) => "the cluster is not ready",
                Some((true, _)) => return None,
                Some((false, why)) => why,
                None => "it has not answered yet",
            };
            Some(format!("{name}: {why}"))
        };
        self.wanted.iter().filter_map(problem).collect()
    }
}

pub async fn of_service(
    cx: &Context,
    object: &Value,
    service: &MultiClusterService,
    binding: Option<&Binding>,
    found: &Found<'_>,
) -> Result<()> {
    let unplaced = match binding.map(|binding| binding.status.conditions.of_type(condition::FULLY_APPLIED)) {
        None => Some(format!("The Service {} is not placed; create it if it does not exist", object.name())),
        Some(Some(applied)) => (!applied.is_true()).then(|| applied.message.clone()),
        Some(None) => Some("The Service is on its way".into()),
    };
    let (providers, consumers) = (Side::providers(service), Side::consumers(service));
    let is_joined = |name: &str| found.clusters.iter().any(|cluster| cluster.metadata.name == name);
    let unknown = providers.0.union(&consumers.0).filter(|name| !is_joined(name));
    let mut problems = found.problems(|name, work| providers.has(name) || !work.spec.workload.manifests.is_empty());
    let unknown = BTreeSet::from_iter(unknown.map(|name| {
        format!("{name}: {}", found.barred.get(name).map_or(Problem::NotJoined, |it| Problem::Barred((*it).into())))
    }));
    let warning = Event::warning("ClusterNotFound", listed(unknown.clone()).unwrap_or_default());
    if !unknown.is_empty() && cx.events.is_news(&names::Identity::of(object), &warning) {
        cx.events.record(object, &warning);
    }
    problems.extend(unknown);
    let undelivered = binding.map_or(unplaced.clone(), |_| listed(problems));
    let conditions = [
        outcome("ServiceApplied", unplaced, "The Service is on its providers and consumers"),
        outcome("EndpointSliceDispatched", undelivered, "The consumers have the providers' endpoints"),
    ];
    let was_true = |type_: &str| {
        object.list_at(&["status", "conditions"]).iter().any(|it| it["type"] == type_ && it["status"] == "True")
    };
    let steps = conditions.iter().zip(["SyncServiceSucceed", "DispatchEndpointSliceSucceed"]);
    steps
        .filter(|(it, _)| it.is_true() && !was_true(&it.type_))
        .for_each(|(it, reason)| cx.events.step(object, reason, &it.message));
    set_conditions(cx, &resources::MULTI_CLUSTER_SERVICE, &cx.services.services, object, conditions).await
}

pub async fn of_export(cx: &Context, object: &Value, exporters: &BTreeSet<&str>, found: &Found<'_>) -> Result<()> {
    let problem = match exporters.is_empty() {
        true => Some("It is on no cluster; select it with the policy that places its Service".into()),
        false => {
            listed(found.problems(|name, work| exporters.contains(name) && work.spec.workload.manifests.is_empty()))
        }
    };
    let exported = outcome("Exported", problem, "Its clusters report the Service's endpoints");
    set_conditions(cx, &resources::SERVICE_EXPORT, &cx.services.exports, object, [exported]).await
}

/// An import has no conditions, so a failure is an event.
pub async fn of_import(cx: &Context, object: &Value, exporters: &BTreeSet<&str>, derived: &Result<()>) -> Result<()> {
    if let Err(error) = derived {
        let event = Event::warning("SyncDerivedServiceFailed", format!("{error:#}"));
        if cx.events.is_news(&names::Identity::of(object), &event) {
            cx.events.record(object, &event);
        }
    }
    let clusters = exporters.iter().map(|name| json!({"cluster": name})).collect();
    set(cx, &resources::SERVICE_IMPORT, &cx.services.imports, object, "clusters", clusters).await
}

fn listed(problems: BTreeSet<String>) -> Option<String> {
    (!problems.is_empty()).then(|| Vec::from_iter(problems).join("; "))
}

fn outcome(type_: &str, problem: Option<String>, success: &str) -> Condition {
    match problem {
        None => Condition::new(type_, true, &format!("{type_}Succeed"), success),
        Some(problem) => Condition::new(type_, false, &format!("{type_}Failed"), problem),
    }
}

async fn set_conditions(
    cx: &Context,
    kind: &ApiResource,
    store: &Store<Value>,
    object: &Value,
    ours: impl IntoIterator<Item = Condition>,
) -> Result<()> {
    let held = object.list_at(&["status", "conditions"]).iter().map(Condition::deserialize);
    let mut conditions = held.collect::<Result<Vec<_>, _>>()?;
    let before = conditions.clone();
    ours.into_iter().for_each(|ours| conditions.set(ours.at_generation(object.generation()), clock::now()));
    if conditions == before {
        return Ok(());
    }
    set(cx, kind, store, object, "conditions", conditions.iter().map(|it| json!(it)).collect()).await
}

async fn set(
    cx: &Context,
    kind: &ApiResource,
    store: &Store<Value>,
    object: &Value,
    field: &str,
    list: Vec<Value>,
) -> Result<()> {
    if object.list_at(&["status", field]) != list {
        let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": {field: list}});
        store.record(cx.client.api(kind, object.namespace()).merge_patch_status(object.name(), &patch).await?);
    }
    Ok(())
}
