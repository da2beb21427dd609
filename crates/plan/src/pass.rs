//! One pass over one template. Its order is written here, and nowhere else.
//!
//! | step | decides |
//! | --- | --- |
//! | [`teardown`] | what a deleted template or binding leaves behind; the pass ends if there is any |
//! | [`choose`] | the template's policy |
//! | [`decide_binding`] | the edits to the template, and its binding with its clusters |
//! | [`decide_works`] | each cluster's Work, and the copies that may go |
//! | [`Pass::report`] | the status of the binding and of the template |
//!
//! Each decision reads a [`Snapshot`] and acts on nothing. It returns an [`Agenda`]: what to write and in which order,
//! what it waits for, when to look again, and what to tell. A [`Pass`] hands the agendas out one by one. The controller
//! carries them out on the API server, `flotilla plan` on a [copy](crate::world), and `flotilla why` prints them.

mod agenda;
mod assume;
mod claim;
mod course;
mod deschedule;
mod draft;
mod prune;
mod recall;
mod render;
mod schedule;
#[cfg(test)]
mod simulation;
mod snapshot;
mod status;
mod teardown;
#[cfg(test)]
mod tests;

use flotilla_api::binding::Binding;

pub use self::{
    agenda::{Agenda, Edit, Next, Removal, Write},
    assume::Assumption,
    claim::{choose, is_selected_in_any_version},
    course::{Pass, Progress},
    snapshot::{Snapshot, Source, Surroundings},
    status::Report,
    teardown::{Live, Presence, Read, Remains, Teardown, teardown},
};
use crate::{
    claim::bind,
    place::{handover::Stay, schedule::Outcome},
    reason::{Hold, Notice, Problems, Wait},
    report::verdict::Delivery,
};

#[derive(Default)]
pub struct BindingDecision {
    pub agenda: Agenda,
    /// A changed binding that calls for the same Works as the stored one. It is written after them, since a member
    /// waits for those.
    pub deferred: Option<Binding>,
    /// `None` if the binding was not ours to schedule on this pass.
    pub scheduling: Option<Outcome>,
    /// Why the template, as it now is, reaches no cluster.
    pub hold: Option<Hold>,
}

#[derive(Default)]
pub struct WorksDecision {
    pub agenda: Agenda,
    pub problems: Problems,
    /// The clusters that have more than the binding calls for, in order of name.
    pub staying: Vec<(String, Stay)>,
    /// A member has yet to answer, and is expected to.
    pub is_pending: bool,
}

/// Claims the template, drafts its binding, schedules that, and keeps it to the quota.
pub fn decide_binding(snapshot: &Snapshot, progress: &Progress) -> BindingDecision {
    let only = |agenda| BindingDecision { agenda, ..BindingDecision::default() };
    let claimed = match snapshot.claim(progress.edited) {
        claim::State::Settled(claimed) => claimed,
        claim::State::Unsettled(edit) => return only(edit),
    };
    if snapshot.depends_on_neighbours() && !progress.has_lock {
        return only(Agenda { next: Next::Lock, ..Agenda::default() });
    }

    let mut agenda = Agenda::default();
    let Some(draft::Draft { mut binding, mut hold }) = snapshot.draft(&claimed, &mut agenda) else {
        return only(agenda);
    };
    let mut scheduling = None;
    if hold.is_none() {
        scheduling = snapshot.schedule(&mut binding, progress.may_evict, &mut agenda);
        snapshot.fall_back(&mut binding, scheduling.as_ref());
        snapshot.deschedule(&mut binding, scheduling.as_ref(), &mut agenda);
        hold = snapshot.keep_to_quota(&mut binding);
        agenda.assumptions = snapshot.assumptions(&binding, hold.is_some());
    }
    snapshot.list_left_behind(&mut binding);
    if let Some(removals) = snapshot.end_if_unneeded(&binding) {
        return only(Agenda { writes: removals, next: Next::Stop, ..Agenda::default() });
    }

    let is_outdated = bind::is_released(&binding) && !claimed.content.is_recorded_in(&binding);
    let (hold, mut deferred) = (hold.or(is_outdated.then_some(Hold::Outdated)), None);
    agenda.notices.extend(snapshot.eviction_news(&binding));
    match snapshot.binding {
        Some(stored) if *stored == binding => {}
        // The neighbours wait for the lock, and so for the binding.
        Some(stored) if bind::has_same_works(stored, &binding) && !snapshot.depends_on_neighbours() => {
            deferred = Some(binding);
        }
        _ => agenda.writes.push(Write::StoreBinding(binding.into())),
    }
    BindingDecision { agenda, deferred, scheduling, hold }
}

/// Renders each cluster's Work, and then withdraws the copies that have been replaced. `decided`'s writes are done.
pub fn decide_works(snapshot: &Snapshot, progress: &Progress, decided: &BindingDecision) -> WorksDecision {
    let (binding, mut agenda) = (decided.deferred.as_ref().or(snapshot.binding), Agenda::default());
    let recalls = snapshot.recalls(binding, &mut agenda);
    if !recalls.is_empty() {
        // The garbage collector may know of the template's deletion before the snapshot does.
        agenda.writes.extend([Write::RequireCurrent].into_iter().chain(recalls));
        return WorksDecision { agenda: Agenda { next: Next::Again, ..agenda }, ..WorksDecision::default() };
    }

    let (changed, problems) = snapshot.render(binding, decided.hold.as_ref(), &progress.refused);
    let Some(binding) = binding else {
        agenda.notices.extend((!problems.is_empty()).then(|| Notice::undelivered(&problems)));
        agenda.writes.extend((!changed.is_empty()).then_some(Write::StoreWorks(changed)));
        return WorksDecision { agenda, problems, ..WorksDecision::default() };
    };

    // What may go is judged by the Works as they will be, so a copy waits for a successor that is only now written.
    let works = render::once_stored(snapshot.works, &changed);
    let after = Snapshot { works: &works, ..*snapshot };
    let targets = after.targets(binding, &problems);
    let is_pending = targets.iter().any(|target| matches!(target.delivery(), Delivery::Pending));
    let prune::Pruning { removed, staying } = after.prune(binding, &targets);
    let going_on = after.evictions(binding, &targets, &mut agenda);

    agenda.waits.extend(staying.iter().cloned().map(|(cluster, stay)| Wait::Copy { cluster, stay }));
    agenda.writes.extend((!changed.is_empty()).then_some(Write::StoreWorks(changed)));
    if !removed.is_empty() {
        agenda.writes.extend([Write::RequireCurrent, Write::Remove(Removal::Copies(removed))]);
    }
    agenda.writes.extend(decided.deferred.clone().map(|binding| Write::StoreBinding(binding.into())));
    agenda.writes.extend(going_on.map(Write::KeepEvictions));
    WorksDecision { agenda, problems, staying, is_pending }
}
