//! The least object of each kind that an API server finds valid, since no other reaches a validating webhook.

use flotilla_api::resources::{BINDING, POLICY};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::builtin::{
    CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, NAMESPACE, POD, SECRET, SERVICE, SERVICE_ACCOUNT,
};
use flotilla_runtime::manifest;
use k8s_openapi::api::apps::v1::DeploymentSpec;
use k8s_openapi::api::batch::v1::{CronJobSpec, JobSpec, JobTemplateSpec};
use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec, ServiceSpec};
use k8s_openapi::api::networking::v1::{IngressBackend, IngressServiceBackend, IngressSpec, ServiceBackendPort};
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
    let container = Container { name: WORD.into(), image: Some(WORD.into()), ..Default::default() };
    let pod = PodSpec { containers: vec![container], ..Default::default() };
    let labels = manifest::string_map(&[("app", WORD)]);
    let template = PodTemplateSpec { metadata: Some(manifest::labelled(labels.clone())), spec: Some(pod.clone()) };
    // A StatefulSet and a DaemonSet need the same two fields.
    let workload =
        json!({"spec": DeploymentSpec { selector: manifest::selector(labels), template, ..Default::default() }});
    let once = PodSpec { restart_policy: Some("Never".into()), ..pod.clone() };
    let job = JobSpec { template: PodTemplateSpec { metadata: None, spec: Some(once) }, ..Default::default() };
    let job_template = JobTemplateSpec { metadata: None, spec: Some(job.clone()) };
    let cron_job = CronJobSpec { schedule: "@daily".into(), job_template, ..Default::default() };
    let service = ServiceSpec { cluster_ip: Some("None".into()), ..Default::default() };
    let backend =
        IngressServiceBackend { name: WORD.into(), port: Some(ServiceBackendPort { number: Some(80), name: None }) };
    let ingress = IngressSpec {
        default_backend: Some(IngressBackend { service: Some(backend), resource: None }),
        ..Default::default()
    };

    let mut all = Vec::from_iter(sound().into_iter().filter(|(kind, _)| crds.iter().any(|crd| defines(crd, kind))));
    all.extend(
        [&CONFIG_MAP, &SECRET, &SERVICE_ACCOUNT, &NAMESPACE, &CLUSTER_ROLE].map(|kind| (kind.clone(), json!({}))),
    );
    all.extend([
        (DEPLOYMENT.clone(), workload.clone()),
        (POD.clone(), json!({"spec": pod})),
        (SERVICE.clone(), json!({"spec": service})),
        (ApiResource::namespaced("apps", "v1", "StatefulSet", "statefulsets"), workload.clone()),
        (ApiResource::namespaced("apps", "v1", "DaemonSet", "daemonsets"), workload),
        (ApiResource::namespaced("batch", "v1", "Job", "jobs"), json!({"spec": job})),
        (ApiResource::namespaced("batch", "v1", "CronJob", "cronjobs"), json!({"spec": cron_job})),
        (ApiResource::namespaced("networking.k8s.io", "v1", "Ingress", "ingresses"), json!({"spec": ingress})),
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
