//! Where one pass stands between its decisions.

use std::{collections::BTreeMap, mem};

use super::{Agenda, BindingDecision, Edit, Next, Snapshot, WorksDecision, Write, decide_binding, decide_works};
use crate::rollout::Sighting;

/// What the caller has done so far on this pass.
#[derive(Clone, Default)]
pub struct Progress {
    /// The last edit of the template that it has tried. None is asked for twice.
    pub edited: Option<Edit>,
    /// No other pass in the namespace is between deciding its binding and storing it.
    pub has_lock: bool,
    /// The pace of evictions lets one start now.
    pub may_evict: bool,
    /// By cluster, why the server did not store its Work.
    pub refused: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Pass {
    progress: Progress,
    stage: Stage,
    pub(super) binding: BindingDecision,
    pub(super) works: WorksDecision,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Binding,
    Works,
    Report,
    Stopped,
}

impl Pass {
    /// The next agenda; `None` after the last. The snapshot has the answers to the writes of the one before.
    pub fn advance(&mut self, snapshot: &Snapshot) -> Option<Agenda> {
        let (agenda, following) = match self.stage {
            Stage::Binding => {
                self.binding = decide_binding(snapshot, &self.progress);
                (mem::take(&mut self.binding.agenda), Stage::Works)
            }
            Stage::Works => {
                self.works = decide_works(snapshot, &self.progress, &self.binding);
                (mem::take(&mut self.works.agenda), Stage::Report)
            }
            Stage::Report | Stage::Stopped => return None,
        };
        if let Some(Write::EditTemplate(edit, _)) = agenda.writes.first() {
            self.progress.edited = Some(*edit);
        }
        match agenda.next {
            Next::Step => self.stage = following,
            Next::Again => {}
            Next::Lock => self.progress.has_lock = true,
            Next::Stop => self.stage = Stage::Stopped,
        }
        Some(agenda)
    }

    /// Lets an eviction start. The binding is decided anew, so an agenda that waits for this is to be dropped.
    pub fn allow_eviction(&mut self) {
        (self.progress.may_evict, self.stage) = (true, Stage::Binding);
    }

    /// The server has refused a cluster's Work. The Works are decided anew, with that as the cluster's problem.
    pub fn refused(&mut self, cluster: &str, why: String) {
        self.progress.refused.insert(cluster.into(), why);
        self.stage = Stage::Works;
    }

    /// Whether that is so once the last agenda has been carried out.
    pub fn has_stored_binding(&self) -> bool {
        self.stage != Stage::Binding
    }

    /// Whether only the report is left.
    pub fn is_due_a_report(&self) -> bool {
        self.stage == Stage::Report
    }

    /// What the rollouts are to be told; `None` if the pass has not come so far.
    pub fn take_sightings(&mut self) -> Option<Vec<(String, Sighting)>> {
        self.is_due_a_report().then(|| mem::take(&mut self.works.sightings))
    }

    pub fn binding(&self) -> &BindingDecision {
        &self.binding
    }

    pub fn works(&self) -> &WorksDecision {
        &self.works
    }
}
