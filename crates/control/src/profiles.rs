//! Keeps a ClusterProfile for each Cluster, while that kind is served.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use flotilla_api::keys::namespace;
use flotilla_object::ObjectExt;
use flotilla_plan::cluster::profile::{self, MANAGER, PROFILE};
use flotilla_runtime::{
    Change, Client, Deletion, Key, Priority, Queue, Selection, Store, Task, clock, discovery::Discovery, watch,
};
use serde_json::Value;

use crate::{cache::CachedCluster, served::Served};

const WORKERS: usize = 2;

pub struct Context {
    pub client: Client,
    pub served: Arc<Served>,
    pub clusters: Arc<Store<CachedCluster>>,
    /// Of clusters' names.
    pub queue: Arc<Queue<String>>,
}

pub fn start(cx: Arc<Context>) -> Task {
    let is_served = |discovery: &Option<Arc<Discovery>>| {
        discovery.as_ref().is_some_and(|it| it.resolve(&PROFILE.api_version(), &PROFILE.kind).is_some())
    };
    let (mut discovery, api) = (cx.served.discovery.subscribe(), cx.client.api(&PROFILE, namespace::SYSTEM));
    let stored: Arc<parking_lot::Mutex<Option<Arc<Store<Value>>>>> = Arc::default();
    Task::spawn(async move {
        let (worker, current) = (cx.clone(), stored.clone());
        let _workers = cx.queue.run(WORKERS, move |name, _| reconcile(worker.clone(), current.lock().clone(), name));
        while discovery.wait_for(is_served).await.is_ok() {
            let queue = cx.queue.clone();
            let profiles =
                Store::new(move |change: Change<Value>| queue.add(change.key.name.clone(), Priority::Replay));
            let _watch = watch(api.clone(), Selection::all(), profiles.clone());
            *stored.lock() = Some(profiles);
            cx.clusters.keys("").into_iter().for_each(|key| cx.queue.add(key.name, Priority::Replay));
            let _ = discovery.wait_for(|it| !is_served(it)).await.is_ok();
            *stored.lock() = None;
        }
    })
}

async fn reconcile(cx: Arc<Context>, profiles: Option<Arc<Store<Value>>>, name: String) -> Result<()> {
    let Some(profiles) = profiles else { return Ok(()) };
    anyhow::ensure!(
        profiles.is_synced(),
        flotilla_runtime::ApiError::conflict("ClusterProfiles have not loaded yet".into())
    );
    let (api, stored) = (cx.client.api(&PROFILE, namespace::SYSTEM), profiles.get(&Key::new(namespace::SYSTEM, &name)));
    if stored.as_ref().is_some_and(|it| it.str_at(&["spec", "clusterManager", "name"]) != MANAGER.1) {
        return Ok(());
    }
    let Some(cluster) = cx.clusters.get(&Key::new("", &name)) else {
        if let Some(stored) = stored.filter(|_| !cx.clusters.has_unreadable()) {
            api.delete(&name, Deletion::of(stored.uid())).await?;
        }
        return Ok(());
    };
    let mut wanted = profile::of(&cluster.0, stored.as_deref());
    if stored.as_deref() != Some(&wanted) {
        let answer = if stored.is_some() { api.replace(&wanted).await } else { api.create(&wanted).await };
        wanted = answer.context("cannot store its ClusterProfile")?;
        profiles.record(wanted.clone());
    }
    let reported = profile::with_status(&cluster.0, &wanted, clock::now());
    if reported != wanted {
        profiles.record(api.replace_status(&reported).await.context("cannot write its ClusterProfile's status")?);
    }
    Ok(())
}
