//! `flotilla migrate`: from Karmada to Flotilla and back, whole or step by step.

mod print;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use flotilla_migrate::{
    self as migrate, Check, Finding, back,
    host::{Karmada, Move},
};
use flotilla_plan::settings::Settings;
use flotilla_runtime::Client;

use crate::{
    host::DEFAULT_NAMESPACE,
    output::Format,
    plane::PlaneFlags,
    status::style::Style,
    terminal::{Steps, aside, harmless, report_error, say, warn},
};

/// Without a host, somebody else starts Karmada's aggregated servers, and may have done so already.
const GLANCE: Duration = Duration::from_secs(10);

/// Move a running Karmada to Flotilla, or back, with no pod restarted on its members
#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "It can be stopped and run again.

Examples:
  flotilla migrate check --kubeconfig karmada.yaml --host-kubeconfig host.yaml
  flotilla migrate --kubeconfig karmada.yaml --host-kubeconfig host.yaml --image registry.example/flotilla:1
  flotilla migrate --back --kubeconfig karmada.yaml --host-kubeconfig host.yaml")]
pub struct Args {
    #[command(subcommand)]
    step: Option<Step>,
    /// Flotilla's image
    #[arg(long, value_name = "IMAGE", conflicts_with = "back")]
    image: Option<String>,
    /// Return to Karmada
    #[arg(long)]
    back: bool,
    /// Go on although members' objects would change, or something else stands in the way
    #[arg(long)]
    force: bool,
    /// How long each step may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = crate::duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    plane: PlaneFlags,
    #[command(flatten)]
    host: Host,
}

#[derive(Debug, clap::Subcommand)]
enum Step {
    /// Show what a takeover would change on members, and what Flotilla does not do
    #[command(
        after_help = "Nothing is written. The exit code is 0 if nothing would change, 1 if something would, and 2 on an error.

Example:
  flotilla migrate check --kubeconfig karmada.yaml"
    )]
    Check {
        /// Leave the diffs out of the text
        #[arg(long, conflicts_with = "output")]
        summary: bool,
        /// The form of the result
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output: Format,
        #[command(flatten)]
        plane: PlaneFlags,
        #[command(flatten)]
        host: Host,
    },
    /// Save what only Karmada can read, so that `flotilla serve` can take over once Karmada has stopped
    #[command(after_help = "Example:\n  flotilla migrate prepare --kubeconfig karmada.yaml")]
    Prepare {
        #[command(flatten)]
        plane: PlaneFlags,
    },
}

#[derive(Debug, clap::Args)]
struct Host {
    /// The kubeconfig of the cluster that runs Karmada's pods
    #[arg(long, value_name = "FILE")]
    host_kubeconfig: Option<PathBuf>,
    /// That cluster's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    host_context: Option<String>,
    /// Karmada's namespace there
    #[arg(long, short, value_name = "NAME", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// What the names of Karmada's Deployments start with, if the namespace has several Karmadas
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
}

impl Host {
    /// `None` if no host is named.
    async fn karmada(&self) -> Result<Option<Karmada>> {
        if self.host_kubeconfig.is_none() && self.host_context.is_none() {
            let is_unsaid = self.name.is_none() && self.namespace == DEFAULT_NAMESPACE;
            ensure!(is_unsaid, "--namespace and --name are about the host cluster; name it with --host-kubeconfig");
            return Ok(None);
        }
        let host = Client::connect(self.host_kubeconfig.as_deref(), self.host_context.as_deref()).await;
        let host = host.context("cannot find the host cluster")?;
        Karmada::find(&host, &self.namespace, self.name.as_deref()).await.map(Some)
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    match &args.step {
        Some(Step::Check { summary, output, plane, host }) => {
            let shown = check(plane, host).await.and_then(|check| {
                say(match output {
                    Format::Json => serde_json::to_string_pretty(&print::json(&check))?,
                    Format::Text => print::text(&check, Style::of_stdout(), !summary),
                });
                Ok(ExitCode::from(u8::from(!check.is_clean())))
            });
            return Ok(shown.unwrap_or_else(|error| {
                report_error(&error);
                ExitCode::from(2)
            }));
        }
        Some(Step::Prepare { plane }) => {
            let saved = migrate::prepare(&Client::new(&plane.config().await?)?).await?;
            say(format!("Saved on the control plane. {saved}."));
            say("Now stop Karmada's programs, but not its API server or etcd, and start `flotilla serve`.");
        }
        None if args.back => go_back(&args).await?,
        None => go_forward(&args).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn check(plane: &PlaneFlags, host: &Host) -> Result<Check> {
    let plane = &Client::new(&plane.config().await?)?;
    if let Some(karmada) = &host.karmada().await? {
        return Move { plane, karmada, patience: GLANCE, progress: &Steps::default() }.check().await;
    }
    let message = "Karmada's flags and scheduler plugins were not looked at; give --host-kubeconfig for that".into();
    migrate::check(plane, Settings::default(), vec![Finding { blocks: false, message }]).await
}

async fn go_forward(args: &Args) -> Result<()> {
    let by_hand = "to stop and start the programs yourself, see `flotilla migrate prepare --help`";
    let karmada = args.host.karmada().await?;
    let karmada =
        &karmada.with_context(|| format!("name the cluster that runs Karmada with --host-kubeconfig; {by_hand}"))?;
    let image = args.image.as_deref().context("give Flotilla's image with --image; `flotilla image` makes one")?;
    let (plane, progress) = (&Client::new(&args.plane.config().await?)?, &Steps::default());
    let migration = Move { plane, karmada, patience: args.timeout, progress };
    let checked = if migration.has_begun().await? { None } else { Some(migration.check().await?) };
    if let Some(check) = &checked {
        aside(print::text(check, Style::of_stdout(), !check.is_clean()));
        ensure!(check.is_clean() || args.force, "nothing was changed; settle what is listed above, or give --force");
    }
    for copy in migration.forward(image, checked.as_ref()).await? {
        warn(&format!("{} is not as it was before the move; `flotilla why` tells its story", harmless(&copy)));
    }
    say("Flotilla runs the control plane. `flotilla migrate --back` returns to Karmada.");
    Ok(())
}

async fn go_back(args: &Args) -> Result<()> {
    let (plane, karmada) = (&Client::new(&args.plane.config().await?)?, args.host.karmada().await?);
    let obstacles = back::obstacles(plane).await?;
    obstacles.iter().for_each(|obstacle| warn(&obstacle.message));
    if !obstacles.is_empty() && !args.force {
        bail!("nothing was changed; settle what is listed above, or give --force");
    }
    match &karmada {
        Some(karmada) => {
            Move { plane, karmada, patience: args.timeout, progress: &Steps::default() }.back().await?;
            say("Karmada runs the control plane.");
        }
        None => {
            back::begin(plane).await?;
            back::finish(plane, GLANCE).await?;
            say("The control plane is Karmada's. Now start its programs, the aggregated API server first.");
        }
    }
    Ok(())
}
