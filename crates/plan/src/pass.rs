//! One pass over one template. Its order is written here, and nowhere else.
//!
//! | step | decides |
//! | --- | --- |
//! | [`after_deletion`] | what stands in for a deleted template that a release still has |
//! | [`teardown`] | what a deleted template or binding leaves behind; the pass ends if there is any |
//! | [`choose`] | the template's policy |
//! | [`decide_binding`] | the edits to the template, and its binding with its clusters |
//! | [`decide_works`] | each cluster's Work, the copies that may go, and what rollouts are told of them |
//! | [`Pass::report`] | the status of the binding and of the template |
//!
//! Each decision reads a [`Snapshot`] and acts on nothing. It returns an [`Agenda`]: what to write and in which order,
//! what it waits for, when to look again, and what to tell. A [`Pass`] hands the agendas out one by one. The controller
//! carries them out on the API server, `flotilla plan` on a [copy](crate::world), and `flotilla why` prints them.

mod agenda;
mod alone;
mod assume;
mod claim;
mod course;
mod deschedule;
mod draft;
mod drift;
mod make_way;
mod preempt;
mod prune;
mod recall;
mod render;
mod schedule;
mod sight;
#[cfg(test)]
mod simulation;
mod snapshot;
mod staged;
mod staging;
mod stand_in;
mod status;
mod teardown;
#[cfg(test)]
mod tests;

use flotilla_api::{binding::Binding, names};

pub use self::{
    agenda::{Agenda, Edit, Next, Removal, Write},
    assume::Assumption,
    claim::{choose, is_selected_in_any_version},
    course::{Pass, Progress},
    snapshot::{Life, Snapshot, Surroundings},
    stand_in::{Aftermath, after_deletion, is_held},
    status::Report,
    teardown::{Live, Presence, Read, Remains, Teardown, teardown},
};
use crate::{
    claim::bind,
    inherit,
    place::{handover::Stay, schedule::Outcome},
    reason::{Behind, Hold, Notice, Problems, Wait},
    render::ordinals,
    report::verdict::Delivery,
    rollout::Sighting,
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
    pub behind: Option<Behind>,
    /// Why a rollout takes the template, as it now is, no further.
    pub stoppage: Option<String>,
    /// By the UID of each rollout policy. They hold once the writes are done.
    pub sightings: Vec<(String, Sighting)>,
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
        if !inherit::placement::is_kept(&binding) {
            snapshot.deschedule(&mut binding, scheduling.as_ref(), &mut agenda);
            snapshot.make_way(&mut binding, scheduling.as_ref(), &mut agenda);
            snapshot.preempt(&mut binding, scheduling.as_ref(), &mut agenda);
        }
        hold = snapshot.keep_to_quota(&mut binding);
        agenda.assumptions = snapshot.assumptions(&binding, hold.is_some() || bind::is_observed(&binding.spec));
    }
    ordinals::assign(&mut binding, snapshot.template, snapshot.works);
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
    let (staging, hold) = (snapshot.staging(binding), decided.hold.as_ref());
    let recalls = snapshot.recalls(binding, staging.as_ref(), &mut agenda);
    if !recalls.is_empty() {
        // The garbage collector may know of the template's deletion before the snapshot does.
        agenda.writes.extend([Write::RequireCurrent].into_iter().chain(recalls));
        return WorksDecision { agenda: Agenda { next: Next::Again, ..agenda }, ..WorksDecision::default() };
    }
    let (changed, problems) = snapshot.render(binding, staging.as_ref(), hold, &progress.refused);

    // What may go is judged by the Works as they will be, so a copy waits for a successor that is only now written.
    let works = render::once_stored(snapshot.works, &changed);
    let after = Snapshot { works: &works, ..*snapshot };
    let targets = binding.map(|binding| after.targets(binding, &problems)).unwrap_or_default();
    let is_pending = targets.iter().any(|target| matches!(target.delivery(), Delivery::Pending));
    let prune::Pruning { mut removed, mut staying } = binding.map(|it| after.prune(it, &targets)).unwrap_or_default();
    removed.extend(after.barred_namespaces());
    for (work, cause) in staging.iter().flat_map(|staging| after.staged_removals(staging, binding)) {
        removed.retain(|(other, _)| other.metadata.namespace != work.metadata.namespace);
        staying.retain(|(cluster, _)| names::cluster_of(&work.metadata.namespace) != Some(cluster));
        removed.push((work, cause));
    }
    let going_on = binding.and_then(|binding| after.evictions(binding, &targets, &mut agenda));
    let behind = staging.as_ref().and_then(|staging| staging.behind(targets.iter().map(|target| target.cluster)));
    let stoppage = staging.as_ref().and_then(staging::Staging::stoppage);
    let sightings = sight::Sight { snapshot: &after, binding, hold, problems: &problems }.sightings(staging.as_ref());

    agenda.notices.extend((binding.is_none() && !problems.is_empty()).then(|| Notice::undelivered(&problems)));
    agenda.waits.extend(staying.iter().cloned().map(|(cluster, stay)| Wait::Copy { cluster, stay }));
    agenda.writes.extend((!changed.is_empty()).then_some(Write::StoreWorks(changed)));
    if !removed.is_empty() {
        agenda.writes.extend([Write::RequireCurrent, Write::Remove(Removal::Copies(removed))]);
    }
    agenda.writes.extend(decided.deferred.clone().map(|binding| Write::StoreBinding(binding.into())));
    agenda.writes.extend(going_on.map(Write::KeepEvictions));
    WorksDecision { agenda, problems, staying, is_pending, behind, stoppage, sightings }
}
