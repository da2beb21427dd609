//! What a template's status says while a staged rollout keeps it from some clusters.

use flotilla_api::binding::AggregatedStatusItem;
use flotilla_object::{ObjectExt, Time};
use serde_json::Value;

use super::{
    Kind,
    conditions::{self, Stamp, Verdict},
    reports::{put, status_of},
    rollout::{OBSERVED, ROLLED_OUT, TEMPLATE_GENERATION},
};

/// Has a report say that its copy is not of the template as it now is. Generations alone would not, when only an override
/// or a label has changed.
pub fn outdate(item: &mut AggregatedStatusItem, template: &Value) {
    item.applied = false;
    let Some(status) = &mut item.status else { return };
    for field in ["updatedReplicas", "updatedNumberScheduled", ROLLED_OUT] {
        status.remove_at(&[field]);
    }
    if let Some(generation) = status.int_at(&[TEMPLATE_GENERATION]) {
        status.set_at(&[TEMPLATE_GENERATION], generation.min(template.generation().saturating_sub(1)));
    }
    if status.at(&["currentRevision"]).is_some() {
        status.set_at(&["updateRevision"], "unreleased");
    }
}

/// Has a summed status say why the rollout has stopped, or takes that back.
///
/// Tools read a failure only from a status of the present generation, and kubectl only under the deadline's reason.
pub fn stop(template: &Value, status: &mut Value, why: Option<&str>, now: Time) {
    let (kind, state, reason, stamp) = match Kind::of(template) {
        Some(Kind::Deployment) if why.is_some() => {
            ("Progressing", "False", "ProgressDeadlineExceeded", Stamp::Changed("lastUpdateTime"))
        }
        Some(Kind::StatefulSet | Kind::DaemonSet) => ("Stalled", "True", "RolloutStopped", Stamp::None),
        _ => return,
    };
    let Some(why) = why else { return conditions::remove(status, kind) };
    // Summing up has just set it otherwise, and its times must move only when it changes from what is stored.
    let stored = conditions::find(status_of(template), kind);
    let summed = status.at_mut(&["conditions"]).and_then(Value::as_array_mut).into_iter().flatten();
    summed.filter(|it| it["type"] == kind).zip(stored).for_each(|(summed, stored)| *summed = stored.clone());
    conditions::set(status, kind, Some(Verdict::new(state, reason, why)), stamp, now);
    put(status, OBSERVED, template.generation());
}
