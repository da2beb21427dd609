//! The keys under one prefix of an etcd, and reading them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::archive::Entry;
use super::etcd::{Connection, Lease, Number, Page, Pair, Range, Stream};
use crate::components::EtcdAccess;
use crate::encryption::UNFINISHED;
use crate::external_etcd::{Address, Target, canonical_prefix};
use crate::pki::given;

/// The directory of the one key that marks a store as half loaded. It sorts before every key of an API server's.
pub const LOADING: &str = "!restore";

const PAGE_KEYS: i64 = 100;
const CONNECT_PATIENCE: Duration = Duration::from_secs(15);

pub struct Store {
    pub(super) etcd: Connection,
    /// It ends with a slash.
    prefix: String,
}

impl Store {
    /// Connects as the API server does, with its files.
    pub async fn of(access: &EtcdAccess) -> Result<Self> {
        let read = |path: &String| if path.is_empty() { Ok(String::new()) } else { given::read(path.as_ref()) };
        let (authority, certificate) = (&read(&access.tls.authority)?, &read(&access.tls.certificate)?);
        let key = &read(&access.tls.key)?;
        Self::connect(&Target { servers: &access.servers, prefix: &access.prefix, authority, certificate, key }).await
    }

    pub async fn connect(target: &Target<'_>) -> Result<Self> {
        Self::connect_by(target, async |_, address| {
            let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
            stream.set_nodelay(true)?;
            Ok(stream)
        })
        .await
    }

    /// Takes the first server that answers for a quorum. `dial` is given each one's index and address.
    pub async fn connect_by<S: Stream>(
        target: &Target<'_>,
        dial: impl AsyncFn(usize, &Address) -> Result<S>,
    ) -> Result<Self> {
        let (tls, mut failures) = (target.tls()?, Vec::new());
        let prefix = format!("{}/", canonical_prefix(target.prefix).trim_end_matches('/'));
        for (index, url) in target.servers.iter().enumerate() {
            let address = Address::parse(url)?;
            let attempt = async {
                let etcd = Connection::over(dial(index, &address).await?, &address, tls.clone()).await?;
                let store = Self { etcd, prefix: prefix.clone() };
                store.is_half_loaded().await.map(|_| store)
            };
            match timeout(CONNECT_PATIENCE, attempt).await {
                Ok(Ok(store)) => return Ok(store),
                Ok(Err(error)) => failures.push(format!("{url}: {error:#}")),
                Err(_) => failures.push(format!("{url}: no answer in {} s", CONNECT_PATIENCE.as_secs())),
            }
        }
        bail!("no etcd server answers ({})", failures.join("; "))
    }

    /// Shows every key as it is at one revision.
    pub(super) async fn dump(&self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut leases = BTreeMap::new();
        self.scan("", async |pair| {
            ensure!(!pair.key.starts_with(LOADING.as_bytes()), UNFINISHED);
            if pair.lease != 0 && !leases.contains_key(&pair.lease) {
                let lease: Lease = self.etcd.call("Lease/LeaseTimeToLive", &Number { value: pair.lease }).await?;
                // One that has ended meanwhile must not pass for none.
                leases.insert(pair.lease, lease.seconds.max(1));
            }
            let seconds_left = leases.get(&pair.lease).copied().unwrap_or_default();
            visit(Entry { key: pair.key, value: pair.value, revision: pair.changed, seconds_left })
        })
        .await
    }

    /// The keys in `directory`, which is empty for all, at one revision and without the prefix.
    pub(super) async fn scan(&self, directory: &str, mut visit: impl AsyncFnMut(Pair) -> Result<()>) -> Result<()> {
        let mut range = Range { limit: PAGE_KEYS, ..self.range(directory) };
        loop {
            let page: Page = self.etcd.call("KV/Range", &range).await.context("cannot read etcd's keys")?;
            if range.revision == 0 {
                range.revision = page.stamp.revision;
            }
            let next = page.pairs.last().filter(|_| page.more).map(|last| [&last.key[..], &[0]].concat());
            for mut pair in page.pairs {
                pair.key = pair.key.strip_prefix(self.prefix.as_bytes()).context("etcd sent a stray key")?.into();
                visit(pair).await?;
            }
            let Some(next) = next else { return Ok(()) };
            range.key = next;
        }
    }

    pub(super) async fn is_half_loaded(&self) -> Result<bool> {
        let page: Page = self.etcd.call("KV/Range", &Range { limit: 1, ..self.range(LOADING) }).await?;
        Ok(!page.pairs.is_empty())
    }

    pub(super) fn range(&self, directory: &str) -> Range {
        let whole = format!("{}{directory}", self.prefix);
        let [key, end] = ['/', '0'].map(|last| format!("{}{last}", whole.trim_end_matches('/')).into());
        Range { key, end, ..Range::default() }
    }

    pub(super) fn key(&self, relative: &[u8]) -> Vec<u8> {
        [self.prefix.as_bytes(), relative].concat()
    }
}
