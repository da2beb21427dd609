//! Reading a request of the page, and answering it. A failure is plain text, which the page shows as it is.

use anyhow::Result;
use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{StatusCode, Uri};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{runtime::Handle, task::spawn_blocking};

pub type Reply<T = Json<Value>> = Result<T, Failure>;

pub struct Failure(pub StatusCode, pub String);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, format!("{:#}", error.into()))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

pub fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    Ok(serde_urlencoded::from_str(uri.query().unwrap_or_default())?)
}

/// On a thread of its own, since a forecast computes for long without a pause.
pub async fn aside(work: impl AsyncFnOnce() -> Result<Value> + Send + 'static) -> Reply {
    Ok(Json(spawn_blocking(move || Handle::current().block_on(work())).await??))
}
