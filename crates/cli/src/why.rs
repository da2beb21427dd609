//! `flotilla why`: prints the story of one object.

use anyhow::Result;
use flotilla_insight::load;
use flotilla_runtime::Client;

use crate::{object::OneObject, output::Format, plane::PlaneFlags, status::style::one_line, terminal::say};

/// Say where an object went and why, or what is holding it up
#[derive(Debug, clap::Args)]
#[command(mut_arg("object", |it| it.required(true)), after_help = "Examples:
  flotilla why deployment/web -n shop
  flotilla why clusterrole/reader -o json")]
pub struct Args {
    #[command(flatten)]
    object: OneObject,
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let (object, client) = (args.object.required()?, Client::new(&args.plane.config().await?)?);
    let story = load::why(&client, object, args.object.namespace(&client)).await?;
    story.unknown.iter().for_each(|it| eprintln!("warning: {}", one_line(it)));
    say(match args.output {
        Format::Json => serde_json::to_string_pretty(&story)?,
        Format::Text => story.to_string(),
    });
    Ok(())
}
