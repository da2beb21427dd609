//! The flags that choose a host cluster and the installation on it.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use flotilla_hosted::{self as hosted, Installation, Stored};
use flotilla_object::syntax;
use flotilla_runtime::Client;

pub const DEFAULT_NAMESPACE: &str = "karmada-system";

#[derive(Debug, clap::Args)]
pub struct HostFlags {
    /// The host cluster's kubeconfig [default: as kubectl]
    #[arg(long, value_name = "FILE", global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The host cluster's context [default: the current one]
    #[arg(long, value_name = "NAME", global = true)]
    pub context: Option<String>,
    /// The installation's namespace on the host
    #[arg(long, short, value_name = "NAME", default_value = DEFAULT_NAMESPACE, global = true)]
    pub namespace: String,
}

impl HostFlags {
    /// The host, and what `init` has installed in the namespace.
    pub async fn find(&self) -> Result<(Client, Option<Stored>)> {
        syntax::dns_label(&self.namespace).map_err(|why| anyhow!("the namespace {why}"))?;
        let client = self.connect().await?;
        let stored = self.load(&client).await?;
        Ok((client, stored))
    }

    pub async fn connect(&self) -> Result<Client> {
        let context = self.context.as_deref().filter(|name| !name.is_empty());
        Client::connect(self.kubeconfig.as_deref(), context).await.context("cannot find the host cluster")
    }

    pub async fn load(&self, client: &Client) -> Result<Option<Stored>> {
        let found = hosted::load(client, &self.namespace, &Installation::default().name).await;
        found.with_context(|| format!("cannot look for an installation in the namespace {}", self.namespace))
    }
}
