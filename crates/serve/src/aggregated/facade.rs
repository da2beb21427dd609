//! Serves a kind's published version from its CRD's twin version, as the calling user.
//!
//! Storage, validation, admission and Tables stay the API server's. This adds what a built-in kind has and a CRD
//! lacks, because Karmada's clients count on it: strategic merge patches, and updates without a resourceVersion.

use axum::response::{IntoResponse, Response};
use flotilla_api::resources::{TWIN, published};
use flotilla_object::{ApiResource, ObjectExt, yaml};
use flotilla_plan::admit::strategic;
use flotilla_runtime::Client;
use futures::TryStreamExt;
use http::{HeaderValue, Method, StatusCode, header};
use serde_json::Value;

use super::answer::{self, Answer, JSON, Refusal};
use super::call::Call;
use super::link::Link;

const YAML: &str = "application/yaml";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
/// How often a write that named no resourceVersion may lose the race with another.
const TRIES: usize = 8;

pub(super) async fn serve(client: &Client, twin: &'static ApiResource, mut call: Call) -> Answer {
    let (link, public) = (Link::to_plane(client, &call.caller), published(twin));
    call.set_step(2, TWIN);
    if call.upgrade.is_some() {
        return link.relay(call).await;
    }
    let as_yaml = call.header(header::ACCEPT).starts_with(YAML);
    let is_watch = call.method == Method::GET && (call.is_set("watch") || call.steps().get(3) == Some(&"watch"));
    call.headers.insert(header::ACCEPT, call.json_forms());
    call.headers.remove(header::ACCEPT_ENCODING);
    let response = match document(&call) {
        Some(mut body) => {
            rename(&mut body, &public.api_version(), &twin.api_version());
            write(client, twin, &link, call, body).await?
        }
        None => link.relay(call).await?,
    };

    let (mut parts, body) = response.into_parts();
    if parts.headers.get(header::CONTENT_TYPE).is_none_or(|kind| !kind.as_bytes().starts_with(JSON.as_bytes())) {
        return Ok(Response::from_parts(parts, body));
    }
    parts.headers.remove(header::CONTENT_LENGTH);
    let publish = move |mut answer: Value| {
        rename(&mut answer, &twin.api_version(), &public.api_version());
        answer
    };
    if is_watch && parts.status.is_success() {
        return Ok(Response::from_parts(parts, answer::event_body(answer::events(body).map_ok(publish))));
    }
    let object = publish(answer::parse(body).await?);
    Ok(match as_yaml.then(|| yaml::to_string(&object).ok()).flatten() {
        Some(text) => (parts, [(header::CONTENT_TYPE, YAML)], text).into_response(),
        None => Response::from_parts(parts, object.to_string().into()),
    })
}

/// The object or patch that is written. Any other body, such as delete options in protobuf, goes on as it is.
fn document(call: &Call) -> Option<Value> {
    let as_yaml =
        || call.content_type().ends_with("yaml").then(|| yaml::documents(&call.body).ok()?.into_iter().next())?;
    let is_write = [Method::POST, Method::PUT, Method::PATCH].contains(&call.method);
    is_write.then(|| serde_json::from_slice(&call.body).ok().or_else(as_yaml))?
}

async fn write(client: &Client, twin: &ApiResource, link: &Link, mut call: Call, mut body: Value) -> Answer {
    let is_strategic = call.method == Method::PATCH && call.content_type() == STRATEGIC;
    let is_unconditional = body.is_object() && body.resource_version().is_empty();
    let needs_live = is_strategic || (call.method == Method::PUT && is_unconditional);
    let name = match call.steps().get(3..) {
        Some([plural, name] | [plural, name, "status"]) if needs_live && *plural == twin.plural => (*name).to_owned(),
        _ => return link.relay(call.with_body(body.to_string())).await,
    };
    let mut tries = 1..TRIES;
    loop {
        // Read with our own rights, since one may be allowed to patch and not to get. The write has the caller's.
        let live: Option<Value> = client.api(twin, "").get(&name).await?;
        let live =
            live.ok_or_else(|| Refusal::new(404, format!("{}.{} {name:?} not found", twin.plural, twin.group)))?;
        call.body = if is_strategic {
            call.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
            let patch = strategic::as_json_patch(&live, &body);
            patch.map_err(|why| Refusal::new(400, format!("cannot read the patch: {why}")))?.to_string().into()
        } else {
            body.set_at(&["metadata", "resourceVersion"], live.resource_version());
            body.to_string().into()
        };
        let response = link.relay(call.clone()).await?;
        if response.status() != StatusCode::CONFLICT || !is_unconditional || tries.next().is_none() {
            return Ok(response);
        }
    }
}

/// Changes the `apiVersion` of an object, or of those in a list, a Table or a watch event.
fn rename(value: &mut Value, from: &str, to: &str) {
    for (key, field) in value.as_object_mut().into_iter().flatten() {
        match (key.as_str(), field) {
            ("apiVersion", Value::String(version)) if version == from => *version = to.into(),
            ("items" | "rows", Value::Array(items)) => items.iter_mut().for_each(|item| rename(item, from, to)),
            ("object", inner) => rename(inner, from, to),
            _ => {}
        }
    }
}
