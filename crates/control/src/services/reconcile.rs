//! Reconciles one Service: whom to ask for its endpoints, and where to send them.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context as _, Result, bail};
use flotilla_api::{
    binding::Binding, cluster::Cluster, keys::condition, multicluster::ServiceImport, names::Identity,
    networking::MultiClusterService, work::Work,
};
use flotilla_object::{Conditions, ObjectExt};
use flotilla_plan::{
    apply::removal::Cause,
    claim::bind,
    services::{self, Side, import, slices::Reported, survey},
    tenant::Fence,
};
use flotilla_runtime::Key;
use serde::Deserialize;
use serde_json::Value;

use super::{Context, derived, status};
use crate::cache::{BindingIndex, Lookup};

pub async fn service(cx: Arc<Context>, key: Key) -> Result<()> {
    let (cx, stores) = (&*cx, &cx.services);
    let [service, export, imported] = [&stores.services, &stores.exports, &stores.imports]
        .map(|store| store.get(&key).filter(|object| !object.is_terminating()));
    let typed = service.as_deref().map(MultiClusterService::deserialize).transpose()?;
    let typed = typed.filter(services::is_cross_cluster);
    let works: Vec<Work> = super::works(cx, &key).iter().map(|cached| cached.parse()).collect::<Result<_>>()?;
    let cached = cx.clusters.all();
    let is_wanted = [&service, &export].iter().any(|request| request.is_some());
    let fence = if is_wanted { cx.tenants.require(&key.namespace)? } else { Fence::OPEN };
    let joined = cached.iter().map(|it| &it.0).filter(|it| !it.metadata.is_terminating());
    let (clusters, barred): (Vec<&Cluster>, Vec<&Cluster>) = joined.partition(|cluster| fence.allows(cluster));
    let barred = barred.iter().filter_map(|it| Some((it.metadata.name.as_str(), fence.bars(it)?))).collect();

    let export_binding = binding(cx, &super::export(&key))?.filter(|_| export.is_some());
    let exporters: BTreeSet<&str> = export_binding.iter().flat_map(bind::targets).collect();
    let is_asked = |name: &str| exporters.contains(name) || typed.iter().any(|it| Side::providers(it).has(name));
    let (mut wanted, mut reported) = (Vec::new(), Vec::new());
    for cluster in clusters.iter().filter(|cluster| is_asked(&cluster.metadata.name)) {
        let asking = survey::work(&cluster.metadata.name, &key.namespace, &key.name);
        let is_ready = cluster.status.conditions.is_true(condition::READY);
        reported.extend(stored(&works, &asking).into_iter().flat_map(|answer| survey::reported(answer, is_ready)));
        wanted.push(asking);
    }
    let template = typed.as_ref().map(|_| template(cx, &key)).transpose()?.flatten();
    if let (Some(service), Some(template)) = (&typed, &template) {
        let consumers = clusters.iter().filter(|cluster| Side::consumers(service).has(&cluster.metadata.name));
        wanted.extend(consumers.flat_map(|consumer| services::dispatches(service, template, consumer, &reported)));
    }
    let exported: Vec<&Reported> = reported.iter().filter(|slice| exporters.contains(&*slice.cluster)).collect();
    let derived_service = imported.as_deref().map(ServiceImport::deserialize).transpose()?;
    let derived_service = derived_service.iter().map(import::service).collect();

    // One that fails holds back no other.
    let slices = import::slices(&key.namespace, &key.name, &exported);
    let is_new = stores.derived_services.find(&key).is_empty();
    let derivation = derived::keep(cx, &key, derived_service, slices).await;
    if let Some(import) = imported.as_ref().filter(|_| is_new && derivation.is_ok()) {
        cx.events.step(import, "SyncDerivedServiceSucceed", "Its Service is derived");
    }
    let mut result = store(cx, &works, &wanted).await;
    let found = status::Found { clusters: &clusters, barred, works: &works, wanted: &wanted };
    if let (Some(object), Some(service)) = (&service, &typed) {
        let placed = template.and(binding(cx, &super::template(&key))?);
        result = result.and(status::of_service(cx, object, service, placed.as_ref(), &found).await);
    }
    if let Some(export) = &export {
        result = result.and(status::of_export(cx, export, &exporters, &found).await);
    }
    if let Some(import) = &imported {
        result = result.and(status::of_import(cx, import, &exporters, &derivation).await);
    }
    result.and(derivation)
}

pub(super) fn stored<'a>(works: &'a [Work], wanted: &Work) -> Option<&'a Work> {
    let (namespace, name) = (&wanted.metadata.namespace, &wanted.metadata.name);
    works.iter().find(|work| work.metadata.namespace == *namespace && work.metadata.name == *name)
}

fn binding(cx: &Context, template: &Identity) -> Result<Option<Binding>> {
    cx.bindings.find(&BindingIndex::Template(template.clone())).first().map(|cached| cached.parse()).transpose()
}

fn template(cx: &Context, service: &Key) -> Result<Option<Value>> {
    match cx.templates.lookup(&super::template(service))? {
        Lookup::Found(views) => Ok(views.into_iter().next().map(|view| view.object)),
        Lookup::Absent(_) => Ok(None),
        Lookup::Unknown => bail!("Services are not loaded yet"),
    }
}

/// Adds before it removes, so that a consumer is never left without endpoints on the way.
async fn store(cx: &Context, works: &[Work], wanted: &[Work]) -> Result<()> {
    let mut result = Ok(());
    for work in wanted {
        result = result.and(store_one(cx, stored(works, work), work).await);
    }
    for work in works.iter().filter(|work| stored(wanted, work).is_none() && !cx.writer.is_leaving(work)) {
        result = result.and(cx.writer.withdraw(work, Cause::Unneeded).await);
    }
    result
}

async fn store_one(cx: &Context, existing: Option<&Work>, wanted: &Work) -> Result<()> {
    let work = services::upon(existing, wanted.clone(), &uuid::Uuid::new_v4().to_string());
    // The next Work is made when a deleted one has gone.
    if let Some(deleted) = existing.filter(|existing| existing.metadata.is_terminating()) {
        cx.writer.abandon(deleted).await?;
    } else if existing != Some(&work) {
        cx.writer.store(&work).await.context("cannot store a Work")?;
    }
    Ok(())
}
