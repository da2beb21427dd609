//! One reconcile of an installation: apply what differs, up to the first stage that is not ready.

mod certificates;
mod etcd;
mod replacement;

use std::time::Duration;

use anyhow::Result;
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{DEPLOYMENT, POD, SECRET};
use flotilla_runtime::{Client, clock};
use serde_json::Value;
use time::OffsetDateTime;

use super::desired::Desired;
use super::encryption::{self, Servers};
use super::names::PART_LABEL;
use super::objects::{Denied, Objects, is_same};
use super::rights::CLAIM;
use super::vault::Vault;
use super::{BackupSchedule, HostRules, Installation, Part, Refusal, Report, Stage, State, Stored};
use super::{check, host_rules, names, observe, schedule, shape, skew};

const WHILE_WAITING: Duration = Duration::from_secs(1);
const WHILE_STALLED: Duration = Duration::from_secs(10);
const WHILE_READY: Duration = Duration::from_secs(300);

struct Reconciler<'a> {
    wanted: &'a Installation,
    objects: Objects<'a>,
    record: Stored,
    vault: Vault,
    server: String,
}

/// Does what can be done now, and waits for nothing. An error that is a [`Refusal`] is final.
pub async fn step(client: &Client, installation: &Installation) -> Result<Report> {
    refuse(check::problems(installation))?;
    let adapted;
    let mut reconciler = Reconciler::begin(client, installation).await?;
    let mut stages: Vec<(Stage, State)> = Vec::new();
    match reconciler.host_rules().await {
        Ok(Some(host_rules)) => {
            adapted = Installation { host_rules, ..installation.clone() };
            reconciler.wanted = &adapted;
        }
        Ok(None) => stages.push((Stage::Certificates, State::Waiting("the namespace to get its user ids".into()))),
        Err(error) => stages.push((Stage::Certificates, as_state(error)?)),
    }
    for stage in Stage::ALL.into_iter().skip(stages.len()) {
        let state = match stages.last() {
            None | Some((_, State::Ready(_))) => reconciler.stage(stage).await.or_else(as_state)?,
            Some(_) => State::Pending,
        };
        stages.push((stage, state));
    }
    if stages.iter().all(|(_, state)| matches!(state, State::Ready(_))) {
        reconciler.prune().await?;
    }
    let warnings = reconciler.warnings().await;
    Ok(reconciler.report(stages, warnings))
}

impl<'a> Reconciler<'a> {
    /// Reads the host, and refuses before anything is written.
    async fn begin(client: &'a Client, wanted: &'a Installation) -> Result<Self> {
        let mut objects = Objects::read(client, wanted).await?;
        let blank = Stored { installation: wanted.clone(), ..Stored::default() };
        objects.claim(&[blank.object(), Vault::default().object(wanted)]).await?;
        let mut record = objects.record()?.unwrap_or(blank);
        skew::observe(&mut record.settled.ran, &Vec::from_iter(objects.of(&POD)));
        refuse(check::conflicts(&record, wanted))?;

        let name = names::vault(&wanted.name);
        let secret = objects.get(&SECRET, &name);
        let vault = Vault::read(secret).with_external(wanted);
        refuse(Vec::from_iter(encryption::refusal(wanted, &record, &vault, &api_servers(&objects, wanted))))?;
        if secret.is_none() && record.started && !record.removed {
            refuse(vec![format!(
                "the Secret {name} is gone, and a new CA would lock every client out; restore it, or remove the \
                 installation without purging and install it again"
            )])?;
        }
        if wanted.certificates.authority.is_some() {
            let trial = vault.clone().refreshed(wanted, &[], OffsetDateTime::now_utc());
            refuse(trial.err().map(|error| format!("{error:#}")).into_iter().collect())?;
        }
        let mut reconciler = Self { wanted, objects, record, vault, server: String::new() };
        let all = reconciler.desired().all();
        reconciler.objects.claim(&all).await?;
        Ok(reconciler)
    }

    async fn host_rules(&mut self) -> Result<Option<HostRules>> {
        self.objects.provide_namespace().await?;
        host_rules::learn(&self.objects, self.wanted, &self.record).await
    }

    fn desired(&self) -> Desired<'_> {
        let Self { wanted, objects, record, vault, server } = self;
        Desired {
            wanted,
            settled: &record.settled,
            started: record.started,
            vault,
            server,
            host_minor: objects.host_minor,
            encryption: api_servers(objects, wanted).mode(),
        }
    }

    async fn stage(&mut self, stage: Stage) -> Result<State> {
        let state = match stage {
            Stage::Certificates => self.certificates().await?,
            Stage::Etcd => self.etcd().await?,
            _ => self.deployment(stage).await?,
        };
        // Only the API server can tell whether an external etcd answers.
        let proof = if self.wanted.local_etcd().is_some() { Stage::Etcd } else { Stage::ApiServer };
        if stage == proof && matches!(state, State::Ready(_)) {
            self.record.started = true;
            self.save_record().await?;
        }
        let is_behind = || !self.wanted.has_own_encryption() && !api_servers(&self.objects, self.wanted).all_encrypt();
        if stage == Stage::ApiServer && matches!(state, State::Ready(_)) && is_behind() {
            return Ok(State::Waiting("every pod of the API server to encrypt".into()));
        }
        // The keeper starts beside etcd, but holds back no stage before the last.
        if stage == Stage::Controllers
            && matches!(state, State::Ready(_))
            && let Some(keeper) = self.objects.get(&DEPLOYMENT, &self.wanted.object_name(Part::Keeper))
            && self.wanted.has_keeper()
            && !self.objects.keeper_is_too_old(self.wanted)
        {
            return Ok(self.objects.obstacle(keeper).await.unwrap_or(state));
        }
        Ok(state)
    }

    async fn deployment(&mut self, stage: Stage) -> Result<State> {
        let mut state = State::Pending;
        for object in self.desired().objects(stage) {
            self.objects.apply(&object).await?;
            if let Some(live) = self.objects.like(&object).filter(|live| live.kind() == DEPLOYMENT.kind) {
                let ready = || State::Ready(counted(live.int_at(&["spec", "replicas"]).unwrap_or_default(), "replica"));
                state = self.objects.obstacle(live).await.unwrap_or_else(ready);
            }
        }
        Ok(state)
    }

    async fn save_record(&mut self) -> Result<()> {
        self.objects.save(&self.record.object()).await
    }

    async fn prune(&mut self) -> Result<()> {
        let mut wanted = self.desired().all();
        wanted.extend([self.record.object(), self.vault.object(self.wanted)]);
        self.objects.delete_where(|live| live.kind() != CLAIM.kind && !wanted.iter().any(|it| is_same(it, live))).await
    }

    fn backup_job(&self) -> Option<&Value> {
        self.objects.like(&self.desired().backup_job()?)
    }

    async fn warnings(&self) -> Vec<String> {
        let wanted = self.wanted;
        let nodes: Vec<_> = self.record.settled.nodes.values().map(String::as_str).collect();
        let mut all = Vec::from_iter(shape::risk(wanted, &nodes).filter(|_| self.record.started));
        all.extend(wanted.host_rules.warnings(&wanted.namespace));
        if self.objects.keeper_is_too_old(wanted) {
            all.push(format!(
                "the image {} is too old to renew certificates and look after etcd; give the image of this version",
                wanted.flotilla.image
            ));
        }
        if let Some(BackupSchedule { claim, .. }) = &wanted.backup
            && let Ok(None) = self.objects.api(&CLAIM).get::<Value>(claim).await
        {
            all.push(format!("no backup can be taken until the PersistentVolumeClaim {claim} exists"));
        }
        all.extend(self.backup_job().and_then(schedule::failure));
        all
    }

    fn report(self, stages: Vec<(Stage, State)>, warnings: Vec<String>) -> Report {
        let (wanted, expiries) = (self.wanted, self.vault.expiries(self.wanted));
        let mut report = Report {
            stages,
            warnings,
            last_backup: self.backup_job().and_then(schedule::last_success),
            changes: self.objects.changes.iter().map(|(verb, object)| format!("{verb} {object}")).collect(),
            flotilla_version: check::tag(&wanted.flotilla.image).into(),
            kubernetes_version: check::tag(&wanted.api_server.image).into(),
            admin_secret: names::admin_secret(&wanted.name),
            api_service: wanted.object_name(Part::ApiServer),
            server: self.server,
            expiry: expiries.iter().map(|expiry| expiry.expires).min(),
            retry_after: WHILE_READY,
        };
        let pause = match report.current() {
            None => WHILE_READY,
            Some((_, State::Stalled(_))) => WHILE_STALLED,
            Some(_) => WHILE_WAITING,
        };
        let renewal = expiries.iter().filter_map(|expiry| expiry.renews).min();
        let seconds = renewal.and_then(|time| u64::try_from(time.seconds_since(clock::now())).ok());
        report.retry_after = seconds.map_or(pause, |seconds| pause.min(Duration::from_secs(seconds + 1)));
        report
    }
}

fn api_servers<'a>(objects: &'a Objects<'_>, wanted: &Installation) -> Servers<'a> {
    let deployment = objects.get(&DEPLOYMENT, &wanted.object_name(Part::ApiServer));
    let pods = objects.of(&POD).filter(|pod| pod.label(PART_LABEL) == Some(Part::ApiServer.name())).collect();
    Servers { deployment, is_rolled_out: deployment.is_some_and(|it| objects.is_rolled_out(it)), pods }
}

fn refuse(reasons: Vec<String>) -> Result<()> {
    if reasons.is_empty() { Ok(()) } else { Err(Refusal(reasons).into()) }
}

/// A write that the host refuses is the state of its stage, and no failure of the reconcile.
pub(super) fn as_state(error: anyhow::Error) -> Result<State> {
    match error.downcast::<Denied>() {
        Ok(denied) => Ok(observe::refused(denied.0)),
        Err(error) => match error.downcast_ref::<flotilla_runtime::ApiError>() {
            Some(passing) if passing.code() == Some(403) && !super::objects::is_denial(passing) => {
                Ok(State::Waiting("the host to set the namespace up".into()))
            }
            _ => Err(error),
        },
    }
}

fn counted(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
