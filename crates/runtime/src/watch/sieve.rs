//! A watch that stores only the objects which matter. Of any other it notes a few bytes, and fetches it if asked.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::Result;
use flotilla_object::{LabelSketch, ObjectExt, StringMap};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Header, Sink, Watcher, header};
use crate::{Api, Key, Priority, Queue, Selection, Store, Stored, Task, stamp, store::revision};

const FETCHERS: usize = 8;

type Test = Box<dyn Fn(&Value) -> bool + Send + Sync>;

pub struct Sieve {
    api: Api,
    matters: Test,
    /// By namespace and name.
    notes: Mutex<BTreeMap<String, HashMap<Box<str>, Note>>>,
    /// Held to move an object from here to the store, and by whatever must not see it in neither.
    pub(super) moving: Mutex<()>,
    fetches: Arc<Queue<Key>>,
}

struct Note {
    revision: u64,
    labels: LabelSketch,
}

#[derive(Deserialize)]
struct Labelled {
    metadata: Labels,
}

#[derive(Deserialize)]
struct Labels {
    labels: Option<StringMap>,
}

impl Sieve {
    /// As [`watch`](super::watch) on all namespaces. `matters` sees an object's type, name, namespace and labels.
    ///
    /// An object that is in the store stays there. Whoever makes `matters` accept more must then call [`Self::recall`].
    pub fn watch<T: Stored>(
        api: Api,
        store: Arc<Store<T>>,
        matters: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) -> (Arc<Self>, [Task; 2]) {
        let (matters, fetches, (notes, moving)) = (Box::new(matters), Queue::new("fetches"), Default::default());
        let sieve = Arc::new(Self { api: api.clone(), matters, notes, moving, fetches });
        let (fetcher, fed) = (sieve.clone(), store.clone());
        let fetching = sieve.fetches.run(FETCHERS, move |key, _| fetcher.clone().fetch(fed.clone(), key));
        (sieve.clone(), [Watcher::start(api, Selection::all(), store, Some(sieve)), fetching])
    }

    /// Brings into the store the objects that may have these labels. An empty namespace or name stands for any.
    pub fn recall(&self, namespace: &str, name: &str, labels: LabelSketch) {
        let notes = self.notes.lock();
        for (namespace, notes) in notes.iter().filter(|(held, _)| namespace.is_empty() || *held == namespace) {
            let all = name.is_empty().then(|| notes.iter()).into_iter().flatten();
            for (name, _) in all.chain(notes.get_key_value(name)).filter(|(_, note)| note.labels.may_include(labels)) {
                self.fetches.add(Key::new(namespace, name), Priority::Fresh);
            }
        }
    }

    /// Whether an object that was recalled is still on its way.
    pub fn is_fetching(&self) -> bool {
        self.fetches.is_busy()
    }

    /// Whether the object is to stay out of the store.
    pub(super) fn holds_back(&self, key: &Key, revision: u64, object: &RawValue) -> bool {
        let labels = serde_json::from_str::<Labelled>(object.get()).map(|it| it.metadata.labels);
        let outline = labels.map(|labels| json!({"namespace": key.namespace, "name": key.name, "labels": labels}));
        let outline = outline.map(|metadata| stamp(&self.api.resource, json!({"metadata": metadata})));
        // Locked before the test, so that a recall either comes after the note or has had its say in the test.
        let mut notes = self.notes.lock();
        let Some(outline) = outline.ok().filter(|outline| !(self.matters)(outline)) else {
            take(&mut notes, key);
            return false;
        };
        let note = Note { revision, labels: LabelSketch::of(outline.labels()) };
        notes.entry(key.namespace.clone()).or_default().insert(key.name.as_str().into(), note);
        true
    }

    pub(super) fn forget(&self, key: &Key) {
        let _moving = self.moving.lock();
        take(&mut self.notes.lock(), key);
    }

    /// Before a list, which tests every object anew.
    pub(super) fn clear(&self) {
        let _moving = self.moving.lock();
        self.notes.lock().clear();
    }

    /// Only the revision that was noted is taken. Any other comes by the watch, and is tested then.
    async fn fetch(self: Arc<Self>, store: Arc<dyn Sink>, key: Key) -> Result<()> {
        let resource = &self.api.resource;
        let found = self.api.client.api(resource, &key.namespace).get::<Box<RawValue>>(&key.name).await?;
        let Some(object) = found else { return Ok(()) };
        let Header { meta, sum } = header(&object)?;
        let revision = revision(meta.resource_version());
        let _moving = self.moving.lock();
        let mut notes = self.notes.lock();
        if notes.get(&key.namespace).and_then(|notes| notes.get(&*key.name)).is_some_and(|it| it.revision == revision) {
            take(&mut notes, &key);
            drop(notes);
            store.take(key, revision, sum, resource, object.get());
        }
        Ok(())
    }
}

fn take(notes: &mut BTreeMap<String, HashMap<Box<str>, Note>>, key: &Key) {
    if notes.get_mut(&key.namespace).is_some_and(|notes| notes.remove(&*key.name).is_some() && notes.is_empty()) {
        notes.remove(&key.namespace);
    }
}
