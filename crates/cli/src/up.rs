//! `flotilla up`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use flotilla_local::programs::{Releases, Sources};
use flotilla_local::{self as local, MAX_MEMBERS, Running, Wanted, WantedEtcd};

use crate::location::Location;
use crate::terminal::{Steps, say, shell_word, table};

/// Start a control plane on this machine, or whatever part of it has died
///
/// It runs etcd, kube-apiserver, kube-controller-manager and `flotilla serve` on loopback, and returns when a
/// policy would be accepted. Members, features, ports and data are remembered from one run to the next.
#[derive(Debug, clap::Args)]
#[group(id = "up")]
#[command(after_help = "Examples:
  flotilla up                    Start, or restart with the same ports and data
  flotilla up --members 3        Also start and join three members with simulated nodes
  flotilla up --foreground       Stay, restart what dies, and stop it all on Ctrl-C
  flotilla up --bin-dir ./bin    Use your own etcd and Kubernetes programs")]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Also start and join member1 to memberN, whose pods are simulated
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=i64::from(MAX_MEMBERS)))]
    pub members: Option<u8>,
    /// Let the last N members pull: each registers with a token, and gets an agent process
    #[arg(long, value_name = "N")]
    pull_members: Option<u8>,
    /// Turn on the features that act without being asked
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    all_features: Option<bool>,
    /// Run no workload controllers on the members, so that they make no pods: for benchmarks
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    bare_members: Option<bool>,
    /// Stay, restart what dies, and stop it all on Ctrl-C
    #[arg(long)]
    foreground: bool,
    #[command(flatten)]
    programs: ProgramFlags,
    #[command(flatten)]
    etcd: EtcdFlags,
}

#[derive(Debug, clap::Args)]
pub struct ProgramFlags {
    /// Look here first for etcd, kube-apiserver and kube-controller-manager
    #[arg(long, value_name = "DIR")]
    bin_dir: Option<PathBuf>,
    /// If the Kubernetes and etcd releases must be downloaded, get them from this site
    #[arg(long, value_name = "URL", env = "FLOTILLA_MIRROR", hide_env_values = true)]
    mirror: Option<String>,
    /// Never download from the Kubernetes and etcd projects' own sites
    #[arg(long, env = "FLOTILLA_NO_DOWNLOAD", value_parser = clap::builder::FalseyValueParser::new())]
    no_download: bool,
}

impl ProgramFlags {
    pub fn sources(&self) -> Result<Sources> {
        let releases = match self.mirror.as_deref().filter(|url| !url.is_empty()) {
            Some(url) => Some(Releases::mirror(url)?),
            None => (!self.no_download).then(Releases::upstream),
        };
        Ok(Sources { bin_dir: self.bin_dir.clone(), releases, ..Sources::of_environment()? })
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "External etcd")]
struct EtcdFlags {
    /// Keep the control plane's objects in this etcd, in place of one of its own
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    external_etcd_servers: Option<Vec<String>>,
    /// The CA of its server certificates
    #[arg(long, value_name = "FILE")]
    external_etcd_ca_cert_path: Option<OsString>,
    /// The certificate to show it
    #[arg(long, value_name = "FILE")]
    external_etcd_client_cert_path: Option<OsString>,
    /// That certificate's key
    #[arg(long, value_name = "FILE")]
    external_etcd_client_key_path: Option<OsString>,
    /// What every key starts with [default: /registry]
    #[arg(long, value_name = "PREFIX")]
    external_etcd_key_prefix: Option<String>,
}

impl EtcdFlags {
    fn wanted(&self) -> WantedEtcd {
        let tidy =
            |urls: &Vec<String>| urls.iter().map(|url| url.trim().to_owned()).filter(|url| !url.is_empty()).collect();
        WantedEtcd {
            servers: self.external_etcd_servers.as_ref().map(tidy),
            prefix: self.external_etcd_key_prefix.clone(),
            authority: self.external_etcd_ca_cert_path.as_ref().map(Into::into),
            certificate: self.external_etcd_client_cert_path.as_ref().map(Into::into),
            key: self.external_etcd_client_key_path.as_ref().map(Into::into),
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    let steps = Steps::default();
    let running = args.start(&steps).await?;
    say(summary(&running));
    let first = if running.members.is_empty() { "api-resources --api-group policy.karmada.io" } else { "get clusters" };
    let mut commands = vec![first.to_owned()];
    commands.extend(running.members.first().map(|member| format!("--context {member} get nodes")));
    offer(&running, &commands);
    args.finish(&running, &steps).await
}

impl Args {
    pub async fn start(&self, steps: &Steps) -> Result<Running> {
        let wanted = Wanted {
            members: self.members,
            pull_members: self.pull_members,
            all_features: self.all_features,
            bare_members: self.bare_members,
            external_etcd: self.etcd.wanted(),
        };
        local::up(self.location.directory()?, &wanted, &self.programs.sources()?, steps).await
    }

    /// Prints how to go on, with these kubectl arguments as examples, and then supervises if asked to.
    pub async fn finish(&self, running: &Running, steps: &Steps) -> Result<()> {
        if !self.foreground {
            say(format_args!("\nStop it, keeping its data:\n  flotilla down{}", self.location.flag(&running.dir)));
            return Ok(());
        }
        running.supervise(steps, || say("\nSupervising. Ctrl-C stops it, keeping its data.")).await?;
        say("Stopped.");
        Ok(())
    }
}

/// Prints commands to try, and gives the kubectl that they name.
pub fn offer(running: &Running, kubectl_commands: &[String]) -> String {
    let kubectl = running.spare_kubectl.as_deref().map_or_else(|| "kubectl".into(), shell_word);
    say(format_args!("\nUse it with kubectl:\n  export KUBECONFIG={}", shell_word(&running.dir.kubeconfig())));
    kubectl_commands.iter().for_each(|arguments| say(format_args!("  {kubectl} {arguments}")));
    kubectl
}

pub fn summary(running: &Running) -> String {
    let mut rows =
        vec![format!("  API server\t{}", running.server), format!("  Data and logs\t{}", running.dir.path().display())];
    if !running.members.is_empty() {
        rows.push(format!("  Members\t{}", running.members.join(", ")));
    }
    let caveat = match (running.members.is_empty(), running.bare_members) {
        (true, _) => {
            "It has no members of its own: `flotilla up --members 3` adds some, and `flotilla join` adds yours."
        }
        (false, false) => {
            "The members are real API servers, but their nodes and pods are simulated: no container runs."
        }
        (false, true) => "The members are bare: their nodes are simulated, and workloads on them get no pods.",
    };
    format!("\nThe control plane is running.\n{}\n{caveat}", table(&rows))
}
