//! Generations: whether the members' reports are about the template as it now is.

use flotilla_api::{binding::AggregatedStatusItem, keys::annotation};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::reports::{Reports, count, pick, put, status_of, unless_empty};

pub(super) const OBSERVED: &str = "observedGeneration";
pub(super) const TEMPLATE_GENERATION: &str = "resourceTemplateGeneration";
/// Only the member's own spec tells whether its counters are final, so the answer travels with them.
pub(super) const ROLLED_OUT: &str = "rolledOut";

/// Whether an object's controller has acted on its present spec.
pub(super) fn is_observed(object: &Value) -> bool {
    count(status_of(object), OBSERVED) >= object.generation()
}

pub(super) fn wanted_replicas(object: &Value) -> i64 {
    object.int_at(&["spec", "replicas"]).unwrap_or(1)
}

/// A report of the named status fields, with the generations that they are about.
pub(super) fn reflect(observed: &Value, fields: &[&str], rolled_out: bool) -> Option<Value> {
    let status = status_of(observed);
    let mut report = pick(status, fields);
    put(&mut report, OBSERVED, count(status, OBSERVED));
    let mut report = unless_empty(report)?;
    stamp(&mut report, observed, rolled_out);
    Some(report)
}

/// Adds to a report the generations of the copy, and of the template that it was made from.
pub(super) fn stamp(report: &mut Value, observed: &Value, rolled_out: bool) {
    let rendered_from = observed.annotation(annotation::TEMPLATE_GENERATION).and_then(|text| text.parse::<i64>().ok());
    put(report, "generation", observed.generation());
    put(report, TEMPLATE_GENERATION, rendered_from);
    put(report, ROLLED_OUT, rolled_out);
}

/// A target's report, if it holds what it was last sent and has acted on the template's present generation.
pub(super) fn current<'a>(item: &'a AggregatedStatusItem, template: &Value) -> Option<&'a Value> {
    item.status.as_ref().filter(|status| {
        item.applied
            && count(status, OBSERVED) >= count(status, "generation")
            && count(status, TEMPLATE_GENERATION) >= template.generation()
    })
}

fn is_rolled_out(item: &AggregatedStatusItem, template: &Value) -> bool {
    current(item, template).is_some_and(|status| status.at(&[ROLLED_OUT]) == Some(&Value::Bool(true)))
}

/// The report of the copy that is furthest from being rolled out. Finished copies can differ in size by an override
/// or an autoscaler, and of those it is the one nearest to the template.
pub(super) fn worst<'a>(template: &Value, items: &'a [AggregatedStatusItem]) -> Option<&'a Value> {
    let rank = |item: &'a AggregatedStatusItem| {
        let status = item.status.as_ref()?;
        let [all, updated, ready, available] =
            ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"].map(|field| count(status, field));
        let rank = match is_rolled_out(item, template) {
            true => [1, all.saturating_sub(wanted_replicas(template)).saturating_abs(), 0, 0, 0],
            false => [0, available, ready, updated, -all],
        };
        Some((rank, status))
    };
    items.iter().filter_map(rank).min_by_key(|(rank, _)| *rank).map(|(_, status)| status)
}

/// The targets that have yet to finish rolling out the present generation.
pub(super) fn unfinished<'a>(reports: &Reports<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let template = reports.template;
    reports.items.iter().filter(move |item| !is_rolled_out(item, template)).map(|item| item.cluster_name.as_str())
}

pub(super) fn is_finished(reports: &Reports) -> bool {
    !reports.items.is_empty() && unfinished(reports).next().is_none()
}

/// Advances `observedGeneration` once every target has reported on the present generation.
pub(super) fn observe(reports: &Reports, status: &mut Value) {
    if !reports.items.is_empty() && reports.items.iter().all(|item| current(item, reports.template).is_some()) {
        put(status, OBSERVED, reports.template.generation());
    }
}

/// Like [`observe`], but never lets the sums pass for a finished rollout while a member is still at it.
///
/// `kubectl rollout status` compares the counters with `spec.replicas`, which some members reach alone if
/// overrides or autoscalers give them more. The counters must stay true, so the generation is what is held back. `passes` is that comparison.
pub(super) fn observe_rollout(
    reports: &Reports,
    status: &mut Value,
    passes: fn(template: &Value, status: &Value) -> bool,
) {
    observe(reports, status);
    let (template, generation) = (reports.template, reports.template.generation());
    let reads_finished = |status: &Value| count(status, OBSERVED) >= generation && passes(template, status);
    // A rollout that did finish stays finished through a later outage.
    if reads_finished(status) && !is_finished(reports) && !reads_finished(status_of(template)) {
        put(status, OBSERVED, generation.saturating_sub(1).max(0));
    }
}

/// Sums the pods that are ready and available. The API server wants available <= ready <= replicas.
pub(super) fn sum_ready(reports: &Reports, status: &mut Value) {
    let ready = reports.sum("readyReplicas").min(reports.sum("replicas"));
    put(status, "readyReplicas", ready);
    put(status, "availableReplicas", reports.sum("availableReplicas").min(ready));
}

/// Sums a counter of some of the replicas.
pub(super) fn sum_part(reports: &Reports, status: &mut Value, field: &str) {
    put(status, field, reports.sum(field).min(reports.sum("replicas")));
}
