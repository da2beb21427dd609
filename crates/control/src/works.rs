//! Writing Works, for every reconciler that keeps some.

use anyhow::Result;
use flotilla_api::{keys::annotation, names, resources, work::Work};
use flotilla_plan::apply::removal::Cause;
use flotilla_runtime::{ApiError, Deletion, Key};
use serde_json::json;

use crate::{cache::CachedWork, plane::Plane};

/// Creates a Work that has no UID yet, and replaces any other.
pub async fn store_work(plane: &Plane, work: &Work) -> Result<Work, ApiError> {
    let api = plane.client.api(&resources::WORK, &work.metadata.namespace);
    let stored = if work.metadata.uid.is_empty() { api.create(work).await? } else { api.replace(work).await? };
    CachedWork::record(&plane.works, &stored);
    Ok(stored)
}

/// Deletes a Work, and states why its copy may go. This is the only way in which a copy is ever deleted.
///
/// The cause comes second: a Work that is left between the two steps is decided on afresh.
pub async fn withdraw(plane: &Plane, work: &Work, cause: Cause) -> Result<()> {
    let meta = &work.metadata;
    if Cause::on(work).is_some() || meta.uid.is_empty() {
        return Ok(());
    }
    delete(plane, work).await?;
    let patch = json!({"metadata": {"uid": meta.uid, "annotations": {annotation::REMOVAL: cause.name()}}});
    match plane.client.api(&resources::WORK, &meta.namespace).merge_patch(&meta.name, &patch).await {
        Ok(answer) => CachedWork::record(&plane.works, &answer),
        Err(error) if error.is_not_found() => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Deletes a Work, or ends its deletion, and leaves its member as it is.
pub async fn let_go(plane: &Plane, work: &Work) -> Result<()> {
    plane.courier.release(work).await?;
    delete(plane, work).await
}

async fn delete(plane: &Plane, Work { metadata: meta, .. }: &Work) -> Result<()> {
    if !meta.is_terminating() {
        plane.client.api(&resources::WORK, &meta.namespace).delete(&meta.name, Deletion::of(&meta.uid)).await?;
    }
    Ok(())
}

/// Whether its cluster is being removed, so that what becomes of the copy is that removal's to decide.
pub fn is_leaving(plane: &Plane, work: &Work) -> bool {
    let cluster = plane.clusters.get(&Key::new("", names::cluster_of(&work.metadata.namespace).unwrap_or_default()));
    cluster.is_some_and(|cached| cached.0.metadata.is_terminating())
}
