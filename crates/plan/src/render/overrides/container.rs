//! The overriders that act on containers: image, command and args.

use flotilla_api::overrides::{CommandArgsOperator, CommandArgsOverrider, ImageOverrider};
use flotilla_object::ObjectExt;
use serde_json::{Map, Value};

use super::{image, pointer};

pub fn image(object: &mut Value, overrider: &ImageOverrider) -> Result<(), String> {
    if let Some(predicate) = &overrider.predicate {
        let reference = pointer::string(object, &predicate.path)?;
        *reference = image::edit(reference, overrider).map_err(|cause| format!("at {}, {cause}", predicate.path))?;
        return Ok(());
    }
    for container in containers(object) {
        let name = name_of(container).to_owned();
        if let Some(Value::String(reference)) = container.get_mut("image") {
            *reference = image::edit(reference, overrider).map_err(|cause| format!("in container {name}, {cause}"))?;
        }
    }
    Ok(())
}

/// Edits the `command` or the `args` of the named container.
pub fn words(object: &mut Value, field: &str, overrider: &CommandArgsOverrider) -> Result<(), String> {
    for container in containers(object).filter(|container| name_of(container) == overrider.container_name) {
        let mut words = match container.remove(field) {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(words)) => words,
            Some(_) => return Err(format!("in container {}, {field} is not a list", overrider.container_name)),
        };
        match overrider.operator {
            CommandArgsOperator::Add => words.extend(overrider.value.iter().map(|word| word.as_str().into())),
            CommandArgsOperator::Remove => words.retain(|word| overrider.value.iter().all(|gone| word != gone)),
        }
        // The member drops an empty list, and would then never equal the manifest.
        if !words.is_empty() {
            container.insert(field.to_owned(), words.into());
        }
    }
    Ok(())
}

fn name_of(container: &Map<String, Value>) -> &str {
    container.get("name").and_then(Value::as_str).unwrap_or_default()
}

/// Every container and init container; none for a kind that has no known pod template.
fn containers(object: &mut Value) -> impl Iterator<Item = &mut Map<String, Value>> {
    let pod_spec = pod_spec_path(object).and_then(|path| object.pointer_mut(path)).and_then(Value::as_object_mut);
    pod_spec
        .into_iter()
        .flatten()
        .filter(|(field, _)| matches!(field.as_str(), "containers" | "initContainers"))
        .filter_map(|(_, list)| list.as_array_mut())
        .flatten()
        .filter_map(Value::as_object_mut)
}

/// Those of its containers, without the init containers.
pub fn images(object: &Value) -> Vec<String> {
    let containers = pod_spec_path(object).and_then(|path| object.pointer(path)).map(|it| it.list_at(&["containers"]));
    containers.into_iter().flatten().map(|container| container.str_at(&["image"]).to_owned()).collect()
}

fn pod_spec_path(object: &Value) -> Option<&'static str> {
    let group = object.get("apiVersion")?.as_str()?.split_once('/').map_or("", |(group, _)| group);
    match (group, object.get("kind")?.as_str()?) {
        ("", "Pod") => Some("/spec"),
        ("", "PodTemplate") => Some("/template/spec"),
        ("", "ReplicationController")
        | ("apps", "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet")
        | ("batch", "Job") => Some("/spec/template/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        _ => None,
    }
}
