//! Answers the API server's AdmissionReviews with the decisions of `admit`.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_api::config::ResourceInterpreterCustomization as Customization;
use flotilla_api::resources::OVERRIDE_POLICY;
use flotilla_object::ObjectExt;
use flotilla_plan::admit::{self, Finding, Findings, Write, conversion, rollout};
use flotilla_plan::claim::inert::api_service;
use flotilla_plan::cluster::agent;
use flotilla_runtime::{ApiError, Client, Metrics, builtin::NAMESPACE, clock};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use json_patch::Patch;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use uuid::Uuid;

use crate::hooks::{self, Hook};
use crate::{authors, lean, scripts};

/// A review holds the new object and the old one, and the API server takes objects of up to 3 MiB.
const BODY_LIMIT_MIB: usize = 8;
const BODY_DEADLINE: Duration = Duration::from_secs(10);
const MOST_FINDINGS: usize = 50;
const LONGEST_FINDING: usize = 1000;

type Failure = (StatusCode, String);

#[derive(Deserialize)]
struct Review<R> {
    request: R,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    object: Value,
    old_object: Option<Value>,
    #[serde(default)]
    user_info: Value,
}

pub(crate) fn router(client: Client, metrics: &Metrics) -> Router {
    let counts: Family<[(&str, String); 2], Counter> =
        metrics.register("flotilla_admission_requests", "Admission requests, by webhook and result", Family::default());
    hooks::all().fold(Router::new(), |router, hook| {
        let (counts, client) = (counts.clone(), client.clone());
        let handler = move |body: Body| async move {
            let answer = answer(&client, hook, body).await;
            let result = match &answer {
                Ok(review) if review["response"]["allowed"] == true => "allowed",
                Ok(_) => "refused",
                Err(_) => "error",
            };
            counts.get_or_create(&[("path", hook.path()), ("result", result.into())]).inc();
            answer.map(Json)
        };
        router.route(&hook.path(), post(handler))
    })
}

async fn read(body: Body) -> Result<Bytes, Failure> {
    match timeout(BODY_DEADLINE, Limited::new(body, BODY_LIMIT_MIB << 20).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err((StatusCode::PAYLOAD_TOO_LARGE, format!("the body must be at most {BODY_LIMIT_MIB} MiB")))
        }
        Ok(Err(error)) => Err((StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, format!("the body took over {} s", BODY_DEADLINE.as_secs()))),
    }
}

async fn answer(client: &Client, hook: Hook, body: Body) -> Result<Value, Failure> {
    let body = read(body).await?;
    if matches!(hook, Hook::DropManagedFields) {
        return Ok(enveloped(lean::response(&parse(&body)?)));
    }
    let stored = scripts::stored(client, hook).await.map_err(|error| unavailable("list customizations", &error))?;
    let request: Request = aside(move || parse(&body)).await??;
    let refusal = refusal_by_lookup(client, hook, &request).await?;
    aside(move || review(hook, &request, stored.as_deref(), refusal)).await
}

/// The refusals that rest on more than the request.
async fn refusal_by_lookup(client: &Client, hook: Hook, request: &Request) -> Result<Option<String>, Failure> {
    let old = request.old_object.as_ref();
    match hook {
        Hook::KeepStoppedRollout if !is_namespace_ending(client, &request.namespace).await? => {
            Ok(old.and_then(rollout::deletion_refusal))
        }
        Hook::Validate(kind) if *kind.resource == OVERRIDE_POLICY => {
            let refusal = authors::refusal(client, &request.user_info, &request.object, old).await;
            refusal.map_err(|error| unavailable("check the author's rights", &error))
        }
        _ => Ok(None),
    }
}

/// Megabytes of JSON take long enough to hold up the other requests on this thread.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    spawn_blocking(work).await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

fn unavailable(attempt: &str, error: &ApiError) -> Failure {
    (StatusCode::SERVICE_UNAVAILABLE, format!("cannot {attempt}: {error}"))
}

async fn is_namespace_ending(client: &Client, name: &str) -> Result<bool, Failure> {
    if name.is_empty() {
        return Ok(false);
    }
    let namespace = client.api(&NAMESPACE, "").get::<Value>(name).await;
    Ok(namespace.map_err(|error| unavailable("read the namespace", &error))?.is_none_or(|it| it.is_terminating()))
}

fn parse<R: DeserializeOwned>(body: &[u8]) -> Result<R, Failure> {
    serde_json::from_slice(body).map(|review: Review<R>| review.request).map_err(|error| {
        // The parser's own message can quote the body, which may hold a Secret.
        let place = format!("line {}, column {}", error.line(), error.column());
        (StatusCode::BAD_REQUEST, format!("the body is not an AdmissionReview with a request: see {place}"))
    })
}

fn review(hook: Hook, request: &Request, stored: Option<&[Customization]>, mut refusal: Option<String>) -> Value {
    let mut response = json!({"uid": request.uid, "allowed": true});
    let (old, user) = (request.old_object.as_ref(), request.user_info["username"].as_str().unwrap_or_default());
    let (mut patch, mut findings) = (Patch::default(), Findings::default());

    match hook {
        Hook::Mutate(kind) => {
            let new_id = &Uuid::new_v4().to_string();
            let write = Write { namespace: &request.namespace, old, user, new_id, now: clock::now() };
            patch = kind.mutate(&request.object, &write);
        }
        Hook::Validate(kind) => {
            findings = kind.validate(&request.object, old);
            stored.into_iter().for_each(|stored| scripts::check(&request.object, old, stored, &mut findings));
            let forgery = kind.records_its_creator().then(|| rollout::forgery(user, &request.object, old)).flatten();
            refusal = refusal.or(forgery).or_else(|| agent::refusal(user, &kind.resource.kind, &request.object, old));
        }
        Hook::ProtectFromDeletion => refusal = old.and_then(admit::deletion_refusal),
        Hook::KeepStoppedRollout | Hook::DropManagedFields => {}
        Hook::DivertApiService => {
            let diverted = api_service::divert(old.unwrap_or(&Value::Null), &request.object);
            patch = json_patch::diff(&request.object, &diverted);
        }
        Hook::CheckConversion => findings = conversion::check(&request.object, old),
    }
    if !patch.is_empty() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
    }
    if !findings.warnings.is_empty() {
        response["warnings"] = lines(&findings.warnings).into();
    }
    let refusal = refusal.or_else(|| (!findings.problems.is_empty()).then(|| lines(&findings.problems).join("\n")));
    if let Some(message) = refusal {
        response["allowed"] = false.into();
        response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
    }
    enveloped(response)
}

fn enveloped(response: Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

fn lines(findings: &[Finding]) -> Vec<String> {
    let shown = findings.iter().take(MOST_FINDINGS).map(|one| one.to_string().chars().take(LONGEST_FINDING).collect());
    let hidden = findings.len().saturating_sub(MOST_FINDINGS);
    shown.chain((hidden > 0).then(|| format!("and {hidden} more"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hook(path: &str) -> Hook {
        hooks::all().find(|hook| hook.path() == path).unwrap()
    }

    #[tokio::test]
    async fn a_malformed_or_oversized_body_is_an_error() {
        let cases = [
            (String::new(), 400),
            ("{}".into(), 400),
            (r#"{"request": "hunter2"}"#.into(), 400),
            ("[".repeat(100_000), 400),
            (" ".repeat((BODY_LIMIT_MIB << 20) + 1), 413),
        ];
        for (body, expected) in cases {
            let (code, message) =
                read(body.into()).await.and_then(|body| parse::<Request>(&body).map(drop)).unwrap_err();
            assert_eq!(code, expected, "{message}");
            assert!(!message.contains("hunter2"));
        }
    }

    #[test]
    fn a_refusal_lists_its_problems_up_to_a_limit() {
        let selectors = vec![json!({"apiVersion": "v1", "kind": ""}); 60];
        let body = json!({"request": {"uid": "7", "object": {"spec": {"resourceSelectors": selectors}}}});
        let answer = review(
            hook("/validate-clusterpropagationpolicy"),
            &parse(body.to_string().as_bytes()).unwrap(),
            None,
            None,
        );
        assert_eq!((&answer["response"]["uid"], &answer["response"]["allowed"]), (&json!("7"), &json!(false)));
        let message = answer["response"]["status"]["message"].as_str().unwrap();
        assert!(message.starts_with("spec.resourceSelectors[0].kind: must not be empty\n"), "{message}");
        assert!(message.ends_with("[49].kind: must not be empty\nand 10 more"), "{message}");
    }
}
