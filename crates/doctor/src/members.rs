//! Members that take no work, as the control plane reports them, and the credentials that it holds for them.

use flotilla_api::keys::{condition::READY, reason};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::certificates::{NOTICE_SECONDS, weigh};
use super::facts::condition;
use super::{Facts, Notes};

/// How Kubernetes words a refusal, which Karmada passes on under a general reason.
const REFUSALS: [&str; 3] = ["unauthorized", "provide credentials", "forbidden"];

pub(super) fn judge(facts: &Facts, notes: &mut Notes) {
    for cluster in facts.clusters.iter().flatten() {
        let name = cluster.name();
        let rejoin = match facts.flotilla() {
            Some(_) => format!("run `flotilla join {name} --cluster-kubeconfig FILE` again"),
            None => format!("put a valid token and CA in the Secret {}", secret(cluster)),
        };
        if !credential_is_usable(facts, cluster, &rejoin, notes) {
            continue;
        }
        let ready = condition(cluster, READY);
        let message = ready["message"].as_str().unwrap_or("it has never reported");
        if ready["status"] == "True" {
            continue;
        }
        if ready["reason"] == reason::CREDENTIAL_REFUSED
            || REFUSALS.iter().any(|word| message.to_lowercase().contains(word))
        {
            notes.fault(format!("the member {name} refuses the control plane's credentials: {message}"), rejoin);
        } else {
            let remedy = match cluster["spec"]["syncMode"] == "Pull" {
                true => "check that its agent runs, and reaches the control plane".into(),
                false => format!(
                    "check that its API server runs and that the control plane reaches it; if its address or CA has changed, {rejoin}"
                ),
            };
            notes.fault(format!("the member {name} is not ready: {message}"), remedy);
        }
    }
}

fn credential_is_usable(facts: &Facts, cluster: &Value, remedy: &str, notes: &mut Notes) -> bool {
    let (name, secret) = (cluster.name(), secret(cluster));
    let Some(held) = facts.credentials.get(name) else { return true };
    let Some(credential) = held.as_ref().filter(|credential| credential.has_token) else {
        notes.fault(
            format!("the member {name} has no credentials: the Secret {secret} is missing or has no token"),
            remedy,
        );
        return false;
    };
    if let Some(authority) = &credential.authority {
        weigh(&format!("the CA of the member {name}"), authority, facts.now, remedy, notes);
    }
    match credential.token_expires {
        Some(end) if end <= facts.now => {
            notes.fault(format!("the token for the member {name} expired at {end}"), remedy);
            return false;
        }
        Some(end) if end.seconds_since(facts.now) < NOTICE_SECONDS => {
            notes.warn(format!("the token for the member {name} expires at {end}"), remedy);
        }
        _ => {}
    }
    true
}

fn secret(cluster: &Value) -> String {
    ["namespace", "name"].map(|field| cluster.str_at(&["spec", "secretRef", field])).join("/")
}
