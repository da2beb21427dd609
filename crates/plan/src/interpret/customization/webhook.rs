//! The ResourceInterpreterContext that an interpreter webhook is sent, and what its response means.

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::config::{ResourceInterpreterWebhook, RuleWithOperations};
use flotilla_object::nesting::depth;
use flotilla_object::{ObjectExt, split_api_version};
use json_patch::{Patch, PatchOperation};
use serde_json::{Value, json};

use super::{ANSWER_LIMIT, Answer, DEPTH_LIMIT, Operation, Question};

const ANY: &str = "*";

fn lists(list: &[String], item: &str) -> bool {
    list.iter().any(|listed| listed == ANY || listed == item)
}

/// The rules that name a kind; without a version, in any of its versions.
fn rules<'a>(
    hook: &'a ResourceInterpreterWebhook,
    (group, version, kind): (&'a str, Option<&'a str>, &'a str),
) -> impl Iterator<Item = &'a RuleWithOperations> {
    hook.rules.iter().filter(move |rule| {
        lists(&rule.api_groups, group)
            && lists(&rule.kinds, kind)
            && version.is_none_or(|version| lists(&rule.api_versions, version))
    })
}

fn kind_of(object: &Value) -> (&str, Option<&str>, &str) {
    let (group, version) = split_api_version(object.api_version());
    (group, Some(version), object.kind())
}

pub fn handles(hook: &ResourceInterpreterWebhook, operation: Operation, object: &Value) -> bool {
    rules(hook, kind_of(object)).any(|rule| lists(&rule.operations, operation.name()))
}

/// Whether it handles the operation for any version of a kind.
pub fn handles_kind(hook: &ResourceInterpreterWebhook, operation: Operation, group: &str, kind: &str) -> bool {
    rules(hook, (group, None, kind)).any(|rule| lists(&rule.operations, operation.name()))
}

pub fn request(question: &Question, uid: &str) -> Value {
    let (object, (group, version, kind)) = (question.object, kind_of(question.object));
    let mut request = json!({
        "uid": uid,
        "kind": {"group": group, "version": version, "kind": kind},
        "name": object.name(),
        "operation": question.operation.name(),
        "object": object,
        "replicas": question.replicas,
    });
    if !object.namespace().is_empty() {
        request["namespace"] = object.namespace().into();
    }
    if let Some(observed) = question.observed {
        request["observedObject"] = observed.clone();
    }
    if !question.items.is_empty() {
        request["aggregatedStatus"] = json!(question.items);
    }
    json!({"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterContext", "request": request})
}

pub fn answer(
    hook: &ResourceInterpreterWebhook,
    question: &Question,
    uid: &str,
    body: &[u8],
) -> Result<Answer, String> {
    let mut context: Value = serde_json::from_slice(body).map_err(|_| "its answer is not JSON")?;
    let mut response = context.remove_at(&["response"]).filter(Value::is_object).ok_or("its answer has no response")?;
    if response.str_at(&["uid"]) != uid {
        return Err("response.uid is not the request's".into());
    }
    if response["successful"] != true {
        // A webhook that is older than this operation refuses it, and its `*` never meant it.
        let is_named = |rule: &RuleWithOperations| rule.operations.iter().any(|it| it == question.operation.name());
        if question.operation == Operation::Components && !rules(hook, kind_of(question.object)).any(is_named) {
            return Ok(Answer::Components(Vec::new()));
        }
        let message = Some(response.str_at(&["status", "message"])).filter(|message| !message.is_empty());
        return Err(format!("it refused: {}", message.unwrap_or("no reason was given")));
    }
    let requirements = response.remove_at(&["replicaRequirements"]).unwrap_or_default();
    let mut required = |field: &str| {
        response.remove_at(&[field]).filter(|value| !value.is_null()).ok_or(format!("response.{field} is missing"))
    };
    let value = match question.operation {
        Operation::Replicas => required("replicas")?,
        Operation::Health => required("healthy")?,
        // Go's servers write an absent status as null.
        Operation::Status => response.get("rawStatus").cloned().ok_or("response.rawStatus is missing")?,
        Operation::Components => response["components"].take(),
        Operation::Dependencies => response["dependencies"].take(),
        Operation::Retain | Operation::Revise | Operation::Aggregate => patched(question.object, &response)?,
    };
    Answer::read(question, value, requirements)
}

fn patched(object: &Value, response: &Value) -> Result<Value, String> {
    let mut object = object.clone();
    let patch = match (response.str_at(&["patchType"]), response.at(&["patch"]).filter(|patch| *patch != "")) {
        ("" | "JSONPatch", None) => return Ok(object),
        ("JSONPatch", Some(patch)) => patch.as_str().and_then(|patch| BASE64_STANDARD.decode(patch).ok()),
        _ => return Err("response.patchType must be JSONPatch".into()),
    };
    let patch: Option<Option<Patch>> = patch.and_then(|patch| serde_json::from_slice(&patch).ok());
    let mut copied = 0;
    for step in patch.ok_or("response.patch is not a JSON patch in base64")?.unwrap_or_default().0 {
        // Each copy can double the object.
        if let PatchOperation::Copy(copy) = &step {
            copied += object.pointer(copy.from.as_str()).map_or(0, |part| part.to_string().len());
        }
        let target = step.path().as_str();
        if copied > ANSWER_LIMIT {
            return Err(format!("response.patch copies more than {} MiB", ANSWER_LIMIT >> 20));
        }
        json_patch::patch(&mut object, std::slice::from_ref(&step))
            .map_err(|error| format!("response.patch does not apply at {target}: {}", error.kind))?;
        let part = object.pointer(target).or_else(|| object.pointer(target.strip_suffix("/-")?));
        if target.matches('/').count() + part.map_or(0, depth) > DEPTH_LIMIT {
            return Err(format!("response.patch nests the object more than {DEPTH_LIMIT} deep"));
        }
    }
    Ok(object)
}
