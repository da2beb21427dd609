//! Answers the Works that ask a member for a Service's endpoints.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use flotilla_api::work::Work;
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::services::{slices, survey};
use flotilla_runtime::{
    Change, Key, Packed, Priority, Selection, Store, Stored, Task, clock, discovery::Discovery, watch,
};
use serde_json::Value;
use tokio::time::timeout;

use super::connection::Member;

const LOADING: Duration = Duration::from_secs(3);

struct CachedSlice {
    service: Key,
    name: String,
    content: Packed,
}

impl Stored for CachedSlice {
    /// Its Service.
    type Index = Key;

    fn decode(slice: Value) -> Result<Self> {
        let service = Key::new(slice.namespace(), slice.label(slices::SERVICE_NAME).unwrap_or_default());
        Ok(Self { service, name: slice.name().into(), content: Packed::new(&slices::content(&slice))? })
    }

    fn indexes(&self) -> Vec<Key> {
        vec![self.service.clone()]
    }
}

/// The member's own EndpointSlices, watched while any survey is open. A change queues its Service's survey.
pub struct Endpoints {
    pub resource: ApiResource,
    store: Arc<Store<CachedSlice>>,
    _watch: Task,
}

impl Endpoints {
    pub fn start(member: &Arc<Member>, resource: &ApiResource) -> Arc<Self> {
        let (weak, namespace) = (Arc::downgrade(member), member.namespace());
        let store = Store::new(move |change: Change<CachedSlice>| {
            let Some(member) = weak.upgrade() else { return };
            for Key { namespace: within, name } in change.both().map(|slice| &slice.service) {
                let work = member.courier.works.get(&Key::new(&namespace, &survey::name(within, name)));
                work.into_iter().for_each(|work| member.dispatch(&work, Priority::Fresh));
            }
        });
        // Reporting our own copies would send endpoints round in a circle.
        let own = format!("{} notin ({},{})", slices::MANAGED_BY, slices::IMPORTED_BY, slices::DISPATCHED_BY);
        let task = watch(member.client.api(resource, ""), Selection::labels(own), store.clone());
        Arc::new(Self { resource: resource.clone(), store, _watch: task })
    }
}

pub async fn answer(member: &Arc<Member>, discovery: &Discovery, key: &Key, work: &Work, service: &Key) -> Result<()> {
    let found = read(member, discovery, service).await;
    let (found, result) = match found {
        Ok(found) => (Ok(found), Ok(())),
        Err(error) => (Err(format!("{error:#}")), Err(error)),
    };
    member.courier.report(key, work, survey::answer(work, found, clock::now()));
    result
}

async fn read(member: &Arc<Member>, discovery: &Discovery, service: &Key) -> Result<Vec<(String, Value)>> {
    let served = slices::VERSIONS.iter().find_map(|version| discovery.resolve(version, slices::KIND));
    let served = served.context("the member does not serve EndpointSlices")?;
    let store = member.endpoints(&served.resource).context("the connection was closed")?.store.clone();
    if timeout(LOADING, store.synced()).await.is_err() {
        bail!("cannot list EndpointSlices: {}", store.failure().unwrap_or("the member is slow to answer".into()));
    }
    store.find(service).iter().map(|slice| Ok((slice.name.clone(), slice.content.parse()?))).collect()
}
