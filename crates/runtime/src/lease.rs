//! Leader election on a Lease, written only with the resourceVersion that was read.

use std::time::Duration;

use flotilla_object::ObjectExt;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{Api, ApiError, Client, builtin};

/// How long others wait after the last renewal that they saw.
const DURATION: Duration = Duration::from_secs(15);
/// How long the holder goes on writing after it began its last good renewal. The rest of
/// [`DURATION`] is for writes that are on their way.
const VALIDITY: Duration = Duration::from_secs(10);
/// How long after that a term waits, writing nothing, for a renewal to succeed.
const LATENESS: Duration = Duration::from_secs(20);
const PERIOD: Duration = Duration::from_secs(2);
const HOLDER: &[&str] = &["spec", "holderIdentity"];
const RENEWED: &[&str] = &["spec", "renewTime"];

/// Open while the lease is certainly ours. A process that was frozen finds it shut before its next write.
#[derive(Clone)]
pub struct Fence(watch::Sender<Instant>);

impl Fence {
    pub fn is_open(&self) -> bool {
        Instant::now() < self.shuts_at()
    }

    /// Waits for a late renewal. If another has led meanwhile, none comes.
    pub(crate) async fn opened(&self) {
        // The sender is ours, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|shuts_at| Instant::now() < *shuts_at).await;
    }

    fn shuts_at(&self) -> Instant {
        *self.0.borrow()
    }
}

pub struct Lease {
    api: Api,
    name: String,
    identity: String,
    /// Another holder's last renewal, and when we first saw it. Their clock is never compared with ours.
    seen: Option<(String, Instant)>,
    /// The `renewTime` of our last write that was confirmed.
    renewed: String,
    /// Between two looks at a lease that is another's.
    poll: Duration,
    on_standby: Box<dyn Fn() + Send + Sync>,
}

impl Lease {
    /// No two live processes may share an identity: a holder's successor takes its lease without waiting.
    pub fn new(client: &Client, namespace: &str, name: &str, identity: &str) -> Self {
        let api = client.with_deadline(VALIDITY / 2).api(&builtin::LEASE, namespace);
        Self {
            api,
            name: name.into(),
            identity: identity.into(),
            seen: None,
            renewed: String::new(),
            poll: PERIOD,
            on_standby: Box::new(|| ()),
        }
    }

    /// Calls `tell` whenever the lease is found to be another's.
    pub fn on_standby(self, tell: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_standby: Box::new(tell), ..self }
    }

    /// Looks this often at a lease that is another's, and so takes it that soon after its release.
    pub fn polled_every(self, poll: Duration) -> Self {
        Self { poll, ..self }
    }

    /// Runs `term` whenever the lease is ours and stops it when it is lost, until `shutdown`; then releases it.
    pub async fn lead<F: Future<Output = ()>>(
        mut self,
        shutdown: &CancellationToken,
        leading: &Gauge,
        mut term: impl FnMut(Fence) -> F,
    ) {
        let identity = self.identity.clone();
        let campaign = async {
            loop {
                let fence = self.acquire().await;
                tracing::info!(identity, "leading");
                leading.set(1);
                tokio::select! {
                    () = self.hold(&fence) => tracing::warn!(identity, "lost the lease; reconcilers stopped"),
                    () = term(fence.clone()) => {}
                }
                leading.set(0);
            }
        };
        shutdown.run_until_cancelled(campaign).await;
        if let Err(error) = self.release().await {
            tracing::warn!(%error, "cannot release the lease; another replica takes over when it runs out");
        }
    }

    /// Waits until the lease is ours.
    pub async fn acquire(&mut self) -> Fence {
        loop {
            let started = Instant::now();
            match self.claim().await {
                Ok(true) => return Fence(watch::Sender::new(started + VALIDITY)),
                Ok(false) => {
                    (self.on_standby)();
                    sleep(self.poll).await;
                }
                Err(error) => {
                    tracing::warn!(lease = self.name, %error, "cannot campaign for the lease");
                    sleep(PERIOD).await;
                }
            }
        }
    }

    /// Renews the lease, and returns once it is lost.
    ///
    /// A renewal that is only late keeps the term, since a new one would add a reload of every cache to the overload
    /// that delayed it. One that cannot reach the server ends the term. The server may come back restored, even with our
    /// last renewal, and caches that are listed anew one by one would then write over what shows the restore.
    pub async fn hold(&mut self, fence: &Fence) {
        let mut valid_until = fence.shuts_at();
        loop {
            sleep(PERIOD).await;
            let started = Instant::now();
            let renewed = tokio::select! {
                biased;
                () = sleep_until(valid_until + LATENESS) => Ok(false),
                renewed = self.renew() => renewed,
            };
            match renewed {
                Ok(true) => {
                    valid_until = started + VALIDITY;
                    fence.0.send_replace(valid_until);
                }
                Ok(false) => break,
                Err(error) => {
                    tracing::warn!(lease = self.name, %error, "cannot renew the lease");
                    if matches!(error, ApiError::Unreachable { .. }) {
                        break;
                    }
                }
            }
        }
        fence.0.send_replace(Instant::now());
    }

    /// Lets another replica take over at once.
    pub async fn release(&self) -> Result<(), ApiError> {
        let held = self.api.get::<Value>(&self.name).await?;
        if let Some(mut lease) = held.filter(|lease| lease.str_at(HOLDER) == self.identity) {
            lease.set_at(HOLDER, "");
            self.api.replace::<Value>(&lease).await?;
        }
        Ok(())
    }

    /// False unless the lease still names us, and so has been nobody else's.
    async fn renew(&mut self) -> Result<bool, ApiError> {
        let held = self.api.get::<Value>(&self.name).await?;
        let Some(mut lease) = held.filter(|lease| lease.str_at(HOLDER) == self.identity) else { return Ok(false) };
        // Times of one format sort as text. A new term starts from what is stored, and remembers nothing.
        if lease.str_at(RENEWED) < self.renewed.as_str() {
            tracing::warn!(lease = self.name, "our last renewal is gone, so etcd has been restored; starting afresh");
            return Ok(false);
        }
        lease.set_at(RENEWED, format!("{:.6}", jiff::Timestamp::now()));
        self.renewed = self.api.replace::<Value>(&lease).await?.str_at(RENEWED).into();
        Ok(true)
    }

    async fn claim(&mut self) -> Result<bool, ApiError> {
        let found = self.api.get::<Value>(&self.name).await?;
        let mut lease = found.clone().unwrap_or_else(|| json!({"metadata": {"name": self.name}}));
        let now = format!("{:.6}", jiff::Timestamp::now());
        if lease.str_at(HOLDER) != self.identity {
            if !lease.str_at(HOLDER).is_empty() && !self.has_lapsed(&lease) {
                return Ok(false);
            }
            let transitions = lease.int_at(&["spec", "leaseTransitions"]).map_or(0, |count| count + 1);
            lease.set_at(&["spec", "leaseTransitions"], transitions);
            lease.set_at(&["spec", "acquireTime"], now.as_str());
            lease.set_at(HOLDER, self.identity.as_str());
        }
        lease.set_at(RENEWED, now);
        lease.set_at(&["spec", "leaseDurationSeconds"], DURATION.as_secs());
        let stored: Value =
            if found.is_some() { self.api.replace(&lease).await? } else { self.api.create(&lease).await? };
        self.renewed = stored.str_at(RENEWED).into();
        Ok(true)
    }

    fn has_lapsed(&mut self, lease: &Value) -> bool {
        let stated = lease.int_at(&["spec", "leaseDurationSeconds"]).and_then(|seconds| seconds.try_into().ok());
        match &self.seen {
            Some((version, since)) if version == lease.resource_version() => {
                since.elapsed() > stated.map_or(DURATION, Duration::from_secs)
            }
            _ => {
                self.seen = Some((lease.resource_version().to_owned(), Instant::now()));
                false
            }
        }
    }
}

#[cfg(test)]
mod tests;
