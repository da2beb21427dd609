//! A short-lived pod that lends a command what only a pod has: a volume of backups, or the way to an external etcd.
//!
//! It listens on its own loopback, so only those who may forward its ports can reach it. It holds no credential.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_install::backup::{Backup, forward};
use flotilla_install::progress::{Progress, Step};
use flotilla_object::{ObjectExt, syntax};
use flotilla_runtime::builtin::{CLAIM, POD};
use flotilla_runtime::{Api, Client, manifest, wait};
use k8s_openapi::api::core::v1::{Container, PersistentVolumeClaimVolumeSource, Pod, PodSpec, Volume, VolumeMount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::lending::{FIRST_PORT, LISTENING, receive};
use crate::objects::Objects;
use crate::{Installation, Part, State, Workload, host_rules, pod};

const VOLUME_PATH: &str = "/backups";
/// It ends by itself, in case the command is killed.
const LIFETIME_SECONDS: i64 = 3600;
const ADAPTING_PATIENCE: Duration = Duration::from_secs(35);
const START_PATIENCE: Duration = Duration::from_secs(180);

pub(super) struct Aide {
    pub pod: String,
    pods: Api,
}

impl Aide {
    /// It is scheduled like the API server, which can reach those servers.
    pub async fn relay(
        client: &Client,
        installation: &Installation,
        servers: &[String],
        progress: &dyn Progress,
    ) -> Result<Self> {
        let installation = &adapted(client, installation).await?;
        let pod = manifest(installation, &installation.api_server, "relay", servers, None);
        Self::start(client, installation, &pod, progress).await
    }

    async fn start(client: &Client, installation: &Installation, pod: &Value, progress: &dyn Progress) -> Result<Self> {
        let (step, pods) = (Step::begin(progress, "temporary pod"), client.api(&POD, &installation.namespace));
        // A new namespace gets its default account a moment later.
        let create = async || Ok(pods.create::<Value>(pod).await?);
        let made = wait::until("the host to take the temporary pod", Duration::from_secs(5), create).await?;
        let aide = Self { pod: made.name().into(), pods };
        match aide.listening(client, installation).await {
            Ok(()) => {
                step.done(&aide.pod);
                Ok(aide)
            }
            Err(error) => {
                aide.dismiss().await;
                Err(error)
            }
        }
    }

    async fn listening(&self, client: &Client, installation: &Installation) -> Result<()> {
        let objects = Objects::read(client, installation).await?;
        let log = format!("/api/v1/namespaces/{}/pods/{}/log", installation.namespace, self.pod);
        let check = async || {
            let pod: Value = self.pods.get(&self.pod).await?.context("it was deleted")?;
            if pod["status"]["phase"] == "Running" {
                ensure!(client.get(&log, "*/*").await?.starts_with(LISTENING.as_bytes()), "it does not listen yet");
                return Ok(Ok(()));
            }
            match objects.state_of(&pod).await {
                State::Stalled(stall) => Ok(Err(anyhow!("{stall}"))),
                _ if pod["status"]["phase"] == "Failed" => Ok(Err(anyhow!("it has failed"))),
                State::Waiting(what) => bail!("it waits for {what}"),
                _ => bail!("it is not running"),
            }
        };
        let started = wait::until("the temporary pod", START_PATIENCE, check).await?;
        started.context("the temporary pod does not run; its image must be this version's, which --image can name")
    }

    /// If this fails, the pod's deadline ends it.
    pub async fn dismiss(self) {
        let _ = self.pods.delete_if(&self.pod, |_| true).await;
    }
}

/// With what this host asks of pods, which is not yet recorded if nothing is installed.
async fn adapted(client: &Client, installation: &Installation) -> Result<Installation> {
    let objects = Objects::read(client, installation).await?;
    let record = objects.record()?.unwrap_or_default();
    let learn = async || host_rules::learn(&objects, installation, &record).await?.context("it has no user ids yet");
    let host_rules = wait::until("the namespace", ADAPTING_PATIENCE, learn).await?;
    Ok(Installation { host_rules, ..installation.clone() })
}

/// It has none of the installation's labels, so that no reconcile counts or deletes it.
fn manifest(installation: &Installation, like: &Workload, task: &str, args: &[String], claim: Option<&str>) -> Value {
    let Workload { image, image_pull_policy, .. } = installation.flotilla.clone();
    let workload = Workload { image, image_pull_policy, affinity: None, ..like.clone() };
    let args = [&["pod-task".into(), task.into()], args].concat();
    let mount = VolumeMount { read_only: Some(true), ..manifest::mount("backups", VOLUME_PATH) };
    let container = Container {
        volume_mounts: claim.map(|_| vec![mount]),
        ..pod::container(task, "flotilla", &args, Part::EtcdData, &workload)
    };
    let volume = |claim: &str| {
        let source = PersistentVolumeClaimVolumeSource { claim_name: claim.into(), read_only: Some(true) };
        vec![Volume { name: "backups".into(), persistent_volume_claim: Some(source), ..Default::default() }]
    };
    let spec = PodSpec {
        restart_policy: Some("Never".into()),
        active_deadline_seconds: Some(LIFETIME_SECONDS),
        termination_grace_period_seconds: Some(1),
        containers: vec![container],
        volumes: claim.map(volume),
        ..pod::blank(installation, Part::EtcdData, &workload)
    };
    let metadata = ObjectMeta { generate_name: Some(format!("{}-{task}-", installation.name)), ..Default::default() };
    let mut pod = json!(Pod { metadata, spec: Some(spec), status: None });
    pod::tailor(&mut pod["spec"], &workload);
    pod
}

/// Reads the backup `name`, or the latest, from a claim in the installation's namespace. Gives its name too.
pub async fn fetch(
    client: &Client,
    installation: &Installation,
    claim: &str,
    name: &str,
    progress: &dyn Progress,
) -> Result<(String, Backup)> {
    let namespace = &installation.namespace;
    syntax::dns_subdomain(claim).map_err(|why| anyhow!("the claim {why}"))?;
    let found = client.api(&CLAIM, namespace).get::<Value>(claim).await?;
    found.with_context(|| format!("there is no claim {claim} in the namespace {namespace}"))?;
    let installation = &adapted(client, installation).await?;
    let pod = manifest(installation, &installation.flotilla, "offer-backups", &[VOLUME_PATH.into()], Some(claim));
    let aide = Aide::start(client, installation, &pod, progress).await?;
    let received = async { receive(forward::open(client, namespace, &aide.pod, FIRST_PORT).await?, name).await }.await;
    aide.dismiss().await;
    let (name, bytes) = received.with_context(|| format!("cannot restore from the claim {claim}"))?;
    let backup = Backup::read(&bytes[..]).with_context(|| format!("cannot use {name}"))?;
    Ok((name, backup))
}
