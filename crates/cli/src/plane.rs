//! The flags that choose a control plane and a member, as karmadactl spells them.

use std::path::PathBuf;

use anyhow::{Context, Result};
use flotilla_membership::Member;
use flotilla_runtime::{Config, kubeconfig};

#[derive(Debug, clap::Args)]
pub struct PlaneFlags {
    /// The control plane's kubeconfig [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The control plane's context [default: the current one]
    #[arg(long, visible_alias = "context", value_name = "NAME")]
    pub karmada_context: Option<String>,
}

impl PlaneFlags {
    pub async fn config(&self) -> Result<Config> {
        let context = self.karmada_context.as_deref().filter(|name| !name.is_empty());
        kubeconfig::load(self.kubeconfig.as_deref(), context).await.context("cannot find the control plane")
    }
}

#[derive(Debug, clap::Args)]
pub struct MemberFlags {
    /// The member's kubeconfig [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The member's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
}

impl MemberFlags {
    pub fn are_given(&self) -> bool {
        self.cluster_kubeconfig.is_some() || self.cluster_context.is_some()
    }

    /// As karmadactl has it, a context that is called as the cluster is goes before the current one.
    pub async fn config_of(&self, cluster: &str) -> Result<Config> {
        let file = self.cluster_kubeconfig.as_deref();
        let is_context = kubeconfig::read(file)?.is_some_and(|all| all.contexts.iter().any(|it| it.name == cluster));
        let context = self.cluster_context.as_deref().filter(|name| !name.is_empty());
        kubeconfig::load(file, context.or(is_context.then_some(cluster))).await.context("cannot find the member")
    }

    pub async fn connect(&self) -> Result<Member> {
        let context = self.cluster_context.as_deref().filter(|name| !name.is_empty());
        Member::connect(self.cluster_kubeconfig.as_deref(), context).await.context("cannot find the member")
    }
}
