//! What a watch needs of its store. Behind this trait the watch is compiled once, and not once for each kind.

use flotilla_object::ApiResource;
use tokio::sync::Notify;

use crate::{Key, Store, Stored, store::Source};

/// All but the first three are the [`Store`]'s own methods.
pub(super) trait Sink: Send + Sync {
    fn holds(&self, key: &Key) -> bool;
    fn take(&self, key: Key, revision: u64, sum: u64, resource: &ApiResource, json: &str);
    fn retry(&self) -> &Notify;
    fn is_synced(&self) -> bool;
    fn set_failure(&self, failure: Option<String>) -> bool;
    fn wants(&self, key: &Key, revision: u64, sum: u64) -> bool;
    fn remove(&self, key: &Key, revision: u64);
    fn advance(&self, revision: u64);
    fn begin_list(&self);
    fn end_list(&self, revision: u64);
}

impl<T: Stored> Sink for Store<T> {
    fn holds(&self, key: &Key) -> bool {
        self.get(key).is_some()
    }

    fn take(&self, key: Key, revision: u64, sum: u64, resource: &ApiResource, json: &str) {
        self.put(key, revision, Source::Watch(sum), || T::read(resource, json));
    }

    fn retry(&self) -> &Notify {
        &self.retry
    }

    fn is_synced(&self) -> bool {
        self.is_synced()
    }

    fn set_failure(&self, failure: Option<String>) -> bool {
        self.set_failure(failure)
    }

    fn wants(&self, key: &Key, revision: u64, sum: u64) -> bool {
        self.wants(key, revision, sum)
    }

    fn remove(&self, key: &Key, revision: u64) {
        self.remove(key, revision);
    }

    fn advance(&self, revision: u64) {
        self.advance(revision);
    }

    fn begin_list(&self) {
        self.begin_list();
    }

    fn end_list(&self, revision: u64) {
        self.end_list(revision);
    }
}
