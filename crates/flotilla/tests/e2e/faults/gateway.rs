//! An API server's etcd, through its JSON gateway and with that server's certificate. The benchmark uses this too.

use std::fs;
use std::path::Path;

use anyhow::Result;
use flotilla_runtime::Client;
use http::Method;
use serde_json::{Value, json};

pub struct Gateway(Client);

impl Gateway {
    /// `arguments` are the API server's. A kubeconfig is left in `scratch`.
    pub async fn connect(arguments: &[String], scratch: &Path) -> Result<Self> {
        let flag = |name: &str| arguments.iter().find_map(|it| it.strip_prefix(&format!("--etcd-{name}=")));
        let config = json!({
            "clusters": [{"name": "etcd", "cluster": {"server": flag("servers"), "certificate-authority": flag("cafile")}}],
            "users": [{"name": "etcd", "user": {"client-certificate": flag("certfile"), "client-key": flag("keyfile")}}],
            "contexts": [{"name": "etcd", "context": {"cluster": "etcd", "user": "etcd"}}],
        });
        let kubeconfig = scratch.join("etcd.kubeconfig");
        fs::write(&kubeconfig, config.to_string())?;
        Ok(Self(Client::connect(Some(&kubeconfig), Some("etcd")).await?))
    }

    pub async fn call(&self, verb: &str, body: Value) -> Result<Value> {
        let (path, body) = (format!("/v3/kv/{verb}"), body.to_string().into_bytes());
        Ok(serde_json::from_slice(&self.0.send(Method::POST, &path, "application/json", body).await?)?)
    }
}
