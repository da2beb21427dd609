//! Keeps the derived Service and its EndpointSlices on the control plane.

use anyhow::{Context as _, Result, bail};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::services::import::{self, Change};
use flotilla_runtime::{Api, Deletion, Key, Store, builtin};
use serde_json::Value;

use super::{Context, Derived, SLICE};

pub async fn keep(cx: &Context, source: &Key, services: Vec<Value>, slices: Vec<Value>) -> Result<()> {
    let slices = keep_kind(cx, &SLICE, &cx.services.derived_slices, source, slices).await;
    keep_kind(cx, &builtin::SERVICE, &cx.services.derived_services, source, services).await.and(slices)
}

async fn keep_kind(
    cx: &Context,
    kind: &ApiResource,
    store: &Store<Derived>,
    source: &Key,
    wanted: Vec<Value>,
) -> Result<()> {
    let (api, stored) = (cx.client.api(kind, &source.namespace), store.find(source));
    let mut result = Ok(());
    for object in &wanted {
        let existing = stored.iter().map(|held| &held.0).find(|held| held.name() == object.name());
        let kept = keep_one(&api, store, existing, object).await;
        result = result.and(kept.with_context(|| format!("cannot keep the {} {}", kind.kind, object.name())));
    }
    for Derived(stray) in stored.iter().map(|held| &**held) {
        if wanted.iter().all(|object| object.name() != stray.name()) {
            api.delete(stray.name(), Deletion::of(stray.uid())).await?;
        }
    }
    result
}

async fn keep_one(api: &Api, store: &Store<Derived>, existing: Option<&Value>, wanted: &Value) -> Result<()> {
    let Some(existing) = existing else {
        match api.create(wanted).await {
            Ok(created) => store.record(created),
            Err(error) if error.is_conflict() => bail!("another of that name exists; delete or rename it"),
            Err(error) => return Err(error.into()),
        }
        return Ok(());
    };
    match import::change(existing, wanted) {
        Change::None => {}
        Change::Update(merged) => store.record(api.replace(&merged).await?),
        // The deletion queues the next pass.
        Change::Recreate => drop(api.delete(existing.name(), Deletion::of(existing.uid())).await?),
    }
    Ok(())
}
