//! `flotilla diff`: each copy against what it should be.

use anyhow::{Result, ensure};
use flotilla_insight::{
    comparison::{Comparison, Likeness},
    load,
};
use flotilla_runtime::Client;
use serde_json::{Value, json};

use crate::{
    hunks::{diff, painted},
    object::OneObject,
    output::Format,
    plane::PlaneFlags,
    status::style::{Colour, Style, one_line},
    terminal::{aside, say, warn},
};

/// Show how the copies on members differ from what they should be
///
/// Without an object it compares all, or those of the namespace. Lines with - are the member's. Secrets are masked.
#[derive(Debug, clap::Args)]
#[command(after_help = "The exit code is 0 if no copy differs, 1 if one does, and 2 if some copy cannot be compared.

Examples:
  flotilla diff deployment/web -n shop
  flotilla diff -n shop --summary
  flotilla diff -o json")]
pub struct Args {
    #[command(flatten)]
    object: OneObject,
    /// Name the fields, and leave out their values
    #[arg(long, conflicts_with = "output")]
    summary: bool,
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    plane: PlaneFlags,
}

/// Whether any copy differs.
pub async fn run(args: Args) -> Result<bool> {
    let (object, client) = (args.object.named()?, Client::new(&args.plane.config().await?)?);
    let comparison = load::compare(&client, object, args.object.namespace(&client)).await?;
    let [differing, unknown] = [Likeness::Differs, Likeness::Unknown].map(|state| comparison.count(state));
    let all = comparison.copies.len();
    match args.output {
        Format::Json => say(format_args!("{:#}", as_json(&comparison))),
        Format::Text => {
            print(&comparison, Style::of_stdout(), !args.summary);
            comparison.warnings.iter().for_each(|warning| warn(warning));
            aside(format!("Copies that differ: {differing} of {all}."));
        }
    }
    ensure!(unknown == 0, "{unknown} of {all} copies cannot be compared; `flotilla status` shows their clusters");
    Ok(differing > 0)
}

fn as_json(comparison: &Comparison) -> Value {
    let mut report = json!(comparison);
    for (index, copy) in comparison.copies.iter().enumerate() {
        report["copies"][index]["diff"] = diff(&copy.live, &copy.wanted).into();
    }
    report
}

fn print(comparison: &Comparison, style: Style, with_values: bool) {
    for copy in comparison.copies.iter().filter(|copy| copy.state != Likeness::Same) {
        let title = style.paint(Colour::Bold, &one_line(&format!("{} on {}", copy.object, copy.cluster)));
        say(format!("{title}: {}", one_line(copy.message.as_deref().unwrap_or_default())));
        let hunks = if with_values { diff(&copy.live, &copy.wanted) } else { String::new() };
        if !hunks.is_empty() {
            say(format!("--- on {}\n+++ as it should be", copy.cluster));
            painted(&hunks, style).chain([String::new()]).for_each(say);
        }
    }
}
