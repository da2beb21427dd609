//! `flotilla init replace-etcd-member`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_hosted::{self as hosted, Manager};
use flotilla_install::progress::Step;
use flotilla_object::syntax;
use flotilla_runtime::wait;

use crate::duration;
use crate::host::{DEFAULT_NAMESPACE, HostFlags};
use crate::terminal::{Steps, say};

/// Replace one of etcd's three members, whose node or disk is gone
///
/// The new member fetches the data from the other two, so both must work. It serves a control plane of the operator
/// or the chart too.
#[derive(Debug, clap::Args)]
#[group(id = "replace")]
#[command(after_help = "Example:\n  flotilla init replace-etcd-member karmada-etcd-b")]
pub struct Args {
    /// The name of the member's StatefulSet
    member: String,
    // Not `HostFlags`, whose global flags would reach the flags of `init` that have their names.
    /// The host cluster's kubeconfig [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The host cluster's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The installation's namespace on the host
    #[arg(long, short, value_name = "NAME", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// When to stop waiting
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    timeout: Duration,
}

pub async fn run(Args { member, kubeconfig, context, namespace, timeout }: Args) -> Result<()> {
    let host = HostFlags { kubeconfig, context, namespace };
    let (steps, namespace) = (Steps::default(), &host.namespace);
    for (what, name) in [("namespace", namespace), ("member's name", &member)] {
        syntax::dns_label(name).map_err(|why| anyhow::anyhow!("the {what} {why}"))?;
    }
    let (name, _) =
        member.rsplit_once("-etcd").context("name a member as its StatefulSet is named, such as karmada-etcd-b")?;
    let client = host.connect().await?;
    let load = async || {
        let found = hosted::load(&client, namespace, name).await?;
        found.with_context(|| {
            format!("the namespace {namespace} has no control plane {name}; name its namespace with -n")
        })
    };
    let installation = load().await?.installation;
    hosted::replace_member(&client, &installation, &member).await?;
    match installation.manager {
        Manager::Init => {
            let done = hosted::run(&client, &installation, &steps, timeout).await;
            done.map_err(|error| anyhow::anyhow!("{error:#}\n`flotilla init -n {namespace}` goes on from here."))?;
        }
        Manager::Operator => {
            let step = Step::begin(&steps, "replacement");
            let is_over = || async {
                ensure!(load().await?.replacing().is_none(), "the Karmada's Ready condition says what it waits for");
                Ok(())
            };
            wait::until("the operator to replace the member", timeout, is_over).await?;
            step.done("done by the operator");
        }
    }
    say(format_args!("The member {member} works again."));
    Ok(())
}
