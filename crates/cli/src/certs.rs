//! `flotilla certs`.

mod listing;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_hosted::{self as hosted, Installation};
use flotilla_install::pki::Bundle;
use flotilla_install::progress::Progress;
use flotilla_local::programs::Sources;
use flotilla_local::{self as local, Directory};
use flotilla_object::syntax;
use flotilla_runtime::{Client, clock};

use self::listing::Listing;
use crate::duration;
use crate::host::{DEFAULT_NAMESPACE, HostFlags};
use crate::init::destination;
use crate::location::Location;
use crate::output::Format;
use crate::terminal::{Steps, say};

/// Show when an installation's certificates expire, or renew them
///
/// With --kubeconfig, --context, --namespace or --name, the installation is one on a host cluster. Otherwise it is
/// the one that `up` made, and if there is none, the one on the current cluster.
#[derive(Debug, clap::Args)]
#[group(id = "certs")]
#[command(after_help = "Examples:
  flotilla certs check                                  The control plane that `up` started
  flotilla certs check -n karmada-system -o json        One that `init` or the operator installed
  flotilla certs renew --kubeconfig host.yaml")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List each certificate's expiry; exits with 1 if one has expired
    Check(Choice),
    /// Issue the certificates anew, keeping keys and CAs, and refresh the admin kubeconfig
    Renew {
        #[command(flatten)]
        choice: Choice,
        /// Where `init` wrote the admin kubeconfig [default: /etc/karmada and ~/.karmada]
        #[arg(long, short = 'd', value_name = "DIR")]
        karmada_data: Option<String>,
        /// How long each stage on a host may take
        #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
        timeout: Duration,
    },
}

#[derive(Debug, clap::Args)]
struct Choice {
    #[command(flatten)]
    location: Location,
    /// The host cluster's kubeconfig [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The host cluster's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The installation's namespace on the host [default: karmada-system]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// The installation's name, if the namespace has several
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

enum Target {
    Local(Directory),
    Hosted(Client, Box<Installation>),
}

pub async fn run(args: Args) -> Result<()> {
    let (Action::Check(choice) | Action::Renew { choice, .. }) = &args.action;
    let target = choice.find().await?;
    if let Action::Renew { karmada_data, timeout, .. } = &args.action {
        target.renew(karmada_data.as_deref(), *timeout, &Steps::default()).await?;
    }
    let listing = Listing::new(target.name(), &target.certificates().await?, clock::now());
    match choice.output {
        Format::Text => say(listing.text()),
        Format::Json => say(serde_json::to_string_pretty(&listing)?),
    }
    listing.verdict()
}

impl Choice {
    async fn find(&self) -> Result<Target> {
        if self.kubeconfig.is_some() || [&self.context, &self.namespace, &self.name].iter().any(|flag| flag.is_some()) {
            ensure!(
                !self.location.is_flag(),
                "--dir names a local installation, and the other flags one on a host; give one kind"
            );
            return self.on_host().await;
        }
        let dir = self.location.directory()?;
        if local::certificates(&dir)?.is_some() {
            return Ok(Target::Local(dir));
        }
        let none = format!("there is no control plane in {}", dir.path().display());
        ensure!(self.location.flag(&dir).is_empty(), none);
        self.on_host().await.context(format!("{none}, and none was found on a host"))
    }

    async fn on_host(&self) -> Result<Target> {
        let namespace = self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        syntax::dns_label(namespace).map_err(|why| anyhow::anyhow!("the namespace {why}"))?;
        let flags = HostFlags {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            namespace: namespace.into(),
        };
        let client = flags.connect().await?;
        let names = hosted::list(&client, namespace).await.context("cannot look for installations")?;
        let name = match (&self.name, names.as_slice()) {
            (_, []) => bail!(
                "the namespace {namespace} at {} has no installation; name the host cluster, not the control plane, \
                 with --kubeconfig, and the namespace with --namespace",
                client.server()
            ),
            (None, [name]) => name,
            (Some(name), _) if names.contains(name) => name,
            _ => bail!("choose with --name among the installations in {namespace}: {}", names.join(", ")),
        };
        let stored = hosted::load(&client, namespace, name).await?.filter(|stored| !stored.removed);
        let stored =
            stored.with_context(|| format!("{name} has been removed; installing it again renews what is due"))?;
        Ok(Target::Hosted(client, stored.installation.into()))
    }
}

impl Target {
    fn name(&self) -> String {
        match self {
            Self::Local(dir) => dir.path().display().to_string(),
            Self::Hosted(client, it) => format!("{}/{} at {}", it.namespace, it.name, client.server()),
        }
    }

    async fn certificates(&self) -> Result<Bundle> {
        match self {
            Self::Local(dir) => local::certificates(dir)?.context("the installation is gone"),
            Self::Hosted(client, it) => hosted::certificates(client, &it.namespace, &it.name).await,
        }
    }

    async fn renew(&self, karmada_data: Option<&str>, timeout: Duration, steps: &Steps) -> Result<()> {
        let (client, installation) = match self {
            Self::Local(dir) => return local::renew(dir, &Sources::of_environment()?, steps).await,
            Self::Hosted(client, installation) => (client, installation),
        };
        let admin = || hosted::admin_kubeconfig(client, &installation.namespace, &installation.name);
        // A file is known to be ours by its CA, whose certificate this may renew too.
        let before = admin().await.unwrap_or_default();
        hosted::renew(client, installation).await?;
        let report = hosted::run(client, installation, steps, timeout).await?;
        let after = admin().await?;
        let mut ours = destination::candidates(karmada_data);
        ours.retain(|file| destination::holds(file, &before) || destination::holds(file, &after));
        for file in &ours {
            destination::write(file, &after)?;
            steps.note(&format!("{} has the new admin certificate", file.display()));
        }
        if ours.is_empty() {
            steps.note(&format!(
                "the new admin kubeconfig is in the Secret {}; copies of the old one work until they expire",
                report.admin_secret
            ));
        }
        Ok(())
    }
}
