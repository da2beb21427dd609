//! `/healthz`, `/readyz` and `/metrics`.

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use prometheus_client::metrics::{family::Family, gauge::Gauge};

use crate::Metrics;

/// A header of `/readyz`, so that a program can tell [`Obstacle::Loading`] without reading the text.
pub const LOADING_HEADER: &str = "flotilla-loading";

/// What keeps a process from being ready.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// Nothing is wrong, but with many objects it can take minutes.
    Loading,
    Other(String),
}

impl From<String> for Obstacle {
    fn from(why: String) -> Self {
        Self::Other(why)
    }
}

pub fn router<O: Into<Obstacle>>(
    obstacle: impl Fn() -> Option<O> + Clone + Send + Sync + 'static,
    metrics: &Metrics,
) -> Router {
    let build: Family<[(&str, &str); 1], Gauge> =
        metrics.register("flotilla_build_info", "The version that is running; always 1", Family::default());
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
    let metrics = metrics.clone();
    let readiness = move || async move { readiness(obstacle().map(Into::into)) };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(move || async move { ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], metrics.encode()) }))
}

fn readiness(obstacle: Option<Obstacle>) -> Response {
    let unready = StatusCode::SERVICE_UNAVAILABLE;
    match obstacle {
        None => "ok\n".into_response(),
        Some(Obstacle::Loading) => {
            (unready, [(LOADING_HEADER, "true")], "the controllers are loading their caches\n").into_response()
        }
        Some(Obstacle::Other(why)) => (unready, why + "\n").into_response(),
    }
}
