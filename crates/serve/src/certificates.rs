//! The serving certificate and its CA, read from files that may be replaced at any time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_runtime::{Metrics, Task, cryptography};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::io::AsyncReadExt;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use crate::front_proxy::AnyHolder;

/// Files are polled, because a mounted Secret changes by a swap of links that a file watch can miss.
pub(crate) const POLL: Duration = Duration::from_secs(2);
const FILE_LIMIT: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Current(Mutex<Arc<CertifiedKey>>);

impl Current {
    /// Whether a client that expects this name would accept the certificate.
    pub fn covers(&self, host: &str) -> bool {
        let pair = self.0.lock().clone();
        let leaf = pair.cert.first().and_then(|leaf| ParsedCertificate::try_from(leaf).ok());
        leaf.zip(ServerName::try_from(host).ok()).is_some_and(|(leaf, name)| verify_server_name(&leaf, &name).is_ok())
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.lock().clone())
    }
}

/// An acceptor that follows the two files for as long as the task lives.
pub(crate) async fn serve(
    cert_file: PathBuf,
    key_file: PathBuf,
    metrics: &Metrics,
) -> Result<(TlsAcceptor, Arc<Current>, Task)> {
    let expiry: Gauge = metrics.register(
        "flotilla_serving_certificate_expiry_timestamp_seconds",
        "When the certificate of the admission server expires",
        Gauge::default(),
    );
    let (pair, expires) = load_pair(&cert_file, &key_file).await?;
    expiry.set(expires);
    let current = Arc::new(Current(Mutex::new(Arc::new(pair))));
    let mut config = ServerConfig::builder_with_provider(Arc::new(cryptography()))
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(Arc::new(AnyHolder::default()))
        .with_cert_resolver(current.clone());
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

    let served = current.clone();
    let follow = async move {
        let mut failing = false;
        loop {
            tokio::time::sleep(POLL).await;
            let loaded = load_pair(&cert_file, &key_file).await;
            let failed_before = std::mem::replace(&mut failing, loaded.is_err());
            match loaded {
                Ok((pair, expires)) if pair.cert != current.0.lock().cert => {
                    *current.0.lock() = Arc::new(pair);
                    expiry.set(expires);
                    info!(file = %cert_file.display(), "serving a new certificate");
                }
                // The two files are seldom replaced in the same instant.
                Err(error) if !failed_before => warn!("keeping the last good certificate: {error:#}"),
                _ => {}
            }
        }
    };
    Ok((TlsAcceptor::from(Arc::new(config)), served, Task::spawn(follow)))
}

/// A webhook's `caBundle`. It is made of the certificates alone, so that a key in the same file is not published.
pub(crate) async fn ca_bundle(file: &Path) -> Result<String> {
    let mut pem = String::new();
    for certificate in load_certificates(file).await? {
        pem += "-----BEGIN CERTIFICATE-----\n";
        pem.extend(certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
        pem += "-----END CERTIFICATE-----\n";
    }
    Ok(pem)
}

/// The pair, and when it expires.
async fn load_pair(cert_file: &Path, key_file: &Path) -> Result<(CertifiedKey, i64)> {
    let chain = load_certificates(cert_file).await?;
    let leaf = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
    let (_, leaf) = leaf.with_context(|| format!("the first certificate in {} is malformed", cert_file.display()))?;
    let expires = leaf.validity().not_after.timestamp();
    let key = PrivateKeyDer::from_pem_slice(&read(key_file).await?)
        .map_err(|_| anyhow!("{} holds no unencrypted private key in PEM form", key_file.display()))?;
    let pair = CertifiedKey::from_der(chain, key, &cryptography())
        .with_context(|| format!("{} is not a usable key for {}", key_file.display(), cert_file.display()))?;
    Ok((pair, expires))
}

async fn load_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_slice_iter(&read(file).await?).collect::<Result<Vec<_>, _>>();
    let certificates = certificates.ok().filter(|certificates| !certificates.is_empty());
    certificates.with_context(|| format!("{} must hold one or more whole certificates in PEM form", file.display()))
}

async fn read(file: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reading =
        async { tokio::fs::File::open(file).await?.take(FILE_LIMIT as u64 + 1).read_to_end(&mut bytes).await };
    reading.await.with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(bytes.len() <= FILE_LIMIT, "{} is larger than 1 MiB, so it is no certificate or key", file.display());
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use flotilla_runtime::wait;

    use super::*;

    /// A certificate that expires as the year begins, and its key.
    fn issue(year: i32) -> (String, String) {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::default();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    }

    #[tokio::test]
    async fn a_replaced_pair_is_taken_up_and_a_mismatched_one_is_not() {
        let dir = tempfile::tempdir().unwrap();
        let (cert_file, key_file) = (dir.path().join("tls.crt"), dir.path().join("tls.key"));
        let ((old_cert, old_key), (new_cert, new_key)) = (issue(2030), issue(2040));
        fs::write(&cert_file, old_cert).unwrap();
        fs::write(&key_file, old_key).unwrap();
        let metrics = Metrics::default();
        let _serving = serve(cert_file.clone(), key_file.clone(), &metrics).await.unwrap();
        assert!(metrics.encode().contains("seconds 1893456000"));

        fs::write(&cert_file, new_cert).unwrap();
        assert!(load_pair(&cert_file, &key_file).await.unwrap_err().to_string().contains("not a usable key"));
        fs::write(&key_file, new_key).unwrap();
        let renewed = || async { metrics.encode().find("seconds 2208988800").context("the old expiry is shown") };
        wait::until("the new certificate", Duration::from_secs(30), renewed).await.unwrap();
    }

    #[tokio::test]
    async fn the_bundle_is_the_certificates_however_the_file_was_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (cert, key) = issue(2030);
        fs::write(&file, format!("\u{feff}{cert}# its key\n{key}").replace('\n', "\r\n")).unwrap();
        assert_eq!(ca_bundle(file.path()).await.unwrap(), cert);
        fs::write(&file, key).unwrap();
        assert!(ca_bundle(file.path()).await.is_err());
    }
}
