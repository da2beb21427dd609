//! What the history should be: the objects that join and leave it, and when edits become a release.

use std::{borrow::Cow, collections::BTreeSet};

use flotilla_api::{
    names::Identity,
    rollout::{DEFAULT_HISTORY_LIMIT, DEFAULT_SETTLE_SECONDS, LONGEST_SETTLE_SECONDS, Unreleased},
};
use flotilla_object::{Time, digest};

use super::{Entry, Facts, History, Sighting, Slot, Timeline, Wish};

/// That one policy may cover.
pub const MOST_OBJECTS: usize = 3000;

#[derive(Default)]
pub(super) struct Draft {
    /// `None` if the stored one is right.
    pub history: Option<History>,
    pub unreleased: Option<Unreleased>,
    /// Why no release can be made.
    pub obstacle: Option<String>,
    pub wake: Option<Time>,
}

type Change<'a> = (&'a Identity, &'a Sighting, Slot);

/// `is_surveyed`: there is a current sighting of every object that a release in use has.
pub(super) fn revise(facts: &Facts, is_surveyed: bool) -> Draft {
    let (rollout, now) = (facts.rollout, facts.now);
    let mut draft = Draft { unreleased: rollout.policy.status.unreleased.clone(), ..Draft::default() };
    let covered = facts.sightings.values().filter(|it| matches!(it.wish, Wish::Have(_) | Wish::Keep)).count();
    if covered > MOST_OBJECTS {
        draft.obstacle = Some(format!(
            "it covers {covered} objects, and at most {MOST_OBJECTS} can be released together; narrow its \
             resourceSelectors, and give the rest another policy"
        ));
    }
    let is_new = rollout.policy.metadata.creation_timestamp.is_some_and(|created| !is_overdue(created, now));
    let mut history = match rollout.history.as_deref() {
        _ if facts.refusal.is_some() => return draft,
        Some(history) => Cow::Borrowed(history),
        None if draft.obstacle.is_some() || (facts.is_busy && is_new) => return draft,
        None => Cow::Owned(History { releases: [(rollout.last_number + 1, now)].into(), ..History::default() }),
    };
    let is_whole = is_surveyed && !facts.is_busy;
    amend(facts, &mut history, is_whole, draft.obstacle.is_none());

    // One release at a time, so that the status misses none.
    if history.newest() == rollout.policy.status.release {
        let changes = changes(facts, &history);
        let was = draft.unreleased.take();
        draft.unreleased =
            if changes.is_empty() { was.filter(|_| !is_surveyed) } else { Some(note(&changes, was, now)) };
        if let Some(edits) = draft.unreleased.as_ref().filter(|_| !changes.is_empty() && draft.obstacle.is_none()) {
            let settle = rollout.policy.spec.settle_seconds.unwrap_or(DEFAULT_SETTLE_SECONDS);
            // Times have whole seconds, so one more makes sure of the full span.
            let quiet = edits.edited_at.plus_seconds(i64::from(settle) + 1);
            let overdue = edits.since.plus_seconds(LONGEST_SETTLE_SECONDS.into());
            match (now >= quiet && is_whole) || now >= overdue {
                true => release(history.to_mut(), changes, now),
                false => draft.wake = [quiet, overdue].into_iter().filter(|time| *time > now).min(),
            }
        }
    }
    prune(facts, &mut history);
    draft.history = if let Cow::Owned(history) = history { Some(history) } else { None };
    draft
}

fn is_overdue(since: Time, now: Time) -> bool {
    now.seconds_since(since) >= LONGEST_SETTLE_SECONDS.into()
}

pub(super) fn is_at_hand(facts: &Facts, sighting: &Sighting, revision: &str) -> bool {
    facts.stored.contains(revision) || sighting.offered.iter().any(|(id, _)| id == revision)
}

/// The changes that alter nothing on any cluster, and so make no release.
fn amend(facts: &Facts, history: &mut Cow<History>, is_whole: bool, has_room: bool) {
    let (newest, status) = (history.newest(), &facts.rollout.policy.status);
    let is_everywhere = is_whole && status.release == newest && facts.rollout.live.len() == 1;
    for (id, sighting) in facts.sightings {
        let timeline = history.objects.get(id);
        let (slot, goes_first) = timeline.map_or((&Slot::Free, false), |it| (it.newest(), it.goes_first));
        let is_spare = match &sighting.wish {
            Wish::Have(wished) => !sighting.is_covered && slot.revision() == Some(wished),
            Wish::Idle | Wish::Delete(_) => sighting.copies.is_empty() && slot.revision().is_some(),
            Wish::Keep | Wish::Forget => false,
        };
        let found =
            sighting.found.as_ref().filter(|it| has_room && *slot == Slot::Free && is_at_hand(facts, sighting, it));
        if timeline.is_some() && sighting.wish == Wish::Forget {
            history.to_mut().objects.remove(id);
        } else if let Some(found) = found {
            timeline_of(history.to_mut(), id, sighting).close(&Slot::Revision(found.clone()));
        } else if is_spare && is_everywhere {
            let entry = Entry { since: newest, slot: Slot::Free, time: Time::default() };
            timeline_of(history.to_mut(), id, sighting).push(entry);
        } else if timeline.is_some() && sighting.goes_first && !goes_first {
            timeline_of(history.to_mut(), id, sighting);
        }
    }
}

/// Made if there is none, and brought up to the sighting.
fn timeline_of<'a>(history: &'a mut History, id: &Identity, sighting: &Sighting) -> &'a mut Timeline {
    let timeline = history.objects.entry(id.clone()).or_insert_with(|| Timeline::free(&sighting.api_version));
    timeline.api_version.clone_from(&sighting.api_version);
    timeline.goes_first |= sighting.goes_first;
    if let Wish::Delete(replicas) = sighting.wish {
        timeline.replicas = replicas;
    }
    timeline
}

fn changes<'a>(facts: &Facts<'a>, history: &History) -> Vec<Change<'a>> {
    let change = |(id, sighting): (&'a Identity, &'a std::sync::Arc<Sighting>)| {
        let newest = history.objects.get(id).map_or(&Slot::Free, Timeline::newest);
        let slot = match (&sighting.wish, newest) {
            (Wish::Have(_), Slot::Free | Slot::Absent) if !sighting.is_covered => return None,
            (Wish::Have(_), Slot::Free) if sighting.found.is_some() => return None,
            (Wish::Have(wished), _) if is_at_hand(facts, sighting, wished) => Slot::Revision(wished.clone()),
            (Wish::Delete(_), Slot::Revision(_)) => Slot::Absent,
            _ => return None,
        };
        (slot != *newest).then_some((id, &**sighting, slot))
    };
    let changes = Vec::from_iter(facts.sightings.iter().filter_map(change));
    // Deleting what no cluster has is no reason for a release.
    let matters = changes.iter().any(|(_, sighting, slot)| *slot != Slot::Absent || !sighting.copies.is_empty());
    if matters { changes } else { Vec::new() }
}

fn note(changes: &[Change], known: Option<Unreleased>, now: Time) -> Unreleased {
    let digest = digest(&Vec::from_iter(changes.iter().map(|(id, _, slot)| (id.to_string(), slot))));
    match known {
        Some(known) if known.digest == digest => known,
        known => Unreleased { digest, since: known.map_or(now, |known| known.since), edited_at: now },
    }
}

fn release(history: &mut History, changes: Vec<Change>, now: Time) {
    let number = history.newest() + 1;
    history.releases.insert(number, now);
    for (id, sighting, slot) in changes {
        let timeline = timeline_of(history, id, sighting);
        if *timeline.newest() == Slot::Free {
            timeline.close(&Slot::Absent);
        }
        timeline.push(Entry { since: number, slot, time: now });
    }
}

fn prune(facts: &Facts, history: &mut Cow<History>) {
    let limit = facts.rollout.policy.spec.history_limit.unwrap_or(DEFAULT_HISTORY_LIMIT);
    let recent = history.releases.keys().rev().take(usize::try_from(limit).unwrap_or(1).max(1));
    let in_use = facts.rollout.live.iter().filter(|release| history.releases.contains_key(release));
    let kept = BTreeSet::from_iter(recent.chain(in_use).copied());
    if kept.len() < history.releases.len() || matches!(history, Cow::Owned(_)) {
        history.to_mut().keep(&kept);
    }
}
