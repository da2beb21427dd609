//! Replacing the keys of a store, which no API server may be using.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use flotilla_api::resources::{POLICY, ROLLOUT_ACTION};

use super::archive::Entry;
use super::etcd::{Done, Lease, Number, Operation, Put, Range, Transaction};
use super::store::{LOADING, Store};

/// etcd's default limits are 128 operations and 1.5 MiB.
const BATCH_KEYS: usize = 100;
const BATCH_BYTES: usize = 512 << 10;

impl Store {
    /// Fails if etcd takes no writes, as when it is full. No key changes.
    pub async fn check_writable(&self) -> Result<()> {
        self.grant(1).await.map(drop)
    }

    /// Makes the store hold exactly `entries`, and reads them back. It is marked as half loaded until then.
    ///
    /// With `is_own`, nobody else uses this etcd, so its history is dropped to make room.
    pub async fn load(&self, entries: &[Entry], is_own: bool) -> Result<()> {
        let mark = self.key(format!("{LOADING}/unfinished").as_bytes());
        let rest = Range { key: [&mark[..], &[0]].concat(), ..self.range("") };
        let cleared = self.commit(vec![put(mark, Vec::new(), 0), Operation { put: None, delete: Some(rest) }]).await?;
        if is_own {
            self.etcd.call::<Done>("KV/Compact", &Number { value: cleared.stamp.revision }).await?;
        }
        let mut leases = BTreeMap::new();
        for batch in batches(entries) {
            let mut operations = Vec::new();
            for Entry { key, value, seconds_left, .. } in batch {
                if *seconds_left > 0 && !leases.contains_key(seconds_left) {
                    leases.insert(*seconds_left, self.grant(*seconds_left).await?);
                }
                operations.push(put(self.key(key), value.clone(), leases.get(seconds_left).copied().unwrap_or(0)));
            }
            self.commit(operations).await?;
        }
        self.compare(entries).await?;
        self.commit(vec![Operation { put: None, delete: Some(self.range(LOADING)) }]).await.map(drop)
    }

    /// Keys with a lease are left out, since they may have expired.
    async fn compare(&self, entries: &[Entry]) -> Result<()> {
        const MEDDLED: &str = "etcd's keys changed while they were loaded; stop every API server that uses them";
        let lasting = entries.iter().filter(|entry| entry.seconds_left <= 0);
        let mut expected: BTreeMap<_, _> = lasting.map(|entry| (&entry.key[..], &entry.value)).collect();
        self.scan("", async |pair| {
            let is_exempt = pair.lease != 0 || pair.key.starts_with(LOADING.as_bytes());
            ensure!(is_exempt || expected.remove(&pair.key[..]) == Some(&pair.value), MEDDLED);
            Ok(())
        })
        .await?;
        ensure!(expected.is_empty(), MEDDLED);
        Ok(())
    }

    async fn grant(&self, seconds: i64) -> Result<i64> {
        Ok(self.etcd.call::<Lease>("Lease/LeaseGrant", &Number { value: seconds }).await?.id)
    }

    async fn commit(&self, operations: Vec<Operation>) -> Result<Done> {
        self.etcd.call("KV/Txn", &Transaction { operations }).await.context("cannot write to etcd")
    }
}

fn put(key: Vec<u8>, value: Vec<u8>, lease: i64) -> Operation {
    Operation { put: Some(Put { key, value, lease }), delete: None }
}

/// The entries in the order of their last changes, as transactions.
///
/// The keys of one transaction share a revision. A lazy policy goes by whether its revision is later than a template's,
/// and a rollout's actions are taken in the order of theirs, so those get transactions of their own.
pub(super) fn batches(entries: &[Entry]) -> Vec<Vec<&Entry>> {
    let groups = [&POLICY, &ROLLOUT_ACTION].map(|kind| format!("{}/", kind.group));
    let is_alone = |entry: &Entry| groups.iter().any(|group| entry.key.starts_with(group.as_bytes()));
    let mut sorted = Vec::from_iter(entries);
    sorted.sort_by_key(|entry| entry.revision);
    let (mut all, mut bytes) = (Vec::<Vec<&Entry>>::new(), 0);
    for entry in sorted {
        let size = entry.key.len() + entry.value.len();
        bytes += size;
        match all.last_mut() {
            Some(open) if open.len() < BATCH_KEYS && bytes <= BATCH_BYTES && !is_alone(open[0]) && !is_alone(entry) => {
                open.push(entry);
            }
            _ => {
                all.push(vec![entry]);
                bytes = size;
            }
        }
    }
    all
}
