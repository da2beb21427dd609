//! The page's files, which are part of the binary.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, Uri, header};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../../web/src/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "action.js",
    "api.js",
    "base.css",
    "dom.js",
    "forecast.js",
    "icon.svg",
    "index.html",
    "main.js",
    "parts.js",
    "routes.js",
    "screens.css",
    "screens/applications.js",
    "screens/cluster.js",
    "screens/fleet.js",
    "screens/log.js",
    "screens/object.js",
    "screens/plan.js",
    "screens/policies.js",
    "screens/rollout.js",
    "store.js",
];

/// The page reads its own address, so every other path gets that.
pub async fn serve(uri: Uri) -> Response {
    let name = uri.path().strip_prefix("/assets/").unwrap_or("index.html");
    let form = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    match FILES.iter().find(|(known, _)| *known == name) {
        Some((_, content)) => ([(header::CONTENT_TYPE, form)], *content).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
