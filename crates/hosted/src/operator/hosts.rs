//! The cluster that runs a Karmada's pods: how to reach it, and how to hear of changes there.

use anyhow::{Context, Result, ensure};
use flotilla_api::operator::Karmada;
use flotilla_object::digest;
use flotilla_runtime::{Client, Endpoint, Selection, Store, Task, kubeconfig, watch};

use super::secrets::Secret;
use crate::{INSTANCE_LABEL, Installation};

/// In `status.host`, the cluster that holds the Karmada.
const LOCAL: &str = "local";

pub(super) struct Host {
    pub client: Client,
    /// As in `status.host`.
    pub address: String,
    /// Changes with the address or the credentials.
    pub fingerprint: String,
}

impl Host {
    /// Refuses a host that would leave a control plane running, unattended, on an earlier one.
    pub async fn of(home: &Client, karmada: &Karmada, installation: &Installation) -> Result<Self> {
        let (host, earlier) = (Self::connect(home, karmada).await?, &karmada.status.host);
        if !earlier.is_empty() && *earlier != host.address {
            ensure!(
                crate::load(&host.client, &installation.namespace, &installation.name).await?.is_some(),
                "spec.hostCluster: the control plane is on the host {earlier:?} and cannot move to {:?}; put the \
                 field back, or make another Karmada",
                host.address
            );
        }
        Ok(host)
    }

    async fn connect(home: &Client, karmada: &Karmada) -> Result<Self> {
        let cluster = &karmada.spec.host_cluster;
        if cluster.secret_ref.name.is_empty() {
            return Ok(Self { client: home.clone(), address: LOCAL.into(), fingerprint: String::new() });
        }
        let secret = Secret::read(home, karmada, "spec.hostCluster.secretRef", &cluster.secret_ref).await?;
        let (config, token, ca_bundle) = (secret.text("kubeconfig")?, secret.text("token")?, secret.text("caBundle")?);
        let url = cluster.api_endpoint.clone();
        let fingerprint = digest(&(&url, &config, &token, &ca_bundle));
        let client = if config.is_empty() {
            let title = &secret.title;
            ensure!(!token.is_empty(), "{title} has neither the key kubeconfig nor token");
            ensure!(!url.is_empty(), "{title} has a token, which needs spec.hostCluster.apiEndpoint");
            Endpoint { url, token: token.trim().into(), ca_bundle, ..Endpoint::default() }.connect()
        } else {
            from_kubeconfig(&config, &url).await
        };
        let client = client.with_context(|| format!("{} cannot be used", secret.title))?.fenced_like(home);
        Ok(Self { address: client.server().into(), client, fingerprint })
    }

    pub fn is_remote(&self) -> bool {
        self.address != LOCAL
    }

    /// Calls `changed` whenever an object or a pod of the installation does.
    pub async fn watch(
        &self,
        installation: &Installation,
        changed: impl Fn() + Clone + Send + Sync + 'static,
    ) -> Result<Vec<Task>> {
        let ours = Selection::labels(format!("{INSTANCE_LABEL}={}", installation.name)).metadata_only();
        let kinds = crate::rights::kinds_of(installation.manager, self.client.version().await?.minor());
        let start = |kind| {
            let changed = changed.clone();
            watch(self.client.api(kind, &installation.namespace), ours.clone(), Store::<()>::new(move |_| changed()))
        };
        Ok(kinds.into_iter().map(start).collect())
    }
}

async fn from_kubeconfig(text: &str, url: &str) -> Result<Client> {
    let mut config = kubeconfig::self_contained(text.as_bytes()).await?;
    if !url.is_empty() {
        let scheme = if url.contains("://") { "" } else { "https://" };
        config.cluster_url = format!("{scheme}{url}").parse().context("spec.hostCluster.apiEndpoint is not a URL")?;
    }
    Client::new(&config)
}
