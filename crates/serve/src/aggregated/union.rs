//! One kind on several members, as if they were one API server.

mod list;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use flotilla_object::{ObjectExt, yaml};
use flotilla_plan::cluster::search::{self, Position, ResourcePath, Scope};
use futures::future::join_all;
use http::{HeaderValue, Method};
use serde_json::Value;
use tokio::time::timeout;

use super::answer::{self, Answer, JSON, Refusal};
use super::call::Call;
use super::members::{Authority, Members};

/// For one member's part. A slower one is named as missing, and holds up nobody further.
const MEMBER_DEADLINE: Duration = Duration::from_secs(20);

pub(super) struct Union {
    members: Arc<Members>,
    /// Whose rights reads have. Everything else always has the caller's.
    reader: Authority,
    path: ResourcePath,
    /// For a list that no member has a part in; empty if it is not known.
    pub kind: String,
    scope: Scope,
    current_scope: Box<dyn Fn() -> Scope + Send + Sync>,
}

/// What each member said, in the order of their names.
pub(super) struct Gathered<T> {
    pub found: Vec<(String, T)>,
    pub failed: Vec<(String, Refusal)>,
}

impl<T> Gathered<T> {
    pub async fn from<F>(clusters: impl IntoIterator<Item = String>, ask: impl Fn(String) -> F) -> Self
    where
        F: Future<Output = Result<T, Refusal>>,
    {
        let clusters = Vec::from_iter(clusters);
        let answers = join_all(clusters.iter().cloned().map(ask).collect::<Vec<_>>()).await;
        let mut gathered = Self { found: Vec::new(), failed: Vec::new() };
        for (cluster, answer) in clusters.into_iter().zip(answers) {
            match answer {
                Ok(found) => gathered.found.push((cluster, found)),
                Err(refusal) => gathered.failed.push((cluster, refusal)),
            }
        }
        gathered
    }

    pub fn warnings(&self) -> Vec<String> {
        self.failed.iter().map(|(cluster, refusal)| missing(cluster, &refusal.message)).collect()
    }

    /// Fails if no member answered, since an empty list would then say that nothing exists.
    pub fn any(self) -> Result<Self, Refusal> {
        let Some((_, first)) = self.failed.first().filter(|_| self.found.is_empty()) else { return Ok(self) };
        let code = if self.failed.iter().all(|(_, other)| other.code == first.code) { first.code } else { 503 };
        let causes = self.failed.iter().map(|(cluster, refusal)| format!("{cluster}: {}", refusal.message));
        Err(Refusal::new(code, Vec::from_iter(causes).join("; ")))
    }

    /// The one member that has the named object, the object, and the warnings.
    pub fn only(mut self, plural: &str, name: &str) -> Result<(String, T, Vec<String>), Refusal> {
        let asked = self.failed.len();
        self.failed.retain(|(_, refusal)| refusal.code != 404);
        if self.failed.len() == asked {
            self = self.any()?;
        }
        let (warnings, holders) =
            (self.warnings(), Vec::from_iter(self.found.iter().map(|(it, _)| it.as_str())).join(", "));
        let refusal = match self.found.pop() {
            Some((cluster, found)) if self.found.is_empty() => return Ok((cluster, found, warnings)),
            Some(_) => Refusal::new(
                409,
                format!("{plural} {name:?} is on several clusters: {holders}; go through the proxy of one"),
            ),
            None => Refusal::new(404, format!("{plural} {name:?} not found")),
        };
        Err(Refusal { warnings, ..refusal })
    }
}

pub(super) fn missing(cluster: &str, why: &str) -> String {
    format!("the cluster {cluster} is missing from this answer: {why}")
}

impl Members {
    /// Starts a GET, unless the member is known to be down.
    async fn open(
        &self,
        cluster: &str,
        authority: &Authority,
        target: &str,
        accept: HeaderValue,
    ) -> Result<Body, Refusal> {
        self.outage(cluster).map_or(Ok(()), |why| Err(Refusal::new(503, why)))?;
        in_time(async { self.link(cluster, authority).await?.get(target, accept).await }).await
    }

    pub async fn read(
        &self,
        cluster: &str,
        authority: &Authority,
        target: &str,
        accept: HeaderValue,
    ) -> Result<Value, Refusal> {
        in_time(async { answer::parse(self.open(cluster, authority, target, accept).await?).await }).await
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    let late = |_| Err(Refusal::new(504, format!("it did not answer within {} s", MEMBER_DEADLINE.as_secs())));
    timeout(MEMBER_DEADLINE, work).await.unwrap_or_else(late)
}

impl Union {
    /// `scope` is asked again while a watch lasts.
    pub fn new(
        members: Arc<Members>,
        reader: Authority,
        path: ResourcePath,
        scope: impl Fn() -> Scope + Send + Sync + 'static,
    ) -> Self {
        let namespace = path.namespace.clone();
        let current_scope = move || {
            let mut scope = scope();
            scope.retain(|_, within| namespace.is_empty() || within.hold(&namespace));
            scope
        };
        Self {
            members,
            reader,
            path,
            kind: String::new(),
            scope: current_scope(),
            current_scope: Box::new(current_scope),
        }
    }

    pub async fn serve(self, call: Call) -> Answer {
        let ResourcePath { plural, name, subresource, old_watch, .. } = &self.path;
        let is_read = call.method == Method::GET && call.upgrade.is_none() && subresource.is_empty();
        match (is_read, name.is_empty()) {
            _ if *old_watch => Err(Refusal::new(405, "watch several clusters with ?watch=true, and not under /watch")),
            (true, true) if call.is_set("watch") => self.watch(call).await,
            (true, true) => self.list(&call).await,
            (false, true) => {
                let remedy = "to create or delete them, or for a WebSocket, go through the proxy of one";
                Err(Refusal::new(
                    405,
                    format!("the {plural} of several clusters can only be listed and watched; {remedy}"),
                ))
            }
            (true, false) => {
                let (cluster, mut object, warnings) = self.find(&query(&call), call.json_forms()).await?;
                let position = Position::of(&cluster, object.resource_version());
                self.mark(&mut object, &cluster, &position);
                Ok(answer::json(&object, &warnings))
            }
            (false, false) => {
                let (cluster, _, warnings) = self.find("", HeaderValue::from_static(JSON)).await?;
                let link = self.members.link(&cluster, &Authority::Caller(call.caller.clone())).await?;
                let body = (subresource != "proxy").then(|| unmarked(&call, &cluster)).flatten();
                let call = if let Some(body) = body { call.with_body(body) } else { call };
                Ok(answer::warned(link.relay(call).await?, &warnings))
            }
        }
    }

    async fn find(&self, query: &str, accept: HeaderValue) -> Result<(String, Value, Vec<String>), Refusal> {
        let target = &format!("{}?{query}", self.path.whole());
        let read = |cluster: String| {
            let accept = accept.clone();
            async move { self.members.read(&cluster, &self.reader, target, accept).await }
        };
        Gathered::from(self.clusters(), read).await.only(&self.path.plural, &self.path.name)
    }

    fn clusters(&self) -> Vec<String> {
        self.scope.keys().cloned().collect()
    }

    /// Marks an object, or those in a Table, and drops the rows that are out of scope. False if nothing is left.
    fn mark(&self, object: &mut Value, cluster: &str, position: &Position) -> bool {
        if object.kind() != "Table" || object.group() != "meta.k8s.io" {
            position.mark(object, cluster);
            return self.scope.get(cluster).is_some_and(|within| within.hold(object.namespace()));
        }
        object.set_at(&["metadata", "resourceVersion"], position.text());
        let Some(rows) = object.get_mut("rows").and_then(Value::as_array_mut) else { return false };
        rows.retain_mut(|row| row.at_mut(&["object"]).is_some_and(|object| self.mark(object, cluster, position)));
        !rows.is_empty()
    }
}

/// What members hear of a read's query. Rows always come with their metadata, which says whether they are in scope.
fn query(call: &Call) -> String {
    let whole = call.parameter("includeObject").is_some_and(|part| part == "Object");
    call.parameters(&["labelSelector", "fieldSelector"]) + if whole { "includeObject=Object&" } else { "" }
}

/// The body as the member must have it, if that differs.
fn unmarked(call: &Call, cluster: &str) -> Option<Vec<u8>> {
    if call.content_type().ends_with("protobuf") {
        return search::unmark_protobuf(&call.body, cluster, call.method == Method::DELETE);
    }
    let mut body = serde_json::from_slice(&call.body).ok().or_else(|| yaml::documents(&call.body).ok()?.pop())?;
    search::unmark(&mut body, cluster).then(|| body.to_string().into())
}
