//! A fleet's etcd, through its JSON gateway and with the API server's certificate.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_runtime::Client;
use http::Method;
use serde_json::{Value, json};

use crate::harness::{Fleet, block_on};

pub struct Etcd(Client);

impl Etcd {
    pub fn of(fleet: &Fleet) -> Self {
        let server = fleet.processes().into_iter().find(|it| it.contains("--etcd-prefix=/registry")).unwrap();
        let flag = |name: &str| server.split(' ').find_map(|it| it.strip_prefix(&format!("--etcd-{name}="))).unwrap();
        let config = json!({
            "clusters": [{"name": "etcd", "cluster": {"server": flag("servers"), "certificate-authority": flag("cafile")}}],
            "users": [{"name": "etcd", "user": {"client-certificate": flag("certfile"), "client-key": flag("keyfile")}}],
            "contexts": [{"name": "etcd", "context": {"cluster": "etcd", "user": "etcd"}}],
        });
        fs::write(fleet.path("etcd.kubeconfig"), config.to_string()).unwrap();
        Self(block_on(Client::connect(Some(&fleet.path("etcd.kubeconfig")), Some("etcd"))).unwrap())
    }

    pub fn compact(&self) {
        let now = self.call("range", json!({"key": BASE64_STANDARD.encode("none")}));
        self.call("compaction", json!({"revision": now["header"]["revision"], "physical": true}));
    }

    pub fn put(&self, key: &str, value: &str) {
        self.call("put", json!({"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value)}));
    }

    pub fn delete(&self, key: &str) {
        self.call("deleterange", json!({"key": BASE64_STANDARD.encode(key)}));
    }

    fn call(&self, verb: &str, body: Value) -> Value {
        let (path, body) = (format!("/v3/kv/{verb}"), body.to_string().into_bytes());
        serde_json::from_slice(&block_on(self.0.send(Method::POST, &path, "application/json", body)).unwrap()).unwrap()
    }
}
