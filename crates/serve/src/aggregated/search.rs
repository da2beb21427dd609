//! `search.karmada.io`: the kinds that ResourceRegistries select, from a cache or as one live API.

mod cache;
mod secrets;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::resources::RESOURCE_REGISTRY;
use flotilla_api::search::ResourceRegistry;
use flotilla_object::{ApiResource, ObjectExt, split_api_version};
use flotilla_plan::{
    cluster::search::{self, Namespaces, ResourcePath, Scope},
    typed,
};
use flotilla_runtime::{Client, Selection, Store, Stored, Task};
use http::{HeaderValue, Method};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::timeout;

use self::cache::Cache;
use super::answer::{Answer, JSON, Refusal};
use super::call::Call;
use super::link::Link;
use super::members::{Authority, Members};
use super::union::{Gathered, Union};
use super::{LOADING_DEADLINE, loaded};

/// Catches what nothing announces: a new token in a Secret, or a kind that has appeared.
const PERIOD: Duration = Duration::from_secs(10);

struct Registered(ResourceRegistry);

impl Stored for Registered {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(typed(&object)?))
    }
}

type Selected = BTreeMap<ApiResource, Scope>;

pub(super) struct Search {
    client: Client,
    members: Arc<Members>,
    registries: Arc<Store<Registered>>,
    /// `None` until it is known, since a write must not go to the control plane for want of that.
    selected: watch::Sender<Option<Selected>>,
    cache: Cache,
}

impl Search {
    pub fn new(client: Client, members: Arc<Members>) -> Arc<Self> {
        let changed = members.changed.clone();
        let registries = Store::new(move |_| changed.notify_one());
        Arc::new(Self { client, members, registries, selected: watch::Sender::new(None), cache: Cache::default() })
    }

    pub fn start(self: &Arc<Self>) -> [Task; 2] {
        let api = self.client.api(&RESOURCE_REGISTRY, "");
        [flotilla_runtime::watch(api, Selection::all(), self.registries.clone()), Task::spawn(self.clone().follow())]
    }

    pub async fn loaded(&self) -> Result<()> {
        loaded(&self.registries, "the ResourceRegistries").await
    }

    pub fn is_used(&self) -> bool {
        !self.registries.keys("").is_empty()
    }

    pub async fn cached(&self, call: &Call) -> Answer {
        let remedy = "proxying/karmada/proxy serves the rest";
        if call.method != Method::GET || call.is_set("watch") {
            return Err(Refusal::new(405, format!("the cache can only be listed; {remedy}")));
        }
        let path = ResourcePath::parse(&call.steps()).filter(|path| path.subresource.is_empty() && !path.old_watch);
        let path =
            path.ok_or_else(|| Refusal::new(404, format!("the cache holds objects, as under api/v1/pods; {remedy}")))?;
        secrets::refusal(&self.client, call, &path).await?.map_or(Ok(()), Err)?;
        self.cache.list(call, &path, self.resource(&path).await?.as_ref(), &self.members).await
    }

    pub async fn proxying(&self, call: Call) -> Answer {
        if let Some(path) = ResourcePath::parse(&call.steps())
            && let Some(resource) = self.resource(&path).await?
        {
            let reader = match secrets::refusal(&self.client, &call, &path).await? {
                None => Authority::Own,
                Some(refusal) if call.method == Method::GET => return Err(refusal),
                // A write is the member's to allow, but looking for the holder must not tell which Secrets exist.
                Some(_) => Authority::Caller(call.caller.clone()),
            };
            let (selected, kind) = (self.selected.subscribe(), resource.kind.to_string());
            let scope =
                move || selected.borrow().as_ref().and_then(|all| all.get(&resource).cloned()).unwrap_or_default();
            let mut union = Union::new(self.members.clone(), reader, path, scope);
            union.kind = kind;
            return union.serve(call).await;
        }
        Link::to_plane(&self.client, &call.caller).relay(call).await
    }

    /// The selected kind that a path names.
    async fn resource(&self, path: &ResourcePath) -> Result<Option<ApiResource>> {
        let mut selected = self.selected.subscribe();
        let known = timeout(LOADING_DEADLINE, selected.wait_for(Option::is_some)).await;
        let known = known.context("search is still starting; try again")??;
        let mut kinds = known.iter().flat_map(BTreeMap::keys);
        Ok(kinds.find(|kind| kind.plural == path.plural && kind.api_version() == path.api_version).cloned())
    }

    async fn follow(self: Arc<Self>) {
        self.registries.synced().await;
        self.members.clusters.synced().await;
        loop {
            let selected = self.select().await;
            self.cache.follow(&selected, &self.members).await;
            self.selected.send_replace(Some(selected));
            let _ = timeout(PERIOD, self.members.changed.notified()).await;
        }
    }

    async fn select(&self) -> Selected {
        let (registries, clusters) = (self.registries.all(), self.members.clusters.all());
        let registries = Vec::from_iter(registries.iter().map(|registry| &registry.0));
        let known: Vec<ApiResource> = self.selected.borrow().iter().flat_map(BTreeMap::keys).cloned().collect();
        let mut selected = Selected::new();
        for ((api_version, kind), mut scope) in
            search::scopes(&registries, &Vec::from_iter(clusters.iter().map(|it| &it.0)))
        {
            let resource = match known.iter().find(|known| known.kind == kind && known.api_version() == api_version) {
                Some(known) => Some(known.clone()),
                None => self.resolve(&api_version, &kind, &scope).await,
            };
            if let Some(resource) = resource {
                scope.values_mut().filter(|_| !resource.namespaced).for_each(|within| *within = Namespaces::all());
                selected.insert(resource, scope);
            }
        }
        selected
    }

    /// By the control plane's discovery, or else by that of a member, which may have a CRD of its own.
    async fn resolve(&self, api_version: &str, kind: &str, scope: &Scope) -> Option<ApiResource> {
        let target = &ResourcePath { api_version: api_version.into(), ..ResourcePath::default() }.whole();
        let find = |served: &Value| {
            let is_it = |entry: &&Value| entry.kind() == kind && !entry.str_at(&["name"]).contains('/');
            let (entry, (group, version)) =
                (served.list_at(&["resources"]).iter().find(is_it)?, split_api_version(api_version));
            let [group, version, kind, plural] =
                [group, version, kind, entry.str_at(&["name"])].map(|it| it.to_owned().into());
            Some(ApiResource { group, version, kind, plural, namespaced: entry["namespaced"] == true })
        };
        if let Some(found) = self.client.get_json(target).await.ok().as_ref().and_then(find) {
            return Some(found);
        }
        let read = |cluster: String| async move {
            self.members.read(&cluster, &Authority::Own, target, HeaderValue::from_static(JSON)).await
        };
        Gathered::from(Vec::from_iter(scope.keys().cloned()), read)
            .await
            .found
            .iter()
            .find_map(|(_, served)| find(served))
    }
}
