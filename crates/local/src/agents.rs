//! Registering the local members that pull, as `token create` and `register` would.

use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_install::files;
use flotilla_install::pki::DEFAULT_VALIDITY;
use flotilla_install::progress::Progress;
use flotilla_membership::Member;
use flotilla_membership::pull::token::{self, Terms};
use flotilla_membership::pull::trust::{self, Discovery};
use flotilla_membership::pull::{self, Register, Registered};
use flotilla_runtime::kubeconfig;

use super::directory::Directory;
use super::layout::{PLANE, agent_kubeconfig, agent_name};
use super::process::Process;

/// Gives the member's agent a kubeconfig that works, which is what puts its process in the layout.
pub async fn register(dir: &Directory, member: &Member, name: &str, progress: &dyn Progress) -> Result<()> {
    let stored = match pull::stored(member, pull::DEFAULT_NAMESPACE).await? {
        Some(stored) if stored.cluster(name).await.is_ok_and(|found| found.is_some()) => stored,
        _ => with_token(dir, member, name, progress).await?,
    };
    files::write(&agent_kubeconfig(dir, name), &stored.text)
}

/// Stops the agent of a member that no longer pulls.
pub async fn dismiss(dir: &Directory, member: &str) -> Result<()> {
    let name = agent_name(member);
    if let Some(process) = Process::find(dir, &name) {
        process.stop(&name, Duration::from_secs(10)).await?;
    }
    [dir.pid_file(&name), dir.log(&name), agent_kubeconfig(dir, member)].iter().try_for_each(|file| files::remove(file))
}

async fn with_token(dir: &Directory, member: &Member, name: &str, progress: &dyn Progress) -> Result<pull::Stored> {
    let (config, plane) =
        (kubeconfig::load(Some(&dir.kubeconfig()), Some(PLANE)).await?, super::connect(dir, PLANE).await?);
    let terms = Terms { cluster: Some(name.into()), ..Terms::lasting(Duration::from_secs(600)) };
    let token = token::create(&plane, &terms).await?;
    let discovery = Discovery {
        endpoint: config.cluster_url.to_string(),
        token: token.clone(),
        pins: config.root_cert.iter().flatten().filter_map(|der| trust::pin(der)).collect(),
        timeout: Duration::from_secs(60),
    };
    let request = Register {
        name: name.into(),
        discovery,
        namespace: pull::DEFAULT_NAMESPACE.into(),
        certificate_seconds: DEFAULT_VALIDITY.as_secs().try_into()?,
        workload: None,
        dry_run: false,
    };
    let registered = pull::register(member, &request, progress).await;
    let deleted = token::delete(&plane, &token.id).await;
    let stored = match registered? {
        Registered::New(stored) | Registered::Kept(stored) => Some(stored),
        Registered::WouldCreate(_) => None,
    };
    deleted.and(stored.context("no credential was issued"))
}
