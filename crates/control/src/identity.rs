//! Which control plane this is, and which of its replicas.

use std::time::Duration;

use flotilla_object::ObjectExt;
use flotilla_runtime::{Client, builtin};
use serde_json::Value;

/// The UID of its `kube-system`, which a restore of etcd brings back and no other control plane has.
pub async fn plane(plane: &Client) -> String {
    let mut attempt = 0_u64;
    loop {
        attempt += 1;
        match plane.api(&builtin::NAMESPACE, "").get::<Value>("kube-system").await {
            Ok(Some(namespace)) => return namespace.uid().into(),
            Err(error) if attempt % 60 == 5 => {
                tracing::warn!(%error, "nothing is delivered until the control plane's kube-system can be read");
            }
            _ => {}
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// The name on a lease.
pub fn replica(given: &str) -> String {
    if given.is_empty() { uuid::Uuid::new_v4().to_string() } else { given.into() }
}
