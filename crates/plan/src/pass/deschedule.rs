//! Moves the replicas that a member has found no node for.

use flotilla_api::binding::{Binding, TargetCluster};
use flotilla_object::ObjectExt;

use super::{Agenda, Snapshot};
use crate::{
    pause,
    place::{
        quota::Budget,
        schedule::{self, Outcome, Stranded, Strategy},
    },
    reason::Notice,
    report::verdict,
};

impl Snapshot<'_> {
    /// Only a placement that the scheduler has left as it was is touched.
    pub(super) fn deschedule(&self, binding: &mut Binding, scheduling: Option<&Outcome>, agenda: &mut Agenda) {
        let spec = &binding.spec;
        let stands = matches!(scheduling, Some(Outcome::Placed { .. }))
            && self.binding.is_some_and(|stored| stored.spec.clusters == spec.clusters)
            && !verdict::is_rescheduling(binding);
        if !stands || !spec.placement.as_ref().is_some_and(|placement| Strategy::of(spec, placement).needs_room()) {
            return;
        }
        let stranded = Vec::from_iter(spec.clusters.iter().filter_map(|target| self.stranded(target)));
        if stranded.is_empty() {
            return;
        }
        let (reserved, mut shunned) = (self.reserved(binding), schedule::shunned(binding, self.now));
        shunned.extend(self.clusters.iter().filter(|it| pause::is_paused(it)).map(|it| it.metadata.name.clone()));
        let relief =
            self.with_request(binding, Some(self.template), &reserved, Budget::UNLIMITED, |request, all, room| {
                schedule::relieve(request, all, room, &stranded, &shunned)
            });
        let Some(relief) = relief else {
            return agenda.notices.push(Notice::Stranded(stranded.into_iter().map(|it| it.cluster).collect()));
        };
        let losses = schedule::record_relief(binding, &relief.clusters, self.now);
        agenda.notices.extend(losses.into_iter().map(Notice::Descheduled));
        binding.spec.clusters = relief.clusters;
    }

    fn stranded(&self, TargetCluster { name, replicas: share, .. }: &TargetCluster) -> Option<Stranded> {
        let (replicas, work) = (self.around.stranded(name, *share), self.work_in(name)?);
        // A cluster that a lower share would not reach, or whose news is old, is left alone.
        let follows = self.is_ready(name) && work.spec.suspend_dispatching != Some(true) && verdict::attempt(work)?.0;
        let ready = work.status.manifest_statuses.first()?.status.as_ref()?.int_at(&["readyReplicas"]).unwrap_or(0);
        let ready = ready.try_into().ok()?;
        (follows && !self.is_paused(name) && replicas > 0).then(|| Stranded { cluster: name.clone(), replicas, ready })
    }
}
