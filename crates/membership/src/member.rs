//! The cluster that is to be a member.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flotilla_runtime::builtin::SECRET;
use flotilla_runtime::{Client, Config, kubeconfig, wait};
use serde_json::Value;

use super::cluster_id;

const OLDEST_MINOR: u32 = 20;
const TOKEN_TIMEOUT: Duration = Duration::from_secs(60);

/// A cluster, as its administrator reaches it.
pub struct Member {
    pub(super) client: Client,
    pub(super) config: Config,
    /// The proxy that the kubeconfig names. One from the environment is this machine's, not the control plane's.
    pub(super) proxy_url: String,
}

impl Member {
    /// Finds the cluster as kubectl would.
    pub async fn connect(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let config = kubeconfig::load(path, context).await?;
        let file = if config.proxy_url.is_some() { kubeconfig::read(path)? } else { None };
        let proxy_url = file.and_then(|file| {
            let chosen = context.or(file.current_context.as_deref())?;
            let name = &file.contexts.iter().find(|context| context.name == chosen)?.context.as_ref()?.cluster;
            file.clusters.iter().find(|cluster| cluster.name == *name)?.cluster.as_ref()?.proxy_url.clone()
        });
        let client = Client::new(&config)?.with_deadline(Duration::from_secs(15));
        Ok(Self { client, config, proxy_url: proxy_url.unwrap_or_default() })
    }

    /// What its Cluster has as `spec.id`.
    pub async fn id(&self) -> Result<String> {
        cluster_id(&self.client).await
    }

    /// The address of its API server.
    pub fn url(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').into()
    }

    /// Its id, if it is new enough to be a member.
    pub(super) async fn supported_id(&self) -> Result<String> {
        let version = self.client.version().await?;
        ensure!(
            version.minor() >= OLDEST_MINOR,
            "it runs Kubernetes {version}, and 1.{OLDEST_MINOR} is the oldest supported"
        );
        self.id().await
    }

    /// The data of an account's token Secret, once the member has filled it in.
    pub(super) async fn token(&self, namespace: &str, account: &str) -> Result<Value> {
        let api = self.client.api(&SECRET, namespace);
        let filled = || async {
            let data = api.get::<Value>(account).await?.context("the Secret was deleted")?["data"].take();
            ensure!(
                data["token"].is_string(),
                "its kube-controller-manager must run the serviceaccount-token controller"
            );
            Ok(data)
        };
        wait::until(&format!("the member to issue a token for {account}"), TOKEN_TIMEOUT, filled).await
    }

    /// Its kubeconfig's `tls-server-name`, in base64. A Cluster has no field for it, so it goes in the Secret.
    pub(super) fn server_name(&self) -> Option<String> {
        self.config.tls_server_name.as_ref().map(|name| STANDARD.encode(name))
    }

    /// Whom to trust, in base64. The kubeconfig's authority has just vouched for the endpoint, whereas the one
    /// in a token Secret vouches for the address inside the cluster, which behind a load balancer is another.
    pub(super) fn authority(&self, token: &Value) -> Option<String> {
        let Some(certificates) = &self.config.root_cert else {
            return token["ca.crt"].as_str().filter(|_| self.config.accept_invalid_certs).map(Into::into);
        };
        let blocks: Vec<_> = certificates.iter().map(|der| pem::Pem::new("CERTIFICATE", der.clone())).collect();
        let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        Some(STANDARD.encode(pem::encode_many_config(&blocks, layout)))
    }
}
