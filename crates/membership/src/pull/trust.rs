//! Learning which authority to trust from a control plane that cannot be verified yet.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use flotilla_api::agent::CLUSTER_INFO;
use flotilla_install::progress::Progress;
use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::builtin::CONFIG_MAP;
use flotilla_runtime::{Client, Endpoint};
use http::Uri;
use ring::hmac;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::token::Token;

/// A new token's signature takes a moment to appear, and up to 20 s while a new controller manager waits for its lease.
/// One that is missing for longer will not come.
const SIGNATURE_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Discovery {
    /// `HOST:PORT`, with or without `https://`.
    pub endpoint: String,
    pub token: Token,
    /// Without any, whatever authority the token has signed is trusted.
    pub pins: Vec<String>,
    pub timeout: Duration,
}

/// A control plane whose identity is established.
pub(super) struct Trusted {
    pub server: String,
    /// PEM.
    pub authority: String,
    /// It acts as the token.
    pub client: Client,
}

/// The hash of a certificate's public key, as `--discovery-token-ca-cert-hash` takes it.
pub fn pin(der: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let hash: String = Sha256::digest(certificate.public_key().raw).iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("sha256:{hash}"))
}

impl Discovery {
    /// The control plane's URL, if the endpoint and the hashes are well formed.
    pub(super) fn check(&self) -> Result<String> {
        for pin in &self.pins {
            let is_hash = |hex: &str| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
            ensure!(pin.strip_prefix("sha256:").is_some_and(is_hash), "a CA hash is sha256: and 64 hexadecimal digits");
        }
        let address = self.endpoint.strip_prefix("https://").unwrap_or(&self.endpoint).trim_end_matches('/');
        let url = format!("https://{address}");
        let is_plain = !address.contains("://") && !address.contains(['@', '?', '#']);
        ensure!(
            is_plain && url.parse::<Uri>().is_ok_and(|url| url.host().is_some_and(|host| !host.is_empty())),
            "write the control plane's endpoint as HOST:PORT or https://HOST:PORT"
        );
        Ok(url)
    }

    pub(super) async fn run(&self, progress: &dyn Progress) -> Result<Trusted> {
        let server = self.check()?;
        let (kubeconfig, signature) = self.fetch(&server, progress).await?;
        ensure!(
            is_signed(&kubeconfig, &signature, &self.token),
            "cluster-info is not signed with this token: the token's secret is wrong, or {server} is another server"
        );
        let authority = self.pinned(&kubeconfig)?;
        // The token is first sent here, to a server that has shown a certificate of that authority.
        let (token, ca_bundle) = (self.token.whole(), authority.clone());
        let client = Endpoint { url: server.clone(), token, ca_bundle, ..Endpoint::default() }.connect()?;
        client.version().await.map_err(|error| match error.code() {
            Some(401) => anyhow!("the control plane refuses the token; it has expired, or is not for authentication"),
            _ => anyhow!("{error}; use an address that is in the control plane's certificate"),
        })?;
        Ok(Trusted { server, authority, client })
    }

    async fn fetch(&self, server: &str, progress: &dyn Progress) -> Result<(String, String)> {
        let mut config = flotilla_runtime::Config::new(server.parse()?);
        config.accept_invalid_certs = true;
        let deadline = self.timeout.clamp(Duration::from_secs(1), Duration::from_secs(15));
        let api = Client::new(&config)?.with_deadline(deadline).api(&CONFIG_MAP, CLUSTER_INFO.0);
        let (began, mut answered, mut told) = (Instant::now(), None, false);
        loop {
            let obstacle = match api.get::<Value>(CLUSTER_INFO.1).await {
                Ok(Some(info)) => match info["data"][format!("jws-kubeconfig-{}", self.token.id)].as_str() {
                    Some(signature) => return Ok((info.str_at(&["data", "kubeconfig"]).into(), signature.into())),
                    None => format!(
                        "the control plane has no token {} for signing; it may have expired, so run `flotilla token create`",
                        self.token.id
                    ),
                },
                Ok(None) => format!("{server} has no cluster-info; check that it is the control plane"),
                Err(error) if matches!(error.code(), Some(401 | 403)) => format!(
                    "cannot read cluster-info: {error}; check that {server} is the control plane, and allows anonymous requests"
                ),
                Err(error) => {
                    ensure!(began.elapsed() < self.timeout, "gave up after {} s: {error}", self.timeout.as_secs());
                    if !std::mem::replace(&mut told, true) {
                        progress.note(&format!("{error}; trying for {} s", self.timeout.as_secs()));
                    }
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            if answered.get_or_insert_with(Instant::now).elapsed() > SIGNATURE_WAIT || began.elapsed() > self.timeout {
                bail!(obstacle);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Only the certificates that match a hash: whoever else holds the token could add others.
    fn pinned(&self, kubeconfig: &str) -> Result<String> {
        let document = yaml::documents(kubeconfig.as_bytes())?.into_iter().next().unwrap_or_default();
        let data = document["clusters"][0].str_at(&["cluster", "certificate-authority-data"]);
        let mut blocks =
            BASE64_STANDARD.decode(data).ok().and_then(|text| pem::parse_many(text).ok()).unwrap_or_default();
        let found: Vec<String> = blocks.iter().filter_map(|block| pin(block.contents())).collect();
        found.first().context("cluster-info names no certificate authority")?;
        let is_pinned =
            |hash: String| self.pins.is_empty() || self.pins.iter().any(|it| it.eq_ignore_ascii_case(&hash));
        blocks.retain(|block| pin(block.contents()).is_some_and(is_pinned));
        ensure!(
            !blocks.is_empty(),
            "the control plane's authority has the hash {}, which was not given",
            found.join(", ")
        );
        Ok(pem::encode_many(&blocks))
    }
}

/// Checks a detached JSON Web Signature. Whatever algorithm its header names, only HS256 passes.
fn is_signed(content: &str, signature: &str, token: &Token) -> bool {
    let Some((header, tag)) = signature.split_once("..") else { return false };
    let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(content));
    let key = hmac::Key::new(hmac::HMAC_SHA256, token.secret().as_bytes());
    BASE64_URL_SAFE_NO_PAD.decode(tag).is_ok_and(|tag| hmac::verify(&key, signed.as_bytes(), &tag).is_ok())
}
