//! The few calls of etcd's gRPC API that a backup needs. Its JSON gateway may be off, and refuses named users.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::external_etcd::Address;

const PATIENCE: Duration = Duration::from_secs(120);
/// A flag for compression, and the length.
const FRAME_BYTES: usize = 5;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// To one member.
pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    scheme: &'static str,
}

impl Connection {
    pub async fn over(stream: impl Stream, address: &Address, mut tls: ClientConfig) -> Result<Self> {
        if !address.tls {
            return Self::begin(stream, "http").await;
        }
        tls.alpn_protocols = vec![b"h2".into()];
        let name = ServerName::try_from(address.host.clone())?;
        Self::begin(TlsConnector::from(Arc::new(tls)).connect(name, stream).await?, "https").await
    }

    async fn begin(stream: impl Stream, scheme: &'static str) -> Result<Self> {
        let (sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        // It ends with the sender.
        tokio::spawn(driver);
        Ok(Self { sender, scheme })
    }

    /// `method` is like `KV/Range`.
    pub async fn call<Answer: Message + Default>(&self, method: &str, message: &impl Message) -> Result<Answer> {
        let body = message.encode_to_vec();
        let frame = [&[0][..], &u32::try_from(body.len())?.to_be_bytes(), &body].concat();
        let request = Request::post(format!("{}://etcd/etcdserverpb.{method}", self.scheme))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(Full::from(frame))?;
        let exchange = async {
            let (head, body) = self.sender.clone().send_request(request).await?.into_parts();
            Ok::<_, hyper::Error>((head.headers, body.collect().await?))
        };
        let late = || format!("etcd has not answered in {} s", PATIENCE.as_secs());
        let exchanged = timeout(PATIENCE, exchange).await.ok().with_context(late)?;
        let (headers, body) = exchanged.context("the connection to etcd broke")?;
        check_status(body.trailers().unwrap_or(&headers))?;
        let body = body.to_bytes();
        Answer::decode(body.get(FRAME_BYTES..).unwrap_or_default()).context("cannot read etcd's answer")
    }
}

fn check_status(headers: &HeaderMap) -> Result<()> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match text("grpc-status") {
        Some("0") => Ok(()),
        Some(code) => bail!("etcd refuses: {}", text("grpc-message").unwrap_or(code)),
        None => bail!("it does not answer as etcd does"),
    }
}

/// The request of both `KV/Range` and `KV/DeleteRange`, which has only the first two fields.
#[derive(Clone, Message)]
pub(super) struct Range {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub end: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub limit: i64,
    #[prost(int64, tag = "4")]
    pub revision: i64,
}

#[derive(Message)]
pub(super) struct Page {
    #[prost(message, required, tag = "1")]
    pub stamp: Stamp,
    #[prost(message, repeated, tag = "2")]
    pub pairs: Vec<Pair>,
    #[prost(bool, tag = "3")]
    pub more: bool,
}

/// Of any answer, the part that all have.
#[derive(Message)]
pub(super) struct Done {
    #[prost(message, required, tag = "1")]
    pub stamp: Stamp,
}

#[derive(Message)]
pub(super) struct Stamp {
    #[prost(int64, tag = "3")]
    pub revision: i64,
}

#[derive(Message)]
pub(super) struct Pair {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub changed: i64,
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

#[derive(Message)]
pub(super) struct Transaction {
    #[prost(message, repeated, tag = "2")]
    pub operations: Vec<Operation>,
}

#[derive(Message)]
pub(super) struct Operation {
    #[prost(message, optional, tag = "2")]
    pub put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    pub delete: Option<Range>,
}

#[derive(Message)]
pub(super) struct Put {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

/// The request of `Lease/LeaseGrant` (seconds), `Lease/LeaseTimeToLive` (an id) and `KV/Compact` (a revision).
#[derive(Message)]
pub(super) struct Number {
    #[prost(int64, tag = "1")]
    pub value: i64,
}

#[derive(Message)]
pub(super) struct Lease {
    #[prost(int64, tag = "2")]
    pub id: i64,
    #[prost(int64, tag = "3")]
    pub seconds: i64,
}
