//! One cache for a kind that comes in both scopes.

use std::sync::Arc;

use flotilla_object::ApiResource;
use flotilla_runtime::{Change, Client, Selection, Store, Stored, Task, watch};

/// A namespaced kind and its cluster-scoped twin, told apart by an empty namespace.
pub struct Twins<T: Stored> {
    scopes: [(&'static ApiResource, Arc<Store<T>>); 2],
}

impl<T: Stored> Twins<T> {
    pub fn new(
        namespaced: &'static ApiResource,
        cluster_scoped: &'static ApiResource,
        handler: impl Fn(Change<'_, T>) + Clone + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { scopes: [namespaced, cluster_scoped].map(|kind| (kind, Store::new(handler.clone()))) })
    }

    pub fn resource(&self, namespace: &str) -> &'static ApiResource {
        self.scopes[usize::from(namespace.is_empty())].0
    }

    pub fn store(&self, namespace: &str) -> &Store<T> {
        &self.scopes[usize::from(namespace.is_empty())].1
    }

    pub fn stores(&self) -> impl Iterator<Item = &Store<T>> {
        self.scopes.iter().map(|(_, store)| &**store)
    }

    pub fn find(&self, index: &T::Index) -> Vec<Arc<T>> {
        self.stores().flat_map(|store| store.find(index)).collect()
    }

    pub fn watch(&self, client: &Client) -> impl Iterator<Item = Task> {
        self.scopes.iter().map(|(resource, store)| watch(client.api(resource, ""), Selection::all(), store.clone()))
    }

    pub async fn synced(&self) {
        for (_, store) in &self.scopes {
            store.synced().await;
        }
    }
}
