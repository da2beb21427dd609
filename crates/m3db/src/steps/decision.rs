//! What the decider hands to the executor, which has no choices left.

use flotilla_object::{ApiResource, ObjectExt};
use serde_json::{Value, json};

use crate::call::Call;

/// The reasons of the Ready condition and of events.
pub mod reason {
    pub const CREATING: &str = "Creating";
    pub const DELETING: &str = "Deleting";
    pub const UPDATING: &str = "Updating";
    pub const REPLACING: &str = "Replacing";
    pub const RESTARTING: &str = "Restarting";
    pub const GROWING: &str = "Growing";
    pub const SHRINKING: &str = "Shrinking";
    pub const WAITING_FOR_PODS: &str = "WaitingForPods";
    pub const SHARDS_MOVING: &str = "ShardsMoving";
    pub const UNREACHABLE: &str = "CoordinatorUnreachable";
    pub const NO_NAMESPACE: &str = "NoNamespace";
    pub const OLD_VOLUME: &str = "OldVolume";
    pub const SCALE_DOWN_PREVENTED: &str = "ScaleDownPrevented";
    pub const FROZEN: &str = "Frozen";
    pub const STEP_FAILED: &str = "StepFailed";
    pub const INVALID: &str = "InvalidSpec";
    pub const NAME_CLASH: &str = "NameClash";
    pub const PLACEMENT_LOST: &str = "PlacementLost";
    pub const MAJORITY_LOST: &str = "MajorityLost";
    pub const IMAGE_TOO_OLD: &str = "ImageTooOld";
    pub const MOVE_STUCK: &str = "MoveStuck";
    pub const AVAILABLE: &str = "Available";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Red,
    Yellow,
    Green,
}

#[derive(Clone, Debug)]
pub struct Decision {
    /// `None` to wait.
    pub step: Option<Step>,
    pub state: State,
    pub reason: &'static str,
    /// No two steps share one.
    pub message: String,
    /// It is taken once in a reconcile, which goes on if it fails. No step that disturbs a node is optional, since one
    /// that failed may yet take effect.
    pub is_optional: bool,
    /// Not worth a status or an event.
    pub is_quiet: bool,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Read the placement and the namespaces, and decide again.
    Consult,
    /// Create these StatefulSets as dry runs, and decide again.
    Rehearse(Vec<Value>),
    Write(Vec<Write>),
    Call(Call),
}

/// One request to the API server.
#[derive(Clone, Debug)]
pub struct Write {
    pub resource: &'static ApiResource,
    pub verb: Verb,
    /// The body. Its UID and its resourceVersion are preconditions.
    pub object: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Create,
    Replace,
    ReplaceStatus,
    Patch,
    Delete,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    /// The decision's.
    pub message: String,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// `None` if there was no answer.
    pub code: Option<u16>,
    /// Trying again will not help.
    pub is_lasting: bool,
    pub message: String,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Red => "red",
            Self::Yellow => "yellow",
            Self::Green => "green",
        }
    }
}

impl Write {
    pub fn new(resource: &'static ApiResource, verb: Verb, object: Value) -> Self {
        Self { resource, verb, object }
    }

    /// A merge patch that holds only if `live` is still as it was read.
    pub fn patch(resource: &'static ApiResource, live: &Value, mut changes: Value) -> Self {
        changes.set_at(&["metadata", "name"], live.name());
        changes.set_at(&["metadata", "resourceVersion"], live.resource_version());
        Self::new(resource, Verb::Patch, changes)
    }

    pub fn delete(resource: &'static ApiResource, live: &Value) -> Self {
        Self::new(resource, Verb::Delete, json!({"metadata": {"name": live.name(), "uid": live.uid()}}))
    }
}

impl From<Write> for Step {
    fn from(write: Write) -> Self {
        Self::Write(vec![write])
    }
}

impl From<Call> for Step {
    fn from(call: Call) -> Self {
        Self::Call(call)
    }
}

impl Decision {
    pub fn wait(reason: &'static str, message: impl Into<String>) -> Self {
        Self { step: None, state: State::Yellow, reason, message: message.into(), is_optional: false, is_quiet: false }
    }

    pub fn act(reason: &'static str, message: impl Into<String>, step: impl Into<Step>) -> Self {
        Self { step: Some(step.into()), ..Self::wait(reason, message) }
    }

    pub fn alarm(reason: &'static str, message: impl Into<String>) -> Self {
        Self { state: State::Red, ..Self::wait(reason, message) }
    }

    pub fn invalid(problems: &[String]) -> Self {
        Self::alarm(reason::INVALID, problems.join("; "))
    }

    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    pub fn quiet(self) -> Self {
        Self { is_quiet: true, ..self }
    }

    /// What to say instead, once its step has failed.
    pub fn failed(&self, failure: &Failure) -> Self {
        let state = if failure.is_lasting { State::Red } else { State::Yellow };
        Self { state, ..Self::wait(reason::STEP_FAILED, format!("{} failed: {}", self.message, failure.message)) }
    }

    /// What is left of it after these attempts.
    pub(super) fn after(self, attempts: &[Attempt]) -> Option<Self> {
        match attempts.iter().find(|attempt| attempt.message == self.message) {
            Some(attempt) => attempt.failure.as_ref().map(|failure| self.failed(failure)),
            None => Some(self),
        }
    }

    /// All the waits as one, with the gravest first.
    pub(super) fn joined(mut waits: Vec<Self>) -> Option<Self> {
        waits.sort_by_key(|wait| wait.state);
        waits.into_iter().reduce(|all, wait| Self { message: format!("{}; {}", all.message, wait.message), ..all })
    }
}
