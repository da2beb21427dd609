//! What a rollout waits for, and what that means for one object.

use std::fmt;

use flotilla_api::keys::reason;
use flotilla_object::Time;

use crate::interpret::name_some;

/// What keeps a release from the next cluster. It reads on from "Release 7 is".
#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    /// A pass is due, and will tell.
    Looking,
    /// These clusters have yet to be healthy.
    Updating(Vec<String>),
    Paused,
    Approval {
        stage: String,
    },
    /// `opens` is `None` if none of its windows will open again.
    Window {
        stage: String,
        opens: Option<Time>,
    },
    Soak {
        stage: String,
        until: Time,
    },
    Unreachable {
        stage: String,
        cluster: String,
    },
    /// Nothing is sent to a cluster that has started.
    Held {
        cluster: String,
        why: String,
    },
    /// A cluster has turned unhealthy since its stage was over.
    Unhealthy {
        cluster: String,
        why: String,
    },
}

impl Gate {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Looking | Self::Updating(_) => "Updating",
            Self::Paused => "Paused",
            Self::Approval { .. } => reason::AWAITING_APPROVAL,
            Self::Window { .. } => "AwaitingWindow",
            Self::Soak { .. } => "Soaking",
            Self::Unreachable { .. } => "ClusterUnreachable",
            Self::Held { .. } => "ClusterHeld",
            Self::Unhealthy { .. } => "ClusterUnhealthy",
        }
    }

    /// Whether something is happening, rather than being waited for.
    pub fn is_motion(&self) -> bool {
        matches!(self, Self::Looking | Self::Updating(_))
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Looking => f.write_str("under way"),
            Self::Updating(names) => write!(f, "waiting for {} to be healthy", name_some(names.iter().map(|it| &**it))),
            Self::Paused => f.write_str("paused, so no further cluster starts"),
            Self::Approval { stage } => write!(f, "waiting for an approval of stage {stage}"),
            Self::Window { stage, opens: Some(time) } => write!(f, "waiting for stage {stage}'s window at {time}"),
            Self::Window { stage, opens: None } => {
                write!(f, "waiting for a window of stage {stage}, and none will open; correct its schedule")
            }
            Self::Soak { stage, until } => write!(f, "soaking in stage {stage} until {until}"),
            Self::Unreachable { stage, cluster } => {
                write!(f, "waiting for {cluster}, which is out of reach; to go on, raise stage {stage}'s maxSkipped")
            }
            Self::Held { cluster, why } => write!(f, "held up on {cluster}: {why}"),
            Self::Unhealthy { cluster, why } => write!(f, "waiting for {cluster} to be healthy again: {why}"),
        }
    }
}

/// The targets that a rollout gives something other than the template as it now is.
#[derive(Clone, Debug, PartialEq)]
pub struct Behind {
    /// The policy's title.
    pub policy: String,
    pub clusters: Vec<String>,
}

impl fmt::Display for Behind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clusters = name_some(self.clusters.iter().map(String::as_str));
        write!(f, "{} has not let its latest edit through to {clusters}", self.policy)
    }
}
