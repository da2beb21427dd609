//! Deleted Works whose copies are to stay: those that were deleted by hand, and those that are wanted again.

use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::{annotation, condition, finalizer},
    names,
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt};

use super::{Agenda, Snapshot, Write, render::Place, staging::Staging};
use crate::{
    apply::removal::{self, Cause, records},
    claim::bind,
    interpret::Kind,
    place::handover::Handover,
};

/// A member that answers has carried out a deletion well within this time.
const ABSENT_SECONDS: i64 = 5;

impl Snapshot<'_> {
    /// Without an heir, the next step renders another Work.
    pub(super) fn recalls(
        &self,
        binding: Option<&Binding>,
        staging: Option<&Staging>,
        agenda: &mut Agenda,
    ) -> Vec<Write> {
        let recall = |work: &Work| {
            let name = names::cluster_of(&work.metadata.namespace)?;
            let cluster = self.cluster(name).filter(|cluster| !cluster.metadata.is_terminating())?;
            let given = staging.map(|staging| (staging, staging.rule(name).given));
            let wanted = given.as_ref().map_or(Some(self.template.uid()), |(staging, given)| staging.uid_of(given));
            let is_placed = match self.is_automatic() {
                true => self.fence().allows(cluster),
                false => binding.is_some_and(|it| bind::targets(it).contains(&name)),
            };
            let is_target = is_placed && wanted.is_some();
            let made_from = work.spec.workload.manifests.first()?.annotation(annotation::TEMPLATE_UID);
            // Whether an earlier template's copy goes is the rollout's to say, and not said by deleting its Work.
            let is_staged = staging.is_some() && Cause::on(work).is_none();
            let is_own = (made_from == wanted || is_staged) && (is_target || binding.is_some());
            let render = || {
                let share = binding.map(|it| Handover::of(it, &self.situation()).share(name)).unwrap_or_default();
                let place = Place { cluster, binding, share, siblings: &[] };
                match &given {
                    Some((staging, given)) => self.render_given(staging, given, place).ok()?,
                    None => self.render_for(place, self.template, self.overrides).ok(),
                }
            };
            let stays = match Cause::on(work) {
                None => true,
                Some(_) => is_target && (is_own || self.is_wanted_again(work, cluster, &render, agenda)),
            };
            let heir = || is_own.then(|| records::work_heir(work).into());
            stays.then(|| Write::Recall { deleted: work.clone().into(), heir: heir() })
        };
        let deleted = |work: &&Work| work.metadata.is_terminating() && work.metadata.has_finalizer(finalizer::WORK);
        self.works.iter().filter(deleted).filter_map(recall).collect()
    }

    /// Whether the copy of a deleted template will do for the one that has been created since.
    ///
    /// Whoever deletes and creates again means to start afresh, and on a member that answers, that is what happens.
    fn is_wanted_again(
        &self,
        work: &Work,
        cluster: &Cluster,
        render: &dyn Fn() -> Option<Work>,
        agenda: &mut Agenda,
    ) -> bool {
        let absent_from = work.metadata.deletion_timestamp.map(|time| time.plus_seconds(ABSENT_SECONDS));
        if cluster.status.conditions.is_true(condition::READY) && absent_from > Some(self.now) {
            agenda.wake_at(absent_from);
            return false;
        }
        if removal::holds_data(self.id) || removal::is_container(self.id) {
            return true;
        }
        let is_run = matches!(Kind::of(self.template), Some(Kind::Job | Kind::Pod))
            || work.status.manifest_statuses.iter().any(records::has_ended);
        // Another manifest might differ in a field that cannot be changed.
        let content = |work: &Work| {
            let mut manifest = work.spec.workload.manifests.first()?.clone();
            manifest.remove_at(&["metadata"]);
            Some(manifest)
        };
        !is_run && render().is_some_and(|new| content(&new) == content(work))
    }
}
