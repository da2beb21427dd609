//! Reading discovery: in two requests where the server aggregates it, else one for each group version.

use std::time::Duration;

use flotilla_object::{ApiResource, ObjectExt, split_api_version};
use futures::{StreamExt, stream};
use http::{HeaderValue, StatusCode, header};
use serde_json::Value;

use super::{Discovery, GroupVersion, Served};
use crate::{ApiError, Client};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
const ROOTS: [&str; 2] = ["/api", "/apis"];
const GROUP_DEADLINE: Duration = Duration::from_secs(10);

/// The ETags of what was read from each of the [`ROOTS`]. Only an aggregated answer's tells of all the kinds.
#[derive(Default)]
pub(super) struct Edition([Option<HeaderValue>; 2]);

impl Edition {
    /// Whether the server confirms it, which is far cheaper than reading hundreds of kinds again.
    pub(super) async fn stands(&self, client: &Client) -> bool {
        for (root, etag) in ROOTS.into_iter().zip(&self.0) {
            let Some(etag) = etag else { return false };
            let answer = client.get_unless(root, AGGREGATED, Some(etag)).await;
            if !answer.is_ok_and(|answer| answer.status() == StatusCode::NOT_MODIFIED) {
                return false;
            }
        }
        true
    }
}

/// A group that does not answer is marked as failed, and fails nothing else.
pub async fn fetch(client: &Client) -> Result<Discovery, ApiError> {
    Ok(with_edition(client).await?.0)
}

pub(super) async fn with_edition(client: &Client) -> Result<(Discovery, Edition), ApiError> {
    let (mut versions, mut edition) = (Vec::new(), Edition::default());
    for (root, etag) in ROOTS.into_iter().zip(&mut edition.0) {
        let response = client.get_unless(root, AGGREGATED, None).await?;
        let answer: Value = serde_json::from_slice(response.body())?;
        if answer.kind() == "APIGroupDiscoveryList" {
            // A copy, since the header itself would keep the connection's whole buffer alive.
            *etag = response.headers().get(header::ETAG).and_then(|it| HeaderValue::from_bytes(it.as_bytes()).ok());
            versions.extend(answer.list_at(&["items"]).iter().flat_map(aggregated));
            continue;
        }
        let reads = listed(&answer).into_iter().map(|api_version| read_one(client, root, api_version));
        versions.extend(stream::iter(reads).buffered(8).collect::<Vec<_>>().await);
    }
    versions.iter_mut().for_each(|version| version.kinds.sort_by(|a, b| a.resource.plural.cmp(&b.resource.plural)));
    Ok((Discovery(versions), edition))
}

fn aggregated(group: &Value) -> impl Iterator<Item = GroupVersion> {
    group.list_at(&["versions"]).iter().map(move |version| {
        let api_version = format!("{}/{}", group.name(), version.str_at(&["version"]));
        let api_version = api_version.trim_start_matches('/').to_owned();
        let kinds = version.list_at(&["resources"]).iter().filter_map(|entry| {
            let (kind, plural) = (entry.str_at(&["responseKind", "kind"]), entry.str_at(&["resource"]));
            served(&api_version, kind, plural, entry.str_at(&["scope"]) == "Namespaced", entry)
        });
        GroupVersion { kinds: kinds.collect(), failed: version.str_at(&["freshness"]) == "Stale", api_version }
    })
}

/// The group versions in an `APIVersions` or an `APIGroupList`, which come in order of preference.
fn listed(answer: &Value) -> Vec<String> {
    let core = answer.list_at(&["versions"]).iter().filter_map(Value::as_str);
    let grouped = answer.list_at(&["groups"]).iter().flat_map(|group| group.list_at(&["versions"]));
    core.chain(grouped.map(|version| version.str_at(&["groupVersion"]))).map(str::to_owned).collect()
}

async fn read_one(client: &Client, root: &str, api_version: String) -> GroupVersion {
    let answer = client.with_deadline(GROUP_DEADLINE).get_json::<Value>(&format!("{root}/{api_version}")).await;
    let kinds = answer.iter().flat_map(|list| list.list_at(&["resources"])).filter_map(|entry| {
        served(&api_version, entry.kind(), entry.str_at(&["name"]), entry["namespaced"] == true, entry)
    });
    GroupVersion { kinds: kinds.collect(), failed: answer.is_err(), api_version }
}

fn served(api_version: &str, kind: &str, plural: &str, namespaced: bool, entry: &Value) -> Option<Served> {
    let (group, version) = split_api_version(api_version);
    let [group, version, kind, plural] = [group, version, kind, plural].map(|text| text.to_owned().into());
    let resource = ApiResource { group, version, kind, plural, namespaced };
    let stored = ["list", "watch", "delete"].iter().all(|verb| entry.list_at(&["verbs"]).iter().any(|has| has == verb));
    let [short_names, verbs, categories] = ["shortNames", "verbs", "categories"]
        .map(|list| entry.list_at(&[list]).iter().map(|word| word.str_at(&[]).to_owned()).collect());
    let is_kind = !resource.kind.is_empty() && !resource.plural.contains('/');
    is_kind.then_some(Served { resource, stored, short_names, verbs, categories })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::{Router, extract::State};
    use http::HeaderMap;
    use parking_lot::Mutex;
    use serde_json::json;

    use super::*;
    use crate::Endpoint;

    /// The kind of both roots' answers, and their ETag.
    type Served = Arc<Mutex<(&'static str, &'static str)>>;

    async fn answer(State(served): State<Served>, asked: HeaderMap) -> impl axum::response::IntoResponse {
        let (kind, etag) = *served.lock();
        let is_known = asked.get(header::IF_NONE_MATCH).is_some_and(|known| known == etag);
        let status = if is_known { StatusCode::NOT_MODIFIED } else { StatusCode::OK };
        (status, [(header::ETAG, etag)], json!({"kind": kind}).to_string())
    }

    #[tokio::test]
    async fn an_edition_stands_only_while_the_server_confirms_an_aggregated_answer() {
        let served = Served::default();
        let router = Router::new().fallback(answer).with_state(served.clone());
        let listener = crate::Listener::start(([127, 0, 0, 1], 0).into(), None, router).await.unwrap();
        let client = Endpoint { url: format!("http://{}", listener.address), ..Endpoint::default() }.connect().unwrap();
        assert!(!Edition::default().stands(&client).await);

        // A cache in between may tag a list of groups, which says nothing of their kinds.
        for (kind, stands) in [("APIGroupList", false), ("APIGroupDiscoveryList", true)] {
            *served.lock() = (kind, "\"1\"");
            let (_, edition) = with_edition(&client).await.unwrap();
            assert_eq!(edition.stands(&client).await, stands, "{kind}");
            served.lock().1 = "\"2\"";
            assert!(!edition.stands(&client).await, "{kind}");
        }
        listener.stop().await;
    }
}
