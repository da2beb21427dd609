//! The HTTP stack, built in one place: no retries, no Nagle delay, and dead peers are noticed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};
use hyper::rt::{Read, Write};
use hyper_util::{
    client::legacy::{
        Builder,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use percent_encoding::percent_decode_str;
use tokio::{sync::Mutex, task::spawn_blocking};
use tower::{BoxError, Service, ServiceBuilder};

use crate::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(15);
/// What a burst has opened is closed after this long. Each connection holds 40 KiB and a file, for each member.
/// It outlasts the 5 s between a member's probes. A limit on their number would have a burst open them again and again.
const IDLE: Duration = Duration::from_secs(6);
/// A connection keeps the buffer that its largest answer has grown. This also limits an answer's headers.
const BUFFER_BYTES: usize = 32 << 10;
/// Between two runs of an exec plugin whose tokens keep being refused.
const PLUGIN_PAUSE: Duration = Duration::from_secs(10);

/// `proxy_headers` go to an HTTP proxy, with its CONNECT request.
pub(crate) fn build(config: &Config, proxy_headers: HeaderMap) -> Result<kube::Client> {
    let first = pool(config, proxy_headers.clone())?;
    if config.auth_info.exec.is_none() {
        return Ok(first);
    }
    // A plugin's token may be refused long before it expires. As in kubectl, the next request gets a new one.
    let held = Arc::new(Mutex::new((first, None::<Instant>)));
    let (namespace, config) = (config.default_namespace.clone(), Arc::new(config.clone()));
    let send = move |request: Request<Body>| {
        let (held, config, headers) = (held.clone(), config.clone(), proxy_headers.clone());
        async move {
            let present = held.lock().await.0.clone();
            let response = present.send(request).await?;
            if response.status() == StatusCode::UNAUTHORIZED
                && let (present, asked) = &mut *held.lock().await
                && asked.is_none_or(|asked| asked.elapsed() > PLUGIN_PAUSE)
            {
                *asked = Some(Instant::now());
                *present = spawn_blocking(move || pool(&config, headers)).await??;
            }
            Ok::<_, BoxError>(response)
        }
    };
    Ok(kube::Client::new(tower::service_fn(send), namespace))
}

fn pool(config: &Config, proxy_headers: HeaderMap) -> Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(3));

    let Some(proxy) = config.proxy_url.clone() else { return stack(config, tcp) };
    let login = login(&proxy);
    match proxy.scheme_str() {
        Some("socks5" | "socks5h") => {
            let socks = SocksV5::new(proxy, tcp);
            stack(config, if let Some((user, password)) = login { socks.with_auth(user, password) } else { socks })
        }
        Some("http") => stack(config, tunnel(proxy, tcp, login, proxy_headers)?),
        Some("https") => {
            let tls = tls::connector(config, tcp)?;
            stack(config, tunnel(proxy, tls, login, proxy_headers)?)
        }
        _ => bail!("the proxy URL must start with http://, https:// or socks5://"),
    }
}

fn login(proxy: &Uri) -> Option<(String, String)> {
    let (info, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = info.split_once(':').unwrap_or((info, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}

fn tunnel<C>(proxy: Uri, connector: C, login: Option<(String, String)>, headers: HeaderMap) -> Result<Tunnel<C>> {
    let tunnel = Tunnel::new(proxy, connector).with_headers(headers);
    let Some((user, password)) = login else { return Ok(tunnel) };
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    Ok(tunnel.with_auth(HeaderValue::from_str(&basic)?))
}

fn stack<C>(config: &Config, connector: C) -> Result<kube::Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: std::error::Error + Send + Sync + 'static,
{
    let tls = tls::connector(config, connector).context("the certificates cannot be used")?;
    let pool = Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE)
        .http1_max_buf_size(BUFFER_BYTES)
        .build::<_, Body>(tls);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().context("the credentials cannot be used")?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}
