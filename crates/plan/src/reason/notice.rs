//! What a pass tells in events, since no condition shows it.

use std::fmt;

use flotilla_api::binding::TargetCluster;

use super::{Hold, Problems, describe_takes};
use crate::{claim::Claim, place::preempt::Take};

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Preempted(Claim),
    ClaimedLazily(Claim),
    PolicyLost,
    /// It has no binding for the hold to show in.
    NotPropagated(Hold),
    /// How the policies of the objects that need it disagree.
    DependencyConflict(String),
    NoPriorityClass {
        policy: Claim,
        class: String,
        priority: i32,
    },
    /// With its cause.
    EvictionStarted(String),
    /// With its cluster.
    EvictionCalledOff(String),
    /// With its cause, and why there is nowhere to go.
    EvictionStuck(String),
    /// With the clusters that it returns to.
    FailingBack(Vec<String>),
    Preempting(Vec<Take>),
    MadeWay(Take),
    /// So many unschedulable replicas leave that cluster.
    Descheduled(TargetCluster),
    /// Unschedulable replicas cannot leave these clusters.
    Stranded(Vec<String>),
    CompletionsUnplaced {
        unplaced: i64,
        total: i64,
    },
    /// Each cluster's problem with a Namespace, which has no binding.
    Undelivered(Vec<String>),
}

impl Notice {
    pub(crate) fn undelivered(problems: &Problems) -> Self {
        Self::Undelivered(problems.iter().map(|(cluster, problem)| format!("{cluster}: {problem}")).collect())
    }

    /// The event's reason, which is Karmada's where it has one.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Preempted(_) => "PreemptPolicySucceed",
            Self::ClaimedLazily(_) => "ApplyPolicySucceed",
            Self::PolicyLost => "PolicyReleased",
            Self::NotPropagated(_) => "ApplyPolicyFailed",
            Self::DependencyConflict(_) => "DependencyPolicyConflict",
            Self::NoPriorityClass { .. } => "PriorityClassNotFound",
            Self::EvictionStarted(_) => "EvictWorkloadFromClusterSucceed",
            Self::EvictionCalledOff(_) => "EvictionCalledOff",
            Self::EvictionStuck(_) => "EvictWorkloadFromClusterFailed",
            Self::FailingBack(_) => "FailingBack",
            Self::Preempting(_) => "Preempting",
            Self::MadeWay(_) => "Preempted",
            Self::Descheduled(_) => "DescheduleBindingSucceed",
            Self::Stranded(_) => "DescheduleBindingFailed",
            Self::CompletionsUnplaced { .. } => "CompletionsUnplaced",
            Self::Undelivered(_) => "SyncWorkFailed",
        }
    }

    /// Whether it is a state, which every pass finds again, rather than what one pass has done.
    pub fn lasts(&self) -> bool {
        !matches!(
            self,
            Self::Preempted(_)
                | Self::ClaimedLazily(_)
                | Self::PolicyLost
                | Self::EvictionStarted(_)
                | Self::EvictionCalledOff(_)
                | Self::Descheduled(_)
                | Self::FailingBack(_)
                | Self::Preempting(_)
                | Self::MadeWay(_)
        )
    }

    pub fn is_warning(&self) -> bool {
        self.lasts() || *self == Self::PolicyLost
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Preempted(policy) => write!(f, "Taken over by {policy}"),
            Self::ClaimedLazily(policy) => {
                write!(f, "Claimed by {policy}, which is lazy: it takes effect when this object next changes")
            }
            Self::PolicyLost => f.write_str(
                "No policy selects this object any more: its copies keep running, and edits are not passed on",
            ),
            Self::NotPropagated(hold) => write!(f, "Not propagated: {hold}"),
            Self::DependencyConflict(why) | Self::EvictionStuck(why) => f.write_str(why),
            Self::NoPriorityClass { policy, class, priority } => write!(
                f,
                "{policy} names the PriorityClass {class}, which does not exist; until it does, the priority is \
                 {priority}"
            ),
            Self::EvictionStarted(cause) => write!(f, "Moving away: {cause}"),
            Self::FailingBack(clusters) => write!(f, "Returning to {}", clusters.join(", ")),
            Self::Preempting(takes) => write!(f, "Room is made by moving {}", describe_takes(takes)),
            Self::MadeWay(Take { workload, cluster, replicas, .. }) => {
                write!(f, "Made way for {workload}, which has a higher priority, by moving {replicas} from {cluster}")
            }
            Self::EvictionCalledOff(cluster) => write!(f, "It stays on {cluster} after all"),
            Self::Descheduled(TargetCluster { name, replicas, .. }) => {
                write!(f, "Moving replicas that stay unschedulable: {replicas} from {name}")
            }
            Self::Stranded(clusters) => {
                write!(
                    f,
                    "Replicas stay unschedulable on {}, and cannot be moved to another cluster",
                    clusters.join(", ")
                )
            }
            Self::CompletionsUnplaced { unplaced, total } => write!(
                f,
                "{unplaced} of its {total} completions left with their cluster, so it cannot complete; \
                 place it on another cluster as well, which will run them"
            ),
            Self::Undelivered(lines) => f.write_str(&lines.join("; ")),
        }
    }
}
