//! Serves `metrics.k8s.io` behind a member's API server, from the pods and nodes that it has at that moment.

use std::{
    convert::Infallible,
    net::SocketAddr,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use flotilla_runtime::builtin::{NODE, POD};
use flotilla_runtime::{ApiError, Client, Selection, Task, clock};
use http::{Method, Request, Response, StatusCode, Uri, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{RootCertStore, ServerConfig, server::WebPkiClientVerifier};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::timeout};
use tokio_rustls::TlsAcceptor;

use super::usage::{self, API_VERSION};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);

/// Where and how to serve metrics.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub listen: SocketAddr,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    /// The authority of `cert_file`.
    pub ca_file: PathBuf,
    /// The authority of the API server's front proxy, which authorizes each request and is the only client.
    pub client_ca_file: PathBuf,
}

/// `/readyz` answers 200 once `ready` is set.
pub async fn serve(client: Client, settings: &Metrics, ready: Arc<AtomicBool>) -> Result<Task> {
    let tls = acceptor(settings).with_context(|| format!("cannot serve with {}", settings.cert_file.display()))?;
    let socket = TcpListener::bind(settings.listen).await;
    let socket = socket.with_context(|| format!("cannot listen on {}", settings.listen))?;
    Ok(Task::spawn(async move {
        loop {
            let Ok((stream, _)) = socket.accept().await else {
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            };
            let (handshake, client, ready) = (tls.accept(stream), client.clone(), ready.clone());
            tokio::spawn(async move {
                let Ok(Ok(stream)) = timeout(HANDSHAKE_DEADLINE, handshake).await else { return };
                let service = service_fn(|request| respond(client.clone(), request.map(drop), ready.load(Relaxed)));
                let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            });
        }
    }))
}

fn acceptor(settings: &Metrics) -> Result<TlsAcceptor> {
    let cryptography = Arc::new(flotilla_runtime::cryptography());
    let mut clients = RootCertStore::empty();
    clients.add(CertificateDer::from_pem_file(&settings.client_ca_file)?)?;
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), cryptography.clone()).build()?;
    let chain = vec![CertificateDer::from_pem_file(&settings.cert_file)?];
    let config = ServerConfig::builder_with_provider(cryptography)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(&settings.key_file)?)?;
    Ok(Arc::new(config).into())
}

async fn respond(client: Client, request: Request<()>, ready: bool) -> Result<Response<String>, Infallible> {
    let answer = match request.uri().path() {
        _ if request.method() != Method::GET || matches!(&*parameter(request.uri(), "watch"), "true" | "1") => {
            Err(refusal(405, "MethodNotAllowed", "metrics can only be got and listed"))
        }
        "/readyz" if ready => Ok(json!("ok")),
        "/readyz" => Err(refusal(503, "ServiceUnavailable", "the nodes and their metrics are not registered yet")),
        _ => read(&client, request.uri()).await,
    };
    let (code, body) = answer.map(|body| (200, body)).unwrap_or_else(|error| {
        let (code, message) = (error.code().unwrap_or(503), error.to_string());
        let reason = if let ApiError::Refused { reason, .. } = error { reason } else { String::new() };
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message,
        });
        (code, status)
    });
    let mut response = Response::new(body.to_string());
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    Ok(response)
}

/// Selectors are passed on to the API server, which knows how to read them.
async fn read(client: &Client, uri: &Uri) -> Result<Value, ApiError> {
    let missing = || refusal(404, "NotFound", &format!("there are no metrics at {}", uri.path()));
    let rest = uri.path().strip_prefix("/apis/").and_then(|rest| rest.strip_prefix(API_VERSION)).ok_or_else(missing)?;
    let (kind, namespace, name) = match Vec::from_iter(rest.split('/').filter(|step| !step.is_empty()))[..] {
        [] => return Ok(discovery()),
        ["nodes"] => (&NODE, "", None),
        ["nodes", name] => (&NODE, "", Some(name)),
        ["pods"] => (&POD, "", None),
        ["namespaces", namespace, "pods"] => (&POD, namespace, None),
        ["namespaces", namespace, "pods", name] => (&POD, namespace, Some(name)),
        _ => return Err(missing()),
    };
    let (labels, fields) = (parameter(uri, "labelSelector"), parameter(uri, "fieldSelector"));
    let selection = name.map_or(Selection { labels, fields, metadata_only: false }, Selection::named);
    let (objects, now) = (client.api(kind, namespace).list::<Value>(&selection).await?, clock::now());
    let mut items: Vec<Value> = if *kind == POD {
        objects.iter().filter_map(|pod| usage::of_pod(pod, now)).collect()
    } else {
        let pods = client.api(&POD, "").list(&Selection::all()).await?;
        objects.iter().map(|node| usage::of_node(node, &pods, now)).collect()
    };
    let list = format!("{}MetricsList", kind.kind);
    match name {
        Some(_) => items.pop().ok_or_else(missing),
        None => Ok(json!({"apiVersion": API_VERSION, "kind": list, "metadata": {}, "items": items})),
    }
}

fn discovery() -> Value {
    let resources = [&NODE, &POD].map(|of| {
        let (kind, verbs) = (format!("{}Metrics", of.kind), ["get", "list"]);
        json!({"name": of.plural, "singularName": "", "namespaced": of.namespaced, "kind": kind, "verbs": verbs})
    });
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION, "resources": resources})
}

fn parameter(uri: &Uri, name: &str) -> String {
    let mut pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let value = pairs.find(|(key, _)| *key == name).map(|(_, value)| value.replace('+', " ")).unwrap_or_default();
    percent_decode_str(&value).decode_utf8_lossy().into()
}

fn refusal(code: u16, reason: &str, message: &str) -> ApiError {
    ApiError::Refused { code, reason: reason.into(), message: message.into() }
}
