//! The subcommands of `flotilla operator`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_hosted::operator::{bundle, follow};
use flotilla_object::{syntax, yaml};
use flotilla_runtime::operator::Bundle;
use flotilla_runtime::{Client, Key};
use serde_json::Value;

use crate::duration;
use crate::terminal::{Steps, say};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print the operator's CRD, account, roles and Deployment
    #[command(after_help = "Example:
  kubectl create namespace karmada-system
  flotilla operator manifests --image registry.example/flotilla:1 | kubectl apply -f -")]
    Manifests {
        /// Flotilla's image, for the operator and for the control planes that it installs
        #[arg(long, value_name = "IMAGE", value_parser = image)]
        image: String,
        /// Where the operator runs; it must exist
        #[arg(short, long, value_name = "NAME", default_value = "karmada-system", value_parser = name)]
        namespace: String,
        /// Confine the operator and its rights to the Karmadas of that namespace
        #[arg(long)]
        namespaced: bool,
        /// Secrets with which to pull the operator's image
        #[arg(long, value_name = "A,B", value_delimiter = ',')]
        image_pull_secrets: Vec<String>,
    },
    /// Wait until a Karmada is Ready, and fail once it has been Failed for 30 s
    #[command(after_help = "Example:\n  flotilla operator wait demo -n team-a")]
    Wait {
        #[command(flatten)]
        target: Target,
        /// Also wait until it runs this image of Flotilla
        #[arg(long, value_name = "IMAGE")]
        image: Option<String>,
        /// When to give up
        #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
        timeout: Duration,
    },
    /// Check, by dry runs, that a Karmada's control plane takes a sound policy and refuses an unsound one
    #[command(after_help = "Example:\n  flotilla operator check demo -n team-a")]
    Check(Target),
    /// Delete a Karmada and take its control plane down, even if no operator runs
    #[command(after_help = "Example:\n  flotilla operator remove demo -n team-a")]
    Remove {
        #[command(flatten)]
        target: Target,
        /// When to give up
        #[arg(long, value_name = "DURATION", default_value = "4m", value_parser = duration::parse)]
        timeout: Duration,
    },
}

#[derive(Debug, clap::Args)]
pub struct Target {
    /// The Karmada's name
    name: String,
    #[command(flatten)]
    home: Home,
}

// Where an operator's object is. A doc comment would become the help of each command that has these flags.
#[derive(Debug, clap::Args)]
pub struct Home {
    /// Its namespace [default: the context's, or the pod's]
    #[arg(short, long, value_name = "NAME", value_parser = name)]
    namespace: Option<String>,
    /// The kubeconfig of the cluster that holds it [default: as kubectl, else the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Home {
    /// A client, and the namespace.
    pub async fn connect(&self) -> Result<(Client, String)> {
        let client = Client::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        let namespace = self.namespace.as_deref().unwrap_or(client.default_namespace()).to_owned();
        Ok((client, namespace))
    }
}

impl Target {
    async fn connect(&self) -> Result<(Client, Key)> {
        let (client, namespace) = self.home.connect().await?;
        Ok((client, Key::new(&namespace, &self.name)))
    }
}

impl Command {
    /// `admission` is the server's own probe, which this crate cannot import.
    pub async fn run(self, admission: impl AsyncFn(&Client) -> Result<()>) -> Result<()> {
        match self {
            Self::Manifests { image, namespace, namespaced, image_pull_secrets: pull_secrets } => {
                print(&bundle::objects(&Bundle { name: bundle::NAME, image, namespace, namespaced, pull_secrets }))?;
            }
            Self::Wait { target, image, timeout } => {
                let (client, key) = target.connect().await?;
                let message = follow::wait(&client, &key, image.as_deref(), timeout, &Steps::default()).await?;
                say(format_args!("Karmada {key}: {message}."));
            }
            Self::Check(target) => {
                let (client, key) = target.connect().await?;
                let plane = follow::connect(&client, &key).await?;
                admission(&plane).await.with_context(|| format!("the control plane of Karmada {key} does not work"))?;
                say(format_args!("The control plane of Karmada {key} takes policies, at {}.", plane.server()));
            }
            Self::Remove { target, timeout } => {
                let (client, key) = target.connect().await?;
                let kept = follow::remove(&client, &key, timeout, &Steps::default()).await?;
                say(format_args!("Karmada {key} is gone."));
                kept.iter().for_each(|what| say(format_args!("Kept: {what}")));
            }
        }
        Ok(())
    }
}

/// Prints manifests, for `kubectl apply`.
pub fn print(objects: &[Value]) -> Result<()> {
    for object in objects {
        say(format_args!("---\n{}", yaml::to_string(object)?.trim_end()));
    }
    Ok(())
}

/// Parses the name of a namespace or a class.
pub fn name(text: &str) -> Result<String, String> {
    syntax::dns_label(text).map(|()| text.into())
}

/// Parses an image reference.
pub fn image(text: &str) -> Result<String, String> {
    let is_sound = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    if is_sound { Ok(text.into()) } else { Err("expected an image such as registry.example/flotilla:1".into()) }
}
