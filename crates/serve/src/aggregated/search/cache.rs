//! The selected objects of each member, kept in memory by watches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flotilla_api::keys::annotation::CACHED_FROM;
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::cluster::search::{Filter, ResourcePath};
use flotilla_runtime::{Packed, Selection, Store, Stored, Task, watch};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::super::answer::{self, Answer, Refusal};
use super::super::call::Call;
use super::super::members::Members;
use super::super::union::missing;
use super::Selected;

/// How long an answer waits for a member whose objects are still being loaded.
const LOADING_PATIENCE: Duration = Duration::from_secs(2);

struct Held(Packed);

impl Stored for Held {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(Packed::new(&Value::decode(object)?)?))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    resource: ApiResource,
    cluster: String,
    /// Empty for all.
    namespace: String,
}

#[derive(Clone)]
struct Feed {
    store: Arc<Store<Held>>,
    /// The settings of its connection and its watch, or why there is none.
    watch: Result<(String, Arc<Task>), String>,
}

#[derive(Default)]
pub(super) struct Cache(Mutex<BTreeMap<Place, Feed>>);

impl Cache {
    /// Starts and stops watches until they are those that `selected` calls for.
    pub async fn follow(&self, selected: &Selected, members: &Members) {
        let (mut before, mut feeds) = (self.0.lock().clone(), BTreeMap::new());
        for (resource, scope) in selected {
            for (cluster, within) in scope {
                let connection = members.connect(cluster, false).await;
                for namespace in within.names() {
                    let place =
                        Place { resource: resource.clone(), cluster: cluster.clone(), namespace: namespace.into() };
                    let mut feed = before
                        .remove(&place)
                        .unwrap_or_else(|| Feed { store: Store::new(|_| ()), watch: Err(String::new()) });
                    match &connection {
                        Ok(new) if feed.watch.as_ref().is_ok_and(|(settings, _)| *settings == new.settings) => {}
                        Ok(new) => {
                            feed.store = Store::new(|_| ());
                            let task = watch(new.client.api(resource, namespace), Selection::all(), feed.store.clone());
                            feed.watch = Ok((new.settings.clone(), Arc::new(task)));
                        }
                        Err(refusal) => feed.watch = Err(refusal.message.clone()),
                    }
                    feeds.insert(place, feed);
                }
            }
        }
        *self.0.lock() = feeds;
    }

    /// Always a list, even for one name, which several members may have. `resource` is `None` if it is not selected.
    pub async fn list(
        &self,
        call: &Call,
        path: &ResourcePath,
        resource: Option<&ApiResource>,
        members: &Members,
    ) -> Answer {
        let [labels, fields] = ["labelSelector", "fieldSelector"].map(|name| call.parameter(name).unwrap_or_default());
        let filter = Filter::parse(&labels, &fields).map_err(|problem| Refusal::new(400, problem))?;
        let is_asked = |Place { resource: held, namespace, .. }: &Place| {
            Some(held) == resource
                && (namespace.is_empty() || path.namespace.is_empty() || *namespace == path.namespace)
        };
        let feeds: Vec<_> = self
            .0
            .lock()
            .iter()
            .filter(|(place, _)| is_asked(place))
            .map(|(a, b)| (a.cluster.clone(), b.clone()))
            .collect();
        let loading = feeds.iter().filter(|(_, feed)| feed.watch.is_ok() && feed.store.failure().is_none());
        let _ = timeout(LOADING_PATIENCE, join_all(Vec::from_iter(loading.map(|(_, feed)| feed.store.synced())))).await;

        let mut warnings: Vec<_> = feeds.iter().filter_map(|(cluster, feed)| feed.trouble(cluster, members)).collect();
        warnings.dedup();
        if resource.is_none() {
            warnings.push(format!("no ResourceRegistry selects the {} of {}", path.plural, path.api_version));
        }
        let kind = format!("{}List", resource.map_or("", |resource| &resource.kind));
        let path = path.clone();
        // Parsing a fleet's pods takes long enough to hold up admission on this thread.
        let answering = spawn_blocking(move || {
            let items = feeds.iter().flat_map(|(cluster, feed)| feed.objects(cluster, &path));
            let items = Value::from_iter(items.filter(|object| filter.matches(object)));
            let mut list = json!({"apiVersion": path.api_version, "kind": kind, "metadata": {}});
            list["items"] = items;
            answer::json(&list, &warnings)
        });
        answering.await.map_err(|error| Refusal::new(500, error))
    }
}

impl Feed {
    fn trouble(&self, cluster: &str, members: &Members) -> Option<String> {
        let why =
            self.watch.as_ref().err().cloned().or_else(|| self.store.failure()).or_else(|| members.outage(cluster));
        match self.store.is_synced() {
            true => why.map(|why| format!("the objects of the cluster {cluster} may be out of date: {why}")),
            false => Some(missing(cluster, why.as_deref().unwrap_or("its objects are still being loaded"))),
        }
    }

    fn objects(&self, cluster: &str, path: &ResourcePath) -> impl Iterator<Item = Value> {
        let keys = self.store.keys(&path.namespace).into_iter();
        keys.filter(|key| self.store.is_synced() && (path.name.is_empty() || key.name == path.name)).filter_map(
            move |key| {
                let mut object: Value = self.store.get(&key)?.0.parse().ok()?;
                object.set_annotation(CACHED_FROM, cluster);
                Some(object)
            },
        )
    }
}
