//! Restoring a control plane in pods: over itself, into another installation, or where there is none.
//!
//! ```text
//! start etcd if need be -> look -> ask -> save what is there -> withhold the key -> stop -> load -> release the key -> run
//! ```
//!
//! Without its key a reconcile refuses, so neither `init` nor the operator starts an API server on half the data.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_install::backup::{Backup, Consent, Header, Kind, identity};
use flotilla_install::encryption::{KEY_FILE, WITHHELD};
use flotilla_install::pki::Bundle;
use flotilla_install::progress::{Progress, Step};
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{DEPLOYMENT, POD};
use flotilla_runtime::{Client, ServerVersion, wait};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::reach::{Reach, is_member};
use super::{header, keys, record_of, with_image};
use crate::names::PART_LABEL;
use crate::objects::Objects;
use crate::preflight::{self, Options};
use crate::vault::Vault;
use crate::{Installation, Part, Report, Stage, Stored, check, names};

const SERVERS: [Part; 3] = [Part::ApiServer, Part::Flotilla, Part::Controllers];
const PLANE: &str = "plane/";
const STOP_PATIENCE: Duration = Duration::from_secs(120);

pub struct Restore<'a> {
    pub client: &'a Client,
    pub backup: &'a Backup,
    pub namespace: &'a str,
    pub name: &'a str,
    /// Takes the place of Flotilla's image.
    pub image: Option<&'a str>,
    pub consent: &'a Consent<'a>,
    pub progress: &'a dyn Progress,
    /// For each stage.
    pub timeout: Duration,
}

/// What the data goes into.
struct Site {
    record: Stored,
    /// The vault's files; the backup's if it has none.
    keys: Bundle,
    is_new: bool,
    /// An earlier restore was cut short.
    is_resumed: bool,
    /// The identity of the control plane that is there.
    installed: Option<String>,
}

/// The installation that the backup was taken of.
pub fn installation_of(header: &Header) -> Result<Installation> {
    Ok(saved_record(header)?.installation)
}

fn saved_record(header: &Header) -> Result<Stored> {
    ensure!(header.kind == Kind::Hosted, "the backup is of a control plane that `up` made, in {}", header.origin);
    record_of(&header.settings).context("cannot use the backup's settings")
}

impl Restore<'_> {
    /// Returns when the restored control plane is ready. One that is installed keeps its settings.
    pub async fn run(&self) -> Result<(Installation, Report)> {
        let site = self.survey().await?;
        let wanted = &site.record.installation;
        let starts_etcd = wanted.local_etcd().is_some() && !self.objects(&site).await?.of(&POD).any(is_member);
        ensure!(
            !(starts_etcd && site.is_resumed),
            "etcd does not run, and may hold only part of an earlier restore; purge the installation, and restore again"
        );
        let prepared = self.prepare(&site, starts_etcd).await;
        if prepared.is_err() && starts_etcd && (site.is_new || site.record.removed) {
            // Back to nothing running. Whatever data there was stays.
            crate::remove(self.client, wanted, false, self.progress, self.timeout).await?;
        }
        let reach = prepared?;
        let replaced = self.replace(&site, &reach).await;
        reach.close().await;
        replaced.map_err(|error| anyhow!("{error:#}\nThe restore has not finished; run it again."))?;
        let report = crate::run(self.client, wanted, self.progress, self.timeout).await;
        let goes_on = |error| anyhow!("{error:#}\nThe data is restored, and {} goes on from here.", wanted.manager);
        Ok((wanted.clone(), report.map_err(goes_on)?))
    }

    /// Changes nothing.
    async fn survey(&self) -> Result<Site> {
        let Self { client, namespace, name, .. } = *self;
        let header = &self.backup.header;
        let (saved, found) = (saved_record(header)?, crate::load(client, namespace, name).await?);
        let is_new = found.is_none();
        let mut record = found.unwrap_or_else(|| {
            let installation = Installation {
                namespace: namespace.into(),
                name: name.into(),
                owner: None,
                ..saved.installation.clone()
            };
            let mut record = Stored { installation, ..Stored::default() };
            record.settled.node_port = saved.settled.node_port;
            record
        });
        record.installation = with_image(&record.installation, self.image);
        check_fit(&saved.installation, &record.installation)?;

        let present = keys(client, &record.installation).await?;
        let is_resumed = present.get(&key_file()).is_some_and(|text| text == WITHHELD);
        let installed = identity(&present);
        if is_new {
            ensure!(
                is_resumed
                    || present.iter().all(|(file, text)| is_reissued(file) || header.keys.get(file) == Some(text)),
                "the Secret {} has the keys of another control plane; save and delete it, or use another namespace",
                names::vault(name)
            );
            let options = Options { stored: None, connect_to_etcd: false };
            preflight::run(Some(client), &record.installation, options).await.conclude(self.progress)?;
        }
        let keys = if installed.is_some() && !is_new { present } else { header.keys.clone() };
        Ok(Site { record, keys, is_new, is_resumed: is_resumed && !is_new, installed })
    }

    /// Gives the way to an etcd whose contents may go.
    async fn prepare(&self, site: &Site, starts_etcd: bool) -> Result<Reach> {
        let wanted = &site.record.installation;
        if site.is_new {
            let (taken, server) = (self.backup.header.taken, self.client.server());
            (self.consent.ask)(&format!(
                "This installs the control plane {} as it was at {taken}, in the namespace {} on {server}. Its \
                 original must not be running anywhere.",
                self.name, self.namespace
            ))?;
            self.objects(site).await?.provide_namespace().await?;
        }
        if starts_etcd {
            self.start_etcd(site).await.map_err(|error| if site.is_new { error } else { give_up(&error) })?;
        }
        let reach = Reach::open(self.client, wanted, self.progress).await?;
        match self.clear(site, &reach).await {
            Ok(()) => Ok(reach),
            Err(error) => {
                reach.close().await;
                Err(error)
            }
        }
    }

    /// Reconciles as far as etcd. Flotilla is not started, so nothing acts on the data that may be there.
    async fn start_etcd(&self, site: &Site) -> Result<()> {
        if site.is_new || site.installed.is_none() {
            self.store_keys(site, &site.keys).await?;
        }
        let relay = UntilEtcd { progress: self.progress, passed: Notify::new() };
        tokio::select! {
            biased;
            () = relay.passed.notified() => Ok(()),
            ran = crate::run(self.client, &site.record.installation, &relay, self.timeout) => ran.map(drop),
        }
    }

    /// Sees that what etcd holds may go, and saves it.
    async fn clear(&self, site: &Site, reach: &Reach) -> Result<()> {
        let Self { consent, progress, .. } = *self;
        let (wanted, is_own) = (&self.backup.header, site.record.installation.local_etcd().is_some());
        let give_up = |error| if is_own { give_up(&error) } else { error };
        // etcd's certificates may have been issued only now.
        let keys = &self.present_keys(site).await?;
        let store = reach.store(keys).await.map_err(give_up)?;
        if !is_own && (site.is_new || site.record.removed) {
            return store.take_over(wanted, consent, progress).await;
        }
        store.check_writable().await.map_err(give_up)?;
        // Also after a restore that was cut short, since the servers may have gone on taking writes.
        if store.occupant().await?.judge(wanted, site.installed.as_deref())? {
            consent.to_replace(&format!("the namespace {} on {}", self.namespace, self.client.server()), wanted)?;
            // The answer may have taken longer than a forwarded port stays open.
            let store = reach.store(keys).await?;
            consent.save(&header(&site.record, keys.clone()).completed_by(wanted), &store, progress).await?;
        }
        Ok(())
    }

    async fn replace(&self, site: &Site, reach: &Reach) -> Result<()> {
        let Backup { header, plane, .. } = self.backup;
        // etcd keeps the certificates that it runs with.
        let mut keys = self.present_keys(site).await?;
        keys.retain(|file, _| !file.starts_with(PLANE));
        keys.extend(header.keys.clone().into_iter().filter(|(file, _)| file.starts_with(PLANE)));
        let mut withheld = keys.clone();
        withheld.insert(key_file(), WITHHELD.into());
        self.store_keys(site, &withheld).await?;

        let step = Step::begin(self.progress, "servers");
        wait::until("the servers to stop", STOP_PATIENCE, || self.stop(site)).await?;
        step.done("stopped");

        let step = Step::begin(self.progress, "data");
        reach.store(&keys).await?.load(plane, site.record.installation.local_etcd().is_some()).await?;
        let mut objects = self.objects(site).await?;
        let mut record = objects.record()?.context("the installation was purged meanwhile")?;
        (record.started, record.settled.encryption_key) = (true, header.encryption_key()?.map(|key| key.name()));
        objects.save(&record.object()).await?;
        objects.save(&vault(&record.installation, &keys)).await?;
        step.done(format!("{} objects restored", plane.len()));
        Ok(())
    }

    /// Fails while anything of the servers is left. A reconcile that was under way may have made one anew.
    async fn stop(&self, site: &Site) -> Result<()> {
        let mut objects = self.objects(site).await?;
        let is_servers = |it: &Value| SERVERS.iter().any(|part| it.label(PART_LABEL) == Some(part.name()));
        let is_deployment = |it: &Value| it.kind() == DEPLOYMENT.kind && is_servers(it);
        objects.delete_where(is_deployment).await?;
        let runs = |pod: &Value| is_servers(pod) && !matches!(pod.str_at(&["status", "phase"]), "Failed" | "Succeeded");
        match objects.all().find(|it| is_deployment(it) || (it.kind() == POD.kind && runs(it))) {
            Some(left) => bail!("the {} {} is still there; if its node is down, delete that", left.kind(), left.name()),
            None => Ok(()),
        }
    }

    /// Writes the vault, and then the record if there is none.
    async fn store_keys(&self, site: &Site, keys: &Bundle) -> Result<()> {
        let mut objects = self.objects(site).await?;
        let wanted = [vault(&site.record.installation, keys), site.record.object()];
        objects.claim(&wanted).await?;
        objects.save(&wanted[0]).await?;
        if objects.record()?.is_none() { objects.save(&wanted[1]).await } else { Ok(()) }
    }

    async fn present_keys(&self, site: &Site) -> Result<Bundle> {
        let present = keys(self.client, &site.record.installation).await?;
        Ok(if identity(&present).is_some() { present } else { site.keys.clone() })
    }

    async fn objects<'a>(&'a self, site: &'a Site) -> Result<Objects<'a>> {
        Objects::read(self.client, &site.record.installation).await
    }
}

/// Whether the servers of `target` can read what those of `saved` have stored.
fn check_fit(saved: &Installation, target: &Installation) -> Result<()> {
    let [from, to] = [saved, target].map(|it| ServerVersion(check::tag(&it.api_server.image).into()));
    ensure!(
        !to.0.starts_with("v1.") || !from.0.starts_with("v1.") || from.minor() <= to.minor(),
        "the backup is of Kubernetes {from}, which the installation's {to} may not read; upgrade that first"
    );
    ensure!(
        saved.has_own_encryption() == target.has_own_encryption(),
        "only one of the backup and the installation has an encryption configuration of your own; make the \
         installation's like the backup's first"
    );
    Ok(())
}

fn give_up(cause: &anyhow::Error) -> anyhow::Error {
    anyhow!("{cause:#}\nIf that cannot be mended, purge the installation and restore again.")
}

fn key_file() -> String {
    format!("{PLANE}{KEY_FILE}")
}

/// Certificates are renewed, and keys never.
fn is_reissued(file: &str) -> bool {
    !file.starts_with(PLANE) || file.ends_with(".crt")
}

fn vault(installation: &Installation, keys: &Bundle) -> Value {
    let mut secret = Vault::default().object(installation);
    let files = keys.iter().map(|(name, text)| (name.replacen('/', ".", 1), json!(ByteString(text.clone().into()))));
    secret["data"] = files.collect();
    secret
}

/// Passes a run's progress on up to etcd, and tells when that is ready.
struct UntilEtcd<'a> {
    progress: &'a dyn Progress,
    passed: Notify,
}

impl Progress for UntilEtcd<'_> {
    fn began(&self, step: &str) {
        if step == Stage::ApiServer.to_string() { self.passed.notify_one() } else { self.progress.began(step) }
    }

    fn ended(&self, step: &str, outcome: Option<&str>, took: Duration) {
        self.progress.ended(step, outcome, took);
    }

    fn note(&self, text: &str) {
        self.progress.note(text);
    }
}
