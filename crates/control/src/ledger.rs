//! What ties bindings to each other: affinity groups, quotas, priorities, and the locks that keep decisions apart.
//!
//! Nothing is counted here. Usage and groups are read from the stored bindings, which a pass has written through to
//! the cache before it gives up its lock.

mod classes;
mod quotas;
mod stranded;

use std::{fmt, sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::{names::Identity, resources};
use flotilla_object::{ResourceList, add_resources};
use flotilla_runtime::{Change, Client, Locks, Priority, Queue, Selection, Store, Task, watch};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

pub use self::{classes::Classes, quotas::CachedQuota};
use crate::{
    cache::{BindingIndex, CachedBinding, CachedCluster, CachedWork, Group, Twins, standing},
    events::Events,
    member::Members,
    options::Options,
    template_queue::{self, REPORT_DELAY, TemplateQueue},
    tenants::Tenants,
    works::WorkWriter,
};

const WORKERS: usize = 4;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Topic {
    /// The quotas of a namespace.
    Quotas(String),
    Group(Group),
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quotas(namespace) => write!(f, "the quotas of {namespace}"),
            Self::Group(group) => write!(f, "the group {} of {}", group.label, group.namespace),
        }
    }
}

pub struct Context {
    pub client: Client,
    pub ledger: Arc<Ledger>,
    pub bindings: Arc<Twins<CachedBinding>>,
    pub works: Arc<Store<CachedWork>>,
    pub clusters: Arc<Store<CachedCluster>>,
    pub members: Arc<Members>,
    pub tenants: Arc<Tenants>,
    pub writer: WorkWriter,
    pub template_queue: Arc<TemplateQueue>,
    pub events: Arc<Events>,
}

pub struct Ledger {
    pub classes: Classes,
    /// How long a replica may be unschedulable before it is moved; `None` if it never is.
    pub deschedule_after: Option<Duration>,
    /// Held from estimating room until the replicas that take it are assumed.
    pub room: Mutex<()>,
    enforces_quota: bool,
    quotas: Arc<Store<CachedQuota>>,
    queue: Arc<Queue<Topic>>,
    locks: Locks<String>,
}

impl Ledger {
    pub fn new(options: &Options, classes: Classes) -> Arc<Self> {
        let queue = Queue::new("ledger");
        let topics = queue.clone();
        let quotas = Store::new(move |change: Change<CachedQuota>| {
            topics.add(Topic::Quotas(change.key.namespace.clone()), Priority::of_change(change.replay));
        });
        let (deschedule_after, enforces_quota) = (options.deschedule_after, options.enforce_quota);
        let (room, locks) = Default::default();
        Arc::new(Self { classes, deschedule_after, room, enforces_quota, quotas, queue, locks })
    }

    /// Returns when the quotas have loaded.
    pub async fn load(&self, client: &Client) -> Task {
        let task = watch(client.api(&resources::QUOTA, ""), Selection::all(), self.quotas.clone());
        self.quotas.synced().await;
        task
    }

    /// Every cache must have loaded.
    pub fn start(cx: &Arc<Context>) -> Vec<Task> {
        let (ledger, worker) = (&cx.ledger, cx.clone());
        let mut tasks = vec![ledger.queue.run(WORKERS, move |topic, _| reconcile(worker.clone(), topic))];
        tasks.extend(ledger.deschedule_after.map(|after| Task::spawn(stranded::look_out(cx.clone(), after))));
        tasks
    }

    /// The quotas that bindings in the namespace must keep to.
    pub fn enforced(&self, namespace: &str) -> Vec<Arc<CachedQuota>> {
        if self.enforces_quota { self.quotas.find(&namespace.to_owned()) } else { Vec::new() }
    }

    /// Waits until no other pass in the namespace is between a decision and its write.
    pub async fn lock(&self, namespace: &str) -> OwnedMutexGuard<()> {
        self.locks.lock(namespace.into()).await
    }

    pub fn on_binding(&self, members: &Members, change: &Change<CachedBinding>) {
        if let (Some(gone), None) = (change.old, change.new) {
            members.all().iter().for_each(|member| member.room().end_assumption(&gone.template));
        }
        let namespace = &change.key.namespace;
        let (has_quota, groups) = (self.quotas.has(namespace), || change.both().flat_map(|binding| &binding.groups));
        if change.replay || !has_quota && groups().next().is_none() {
            return;
        }
        let [old, new] = [change.old, change.new].map(|binding| binding.map(|it| (it.entry(), &it.groups)));
        if old == new {
            return;
        }
        groups().for_each(|group| self.queue.add(Topic::Group(group.clone()), Priority::Fresh));
        if has_quota {
            self.queue.add_after(Topic::Quotas(namespace.clone()), Priority::Fresh, REPORT_DELAY);
        }
    }

    pub fn on_work(&self, change: &Change<CachedWork>) {
        for quota in change.both().filter_map(|work| work.quota.as_deref()) {
            self.queue.add_after(Topic::Quotas(quota.namespace.clone()), Priority::Replay, REPORT_DELAY);
        }
    }

    pub fn on_tenancy(&self, namespace: &str) {
        self.queue.add(Topic::Quotas(namespace.into()), Priority::Fresh);
    }

    pub fn on_cluster(&self, change: &Change<CachedCluster>) {
        if change.old.map(|old| standing(&old.0)) != change.new.map(|new| standing(&new.0)) {
            for namespace in self.quotas.indexed(|namespace| Some(namespace.clone())) {
                self.queue.add(Topic::Quotas(namespace), Priority::Replay);
            }
        }
    }
}

/// What the bindings of a namespace use together, but for that of `except`.
pub fn usage(bindings: &Twins<CachedBinding>, namespace: &str, except: Option<&Identity>) -> ResourceList {
    let (store, mut total) = (bindings.store(namespace), ResourceList::new());
    let bindings = store.keys(namespace).into_iter().filter_map(|key| store.get(&key));
    bindings.filter(|it| Some(&it.template) != except).for_each(|it| add_resources(&mut total, &it.entry().usage));
    total
}

async fn reconcile(cx: Arc<Context>, topic: Topic) -> Result<()> {
    let retry = |bindings: Vec<Arc<CachedBinding>>| {
        template_queue::add_all(&cx.template_queue, bindings.iter().map(|binding| binding.template.clone()));
    };
    match topic {
        Topic::Group(group) => {
            retry(cx.bindings.find(&BindingIndex::Group(group)));
            Ok(())
        }
        Topic::Quotas(namespace) => {
            let mut waiting = cx.bindings.find(&BindingIndex::Waiting);
            waiting.retain(|binding| binding.template.namespace == namespace);
            retry(waiting);
            quotas::reconcile(&cx, &namespace).await
        }
    }
}
