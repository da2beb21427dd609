//! A Cluster as SIG Multicluster's ClusterProfile, by which other programs find the fleet.

use flotilla_api::{
    cluster::Cluster,
    keys::{condition, namespace},
    resources,
};
use flotilla_object::{ApiResource, Condition, ConditionStatus, Conditions, ObjectExt, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::place::affinity;

pub static PROFILE: ApiResource =
    ApiResource::namespaced("multicluster.x-k8s.io", "v1alpha1", "ClusterProfile", "clusterprofiles");
/// The label on ours, and its value.
pub const MANAGER: (&str, &str) = ("x-k8s.io/cluster-manager", "flotilla");

/// It is built on the stored one, so that equality means there is nothing to write, and what others add stays.
pub fn of(cluster: &Cluster, stored: Option<&Value>) -> Value {
    let meta = &cluster.metadata;
    let mut profile =
        stored.cloned().unwrap_or_else(|| json!({"metadata": {"namespace": namespace::SYSTEM, "name": meta.name}}));
    let kind = &resources::CLUSTER;
    let owner = json!({"apiVersion": kind.api_version(), "kind": kind.kind, "name": meta.name, "uid": meta.uid});
    profile.set_at(&["metadata", "ownerReferences"], [owner]);
    profile.set_label(MANAGER.0, MANAGER.1);
    profile.set_at(&["spec", "displayName"], meta.name.as_str());
    profile.set_at(&["spec", "clusterManager", "name"], MANAGER.1);
    profile
}

/// The stored profile, with the status that the cluster calls for.
pub fn with_status(cluster: &Cluster, stored: &Value, now: Time) -> Value {
    let (Cluster { metadata, spec, status }, mut profile) = (cluster, stored.clone());
    let zones = affinity::zones(cluster).join(",");
    let own = [
        ("cluster.clusterset.k8s.io", &spec.id),
        ("flotilla.io/provider", &spec.provider),
        ("flotilla.io/region", &spec.region),
        ("flotilla.io/zones", &zones),
    ];
    let labels = metadata
        .labels
        .iter()
        .map(|(key, value)| (key.as_str(), value))
        .filter(|(key, _)| own.iter().all(|it| it.0 != *key));
    let properties =
        own.into_iter().chain(labels).filter(|(name, value)| name.len() <= 253 && (1..=1024).contains(&value.len()));
    let properties = Vec::from_iter(properties.map(|(name, value)| json!({"name": name, "value": value})));
    profile.remove_at(&["status", "properties"]);
    if !properties.is_empty() {
        profile.set_at(&["status", "properties"], properties);
    }
    if !status.kubernetes_version.is_empty() {
        profile.set_at(&["status", "version", "kubernetes"], status.kubernetes_version.trim_start_matches('v'));
    }

    let mut conditions = Vec::<Condition>::deserialize(&stored["status"]["conditions"]).unwrap_or_default();
    let (health, reason, message) = match status.conditions.of_type(condition::READY) {
        Some(ready) => (ready.status, ready.reason.as_str(), ready.message.as_str()),
        None => (ConditionStatus::Unknown, "NotReported", "It has not reported yet"),
    };
    conditions.set(Condition::new("ControlPlaneHealthy", health, reason, message), now);
    let (reason, message) =
        if metadata.is_terminating() { ("Leaving", "It is being removed") } else { ("Joined", "It is a member") };
    conditions.set(Condition::new("Joined", !metadata.is_terminating(), reason, message), now);
    profile.set_at(&["status", "conditions"], json!(conditions));
    profile
}
