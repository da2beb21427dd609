//! Asking a component on loopback whether it is ready.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_install::components::{Probe, TlsFiles};
use flotilla_runtime::status::LOADING_HEADER;
use ureq::Agent;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig, TlsConfigBuilder, TlsProvider};

/// A component that is not ready comes with what it answered.
#[derive(Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// Nothing is wrong, and it needs more time.
    Loading(String),
    Unready(String),
}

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

    pub async fn check(&self) -> Result<Readiness> {
        let Self { agent, url } = self.clone();
        let ask = move || {
            let mut reply = match agent.get(&url).call() {
                Ok(reply) if reply.status().is_success() => return Readiness::Ready,
                Ok(reply) => reply,
                Err(error) => return Readiness::Unready(format!("{url}: {error}")),
            };
            let body = reply.body_mut().read_to_string().unwrap_or_default();
            // Kubernetes lists the checks that succeed too.
            let failing: Vec<_> = body.lines().filter(|line| !line.starts_with("[+]")).collect();
            let answer = format!("{url} answers {}: {:.400}", reply.status(), failing.join("; "));
            if reply.headers().contains_key(LOADING_HEADER) {
                Readiness::Loading(answer)
            } else {
                Readiness::Unready(answer)
            }
        };
        Ok(tokio::task::spawn_blocking(ask).await?)
    }
}

/// TLS with the same cryptography as the Kubernetes clients, since ureq is built with none of its own.
pub fn tls_builder() -> TlsConfigBuilder {
    let cryptography = flotilla_runtime::cryptography().into();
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

#[cfg(test)]
mod tests {
    use flotilla_runtime::Metrics;
    use flotilla_runtime::status::{Obstacle, router};

    use super::*;

    async fn readiness(obstacle: Option<Obstacle>) -> Readiness {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let probe = Probe { port: listener.local_addr().unwrap().port(), path: "/readyz", tls: None };
        tokio::spawn(axum::serve(listener, router(move || obstacle.clone(), &Metrics::default())).into_future());
        Prober::new(&probe).unwrap().check().await.unwrap()
    }

    #[tokio::test]
    async fn loading_is_not_told_by_its_words() {
        assert_eq!(readiness(None).await, Readiness::Ready);
        let Readiness::Loading(words) = readiness(Some(Obstacle::Loading)).await else { panic!("not loading") };
        assert!(matches!(readiness(Some(Obstacle::Other(words))).await, Readiness::Unready(_)));
    }
}
