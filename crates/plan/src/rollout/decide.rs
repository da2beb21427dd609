//! One step of one rollout, from what is stored and the time.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{
    cluster::Cluster,
    names::Identity,
    rollout::{RolloutAction, RolloutPolicy, RolloutStatus, Step},
};
use flotilla_object::Time;

use super::{
    History, Revision, Rollout, Sighting, Sightings, State, Wish, actions, draft, health::Survey, progress::Course,
    summary,
};

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub now: Time,
    pub rollout: &'a Rollout,
    pub sightings: &'a Sightings,
    /// Those that name the policy, in the order of their creation.
    pub actions: &'a [&'a RolloutAction],
    pub clusters: &'a [&'a Cluster],
    /// The ids of its stored revisions.
    pub stored: &'a BTreeSet<String>,
    /// Passes are due, so the sightings may not tell of every edit.
    pub is_busy: bool,
    /// Why the last decision's revisions or history could not be stored. This one then asks for neither.
    pub refusal: Option<&'a str>,
}

/// What to write, in the order of these fields. A crash may follow any write.
#[derive(Default)]
pub struct Decision {
    pub needs_salt: bool,
    /// By id.
    pub revisions: Vec<(String, Arc<Revision>)>,
    /// A decision that has this has nothing after it. The next one goes on from there.
    pub history: Option<History>,
    pub status: Option<RolloutStatus>,
    pub announcement: Option<Announcement>,
    /// Each with the status that it is to have.
    pub answers: Vec<RolloutAction>,
    /// To be deleted.
    pub spent: Vec<RolloutAction>,
    /// The ids of the revisions to delete.
    pub unused: Vec<String>,
    /// The objects that need a pass once the status is written.
    pub stale: Vec<Identity>,
    /// When time alone will change the answer.
    pub wake: Option<Time>,
}

/// A change of state that is worth an event.
#[derive(Debug, PartialEq)]
pub struct Announcement {
    pub reason: &'static str,
    pub message: String,
    pub is_warning: bool,
}

pub fn decide(facts: &Facts) -> Decision {
    let (rollout, can_store) = (facts.rollout, facts.refusal.is_none());
    let survey = Survey::of(rollout, facts.sightings);
    let draft = draft::revise(facts, survey.unseen.is_none());
    let history = draft.history.as_ref().or(rollout.history.as_deref());
    let used = BTreeSet::from_iter(history.into_iter().flat_map(History::revisions));
    let offered = facts.sightings.values().flat_map(|sighting| &sighting.offered);
    let lacking = offered.filter(|(id, _)| can_store && used.contains(&**id) && !facts.stored.contains(id));
    let (revisions, needs_salt) = (lacking.cloned().collect(), can_store && rollout.salt.is_none());
    if draft.history.is_some() {
        return Decision { needs_salt, revisions, history: draft.history, ..Decision::default() };
    }

    let mut status = RolloutStatus { unreleased: draft.unreleased, ..rollout.policy.status.clone() };
    let (mut gate, mut answers, mut wake) = (None, Vec::new(), draft.wake);
    if let Some(history) = history {
        let mut course = Course { facts, history, survey: &survey, status: &mut status, wake };
        course.observe();
        course.take_up_release();
        answers = course.carry_out_actions();
        gate = course.go_on();
        wake = course.wake;
    }
    let obstacle = facts.refusal.or(draft.obstacle.as_deref());
    let announcement = summary::sum_up(facts, &mut status, gate, obstacle);

    let wished = facts.sightings.values().flat_map(|sighting| named(sighting));
    let kept = BTreeSet::from_iter(wished.chain(used));
    let unused = facts.stored.iter().filter(|id| history.is_some() && !facts.is_busy && !kept.contains(id.as_str()));
    let (spent, expiry) = actions::spent(facts.actions, history, facts.now);
    let policy = RolloutPolicy { status, ..RolloutPolicy::clone(&rollout.policy) };
    let next = Rollout::new(policy.into(), rollout.history.clone(), rollout.salt.clone());
    Decision {
        needs_salt,
        revisions,
        history: None,
        status: (next.policy.status != rollout.policy.status).then(|| next.policy.status.clone()),
        announcement,
        answers,
        spent,
        unused: unused.cloned().collect(),
        stale: stale(&next, facts),
        wake: wake.into_iter().chain(expiry).min(),
    }
}

/// For the actions that name a policy which does not exist.
pub fn decide_without_policy(actions: &[&RolloutAction], now: Time) -> Decision {
    let (spent, wake) = actions::spent(actions, Some(&History::default()), now);
    Decision { answers: actions::refuse_all(actions), spent, wake, ..Decision::default() }
}

/// The revisions that a sighting speaks of.
fn named(sighting: &Sighting) -> impl Iterator<Item = &str> {
    let wished = if let Wish::Have(id) = &sighting.wish { Some(id.as_str()) } else { None };
    wished.into_iter().chain(sighting.found.as_deref())
}

fn stale(rollout: &Rollout, facts: &Facts) -> Vec<Identity> {
    let is_outdated = |id: &Identity, sighting: &Sighting| {
        let is_overtaken = |(cluster, copy): (&String, &super::Copy)| match copy.state {
            State::Queued => rollout.standing(cluster).step != Some(Step::Dependencies),
            State::Doomed => rollout.standing(cluster).step.is_none(),
            _ => false,
        };
        sighting.basis != rollout.basis(id)
            || sighting.copies.iter().any(is_overtaken)
            || named(sighting).any(|id| !draft::is_at_hand(facts, sighting, id))
    };
    let outdated = facts.sightings.iter().filter(|(id, sighting)| is_outdated(id, sighting)).map(|(id, _)| id);
    let objects = rollout.history.iter().flat_map(|history| history.objects.keys());
    let unseen = objects.filter(|id| !facts.sightings.contains_key(id) && rollout.holds(id));
    outdated.chain(unseen).cloned().collect()
}
