//! Accepts connections, and sees that no client can hold one without using it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use futures::TryFutureExt;
use http_body_util::BodyExt;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tracing::{debug, info, warn};

const MOST_CONNECTIONS: usize = 512;
/// For the TLS handshake, and again for the headers of the first request.
const OPENING_DEADLINE: Duration = Duration::from_secs(10);
/// For the headers of each later request. The API server closes an idle connection after 90 s; if we closed it
/// first, a request sent in that instant would fail, and admission calls are not retried.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);
const DRAIN_DEADLINE: Duration = Duration::from_secs(5);
/// A client that has gone is otherwise noticed only by a write, and a followed log may be silent for good.
const PING_PERIOD: Duration = Duration::from_secs(60);

/// In each request's extensions: the chain whose key the client has proved to hold. Nothing says who issued it.
#[derive(Clone, Debug, Default)]
pub struct PeerCertificates(pub Arc<[CertificateDer<'static>]>);

/// Counts a request as under way until the last of its answer has been sent.
struct Busy(watch::Sender<usize>);

impl Busy {
    fn begin(count: &watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

pub struct Listener {
    /// With the port that the system chose, if it was asked to.
    pub address: SocketAddr,
    closing: DropGuard,
    tasks: TaskTracker,
}

impl Listener {
    pub async fn start(address: SocketAddr, tls: Option<TlsAcceptor>, router: Router) -> Result<Self> {
        let socket = bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let address = socket.local_addr()?;
        info!(%address, tls = tls.is_some(), "listening");
        let (closing, tasks) = (CancellationToken::new(), TaskTracker::new());
        let accepting = accept(socket, tls, router, closing.clone(), tasks.clone());
        tasks.spawn(closing.clone().run_until_cancelled_owned(accepting));
        Ok(Self { address, closing: closing.drop_guard(), tasks })
    }

    /// Takes no more requests, and gives those under way a little time.
    pub async fn stop(self) {
        drop(self.closing);
        self.tasks.close();
        if timeout(DRAIN_DEADLINE, self.tasks.wait()).await.is_err() {
            warn!(connections = self.tasks.len(), "stopping with requests unfinished");
        }
    }
}

/// As in Kubernetes's own programs, `0.0.0.0` and `::` both stand for every address of either family.
async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let Some(both) = address.ip().is_unspecified().then(TcpSocket::new_v6).and_then(Result::ok) else {
        let ip = if address.ip().is_unspecified() { Ipv4Addr::UNSPECIFIED.into() } else { address.ip() };
        return TcpListener::bind((ip, address.port())).await;
    };
    socket2::SockRef::from(&both).set_only_v6(false)?;
    both.set_reuseaddr(true)?;
    both.bind((Ipv6Addr::UNSPECIFIED, address.port()).into())?;
    both.listen(MOST_CONNECTIONS as u32)
}

async fn accept(
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    closing: CancellationToken,
    tasks: TaskTracker,
) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let (stream, peer) = match socket.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Out of file descriptors, most likely, which trying again at once would not cure.
                warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(200)).await;
                continue;
            }
        };
        let connection = open(stream, tls.clone(), router.clone(), closing.clone());
        tasks.spawn(async move {
            if let Err(error) = connection.await {
                debug!(%peer, "connection ended: {error:#}");
            }
            drop(place);
        });
    }
}

async fn open(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, closing: CancellationToken) -> Result<()> {
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return converse(stream, PeerCertificates::default(), router, closing).await };
    match closing.run_until_cancelled(timeout(OPENING_DEADLINE, tls.accept(stream))).await {
        Some(handshake) => {
            let stream = handshake.context("no TLS handshake in time")??;
            let peer = PeerCertificates(stream.get_ref().1.peer_certificates().unwrap_or_default().into());
            converse(stream, peer, router, closing).await
        }
        None => Ok(()),
    }
}

async fn converse<S>(stream: S, peer: PeerCertificates, router: Router, closing: CancellationToken) -> Result<()>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let mut builder = Builder::new(TokioExecutor::new());
    // Hyper's own header deadline covers neither HTTP/2 nor the bytes that tell the two versions apart.
    builder.http1().header_read_timeout(None);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(PING_PERIOD);
    let ((under_way, mut activity), router) = (watch::channel(0), TowerToHyperService::new(router));
    let service = service_fn(|mut request: http::Request<_>| {
        request.extensions_mut().insert(peer.clone());
        let busy = Busy::begin(&under_way);
        let held = move |error| {
            let _ = &busy;
            error
        };
        router.call(request).map_ok(|response| response.map(|body| body.map_err(held)))
    });
    let silence = async {
        let mut deadline = OPENING_DEADLINE;
        while timeout(deadline, activity.changed()).await.is_ok() || *activity.borrow() > 0 {
            deadline = IDLE_DEADLINE;
        }
    };
    let mut connection = std::pin::pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
    let ended = tokio::select! {
        ended = &mut connection => ended,
        () = silence => anyhow::bail!("no request in time"),
        () = closing.cancelled() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    ended.map_err(anyhow::Error::from_boxed)
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    /// All that the server says to `request` before it hangs up, while the client keeps its end open.
    async fn reply_to(request: &[u8]) -> String {
        let (mut client, server) = duplex(4096);
        let router = Router::new().route("/", get(async || "hello"));
        tokio::spawn(converse(server, PeerCertificates::default(), router, CancellationToken::new()));
        client.write_all(request).await.unwrap();
        let mut reply = Vec::new();
        timeout(OPENING_DEADLINE * 3, client.read_to_end(&mut reply)).await.expect("still open").unwrap();
        String::from_utf8_lossy(&reply).into()
    }

    #[tokio::test]
    async fn an_unspecified_address_takes_every_family_that_the_host_has() {
        for any in ["0.0.0.0:0", "[::]:0"] {
            let socket = bind(any.parse().unwrap()).await.unwrap();
            for host in ["127.0.0.1", "::1"] {
                let reached = TcpStream::connect((host, socket.local_addr().unwrap().port())).await;
                assert_eq!(reached.is_ok(), TcpListener::bind((host, 0)).await.is_ok(), "{host} on {any}");
            }
        }
    }

    #[tokio::test]
    async fn a_connection_ends_on_request_on_garbage_and_on_silence() {
        let (sound, garbage, silent, unfinished, http2) = tokio::join!(
            reply_to(b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"),
            reply_to(b"\x00\x01 not http at all, not even nearly\r\n\r\n"),
            reply_to(b""),
            reply_to(b"GET / HTTP/1.1\r\nHost:"),
            reply_to(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
        );
        assert!(sound.ends_with("hello"), "{sound}");
        assert!(garbage.starts_with("HTTP/1.1 400"), "{garbage}");
        assert_eq!((silent.as_str(), unfinished.as_str()), ("", ""));
        assert_eq!(http2.as_bytes().get(3), Some(&4), "HTTP/2 opens with a SETTINGS frame");
    }
}
