//! The members' reports on one template, and the fields that they are made of.
//!
//! A status must read back from the API server exactly as it was written, or it would be written for ever.
//! So a zero or an empty list is left out wherever Kubernetes leaves it out.

use flotilla_api::binding::AggregatedStatusItem;
use flotilla_object::{ObjectExt, Time};
use serde_json::{Map, Value};

pub(super) struct Reports<'a> {
    pub template: &'a Value,
    /// One for every target.
    pub items: &'a [AggregatedStatusItem],
    /// The one report whose counts stand for all, if they are not to be summed.
    pub worst: Option<&'a Value>,
    pub now: Time,
}

impl<'a> Reports<'a> {
    /// The clusters that have reported, and what they said.
    pub fn by_cluster(&self) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
        self.items.iter().filter_map(|item| Some((item.cluster_name.as_str(), item.status.as_ref()?)))
    }

    pub fn statuses(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.by_cluster().map(|(_, status)| status)
    }

    /// The reports whose counters go into the template's.
    pub fn counted(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let worst = self.worst;
        self.statuses().filter(move |status| worst.is_none_or(|worst| std::ptr::eq(worst, *status)))
    }

    pub fn is_silent(&self) -> bool {
        self.statuses().next().is_none()
    }

    /// Whether there is a target, and every target has reported a status that passes. Silence never passes.
    pub fn all(&self, test: impl Fn(&Value) -> bool) -> bool {
        !self.items.is_empty() && self.items.iter().all(|item| item.status.as_ref().is_some_and(&test))
    }

    /// The targets that have no passing report, for a message.
    pub fn failing(&self, test: impl Fn(&Value) -> bool) -> String {
        let failing = self.items.iter().filter(|item| !item.status.as_ref().is_some_and(&test));
        name_some(failing.map(|item| item.cluster_name.as_str()))
    }

    /// The sum of a counter, within the 32 bits that status counters have.
    pub fn sum(&self, field: &str) -> i64 {
        self.counted().fold(0_i64, |sum, status| sum.saturating_add(count(status, field))).min(i32::MAX.into())
    }

    pub fn times(&self, field: &'a str) -> impl Iterator<Item = Time> + use<'a> {
        self.statuses().filter_map(move |status| time(status, field))
    }
}

/// Lists the first few names, so that a message stays short in a large fleet.
pub fn name_some<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let shown = names.by_ref().take(5).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub(super) fn status_of(object: &Value) -> &Value {
    object.at(&["status"]).unwrap_or(&Value::Null)
}

pub(super) fn count(status: &Value, field: &str) -> i64 {
    status.int_at(&[field]).unwrap_or_default().max(0)
}

pub(super) fn time(status: &Value, field: &str) -> Option<Time> {
    status.str_at(&[field]).parse().ok()
}

/// Whether a value is one that Go's `omitempty` leaves out.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(list) => list.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}

/// Sets a field, or removes it if the value is empty.
pub(super) fn put(status: &mut Value, field: &str, value: impl Into<Value>) {
    let value = value.into();
    if is_empty(&value) {
        status.remove_at(&[field]);
    } else {
        status.set_at(&[field], value);
    }
}

pub(super) fn put_time(status: &mut Value, field: &str, time: Option<Time>) {
    put(status, field, time.map(|time| time.to_string()));
}

/// An object of those of the named fields that aren't empty.
pub(super) fn pick(source: &Value, fields: &[&str]) -> Value {
    let found = fields.iter().filter_map(|field| Some((*field, source.get(field)?)));
    let kept = found.filter(|(_, value)| !is_empty(value)).map(|(field, value)| (field.to_owned(), value.clone()));
    Value::Object(kept.collect::<Map<_, _>>())
}

/// `None` for an empty report, which would cost writes and tell nothing.
pub(super) fn unless_empty(report: Value) -> Option<Value> {
    (!is_empty(&report)).then_some(report)
}
