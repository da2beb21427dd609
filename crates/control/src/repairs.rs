//! Tells of each repair that a Work's status records. An agent can write no event on the control plane.

use flotilla_api::{keys::annotation, names, resources::WORK, work::Work};
use flotilla_object::ObjectExt;
use flotilla_runtime::{Change, Event};
use serde_json::json;

use crate::{
    cache::CachedWork,
    events::{Events, subject},
    metrics::Meters,
};

pub fn tell(events: &Events, meters: &Meters, change: &Change<CachedWork>) {
    let Some((old, new)) = change.old.zip(change.new).filter(|(old, new)| new.repairs > old.repairs) else { return };
    let Ok(Work { metadata, spec, status }) = new.parse() else { return };
    let (Some(repair), Some(manifest), Some(cluster)) =
        (status.last_repair, spec.workload.manifests.first(), names::cluster_of(&metadata.namespace))
    else {
        return;
    };
    meters.repairs.count(cluster, manifest.kind(), &repair, new.repairs - old.repairs);
    let message = match (repair.fields.join(", "), repair.managers.join(", ")) {
        (none, _) if none.is_empty() => format!("Created it again on {cluster}, where it had been deleted"),
        (fields, nobody) if nobody.is_empty() => format!("Undid a change of {fields} on {cluster}"),
        (fields, managers) => format!("Undid a change of {fields} on {cluster}, made by {managers}"),
    };
    let template = manifest.annotation(annotation::TEMPLATE_UID).filter(|_| new.template.is_some()).map(|uid| {
        let metadata = json!({"namespace": manifest.namespace(), "name": manifest.name(), "uid": uid});
        json!({"apiVersion": manifest.api_version(), "kind": manifest.kind(), "metadata": metadata})
    });
    events.record(&template.unwrap_or_else(|| subject(&WORK, &metadata)), &Event::normal("DriftRepaired", message));
}
