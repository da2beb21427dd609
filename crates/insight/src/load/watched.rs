//! The objects of a kind, kept current.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::typed;
use flotilla_runtime::{Client, Selection, Store, Stored, Task, watch};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{sync::Notify, time::timeout};

const LOOK_WHILE_LOADING: Duration = Duration::from_millis(50);

pub struct Held<T>(pub T);

impl<T: DeserializeOwned + Send + Sync + 'static> Stored for Held<T> {
    type Index = ();

    fn decode(mut object: Value) -> Result<Self> {
        // No decision here reads these, and they are most of an object's metadata.
        object.remove_at(&["metadata", "managedFields"]);
        object.remove_annotation(crate::forecast::merge::LAST_APPLIED);
        Ok(Self(typed(&object)?))
    }
}

/// The objects of a kind, or of a kind and its twin.
pub struct Watched<T: DeserializeOwned + Send + Sync + 'static>(Vec<Source<T>>);
type Source<T> = (ApiResource, Arc<Store<Held<T>>>, Task);

impl<T: DeserializeOwned + Send + Sync + 'static> Watched<T> {
    pub fn start(
        client: &Client,
        kinds: &[&ApiResource],
        namespace: &str,
        which: &Selection,
        changed: &Arc<Notify>,
    ) -> Self {
        let start = |kind: &&ApiResource| {
            let changed = changed.clone();
            let store = Store::new(move |_| changed.notify_one());
            ((*kind).clone(), store.clone(), watch(client.api(kind, namespace), which.clone(), store))
        };
        Self(kinds.iter().map(start).collect())
    }

    /// Waits for the first list, and gives what is wrong with the watch.
    pub async fn failure(&self) -> Option<String> {
        for (kind, store, _) in &self.0 {
            while store.failure().is_none() && timeout(LOOK_WHILE_LOADING, store.synced()).await.is_err() {}
            if let Some(failure) = store.failure() {
                return Some(format!("cannot read {}: {failure}", kind.plural));
            }
        }
        None
    }

    pub fn all(&self) -> Vec<Arc<Held<T>>> {
        self.0.iter().flat_map(|(_, store, _)| store.all()).collect()
    }
}

pub fn unwrapped<T>(held: &[Arc<Held<T>>]) -> Vec<&T> {
    held.iter().map(|held| &held.0).collect()
}

/// A namespaced kind, with or without its cluster-wide twin.
pub fn twins<'a>(local: &'a ApiResource, wide: &'a ApiResource, with_wide: bool) -> Vec<&'a ApiResource> {
    if with_wide { vec![local, wide] } else { vec![local] }
}
