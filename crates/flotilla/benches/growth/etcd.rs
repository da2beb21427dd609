//! What a control plane's etcd holds.

#[path = "../../tests/e2e/faults/gateway.rs"]
mod gateway;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_object::ObjectExt;
use serde_json::json;

use self::gateway::Gateway;
use crate::process::Process;

/// By resource, the bytes of the present keys and values. Earlier revisions go at each compaction, and are left out.
pub async fn sizes(api_server: Process, scratch: &Path) -> Result<BTreeMap<String, f64>> {
    let etcd = Gateway::connect(&api_server.arguments()?, scratch).await?;
    let (mut sizes, mut from) = (BTreeMap::new(), "/registry/".to_owned());
    loop {
        let [key, end] = [&*from, "/registry0"].map(|key| BASE64_STANDARD.encode(key));
        // The gateway passes on at most 4 MiB.
        let page = etcd.call("range", json!({"key": key, "range_end": end, "limit": 100})).await?;
        for pair in page.list_at(&["kvs"]) {
            let key = String::from_utf8(BASE64_STANDARD.decode(pair.str_at(&["key"]))?)?;
            // A custom resource's key has its group first.
            let resource = key.split('/').skip(2).find(|part| !part.contains('.')).unwrap_or(&key);
            let bytes = key.len() + BASE64_STANDARD.decode(pair.str_at(&["value"]))?.len();
            *sizes.entry(resource.to_owned()).or_default() += bytes as f64;
            from = format!("{key}\0");
        }
        if page["more"] != true {
            return Ok(sizes);
        }
    }
}
