//! When nothing is written to a member: because somebody has asked, or because the control plane was [restored](restore).
//!
//! What was asked for is one ConfigMap, which needs no webhook, and so can be written while `serve` is down. The leader
//! copies each cluster's part onto its Cluster, and that is where every decision, and every agent, reads it.

pub mod restore;
#[cfg(test)]
mod tests;
pub mod withheld;

use std::collections::{BTreeMap, BTreeSet};

pub use flotilla_api::pause::{describe, is_asked, is_confirmed, is_paused, is_restored};
use flotilla_api::{
    cluster::{Cluster, ClusterStatus},
    keys::{annotation, condition, label, namespace, reason},
};
use flotilla_object::{Condition, Conditions, ObjectExt, ObjectMeta, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Of the ConfigMap, in the system namespace.
pub const NAME: &str = "flotilla-pause";
const KEY: &str = "pause.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pauses {
    /// For every cluster, also one that joins later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<Pause>,
    /// The UIDs of the Clusters that have been resumed ahead of the fleet.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub resumed: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<String, Pause>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pause {
    pub since: Time,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

impl Pauses {
    /// A record that cannot be read may have asked for anything, so it pauses the fleet.
    pub fn read(config_map: Option<&Value>) -> Self {
        let Some(config_map) = config_map else { return Self::default() };
        serde_json::from_str(config_map.str_at(&["data", KEY])).unwrap_or_else(|_| {
            let since = config_map.str_at(&["metadata", "creationTimestamp"]).parse().unwrap_or_default();
            let reason = format!("the ConfigMap {}/{NAME} cannot be read", namespace::SYSTEM);
            Self { fleet: Some(Pause { since, reason }), ..Self::default() }
        })
    }

    pub fn config_map(&self) -> Value {
        json!({
            "metadata": {"namespace": namespace::SYSTEM, "name": NAME, "labels": {label::SYSTEM: "true"}},
            "data": {KEY: json!(self).to_string()},
        })
    }

    /// With no `clusters`, the fleet. A pause that is in force keeps its time, and its reason unless a new one is given.
    pub fn pause(&mut self, clusters: &[String], reason: &str, now: Time) {
        let renew = |old: Option<Pause>| {
            let old = old.unwrap_or(Pause { since: now, reason: String::new() });
            Pause { reason: if reason.is_empty() { old.reason } else { reason.into() }, ..old }
        };
        if clusters.is_empty() {
            self.fleet = Some(renew(self.fleet.take()));
            self.resumed.clear();
        }
        for name in clusters {
            let pause = renew(self.clusters.remove(name));
            self.clusters.insert(name.clone(), pause);
        }
    }

    /// One cluster, also out of a pause of the fleet. One that has left has no UID.
    pub fn resume(&mut self, cluster: &ObjectMeta) {
        self.clusters.remove(&cluster.name);
        if self.fleet.is_some() && !cluster.uid.is_empty() {
            self.resumed.insert(cluster.uid.clone());
        }
    }

    /// Puts on a Cluster what is asked for it, and gives whether that is a change.
    pub fn mirror(&self, cluster: &mut ObjectMeta) -> bool {
        let fleet = self.fleet.as_ref().filter(|_| !self.resumed.contains(&cluster.uid));
        let own = self.clusters.get(&cluster.name).map(|pause| pause.describe("paused"));
        match own.or_else(|| fleet.map(|pause| pause.describe("paused with the fleet"))) {
            Some(text) => cluster.annotations.insert(annotation::PAUSED.into(), text.clone()) != Some(text),
            None => cluster.annotations.remove(annotation::PAUSED).is_some(),
        }
    }
}

impl Pause {
    fn describe(&self, state: &str) -> String {
        let joint = if self.reason.is_empty() { "" } else { ": " };
        format!("{state} since {}{joint}{}", self.since, self.reason)
    }
}

/// Gives the status that a Cluster is about to get its `Paused` condition.
pub fn confirm(cluster: &Cluster, has_stopped: bool, status: &mut ClusterStatus, now: Time) {
    match describe(cluster) {
        None => status.conditions.unset(condition::PAUSED),
        Some(text) if has_stopped => {
            status.conditions.set(Condition::new(condition::PAUSED, true, reason::PAUSED, text), now)
        }
        Some(_) => {}
    }
}
