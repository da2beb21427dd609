//! The last step: what the binding and the template say of their copies.

use flotilla_api::{binding::BindingStatus, work::Work};
use serde_json::Value;

use super::{Pass, Snapshot};
use crate::{
    claim::bind,
    interpret::Parts,
    reason::{Hold, Notice},
    render,
    report::verdict::{self, Evidence, Target},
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
        let targets = snapshot.targets(binding, &self.works.problems);
        let items = Vec::from_iter(targets.iter().map(|target| target.item(snapshot.id)));
        let parts = if bind::is_divided(&binding.spec) { Parts::Shares } else { Parts::WholeCopies };
        let summed = snapshot.around.interpreter().aggregate(snapshot.template, &items, parts, snapshot.now);
        let hold = self.binding.hold.clone().or_else(|| summed.as_ref().err().cloned().map(Hold::Status));
        Some(Report { template: summed.unwrap_or_default(), ..self.verdict(snapshot, hold.as_ref())? })
    }

    /// The [report](Self::report) without the template's status, for which an interpreter would be asked.
    pub fn report_on_binding(&self, snapshot: &Snapshot) -> Option<Report> {
        self.verdict(snapshot, self.binding.hold.as_ref())
    }

    fn verdict(&self, snapshot: &Snapshot, hold: Option<&Hold>) -> Option<Report> {
        let (binding, scheduling) = (snapshot.binding?, self.binding.scheduling.as_ref());
        let (targets, staying) = (&snapshot.targets(binding, &self.works.problems), &self.works.staying);
        let notice = snapshot.shortfall(targets);
        let evidence = Evidence { scheduling, targets, staying, shortfall: notice.as_ref(), hold };
        let has_failed = hold.is_some() || targets.iter().any(|target| target.delivery().has_failed());
        Some(Report { binding: verdict::status(binding, &evidence, snapshot.now), template: None, has_failed, notice })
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
