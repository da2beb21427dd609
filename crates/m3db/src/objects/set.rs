//! An isolation group's StatefulSet.

use flotilla_object::ObjectExt;
use flotilla_runtime::manifest;
use k8s_openapi::api::apps::v1::{
    RollingUpdateStatefulSetStrategy, StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::pod::template;
use super::{drift, marks, merged, metadata};
use crate::names::{self, COMPONENT, DATA_VOLUME, GROUP, NODE, SET};
use crate::resource::{Cluster, IsolationGroup, Spec};

pub const STRATEGY: [&str; 3] = ["spec", "updateStrategy", "type"];
pub const ON_DELETE: &str = "OnDelete";
const CLAIMS: [&str; 2] = ["spec", "volumeClaimTemplates"];
/// From `kubectl rollout restart`. Dropping it would restart the pods once more.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

pub fn new(cluster: &Cluster, group: &IsolationGroup, name: &str, replicas: i64) -> Value {
    let spec = &cluster.spec;
    let selector = marks(cluster, &[(COMPONENT, NODE), (GROUP, &group.name), (SET, name)]);
    let claim = claim(spec, group);
    let template = template(cluster, group, name, &selector, claim.is_some());
    let metadata = ObjectMeta {
        labels: Some(merged([&spec.labels, &selector])),
        annotations: Some(template.annotations().map(|(key, value)| (key.into(), value.into())).collect()),
        ..metadata(cluster, name)
    };
    let policy = if spec.parallel_pod_management == Some(false) { "OrderedReady" } else { "Parallel" };
    let update = if spec.on_delete_update_strategy { ON_DELETE } else { "RollingUpdate" };
    let spec = StatefulSetSpec {
        service_name: Some(names::node_service(cluster.name())),
        // The server refuses -1, as it would any number that does not fit.
        replicas: Some(replicas.try_into().unwrap_or(-1)),
        selector: manifest::selector(selector),
        pod_management_policy: Some(policy.into()),
        update_strategy: Some(StatefulSetUpdateStrategy { type_: Some(update.into()), rolling_update: None }),
        ..Default::default()
    };
    let mut set = json!(StatefulSet { metadata, spec: Some(spec), status: None });
    set["spec"]["template"] = template;
    if let Some(claim) = claim {
        set.set_at(&CLAIMS, vec![claim]);
    }
    set
}

/// `live` with the spec's pods, as far as its immutable selector and claim templates let them be.
pub fn revise(cluster: &Cluster, group: &IsolationGroup, live: &Value) -> Value {
    let selected = live.strings_at(&["spec", "selector", "matchLabels"]);
    let own = marks(cluster, &[(COMPONENT, NODE), (GROUP, &group.name), (SET, live.name())]);
    let fixed = merged([&own, &selected.map(|(key, value)| (key.into(), value.into())).collect()]);
    let mut template = template(cluster, group, live.name(), &fixed, has_claims(live));
    let (mut revised, before) = (live.clone(), &live["spec"]["template"]);
    // Those that were put on the set alone are the user's.
    before.labels().for_each(|(key, _)| revised.remove_label(key));
    before.annotations().for_each(|(key, _)| revised.remove_annotation(key));
    merged([&cluster.spec.labels, &own]).iter().for_each(|(key, value)| revised.set_label(key, value));
    template.annotations().for_each(|(key, value)| revised.set_annotation(key, value));
    if let Some(time) = before.annotation(RESTARTED_AT) {
        template.set_annotation(RESTARTED_AT, time);
    }
    revised["spec"]["template"] = template;
    revised["spec"]["updateStrategy"] = strategy(cluster.spec.on_delete_update_strategy);
    revised
}

/// Without a partition, Kubernetes would bring a deleted pod back at the old revision during a rollout.
pub fn strategy(on_delete: bool) -> Value {
    let rolling = RollingUpdateStatefulSetStrategy { partition: Some(0), max_unavailable: None };
    let (type_, rolling_update) = if on_delete { (ON_DELETE, None) } else { ("RollingUpdate", Some(rolling)) };
    json!(StatefulSetUpdateStrategy { type_: Some(type_.into()), rolling_update })
}

/// Whether revising it would change its pods.
pub fn is_outdated(cluster: &Cluster, group: &IsolationGroup, live: &Value) -> bool {
    !drift::agree(&live["spec"]["template"], &revise(cluster, group, live)["spec"]["template"])
}

/// The field of the spec, if any, that only a new StatefulSet could follow.
pub fn immutable_difference(cluster: &Cluster, group: &IsolationGroup, live: &Value) -> Option<&'static str> {
    let wanted = new(cluster, group, live.name(), 0);
    let claims = |set: &Value| set.list_at(&CLAIMS).iter().map(|claim| claim["spec"].clone()).collect::<Value>();
    let policy = |set: &Value| set["spec"]["podManagementPolicy"] == "Parallel";
    let mut selected = live.strings_at(&["spec", "selector", "matchLabels"]);
    let differences = [
        ("dataDirVolumeClaimTemplate", !drift::agree(&claims(live), &claims(&wanted))),
        ("parallelPodManagement", policy(live) != policy(&wanted)),
        ("labels", selected.any(|(key, value)| wanted.label(key) != Some(value))),
    ];
    differences.into_iter().find_map(|(field, differs)| differs.then_some(field))
}

pub fn has_claims(set: &Value) -> bool {
    set.list_at(&CLAIMS).iter().any(|claim| claim.name() == DATA_VOLUME)
}

fn claim(spec: &Spec, group: &IsolationGroup) -> Option<Value> {
    let mut claim = spec.data_dir_volume_claim_template.clone()?.0;
    claim.set_at(&["metadata", "name"], DATA_VOLUME);
    if !group.storage_class_name.is_empty() {
        claim.set_at(&["spec", "storageClassName"], group.storage_class_name.as_str());
    }
    Some(claim)
}
