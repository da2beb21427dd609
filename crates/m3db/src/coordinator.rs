//! M3's HTTP API. Nothing is sent twice: after a failure, the next reconcile reads what became of it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use flotilla_object::ObjectExt;
use http::{Request, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::time::timeout;

use crate::call::Call;
use crate::names::{self, COORDINATOR_PORT};
use crate::placement::Topology;
use crate::record::Record;
use crate::resource::Cluster;
use crate::steps::Failure;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const READ_DEADLINE: Duration = Duration::from_secs(10);
const WRITE_DEADLINE: Duration = Duration::from_secs(30);
const ANSWER_LIMIT: usize = 64 << 20;
const QUOTE_LIMIT: usize = 300;

pub struct Coordinator {
    http: Client<HttpConnector, Full<Bytes>>,
    /// Base URLs. The first is the one that last answered.
    routes: Vec<String>,
    environment: String,
    zone: Option<String>,
}

impl Coordinator {
    /// `proxy` is the URL of a `kubectl proxy`.
    pub fn new(cluster: &Cluster, proxy: Option<&str>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
        tcp.set_nodelay(true);
        // A connection that is kept would stay with a pod that its Service has dropped.
        let http = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(tcp);
        // The keys stay where they were written, whatever the spec has come to say.
        let zone = match Record::of(cluster).placement {
            Some(shape) if shape.zone != cluster.spec.zone() => Some(shape.zone),
            _ => Some(cluster.spec.zone.clone()).filter(|zone| !zone.is_empty()),
        };
        Self { http, routes: routes(cluster, proxy), environment: cluster.environment(), zone }
    }

    /// The error is that of the first route, if none answers.
    pub async fn read(&mut self) -> Result<Topology, String> {
        let mut first = None;
        for _ in 0..self.routes.len() {
            match self.read_here().await {
                Ok(topology) => return Ok(topology),
                Err(why) => _ = first.get_or_insert(why),
            }
            self.routes.rotate_left(1);
        }
        Err(first.unwrap_or_else(|| "spec.externalCoordinator.serviceEndpoint is not HOST:PORT".into()))
    }

    async fn read_here(&self) -> Result<Topology, String> {
        let get = |path| self.send("GET", path, &Value::Null, READ_DEADLINE);
        let placement = match get("/placement").await {
            Err(Failure { code: Some(404), .. }) => None,
            other => Some(other.map_err(|failure| failure.message)?),
        };
        // This is never 404, so it shows whether the first answer was M3's or that of a proxy on the way.
        let registry = get("/namespace").await.map_err(|failure| failure.message)?;
        Topology::read(placement.as_ref(), &registry)
    }

    pub async fn call(&self, call: &Call) -> Result<(), Failure> {
        let (method, path, body) = call.request();
        match self.send(method, &path, &body, WRITE_DEADLINE).await {
            Err(Failure { code: Some(code), .. }) if call.is_moot(code) => Ok(()),
            other => other.map(drop),
        }
    }

    async fn send(&self, method: &str, path: &str, body: &Value, deadline: Duration) -> Result<Value, Failure> {
        let base = self.routes.first().map_or("", String::as_str);
        let failure = |code, message| Failure { code, is_lasting: false, message };
        let exchange = timeout(deadline, self.exchange(method, format!("{base}/api/v1/services/m3db{path}"), body));
        let answer = exchange.await.unwrap_or_else(|_| Err(anyhow!("no answer within {} s", deadline.as_secs())));
        let (code, bytes) = answer.map_err(|it| failure(None, format!("cannot reach {base}: {}", it.root_cause())))?;
        let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if code == 200 {
            return Ok(answer);
        }
        let raw = String::from_utf8_lossy(&bytes);
        let said = [answer.str_at(&["error"]), answer.str_at(&["message"]), raw.trim()];
        let said: String = said.into_iter().find(|it| !it.is_empty()).unwrap_or("").chars().take(QUOTE_LIMIT).collect();
        Err(failure(Some(code), format!("{base} answered {code}: {said}")))
    }

    async fn exchange(&self, method: &str, url: String, body: &Value) -> Result<(u16, Bytes)> {
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header(header::CONTENT_TYPE, "application/json")
            .header("Cluster-Environment-Name", &self.environment);
        if let Some(zone) = &self.zone {
            request = request.header("Cluster-Zone-Name", zone);
        }
        let body = if body.is_null() { Bytes::new() } else { body.to_string().into() };
        let response = self.http.request(request.body(Full::new(body)).context("the request cannot be made")?).await?;
        let code = response.status().as_u16();
        let whole = Limited::new(response.into_body(), ANSWER_LIMIT).collect().await.map_err(|error| anyhow!(error))?;
        Ok((code, whole.to_bytes()))
    }
}

/// The coordinator Service has no endpoints while no pod is Ready, and none is between the placement and the first
/// namespace. The nodes' own Service also leads to the coordinators inside unready pods.
fn routes(cluster: &Cluster, proxy: Option<&str>) -> Vec<String> {
    let (namespace, external) = (&cluster.metadata.namespace, cluster.spec.external_coordinator.as_ref());
    let mut services = vec![names::coordinator_service(cluster.name())];
    services.extend(external.is_none_or(|it| it.selector.is_empty()).then(|| names::node_service(cluster.name())));
    let urls = services.into_iter();
    match (proxy, cluster.spec.coordinator_endpoint()) {
        (Some(proxy), _) => urls
            .map(|name| format!("{proxy}/api/v1/namespaces/{namespace}/services/{name}:coordinator/proxy"))
            .collect(),
        (None, Some(given)) => crate::check::is_address(given).then(|| format!("http://{given}")).into_iter().collect(),
        (None, None) => urls.map(|name| format!("http://{name}.{namespace}:{COORDINATOR_PORT}")).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn routes_lead_to_unready_pods_unless_the_coordinators_are_elsewhere() {
        let proxied = "P/api/v1/namespaces/n/services/m3coordinator-c:coordinator/proxy";
        for (external, proxy, expected) in [
            (json!(null), None, &["http://m3coordinator-c.n:7201", "http://m3dbnode-c.n:7201"][..]),
            (json!({"selector": {"a": "b"}}), None, &["http://m3coordinator-c.n:7201"]),
            (json!({"serviceEndpoint": "a:1"}), None, &["http://a:1"]),
            (json!({"serviceEndpoint": "a/b?"}), None, &[]),
            (json!({"serviceEndpoint": "a:1", "selector": {"a": "b"}}), Some("P"), &[proxied]),
        ] {
            let cluster =
                json!({"metadata": {"name": "c", "namespace": "n"}, "spec": {"externalCoordinator": external}});
            assert_eq!(routes(&serde_json::from_value(cluster).unwrap(), proxy), expected);
        }
    }
}
