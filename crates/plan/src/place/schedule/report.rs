//! The reasons behind a decision, and the short form of them that goes in a condition.

use std::collections::BTreeMap;

use flotilla_api::binding::TargetCluster;
use flotilla_api::keys::reason;
use serde::Serialize;

use super::group::Group;
use super::{Outcome, Strategy};

const MAX_MESSAGE_BYTES: usize = 2000;
const MAX_NAMES: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    pub strategy: Strategy,
    /// Whether a rebalance was asked for.
    pub fresh: bool,
    /// In the order tried. After a success, the last is the group in use.
    pub attempts: Vec<Attempt>,
}

/// What happened in one cluster group. A division that stands as it is has only `group` and `division`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Attempt {
    /// None for a placement without `clusterAffinities`.
    pub group: Option<String>,
    pub rejected: Vec<Rejection>,
    pub eligible: Vec<String>,
    /// How many more replicas fit in each cluster, if that had to be estimated.
    pub room: BTreeMap<String, u32>,
    pub division: Vec<TargetCluster>,
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rejection {
    pub cluster: String,
    pub reason: String,
}

/// Why a group could not be used.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Obstacle {
    NoEligibleCluster,
    Spread(String),
    NoRoom { replicas: u32 },
    NoRoomForSet,
    Bounds { replicas: u32 },
}

impl Report {
    /// The message leaves out the estimates: they change with every pod, and each change would be a write.
    pub(super) fn failure(&self) -> Outcome {
        let lacks_room = self.attempts.iter().any(|attempt| {
            matches!(attempt.obstacle, Some(Obstacle::NoRoom { .. } | Obstacle::NoRoomForSet | Obstacle::Bounds { .. }))
        });
        let mut message = self.attempts.iter().map(Attempt::explain).collect::<Vec<_>>().join(". ");
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES - 3));
            message.push_str("...");
        }
        Outcome::Failed { reason: if lacks_room { reason::UNSCHEDULABLE } else { reason::NO_CLUSTER_FIT }, message }
    }
}

impl Attempt {
    pub(super) fn of(group: &Group) -> Self {
        Self { group: group.name.map(str::to_owned), ..Self::default() }
    }

    pub(super) fn reject(&mut self, cluster: &str, reason: String) {
        self.rejected.push(Rejection { cluster: cluster.to_owned(), reason });
    }

    fn explain(&self) -> String {
        let eligible = list(&self.eligible.iter().map(String::as_str).collect::<Vec<_>>());
        let mut text = self.group.as_ref().map(|name| format!("group {name}: ")).unwrap_or_default();
        text += &match &self.obstacle {
            Some(Obstacle::Spread(why)) => format!("{why} among {eligible}"),
            Some(Obstacle::NoRoom { replicas: 1 }) => format!("no room for 1 replica in {eligible}"),
            Some(Obstacle::NoRoom { replicas }) => format!("not enough room for {replicas} replicas in {eligible}"),
            Some(Obstacle::NoRoomForSet) => format!("no room for all its components together in {eligible}"),
            Some(Obstacle::Bounds { replicas }) => {
                format!("{replicas} replicas cannot be divided within perCluster among {eligible}")
            }
            _ if self.rejected.is_empty() => "no cluster has joined".to_owned(),
            _ => "no cluster fits".to_owned(),
        };
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for Rejection { cluster, reason } in &self.rejected {
            by_reason.entry(reason).or_default().push(cluster);
        }
        // The rarer reasons are the telling ones, so they come before any cut.
        let mut reasons: Vec<_> = by_reason.into_iter().collect();
        reasons.sort_by_key(|(_, clusters)| clusters.len());
        let reasons: Vec<_> =
            reasons.iter().map(|(reason, clusters)| format!("{}: {reason}", list(clusters))).collect();
        if reasons.is_empty() { text } else { format!("{text} ({})", reasons.join("; ")) }
    }
}

fn list(names: &[&str]) -> String {
    match names.split_at_checked(MAX_NAMES) {
        Some((shown, others)) if !others.is_empty() => format!("{} and {} more", shown.join(", "), others.len()),
        _ => names.join(", "),
    }
}
