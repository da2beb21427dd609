//! Why something does not happen, as values, and the one place that words them.
//!
//! Conditions, events, `why` and `plan` all show these words. Code that needs to know a state matches on the value.

mod gate;
mod notice;

use std::{collections::BTreeMap, fmt};

use flotilla_api::{binding::TargetCluster, names::Identity, resources};

pub use self::{
    gate::{Behind, Gate},
    notice::Notice,
};
use crate::{
    claim::Claim,
    interpret::InterpretError,
    place::{handover::Stay, preempt::Take},
    render::RenderError,
    report::verdict::Delivery,
};

/// Why a template, as it now is, reaches no cluster. The copies that run stay as they are.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    MissingOverrides {
        policy: Claim,
        names: Vec<String>,
    },
    Replicas(InterpretError),
    /// With the quota's refusal.
    Quota(String),
    /// It has been edited since its last policy stopped selecting it.
    Outdated,
    /// It is delivered, but its own status is not written.
    Status(InterpretError),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MissingOverrides { policy, names } => {
                let is_wide = policy.namespace.is_empty();
                let twin = if is_wide { &resources::CLUSTER_OVERRIDE_POLICY } else { &resources::OVERRIDE_POLICY };
                write!(f, "{policy} waits for the {} {} in its dependentOverrides", twin.kind, names.join(", "))
            }
            Self::Replicas(error) => write!(f, "its replicas cannot be read: {error}"),
            Self::Quota(why) => write!(f, "the running copies stay as they are, because {why}"),
            Self::Outdated => f.write_str("its latest edit has reached no cluster"),
            Self::Status(error) => write!(f, "its members' status cannot be summed up: {error}"),
        }
    }
}

/// By cluster.
pub type Problems = BTreeMap<String, Problem>;

/// Why one cluster's Work is missing, or is not what it should be.
#[derive(Debug)]
pub enum Problem {
    NotJoined,
    /// With the Tenant that does not allow the cluster.
    Barred(String),
    /// The copy on this other cluster must go first.
    AwaitsPurge(String),
    /// It has no Work, and there is a [`Hold`].
    Held,
    Finished,
    /// The release that the cluster stands at does not have the object. With the title of the policy.
    Unreleased(String),
    Render(RenderError),
    /// With the API server's refusal.
    NotStored(String),
    /// As an earlier pass has put it in the binding's status.
    Recorded(String),
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotJoined => f.write_str("no such cluster is joined"),
            Self::Barred(tenant) => write!(f, "the Tenant {tenant} does not allow that cluster, so nothing is sent"),
            Self::AwaitsPurge(from) => write!(f, "it waits for the copy on {from} to go, as purgeMode Directly asks"),
            Self::Held => f.write_str("no new copy is made while changes are not passed on"),
            Self::Finished => f.write_str("it has finished, and is not run again"),
            Self::Unreleased(policy) => write!(f, "it is not in the release that {policy} gives that cluster"),
            Self::Render(error) => error.fmt(f),
            Self::NotStored(why) => write!(f, "its Work cannot be stored: {why}"),
            Self::Recorded(why) => f.write_str(why),
        }
    }
}

/// What a pass waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    NoPolicy,
    LazyPolicy,
    /// Karmada did not send it, and it has not changed since the takeover.
    Skipped,
    /// It stays where Karmada placed it. With the clusters that we would choose.
    Inherited(Vec<TargetCluster>),
    /// It has a binding, and no policy any more.
    PolicyLost,
    SchedulingSuspended,
    OtherScheduler(String),
    /// With the scheduler's reason.
    Unplaced(String),
    /// An eviction with this cause could start, if [the pace allowed](crate::pass::Progress::may_evict).
    EvictionPace(String),
    /// A toleration ends in so many seconds.
    Toleration(i64),
    /// It returns to the cluster in so many seconds; `None` while that is unfit.
    Failback {
        cluster: String,
        seconds: Option<i64>,
    },
    /// Its copy stays on a cluster that is being drained, until this other one has left.
    InUse {
        cluster: String,
        user: Identity,
    },
    Preempting(Vec<Take>),
    NothingToPreempt,
    /// A cluster has more than the binding calls for.
    Copy {
        cluster: String,
        stay: Stay,
    },
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoPolicy => f.write_str("no policy selects it, so it goes to no cluster"),
            Self::LazyPolicy => f.write_str("its policy is lazy, and takes effect when the object next changes"),
            Self::Skipped => f.write_str("Karmada did not send it, so it is sent when it next changes"),
            Self::Inherited(instead) => {
                let share = |it: &TargetCluster| match it.replicas {
                    0 => it.name.clone(),
                    replicas => format!("{}:{replicas}", it.name),
                };
                let instead = Vec::from_iter(instead.iter().map(share)).join(",");
                write!(f, "it stays where Karmada placed it until it next changes; Flotilla would choose {instead}")
            }
            Self::PolicyLost => {
                f.write_str("no policy selects it any more: its copies keep running, and edits are not passed on")
            }
            Self::SchedulingSuspended => f.write_str("its scheduling is suspended"),
            Self::OtherScheduler(name) => write!(f, "its clusters are left to the scheduler {name}"),
            Self::Unplaced(why) => write!(f, "it cannot be placed: {why}"),
            Self::EvictionPace(cause) => write!(f, "its eviction waits for its turn: {cause}"),
            Self::Toleration(seconds) => write!(f, "a toleration of a taint or of poor health ends in {seconds} s"),
            Self::Failback { cluster, seconds: None } => write!(f, "it may return to {cluster} once that is fit again"),
            Self::Failback { cluster, seconds: Some(seconds) } => {
                write!(f, "it may return to {cluster} in {seconds} s, if that stays fit")
            }
            Self::InUse { cluster, user } => {
                write!(f, "it stays on {cluster} until {user}, which may use it, has left")
            }
            Self::Preempting(takes) => write!(f, "it waits for others to make way: {}", describe_takes(takes)),
            Self::NothingToPreempt => f.write_str("no replicas of lower priority can move so as to make room for it"),
            Self::Copy { cluster, stay } => f.write_str(&stay.describe(cluster)),
        }
    }
}

/// What a preemptor has asked for.
pub fn describe_takes(takes: &[Take]) -> String {
    Vec::from_iter(takes.iter().map(|it| format!("{} of {} on {}", it.replicas, it.workload, it.cluster))).join(", ")
}

impl Stay {
    pub fn describe(self, cluster: &str) -> String {
        match self {
            Self::Replacement => format!("the copy on {cluster} stays until its replacement runs"),
            Self::Replicas(count) => format!("{cluster} keeps {count} replicas until those that take over are ready"),
            Self::Suspended => format!("the copy on {cluster} stays while dispatching is suspended"),
            Self::Observed => format!("the copy on {cluster} stays while its policy only observes"),
            Self::Eviction => format!("the copy on {cluster} stays for now, since no other cluster takes its place"),
            Self::Absent => format!("the copy on {cluster} is removed when that cluster is ready again"),
            Self::LeftBehind => format!("the copy on {cluster} is left behind with its data"),
        }
    }
}

impl fmt::Display for Delivery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Applied => f.write_str("applied"),
            Self::Pending => f.write_str("not applied yet"),
            Self::Suspended => f.write_str("dispatching is suspended"),
            Self::Paused(write) => write!(f, "the cluster is paused, and {write}"),
            Self::Observed => f.write_str("it is only observed"),
            Self::Held(why) => write!(f, "its copy is held: {why}"),
            Self::NotReady => f.write_str("the cluster is not ready"),
            Self::Unsent(problem) => problem.fmt(f),
            Self::Refused(why) => f.write_str(why),
        }
    }
}
