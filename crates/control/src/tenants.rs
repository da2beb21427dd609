//! Tenants, and the labels of the namespaces that they may select.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use flotilla_api::{resources::TENANT, tenant::Tenant};
use flotilla_object::{ObjectExt, StringMap};
use flotilla_plan::{
    tenant::{self, Fence},
    typed,
};
use flotilla_runtime::{Change, Client, Key, Selection, Store, Stored, Task, builtin::NAMESPACE, watch};
use serde_json::Value;

struct CachedTenant(Arc<Tenant>);

impl Stored for CachedTenant {
    /// Only those that have a `namespaceSelector` are indexed.
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(Arc::new(typed(&object)?)))
    }

    fn indexes(&self) -> Vec<()> {
        self.0.spec.namespace_selector.iter().map(drop).collect()
    }
}

#[derive(PartialEq)]
struct Labels(StringMap);

impl Stored for Labels {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(object.labels().map(|(key, value)| (key.into(), value.into())).collect()))
    }
}

pub struct Tenants {
    tenants: Arc<Store<CachedTenant>>,
    namespaces: Arc<Store<Labels>>,
}

impl Tenants {
    /// `changed` hears of each namespace whose clusters may now be others.
    pub fn new(changed: impl Fn(&str) + Clone + Send + Sync + 'static) -> Arc<Self> {
        Arc::new_cyclic(|this: &std::sync::Weak<Self>| {
            let (weak, tell) = (this.clone(), changed.clone());
            let tenants = Store::new(move |change: Change<CachedTenant>| {
                let Some(this) = weak.upgrade().filter(|_| !change.replay) else { return };
                let is_covered =
                    |key: &Key, labels: &Labels| change.both().any(|it| tenant::covers(&it.0, &key.name, &labels.0));
                this.namespaces.keys_where("", is_covered).iter().for_each(|key| tell(&key.name));
            });
            let weak = this.clone();
            let namespaces = Store::new(move |change: Change<Labels>| {
                let has_tenants = weak.upgrade().is_some_and(|this| !this.tenants.is_empty());
                if has_tenants && !change.replay && change.old != change.new {
                    changed(&change.key.name);
                }
            });
            Self { tenants, namespaces }
        })
    }

    /// Returns when both have loaded.
    pub async fn load(&self, client: &Client) -> [Task; 2] {
        let tasks = [
            watch(client.api(&TENANT, ""), Selection::all(), self.tenants.clone()),
            watch(client.api(&NAMESPACE, ""), Selection::all().metadata_only(), self.namespaces.clone()),
        ];
        self.tenants.synced().await;
        self.namespaces.synced().await;
        tasks
    }

    pub fn is_empty(&self) -> bool {
        self.tenants.is_empty()
    }

    /// Fails while it is not known which clusters the namespace may use, since nothing must then be sent.
    pub fn require(&self, namespace: &str) -> Result<Fence> {
        if namespace.is_empty() {
            return Ok(Fence::OPEN);
        }
        ensure!(!self.tenants.has_unreadable(), "nothing is sent while a Tenant cannot be read; mend that");
        if self.tenants.has(&()) && self.namespaces.get(&Key::new("", namespace)).is_none() {
            bail!(flotilla_runtime::ApiError::conflict(format!("the namespace {namespace} has not been seen yet")));
        }
        Ok(self.fence(namespace))
    }

    pub fn fence(&self, namespace: &str) -> Fence {
        let (labels, none) = (self.namespaces.get(&Key::new("", namespace)), StringMap::new());
        Fence::of(
            self.tenants.all().iter().map(|it| it.0.clone()),
            namespace,
            labels.as_ref().map_or(&none, |it| &it.0),
        )
    }
}
