//! What the control plane's API server serves, and which version of Kubernetes it is.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use flotilla_api::names::Identity;
use flotilla_runtime::{Client, discovery::Follower};
use tokio::time::sleep;

pub struct Served {
    pub discovery: Follower,
    client: Client,
    minor: AtomicU32,
}

impl Served {
    pub fn start(client: &Client) -> Self {
        Self { discovery: Follower::start(client), client: client.clone(), minor: AtomicU32::default() }
    }

    pub async fn synced(&self) {
        let _ = self.discovery.subscribe().wait_for(Option::is_some).await;
        while !self.read_version().await {
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// The versions of an object's kind.
    pub fn versions(&self, id: &Identity) -> Vec<String> {
        let discovery = self.discovery.latest().unwrap_or_default();
        discovery.versions(&id.group, &id.kind).map(|served| served.api_version()).collect()
    }

    /// Kubernetes's minor version, which decides what status the server accepts.
    pub fn minor(&self) -> u32 {
        self.minor.load(Ordering::Relaxed)
    }

    /// Whether the server answered.
    pub async fn read_version(&self) -> bool {
        self.client.version().await.map(|version| self.minor.store(version.minor(), Ordering::Relaxed)).is_ok()
    }
}
