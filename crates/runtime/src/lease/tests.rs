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
async fn a_term_ends_when_the_server_is_away_or_restored_and_the_next_begins_at_once() {
    let server = Arc::<Mutex<Server>>::default();
    let router = Router::new().fallback(answer).with_state(server.clone());
    let listener = Listener::start(([127, 0, 0, 1], 0).into(), None, router).await.unwrap();
    let client = Endpoint { url: format!("http://{}", listener.address), ..Endpoint::default() }.connect().unwrap();
    let mut lease = Lease::new(&client, "system", "leader", "first");
    lease.acquire().await;
    let backup = server.lock().stored.clone();

    for is_away in [true, false] {
        let fence = timeout(PERIOD, lease.acquire()).await.unwrap();
        let renewed = async {
            fence.0.subscribe().changed().await.unwrap();
            assert!(fence.is_open());
            let mut server = server.lock();
            if is_away { server.is_away = true } else { server.stored = backup.clone() }
        };
        timeout(VALIDITY, async { tokio::join!(renewed, lease.hold(&fence)) }).await.unwrap();
        assert!(!fence.is_open());
        server.lock().is_away = false;
    }
}
