//! One term as the leader: the watches, the queue, and the reconcile of a Karmada.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::operator::{CLASS, DISABLE_CASCADING_DELETION, FINALIZER, Karmada, KarmadaStatus};
use flotilla_api::resources::KARMADA;
use flotilla_runtime::{ApiError, Client, Event, Key, Priority, Queue, Recorder, Selection, Store, Stored, Task};
use flotilla_runtime::{clock, watch};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::convert::{self, Conversion};
use super::hosts::Host;
use super::metrics::Meters;
use super::status::{self, Outcome};
use super::{Options, secrets, teardown};
use crate::{Installation, Refusal, Report, shape};

const WORKERS: usize = 8;
/// The Secrets that a Karmada refers to are not watched, and so are read this often.
const SECRET_PERIOD: Duration = Duration::from_secs(60);
/// Lets a burst of changes on the host, such as our own writes, cost one reconcile.
const SETTLE: Duration = Duration::from_millis(200);
const REMOVAL_PERIOD: Duration = Duration::from_secs(1);

struct Cached(Karmada);

impl Stored for Cached {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(serde_json::from_value(object)?))
    }
}

pub(super) struct Operator {
    client: Client,
    options: Options,
    meters: Arc<Meters>,
    karmadas: Arc<Store<Cached>>,
    queue: Arc<Queue<Key>>,
    events: Recorder,
    /// Each Karmada's watches on its host, and the fingerprint of the connection that they use.
    watches: Mutex<BTreeMap<Key, (String, Vec<Task>)>>,
}

impl Operator {
    /// Reconciles until the future is dropped.
    pub async fn run(client: Client, options: Options, meters: Arc<Meters>) {
        let queue = Queue::new("karmadas");
        let changed = queue.clone();
        let karmadas = Store::<Cached>::new(move |change| {
            // Our own status is no news, and a reconcile for it would defeat the backoff after a failure.
            let is_news = change.old.zip(change.new).is_none_or(|(Cached(old), Cached(new))| {
                old.status == new.status || old.metadata.generation != new.metadata.generation
            });
            if is_news || change.new.is_some_and(|new| new.0.status.conditions.is_empty()) {
                changed.add(change.key.clone(), Priority::of_change(change.replay));
            }
        });
        let _watch = watch(client.api(&KARMADA, &options.watch_namespace), Selection::all(), karmadas.clone());
        karmadas.synced().await;
        let events = Recorder::start(client.clone());
        let operator = Arc::new(Self {
            client,
            options,
            meters,
            karmadas,
            queue: queue.clone(),
            events,
            watches: Mutex::default(),
        });
        let _workers = queue.run(WORKERS, move |key, _| {
            let operator = operator.clone();
            async move {
                let result = operator.reconcile(&key).await;
                operator.meters.count_reconcile(result.is_ok());
                result
            }
        });
        std::future::pending().await
    }

    async fn reconcile(&self, key: &Key) -> Result<()> {
        let found = self.karmadas.get(key).map(|cached| cached.0.clone());
        let Some(mut karmada) = found.filter(|found| found.metadata.label(CLASS).unwrap_or("") == self.options.class)
        else {
            self.watches.lock().remove(key);
            self.meters.show(key, None);
            return Ok(());
        };
        let attempt = if karmada.metadata.is_terminating() {
            self.remove(key, &karmada).await
        } else if karmada.spec.suspend {
            self.watches.lock().remove(key);
            Ok(Some(Outcome::Suspended))
        } else {
            self.install(key, &mut karmada).await.map(|report| Some(Outcome::Stepped(report.into())))
        };
        let (outcome, result) = match attempt {
            Ok(None) => return Ok(()),
            Ok(Some(outcome)) => (outcome, Ok(())),
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => return Err(error),
            Err(error) => (Outcome::Failed(format!("{error:#}")), Err(error)),
        };
        let next = status::next(&karmada, &outcome, &self.options, clock::now());
        let events = status::events(&karmada, &next, &outcome);
        self.write_status(&mut karmada, next).await?;
        self.meters.show(key, Some(&karmada.status));
        events.iter().for_each(|event| self.record(&karmada, event));
        result
    }

    async fn install(&self, key: &Key, karmada: &mut Karmada) -> Result<Report> {
        let Conversion { mut installation, mut problems, unset, .. } = convert::convert(karmada, &self.options);
        let all = self.karmadas.all();
        problems.extend(convert::rivalry(karmada, all.iter().map(|cached| &cached.0)));
        if !problems.is_empty() {
            return Err(Refusal(problems).into());
        }
        let has_secrets = secrets::fill(&self.client, karmada, &mut installation).await?;
        let problems = crate::problems(&installation);
        if !problems.is_empty() {
            return Err(Refusal(problems).into());
        }
        let host = Host::of(&self.client, karmada, &installation).await?;
        self.watch_host(key, &host, &installation).await.context("cannot use the host cluster")?;
        self.hold(karmada, &host).await?;
        let stored = crate::load(&host.client, &installation.namespace, &installation.name).await?;
        shape::fit(&host.client, &mut installation, unset, stored.as_ref()).await?;

        let report = crate::step(&host.client, &installation).await?;
        if host.is_remote() && report.is_ready() {
            secrets::copy(&host.client, &self.client, &installation, &report.admin_secret).await?;
        }
        let period = if has_secrets || host.is_remote() { SECRET_PERIOD } else { Duration::MAX };
        self.queue.add_after(key.clone(), Priority::Replay, report.retry_after.min(period));
        Ok(report)
    }

    /// `None` once there is nothing left to report on.
    async fn remove(&self, key: &Key, karmada: &Karmada) -> Result<Option<Outcome>> {
        self.watches.lock().remove(key);
        let removal = teardown::step(&self.client, karmada).await?;
        if let Some(waiting) = removal.waiting {
            self.queue.add_after(key.clone(), Priority::Fresh, REMOVAL_PERIOD);
            return Ok(Some(Outcome::Removing(waiting)));
        }
        removal.kept.iter().for_each(|kept| self.record(karmada, &Event::normal("Kept", kept)));
        Ok(None)
    }

    async fn watch_host(&self, key: &Key, host: &Host, installation: &Installation) -> Result<()> {
        if self.watches.lock().get(key).is_some_and(|(fingerprint, _)| *fingerprint == host.fingerprint) {
            return Ok(());
        }
        let (queue, own) = (self.queue.clone(), key.clone());
        let tasks = host.watch(installation, move || queue.add_after(own.clone(), Priority::Fresh, SETTLE)).await?;
        self.watches.lock().insert(key.clone(), (host.fingerprint.clone(), tasks));
        Ok(())
    }

    /// Records what a teardown needs, before there is anything to tear down.
    async fn hold(&self, karmada: &mut Karmada, host: &Host) -> Result<()> {
        let mut meta = karmada.metadata.clone();
        meta.add_finalizer(FINALIZER);
        meta.labels.entry(DISABLE_CASCADING_DELETION.into()).or_insert_with(|| "false".into());
        if meta != karmada.metadata {
            let patch = json!({"metadata": {
                "resourceVersion": meta.resource_version, "finalizers": meta.finalizers, "labels": meta.labels,
            }});
            let written = self.client.api(&KARMADA, &meta.namespace).merge_patch(&meta.name, &patch).await?;
            self.take_in(karmada, written)?;
        }
        let next = KarmadaStatus { host: host.address.clone(), ..karmada.status.clone() };
        self.write_status(karmada, next).await
    }

    async fn write_status(&self, karmada: &mut Karmada, status: KarmadaStatus) -> Result<()> {
        if status == karmada.status {
            return Ok(());
        }
        let object = json!({"metadata": karmada.metadata, "status": status});
        let written = self.client.api(&KARMADA, &karmada.metadata.namespace).replace_status(&object).await?;
        self.take_in(karmada, written)
    }

    fn take_in(&self, karmada: &mut Karmada, written: Value) -> Result<()> {
        *karmada = serde_json::from_value(written.clone())?;
        self.karmadas.record(written);
        Ok(())
    }

    fn record(&self, karmada: &Karmada, event: &Event) {
        let meta = &karmada.metadata;
        tracing::info!(karmada = %Key::new(&meta.namespace, &meta.name), reason = event.reason, "{}", event.message);
        self.events
            .record(&json!({"apiVersion": KARMADA.api_version(), "kind": KARMADA.kind, "metadata": meta}), event);
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.meters.forget_all();
    }
}
