//! `flotilla why`: prints the story of one object.

use anyhow::{Result, bail};
use flotilla_insight::load;
use flotilla_runtime::Client;

use crate::{output::Format, plane::PlaneFlags, status::style::one_line, terminal::say};

/// Say where an object went and why, or what is holding it up
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  flotilla why deployment/web -n shop
  flotilla why clusterrole/reader -o json")]
pub struct Args {
    /// The object on the control plane; KIND may be a short name, and may end in .GROUP
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Its name, if that is not given after a slash
    name: Option<String>,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let (kind, name) = match (args.object.split_once('/'), &args.name) {
        (Some(parts), None) => parts,
        (None, Some(name)) => (args.object.as_str(), name.as_str()),
        (None, None) => bail!("{:?} is not KIND/NAME; write it as in deployment/web", args.object),
        (Some(_), Some(_)) => bail!("give one object, as in deployment/web"),
    };
    let client = Client::new(&args.plane.config().await?)?;
    let namespace = args.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(client.default_namespace());
    let story = load::why(&client, kind, namespace, name).await?;
    story.unknown.iter().for_each(|it| eprintln!("warning: {}", one_line(it)));
    say(match args.output {
        Format::Json => serde_json::to_string_pretty(&story)?,
        Format::Text => story.to_string(),
    });
    Ok(())
}
