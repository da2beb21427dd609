//! As much of an API server as a control plane asks for.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flotilla_runtime::Client;
use futures::{StreamExt, stream};
use http::{HeaderMap, Method, StatusCode, Uri, header};
use tokio::sync::broadcast;
use tokio::time::sleep;

use super::writes::{self, Objects};
use super::{Size, objects};
use crate::stencil::Stencil;

const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// The paths whose answers are copied from a real server, and the form of each.
const COPIED: [(&str, &str); 7] = [
    ("/readyz", "*/*"),
    ("/version", "*/*"),
    ("/api", DISCOVERY),
    ("/apis", DISCOVERY),
    ("/api/v1/resourcequotas", "application/json"),
    ("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", METADATA),
    ("/apis/apiregistration.k8s.io/v1/apiservices", METADATA),
];
/// The revision of everything that is listed.
const LISTED: usize = 1;

pub struct World {
    pub nodes: Collection,
    pub pods: Collection,
    pub requests: AtomicUsize,
    pub created: AtomicUsize,
    /// The first request that is not understood.
    pub unanswered: OnceLock<String>,
    copied: BTreeMap<&'static str, Bytes>,
    revision: AtomicUsize,
}

/// What one member does not share with the others.
#[derive(Default)]
pub struct Own {
    objects: Objects,
    pub is_unready: AtomicBool,
}

pub struct Collection {
    item: Stencil,
    count: usize,
    events: broadcast::Sender<Bytes>,
}

impl World {
    pub async fn new(model: &Client, size: Size) -> Result<Self> {
        let mut copied = BTreeMap::new();
        for (path, form) in COPIED {
            copied.insert(path, model.get(path, form).await?);
        }
        let collection =
            |item, count| Collection { item: Stencil::new(&item), count, events: broadcast::Sender::new(1024) };
        Ok(Self {
            nodes: collection(objects::node(), size.nodes),
            pods: collection(objects::pod(), size.pods),
            requests: AtomicUsize::new(0),
            created: AtomicUsize::new(0),
            unanswered: OnceLock::new(),
            copied,
            revision: AtomicUsize::new(LISTED + 1),
        })
    }

    /// Sends an event to every watch of the collection.
    pub fn announce(&self, collection: &Collection, type_: &str, number: usize) {
        let mut line = format!(r#"{{"type":"{type_}","object":"#).into_bytes();
        self.append(collection, number, self.revision.fetch_add(1, Ordering::Relaxed), &mut line);
        line.extend_from_slice(b"}\n");
        let _ = collection.events.send(line.into());
    }

    fn append(&self, collection: &Collection, number: usize, revision: usize, text: &mut Vec<u8>) {
        collection.item.append(&objects::holes(number, revision, self.nodes.count), text);
    }

    fn page(&self, collection: &Collection, query: &Query) -> Vec<u8> {
        // Probes select by a label or a name that nothing has.
        let is_probe = !query.text("labelSelector").is_empty() || query.text("fieldSelector").starts_with("metadata");
        let count = if is_probe { 0 } else { collection.count };
        // A real server answers from its cache for this version, and ignores the limit there.
        let limit = query.number("limit").filter(|_| query.text("resourceVersion") != "0").unwrap_or(count);
        let first = query.number("continue").unwrap_or(0);
        let end = count.min(first + limit);
        let next = if end < count { end.to_string() } else { String::new() };
        let head = format!(r#"{{"metadata":{{"resourceVersion":"{LISTED}","continue":"{next}"}},"items":["#);
        let mut text = head.into_bytes();
        for number in first..end {
            text.extend((number > first).then_some(b','));
            self.append(collection, number, LISTED, &mut text);
        }
        text.extend_from_slice(b"]}");
        text
    }
}

struct Query<'a>(&'a str);

impl Query<'_> {
    fn text(&self, name: &str) -> &str {
        self.0.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
    }

    fn number(&self, name: &str) -> Option<usize> {
        self.text(name).parse().ok()
    }
}

/// Discovery never changes, and has an ETag as a real server's does.
pub async fn discovery(State((world, _)): State<(Arc<World>, Arc<Own>)>, uri: Uri, asked: HeaderMap) -> Response {
    world.requests.fetch_add(1, Ordering::Relaxed);
    match world.copied.get(uri.path()).filter(|_| !asked.contains_key(header::IF_NONE_MATCH)) {
        Some(copy) => ([(header::ETAG, "\"1\"")], copy.clone()).into_response(),
        None => StatusCode::NOT_MODIFIED.into_response(),
    }
}

pub async fn answer(
    State((world, own)): State<(Arc<World>, Arc<Own>)>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Result<Body, Refusal> {
    world.requests.fetch_add(1, Ordering::Relaxed);
    if uri.path() == "/readyz" && own.is_unready.load(Ordering::Relaxed) {
        return Err((StatusCode::INTERNAL_SERVER_ERROR, ""));
    }
    let (objects, query) = (&own.objects, Query(uri.query().unwrap_or_default()));
    let collection = match uri.path() {
        "/api/v1/nodes" => Some(&world.nodes),
        "/api/v1/pods" => Some(&world.pods),
        _ => None,
    };
    let is_watch = query.text("watch") == "true";
    let life = Duration::from_secs(query.number("timeoutSeconds").unwrap_or(1800) as u64);
    if let Some((kind, name)) = writes::addressed(uri.path()) {
        let revision = world.revision.fetch_add(1, Ordering::Relaxed);
        let stored = |name| objects.get(kind, name).ok_or_else(not_found);
        let write = |body: &[u8]| objects.write(kind, &method, body, revision).map_err(|code| (code, ""));
        return Ok(match (&method, name) {
            (&Method::GET, None) if is_watch => watch(objects.watch(kind), life),
            (&Method::GET, None) => objects.list(kind, revision).into(),
            (&Method::GET, Some(name)) => stored(name)?.into(),
            (&Method::DELETE, Some(name)) => write(&stored(name)?)?.into(),
            _ => {
                let written = write(&body)?;
                world.created.fetch_add(usize::from(method == Method::POST), Ordering::Relaxed);
                written.into()
            }
        });
    }
    match (method == Method::GET, collection, world.copied.get(uri.path())) {
        (true, Some(collection), _) if is_watch => Ok(watch(collection.events.subscribe(), life)),
        (true, Some(collection), _) => Ok(world.page(collection, &query).into()),
        (true, _, Some(_)) if is_watch => {
            Ok(Body::from_stream(stream::pending::<Result<Bytes, Infallible>>().take_until(sleep(life))))
        }
        (true, _, Some(copy)) => Ok(copy.clone().into()),
        // What `flotilla join` would have made, which a removal looks for.
        (true, ..) if uri.path().contains("/serviceaccounts/") || uri.path().contains("/clusterrole") => {
            Err(not_found())
        }
        (true, ..) if uri.path().contains("/secrets/") => Err(not_found()),
        _ => {
            world.unanswered.get_or_init(|| format!("{method} {uri}"));
            Err(not_found())
        }
    }
}

type Refusal = (StatusCode, &'static str);

fn not_found() -> Refusal {
    (StatusCode::NOT_FOUND, r#"{"reason":"NotFound","message":"\"it\" not found"}"#)
}

fn watch(events: broadcast::Receiver<Bytes>, life: Duration) -> Body {
    let events =
        stream::unfold(events, |mut events| async { Some((Ok::<_, Infallible>(events.recv().await.ok()?), events)) });
    Body::from_stream(events.take_until(sleep(life)))
}
