//! Objects that finalizers keep from going.

use std::collections::BTreeMap;

use flotilla_api::keys::condition::REMOVABLE;
use flotilla_api::keys::finalizer;
use flotilla_api::names;
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::facts::{condition, time_at};
use super::{Facts, Notes, Severity, some_of};

/// An ordinary deletion is over by then, unless it is a large one.
const SLOW_SECONDS: i64 = 10;
const STUCK_SECONDS: i64 = 60;

pub(super) fn judge(facts: &Facts, notes: &mut Notes) {
    // One member that is away holds up all its Works, and that is one fault.
    let mut groups = BTreeMap::<_, Vec<(i64, &Value)>>::new();
    for object in &facts.terminating {
        let waited =
            time_at(object, &["metadata", "deletionTimestamp"]).map_or(0, |since| facts.now.seconds_since(since));
        let held = ["metadata", "spec"].into_iter().flat_map(|part| object.list_at(&[part, "finalizers"]));
        let held: Vec<_> = held.filter_map(Value::as_str).collect();
        if waited >= SLOW_SECONDS && !held.is_empty() {
            let remedy = remedy(object, &held, facts);
            groups.entry((object.kind(), held, remedy)).or_default().push((waited, object));
        }
    }
    for ((kind, held, remedy), objects) in groups {
        let longest = objects.iter().map(|(waited, _)| *waited).max().unwrap_or_default();
        let name =
            |object: &Value| format!("{}/{}", object.namespace(), object.name()).trim_start_matches('/').to_owned();
        let names: Vec<_> = objects.iter().map(|(_, object)| name(object)).collect();
        let severity = if longest >= STUCK_SECONDS { Severity::Fault } else { Severity::Warning };
        let problem = format!(
            "the deletion of {kind} {} has waited {longest} s for the finalizer {}",
            some_of(&names),
            held.join(", ")
        );
        notes.add(severity, problem, remedy);
    }
}

fn remedy(object: &Value, held: &[&str], facts: &Facts) -> String {
    let is_dead = |it: &&Value| condition(it, "Available")["status"] == "False";
    let dead = facts.api_services.iter().flatten().find(is_dead).map(Value::name);
    let by_hand =
        "taking the finalizer off with `kubectl edit` ends the wait, but leaves behind what it was to clean up";
    let member = names::cluster_of(object.namespace()).filter(|_| held.contains(&finalizer::WORK));
    let obstacles = object.list_at(&["status", "conditions"]).iter().filter(|found| found["status"] == "True");
    let obstacles: Vec<_> = obstacles.map(|found| found.str_at(&["message"])).collect();
    match (object.kind(), member, condition(object, REMOVABLE)["message"].as_str()) {
        ("Namespace", ..) if let Some(name) = dead => format!("make the APIService {name} available, or delete it"),
        ("Namespace", ..) if !obstacles.is_empty() => format!("clear what holds it up: {}", obstacles.join("; ")),
        ("Namespace", ..) if held == ["kubernetes"] => "start the control plane's kube-controller-manager".into(),
        (_, Some(member), _) => {
            format!("make the member {member} reachable, and see what holds the object there; {by_hand}")
        }
        (_, _, Some(obstacle)) => format!("clear what holds it up: {obstacle}"),
        _ => format!("start the controller that owns that finalizer, or read in its log what it waits for; {by_hand}"),
    }
}
