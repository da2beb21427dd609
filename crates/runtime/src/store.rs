//! An indexed cache of one kind, fed by a watch and by the answers to our own writes.

mod item;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_object::ObjectExt;
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::{Notify, watch};

pub use self::item::{Change, Key, Stored, Typed};

type Handler<T> = Box<dyn Fn(Change<'_, T>) + Send + Sync>;

pub struct Store<T: Stored> {
    state: RwLock<State<T>>,
    handler: Handler<T>,
    synced: watch::Sender<bool>,
    pub(crate) retry: Notify,
}

struct State<T: Stored> {
    /// Boxed, since the tree's nodes are half empty.
    entries: BTreeMap<Arc<Key>, Box<Entry<T>>>,
    index: BTreeMap<T::Index, BTreeSet<Arc<Key>>>,
    /// The revision up to which the watch has reported everything.
    position: u64,
    /// Counts the lists.
    round: u64,
    failure: Option<String>,
    /// Objects that exist and have never been decoded: why not, and the last list that held them.
    unreadable: BTreeMap<Key, (String, u64)>,
}

struct Entry<T> {
    value: Arc<T>,
    revision: u64,
    /// Recorded from a write that the watch has not reported yet.
    ahead: bool,
    /// Of its metadata, once the watch has reported it.
    sum: Option<u64>,
    /// The last list that held it.
    round: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Source {
    /// The answer to a request.
    Answer,
    /// With a sum of the object's metadata.
    Watch(u64),
}

/// Revisions order the writes of one kind. Any other resourceVersion reads as 0, which orders nothing.
pub(crate) fn revision(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or_default()
}

impl<T: Stored> Store<T> {
    /// `handler` hears of every change once the store shows it, and must not block.
    pub fn new(handler: impl Fn(Change<'_, T>) + Send + Sync + 'static) -> Arc<Self> {
        let (entries, index, unreadable) = Default::default();
        let state = State { entries, index, unreadable, position: 0, round: 0, failure: None };
        let synced = watch::Sender::new(false);
        Arc::new(Self { state: RwLock::new(state), handler: Box::new(handler), synced, retry: Notify::new() })
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.state.read().entries.get(key).map(|entry| entry.value.clone())
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.state.read().entries.values().map(|entry| entry.value.clone()).collect()
    }

    /// The keys in one namespace, or all of them for an empty one.
    pub fn keys(&self, namespace: &str) -> Vec<Key> {
        self.keys_where(namespace, |_, _| true)
    }

    /// As [`Self::keys`], of the objects that pass a quick test.
    pub fn keys_where(&self, namespace: &str, test: impl Fn(&Key, &T) -> bool) -> Vec<Key> {
        let state = self.state.read();
        let entries = state.entries.range(Key::new(namespace, "")..);
        let within = entries.take_while(|(key, _)| namespace.is_empty() || key.namespace == namespace);
        within.filter(|(key, entry)| test(key, &entry.value)).map(|(key, _)| Key::clone(key)).collect()
    }

    pub fn len(&self) -> usize {
        self.state.read().entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.state.read().entries.is_empty()
    }

    pub fn find(&self, index: &T::Index) -> Vec<Arc<T>> {
        let state = self.state.read();
        let keys = state.index.get(index).into_iter().flatten();
        keys.filter_map(|key| Some(state.entries.get(key)?.value.clone())).collect()
    }

    /// The first that [`Self::find`] would give.
    pub fn first(&self, index: &T::Index) -> Option<Arc<T>> {
        let state = self.state.read();
        Some(state.entries.get(state.index.get(index)?.first()?)?.value.clone())
    }

    /// As [`Self::find`], but gives the keys.
    pub fn find_keys(&self, index: &T::Index) -> Vec<Key> {
        self.state.read().index.get(index).into_iter().flatten().map(|key| Key::clone(key)).collect()
    }

    pub fn count(&self, index: &T::Index) -> usize {
        self.state.read().index.get(index).map_or(0, BTreeSet::len)
    }

    pub fn has(&self, index: &T::Index) -> bool {
        self.state.read().index.contains_key(index)
    }

    /// What `pick` makes of each index value that is in use.
    pub fn indexed<U>(&self, pick: impl Fn(&T::Index) -> Option<U>) -> Vec<U> {
        self.state.read().index.keys().filter_map(pick).collect()
    }

    /// Until a store has synced, an object that it lacks is unknown rather than absent.
    pub fn is_synced(&self) -> bool {
        *self.synced.borrow()
    }

    pub async fn synced(&self) {
        // The sender is ours, so the channel cannot close.
        let _ = self.synced.subscribe().wait_for(|synced| *synced).await;
    }

    /// How many lists have begun. Only a list can take the store back to an earlier state.
    pub fn lists(&self) -> u64 {
        self.state.read().round
    }

    /// Why the watch is not running, while it isn't.
    pub fn failure(&self) -> Option<String> {
        self.state.read().failure.clone()
    }

    /// Why an object that exists is not in the store. It must not be taken for deleted.
    pub fn unreadable(&self, key: &Key) -> Option<String> {
        self.state.read().unreadable.get(key).map(|(why, _)| why.clone())
    }

    pub fn has_unreadable(&self) -> bool {
        !self.state.read().unreadable.is_empty()
    }

    /// Synced, and following changes.
    pub fn is_current(&self) -> bool {
        self.is_synced() && self.state.read().failure.is_none()
    }

    /// Ends the pause of a watch that has failed.
    pub fn retry_now(&self) {
        self.retry.notify_waiters();
    }

    /// Takes in the answer to a request, so that the next reconcile sees our own write before the watch does.
    pub fn record(&self, object: Value) {
        self.put(Key::of(&object), revision(object.resource_version()), Source::Answer, || T::decode(object));
    }

    /// As [`Self::record`], for an answer that is not a JSON tree. `decode` is called only if it is news.
    pub fn record_with(&self, key: Key, resource_version: &str, decode: impl FnOnce() -> anyhow::Result<T>) {
        self.put(key, revision(resource_version), Source::Answer, decode);
    }

    /// Notes that the watch has seen this revision. False if the store has it, or a later one, already.
    pub(crate) fn wants(&self, key: &Key, revision: u64, sum: u64) -> bool {
        let mut state = self.state.write();
        let round = state.round;
        let Some(entry) = state.entries.get_mut(key) else { return true };
        entry.round = round;
        if revision != 0 && entry.revision == revision {
            entry.ahead = false;
            return *entry.sum.get_or_insert(sum) != sum;
        }
        !(entry.ahead && entry.revision > revision)
    }

    /// An object that cannot be decoded keeps its last good state, so that it does not look deleted.
    pub(crate) fn put(&self, key: Key, revision: u64, source: Source, decode: impl FnOnce() -> anyhow::Result<T>) {
        let (ahead, sum) = match source {
            Source::Answer => (true, None),
            Source::Watch(sum) => (false, Some(sum)),
        };
        // An answer may have come since the watch asked. Unless that is confirmed, the end of a list removes it.
        let confirm = |key: &Key| sum.into_iter().for_each(|sum| _ = self.wants(key, revision, sum));
        let is_superseded = self.state.read().supersedes(&key, revision, ahead);
        if is_superseded {
            return confirm(&key);
        }
        let value = match decode() {
            Ok(value) => Arc::new(value),
            Err(error) => {
                let kind = std::any::type_name::<T>().rsplit("::").next();
                tracing::warn!(kind, %key, %error, "passing over an object that cannot be decoded");
                let mut state = self.state.write();
                let round = state.round;
                if !state.entries.contains_key(&key) {
                    state.unreadable.insert(key, (error.to_string(), round));
                }
                return;
            }
        };
        let mut state = self.state.write();
        state.unreadable.remove(&key);
        if state.supersedes(&key, revision, ahead) {
            drop(state);
            return confirm(&key);
        }
        let (key, round) = (state.shared(key), state.round);
        let entry = Box::new(Entry { value: value.clone(), revision, ahead, sum, round });
        let old = state.entries.insert(key.clone(), entry).map(|entry| entry.value);
        state.reindex(&key, old.as_deref(), Some(&value));
        drop(state);
        let replay = !self.is_synced();
        (self.handler)(Change { key: &key, old: old.as_deref(), new: Some(&value), replay, revision });
    }

    pub(crate) fn remove(&self, key: &Key, revision: u64) {
        let mut state = self.state.write();
        state.position = revision;
        state.unreadable.remove(key);
        if state.entries.get(key).is_some_and(|entry| entry.ahead && entry.revision > revision) {
            return;
        }
        let Some((key, old)) = state.entries.remove_entry(key).map(|(key, entry)| (key, entry.value)) else { return };
        state.reindex(&key, Some(&old), None);
        drop(state);
        (self.handler)(Change { key: &key, old: Some(&old), new: None, replay: false, revision: 0 });
    }

    pub(crate) fn advance(&self, revision: u64) {
        self.state.write().position = revision;
    }

    /// A list has the last word on all that came before it, even if a restore has set revisions back.
    pub(crate) fn begin_list(&self) {
        let mut state = self.state.write();
        state.round += 1;
        state.position = 0;
        state.entries.values_mut().for_each(|entry| entry.ahead = false);
    }

    /// Reports as deleted what the list did not hold.
    pub(crate) fn end_list(&self, revision: u64) {
        let mut state = self.state.write();
        state.position = revision;
        let round = state.round;
        state.unreadable.retain(|_, (_, listed)| *listed == round);
        let unseen = state.entries.iter().filter(|(_, entry)| entry.round != state.round || entry.ahead);
        let unseen: Vec<Arc<Key>> = unseen.map(|(key, _)| key.clone()).collect();
        drop(state);
        for key in unseen {
            self.remove(&key, revision);
        }
        self.synced.send_replace(true);
    }

    /// Whether that is news.
    pub(crate) fn set_failure(&self, failure: Option<String>) -> bool {
        std::mem::replace(&mut self.state.write().failure, failure.clone()) != failure
    }
}

impl<T: Stored> State<T> {
    /// Whether the store has seen this revision of the object, or what came after it.
    fn supersedes(&self, key: &Key, revision: u64, ahead: bool) -> bool {
        let held = self.entries.get(key);
        held.is_some_and(|held| (ahead || held.ahead) && held.revision >= revision)
            || (ahead && revision <= self.position)
    }

    /// The one copy of a key that the entries and the index point to.
    fn shared(&self, key: Key) -> Arc<Key> {
        self.entries.get_key_value(&key).map_or_else(|| Arc::new(key), |(held, _)| held.clone())
    }

    fn reindex(&mut self, key: &Arc<Key>, old: Option<&T>, new: Option<&T>) {
        let [old, new] = [old, new].map(|value| value.map(T::indexes).unwrap_or_default());
        if old == new {
            return;
        }
        for index in old {
            if self.index.get_mut(&index).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.index.remove(&index);
            }
        }
        for index in new {
            self.index.entry(index).or_default().insert(key.clone());
        }
    }
}

#[cfg(test)]
mod tests;
