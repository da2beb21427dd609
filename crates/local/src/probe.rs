//! Asking a component on loopback whether it is ready.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flotilla_install::components::{Probe, TlsFiles};
use ureq::Agent;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig, TlsConfigBuilder, TlsProvider};

#[derive(Clone)]
pub struct Prober {
    agent: Agent,
    url: String,
}

impl Prober {
    pub fn new(probe: &Probe) -> Result<Self> {
        let config = Agent::config_builder().proxy(None).http_status_as_error(false);
        let config = config.timeout_global(Some(Duration::from_secs(3)));
        let (scheme, config) = match &probe.tls {
            Some(files) => ("https", config.tls_config(tls(files)?)),
            None => ("http", config),
        };
        Ok(Self { agent: config.build().into(), url: format!("{scheme}://127.0.0.1:{}{}", probe.port, probe.path) })
    }

    /// Succeeds if the component is ready, and says what it answered if not.
    pub async fn check(&self) -> Result<()> {
        let Self { agent, url } = self.clone();
        let ask = move || {
            let mut reply = agent.get(&url).call().context(url.clone())?;
            let body = reply.body_mut().read_to_string().unwrap_or_default();
            if !reply.status().is_success() {
                // Kubernetes lists the checks that pass too.
                let failing: Vec<_> = body.lines().filter(|line| !line.starts_with("[+]")).collect();
                bail!("{url} answers {}: {:.400}", reply.status(), failing.join("; "));
            }
            Ok(())
        };
        tokio::task::spawn_blocking(ask).await?
    }
}

/// TLS with the same cryptography as the Kubernetes clients, since ureq is built with none of its own.
pub fn tls_builder() -> TlsConfigBuilder {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that we build")]
    let cryptography = rustls::crypto::ring::default_provider().into();
    TlsConfig::builder().provider(TlsProvider::Rustls).unversioned_rustls_crypto_provider(cryptography)
}

fn tls(files: &TlsFiles) -> Result<TlsConfig> {
    let read = |path: &String| fs::read(path).with_context(|| format!("cannot read {path}"));
    let own = [Certificate::from_pem(&read(&files.certificate)?)?];
    Ok(tls_builder()
        .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(&read(&files.authority)?)?]))
        .client_cert(Some(ClientCert::new_with_certs(&own, PrivateKey::from_pem(&read(&files.key)?)?)))
        .build())
}
