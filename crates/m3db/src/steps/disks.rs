//! Which disk each pod has: its claim, or else an emptyDir that lives and dies with it.

use std::collections::BTreeMap;

use flotilla_object::ObjectExt;
use serde_json::Value;

use super::Observed;
use crate::identity;
use crate::names::{self, DATA_VOLUME};
use crate::roster::Roster;

/// Both maps are by the pod's name.
pub(super) struct Disks<'a> {
    pods: BTreeMap<&'a str, &'a Value>,
    claims: BTreeMap<&'a str, &'a Value>,
}

impl<'a> Disks<'a> {
    pub fn new(observed: &'a Observed) -> Self {
        let claims = observed.claims.iter().filter_map(|claim| Some((names::pod_of_claim(claim.name())?, claim)));
        Self { pods: observed.pods.iter().map(|pod| (pod.name(), pod)).collect(), claims: claims.collect() }
    }

    pub fn pod(&self, name: &str) -> Option<&'a Value> {
        self.pods.get(name).copied()
    }

    /// The claim that the pod of this name has, or will have.
    pub fn claim(&self, pod: &str) -> Option<&'a Value> {
        self.claims.get(pod).copied().filter(|_| !self.pod(pod).is_some_and(is_ephemeral))
    }

    /// The UID that stands for the pod's disk, if it has one now.
    pub fn of(&self, pod: &str) -> Option<&'a str> {
        self.claim(pod).or(self.pod(pod).filter(|pod| is_ephemeral(pod))).map(Value::uid)
    }

    /// Whether the pod has the identity of another disk than its own, as when its claim was replaced while it was
    /// waiting for a node. It would serve that instance's shards without their data.
    pub fn is_misnamed(&self, pod: &Value, roster: &Roster) -> bool {
        let holder = roster.holders.get(pod.name()).filter(|holder| identity::of(pod) == Some(&holder.id));
        holder.zip(self.of(pod.name())).is_some_and(|(holder, disk)| holder.disk != disk)
    }
}

pub(super) fn is_ephemeral(pod: &Value) -> bool {
    pod.list_at(&["spec", "volumes"]).iter().any(|it| it["name"] == DATA_VOLUME && it.get("emptyDir").is_some())
}
