//! `flotilla register`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_install::progress::{Progress, Step};
use flotilla_membership::pull::trust::Discovery;
use flotilla_membership::pull::{self, Register, Registered, Workload};
use flotilla_membership::{self as membership, Member};
use flotilla_runtime::{Client, kubeconfig};

use super::profile::{self, ProfileFlags};
use crate::duration;
use crate::terminal::{Steps, say};

/// Make a Kubernetes cluster a member in pull mode, by installing an agent on it
///
/// The agent calls the control plane, which needs neither a route to the member nor a credential for it. Run
/// again, it updates the agent.
#[derive(Debug, clap::Args)]
#[group(id = "register")]
#[command(after_help = "Examples:
  flotilla token create --print-register-command --kubeconfig plane.yaml
  flotilla register plane.example:5443 --token TOKEN --discovery-token-ca-cert-hash sha256:HASH \\
    --kubeconfig east.yaml --cluster-name east --image registry.example/flotilla:1")]
pub struct Args {
    /// The control plane's API server, as HOST:PORT, which the member's pods must reach too
    endpoint: String,
    /// The member's kubeconfig [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The member's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The member's name on the control plane [default: that of the context's cluster]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// From `flotilla token create`
    #[arg(long, value_name = "TOKEN", env = "FLOTILLA_TOKEN", hide_env_values = true)]
    token: String,
    /// The hash of the control plane's authority, which `token create --print-register-command` prints
    #[arg(long, value_name = "sha256:HASH,...", value_delimiter = ',')]
    discovery_token_ca_cert_hash: Vec<String>,
    /// Go without that hash, so that anyone who has the token can pose as the control plane
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    discovery_token_unsafe_skip_ca_verification: Option<bool>,
    /// How long to try to reach the control plane
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    discovery_timeout: Duration,
    /// Flotilla's image, for the agent; `flotilla image` makes one
    #[arg(long, visible_alias = "karmada-agent-image", value_name = "IMAGE")]
    image: Option<String>,
    /// Secrets in the agent's namespace with which to pull it
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    image_pull_secrets: Vec<String>,
    /// How many pods the agent has; one works at a time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    karmada_agent_replicas: u16,
    /// The agent's namespace on the member
    #[arg(long, short, value_name = "NAME", default_value = pull::DEFAULT_NAMESPACE)]
    namespace: String,
    #[command(flatten)]
    profile: ProfileFlags,
    /// How long the agent's certificate lasts
    #[arg(long, value_name = "SECONDS", default_value_t = 31_536_000, value_parser = clap::value_parser!(i32).range(600..))]
    cert_expiration_seconds: i32,
    /// Whether the agent renews its certificate [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_cert_rotation: Option<bool>,
    /// How long to wait for the cluster to be Ready; it is registered either way
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
    wait: Duration,
    /// Check the member, the token and the hash, list what would be created, and change nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dry_run: Option<bool>,
}

pub async fn run(args: Args) -> Result<()> {
    let token = args.token.parse().context("invalid --token")?;
    ensure!(
        !args.discovery_token_ca_cert_hash.is_empty() || args.discovery_token_unsafe_skip_ca_verification == Some(true),
        "pass --discovery-token-ca-cert-hash, which `flotilla token create --print-register-command` prints"
    );
    let image = args.image.clone().filter(|image| !image.is_empty() && !image.contains(char::is_whitespace));
    let image = image.context("pass --image with Flotilla's image; `flotilla image` makes one")?;
    let context = args.context.as_deref().filter(|name| !name.is_empty());
    let member = Member::connect(args.kubeconfig.as_deref(), context).await.context("cannot find the member")?;
    let name = args.cluster_name.clone().map_or_else(|| default_name(&args, context), Ok)?;
    let mut profile = args.profile.profile(&name, &args.namespace, Duration::ZERO)?;
    profile.api_endpoint.get_or_insert_with(|| member.url());
    let mut flags = profile::flags(&profile);
    flags.extend((args.enable_cert_rotation == Some(false)).then(|| "--controllers=*,-certRotation".into()));

    let (endpoint, pins) = (args.endpoint, args.discovery_token_ca_cert_hash);
    let (replicas, pull_secrets) = (args.karmada_agent_replicas, args.image_pull_secrets);
    let request = Register {
        name: name.clone(),
        discovery: Discovery { endpoint, token, pins, timeout: args.discovery_timeout },
        namespace: args.namespace,
        certificate_seconds: args.cert_expiration_seconds.into(),
        workload: Some(Workload { image, replicas, pull_secrets, flags }),
        dry_run: args.dry_run == Some(true),
    };
    let steps = Steps::default();
    let step = Step::begin(&steps, format!("registering {name}"));
    let (result, credential) = match pull::register(&member, &request, &steps).await? {
        Registered::New(credential) => ("is registered", credential),
        Registered::Kept(credential) => ("was already registered, and its agent is now up to date", credential),
        Registered::WouldCreate(missing) => {
            drop(step);
            let rows: String = missing.iter().map(|object| format!("\n  {object}")).collect();
            let what = if rows.is_empty() { " nothing".into() } else { format!(":{rows}") };
            say(format_args!("Dry run: the token is good. Registering {name} would create on the member{what}"));
            say("Whether the name is free is known only when it is claimed.");
            return Ok(());
        }
    };
    let ready = membership::wait_until_ready(&Client::new(&credential.config)?, &name, args.wait).await;
    drop(step);
    say(format_args!("Cluster {name} {result}. Its certificate lasts until {}.", credential.holder.end));
    if let Err(error) = ready {
        let (namespace, agent) = (&request.namespace, pull::AGENT);
        steps.note(&format!("{error:#}. On the member, see `kubectl -n {namespace} logs deployment/{agent}`."));
    }
    Ok(())
}

fn default_name(args: &Args, context: Option<&str>) -> Result<String> {
    let file = kubeconfig::read(args.kubeconfig.as_deref())?.unwrap_or_default();
    let chosen = file.contexts.iter().find(|named| Some(&*named.name) == context.or(file.current_context.as_deref()));
    chosen.and_then(|named| Some(named.context.as_ref()?.cluster.clone())).context("pass --cluster-name")
}
