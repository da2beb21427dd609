//! What a pass has found out about one object, for one policy. It follows from what is stored, and is not stored itself.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::names::Identity;
use flotilla_object::Time;

use super::{Revision, Rollout, Slot};
use crate::interpret::Dependency;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sighting {
    pub basis: Basis,
    pub api_version: String,
    pub wish: Wish,
    /// The policy selects it, or something that the policy covers needs it.
    pub is_covered: bool,
    pub goes_first: bool,
    /// The id of what runs, for an object that runs and is in no release.
    pub found: Option<String>,
    /// By id, the revisions that are named here and are not stored.
    pub offered: Vec<(String, Arc<Revision>)>,
    /// What its template needs as it now is, and on which terms.
    pub needs: Vec<Dependency>,
    pub requirement: Requirement,
    /// By cluster.
    pub copies: BTreeMap<String, Copy>,
}

/// What a sighting was made under. Its copies are evidence only while [that still holds](Rollout::basis).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Basis {
    pub(super) stable: Option<Slot>,
    /// Only if the clusters are not all given the same.
    pub(super) standings: Option<String>,
    pub(super) is_held: bool,
    pub(super) is_open: bool,
    pub(super) stoppage: Option<String>,
    pub(super) lacks_salt: bool,
}

/// What the next release should say of an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Wish {
    /// The revision with this id.
    Have(String),
    /// With the replicas that it had.
    Delete(Option<i32>),
    /// What the newest says.
    #[default]
    Keep,
    /// It goes to no cluster, so a release need not have it.
    Idle,
    /// No release is to have it, not even an earlier one.
    Forget,
}

/// How an object is needed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requirement {
    /// It is propagated for that reason alone.
    pub brings: bool,
    /// How many dependencies lie between it and an object that the policy selects.
    pub depth: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Copy {
    pub state: State,
    /// Of its Work and of the member's object, added up. Scaling raises it.
    pub generation: i64,
    /// What is to arrive with it. Listed only while dependencies are the cluster's step.
    pub brings: Vec<Identity>,
}

/// How one cluster is doing with what its release says of one object.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// It is healthy, or has gone, or nothing is asked.
    Done,
    /// Its update waits for the dependencies.
    Queued,
    /// Its deletion waits for all the rest.
    Doomed,
    /// No answer has come.
    Pending(String),
    /// Nothing is sent.
    Held(String),
    Unhealthy {
        why: String,
        since: Time,
    },
    Refused {
        why: String,
        since: Time,
        /// The member has said no, as opposed to not answering or not being ready for it.
        is_rejected: bool,
    },
    /// Waiting will not mend it.
    Broken(String),
}

impl Sighting {
    /// Of an object that has no pass, since its template has gone.
    pub fn of_absent(rollout: &Rollout, object: &Identity, wish: Wish) -> Self {
        Self { basis: rollout.basis(object), wish, is_covered: true, ..Self::default() }
    }
}

impl State {
    /// What is amiss; `None` if nothing is.
    pub fn complaint(&self) -> Option<&str> {
        match self {
            Self::Done | Self::Queued | Self::Doomed => None,
            Self::Pending(why) | Self::Held(why) | Self::Broken(why) => Some(why),
            Self::Unhealthy { why, .. } | Self::Refused { why, .. } => Some(why),
        }
    }

    pub(super) fn gravity(&self) -> u8 {
        match self {
            Self::Done | Self::Queued | Self::Doomed => 0,
            Self::Pending(_) => 1,
            Self::Held(_) => 2,
            Self::Unhealthy { .. } => 3,
            Self::Refused { is_rejected, .. } => 4 + u8::from(*is_rejected),
            Self::Broken(_) => 6,
        }
    }
}
