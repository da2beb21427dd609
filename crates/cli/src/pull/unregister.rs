//! `flotilla unregister`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use flotilla_membership::DEFAULT_NAMESPACE;
use flotilla_membership::pull::{self, Unregister};
use flotilla_runtime::Client;

use crate::plane::MemberFlags;
use crate::terminal::Steps;
use crate::unjoin::{self, RemovalFlags};

/// Take a pull member out of its control plane and remove its agent, leaving its workloads running
///
/// It needs only the member's kubeconfig, since an agent may delete its own Cluster. It lists all that it leaves.
#[derive(Debug, clap::Args)]
#[group(id = "unregister")]
#[command(after_help = "Examples:
  flotilla unregister east --cluster-kubeconfig east.yaml
  flotilla unregister east --cluster-context east --karmada-config plane.yaml --delete-workloads")]
pub struct Args {
    /// The member's name on the control plane
    name: String,
    #[command(flatten)]
    member: MemberFlags,
    /// The control plane's kubeconfig [default: the agent's own]
    #[arg(long, value_name = "FILE")]
    karmada_config: Option<PathBuf>,
    /// The control plane's context; without --karmada-config, in the kubeconfig that kubectl would use
    #[arg(long, value_name = "NAME")]
    karmada_context: Option<String>,
    /// The agent's namespace on the member
    #[arg(long, short, value_name = "NAME", default_value = pull::DEFAULT_NAMESPACE)]
    namespace: String,
    /// The agent's Deployment
    #[arg(long, value_name = "NAME", default_value = pull::AGENT)]
    agent_name: String,
    /// Only karmada-cluster, the one namespace in which an agent has Secrets
    #[arg(long, value_name = "NAME", value_parser = [DEFAULT_NAMESPACE])]
    cluster_namespace: Option<String>,
    #[command(flatten)]
    removal: RemovalFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let (file, context) = (args.karmada_config.as_deref(), args.karmada_context.as_deref().filter(|it| !it.is_empty()));
    let plane = match file.is_some() || context.is_some() {
        true => Some(Client::connect(file, context).await.context("cannot find the control plane")?),
        false => None,
    };
    let removal = args.removal.request(args.name, args.cluster_namespace);
    let request = Unregister { removal, namespace: args.namespace, deployment: args.agent_name };
    let report = pull::unregister(plane.as_ref(), &args.member.connect().await?, &request, &Steps::default()).await?;
    unjoin::print(&request.removal, &report, ["registered", "unregistered"]);
    Ok(())
}
