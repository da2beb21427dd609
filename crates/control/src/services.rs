//! Multi-cluster services: one queue, whose key is a Service's namespace and name, for its MultiClusterService,
//! ServiceExport and ServiceImport alike.

mod derived;
mod reconcile;
mod status;

use std::sync::Arc;

use anyhow::Result;
use flotilla_api::{names::Identity, networking::MultiClusterService, resources};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::services::{self, slices};
use flotilla_runtime::{Change, Client, Key, Priority, Queue, Selection, Store, Stored, Task, builtin, watch};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use crate::{
    cache::{CachedBinding, CachedCluster, CachedPolicy, CachedWork, Templates, Twins, WorkIndex, standing},
    events::Events,
    template_queue::TemplateQueue,
    tenants::Tenants,
    works::WorkWriter,
};

static SLICE: ApiResource = ApiResource::namespaced("discovery.k8s.io", "v1", slices::KIND, "endpointslices");
const WORKERS: usize = 8;

pub struct Context {
    pub client: Client,
    pub services: Arc<Services>,
    pub templates: Arc<Templates>,
    pub bindings: Arc<Twins<CachedBinding>>,
    pub works: Arc<Store<CachedWork>>,
    pub clusters: Arc<Store<CachedCluster>>,
    pub tenants: Arc<Tenants>,
    pub writer: WorkWriter,
    pub events: Arc<Events>,
}

pub struct Services {
    queue: Arc<Queue<Key>>,
    services: Arc<Store<Value>>,
    exports: Arc<Store<Value>>,
    imports: Arc<Store<Value>>,
    derived_services: Arc<Store<Derived>>,
    derived_slices: Arc<Store<Derived>>,
}

/// A Service or an EndpointSlice that we keep on the control plane.
struct Derived(Value);

impl Stored for Derived {
    /// The Service that it derives from.
    type Index = Key;

    fn decode(object: Value) -> Result<Self> {
        Value::decode(object).map(Self)
    }

    /// Whatever its labels say, an object speaks only for its own namespace.
    fn indexes(&self) -> Vec<Key> {
        let owner = services::owner(|key| self.0.label(key)).map(|(_, name)| Key::new(self.0.namespace(), name));
        owner.into_iter().collect()
    }
}

impl Services {
    /// A MultiClusterService queues its Service on `templates`, and tells `kinds` that Services may have to be watched.
    pub fn new(templates: Arc<TemplateQueue>, kinds: Arc<Notify>) -> Arc<Self> {
        let queue = Queue::new("services");
        let [exports, imports] = [queue.clone(), queue.clone()].map(|queue| {
            Store::new(move |change: Change<Value>| queue.add(change.key.clone(), Priority::of_change(change.replay)))
        });
        let [derived_services, derived_slices] = [queue.clone(), queue.clone()].map(|queue| {
            Store::new(move |change: Change<Derived>| {
                change.both().flat_map(Derived::indexes).for_each(|key| queue.add(key, Priority::Replay));
            })
        });
        let own = queue.clone();
        let services = Store::new(move |change: Change<Value>| {
            let priority = Priority::of_change(change.replay);
            own.add(change.key.clone(), priority);
            kinds.notify_one();
            templates.add(template(change.key), priority);
        });
        Arc::new(Self { queue, services, exports, imports, derived_services, derived_slices })
    }

    /// Returns when the caches have loaded. Its workers wait for the other caches, so they start separately.
    pub async fn load(&self, client: &Client) -> Vec<Task> {
        let Self { services, exports, imports, derived_services, derived_slices, .. } = self;
        let requests = [
            (&resources::MULTI_CLUSTER_SERVICE, services),
            (&resources::SERVICE_EXPORT, exports),
            (&resources::SERVICE_IMPORT, imports),
        ];
        let derived = [(&builtin::SERVICE, derived_services), (&SLICE, derived_slices)];
        let ours = Selection::labels(flotilla_api::keys::label::SERVICE_NAME);
        let api = |kind| client.api(kind, "");
        let mut tasks = Vec::from(requests.map(|(kind, store)| watch(api(kind), Selection::all(), store.clone())));
        tasks.extend(derived.map(|(kind, store)| watch(api(kind), ours.clone(), store.clone())));
        for (_, store) in requests {
            store.synced().await;
        }
        for (_, store) in derived {
            store.synced().await;
        }
        tasks
    }

    pub fn run(cx: Arc<Context>) -> Task {
        cx.services.queue.clone().run(WORKERS, move |key, _| reconcile::service(cx.clone(), key))
    }

    /// The policy by which a MultiClusterService claims this template, if one does.
    pub fn policy(&self, id: &Identity) -> Option<Arc<CachedPolicy>> {
        let stored = self.services.get(&Key::new(&id.namespace, &id.name)).filter(|_| is_service(id))?;
        services::policy(&MultiClusterService::deserialize(&*stored).ok()?).map(CachedPolicy).map(Arc::new)
    }

    pub fn places_services(&self) -> bool {
        !self.services.is_empty()
    }

    pub fn on_binding(&self, change: &Change<CachedBinding>) {
        for id in change.both().map(|binding| &binding.template).filter(|id| !change.replay && is_followed(id)) {
            let key = Key::new(&id.namespace, &id.name);
            if self.services.get(&key).or_else(|| self.exports.get(&key)).is_some() {
                self.queue.add(key, Priority::Fresh);
            }
        }
    }

    pub fn on_work(&self, change: &Change<CachedWork>) {
        for service in change.both().filter_map(|work| work.service.as_deref()) {
            self.queue.add(service.clone(), Priority::of_change(change.replay));
        }
    }

    pub fn on_cluster(&self, change: &Change<CachedCluster>) {
        if change.old.map(|old| standing(&old.0)) != change.new.map(|new| standing(&new.0)) {
            self.on_tenancy("");
        }
    }

    /// An empty namespace stands for all.
    pub fn on_tenancy(&self, namespace: &str) {
        let keys = self.services.keys(namespace).into_iter().chain(self.exports.keys(namespace));
        keys.for_each(|key| self.queue.add(key, Priority::Replay));
    }
}

fn works(cx: &Context, service: &Key) -> Vec<Arc<CachedWork>> {
    cx.works.find(&WorkIndex::Service(service.clone()))
}

fn template(service: &Key) -> Identity {
    Identity::new("v1", "Service", &service.namespace, &service.name)
}

fn export(service: &Key) -> Identity {
    let kind = &resources::SERVICE_EXPORT;
    Identity::new(&kind.api_version(), &kind.kind, &service.namespace, &service.name)
}

fn is_service(id: &Identity) -> bool {
    id.group.is_empty() && id.kind == "Service"
}

fn is_followed(id: &Identity) -> bool {
    is_service(id) || (id.kind == resources::SERVICE_EXPORT.kind && id.group == resources::SERVICE_EXPORT.group)
}
