//! Changes to a fleet's etcd behind its API server's back.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::gateway::Gateway;
use crate::harness::{Fleet, block_on};

pub struct Etcd(Gateway);

impl Etcd {
    pub fn of(fleet: &Fleet) -> Self {
        let server = fleet.processes().into_iter().find(|it| it.contains("--etcd-prefix=/registry")).unwrap();
        let arguments = Vec::from_iter(server.split(' ').map(String::from));
        Self(block_on(Gateway::connect(&arguments, &fleet.path(""))).unwrap())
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
        block_on(self.0.call(verb, body)).unwrap()
    }
}
