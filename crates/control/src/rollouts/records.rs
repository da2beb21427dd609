//! The [records](flotilla_plan::rollout::record) of all rollouts, which are of two kinds.

use std::sync::Arc;

use flotilla_api::keys::{label, namespace};
use flotilla_object::ApiResource;
use flotilla_plan::rollout::record;
use flotilla_runtime::{
    Change, Client, Key, Selection, Store, Task,
    builtin::{CONFIG_MAP, SECRET},
    watch,
};

use crate::cache::CachedRecord;

pub struct Records([(&'static ApiResource, Arc<Store<CachedRecord>>); 2]);

impl Records {
    pub fn new(handler: impl Fn(Change<'_, CachedRecord>) + Clone + Send + Sync + 'static) -> Self {
        Self([&CONFIG_MAP, &SECRET].map(|kind| (kind, Store::new(handler.clone()))))
    }

    /// Returns when both kinds have loaded.
    pub async fn load(&self, client: &Client) -> Vec<Task> {
        let start = |(kind, store): &(&ApiResource, Arc<Store<CachedRecord>>)| {
            watch(client.api(kind, namespace::SYSTEM), Selection::labels(label::ROLLOUT), store.clone())
        };
        let tasks = self.0.iter().map(start).collect();
        for (_, store) in &self.0 {
            store.synced().await;
        }
        tasks
    }

    pub fn kind(&self, is_secret: bool) -> (&'static ApiResource, &Store<CachedRecord>) {
        let (kind, store) = &self.0[usize::from(is_secret)];
        (kind, store)
    }

    pub fn get(&self, policy_uid: &str, part: &str) -> Option<Arc<CachedRecord>> {
        let key = Key::new(namespace::SYSTEM, &record::name(policy_uid, part));
        self.0.iter().find_map(|(_, store)| store.get(&key))
    }

    /// Of every policy that has had this name.
    pub fn of(&self, policy: &Key) -> Vec<Arc<CachedRecord>> {
        self.0.iter().flat_map(|(_, store)| store.find(policy)).collect()
    }
}
