//! The flags that say where a control plane is, or is to be: in a directory, or on a host.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_hosted::{self as hosted, Stored};
use flotilla_local::Directory;
use flotilla_object::syntax;
use flotilla_runtime::Client;

use crate::host::HostFlags;
use crate::location::Location;

#[derive(Debug, clap::Args)]
pub struct Place {
    #[command(flatten)]
    pub location: Location,
    /// The host cluster's kubeconfig [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The host cluster's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The installation's namespace on the host
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// The installation's name, if the namespace has several
    #[arg(long, value_name = "NAME")]
    pub name: Option<String>,
}

impl Place {
    /// `None` if a flag names a host.
    pub fn directory(&self) -> Result<Option<Directory>> {
        if self.kubeconfig.is_none() && [&self.context, &self.namespace, &self.name].iter().all(|flag| flag.is_none()) {
            return self.location.directory().map(Some);
        }
        ensure!(
            !self.location.is_flag(),
            "--dir names a local installation, and the other flags one on a host; give one kind"
        );
        Ok(None)
    }

    pub fn host(&self, default_namespace: &str) -> Result<HostFlags> {
        let namespace = self.namespace.as_deref().unwrap_or(default_namespace);
        syntax::dns_label(namespace).map_err(|why| anyhow!("the namespace {why}"))?;
        self.name.as_deref().map(syntax::dns_label).transpose().map_err(|why| anyhow!("the name {why}"))?;
        Ok(HostFlags {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            namespace: namespace.into(),
        })
    }

    /// The installation of the given name, or else the namespace's only one.
    pub async fn installed(&self, client: &Client, namespace: &str) -> Result<Option<Stored>> {
        let names = hosted::list(client, namespace).await.context("cannot look for installations")?;
        match (&self.name, names.as_slice()) {
            (Some(name), _) | (None, [name]) => hosted::load(client, namespace, name).await,
            (None, []) => Ok(None),
            _ => bail!("choose with --name among the installations in {namespace}: {}", names.join(", ")),
        }
    }
}
