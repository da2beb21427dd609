//! What a control plane's etcd holds, read through its JSON gateway with the API server's certificate.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_object::ObjectExt;
use flotilla_runtime::Client;
use http::Method;
use serde_json::{Value, json};

use crate::process::Process;

/// By resource, the bytes of the present keys and values. Earlier revisions go at each compaction, and are left out.
pub async fn sizes(api_server: Process, scratch: &Path) -> Result<BTreeMap<String, f64>> {
    let arguments = api_server.arguments()?;
    let flag = |name: &str| arguments.iter().find_map(|it| it.strip_prefix(&format!("--etcd-{name}=")));
    let config = json!({
        "clusters": [{"name": "etcd", "cluster": {"server": flag("servers"), "certificate-authority": flag("cafile")}}],
        "users": [{"name": "etcd", "user": {"client-certificate": flag("certfile"), "client-key": flag("keyfile")}}],
        "contexts": [{"name": "etcd", "context": {"cluster": "etcd", "user": "etcd"}}],
    });
    let kubeconfig = scratch.join("etcd.kubeconfig");
    fs::write(&kubeconfig, config.to_string())?;
    let etcd = Client::connect(Some(&kubeconfig), Some("etcd")).await?;

    let (mut sizes, mut from) = (BTreeMap::new(), "/registry/".to_owned());
    loop {
        let [key, end] = [&*from, "/registry0"].map(|key| BASE64_STANDARD.encode(key));
        // The gateway passes on at most 4 MiB.
        let range = json!({"key": key, "range_end": end, "limit": 100}).to_string().into_bytes();
        let page = etcd.send(Method::POST, "/v3/kv/range", "application/json", range).await?;
        let page: Value = serde_json::from_slice(&page)?;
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
