//! PriorityClasses, watched from the first time that a policy names one.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result};
use flotilla_object::ApiResource;
use flotilla_plan::place::preempt::Class;
use flotilla_runtime::{Change, Client, Key, Selection, Store, Stored, Task, watch};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    cache::{CachedPolicy, Templates, Twins},
    template_queue::{self, TemplateQueue},
};

static CLASS: ApiResource = ApiResource::cluster_scoped("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses");
const LOADING: Duration = Duration::from_secs(2);

struct CachedClass(Class);

impl Stored for CachedClass {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(Class::of(&object)))
    }
}

pub struct Classes {
    store: Arc<Store<CachedClass>>,
    watch: OnceLock<Task>,
}

impl Classes {
    pub fn new(queue: Arc<TemplateQueue>, templates: Arc<Templates>, policies: Arc<Twins<CachedPolicy>>) -> Self {
        let store = Store::new(move |change: Change<CachedClass>| {
            let names_it = |policy: &Arc<CachedPolicy>| {
                policy.0.spec.schedule_priority.as_ref().is_some_and(|it| it.priority_class_name == change.key.name)
            };
            if !change.replay {
                let users = policies.stores().flat_map(Store::all).filter(names_it);
                template_queue::add_all(
                    &queue,
                    users.flat_map(|it| it.scopes()).flat_map(|it| templates.covered_by(&it)),
                );
            }
        });
        Self { store, watch: OnceLock::new() }
    }

    pub async fn load(&self, client: &Client) -> Result<()> {
        self.watch.get_or_init(|| watch(client.api(&CLASS, ""), Selection::all(), self.store.clone()));
        let why = || self.store.failure().unwrap_or_else(|| "they have not loaded yet".into());
        timeout(LOADING, self.store.synced())
            .await
            .ok()
            .with_context(|| format!("cannot read PriorityClasses: {}", why()))
    }

    pub fn get(&self, name: &str) -> Option<Class> {
        self.store.get(&Key::new("", name)).map(|class| class.0)
    }
}
