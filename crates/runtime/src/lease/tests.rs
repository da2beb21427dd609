use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::{Method, StatusCode};
use axum::{Router, extract::State};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::*;
use crate::{Endpoint, Listener};

/// An API server that keeps one Lease.
#[derive(Default)]
struct Server {
    stored: Bytes,
    is_away: bool,
}

async fn answer(State(server): State<Arc<Mutex<Server>>>, method: Method, sent: Bytes) -> (StatusCode, Body) {
    let mut server = server.lock();
    if server.is_away {
        let broken = futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("away"))]);
        return (StatusCode::OK, Body::from_stream(broken));
    }
    if method != Method::GET {
        let mut lease: Value = serde_json::from_slice(&sent).unwrap();
        lease.set_at(&["metadata", "resourceVersion"], "1");
        server.stored = lease.to_string().into();
    }
    (if server.stored.is_empty() { StatusCode::NOT_FOUND } else { StatusCode::OK }, server.stored.clone().into())
}

#[tokio::test]
async fn writes_wait_while_the_server_is_away_and_go_on_unless_it_comes_back_restored() {
    let server = Arc::<Mutex<Server>>::default();
    let router = Router::new().fallback(answer).with_state(server.clone());
    let listener = Listener::start(([127, 0, 0, 1], 0).into(), None, router).await.unwrap();
    let client = Endpoint { url: format!("http://{}", listener.address), ..Endpoint::default() }.connect().unwrap();
    let mut lease = Lease::new(&client, "system", "leader", "first");
    let fence = lease.acquire().await;
    let backup = server.lock().stored.clone();
    let held = fence.clone();
    let term = tokio::spawn(async move { lease.hold(&held).await });

    let leave = async || {
        server.lock().is_away = true;
        let mut changes = fence.0.subscribe();
        let shut = timeout(VALIDITY, changes.wait_for(|shuts_at| *shuts_at <= Instant::now())).await;
        assert!(shut.is_ok(), "the fence was left open until the lease ran out");
    };
    leave().await;
    server.lock().is_away = false;
    timeout(LATENESS, fence.opened()).await.unwrap();
    assert!(!term.is_finished());

    leave().await;
    *server.lock() = Server { stored: backup, is_away: false };
    timeout(VALIDITY, term).await.unwrap().unwrap();
    assert!(!fence.is_open());
}
