//! The pods of an isolation group. Our part is typed, and what the spec hands through is then put in as JSON.

use flotilla_object::StringMap;
use flotilla_runtime::manifest::{self, strings};
use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, ConfigMapVolumeSource, Container, ContainerPort, DownwardAPIVolumeFile,
    DownwardAPIVolumeSource, EnvVar, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm,
    PodAffinityTerm, PodAntiAffinity, PodSpec, PodTemplateSpec, Probe, SecurityContext, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement, ObjectMeta};
use serde_json::{Value, json};

use super::{CONFIG_KEY, HTTP_NODE_PORT, IDENTITY_DIRECTORY, NODE_PORTS, marks, merged, ports, trim};
use crate::names::{self, COMPONENT, DATA_VOLUME, IDENTITY, NODE};
use crate::resource::{Cluster, IsolationGroup, NodeAffinityTerm, Spec};

const CONFIG_DIRECTORY: &str = "/etc/m3db/";

/// The order of every list counts towards the pods' revision.
pub(super) fn template(
    cluster: &Cluster,
    group: &IsolationGroup,
    name: &str,
    fixed: &StringMap,
    has_claim: bool,
) -> Value {
    let spec = &cluster.spec;
    let pod = PodSpec {
        containers: vec![container(cluster, name)],
        volumes: Some(volumes(cluster, has_claim)),
        affinity: affinity(group),
        priority_class_name: Some(spec.priority_class_name.clone()),
        service_account_name: Some(spec.service_account_name.clone()),
        host_network: Some(spec.host_network),
        dns_policy: Some(if spec.dns_policy.is_empty() { "ClusterFirst" } else { &spec.dns_policy }.into()),
        ..Default::default()
    };
    let metadata = ObjectMeta {
        annotations: Some(merged([&spec.pod_metadata.annotations, &marks(cluster, &[]), &spec.annotations])),
        ..manifest::labelled(merged([&spec.pod_metadata.labels, &spec.labels, fixed]))
    };
    let mut template = json!(PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) });
    template["spec"] = tailored(template["spec"].take(), spec);
    template
}

/// `pod` with the parts that the spec hands through.
fn tailored(mut pod: Value, spec: &Spec) -> Value {
    let node = &mut pod["containers"][0];
    node["resources"] = json!(spec.container_resources);
    if let Some(given) = &spec.security_context {
        node["securityContext"] = given.0.clone();
    }
    *node = trim(node.take());
    for (pointer, more) in [
        ("/containers/0/env", &spec.env_vars),
        ("/containers", &spec.sidecar_containers),
        ("/volumes", &spec.init_volumes),
        ("/volumes", &spec.sidecar_volumes),
    ] {
        if let Some(list) = pod.pointer_mut(pointer).and_then(Value::as_array_mut) {
            list.extend(more.iter().map(|item| item.0.clone()));
        }
    }
    pod["initContainers"] = json!(spec.init_containers);
    pod["tolerations"] = json!(spec.tolerations);
    pod["securityContext"] = json!(spec.pod_security_context);
    pod["imagePullSecrets"] = json!(spec.image_pull_secrets);
    trim(pod)
}

fn volumes(cluster: &Cluster, has_claim: bool) -> Vec<Volume> {
    let named = |name: &str| Volume { name: name.into(), ..Default::default() };
    let empty = |name| Volume { empty_dir: Some(Default::default()), ..named(name) };
    let field = manifest::pod_field(&format!("metadata.annotations['{IDENTITY}']"));
    let identity = DownwardAPIVolumeFile { path: "identity".into(), field_ref: Some(field), ..Default::default() };
    let identity = DownwardAPIVolumeSource { items: Some(vec![identity]), default_mode: None };
    let config = cluster.spec.config_map_name.clone().unwrap_or_else(|| names::config_map(cluster.name()));
    let config = ConfigMapVolumeSource { name: config, ..Default::default() };
    let mut volumes = vec![
        empty("cache"),
        Volume { downward_api: Some(identity), ..named("pod-identity") },
        Volume { config_map: Some(config), ..named("m3-configuration") },
    ];
    volumes.extend((!has_claim).then(|| empty(DATA_VOLUME)));
    volumes
}

fn container(cluster: &Cluster, name: &str) -> Container {
    let environment =
        EnvVar { name: "M3CLUSTER_ENVIRONMENT".into(), value: Some(cluster.environment()), value_from: None };
    let port = |(name, container_port)| ContainerPort {
        name: Some(name),
        container_port,
        protocol: Some("TCP".into()),
        ..Default::default()
    };
    // The node raises its own limit on open files.
    let capabilities = Capabilities { add: Some(strings(&["SYS_RESOURCE"])), drop: None };
    Container {
        name: name.into(),
        image: Some(cluster.spec.image.clone()),
        image_pull_policy: Some("Always".into()),
        command: Some(strings(&["m3dbnode"])),
        args: Some(vec!["-f".into(), format!("{CONFIG_DIRECTORY}{CONFIG_KEY}")]),
        env: Some(vec![manifest::field_variable("NAMESPACE", "metadata.namespace"), environment]),
        ports: Some(ports(cluster, &NODE_PORTS).into_iter().map(port).collect()),
        security_context: Some(SecurityContext { capabilities: Some(capabilities), ..Default::default() }),
        readiness_probe: Some(Probe {
            http_get: Some(manifest::http_get("HTTP", HTTP_NODE_PORT, "/bootstrappedinplacementornoplacement")),
            initial_delay_seconds: Some(10),
            timeout_seconds: Some(30),
            failure_threshold: Some(15),
            ..Default::default()
        }),
        volume_mounts: Some(vec![
            manifest::mount(DATA_VOLUME, "/var/lib/m3db/"),
            manifest::mount("cache", "/var/lib/m3kv/"),
            manifest::mount("pod-identity", IDENTITY_DIRECTORY),
            manifest::mount("m3-configuration", CONFIG_DIRECTORY),
        ]),
        ..Default::default()
    }
}

fn affinity(group: &IsolationGroup) -> Option<Affinity> {
    let node_affinity = (!group.node_affinity_terms.is_empty()).then(|| {
        let among = |term: &NodeAffinityTerm| NodeSelectorRequirement {
            key: term.key.clone(),
            operator: "In".into(),
            values: Some(term.values.clone()),
        };
        let term = NodeSelectorTerm {
            match_expressions: Some(group.node_affinity_terms.iter().map(among).collect()),
            match_fields: None,
        };
        let nodes = NodeSelector { node_selector_terms: vec![term] };
        NodeAffinity { required_during_scheduling_ignored_during_execution: Some(nodes), ..Default::default() }
    });
    let pod_anti_affinity = group.use_pod_anti_affinity.then(|| {
        let is_node =
            LabelSelectorRequirement { key: COMPONENT.into(), operator: "In".into(), values: Some(strings(&[NODE])) };
        let others = LabelSelector { match_expressions: Some(vec![is_node]), match_labels: None };
        let term = PodAffinityTerm {
            label_selector: Some(others),
            topology_key: group.topology_key.clone(),
            ..Default::default()
        };
        PodAntiAffinity { required_during_scheduling_ignored_during_execution: Some(vec![term]), ..Default::default() }
    });
    Some(Affinity { node_affinity, pod_anti_affinity, pod_affinity: None }).filter(|it| *it != Affinity::default())
}
