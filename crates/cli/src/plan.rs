//! `flotilla plan`: reads the files and the control plane, and prints what applying the one to the other would do.

pub mod print;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use flotilla_insight::load::{self, Manner};
use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::Client;
use serde_json::Value;

use crate::{
    interpret::inputs, output::Format, plane::PlaneFlags, status::style::Style, terminal::say, verbs::manifests,
};

/// Show what applying files would create, change, move or delete on each cluster
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Nothing is written. The exit code is 0 if nothing would change, 1 if something would, and 2 on an error.

Examples:
  flotilla plan -f policy.yaml
  flotilla plan -R -f manifests/ -n shop --summary
  helm template shop ./chart | flotilla plan -f - -o json"
)]
pub struct Args {
    /// A file, a directory, or - for standard input
    #[arg(short, long, value_name = "PATH", required_unless_present = "kustomize", value_delimiter = ',')]
    filename: Vec<PathBuf>,
    /// A directory with a kustomization, which kubectl builds
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["filename", "recursive"])]
    kustomize: Option<PathBuf>,
    /// Read the directories within a directory too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// The namespace of objects that name none [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Leave the diffs out of the text
    #[arg(long, conflicts_with = "output")]
    summary: bool,
    /// Plan for `kubectl apply --server-side`
    #[arg(long)]
    server_side: bool,
    /// Take over fields that another manager holds
    #[arg(long, requires = "server_side")]
    force_conflicts: bool,
    /// The name that the files would be applied under [default: kubectl's]
    #[arg(long, value_name = "NAME")]
    field_manager: Option<String>,
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    plane: PlaneFlags,
}

/// Whether anything would change.
pub async fn run(args: Args) -> Result<bool> {
    let objects = match &args.kustomize {
        Some(directory) => manifests::kustomized(directory, args.namespace.as_deref())?,
        None => read(&args.filename, args.recursive)?,
    };
    let client = Client::new(&args.plane.config().await?)?;
    let manner = Manner { server_side: args.server_side, force: args.force_conflicts, manager: args.field_manager };
    let forecast = load::what_if(&client, objects, args.namespace.as_deref(), manner).await?;
    say(match args.output {
        Format::Json => serde_json::to_string_pretty(&print::json(&forecast))?,
        Format::Text => print::text(&forecast, Style::of_stdout(), !args.summary),
    });
    Ok(forecast.differs())
}

pub fn objects(bytes: &[u8]) -> Result<Vec<Value>> {
    let objects = yaml::objects(bytes)?;
    for (number, object) in (1..).zip(&objects) {
        ensure!(!object.name().is_empty(), "object {number} has no metadata.name; give it one, as text");
    }
    Ok(objects)
}

fn read(paths: &[PathBuf], recursive: bool) -> Result<Vec<Value>> {
    ensure!(paths.iter().filter(|path| inputs::is_stdin(path)).count() <= 1, "standard input can be read only once");
    let mut found = Vec::new();
    for path in paths {
        for file in inputs::files(path, recursive).with_context(|| format!("cannot read {}", path.display()))? {
            found.extend(inputs::parse(&file, objects)?);
        }
    }
    ensure!(
        !found.is_empty(),
        "the files hold no object; in a directory only .yaml, .yml and .json are read, and -R goes deeper"
    );
    Ok(found)
}
