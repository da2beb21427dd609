//! The APIs that the API server hands on to us: Clusters and their proxy, namespaces' views, search, and the members' metrics.
//!
//! ```text
//! client -> API server (authenticates, authorizes the path) -> here -> the CRD's twin version, or members
//! ```

mod answer;
mod call;
mod facade;
mod link;
mod members;
mod metrics;
mod search;
mod union;
mod views;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::body::Body;
use axum::extract::{Path, Request};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use flotilla_api::resources::{CLUSTER, RESOURCE_REGISTRY, VIEW, published};
use flotilla_object::ObjectExt;
use flotilla_plan::cluster::search::{Namespaces, ResourcePath, Scope};
use flotilla_runtime::{Client, Metrics, PeerCertificates, Store, Stored, Task};
use futures::StreamExt;
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::answer::{Answer, Refusal};
use self::call::Call;
use self::link::Link;
use self::members::{Authority, Members};
use self::metrics::MemberMetrics;
use self::search::Search;
use self::union::Union;
use self::views::Views;
use crate::front_proxy::FrontProxy;

const CLUSTERS: &str = "cluster.karmada.io/v1alpha1";
const SEARCH: &str = "search.karmada.io/v1alpha1";
const LOADING_DEADLINE: Duration = Duration::from_secs(5);

/// An API version, and whether it is in use, if that is known yet.
pub(crate) type Wish = (&'static str, Option<bool>);

#[derive(Clone, Copy, Debug, Default)]
pub struct Addons {
    /// Serve search even while no ResourceRegistry exists.
    pub search: bool,
    pub metrics: bool,
}

pub(crate) struct Apis {
    pub front_proxy: FrontProxy,
    client: Client,
    addons: Addons,
    members: Arc<Members>,
    search: Arc<Search>,
    metrics: Arc<MemberMetrics>,
    views: Views,
    stopping: CancellationToken,
    counts: Family<[(&'static str, String); 2], Counter>,
    tasks: OnceLock<Vec<Task>>,
}

impl Apis {
    pub fn new(client: Client, addons: Addons, stopping: CancellationToken, metrics: &Metrics) -> Arc<Self> {
        let members = Members::new(client.clone());
        let help = "Requests to the aggregated APIs, by API and status code";
        Arc::new(Self {
            front_proxy: FrontProxy::follow(&client),
            search: Search::new(client.clone(), members.clone()),
            metrics: MemberMetrics::new(members.clone()),
            views: Views::new(client.clone(), members.clone()),
            counts: metrics.register("flotilla_aggregated_requests", help, Family::default()),
            tasks: OnceLock::new(),
            client,
            addons,
            members,
            stopping,
        })
    }

    /// Starts the watches, which need our CRDs, and waits until they have loaded.
    pub async fn start(&self) -> Result<()> {
        self.tasks.get_or_init(|| {
            let metrics = self.addons.metrics.then(|| self.metrics.start());
            self.members.start().into_iter().chain(self.search.start()).chain(metrics).collect()
        });
        self.members.loaded().await?;
        self.search.loaded().await
    }

    pub fn wishes(&self) -> Vec<Wish> {
        let metrics = metrics::APIS
            .map(|api| (api, if self.addons.metrics { self.metrics.is_offered(api) } else { Some(false) }));
        [(CLUSTERS, Some(true)), (SEARCH, Some(self.addons.search || self.search.is_used()))]
            .into_iter()
            .chain(metrics)
            .collect()
    }

    /// Whether this discovery document is that of the plain CRD, which has no proxy.
    pub fn is_fallback(api: &str, discovery: &Value) -> bool {
        let is_proxy = |resource: &Value| resource.str_at(&["name"]).ends_with("/proxy");
        [CLUSTERS, SEARCH].contains(&api) && !discovery.list_at(&["resources"]).iter().any(is_proxy)
    }

    /// `/apis` gets 404, on which the API server asks each API for its discovery.
    pub fn router(self: Arc<Self>) -> Router {
        let apis = [CLUSTERS, SEARCH].into_iter().chain(metrics::APIS);
        // The API server goes on publishing the CRDs' schemas. Finding no document here, it would log an error a minute.
        let nothing = get(async || Json(json!({"swagger": "2.0", "paths": {}})));
        let schemas = Router::new().route("/openapi/v2", nothing.clone()).route("/openapi/v3", nothing);
        let for_members =
            get(async |Path((group, version)): Path<(String, String)>| vacant(&format!("{group}/{version}")));
        let schemas = schemas.route("/apis/{group}/{version}", for_members);
        apis.fold(schemas, |router, api| {
            let this = self.clone();
            let handler = any(move |request| async move {
                let response = this.serve(api, request).await.into_response();
                this.counts.get_or_create(&[("api", api.into()), ("code", response.status().as_str().into())]).inc();
                response
            });
            ["", "/", "/{*rest}"]
                .iter()
                .fold(router, |router, end| router.route(&format!("/apis/{api}{end}"), handler.clone()))
        })
    }

    async fn serve(&self, api: &str, mut request: Request) -> Answer {
        let peer = request.extensions().get::<PeerCertificates>().cloned().unwrap_or_default();
        let caller = self.front_proxy.trust().await?.identify(&peer, request.headers_mut());
        let caller = caller
            .ok_or_else(|| Refusal::new(401, "this API is served only through the control plane's API server"))?;
        let call = Call::read(caller, request).await?;
        let is_endless = call.is_set("watch") || call.is_set("follow");
        let response = self.route(api, call).await?;
        // Its client comes back to another replica, and this one need not wait for it.
        let ending =
            |body: Body| Body::from_stream(body.into_data_stream().take_until(self.stopping.clone().cancelled_owned()));
        Ok(if is_endless { response.map(ending) } else { response })
    }

    async fn route(&self, api: &str, call: Call) -> Answer {
        match (api, call.steps().get(3..).unwrap_or_default()) {
            (_, [] | [""]) => Ok(self.discovery(api)),
            (CLUSTERS, ["clusters", "*", "proxy", ..]) => self.proxy_to_all(call.below(6)).await,
            (CLUSTERS, ["clusters", name, "proxy", ..]) => {
                self.members.link(name, &Authority::Caller(call.caller.clone())).await?.relay(call.below(6)).await
            }
            (CLUSTERS, ["namespaces", namespace, views]) if *views == VIEW.plural => {
                self.views.answer(namespace, call.clone()).await
            }
            (CLUSTERS, ["namespaces", namespace, views, cluster, "proxy", ..]) if *views == VIEW.plural => {
                self.views.read(namespace, cluster, call.below(8)).await
            }
            (CLUSTERS, _) => facade::serve(&self.client, &CLUSTER, call).await,
            (SEARCH, ["search", "cache", ..]) => self.search.cached(&call.below(5)).await,
            (SEARCH, ["proxying", "karmada", "proxy", ..]) => self.search.proxying(call.below(6)).await,
            (SEARCH, ["search" | "proxying", ..]) => {
                Err(Refusal::new(404, "search is served under search/cache and proxying/karmada/proxy"))
            }
            (SEARCH, _) => facade::serve(&self.client, &RESOURCE_REGISTRY, call).await,
            _ if self.addons.metrics => self.metrics.serve(api, call).await,
            _ => Err(Refusal::new(404, "metrics are served here only with the addon karmada-metrics-adapter")),
        }
    }

    async fn proxy_to_all(&self, call: Call) -> Answer {
        let Some(path) = ResourcePath::parse(&call.steps()) else {
            return Link::to_plane(&self.client, &call.caller).relay(call).await;
        };
        self.members.loaded().await?;
        let members = self.members.clone();
        let scope = move || -> Scope { members.names().into_iter().map(|name| (name, Namespaces::all())).collect() };
        Union::new(self.members.clone(), Authority::Caller(call.caller.clone()), path, scope).serve(call).await
    }

    fn discovery(&self, api: &str) -> Response {
        let entry = |name: &str, kind: &str, verbs: &[&str]| {
            let singular = if verbs.contains(&"list") { kind.to_lowercase() } else { String::new() };
            json!({"name": name, "singularName": singular, "namespaced": false, "kind": kind, "verbs": verbs})
        };
        let stored = |resource| {
            let resource = published(resource);
            let verbs = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
            let status = entry(&format!("{}/status", resource.plural), &resource.kind, &["get", "patch", "update"]);
            vec![entry(&resource.plural, &resource.kind, &verbs), status]
        };
        let any = ["create", "delete", "get", "patch", "update"];
        let resources = match api {
            CLUSTERS => [stored(&CLUSTER), vec![entry("clusters/proxy", "ClusterProxyOptions", &any)]].concat(),
            SEARCH => {
                let paths = [
                    ("search", "Search", &["get"][..]),
                    ("proxying", "Proxying", &[]),
                    ("proxying/proxy", "Proxying", &any),
                ];
                [stored(&RESOURCE_REGISTRY), paths.map(|(name, kind, verbs)| entry(name, kind, verbs)).into()].concat()
            }
            _ if self.addons.metrics && self.metrics.is_offered(api) == Some(true) => self.metrics.resources(api),
            _ => return vacant(api),
        };
        answer::json(
            &json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api, "resources": resources}),
            &[],
        )
    }
}

/// The discovery of an API that only the members serve. kubectl would complain of one that lists nothing.
fn vacant(api: &str) -> Response {
    let resources =
        json!([{"name": "elsewhere", "singularName": "", "namespaced": false, "kind": "Elsewhere", "verbs": []}]);
    answer::json(
        &json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api, "resources": resources}),
        &[],
    )
}

/// Waits a little for a store that has not synced, since what it lacks until then is unknown and not absent.
pub(crate) async fn loaded<T: Stored>(store: &Store<T>, what: &str) -> Result<()> {
    let why = || store.failure().unwrap_or_else(|| "the API server is slow".into());
    timeout(LOADING_DEADLINE, store.synced()).await.map_err(|_| anyhow!("cannot read {what}: {}", why()))
}
