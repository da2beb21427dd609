//! Writing Works, for every controller that keeps some.

use std::sync::Arc;

use anyhow::Result;
use flotilla_api::{
    keys::{annotation, finalizer},
    names, resources,
    work::Work,
};
use flotilla_plan::apply::removal::Cause;
use flotilla_runtime::{Api, ApiError, Client, Deletion, Key, Locks, Store};
use serde_json::json;

use crate::cache::{CachedCluster, CachedWork};

#[derive(Clone)]
pub struct WorkWriter {
    pub client: Client,
    pub works: Arc<Store<CachedWork>>,
    pub clusters: Arc<Store<CachedCluster>>,
    /// Shared with the writer of their status.
    pub writing: Arc<Locks<Key>>,
}

impl WorkWriter {
    /// Creates a Work that has no UID yet, and replaces any other.
    pub async fn store(&self, work: &Work) -> Result<Work, ApiError> {
        let api = self.api(work);
        let stored = if work.metadata.uid.is_empty() { api.create(work).await? } else { api.replace(work).await? };
        CachedWork::record(&self.works, &stored);
        Ok(stored)
    }

    /// As [`Self::store`], for a Work that was made from `base`. A status that has been written since is no conflict.
    pub async fn store_over(&self, base: Option<&Work>, mut work: Work) -> Result<Work, ApiError> {
        let Some(Work { metadata: base, .. }) = base else { return self.store(&work).await };
        let key = Key::of_meta(&work.metadata);
        let _alone = self.writing.lock(key.clone()).await;
        if let Some(Work { metadata: mut latest, .. }) = self.works.get(&key).and_then(|cached| cached.parse().ok()) {
            // The generation is among what is compared, and stands for the spec.
            let version = std::mem::replace(&mut latest.resource_version, base.resource_version.clone());
            if latest == *base && work.metadata.resource_version == base.resource_version {
                work.metadata.resource_version = version;
            }
        }
        self.store(&work).await
    }

    /// Deletes a Work, and states why its copy may go. This is the only way in which a copy is ever deleted.
    ///
    /// The cause comes second: a Work that is left between the two steps is decided on afresh.
    pub async fn withdraw(&self, work: &Work, cause: Cause) -> Result<()> {
        let meta = &work.metadata;
        if Cause::on(work).is_some() || meta.uid.is_empty() {
            return Ok(());
        }
        self.delete(work).await?;
        let patch = json!({"metadata": {"uid": meta.uid, "annotations": {annotation::REMOVAL: cause.name()}}});
        match self.api(work).merge_patch(&meta.name, &patch).await {
            Ok(answer) => CachedWork::record(&self.works, &answer),
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Deletes a Work, or ends its deletion, and leaves its member as it is.
    pub async fn abandon(&self, work: &Work) -> Result<()> {
        self.api(work).drop_finalizer(&work.metadata, finalizer::WORK).await?;
        self.delete(work).await
    }

    /// Whether its cluster is being removed, so that what becomes of the copy is that removal's to decide.
    pub fn is_leaving(&self, work: &Work) -> bool {
        let name = names::cluster_of(&work.metadata.namespace).unwrap_or_default();
        self.clusters.get(&Key::new("", name)).is_some_and(|cached| cached.0.metadata.is_terminating())
    }

    async fn delete(&self, work: &Work) -> Result<()> {
        if !work.metadata.is_terminating() {
            self.api(work).delete(&work.metadata.name, Deletion::of(&work.metadata.uid)).await?;
        }
        Ok(())
    }

    fn api(&self, work: &Work) -> Api {
        self.client.api(&resources::WORK, &work.metadata.namespace)
    }
}
