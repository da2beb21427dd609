//! Answers in Kubernetes's forms: objects, `Status` failures, warnings, and watch events.

use std::fmt::Display;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flotilla_object::ObjectExt;
use flotilla_runtime::ApiError;
use flotilla_runtime::lines::lines;
use futures::{Stream, StreamExt, stream};
use http::{HeaderValue, StatusCode, header};
use serde_json::{Value, json};

pub(super) const JSON: &str = "application/json";
/// For what is parsed here: one member's page of a list, or one event of a watch.
const PARSE_LIMIT_MIB: usize = 256;
/// Headers have a size limit, and a fleet can have many members that are down.
const MOST_WARNINGS: usize = 20;
const LONGEST_WARNING: usize = 400;

pub(super) type Answer = Result<Response, Refusal>;

#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub code: u16,
    pub message: String,
    pub warnings: Vec<String>,
}

impl Refusal {
    pub fn new(code: u16, message: impl Display) -> Self {
        Self { code, message: message.to_string(), warnings: Vec::new() }
    }

    pub fn status(&self) -> Value {
        let reason = match self.code {
            410 => "Expired".into(),
            413 => "RequestEntityTooLarge".into(),
            422 => "Invalid".into(),
            _ => self.http_status().canonical_reason().unwrap_or_default().replace(' ', ""),
        };
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code, "reason": reason, "message": self.message,
        })
    }

    fn http_status(&self) -> StatusCode {
        StatusCode::from_u16(self.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self::new(error.code().unwrap_or(503), error)
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::new(503, format!("{error:#}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.http_status(), json(&self.status(), &self.warnings)).into_response()
    }
}

pub(super) fn json(object: &Value, warnings: &[String]) -> Response {
    warned(([(header::CONTENT_TYPE, JSON)], object.to_string()).into_response(), warnings)
}

/// kubectl and client-go print these.
pub(super) fn warned(mut response: Response, warnings: &[String]) -> Response {
    let hidden = warnings.len().saturating_sub(MOST_WARNINGS);
    let more = (hidden > 0).then(|| format!("and {hidden} more warnings"));
    for warning in warnings.iter().take(MOST_WARNINGS).chain(&more) {
        let text: String = warning.chars().filter(|it| !it.is_control()).take(LONGEST_WARNING).collect();
        let value = HeaderValue::try_from(format!("299 - \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")));
        response.headers_mut().extend(value.ok().map(|value| (header::WARNING, value)));
    }
    response
}

pub(super) async fn parse(body: Body) -> Result<Value, Refusal> {
    let bytes = axum::body::to_bytes(body, PARSE_LIMIT_MIB << 20).await;
    let bytes = bytes
        .map_err(|error| Refusal::new(502, format!("cannot read an answer of up to {PARSE_LIMIT_MIB} MiB: {error}")))?;
    decode(&bytes)
}

fn decode(bytes: &[u8]) -> Result<Value, Refusal> {
    serde_json::from_slice(bytes)
        .ok()
        .filter(Value::is_object)
        .ok_or_else(|| Refusal::new(502, "the answer is not a JSON object"))
}

/// The body of a success. Anything else becomes the refusal that it tells of.
pub(super) async fn success(response: Response) -> Result<Body, Refusal> {
    let status = response.status();
    if status.is_success() {
        return Ok(response.into_body());
    }
    let told = parse(response.into_body()).await.unwrap_or_default();
    Err(Refusal::new(status.as_u16(), told.at(&["message"]).and_then(Value::as_str).unwrap_or(&status.to_string())))
}

/// The events of a watch, one a line.
pub(super) fn events(body: Body) -> impl Stream<Item = Result<Value, Refusal>> + Send {
    lines(body, PARSE_LIMIT_MIB << 20)
        .map(|line| decode(line.map_err(|error| Refusal::new(502, error.to_string()))?.as_bytes()))
}

/// The body of a watch, which ends with its first refusal.
pub(super) fn event_body(events: impl Stream<Item = Result<Value, Refusal>> + Send + 'static) -> Body {
    Body::from_stream(stream::unfold(Some(events.boxed()), async |events| {
        let mut events = events?;
        let (event, rest) = match events.next().await? {
            Ok(event) => (event, Some(events)),
            Err(refusal) => (json!({"type": "ERROR", "object": refusal.status()}), None),
        };
        Some((Ok::<_, std::convert::Infallible>(Bytes::from(format!("{event}\n"))), rest))
    }))
}
