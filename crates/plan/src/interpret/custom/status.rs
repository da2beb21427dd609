//! How a described kind reports: counters, conditions that must hold everywhere, and a phase.
//!
//! A report has the shape of the status that it is taken from, so one test reads both. A field is written to the
//! template only if a member has it or the CRD requires it, since an older CRD would prune it at every write.

use std::collections::BTreeSet;

use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::phases::Phases;
use super::{SUSPEND, is_set};
use crate::interpret::conditions::{self, Stamp, Verdict};
use crate::interpret::reports::{Reports, name_some, pick, put, status_of, unless_empty};
use crate::interpret::{ready, rollout};

/// Paths are dotted.
pub(in crate::interpret) struct Status {
    /// Counters to add up. A `*` stands for every key of a map.
    pub(super) sums: &'static [&'static str],
    /// Fields that the template has while all its copies agree on them.
    pub(super) agreed: &'static [&'static str],
    /// Fields that are reported to the binding, and no further unless `finish` takes them there.
    pub(super) reported: &'static [&'static str],
    /// Conditions that are true of the template when they are of every copy.
    pub(super) unanimous: &'static [&'static str],
    pub(super) phases: Option<Phases>,
    /// Whether the controller keeps `observedGeneration` up to date.
    pub(super) observes: bool,
    /// What health takes, beyond a good phase and an observed generation.
    pub(super) settled: fn(object: &Value, status: &Value) -> bool,
    /// An ending that no phase shows.
    pub(super) ended: fn(status: &Value) -> bool,
    /// The fields that the CRD requires, with their empty values.
    pub(super) required: fn() -> Value,
    /// The rest of the aggregate.
    pub(super) finish: fn(&Reports, status: &mut Value),
}

pub(super) const PLAIN: Status = Status {
    sums: &[],
    agreed: &[],
    reported: &[],
    unanimous: &[],
    phases: None,
    observes: false,
    settled: |_, _| true,
    ended: |_| false,
    required: || json!({}),
    finish: |_, _| {},
};

/// Members' messages can be whole stack traces, and a binding holds one for each cluster.
const MAX_MESSAGE: usize = 512;

impl Status {
    pub fn healthy(&self, observed: &Value) -> bool {
        let status = status_of(observed);
        // A suspended object's controller does not look at it.
        let is_current = !self.observes
            || is_set(observed, SUSPEND)
            || ready::acted_on(status).unwrap_or_default() >= observed.generation();
        super::flux::is_static(observed)
            || is_current
                && self.phases.as_ref().is_none_or(|phases| phases.is_good(status))
                && (self.settled)(observed, status)
    }

    /// Whether it has a phase in which it is done.
    pub fn can_finish(&self) -> bool {
        self.phases.iter().flat_map(|phases| phases.order).any(|(_, mood)| matches!(mood, super::phases::Mood::Done))
    }

    pub fn is_finished(&self, status: &Value) -> bool {
        self.phases.as_ref().is_some_and(|phases| phases.is_final(status)) || (self.ended)(status)
    }

    pub fn reflect(&self, observed: &Value) -> Option<Value> {
        let (status, mut report) = (status_of(observed), json!({}));
        for pattern in self.sums.iter().chain(self.agreed).chain(self.reported) {
            for path in paths(status, pattern) {
                if let Some(value) = status.at(&path).filter(|value| **value != 0 && **value != "") {
                    report.set_at(&path, value.clone());
                }
            }
        }
        let kept = self.unanimous.iter().filter_map(|kind| {
            let denied = conditions::reflect_when(status, kind, "False").map(brief);
            denied.or_else(|| conditions::reflect(status, kind))
        });
        put(&mut report, "conditions", Value::from_iter(kept));
        if let Some(phases) = &self.phases {
            phases.reflect(status, &mut report);
        }
        let acted_on = ready::acted_on(status).filter(|_| self.observes).unwrap_or_default().max(0);
        put(&mut report, rollout::OBSERVED, acted_on);
        let mut report = unless_empty(report)?;
        if self.observes {
            rollout::stamp(&mut report, observed, self.healthy(observed));
        } else if !self.unanimous.is_empty() {
            // The most that can be known is that the copy is the present one.
            put(&mut report, rollout::OBSERVED, observed.generation());
            rollout::stamp(&mut report, observed, false);
        }
        Some(report)
    }

    pub fn aggregate(&self, reports: &Reports, status: &mut Value) {
        // Flux's CRDs give every new object an `observedGeneration` of -1.
        let is_new = status.as_object().is_none_or(|fields| fields.values().all(|value| *value == -1));
        // Only word from every cluster takes an ending back, as when a run is retried there.
        if is_new && reports.is_silent() || self.is_finished(status) && !reports.all(|_| true) {
            return;
        }
        self.sums.iter().for_each(|pattern| sum(reports, status, pattern));
        self.agreed.iter().for_each(|path| agree(reports, status, path));
        self.unanimous.iter().for_each(|kind| poll(reports, status, kind));
        if let Some(phases) = &self.phases {
            phases.aggregate(reports, status);
        }
        (self.finish)(reports, status);
        for (field, empty) in (self.required)().as_object().into_iter().flatten() {
            if status.at(&[field]).is_none() {
                status.set_at(&[field], empty.clone());
            }
        }
        // Where a condition or a phase speaks for all clusters, the sums cannot mislead.
        if self.observes && self.unanimous.is_empty() && self.phases.is_none() {
            rollout::observe_rollout(reports, status, self.settled);
        } else if self.observes {
            rollout::observe(reports, status);
        }
    }
}

pub(super) fn steps(path: &str) -> Vec<&str> {
    path.split('.').collect()
}

/// The paths of the values in `root` that a pattern matches.
fn paths<'a>(root: &'a Value, pattern: &'a str) -> Vec<Vec<&'a str>> {
    pattern.split('.').fold(vec![Vec::new()], |found, step| {
        let below = |path: Vec<&'a str>| {
            let keys = root.at(&path).and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
            keys.filter(move |key| step == "*" || *key == step).map(move |key| [&path[..], &[key.as_str()]].concat())
        };
        found.into_iter().flat_map(below).collect()
    })
}

/// Sets the value at a path, or removes it with the maps that held nothing else.
pub(super) fn place(status: &mut Value, path: &[&str], value: Option<Value>) {
    match (value, path.split_last()) {
        (Some(value), _) => status.set_at(path, value),
        (None, Some((_, parents))) if status.remove_at(path).is_some() => {
            if status.at(parents).and_then(Value::as_object).is_some_and(|map| map.is_empty()) {
                place(status, parents, None);
            }
        }
        (None, _) => {}
    }
}

pub(super) fn shorten(message: &str) -> String {
    message.chars().take(MAX_MESSAGE).collect()
}

/// A condition's state and cause, without the times that move by themselves.
pub(super) fn brief(condition: Value) -> Value {
    let mut brief = pick(&condition, &["type", "status", "reason"]);
    put(&mut brief, "message", shorten(condition.str_at(&["message"])));
    brief
}

fn sum(reports: &Reports, status: &mut Value, pattern: &str) {
    let stored = status.clone();
    let reported = reports.statuses().flat_map(|report| paths(report, pattern));
    for path in reported.chain(paths(&stored, pattern)).collect::<BTreeSet<_>>() {
        let counts = reports.counted().filter_map(|report| report.int_at(&path));
        let total = counts.fold(0_i64, |total, count| total.saturating_add(count.max(0)));
        status.set_at(&path, total.min(i32::MAX.into()));
    }
}

fn agree(reports: &Reports, status: &mut Value, path: &str) {
    let path = steps(path);
    let first = reports.statuses().next().and_then(|report| report.at(&path));
    place(status, &path, first.filter(|_| reports.all(|report| report.at(&path) == first)).cloned());
}

/// Only what a copy says of the template's present generation counts, for or against.
fn poll(reports: &Reports, status: &mut Value, kind: &str) {
    if reports.statuses().chain([&*status]).all(|status| conditions::find(status, kind).is_none()) {
        return;
    }
    let current = |item| rollout::current(item, reports.template);
    let waiting = reports.items.iter().filter(|item| !current(item).is_some_and(|it| conditions::is_true(it, kind)));
    let waiting = name_some(waiting.map(|item| item.cluster_name.as_str()));
    let heard = reports.items.iter().filter_map(|item| Some((item.cluster_name.as_str(), current(item)?)));
    let verdict = match Verdict::relay(heard, kind, "False") {
        Some(denied) if denied.reason.is_empty() => Verdict { reason: "Failed".into(), ..denied },
        Some(denied) => denied,
        None if reports.items.is_empty() => Verdict::new("False", "NotPlaced", "Not placed on any cluster"),
        None if waiting.is_empty() => Verdict::new("True", "Succeeded", "In every cluster"),
        None => Verdict::new("Unknown", "Progressing", format!("Waiting for {waiting}")),
    };
    conditions::set(status, kind, Some(verdict), Stamp::None, reports.now);
    let listed = status.at_mut(&["conditions"]).and_then(Value::as_array_mut).into_iter().flatten();
    for condition in listed.filter(|condition| condition.str_at(&["type"]) == kind) {
        put(condition, rollout::OBSERVED, reports.template.generation());
    }
}
