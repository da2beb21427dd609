//! The last step: what the binding and the template say of their copies.

use flotilla_api::{binding::BindingStatus, work::Work};
use serde_json::Value;

use super::{Life, Pass, Snapshot};
use crate::{
    claim::bind,
    interpret::{Parts, staged},
    reason::{Hold, Notice},
    render,
    report::{
        drift,
        verdict::{self, Evidence, Target},
    },
};

pub struct Report {
    pub binding: BindingStatus,
    /// `None` leaves the template's status as it is.
    pub template: Option<Value>,
    /// Something is wrong that waiting will not mend.
    pub has_failed: bool,
    pub notice: Option<Notice>,
}

impl Pass {
    /// `None` if the template has no binding. The snapshot has the answers to all of the pass's writes.
    pub fn report(&self, snapshot: &Snapshot) -> Option<Report> {
        let binding = snapshot.binding?;
        if snapshot.life != Life::Stored {
            return self.report_on_binding(snapshot);
        }
        let targets = snapshot.targets(binding, &self.works.problems);
        let mut items = Vec::from_iter(targets.iter().map(|target| target.item(snapshot.id)));
        let behind = self.works.behind.iter().flat_map(|behind| &behind.clusters);
        let lagging = items.iter_mut().filter(|item| behind.clone().any(|name| *name == item.cluster_name));
        lagging.for_each(|item| staged::outdate(item, snapshot.template));
        let parts = if bind::is_divided(&binding.spec) { Parts::Shares } else { Parts::WholeCopies };
        let summed = snapshot.around.interpreter().aggregate(snapshot.template, &items, parts, snapshot.now);
        let hold = self.binding.hold.clone().or_else(|| summed.as_ref().err().cloned().map(Hold::Status));
        let mut template = summed.unwrap_or_default();
        if let Some(status) = &mut template {
            staged::stop(snapshot.template, status, self.works.stoppage.as_deref(), snapshot.now);
        }
        Some(Report { template, ..self.verdict(snapshot, hold.as_ref())? })
    }

    /// The [report](Self::report) without the template's status, for which an interpreter would be asked.
    pub fn report_on_binding(&self, snapshot: &Snapshot) -> Option<Report> {
        self.verdict(snapshot, self.binding.hold.as_ref())
    }

    fn verdict(&self, snapshot: &Snapshot, hold: Option<&Hold>) -> Option<Report> {
        let (binding, scheduling) = (snapshot.binding?, self.binding.scheduling.as_ref());
        let (targets, staying) = (&snapshot.targets(binding, &self.works.problems), &self.works.staying);
        let notice = snapshot.shortfall(targets);
        let evidence = Evidence {
            scheduling,
            targets,
            staying,
            shortfall: notice.as_ref(),
            hold,
            behind: self.works.behind.as_ref(),
        };
        let has_failed = hold.is_some() || targets.iter().any(|target| target.delivery().has_failed());
        let mut status = verdict::status(binding, &evidence, snapshot.now);
        drift::note(&mut status.conditions, binding, snapshot.works, snapshot.now);
        Some(Report { binding: status, template: None, has_failed, notice })
    }
}

impl Snapshot<'_> {
    /// Why a Job cannot complete where it is placed.
    pub fn shortfall(&self, targets: &[Target]) -> Option<Notice> {
        let works: Vec<&Work> = targets.iter().map(|target| target.work).collect::<Option<_>>()?;
        let (unplaced, total) = render::unplaced_completions(self.template, &works).filter(|_| !self.is_finished())?;
        Some(Notice::CompletionsUnplaced { unplaced, total })
    }
}
