//! What a step of the pass asks its caller to do.

use flotilla_api::{
    binding::{Binding, GracefulEvictionTask},
    work::Work,
};
use flotilla_object::Time;
use serde_json::Value;

use super::Assumption;
use crate::{
    apply::removal::Cause,
    reason::{Notice, Wait},
};

#[derive(Default)]
pub struct Agenda {
    /// In order. A failure ends the pass, and so may a crash after any of them.
    pub writes: Vec<Write>,
    pub waits: Vec<Wait>,
    /// When time alone will change the answer.
    pub wake: Option<Time>,
    /// To be told once the writes are done.
    pub notices: Vec<Notice>,
    /// To be counted at once, before any other template is scheduled.
    pub assumptions: Vec<Assumption>,
    pub next: Next,
}

impl Agenda {
    pub(super) fn wake_at(&mut self, time: Option<Time>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }
}

/// What follows the writes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Next {
    #[default]
    Step,
    /// The same step, on a snapshot that has the answers to the writes.
    Again,
    /// The same step, once the caller has the namespace's lock. It keeps that [until the binding is
    /// stored](super::Pass::has_stored_binding).
    Lock,
    Stop,
}

/// One that has no UID is created. Any other write of a whole object is conditional on its resourceVersion.
#[derive(Debug)]
pub enum Write {
    EditTemplate(Edit, Value),
    StoreBinding(Box<Binding>),
    /// In any order. If the server refuses one, the caller stores the others, [says so](super::Pass::refused),
    /// and drops the rest of the agenda.
    StoreWorks(Vec<Work>),
    /// Ends a Work's deletion without touching its copy, and creates the heir in its place.
    Recall {
        deleted: Box<Work>,
        heir: Option<Box<Work>>,
    },
    /// Drops all other evictions from the binding. The pass that this causes withdraws their copies.
    KeepEvictions(Vec<GracefulEvictionTask>),
    /// A live read, which must find the template and its policy as the snapshot has them. They come by separate
    /// watches, so a snapshot can hold a pair that was never stored together.
    RequireCurrent,
    Remove(Removal),
}

/// The edits of a template, in their order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Edit {
    /// The whole object, [kept from acting on the control plane](crate::claim::inert). It comes first, since the
    /// template may be a webhook that would refuse the others, which are merge patches.
    Inert,
    /// The label that leaves its replicas to members' autoscalers.
    AutoscalerLabel,
    /// The replicas that those have chosen.
    AutoscalerReplicas,
    Claim,
}

impl Edit {
    /// Whether the pass goes on if the server refuses it.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::AutoscalerLabel | Self::AutoscalerReplicas)
    }
}

#[derive(Debug)]
pub enum Removal {
    /// Deletes each Work, and then states on it why its copy may go.
    Copies(Vec<(Work, Cause)>),
    /// Deletes each Work, or ends its deletion, and leaves its copy as it is.
    Records(Vec<Work>),
    /// Deletes it, unless it has changed.
    Binding(Box<Binding>),
    /// Takes our finalizer off a deleted binding, and then creates the heir.
    Finalizer { deleted: Box<Binding>, heir: Option<Box<Binding>> },
}
