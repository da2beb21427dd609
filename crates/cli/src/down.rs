//! `flotilla down`.

use anyhow::Result;
use flotilla_local as local;

use crate::location::Location;
use crate::terminal::{Steps, say};

/// Stop the control plane and the members that `up` started
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  flotilla down            Stop, and keep the data for the next `flotilla up`
  flotilla down --purge    Stop, and delete the data, certificates and logs")]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Also delete everything that `up` made in the directory
    #[arg(long)]
    purge: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let dir = args.location.directory()?;
    let path = dir.path().display();
    let Some(stopped) = local::down(&dir, args.purge, &Steps::default()).await? else {
        say(format_args!("There is no control plane in {path}."));
        return Ok(());
    };
    match stopped.processes {
        0 => say("Nothing was running."),
        1 => say("Stopped 1 process."),
        count => say(format_args!("Stopped {count} processes.")),
    }
    if !args.purge {
        say(format_args!("The data stays in {path}; `flotilla up{}` starts it again.", args.location.flag(&dir)));
    } else if stopped.left.is_empty() {
        say(format_args!("Removed all that `up` made in {path}."));
    } else {
        say(format_args!("Removed all that `up` made in {path}, and left: {}", stopped.left.join(", ")));
    }
    if let Some(prefix) = stopped.external_prefix {
        say(format_args!("The objects under {prefix} in the external etcd were not touched."));
    }
    if let Some(key) = stopped.kept_key {
        say(format_args!("Their encryption key is kept in {}, where `flotilla up` finds it.", key.display()));
    }
    Ok(())
}
