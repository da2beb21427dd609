//! `flotilla join`.

use std::time::Duration;

use anyhow::Result;
use flotilla_install::progress::{Progress, Step};
use flotilla_membership::{self as membership, DEFAULT_NAMESPACE, Join, Joined};
use flotilla_runtime::Client;

use crate::plane::{MemberFlags, PlaneFlags};
use crate::terminal::{Steps, say, table};

/// Long enough for a first probe. The cluster is joined whether or not it answers.
const READY_WAIT: Duration = Duration::from_secs(15);

/// Make a Kubernetes cluster a member of a control plane
///
/// It creates an account with full rights on the member, and gives its token to the control plane, which then
/// calls the member's API server. Run again, it repairs or updates the registration.
#[derive(Debug, clap::Args)]
#[group(id = "join")]
#[command(after_help = "Examples:
  flotilla join east --kubeconfig plane.yaml --cluster-kubeconfig east.yaml
  flotilla join west --karmada-context plane --cluster-context west --cluster-region us-west --cluster-zones a,b")]
pub struct Args {
    /// The member's name on the control plane
    name: String,
    #[command(flatten)]
    plane: PlaneFlags,
    #[command(flatten)]
    member: MemberFlags,
    /// The namespace for the credentials, on the member and on the control plane
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAMESPACE)]
    cluster_namespace: String,
    /// Who hosts the member, for policies that spread by provider
    #[arg(long, value_name = "NAME")]
    cluster_provider: Option<String>,
    /// The member's region, for policies that spread by region
    #[arg(long, value_name = "NAME")]
    cluster_region: Option<String>,
    /// The member's zones, for policies that spread by zone
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    cluster_zones: Option<Vec<String>>,
    /// Act on the control plane as this user
    #[arg(long, value_name = "USER")]
    karmada_as: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long, value_name = "GROUP", requires = "karmada_as")]
    karmada_as_group: Option<Vec<String>>,
    /// The UID of that user
    #[arg(long, value_name = "UID", requires = "karmada_as")]
    karmada_as_uid: Option<String>,
    /// Make every check, list what would be created, and change nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dry_run: Option<bool>,
}

pub async fn run(args: Args) -> Result<()> {
    let mut config = args.plane.config().await?;
    if args.karmada_as.is_some() {
        config.auth_info.impersonate = args.karmada_as;
        config.auth_info.impersonate_groups = args.karmada_as_group;
        config.auth_info.impersonate_uid = args.karmada_as_uid;
    }
    let (plane, member, name) = (Client::new(&config)?, args.member.connect().await?, args.name);
    let request = Join {
        name: name.clone(),
        namespace: args.cluster_namespace,
        provider: args.cluster_provider,
        region: args.cluster_region,
        zones: args.cluster_zones.map(|zones| zones.into_iter().filter(|zone| !zone.is_empty()).collect()),
        dry_run: args.dry_run == Some(true),
    };
    let steps = Steps::default();
    let step = Step::begin(&steps, format!("joining {name}"));
    let joined = membership::join(&plane, &member, &request).await?;
    match membership::other_planes(&plane, &member, &name).await {
        Ok(others) if others.is_empty() => {}
        Ok(others) => steps.note(&format!(
            "this cluster already belongs to another control plane: {}. Each has every right on it, and an object \
             that one has put there is a conflict for the other. If that is not meant, unjoin it from one.",
            Vec::from_iter(others).join("; ")
        )),
        Err(error) => steps.note(&format!("cannot tell whether another control plane has this cluster: {error:#}")),
    }
    let result = match joined {
        Joined::New => "is joined",
        Joined::Updated => "was already joined, and is now up to date",
        Joined::Unchanged => "is already joined; nothing was changed",
        Joined::WouldCreate(missing) => {
            drop(step);
            let rows: Vec<_> = missing.iter().map(|(place, object)| format!("  on the {place}\t{object}")).collect();
            let what = if rows.is_empty() { " nothing".into() } else { format!(":\n{}", table(&rows)) };
            say(format_args!("Dry run: cluster {name} can be joined. That would create{what}"));
            return Ok(());
        }
    };
    let ready = membership::wait_until_ready(&plane, &name, READY_WAIT).await;
    drop(step);
    say(format_args!("Cluster {name} {result}."));
    if let Err(error) = ready {
        steps.note(&format!("{error:#}. Follow it with `kubectl describe cluster {name}`."));
    }
    Ok(())
}
