//! An agent's certificate: asking the control plane for one, and the kubeconfig that carries it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::agent::{self, CERTIFICATE_REQUEST, REGISTRATION_SECONDS};
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::builtin::SECRET;
use flotilla_runtime::{Client, Config, credentials, kubeconfig, manifest};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestSpec};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use super::SECRET_NAME;
use crate::Member;

/// A little longer than the control plane goes on with a registration.
const SIGNING_WAIT: Duration = Duration::from_secs(REGISTRATION_SECONDS.unsigned_abs() + 10);

/// What an agent's certificate says.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub user: String,
    pub start: Time,
    pub end: Time,
}

impl Holder {
    /// `None` unless the client shows an agent's certificate that it holds itself.
    pub fn of(config: &Config) -> Option<Self> {
        let der = config.auth_info.exec.is_none().then(|| credentials::client_certificate(config))??;
        let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
        let user = certificate.subject().iter_common_name().next()?.as_str().ok().filter(|it| agent::is_agent(it))?;
        let validity = certificate.validity();
        let [start, end] = [validity.not_before, validity.not_after].map(|time| Time::from_unix(time.timestamp()));
        Some(Self { user: user.into(), start, end })
    }
}

/// An agent's kubeconfig.
pub struct Stored {
    pub text: String,
    pub config: Config,
    pub holder: Holder,
}

impl Stored {
    pub(super) async fn read(text: String) -> Result<Self> {
        let config = kubeconfig::self_contained(text.as_bytes()).await?;
        Ok(Self { holder: Holder::of(&config).context("the kubeconfig has no agent's certificate")?, config, text })
    }

    pub(super) async fn in_entry(secret: &Value, key: &str) -> Option<Self> {
        Self::read(String::from_utf8(BASE64_STANDARD.decode(secret.str_at(&["data", key])).ok()?).ok()?).await.ok()
    }

    /// Its Cluster, if the control plane still lets it read that. An error means that this is not known.
    pub async fn cluster(&self, name: &str) -> Result<Option<Value>> {
        match Client::new(&self.config)?.api(&flotilla_api::resources::CLUSTER, "").get(name).await {
            Err(error) if matches!(error.code(), Some(401 | 403)) => Ok(None),
            other => Ok(other?),
        }
    }
}

/// The kubeconfig that `register` left on a member.
pub async fn stored(member: &Member, namespace: &str) -> Result<Option<Stored>> {
    let secret: Value = member.client.api(&SECRET, namespace).get(SECRET_NAME).await?.unwrap_or_default();
    Ok(Stored::in_entry(&secret, SECRET_NAME).await)
}

/// Has `key` certified for `user`, and gives the `user` entry of a kubeconfig. A first request names the cluster's id.
pub(super) async fn request(
    plane: &Client,
    user: &str,
    key: &KeyPair,
    seconds: i64,
    id: Option<&str>,
) -> Result<Value> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, agent::GROUP);
    params.distinguished_name.push(DnType::CommonName, user);
    let spec = CertificateSigningRequestSpec {
        request: ByteString(params.serialize_request(key)?.pem()?.into()),
        signer_name: agent::SIGNER.into(),
        usages: Some(manifest::strings(&["digital signature", "client auth"])),
        expiration_seconds: Some(seconds.try_into().unwrap_or(i32::MAX)),
        ..Default::default()
    };
    let name = format!("{}-{}", agent::cluster_of(user).unwrap_or("agent"), uuid::Uuid::new_v4().simple());
    let mut body = json!(CertificateSigningRequest { metadata: manifest::named(&name), spec, status: None });
    id.into_iter().for_each(|id| body.set_annotation(agent::CLUSTER_ID, id));
    let (api, began) = (plane.api(&CERTIFICATE_REQUEST, ""), Instant::now());
    api.create::<Value>(&body).await.context("cannot ask for a certificate")?;
    loop {
        // Giving up at a passing failure would abandon a name that the request may have claimed.
        let found = api.get::<Value>(&name).await;
        let live = found.clone().ok().flatten().unwrap_or_default();
        let conditions = live.list_at(&["status", "conditions"]);
        if let Some(refusal) = conditions.iter().find(|it| it["type"] == "Denied" || it["type"] == "Failed") {
            bail!("the control plane refuses: {}", refusal.str_at(&["message"]));
        }
        if let Some(certificate) = live["status"]["certificate"].as_str() {
            let key = BASE64_STANDARD.encode(key.serialize_pem());
            return Ok(json!({"client-certificate-data": certificate, "client-key-data": key}));
        }
        if began.elapsed() > SIGNING_WAIT {
            found.context("cannot follow the request for a certificate")?;
            let idle = if conditions.is_empty() { "`flotilla serve`" } else { "its kube-controller-manager" };
            bail!(
                "the control plane has issued no certificate in {} s; check that {idle} runs",
                SIGNING_WAIT.as_secs()
            );
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
