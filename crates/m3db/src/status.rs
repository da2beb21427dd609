//! A decision as the cluster's status, and as events.

use flotilla_object::Time;
use flotilla_runtime::Event;

use crate::call::Call;
use crate::resource::{Condition, NAMESPACES_MATCH, PODS_BOOTSTRAPPING, READY, Status, UP_TO_DATE, WRITABLE};
use crate::steps::{self, Decision, Observed, State, Step, reason};

/// Messages quote other servers' errors, and a spec may have any number of faults.
const MESSAGE_LIMIT: usize = 4096;
/// The conditions that are warnings while they are false, with the reason of their events.
const WARNINGS: [(&str, &str); 3] =
    [(UP_TO_DATE, "UpdatePending"), (NAMESPACES_MATCH, "NamespacesDiffer"), (WRITABLE, "NoUnaggregatedNamespace")];

/// It equals the stored status unless there is news, whatever the time.
pub fn next(observed: &Observed, decision: &Decision, now: Time) -> Status {
    let mut status = observed.cluster.status.clone();
    let ready = Condition::new(READY, decision.state == State::Green, decision.reason, &decision.message);
    for condition in [ready].into_iter().chain(steps::remarks(observed)).chain(bootstrapping(observed, decision)) {
        set(&mut status, condition, now);
    }
    let warnings = WARNINGS.iter().filter_map(|(type_, _)| warning(&status, type_));
    status.message = bounded([decision.message.as_str()].into_iter().chain(warnings).collect::<Vec<_>>().join("; "));
    status.state = decision.state.name().into();
    status.observed_generation = observed.cluster.metadata.generation;
    status
}

/// True from before an instance joins until the cluster has nothing left to move.
fn bootstrapping(observed: &Observed, decision: &Decision) -> Option<Condition> {
    let placement = observed.m3.as_ref()?.as_ref().ok()?.placement.as_ref()?;
    let is_over = placement.instances.iter().all(|instance| instance.is_available())
        && !matches!(decision.reason, reason::WAITING_FOR_PODS | reason::STEP_FAILED);
    let (holds, reason, message) = match &decision.step {
        Some(Step::Call(Call::Add(_))) => (true, "PodAdded", decision.message.as_str()),
        Some(Step::Call(Call::Replace(_))) => (true, "PodReplaced", decision.message.as_str()),
        None if is_over => (false, "BootstrapComplete", ""),
        _ => return None,
    };
    Some(Condition::new(PODS_BOOTSTRAPPING, holds, reason, message))
}

fn set(status: &mut Status, mut condition: Condition, now: Time) {
    condition.message = bounded(condition.message);
    (condition.last_update_time, condition.last_transition_time) = (now.to_string(), now.to_string());
    match status.conditions.iter_mut().find(|held| held.type_ == condition.type_) {
        None => status.conditions.push(condition),
        Some(held) if held.status != condition.status => *held = condition,
        Some(held) if (&held.reason, &held.message) == (&condition.reason, &condition.message) => {}
        Some(held) => *held = Condition { last_transition_time: held.last_transition_time.clone(), ..condition },
    }
}

fn bounded(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
    message
}

fn warning<'a>(status: &'a Status, type_: &str) -> Option<&'a str> {
    status.condition(type_).filter(|condition| !condition.holds()).map(|condition| condition.message.as_str())
}

/// For a change of status. An ordinary wait is none of them, and a step has an event of its own.
pub fn events(before: &Status, after: &Status, decision: &Decision) -> Vec<Event> {
    let mut events = Vec::new();
    let needs_user = [reason::STEP_FAILED, reason::OLD_VOLUME, reason::SCALE_DOWN_PREVENTED, reason::NO_NAMESPACE];
    if decision.state == State::Green && !before.holds(READY) {
        events.push(Event::normal("SuccessfulSync", &decision.message));
    } else if (decision.state == State::Red || needs_user.contains(&decision.reason))
        && warning(before, READY) != warning(after, READY)
    {
        events.push(Event::warning("FailedToSync", &decision.message));
    }
    for (type_, reason) in WARNINGS {
        let is_new = warning(before, type_).is_none() && decision.reason != reason::UPDATING;
        events.extend(warning(after, type_).filter(|_| is_new).map(|message| Event::warning(reason, message)));
    }
    events
}

/// For a step that has been taken, under m3db-operator's reason where that has one.
pub fn event_of_step(decision: &Decision) -> Event {
    let reason = if decision.reason == reason::REPLACING { "SuccessfulUpdate" } else { decision.reason };
    Event::normal(reason, &decision.message)
}
