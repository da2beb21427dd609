//! The propagated objects of one kind on one member. A change to one queues its Work.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::keys::{annotation, label};
use flotilla_object::{ApiResource, Lean, ObjectExt};
use flotilla_runtime::{Change, Key, Priority, Selection, Store, Stored, Task, stamp, watch};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::connection::Member;
use crate::cache::Packed;

/// How long a change waits for the first list, before it reads its own object. A replay waits until the list fails.
const LOADING: Duration = Duration::from_millis(200);

struct CachedCopy {
    packed: Packed,
    work: Key,
}

impl CachedCopy {
    fn of(object: &Value) -> Result<Self> {
        Ok(Self { packed: Packed::new(object)?, work: work_of(object) })
    }
}

impl Stored for CachedCopy {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Self::of(&Value::decode(object)?)
    }

    fn read(resource: &ApiResource, json: &str) -> Result<Self> {
        Self::of(&stamp(resource, serde_json::from_str::<Lean>(json)?.0))
    }
}

/// The Work that a member's object says it comes from.
pub fn work_of(object: &Value) -> Key {
    let [namespace, name] = [annotation::WORK_NAMESPACE, annotation::WORK_NAME].map(|key| object.annotation(key));
    Key::new(namespace.unwrap_or_default(), name.unwrap_or_default())
}

pub enum Sighting {
    /// No propagated object has that name, if it is `None`; one of the member's own may.
    Known(Option<Value>),
    /// The watch is not running, so the object must be read, and changes to it go unnoticed.
    Unwatched,
}

pub struct Copies {
    store: Arc<Store<CachedCopy>>,
    started: Instant,
    _watch: Task,
}

impl Copies {
    pub fn start(member: &Arc<Member>, resource: &ApiResource) -> Arc<Self> {
        let (weak, namespace) = (Arc::downgrade(member), member.namespace());
        let store = Store::new(move |change: Change<CachedCopy>| {
            let Some(member) = weak.upgrade() else { return };
            // Most changes are to status, and deliveries go ahead of those.
            let priority = if change.new.is_none() { Priority::Fresh } else { Priority::Replay };
            let ours = change.both().filter(|copy| copy.work.namespace == namespace);
            for work in ours.filter_map(|copy| member.courier.works.get(&copy.work)) {
                member.lane(&work).into_iter().for_each(|it| it.add_for(work.key.clone(), priority, change.revision));
            }
        });
        let managed = Selection::labels(format!("{}=true", label::MANAGED));
        let task = watch(member.client.api(resource, ""), managed, store.clone());
        Arc::new(Self { store, started: Instant::now(), _watch: task })
    }

    pub async fn find(&self, key: &Key, priority: Priority) -> Result<Sighting> {
        while priority != Priority::Fresh && !self.store.is_synced() && self.store.failure().is_none() {
            let _ = timeout(LOADING, self.store.synced()).await;
        }
        if !self.store.is_synced() {
            let _ = timeout_at(self.started + LOADING, self.store.synced()).await;
        }
        if !self.store.is_current() {
            return Ok(Sighting::Unwatched);
        }
        Ok(Sighting::Known(self.store.get(key).map(|copy| copy.packed.parse()).transpose()?))
    }

    pub fn record(&self, answer: &Value) {
        self.store.record_with(Key::of(answer), answer.resource_version(), || CachedCopy::of(answer));
    }

    pub fn retry_now(&self) {
        self.store.retry_now();
    }
}
