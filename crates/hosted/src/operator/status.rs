//! What a reconcile makes of a Karmada's status, and which events that is worth. Pure.

use flotilla_api::keys::condition::READY;
use flotilla_api::operator::reason::{COMPLETED, FAILED, PROGRESSING};
use flotilla_api::operator::{
    ApiServerService, Karmada, KarmadaStatus, SUSPENDED, SecretReference, StageState, StageStatus,
};
use flotilla_object::{Condition, Conditions, Time};
use flotilla_runtime::Event;

use super::{Options, convert};
use crate::{Report, State};

pub(super) enum Outcome {
    Suspended,
    /// The spec is refused, or the reconcile could not be made.
    Failed(String),
    Stepped(Box<Report>),
    /// What the removal waits for.
    Removing(String),
}

/// What a reconcile did not find out stays as it was: a control plane runs on under a spec that is refused.
pub(super) fn next(karmada: &Karmada, outcome: &Outcome, options: &Options, now: Time) -> KarmadaStatus {
    let (mut status, generation) = (karmada.status.clone(), karmada.metadata.generation);
    status.observed_generation = generation;
    let (reason, message) = match outcome {
        Outcome::Suspended => {
            let message = "spec.suspend is true: nothing is changed or repaired, and no certificate is renewed";
            status.conditions.set(Condition::new(SUSPENDED, true, SUSPENDED, message).at_generation(generation), now);
            return status;
        }
        Outcome::Failed(why) => (FAILED, why.replace('\n', "; ")),
        Outcome::Removing(what) => (PROGRESSING, format!("being removed: waiting for {what}")),
        Outcome::Stepped(report) => {
            take_report(&mut status, report, &karmada.metadata.namespace);
            match report.current() {
                None => (COMPLETED, format!("the control plane is ready at {}", report.server)),
                Some((stage, state @ State::Stalled(_))) => (FAILED, format!("{stage}: {}", describe(state).1)),
                Some((stage, state)) => (PROGRESSING, format!("{stage}: {}", describe(state).1)),
            }
        }
    };
    status.image.clone_from(&options.image);
    status.superseded = convert::convert(karmada, options).superseded;
    status.conditions.unset(SUSPENDED);
    status.conditions.set(Condition::new(READY, reason == COMPLETED, reason, message).at_generation(generation), now);
    status
}

fn take_report(status: &mut KarmadaStatus, report: &Report, namespace: &str) {
    let stages = report.stages.iter().map(|(stage, state)| (stage.to_string(), describe(state)));
    status.stages = stages.map(|(name, (state, message))| StageStatus { name, state, message }).collect();
    status.certificates_expire_at = report.expiry.or(status.certificates_expire_at);
    status.warnings.clone_from(&report.warnings);
    status.last_backup_at = report.last_backup.or(status.last_backup_at);
    if report.is_ready() {
        status.secret_ref = Some(SecretReference { namespace: namespace.into(), name: report.admin_secret.clone() });
        status.api_server_service = Some(ApiServerService { name: report.api_service.clone() });
        status.karmada_version.clone_from(&report.flotilla_version);
        status.kubernetes_version.clone_from(&report.kubernetes_version);
    }
}

fn describe(state: &State) -> (StageState, String) {
    match state {
        State::Pending => (StageState::Pending, String::new()),
        State::Waiting(text) => (StageState::Progressing, text.clone()),
        State::Stalled(stall) => (StageState::Stalled, stall.to_string()),
        State::Ready(text) => (StageState::Ready, text.clone()),
    }
}

/// The events of going from the Karmada's present status to `next`.
pub(super) fn events(karmada: &Karmada, next: &KarmadaStatus, outcome: &Outcome) -> Vec<Event> {
    let (last, mut events) = (&karmada.status, Vec::new());
    match (last.conditions.is_true(SUSPENDED), next.conditions.is_true(SUSPENDED)) {
        (false, true) => events.push(Event::normal(SUSPENDED, "the control plane is left alone")),
        (true, false) => events.push(Event::normal("Resumed", "the control plane is looked after again")),
        _ => {}
    }
    if next.superseded != last.superseded && !next.superseded.is_empty() {
        let fields: Vec<_> = next.superseded.iter().map(|superseded| superseded.field.as_str()).collect();
        events.push(Event::normal("Superseded", format!("these have no effect: {}", fields.join(", "))));
    }
    let news = next.warnings.iter().filter(|warning| !last.warnings.contains(warning));
    events.extend(news.map(|warning| Event::warning("AtRisk", warning)));
    if let Outcome::Stepped(report) = outcome
        && !report.changes.is_empty()
    {
        events.push(Event::normal("Applied", report.changes.join(", ")));
    }
    let (before, Some(ready)) = (last.conditions.of_type(READY), next.conditions.of_type(READY)) else { return events };
    let is_new = before.is_none_or(|before| before.reason != ready.reason);
    // A stall's last log lines change with every crash, and its first line does not.
    let has_other_cause = before.is_none_or(|before| before.message.lines().next() != ready.message.lines().next());
    let stage = |status: &KarmadaStatus| status.stages.iter().position(|stage| stage.state != StageState::Ready);
    match ready.reason.as_str() {
        FAILED if is_new || has_other_cause => events.push(Event::warning(FAILED, &ready.message)),
        PROGRESSING if is_new || stage(last) != stage(next) => events.push(Event::normal(PROGRESSING, &ready.message)),
        COMPLETED if is_new => events.push(Event::normal(COMPLETED, &ready.message)),
        _ => {}
    }
    events
}

#[cfg(test)]
mod tests;
