//! `flotilla image`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flotilla_hosted::image::{self, Reference};

use crate::init::list;
use crate::terminal::say;

/// Write a container image of this binary, or list the images that an install needs
///
/// The image holds the binary and the libraries that it runs on, and takes no container engine to make. The
/// archive is read by `ctr images import`, `docker load` and `crane push`.
#[derive(Debug, clap::Args)]
#[group(id = "image-archive")]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(after_help = "Examples:
  flotilla image --tag registry.example/flotilla:v1 --output flotilla.tar
  flotilla image --tag localhost/flotilla:v1 --output - | ctr -n k8s.io images import -
  flotilla image list --private-image-registry registry.example")]
pub struct Args {
    /// The image's name
    #[arg(long, short, value_name = "NAME:TAG", required = true)]
    tag: Option<Reference>,
    /// The archive to write; - for standard output
    #[arg(long, short, value_name = "FILE", required = true)]
    output: Option<PathBuf>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    List(list::Args),
}

pub fn run(args: Args) -> Result<()> {
    if let Some(Action::List(args)) = args.action {
        return list::run(args);
    }
    let (tag, output) = args.tag.zip(args.output).context("both --tag and --output are needed")?;
    if output == Path::new("-") {
        ensure!(!io::stdout().is_terminal(), "an archive cannot be shown on a terminal; redirect it, or name a file");
        return image::write(&tag, io::stdout().lock()).map(drop);
    }
    let written = image::save(&tag, &output)?;
    say(format_args!("Wrote {tag} for {} to {}\n{}", written.platform, output.display(), written.digest));
    Ok(())
}
