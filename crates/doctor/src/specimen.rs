//! The least object of each kind that an API server finds valid, since no other reaches a validating webhook.

use flotilla_api::resources::{BINDING, POLICY};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::builtin::{
    CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, NAMESPACE, POD, SECRET, SERVICE, SERVICE_ACCOUNT,
};
use serde_json::{Map, Value, json};

const WORD: &str = "doctor";

/// A policy and a binding that any release admits.
pub(super) fn sound() -> [(ApiResource, Value); 2] {
    let template = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": WORD});
    [
        (POLICY.clone(), json!({"spec": {"resourceSelectors": [template]}})),
        (BINDING.clone(), json!({"spec": {"resource": template}})),
    ]
}

/// Those two, the common kinds of Kubernetes, and each kind that `crds` define.
pub(super) fn all(crds: &[Value]) -> Vec<(ApiResource, Value)> {
    let pod = json!({"containers": [{"name": WORD, "image": WORD}]});
    let (labels, mut once) = (json!({"app": WORD}), pod.clone());
    once["restartPolicy"] = "Never".into();
    let workload = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}});
    let job = json!({"spec": {"template": {"spec": once}}});
    let backend = json!({"service": {"name": WORD, "port": {"number": 80}}});

    let mut all = Vec::from_iter(sound().into_iter().filter(|(kind, _)| crds.iter().any(|crd| defines(crd, kind))));
    all.extend(
        [&CONFIG_MAP, &SECRET, &SERVICE_ACCOUNT, &NAMESPACE, &CLUSTER_ROLE].map(|kind| (kind.clone(), json!({}))),
    );
    all.extend([
        (DEPLOYMENT.clone(), workload.clone()),
        (POD.clone(), json!({"spec": pod})),
        (SERVICE.clone(), json!({"spec": {"clusterIP": "None"}})),
        (ApiResource::namespaced("apps", "v1", "StatefulSet", "statefulsets"), workload.clone()),
        (ApiResource::namespaced("apps", "v1", "DaemonSet", "daemonsets"), workload),
        (ApiResource::namespaced("batch", "v1", "Job", "jobs"), job.clone()),
        (
            ApiResource::namespaced("batch", "v1", "CronJob", "cronjobs"),
            json!({"spec": {"schedule": "@daily", "jobTemplate": job}}),
        ),
        (
            ApiResource::namespaced("networking.k8s.io", "v1", "Ingress", "ingresses"),
            json!({"spec": {"defaultBackend": backend}}),
        ),
    ]);
    all.extend(crds.iter().filter_map(|crd| Some((resource(crd)?, least(&stored(crd)?["schema"]["openAPIV3Schema"])))));
    all
}

/// A CRD's kind, in the version that needs no conversion.
pub(super) fn resource(crd: &Value) -> Option<ApiResource> {
    let text = |path: &[&str]| crd["spec"].str_at(path).to_owned().into();
    Some(ApiResource {
        group: text(&["group"]),
        version: stored(crd)?.str_at(&["name"]).to_owned().into(),
        kind: text(&["names", "kind"]),
        plural: text(&["names", "plural"]),
        namespaced: crd["spec"]["scope"] == "Namespaced",
    })
}

fn defines(crd: &Value, kind: &ApiResource) -> bool {
    resource(crd).as_ref() == Some(kind)
}

fn stored(crd: &Value) -> Option<&Value> {
    crd.list_at(&["spec", "versions"]).iter().find(|version| version["storage"] == true && version["served"] == true)
}

/// Only what `schema` requires. Patterns and rules are not solved; such a kind's webhook stays untried.
fn least(schema: &Value) -> Value {
    if let Some(given) = schema.get("default").or(schema.list_at(&["enum"]).first()) {
        return given.clone();
    }
    match schema.str_at(&["type"]) {
        "object" => {
            let required = schema.list_at(&["required"]).iter().filter_map(Value::as_str);
            required.map(|name| (name.to_owned(), least(&schema["properties"][name]))).collect::<Map<_, _>>().into()
        }
        "array" if schema.int_at(&["minItems"]) > Some(0) => json!([least(&schema["items"])]),
        "array" => json!([]),
        "string" => WORD.into(),
        "boolean" => false.into(),
        _ => schema.int_at(&["minimum"]).unwrap_or(1).into(),
    }
}
