//! Looking after an installation's own etcd, from a pod beside it: its size, and its members.

mod membership;
mod upkeep;

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};
use time::OffsetDateTime;

pub use self::membership::swap_member;
pub use self::upkeep::{DEFAULT_QUOTA, FULL, Upkeep};
use super::call::{Caller, Failure, PATIENCE};
use super::{Address, Target, User};
use crate::components::{EtcdAccess, TlsFiles};

/// The members, with the credentials as they are now.
struct Members {
    caller: Caller,
    all: Vec<Address>,
}

impl Members {
    fn of(etcd: &EtcdAccess) -> Result<Self> {
        let TlsFiles { authority, certificate, key } = &etcd.tls;
        let [authority, certificate, key] = [authority, certificate, key]
            .map(|path| fs::read_to_string(path).with_context(|| format!("cannot read {path}")));
        let (authority, certificate, key) = (&authority?, &certificate?, &key?);
        let target = Target { servers: &etcd.servers, prefix: &etcd.prefix, authority, certificate, key };
        let (findings, caller, addresses) = target.prepare(User::Local, OffsetDateTime::now_utc());
        let caller = caller.filter(|_| findings.problems.is_empty()).with_context(|| findings.problems.join("; "))?;
        Ok(Self { caller, all: addresses.into_iter().map(|(_, address)| address).collect() })
    }

    async fn post(&self, member: &Address, path: &str, body: Value, patience: Duration) -> Result<Value> {
        let host = &member.host;
        let answer = self.caller.call(member, &format!("POST /v3/{path}"), &body.to_string(), patience).await;
        let answer = answer.map_err(|failure| match failure {
            Failure::Closed => anyhow!("etcd at {host}: connection refused"),
            Failure::Unreachable(why) | Failure::Wrong(why) | Failure::Unclear(why) => anyhow!("etcd at {host}: {why}"),
        })?;
        // Some answers, such as that there is no alarm, are empty.
        let is_done = answer.is_object() && answer.at(&["message"]).is_none() && answer.at(&["error"]).is_none();
        ensure!(is_done, "etcd at {host} refuses {path} ({})", answer.str_at(&["message"]));
        Ok(answer)
    }

    /// Succeeds only if the member belongs to a quorum, and has caught up with it.
    async fn confirm(&self, member: &Address) -> Result<()> {
        self.post(member, "kv/range", json!({"key": STANDARD.encode("/"), "count_only": true}), PATIENCE)
            .await
            .map(drop)
    }
}
