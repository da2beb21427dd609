//! `flotilla image list`: the images of what `init` would install.

use std::path::PathBuf;

use anyhow::Result;
use flotilla_hosted::image::Reference;
use flotilla_install::findings::Findings;
use flotilla_install::pki;

use super::given::{Entry, Given};
use super::{config, request};
use crate::host::DEFAULT_NAMESPACE;
use crate::terminal::{Steps, say};

/// Stands in for Flotilla's image, which has no default.
const UNNAMED: &str = "flotilla:unnamed";

/// List the images that an install needs, one a line
///
/// It takes the flags and the configuration file of `init`, and contacts nothing.
#[derive(Debug, clap::Args)]
#[group(id = "image-list")]
#[command(after_help = "Examples:
  flotilla image list                                              What to copy
  flotilla image list --private-image-registry registry.example    Where `init` will look for the copies")]
pub struct Args {
    /// A KarmadaInitConfig file; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    given: Given,
}

pub fn run(Args { config, mut given }: Args) -> Result<()> {
    let mut findings = Findings::default();
    if let Some(path) = &config {
        given.fill_from(config::read(path, &mut findings)?, &mut findings);
    }
    if given.filled("image").or(given.filled("private-image-registry")).is_none() {
        given.0.insert("image".into(), Entry { origin: "--image".into(), value: UNNAMED.into() });
        findings.note("an install also needs Flotilla's own image: `flotilla image` makes it, and --image names it");
    }
    let installation = request::apply(&given, request::fresh(DEFAULT_NAMESPACE), &pki::given::read, &mut findings);
    let images: Vec<_> = installation.images().into_iter().filter(|image| *image != UNNAMED).collect();
    for image in &images {
        let name = image.split_once('@').map_or(*image, |(name, _digest)| name);
        if let Err(why) = name.parse::<Reference>() {
            findings.problem(format!("{image:?} is not an image: {why}"));
        }
    }
    findings.conclude(&Steps::default())?;
    images.into_iter().for_each(say);
    Ok(())
}
