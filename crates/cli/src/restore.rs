//! `flotilla restore`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_hosted::backup::{Restore, fetch, installation_of};
use flotilla_hosted::{self as hosted, Installation, Manager};
use flotilla_install::backup::{Backup, Consent, Kind, shelf};
use flotilla_install::findings::Findings;
use flotilla_install::progress::Progress;
use flotilla_local::{self as local, Wanted};
use flotilla_runtime::clock;

use crate::backup::place::Place;
use crate::host::DEFAULT_NAMESPACE;
use crate::init::destination;
use crate::terminal::{Steps, agrees, harmless, say, shell_word, table};
use crate::up::{self, ProgramFlags};
use crate::{backup, duration};

/// Take a control plane back to a backup, or install it from one
///
/// It verifies the file first. If there is data to replace, it asks, and saves that data to another backup. It can be
/// interrupted and run again. A control plane on a host goes into the backup's namespace on the current cluster,
/// unless flags say otherwise.
#[derive(Debug, clap::Args)]
#[group(id = "restore")]
#[command(after_help = "Examples:
  flotilla restore plane.backup --dry-run             Verify the file, and say what it holds
  flotilla restore plane.backup
  flotilla restore latest --claim backups             The newest of the operator's backups")]
pub struct Args {
    /// The backup; with --claim, a file on that volume, or `latest`
    file: PathBuf,
    /// Read it from this PersistentVolumeClaim in the namespace on the host
    #[arg(long, value_name = "NAME", conflicts_with = "bin_dir")]
    claim: Option<String>,
    /// Do not ask
    #[arg(long, short)]
    force: bool,
    /// Verify the backup, say what it holds, and restore nothing
    #[arg(long)]
    dry_run: bool,
    /// Where the data that is replaced is saved [default: replaced-TIME.backup]
    #[arg(long, value_name = "FILE")]
    save_to: Option<PathBuf>,
    /// Do not save the data that is replaced
    #[arg(long, conflicts_with = "save_to")]
    no_save: bool,
    /// Flotilla's image on a host [default: the installation's, or else the backup's]
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// Where the admin kubeconfig of `init` goes [default: /etc/karmada, or else ~/.karmada]
    #[arg(long, short = 'd', value_name = "DIR")]
    karmada_data: Option<String>,
    /// How long each stage on a host may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    programs: ProgramFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let steps = Steps::default();
    let default = PathBuf::from(format!("replaced-{}.backup", shelf::stamp(clock::now())));
    let wanted = backup::destination(args.save_to.as_ref().unwrap_or(&default))?;
    // What an interrupted run has saved must stay.
    let mut names =
        [wanted.clone()].into_iter().chain((1..1000).map(|number| wanted.with_added_extension(number.to_string())));
    let save_to = names.find(|name| !name.exists()).context("--save-to finds no free name; choose another")?;
    let (name, backup) = match &args.claim {
        Some(claim) => args.fetch(claim, &steps).await?,
        None => (args.file.display().to_string(), Backup::open(&args.file)?),
    };
    describe(&name, &backup);
    if args.dry_run {
        return Ok(());
    }
    let ask = |what: &str| if args.force { Ok(()) } else { confirm(what) };
    let consent = Consent { ask: &ask, save_to: (!args.no_save).then_some(&save_to) };
    match backup.header.kind {
        Kind::Local => args.locally(&backup, &consent, &steps).await?,
        Kind::Hosted => args.on_host(&backup, &consent, &steps).await?,
    }
    say("\nA member that is newer than the backup is paused; `flotilla resume --dry-run` lists the differences.");
    Ok(())
}

impl Args {
    async fn fetch(&self, claim: &str, steps: &Steps) -> Result<(String, Backup)> {
        let host = self.place.host(DEFAULT_NAMESPACE)?;
        let client = host.connect().await?;
        let mut like = match self.place.installed(&client, &host.namespace).await? {
            Some(record) => record.installation,
            None => Installation { namespace: host.namespace, ..Installation::default() },
        };
        like.flotilla.image = self.image.clone().unwrap_or(like.flotilla.image);
        ensure!(!like.flotilla.image.is_empty(), "a pod has to read the claim; name Flotilla's image with --image");
        fetch(&client, &like, claim, &self.file.to_string_lossy(), steps).await
    }

    async fn locally(&self, backup: &Backup, consent: &Consent<'_>, steps: &Steps) -> Result<()> {
        let is_plain = self.claim.is_none() && self.image.is_none() && self.karmada_data.is_none();
        let dir = self.place.directory()?.filter(|_| is_plain);
        let dir = dir.context("the backup is of a control plane that `up` made; leave the flags for a host out")?;
        let sources = self.programs.sources()?;
        local::restore(&dir, backup, consent, &sources, steps).await?;
        let started = local::up(dir, &Wanted::default(), &sources, steps).await;
        let running = started.context("the data is restored, but `flotilla up` has to be run again")?;
        say(up::summary(&running));
        up::offer(&running, &["get clusters".into()]);
        Ok(())
    }

    async fn on_host(&self, backup: &Backup, consent: &Consent<'_>, steps: &Steps) -> Result<()> {
        ensure!(!self.place.location.is_flag(), "the backup is of a control plane in a cluster; leave --dir out");
        let saved = installation_of(&backup.header)?;
        let host = self.place.host(if self.claim.is_some() { DEFAULT_NAMESPACE } else { &saved.namespace })?;
        let (client, namespace) = (&host.connect().await?, &host.namespace);
        let name = self.place.name.as_ref().unwrap_or(&saved.name);
        let names = hosted::list(client, namespace).await.context("cannot look for installations")?;
        ensure!(
            self.place.name.is_some() || names.is_empty() || names.contains(name),
            "the backup is of {name}, and the namespace {namespace} has {}; say with --name which to restore into",
            names.join(", ")
        );
        let (image, timeout) = (self.image.as_deref(), self.timeout);
        let restore = Restore { client, backup, namespace, name, image, consent, progress: steps, timeout };
        let (installation, report) = restore.run().await?;

        let mut rows = vec![format!("  API server\t{}", report.server), format!("  Namespace\t{namespace}")];
        let (mut findings, mut kubeconfig) = (Findings::default(), format!("the Secret {}", report.admin_secret));
        if (installation.manager == Manager::Init || self.karmada_data.is_some())
            && let Some(file) =
                destination::choose(&destination::candidates(self.karmada_data.as_deref()), &mut findings)
        {
            if let Some(aside) = destination::write(&file, &hosted::admin_kubeconfig(client, namespace, name).await?)? {
                steps.note(&format!("{} was another control plane's, and is now {}", file.display(), aside.display()));
            }
            kubeconfig = shell_word(&file);
        }
        findings.problems.iter().for_each(|problem| steps.note(problem));
        rows.push(format!("  Kubeconfig\t{kubeconfig}"));
        say(format_args!("\nThe control plane is ready.\n{}", table(&rows)));
        if installation.manager == Manager::Operator && names.is_empty() {
            say("It was the operator's, which looks after it again once you have created its Karmada.");
        }
        Ok(())
    }
}

fn describe(name: &str, Backup { header, plane, .. }: &Backup) {
    let rows = [
        format!("  Control plane\t{}", header.origin),
        format!("  Taken\t{}, by Flotilla {}", header.taken, header.version),
        format!("  Objects\t{}", plane.len()),
    ];
    say(harmless(&format!("{name} is a whole backup.\n{}", table(&rows))));
}

fn confirm(what: &str) -> Result<()> {
    ensure!(agrees(&format!("{what}\nGo on?")), "nothing was restored; answer y, or pass --force");
    Ok(())
}
