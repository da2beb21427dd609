//! The CustomResourceDefinitions of every kind, generated from the types.

mod structural;

use flotilla_object::ApiResource;
use schemars::JsonSchema;
use serde_json::{Value, json};

use crate::resources::*;
pub use crate::wire::AnyObject;
use crate::{
    apps, autoscaling, binding, cluster, config, multicluster, networking, overrides, policy, quota, remedy, rollout,
    search, taint_policy, tenant, work,
};

/// Every CRD of a control plane, ready to apply.
///
/// Each serves one schema. A second one for bindings would put a conversion call on every write.
pub fn all() -> Vec<Value> {
    let policy = [
        text("Conflict-Resolution", ".spec.conflictResolution"),
        number("Priority", ".spec.priority"),
        number("Matched", ".status.matched"),
        number("Ready", ".status.ready"),
        age(),
    ];
    let overriding = [number("Matched", ".status.matched"), age()];
    let binding = [condition("Scheduled"), condition("FullyApplied"), text("Clusters", ".status.placement"), age()];
    let work = [text("Workload-Kind", ".spec.workload.manifests[*].kind"), condition("Applied"), age()];
    let cluster = [
        text("Version", ".status.kubernetesVersion"),
        text("Mode", ".spec.syncMode"),
        condition("Ready"),
        age(),
        wide("Zones", ".spec.zones"),
        wide("Region", ".spec.region"),
        wide("Provider", ".spec.provider"),
        wide("API-Endpoint", ".spec.apiEndpoint"),
        wide("Proxy-URL", ".spec.proxyURL"),
    ];
    let quota = [text("Overall", ".status.overall"), text("Overall_Used", ".status.overallUsed")];
    let customization =
        [text("Target-API-Version", ".spec.target.apiVersion"), text("Target-Kind", ".spec.target.kind"), age()];
    let scaled =
        [text("Reference-Kind", ".spec.scaleTargetRef.kind"), text("Reference-Name", ".spec.scaleTargetRef.name")];
    let bounds = [
        number("MinPods", ".spec.minReplicas"),
        number("MaxPods", ".spec.maxReplicas"),
        number("Replicas", ".status.currentReplicas"),
    ];
    let hpa = [&scaled[..], &bounds, &[age()]].concat();
    let cron_hpa = [&scaled[..], &[age()]].concat();
    let import = [text("Type", ".spec.type"), text("IP", ".spec.ips"), age()];
    let rollout = [
        text("Phase", ".status.phase"),
        number("Release", ".status.release"),
        number("Stable", ".status.stableRelease"),
        text("Stage", ".status.stage"),
        age(),
        wide("Message", ".status.conditions[?(@.type==\"Ready\")].message"),
    ];
    let action = [
        text("Policy", ".spec.policy"),
        text("Action", ".spec.action"),
        text("Result", ".status.result"),
        text("By", ".status.by"),
        age(),
        wide("Message", ".status.message"),
    ];

    let categorized = [
        define::<policy::Policy>(&POLICY, &["pp"], &policy),
        define::<policy::Policy>(&CLUSTER_POLICY, &["cpp"], &policy),
        define::<overrides::OverridePolicy>(&OVERRIDE_POLICY, &["op"], &overriding),
        define::<overrides::OverridePolicy>(&CLUSTER_OVERRIDE_POLICY, &["cop"], &overriding),
        define::<binding::Binding>(&BINDING, &["rb"], &binding),
        define::<binding::Binding>(&CLUSTER_BINDING, &["crb"], &binding),
        define::<work::Work>(&WORK, &["wk"], &work),
        define::<quota::FederatedResourceQuota>(&QUOTA, &[], &quota),
        define::<config::ResourceInterpreterCustomization>(&CUSTOMIZATION, &["ric"], &customization),
        define::<config::ResourceInterpreterWebhookConfiguration>(&INTERPRETER_WEBHOOKS, &[], &[]),
        define::<autoscaling::FederatedHpa>(&FEDERATED_HPA, &["fhpa"], &hpa),
        define::<autoscaling::CronFederatedHpa>(&CRON_FEDERATED_HPA, &["cronfhpa"], &cron_hpa),
        define::<networking::MultiClusterService>(&MULTI_CLUSTER_SERVICE, &["mcs"], &[]),
        define::<networking::MultiClusterIngress>(&MULTI_CLUSTER_INGRESS, &["mci"], &[]),
        define::<remedy::Remedy>(&REMEDY, &[], &[]),
    ];
    // Karmada leaves these out of its category, and `kubectl delete karmada-io` must reach no further here.
    let others = [
        define::<cluster::Cluster>(&CLUSTER, &[], &cluster),
        define::<taint_policy::ClusterTaintPolicy>(&TAINT_POLICY, &[], &[]),
        define::<apps::WorkloadRebalancer>(&REBALANCER, &[], &[]),
        define::<search::ResourceRegistry>(&RESOURCE_REGISTRY, &[], &[]),
        define::<multicluster::ServiceExport>(&SERVICE_EXPORT, &["svcex"], &[]),
        define::<multicluster::ServiceImport>(&SERVICE_IMPORT, &["svcim"], &import),
        define::<rollout::RolloutPolicy>(&ROLLOUT_POLICY, &[], &rollout),
        define::<rollout::RolloutPolicy>(&CLUSTER_ROLLOUT_POLICY, &[], &rollout),
        define::<rollout::RolloutAction>(&ROLLOUT_ACTION, &[], &action),
        define::<rollout::RolloutAction>(&CLUSTER_ROLLOUT_ACTION, &[], &action),
        define::<tenant::Tenant>(&TENANT, &[], &[text("Namespaces", ".spec.namespaces"), age()]),
    ];
    categorized.into_iter().map(categorize).chain(others).collect()
}

/// The operator's CRD, which belongs on a host cluster and so is not among [`all`].
pub fn karmada() -> Value {
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    let columns = [
        condition("Ready"),
        text("Reason", &ready("reason")),
        text("Version", ".status.karmadaVersion"),
        age(),
        wide("Message", &ready("message")),
    ];
    categorize(define::<crate::operator::Karmada>(&KARMADA, &[], &columns))
}

fn categorize(mut crd: Value) -> Value {
    crd["spec"]["names"]["categories"] = json!(["karmada-io"]);
    crd
}

/// The CRD of a kind whose objects are `T`s.
pub fn define<T: JsonSchema>(resource: &ApiResource, short_names: &[&str], columns: &[Value]) -> Value {
    let ApiResource { group, version, kind, plural, namespaced } = &published(resource);
    let mut names =
        json!({"kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase()});
    if !short_names.is_empty() {
        names["shortNames"] = json!(short_names);
    }
    let schema = structural::schema_of::<T>();
    let mut served = json!({"name": version, "served": true, "storage": true});
    if schema["properties"].get("status").is_some() {
        served["subresources"] = json!({"status": {}});
    }
    if !columns.is_empty() {
        served["additionalPrinterColumns"] = json!(columns);
    }
    served["schema"] = json!({"openAPIV3Schema": schema});
    let mut versions = vec![served.clone()];
    if resource.version == TWIN {
        (served["name"], served["storage"]) = (TWIN.into(), false.into());
        versions.push(served);
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": names,
            "scope": if *namespaced { "Namespaced" } else { "Cluster" },
            "versions": versions,
        },
    })
}

pub fn text(name: &str, path: &str) -> Value {
    json!({"name": name, "type": "string", "jsonPath": path})
}

pub fn number(name: &str, path: &str) -> Value {
    json!({"name": name, "type": "integer", "jsonPath": path})
}

/// A column that only `-o wide` shows.
pub fn wide(name: &str, path: &str) -> Value {
    json!({"name": name, "type": "string", "jsonPath": path, "priority": 1})
}

pub fn condition(name: &str) -> Value {
    text(name, &format!(".status.conditions[?(@.type==\"{name}\")].status"))
}

pub fn age() -> Value {
    json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})
}

#[cfg(test)]
mod tests;
