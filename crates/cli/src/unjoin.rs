//! `flotilla unjoin`.

use std::time::Duration;

use anyhow::Result;
use flotilla_membership::{self as membership, Unjoin, Unjoined};
use flotilla_runtime::Client;

use crate::duration;
use crate::plane::{MemberFlags, PlaneFlags};
use crate::terminal::{Steps, say, table};

/// Take a member out of a control plane, leaving its workloads running
///
/// The control plane revokes its credential, if it reaches the member. Given the member's kubeconfig or context,
/// this command does so in any case, and removes the accounts' namespace. It lists all that it leaves.
#[derive(Debug, clap::Args)]
#[group(id = "unjoin")]
#[command(after_help = "Examples:
  flotilla unjoin east --kubeconfig plane.yaml --cluster-kubeconfig east.yaml
  flotilla unjoin east --cluster-context east --delete-workloads
  flotilla unjoin lost --force --wait 10s")]
pub struct Args {
    /// The member's name on the control plane
    name: String,
    #[command(flatten)]
    plane: PlaneFlags,
    #[command(flatten)]
    member: MemberFlags,
    /// The namespace of the credentials [default: the one that it was joined with]
    #[arg(long, value_name = "NAME")]
    cluster_namespace: Option<String>,
    #[command(flatten)]
    removal: RemovalFlags,
}

#[derive(Debug, clap::Args)]
pub struct RemovalFlags {
    /// First delete from the member all that was propagated to it
    #[arg(long)]
    delete_workloads: bool,
    /// When the wait is over, remove the cluster whatever blocks it, and list what is left
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    force: Option<bool>,
    /// How long to wait for the control plane to let go of the cluster
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
    wait: Duration,
    /// List what would be removed and what would be left, and change nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dry_run: Option<bool>,
}

impl RemovalFlags {
    pub fn request(&self, name: String, namespace: Option<String>) -> Unjoin {
        let (force, dry_run) = (self.force == Some(true), self.dry_run == Some(true));
        Unjoin { name, namespace, delete_workloads: self.delete_workloads, force, wait: self.wait, dry_run }
    }
}

pub async fn run(args: Args) -> Result<()> {
    let plane = Client::new(&args.plane.config().await?)?;
    let member = if args.member.are_given() { Some(args.member.connect().await?) } else { None };
    let request = args.removal.request(args.name, args.cluster_namespace);
    let report = membership::unjoin(&plane, member.as_ref(), &request, &Steps::default()).await?;
    print(&request, &report, ["joined", "unjoined"]);
    Ok(())
}

pub fn print(request: &Unjoin, report: &Unjoined, [inside, outside]: [&str; 2]) {
    let (name, (removed, left)) =
        (&request.name, if request.dry_run { ("Would remove", "Would leave") } else { ("Removed", "Left") });
    match &report.forced_past {
        _ if request.dry_run => say(format_args!("Dry run: cluster {name} is still {inside}.")),
        Some(blocker) => say(format_args!("Cluster {name} is {outside} by force: {blocker}")),
        None => say(format_args!("Cluster {name} is {outside}.")),
    }
    report.credential.iter().for_each(say);
    let rows: Vec<_> = report.removed.iter().map(|(place, object)| format!("  from the {place}\t{object}")).collect();
    if !rows.is_empty() {
        say(format_args!("\n{removed}:\n{}", table(&rows)));
    }
    let mut heading = None;
    for item in &report.left {
        if heading.replace((item.place, &item.why)) != Some((item.place, &item.why)) {
            say(format_args!("\n{left} on the {} ({}):", item.place, item.why));
        }
        say(format_args!("  {}", item.object));
    }
}
