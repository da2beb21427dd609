//! The next step that brings one object on a member to its manifest.

pub mod drift;
pub mod dropped;
pub mod ownership;
pub mod removal;
pub mod retain;

use flotilla_api::work::{ManifestStatus, Work};
use flotilla_object::{ObjectExt, digest};
use serde_json::Value;

use self::drift::ignored;
use crate::interpret::{self, InterpretError, Interpreter};

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The member has what the manifest calls for.
    Keep,
    Create,
    /// The manifest has changed, or the object is being taken over.
    Update(Value),
    /// The manifest is as it was applied, and the object has changed on the member.
    Repair(Value),
    /// It ran to its end and was tidied away. It is not run again.
    Finished,
    Blocked(String),
}

/// What a report records of a manifest. `retention` stands for the user's own rule of what is retained, if there is
/// one, so that a new rule is applied to the copies that exist.
pub fn applied_digest(manifest: &Value, retention: Option<String>) -> String {
    retention.map_or_else(|| digest(manifest), |retention| digest(&(manifest, retention)))
}

/// As [`applied_digest`], for a manifest of this Work, whose requests to sync count as changes.
pub fn wanted_digest(work: &Work, manifest: &Value, retention: Option<String>) -> String {
    match (applied_digest(manifest, retention), work.spec.flotilla.sync.as_str()) {
        (applied, "") => applied,
        both => digest(&both),
    }
}

/// What a report records of the object that the member has made of a manifest.
pub fn accepted_digest(manifest: &Value, observed: &Value, ignored: &[String]) -> String {
    retain::fingerprint(manifest, &ignored::strip(observed, ignored))
}

/// The object to PUT over `observed`, which keeps its `ignored` fields; `None` if there is nothing to change.
pub fn update(
    interpreter: &dyn Interpreter,
    manifest: &Value,
    observed: &Value,
    ignored: &[String],
) -> Result<Option<Value>, InterpretError> {
    retain::merge(interpreter, &ignored::keep(manifest, observed, ignored), observed)
}

/// `wanted` is the manifest's [`wanted_digest`], and `last` the report on what was last applied.
pub fn step(
    interpreter: &dyn Interpreter,
    manifest: &Value,
    wanted: &str,
    observed: Option<&Value>,
    last: Option<&ManifestStatus>,
    ignored: &[String],
) -> Result<Step, InterpretError> {
    let finished = last.and_then(|last| last.status.as_ref());
    let finished = finished.is_some_and(|status| interpret::is_finished(manifest.group(), manifest.kind(), status));
    let observed = match observed {
        None if finished => return Ok(Step::Finished),
        None => return Ok(Step::Create),
        Some(observed) => observed,
    };
    if let Some(why) = ownership::conflict(manifest, observed) {
        return Ok(Step::Blocked(why));
    }
    if observed.is_terminating() {
        let why = "it is being deleted on the member, and is created again when it has gone";
        return Ok(if finished { Step::Finished } else { Step::Blocked(why.into()) });
    }
    // Defaults and admission make the stored object differ from the manifest for good. Having recorded what the
    // member made of this manifest, we need no write to learn that a write would change nothing.
    let unchanged = last.filter(|last| last.applied_digest == wanted);
    if unchanged.is_some_and(|last| last.accepted_digest == accepted_digest(manifest, observed, ignored)) {
        return Ok(Step::Keep);
    }
    Ok(match update(interpreter, manifest, observed, ignored)? {
        None => Step::Keep,
        Some(merged) if unchanged.is_some() => Step::Repair(merged),
        Some(merged) => Step::Update(merged),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interpret::Builtin;
    use serde_json::json;

    fn object(kind: &str, managed: bool, spec: Value) -> Value {
        let labels = if managed {
            json!({"karmada.io/managed": "true", "work.karmada.io/permanent-id": "w"})
        } else {
            json!({})
        };
        json!({"apiVersion": "batch/v1", "kind": kind, "metadata": {"name": "a", "labels": labels}, "spec": spec})
    }

    #[test]
    fn what_the_member_added_on_accepting_is_not_drift_but_later_edits_are() {
        let (manifest, edited) = (object("Thing", true, json!({"a": 1})), object("Thing", true, json!({"a": 2})));
        let accepted = object("Thing", true, json!({"a": 1, "defaulted": true}));
        let last = ManifestStatus {
            applied_digest: digest(&manifest),
            accepted_digest: retain::fingerprint(&manifest, &accepted),
            ..Default::default()
        };
        let step =
            |manifest, observed| step(&Builtin, manifest, &digest(manifest), observed, Some(&last), &[]).unwrap();
        assert_eq!(step(&manifest, Some(&accepted)), Step::Keep);
        assert!(matches!(step(&manifest, Some(&edited)), Step::Repair(put) if put["spec"] == manifest["spec"]));
        assert!(matches!(step(&edited, Some(&accepted)), Step::Update(put) if put["spec"] == edited["spec"]));
        assert_eq!(step(&manifest, None), Step::Create);
        let theirs = object("Thing", false, json!({"a": 1}));
        assert!(matches!(step(&manifest, Some(&theirs)), Step::Blocked(why) if why.contains("Overwrite")));
    }

    #[test]
    fn only_a_finished_job_stays_deleted() {
        for (kind, ended, expected) in
            [("Job", "True", Step::Finished), ("Job", "False", Step::Create), ("Thing", "True", Step::Create)]
        {
            let status = Some(json!({"conditions": [{"type": "Complete", "status": ended}]}));
            let last = ManifestStatus { status, ..Default::default() };
            assert_eq!(step(&Builtin, &object(kind, true, json!({})), "", None, Some(&last), &[]).unwrap(), expected);
        }
    }
}
