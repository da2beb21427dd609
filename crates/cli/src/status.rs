//! `flotilla status`: the fleet on one screen, once or as it changes.

mod print;
pub mod style;

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::Result;
use flotilla_insight::load::Status;
use flotilla_runtime::Client;
use tokio::time::sleep;

use self::style::Style;
use crate::{
    output::Format,
    plane::PlaneFlags,
    terminal::{aside, warn},
};

/// The least time between two reports of a watch.
const PAUSE: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show the clusters, and whatever is unscheduled, unapplied or unhealthy
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  flotilla status
  flotilla status -w -n shop
  flotilla status -o json | jq -e '.problems == []'")]
pub struct Args {
    /// Keep the report up to date
    #[arg(short, long)]
    watch: bool,
    /// Only the objects and policies of this namespace [default: all]
    #[arg(short, long)]
    namespace: Option<String>,
    /// List every problem, however many there are of a sort
    #[arg(long)]
    all: bool,
    /// The form of the result; with --watch, JSON is one line for each change
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let (client, style) = (Client::new(&args.plane.config().await?)?, Style::of_stdout());
    let mut status = Status::start(&client, args.namespace.clone().unwrap_or_default()).await?;
    if let (Some(namespace), None) = (status.confinement(), args.namespace) {
        aside(format!("Your rights show one namespace at a time. This is {namespace}; -n chooses another."));
    }
    let mut last = String::new();
    loop {
        let report = match status.report().await {
            Err(error) if !last.is_empty() => {
                warn(&format!("this is out of date: {error:#}"));
                status.changed().await;
                continue;
            }
            report => report?,
        };
        let text = match args.output {
            Format::Json if args.watch => serde_json::to_string(&report)?,
            Format::Json => serde_json::to_string_pretty(&report)?,
            Format::Text => print::text(&report, style, args.all),
        };
        if text != last {
            let lead = match args.output {
                Format::Text if args.watch && style.is_terminal => CLEAR_SCREEN,
                Format::Text if !last.is_empty() => "---\n",
                _ => "",
            };
            match writeln!(io::stdout(), "{lead}{text}") {
                // Its reader has had enough, as `head` does.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                written => written?,
            }
            last = text;
        }
        if !args.watch {
            return Ok(());
        }
        sleep(PAUSE).await;
        status.changed().await;
    }
}
