//! One HTTP request to one etcd member, with the reason for a failure kept apart from its wording.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::{Address, Target};
use crate::findings::Findings;
use crate::pki::given;

pub(super) const PATIENCE: Duration = Duration::from_secs(3);
const ANSWER_LIMIT: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Failure {
    /// Nothing listens at the address.
    Closed,
    Unreachable(String),
    /// The API server would fail in the same way. The text follows "etcd at URL".
    Wrong(String),
    /// Our TLS library is stricter than the API server's, which may well connect.
    Unclear(String),
}

pub(super) struct Caller {
    tls: TlsConnector,
    has_authority: bool,
    has_certificate: bool,
}

impl Caller {
    pub fn tls(&self) -> ClientConfig {
        ClientConfig::clone(self.tls.config())
    }

    /// `None` if there is no usable CA, since then no answer could be trusted.
    pub fn new(target: &Target, now: OffsetDateTime, findings: &mut Findings) -> Option<Self> {
        let mut identity = None;
        if target.certificate.is_empty() != target.key.is_empty() {
            findings.problem("etcd's client certificate and key go together; give both or neither");
        } else if !target.certificate.is_empty() {
            match given::pair("etcd's client", target.certificate, target.key, now) {
                Ok(pair) => identity = Some(pair),
                Err(faults) => faults.into_iter().for_each(|fault| findings.problem(fault)),
            }
        }
        let mut roots = RootCertStore::empty();
        if !target.authority.is_empty() {
            let usable = given::certificates(target.authority).and_then(|found| {
                // A bundle may keep an expired CA beside its successor.
                let dates = found.iter().map(|certificate| given::check_dates(certificate, now));
                dates.reduce(Result::or).unwrap_or(Ok(())).map(|()| found)
            });
            let usable = usable.map_err(|error| anyhow::anyhow!("etcd's CA certificate {error}"));
            roots.add_parsable_certificates(findings.keep(usable)?);
        }
        let cryptography = flotilla_runtime::cryptography().into();
        let config = ClientConfig::builder_with_provider(cryptography).with_safe_default_protocol_versions().ok()?;
        let config = config.with_root_certificates(roots);
        let config = match identity {
            Some(pair) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair))),
            None => config.with_no_client_auth(),
        };
        Some(Self {
            tls: Arc::new(config).into(),
            has_authority: !target.authority.is_empty(),
            has_certificate: !target.certificate.is_empty(),
        })
    }

    pub async fn version(&self, address: &Address) -> Result<String, Failure> {
        let answer = self.call(address, "GET /version", "", PATIENCE).await?;
        let hint = if address.tls { "" } else { ", and whether it needs https://" };
        let other = || Failure::Wrong(format!("does not answer as etcd does; check its client port{hint}"));
        answer["etcdserver"].as_str().map(Into::into).ok_or_else(other)
    }

    /// Whether any key lies under `directory`. False also if etcd does not say, as when its JSON gateway is off.
    pub async fn holds(&self, address: &Address, directory: &str) -> bool {
        let [key, end] = ['/', '0'].map(|last| STANDARD.encode(format!("{directory}{last}")));
        let range = json!({"key": key, "range_end": end, "count_only": true, "serializable": true}).to_string();
        let answer = self.call(address, "POST /v3/kv/range", &range, PATIENCE).await.unwrap_or_default();
        answer["count"].as_str().is_some_and(|count| count != "0")
    }

    /// The answer's JSON body, or null if it has none.
    pub async fn call(&self, address: &Address, line: &str, body: &str, patience: Duration) -> Result<Value, Failure> {
        // HTTP/1.0, so that the answer is never chunked and ends with the connection.
        let host = if address.host.contains(':') { format!("[{}]", address.host) } else { address.host.clone() };
        let request = format!("{line} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let call = async {
            let stream = TcpStream::connect((address.host.as_str(), address.port)).await.map_err(unreachable)?;
            if !address.tls {
                // A server that expects TLS may hang up without a word.
                return Ok(exchange(stream, &request).await.unwrap_or_default());
            }
            let name =
                ServerName::try_from(address.host.clone()).map_err(|error| Failure::Unclear(error.to_string()))?;
            let stream = self.tls.connect(name, stream).await.map_err(|error| self.explain(&error, address))?;
            exchange(stream, &request).await.map_err(|error| self.explain(&error, address))
        };
        let late = || Failure::Unreachable(format!("no answer in {} s", patience.as_secs()));
        timeout(patience, call).await.map_err(|_| late())?
    }

    fn explain(&self, error: &io::Error, address: &Address) -> Failure {
        use CertificateError::{
            BadSignature, Expired, ExpiredContext, NotValidForName, NotValidForNameContext, UnknownIssuer,
        };
        let wrong = |why: &str| Failure::Wrong(why.into());
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(fault)) => match fault {
                UnknownIssuer if !self.has_authority => Failure::Unclear(
                    "no CA was given, so the API server will trust only its system's authorities".into(),
                ),
                UnknownIssuer | BadSignature => {
                    wrong("has a certificate that the given CA did not sign; give the CA of etcd's server certificates")
                }
                NotValidForName | NotValidForNameContext { .. } => Failure::Wrong(format!(
                    "has a certificate that does not name {}; use a name that it has, or reissue it",
                    address.host
                )),
                Expired | ExpiredContext { .. } => wrong("has an expired certificate; renew it"),
                other => Failure::Unclear(format!("its certificate cannot be verified here ({other})")),
            },
            Some(rustls::Error::AlertReceived(alert))
                if format!("{alert:?}").contains("Cert") || *alert == rustls::AlertDescription::UnknownCA =>
            {
                wrong(match self.has_certificate {
                    true => "refuses the client certificate; give one that etcd's trusted CA signed for client use",
                    false => "needs a client certificate; give one, and its key",
                })
            }
            Some(rustls::Error::InvalidMessage(_)) => wrong("does not speak TLS; check its port, or use http://"),
            Some(other) => Failure::Unclear(other.to_string()),
            None => Failure::Unreachable(error.to_string()),
        }
    }
}

async fn exchange(mut stream: impl AsyncRead + AsyncWrite + Unpin, request: &str) -> io::Result<Value> {
    // A server that refuses our certificate has hung up by now, and its reason is still to be read.
    let sent = stream.write_all(request.as_bytes()).await.and(stream.flush().await);
    let mut answer = Vec::new();
    let read = stream.take(ANSWER_LIMIT).read_to_end(&mut answer).await;
    if answer.is_empty() {
        read.and(sent)?;
    }
    let answer = String::from_utf8_lossy(&answer);
    Ok(answer.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str(body).ok()).unwrap_or_default())
}

fn unreachable(error: io::Error) -> Failure {
    match (error.kind(), error.raw_os_error()) {
        (ErrorKind::ConnectionRefused, _) => Failure::Closed,
        (kind, Some(_)) => Failure::Unreachable(kind.to_string()),
        (_, None) => Failure::Unreachable("its name does not resolve here".into()),
    }
}
