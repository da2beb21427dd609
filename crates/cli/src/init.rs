//! `flotilla init`.
//!
//! ```text
//! flags + file -> Given -> applied to what the host has -> preflight -> the pods -> the admin kubeconfig
//! ```

mod catalog;
mod config;
pub mod destination;
mod etcd;
mod given;
mod images;
pub mod list;
mod replace;
mod request;
mod workloads;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use flotilla_hosted::preflight::{self, Options};
use flotilla_hosted::{self as hosted, Etcd, Installation, Stored, shape};
use flotilla_install::findings::Findings;
use flotilla_install::pki;
use flotilla_install::progress::{Progress, Step};
use flotilla_object::{syntax, yaml};
use flotilla_runtime::{Client, wait};

use self::given::Given;
use crate::host::{DEFAULT_NAMESPACE, HostFlags};
use crate::terminal::{Steps, say, shell_word, table};

/// What a dry run without a host writes for.
const NEWEST_HOST: u32 = 34;
/// Long enough for the pods of an update to hand over.
const ADMISSION_PATIENCE: Duration = Duration::from_secs(8);

/// Install a control plane in a Kubernetes cluster, or change the one that is there
///
/// It takes the flags and the configuration file of `karmadactl init`, and contacts nothing but the cluster and
/// etcd. Run again, it resumes, reconfigures or upgrades. A flag that is left out then keeps its earlier value, and
/// the CA and the data always stay.
#[derive(Debug, clap::Args)]
#[group(id = "init")]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
#[command(after_help = "Examples:
  flotilla init --image registry.example/flotilla:0.1.0
  flotilla init --private-image-registry registry.example --etcd-storage-mode PVC --etcd-replicas 3
  flotilla init --config init.yaml --dry-run")]
pub struct Args {
    /// A KarmadaInitConfig file; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Make every check, print the manifests without any credential, and change nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dry_run: Option<bool>,
    /// Do not connect to an external etcd from this machine
    #[arg(long)]
    skip_etcd_check: bool,
    #[command(flatten)]
    given: Given,
    #[command(subcommand)]
    repair: Option<Repair>,
}

#[derive(Debug, clap::Subcommand)]
enum Repair {
    ReplaceEtcdMember(replace::Args),
}

pub async fn run(Args { config, dry_run, skip_etcd_check, mut given, repair }: Args) -> Result<()> {
    if let Some(Repair::ReplaceEtcdMember(args)) = repair {
        return replace::run(args).await;
    }
    let (steps, mut findings, dry_run) = (Steps::default(), Findings::default(), dry_run == Some(true));
    if let Some(path) = &config {
        given.fill_from(config::read(path, &mut findings)?, &mut findings);
    }
    let seconds = given.filled("wait-component-ready-timeout").and_then(|entry| entry.number(&mut findings));
    let flags = HostFlags {
        kubeconfig: given.text("kubeconfig").map(Into::into),
        context: given.text("context").map(Into::into),
        namespace: given.text("namespace").unwrap_or(DEFAULT_NAMESPACE).into(),
    };

    let step = Step::begin(&steps, "checks");
    let host = match reach(&flags).await {
        Err(error) if dry_run => {
            findings.note(format!("{error:#}. These are the manifests of a first install, not checked against a host"));
            None
        }
        reached => findings.keep(reached),
    };
    let stored = match &host {
        Some((client, _)) if syntax::dns_label(&flags.namespace).is_ok() => findings.keep(load(&flags, client).await),
        _ => None,
    };
    let is_first = matches!(stored, Some(None));
    let stored = stored.flatten();
    let base = stored.as_ref().map_or_else(|| request::fresh(&flags.namespace), |stored| stored.installation.clone());
    let mut wanted = request::apply(&given, base, &pki::given::read, &mut findings);
    // It may have been the operator's before it was removed.
    (wanted.manager, wanted.owner) = (hosted::Manager::Init, None);
    if let Some((client, _)) = host.as_ref().filter(|_| is_first) {
        findings.keep(shape::fit(client, &mut wanted, request::unset(&given), None).await);
    }
    // A real run says it at the end, when the node is known.
    findings.notes.extend(shape::risk(&wanted, &[]).filter(|_| dry_run));
    let options = Options { stored: stored.as_ref(), connect_to_etcd: !skip_etcd_check };
    findings.merge(preflight::run(host.as_ref().map(|(client, _)| client), &wanted, options).await);
    let file =
        (!dry_run).then(|| destination::choose(&destination::candidates(given.text("karmada-data")), &mut findings));
    findings.conclude(&steps)?;
    step.done("passed");

    match (host, file.flatten()) {
        (Some((client, _)), Some(file)) => {
            install(&client, &wanted, &file, timeout(seconds.unwrap_or(120)), &steps).await
        }
        (host, _) => print_manifests(wanted, host.map_or(NEWEST_HOST, |(_, minor)| minor)),
    }
}

/// As karmadactl counts: zero is no limit.
pub fn timeout(seconds: u32) -> Duration {
    Duration::from_secs(if seconds == 0 { u32::MAX } else { seconds }.into())
}

/// The host and its minor version.
async fn reach(flags: &HostFlags) -> Result<(Client, u32)> {
    let client = flags.connect().await?;
    let version =
        client.with_deadline(Duration::from_secs(10)).version().await.context("cannot use the host cluster")?;
    Ok((client, version.minor()))
}

/// With the credentials for an external etcd, so that a run may replace one and keep the others.
async fn load(flags: &HostFlags, client: &Client) -> Result<Option<Stored>> {
    let Some(mut stored) = flags.load(client).await? else { return Ok(None) };
    let Installation { etcd, namespace, name, .. } = &mut stored.installation;
    if let Etcd::External(etcd) = etcd {
        etcd.tls = hosted::etcd_tls(client, namespace, name).await.context("cannot read the credentials for etcd")?;
    }
    Ok(Some(stored))
}

async fn install(client: &Client, wanted: &Installation, file: &Path, timeout: Duration, steps: &Steps) -> Result<()> {
    let report = hosted::run(client, wanted, steps, timeout).await.map_err(|error| {
        anyhow!("{error:#}\nWhat is there stays: `flotilla init` goes on from here, and `flotilla deinit` removes it.")
    })?;
    let kubeconfig = hosted::admin_kubeconfig(client, &wanted.namespace, &wanted.name).await?;
    let elsewhere =
        || format!("the control plane is ready, and its kubeconfig is in the Secret {}", report.admin_secret);
    if let Some(aside) = destination::write(file, &kubeconfig).with_context(elsewhere)? {
        steps.note(&format!("{} was another control plane's, and is now {}", file.display(), aside.display()));
    }
    confirm(file, steps).await?;
    report.warnings.iter().for_each(|warning| steps.note(warning));
    let members = wanted.local_etcd().map_or("external".into(), |etcd| etcd.workload.replicas.to_string());
    let rows = [
        format!("  API server\t{}", report.server),
        format!("  Namespace\t{}", wanted.namespace),
        format!("  Kubernetes\t{}", report.kubernetes_version),
        format!("  Flotilla\t{}", wanted.flotilla.image),
        format!(
            "  Replicas\tetcd: {members}, API server: {}, Flotilla: {}",
            wanted.api_server.replicas, wanted.flotilla.replicas
        ),
    ];
    let file = shell_word(file);
    say(format_args!("\nThe control plane is ready.\n{}", table(&rows)));
    say(format_args!("\nUse it with kubectl:\n  kubectl --kubeconfig {file} get clusters"));
    say(format_args!("\nAdd a member:\n  flotilla join NAME --kubeconfig {file} --cluster-kubeconfig MEMBER.yaml"));
    Ok(())
}

/// A pod tests admission from inside, but only when it starts. A hook may have broken it since.
async fn confirm(kubeconfig: &Path, steps: &Steps) -> Result<()> {
    let plane = Client::connect(Some(kubeconfig), None).await?;
    if let Err(error) = plane.with_deadline(Duration::from_secs(3)).version().await {
        steps.note(&format!(
            "the API server does not answer from this machine ({error}); if it should, name an address that \
             does with --karmada-apiserver-advertise-address"
        ));
        return Ok(());
    }
    let admitted = wait::until("admission", ADMISSION_PATIENCE, || hosted::tasks::admission(&plane)).await;
    admitted.map_err(|error| {
        anyhow!(
            "{error:#}\nNothing would propagate. `flotilla doctor --kubeconfig {}` names the fault.",
            shell_word(kubeconfig)
        )
    })
}

fn print_manifests(mut wanted: Installation, host_minor: u32) -> Result<()> {
    for (_, workload) in workloads::all(&mut wanted) {
        workload.extra_args.iter_mut().for_each(hide_credential);
    }
    for object in hosted::manifests(&wanted, host_minor).into_iter().flat_map(|(_, objects)| objects) {
        say(format_args!("---\n{}", yaml::to_string(&object)?.trim_end()));
    }
    Ok(())
}

/// A user's own argument may carry a credential too.
fn hide_credential(argument: &mut String) {
    let name = workloads::name(argument);
    let is_credential = ["password", "secret", "token"].iter().any(|word| name.ends_with(word));
    if name != argument && (is_credential || argument.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))) {
        *argument = format!("{name}=HIDDEN");
    }
}

#[cfg(test)]
mod tests;
