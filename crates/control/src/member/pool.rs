//! The members that are connected, by name.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use flotilla_api::names;
use flotilla_runtime::{Change, Priority, Store};
use parking_lot::RwLock;

use super::connection::Member;
use crate::cache::{CachedWork, WorkIndex};

#[derive(Default)]
pub struct Members {
    connected: RwLock<BTreeMap<String, Arc<Member>>>,
    closed: AtomicBool,
}

impl Members {
    pub fn get(&self, name: &str) -> Option<Arc<Member>> {
        self.connected.read().get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Member>> {
        self.connected.read().values().cloned().collect()
    }

    /// Queues a Work for its member, unless only its status has changed.
    pub fn on_work(&self, change: &Change<CachedWork>) {
        let member = names::cluster_of(&change.key.namespace).and_then(|cluster| self.get(cluster));
        let edited = change.old.map(|old| &old.intent) != change.new.map(|new| &new.intent);
        if let (Some(member), Some(work)) = (member, change.both().last())
            && (edited || !work.reported)
        {
            member.dispatch(work, Priority::Fresh);
        }
    }

    /// Queues the Works that hold a kind, by its group and name, whose interpretation has changed.
    pub fn reinterpret(&self, works: &Store<CachedWork>, is_affected: &dyn Fn(&str, &str) -> bool) {
        let held = works.indexed(|index| match index {
            WorkIndex::Holds(_, kind) if is_affected(kind.group(), &kind.kind) => Some(index.clone()),
            _ => None,
        });
        for work in held.iter().flat_map(|index| works.find(index)) {
            let member = names::cluster_of(&work.key.namespace).and_then(|cluster| self.get(cluster));
            member.into_iter().for_each(|member| member.dispatch(&work, Priority::Replay));
        }
    }

    /// Has each go over all its Works.
    pub fn catch_up(&self) {
        self.all().iter().for_each(Member::catch_up);
    }

    /// Takes the place of an earlier connection of that name.
    pub fn insert(&self, member: Arc<Member>) {
        self.remove(&member.name);
        self.connected.write().insert(member.name.clone(), member.clone());
        // Works that changed before the member was listed here were not dispatched to it.
        member.catch_up();
        if self.closed.load(Ordering::SeqCst) {
            self.close();
        }
    }

    pub fn remove(&self, name: &str) {
        let removed = self.connected.write().remove(name);
        removed.into_iter().for_each(|member| member.stop());
    }

    /// Stops every member, and any that a pass which is still running adds.
    pub fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        let all = std::mem::take(&mut *self.connected.write());
        all.values().for_each(|member| member.stop());
    }

    /// How many Works wait for a worker.
    pub fn depth(&self) -> usize {
        self.connected.read().values().map(|member| member.depth()).sum()
    }
}
