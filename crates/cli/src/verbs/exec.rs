//! `flotilla exec` and `flotilla attach`.

mod session;
mod tty;

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use flotilla_object::ObjectExt;

use super::pods::{Hunt, Pod};
use super::scope::{self, Scope, ScopeFlags, escape, namespace_name};
use super::{conclude, refusal};
use crate::duration;
use crate::terminal::{aside, warn};

/// Run a command in a container
///
/// Without --cluster, exactly one member must have the pod. The exit code is the command's.
#[derive(Debug, clap::Args)]
#[command(arg = refusal::refused("filename", "name the pod, or its workload as TYPE/NAME").short('f'))]
#[command(after_help = "Examples:
  flotilla exec web-0 --cluster east -- cat /etc/hosts
  flotilla exec -it deployment/web -C east -c app -- sh")]
pub struct Exec {
    #[command(flatten)]
    target: Target,
    /// The program and its arguments; no shell reads them
    #[arg(value_name = "COMMAND", last = true, required = true, help_heading = None)]
    command: Vec<String>,
}

/// Connect to the running process of a container
///
/// Without --cluster, exactly one member must have the pod.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  flotilla attach web-0 --cluster east
  flotilla attach -it console -C east")]
pub struct Attach {
    #[command(flatten)]
    target: Target,
}

#[derive(Debug, clap::Args)]
struct Target {
    /// A pod, or a workload or Service as TYPE/NAME
    #[arg(value_name = "POD")]
    pod: String,
    /// The container [default: the pod's default, or its first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
    /// Pass standard input on
    #[arg(short = 'i', long)]
    stdin: bool,
    /// With -i, give the process a terminal
    #[arg(short, long)]
    tty: bool,
    /// Print only what the process prints
    #[arg(short, long)]
    quiet: bool,
    /// How long to wait for a workload to have a pod
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    pod_running_timeout: Duration,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub async fn exec(args: Exec) -> Result<ExitCode> {
    let target = &args.target;
    let pod = target.find().await?;
    let container = pod.container(target.container.as_deref(), target.quiet)?.str_at(&["name"]);
    let command: String = args.command.iter().map(|word| format!("&command={}", escape(word))).collect();
    let path = format!("{}?container={}{command}", pod.path("exec")?, escape(container));
    session::run(&pod.site, &path, target.stdin, target.gets_terminal()).await.map_err(|it| pod.site.blame(it))
}

pub async fn attach(Attach { target }: Attach) -> Result<ExitCode> {
    let pod = target.find().await?;
    let container = pod.container(target.container.as_deref(), target.quiet)?;
    let name = container.str_at(&["name"]);
    ensure!(!target.stdin || container["stdin"] == true, "the container {name} takes no input; drop -i");
    // Whether the process has a terminal was settled when it started.
    let has_terminal = container["tty"] == true;
    if target.tty && !has_terminal && !target.quiet {
        warn(&format!("the container {name} has no terminal, so -t is without effect"));
    }
    let tty = has_terminal && (target.gets_terminal() || (target.stdin && stdin().is_terminal()));
    if tty && !target.quiet {
        aside("Attached. Press Enter if no prompt shows.");
    }
    let path = format!("{}?container={}", pod.path("attach")?, escape(name));
    session::run(&pod.site, &path, target.stdin, tty).await.map_err(|it| pod.site.blame(it))
}

impl Target {
    async fn find(&self) -> Result<Pod> {
        let sites = self.scope.sites(Scope::Members, self.namespace.as_deref()).await?;
        let namespace = scope::namespace(self.namespace.as_deref(), &sites);
        let (target, patience) = (Some(self.pod.as_str()), self.pod_running_timeout);
        let (mut pods, mut faults) =
            Hunt { target, selector: "", namespace, all_pods: false, patience }.find(&sites).await?;
        // A member that did not answer may hold the pod that was meant.
        if let Some(last) = faults.pop() {
            conclude(&faults);
            return Err(if pods.is_empty() { last } else { last.context("choose a member with --cluster") });
        }
        let holders: Vec<&str> = pods.iter().map(|pod| pod.site.name()).collect();
        ensure!(holders.len() <= 1, "{} is on {}; choose one with --cluster", self.pod, holders.join(", "));
        let Some(pod) = pods.pop() else { bail!("{} has no pods", self.pod) };
        let (name, phase) = (pod.object.name(), pod.object.str_at(&["status", "phase"]));
        ensure!(
            !matches!(phase, "Succeeded" | "Failed"),
            "pod {name} has ended; `flotilla logs` shows what it printed"
        );
        Ok(pod)
    }

    fn gets_terminal(&self) -> bool {
        let is_possible = self.stdin && stdin().is_terminal();
        if self.tty && !is_possible && !self.quiet {
            warn("-t needs -i and a terminal on standard input; going on without a terminal");
        }
        self.tty && is_possible
    }
}
