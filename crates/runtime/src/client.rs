//! A connection to one API server, on which every request has a deadline.

#[cfg(test)]
mod tests;

use std::{
    fmt,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use bytes::Bytes;
use flotilla_object::{ApiResource, ObjectExt};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use kube::{Config, client::Body};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;

use crate::{Api, ApiError, Fence, Metrics, body::decode, credentials, kubeconfig, transport};

pub(crate) const JSON: &str = "application/json";
const DEADLINE: Duration = Duration::from_secs(30);
/// An API server gives up after a minute.
const LIST_DEADLINE: Duration = Duration::from_secs(65);
/// How long one request may wait in all for a server that asks it to.
const LONGEST_THROTTLE: Duration = Duration::from_secs(10);
const USER_AGENT: &str = concat!("flotilla/", env!("CARGO_PKG_VERSION"));

/// Cheap to clone; clones share their connections.
#[derive(Clone)]
pub struct Client {
    /// The connections, which are replaced together with the credentials.
    pool: watch::Receiver<kube::Client>,
    server: Arc<str>,
    namespace: Arc<str>,
    deadline: Duration,
    fence: Option<Fence>,
    /// What goes before every path.
    prefix: Arc<str>,
    /// The headers that impersonate somebody.
    identity: Option<Arc<HeaderMap>>,
    warn: fn(&str),
    observer: Option<Observer>,
}

type Observer = Arc<dyn Fn(Exchange) + Send + Sync>;

/// How one request went.
pub struct Exchange<'a> {
    /// `None` for a watch or another stream.
    pub took: Option<Duration>,
    pub error: Option<&'a ApiError>,
}

impl Client {
    /// Connects as kubectl would, given its `--kubeconfig` and `--context`.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self> {
        Self::new(&kubeconfig::load(kubeconfig, context).await?)
    }

    /// As [`Self::connect`], for a process that outlives its credentials.
    ///
    /// It takes up changes to the kubeconfig and to the files named there, renews the certificate of an exec
    /// plugin, and shows in `metrics` when the certificates expire.
    pub async fn following(kubeconfig: Option<&Path>, context: Option<&str>, metrics: &Metrics) -> Result<Self> {
        let (config, pool) = credentials::follow(kubeconfig, context, metrics).await?;
        Ok(Self::over(&config, pool))
    }

    pub fn new(config: &Config) -> Result<Self> {
        Self::with_proxy_headers(config, HeaderMap::new())
    }

    pub fn with_proxy_headers(config: &Config, headers: HeaderMap) -> Result<Self> {
        Ok(Self::over(config, watch::channel(transport::build(config, headers)?).1))
    }

    fn over(config: &Config, pool: watch::Receiver<kube::Client>) -> Self {
        // Not the whole URL, which may hold a password.
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let server = format!("{}{port}", url.host().unwrap_or_default()).into();
        let namespace = config.default_namespace.as_str().into();
        Self {
            pool,
            server,
            namespace,
            deadline: DEADLINE,
            fence: None,
            prefix: "".into(),
            identity: None,
            warn: |_| (),
            observer: None,
        }
    }

    /// The API server that this one proxies under `prefix`, on the same connections and credentials.
    pub fn under(&self, prefix: &str) -> Self {
        Self { prefix: prefix.into(), ..self.clone() }
    }

    /// A client with the rights of the user whom these headers impersonate.
    pub fn acting_as(&self, identity: HeaderMap) -> Self {
        Self { identity: Some(identity.into()), ..self.clone() }
    }

    /// A client that hands the text of each Warning header to `warn`.
    pub fn warning_by(self, warn: fn(&str)) -> Self {
        Self { warn, ..self }
    }

    /// A client that tells `observer` of each of its own requests.
    pub fn observed_by(self, observer: impl Fn(Exchange) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// A client that refuses to write once the lease behind `fence` may have run out.
    pub fn fenced(&self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    /// A client that stops writing when `other` does.
    pub fn fenced_like(self, other: &Self) -> Self {
        Self { fence: other.fence.clone(), ..self }
    }

    /// The server's host and port.
    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn default_namespace(&self) -> &str {
        &self.namespace
    }

    /// The objects of one kind in one namespace; an empty namespace means all of them.
    pub fn api(&self, resource: &ApiResource, namespace: &str) -> Api {
        Api::new(self.clone(), resource, namespace)
    }

    /// Sends another's request, and gives whatever is answered. Only the answer's headers have a deadline.
    pub async fn relay(&self, request: Request<Bytes>) -> Result<Response<axum::body::Body>, ApiError> {
        let (pool, request) = (self.pool.borrow().clone(), self.signed(request));
        let sending = async {
            pool.send(request.map(Body::from)).await.map_err(|error| ApiError::unreachable(&self.server, &error))
        };
        Ok(self.within(self.deadline, sending).await?.map(axum::body::Body::new))
    }

    pub async fn version(&self) -> Result<ServerVersion, ApiError> {
        Ok(ServerVersion(self.get_json::<Value>("/version").await?.str_at(&["gitVersion"]).to_owned()))
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        decode(&self.get(path, JSON).await?)
    }

    pub async fn get(&self, path: &str, accept: &str) -> Result<Bytes, ApiError> {
        Ok(self.get_unless(path, accept, None).await?.into_body())
    }

    /// The answer is a 304, without a body, while `etag` still stands.
    pub(crate) async fn get_unless(
        &self,
        path: &str,
        accept: &str,
        etag: Option<&HeaderValue>,
    ) -> Result<Response<Bytes>, ApiError> {
        let mut request = request(Method::GET, &self.at(path), accept, JSON, Vec::new())?;
        request.headers_mut().extend(etag.map(|etag| (header::IF_NONE_MATCH, etag.clone())));
        self.whole(request).await
    }

    /// A large page of a list may take all the time that the server allows, unless the caller has set a deadline.
    pub(crate) fn patient(&self) -> Self {
        self.with_deadline(if self.deadline == DEADLINE { LIST_DEADLINE } else { self.deadline })
    }

    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Bytes, ApiError> {
        if let Some(fence) = self.fence.as_ref().filter(|fence| !fence.is_open()) {
            tokio::time::timeout(self.deadline, fence.opened()).await.map_err(|_| ApiError::Fenced)?;
        }
        Ok(self.whole(request(method, &self.at(path), JSON, content_type, body)?).await?.into_body())
    }

    /// Starts a GET whose body has no deadline.
    pub async fn stream(&self, path: &str, accept: &str) -> Result<Body, ApiError> {
        let request = request(Method::GET, &self.at(path), accept, JSON, Vec::new())?;
        Ok(self.observe(None, self.within(self.deadline, self.start(request)).await)?.into_body())
    }

    /// Opens the WebSocket of an `exec` or an `attach`.
    pub async fn websocket(&self, path: &str) -> Result<kube::client::Connection, ApiError> {
        let request = self.signed(request(Method::GET, &self.at(path), "*/*", JSON, Vec::new())?).map(|_| Vec::new());
        let pool = self.pool.borrow().clone();
        let explain = |error| match error {
            kube::Error::Api(it) => ApiError::Refused { code: it.code, reason: it.reason, message: it.message },
            other => ApiError::unreachable(&self.server, &other),
        };
        self.within(self.deadline, async { pool.connect(request).await.map_err(explain) }).await
    }

    fn signed(&self, mut request: Request<Bytes>) -> Request<Bytes> {
        self.identity.iter().for_each(|identity| request.headers_mut().extend(HeaderMap::clone(identity)));
        request
    }

    fn at(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    /// Ends once the credentials that are in use at this call have been replaced.
    pub(crate) fn renewed(&self) -> impl Future<Output = ()> + use<> {
        let mut pool = self.pool.clone();
        pool.mark_unchanged();
        async move {
            if pool.changed().await.is_err() {
                std::future::pending().await
            }
        }
    }

    pub(crate) async fn within<T>(
        &self,
        waited: Duration,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let result = tokio::time::timeout(waited, work).await;
        result.unwrap_or_else(|_| Err(ApiError::TimedOut { server: self.server.to_string(), waited }))
    }

    async fn whole(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ApiError> {
        let began = Instant::now();
        let answer = self.within(self.deadline, async { self.collect(self.start(request).await?).await }).await;
        self.observe(Some(began.elapsed()), answer)
    }

    fn observe<T>(&self, took: Option<Duration>, answer: Result<T, ApiError>) -> Result<T, ApiError> {
        self.observer.iter().for_each(|observer| observer(Exchange { took, error: answer.as_ref().err() }));
        answer
    }

    /// Sends a request again when a 429 says when to. The server has not acted on it, so that is safe for a write too.
    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Body>, ApiError> {
        let (request, mut patience) = (self.signed(request), LONGEST_THROTTLE.min(self.deadline / 2));
        loop {
            let (pool, attempt) = (self.pool.borrow().clone(), request.clone().map(Body::from));
            let response = pool.send(attempt).await.map_err(|error| ApiError::unreachable(&self.server, &error))?;
            let Some(pause) = throttle(&response).filter(|pause| *pause <= patience) else { return Ok(response) };
            patience -= pause;
            tokio::time::sleep(pause).await;
            if request.method() != Method::GET && self.fence.as_ref().is_some_and(|fence| !fence.is_open()) {
                return Err(ApiError::Fenced);
            }
        }
    }

    async fn start(&self, request: Request<Bytes>) -> Result<Response<Body>, ApiError> {
        let response = self.exchange(request).await?;
        for warning in response.headers().get_all(header::WARNING) {
            let text = String::from_utf8_lossy(warning.as_bytes());
            let quoted = text.split_once('"').and_then(|(_, rest)| rest.strip_suffix('"'));
            (self.warn)(&quoted.unwrap_or(&text).replace("\\\"", "\""));
        }
        let status = response.status();
        if status.is_success() || status == StatusCode::NOT_MODIFIED {
            return Ok(response);
        }
        Err(ApiError::refusal(status.as_u16(), self.collect(response).await?.body()))
    }

    async fn collect(&self, response: Response<Body>) -> Result<Response<Bytes>, ApiError> {
        let (head, body) = response.into_parts();
        let body = body.collect_bytes().await.map_err(|error| ApiError::unreachable(&self.server, &error))?;
        Ok(Response::from_parts(head, body))
    }
}

/// How long a server that is overloaded asks to be left alone.
fn throttle<B>(response: &Response<B>) -> Option<Duration> {
    let seconds: u64 = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    (response.status() == StatusCode::TOO_MANY_REQUESTS).then(|| Duration::from_secs(seconds.max(1)))
}

fn request(method: Method, path: &str, accept: &str, content: &str, body: Vec<u8>) -> Result<Request<Bytes>, ApiError> {
    Request::builder()
        .method(method)
        .uri(path)
        .header(header::ACCEPT, accept)
        .header(header::CONTENT_TYPE, content)
        .header(header::USER_AGENT, USER_AGENT)
        .body(body.into())
        .map_err(|error| ApiError::Malformed(format!("cannot request {path:?}: {error}")))
}

/// A server's `gitVersion`, such as `v1.34.3` or `v1.29.4-eks-1`.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerVersion(pub String);

impl ServerVersion {
    /// The 34 of 1.34; 0 if there is none.
    pub fn minor(&self) -> u32 {
        let digits = self.0.split('.').nth(1).and_then(|part| part.split(|c: char| !c.is_ascii_digit()).next());
        digits.and_then(|digits| digits.parse().ok()).unwrap_or_default()
    }
}

impl fmt::Display for ServerVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
