//! What the facts about a host mean for an installation.

use flotilla_install::findings::Findings;
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::survey::{Host, resource_of};
use crate::{INSTANCE_LABEL, Installation, Right, ServiceType, Storage, Workload, shape};

const OLDEST_HOST: u32 = 20;
const USUAL_NODE_PORTS: std::ops::RangeInclusive<u16> = 30000..=32767;
const DEFAULT_CLASS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
/// What a host says of a NodePort that it cannot give.
const PORT_IS_TAKEN: &str = "already allocated";
const POD_SECURITY: &str = "pod-security.kubernetes.io/enforce";

/// Of all that any installation or removal may do, what installing this one does.
pub(super) fn needed(
    all: Vec<Right>,
    wanted: &Installation,
    manifests: &[Value],
    exists: bool,
    must_make_namespace: bool,
) -> Vec<(Right, Vec<&'static str>)> {
    let writes = |resource: &str| manifests.iter().any(|manifest| resource_of(manifest).plural == resource);
    let needs_a_node =
        wanted.exposure.service_type != ServiceType::ClusterIp && wanted.exposure.advertise_address.is_none();
    let is_needed = |resource: &str, verb: &str| match (resource, verb) {
        ("namespaces", "create") => must_make_namespace,
        // Only a host path takes pods of our own making, and they go to chosen nodes.
        ("nodes", _) => writes("pods") || (needs_a_node && verb == "list"),
        ("pods", "delete") => writes("pods") || exists,
        // The keeper's role can be given only by somebody who has its rights.
        ("pods", "patch") => true,
        ("storageclasses", _) => writes("persistentvolumeclaims"),
        // Only a purge does these.
        ("persistentvolumes", _) | ("persistentvolumeclaims" | "configmaps", "delete") => false,
        ("pods/log", _) | (_, "list") => true,
        (_, "delete") => exists,
        _ => writes(resource),
    };
    let narrowed = all.into_iter().map(|right| {
        let verbs: Vec<_> = right.verbs.iter().copied().filter(|verb| is_needed(right.resource, verb)).collect();
        (right, verbs)
    });
    narrowed.filter(|(_, verbs)| !verbs.is_empty()).collect()
}

pub(super) fn host(wanted: &Installation, stored: Option<&Installation>, host: &Host) -> Findings {
    let (mut findings, namespace) = (Findings::default(), &wanted.namespace);
    if host.minor < OLDEST_HOST {
        findings.problem(format!("the host runs Kubernetes 1.{}; use one of 1.{OLDEST_HOST} or later", host.minor));
    }
    if host.namespace.as_ref().is_some_and(ObjectExt::is_terminating) {
        findings
            .problem(format!("the namespace {namespace} is being deleted; wait until it is gone, or choose another"));
    }
    for (right, verbs) in &host.denied {
        let role = if right.namespaced { format!("a Role in {namespace}") } else { "a ClusterRole".into() };
        let (Right { group, resource, .. }, verbs) = (right, verbs.join(", "));
        findings.problem(format!(
            "you may not {verbs} {resource}; get {role} with {{apiGroups: [{group:?}], resources: [{resource}], verbs: [{verbs}]}}"
        ));
    }
    let foreign = host.namesakes.iter().filter(|object| object.label(INSTANCE_LABEL) != Some(&wanted.name));
    let foreign: Vec<_> = foreign.map(|object| format!("{} {}", object.kind(), object.name())).collect();
    if !foreign.is_empty() {
        findings.problem(format!(
            "the namespace {namespace} has {}, which Flotilla did not make; choose another namespace",
            foreign.join(", ")
        ));
    }
    let port_is_judged = node_port(wanted, stored.is_some(), host, &mut findings);
    for (object, why) in host.invalid.iter().filter(|(_, why)| !(port_is_judged && why.contains(PORT_IS_TAKEN))) {
        findings.problem(format!("the host would refuse the {object}: {why}"));
    }
    storage(wanted, stored, host, &mut findings);
    let workloads = [
        ("the API server", &wanted.api_server),
        ("the controllers", &wanted.controller_manager),
        ("Flotilla", &wanted.flotilla),
    ];
    for (what, workload) in workloads.into_iter().chain(wanted.local_etcd().map(|etcd| ("etcd", &etcd.workload))) {
        schedulable(what, workload, host, &mut findings);
    }
    for secret in
        wanted.image_pull_secrets.iter().filter(|secret| lacks(&host.secrets, |found| found.name() == *secret))
    {
        findings.note(format!(
            "the pull secret {secret} is not in the namespace {namespace}; pulls that need it will fail"
        ));
    }
    findings
}

/// For an etcd that is still to be laid out.
pub(super) fn room_for_members(wanted: &Installation, host: &Host, findings: &mut Findings) {
    let Some((etcd, nodes)) = wanted.local_etcd().zip(host.nodes.as_ref()) else { return };
    let usable = shape::usable(&etcd.workload, nodes);
    if etcd.workload.replicas == 3 && usable < shape::NODES {
        findings.problem(format!(
            "three etcd members need three nodes, and etcd can be scheduled on {usable}; add nodes, or use --etcd-replicas 1"
        ));
    }
}

/// True only if the list could be read, and nothing in it matches.
fn lacks(list: &Option<Vec<Value>>, matches: impl Fn(&Value) -> bool) -> bool {
    list.as_ref().is_some_and(|list| !list.iter().any(matches))
}

/// Whether it has said why the port cannot be had.
fn node_port(wanted: &Installation, exists: bool, host: &Host, findings: &mut Findings) -> bool {
    let Some(port) = wanted.exposure.node_port else { return false };
    let holds = |service: &&Value| {
        let ports = service.list_at(&["spec", "ports"]).iter().map(|port| port.int_at(&["nodePort"]));
        ports.chain([service.int_at(&["spec", "healthCheckNodePort"])]).any(|held| held == Some(port.into()))
    };
    match host.services.iter().flatten().find(holds) {
        Some(holder)
            if holder.namespace() == wanted.namespace && holder.label(INSTANCE_LABEL) == Some(&wanted.name) => {}
        Some(holder) => {
            let (namespace, name) = (holder.namespace(), holder.name());
            findings.problem(format!(
                "the NodePort {port} is taken by the Service {namespace}/{name}; choose another with --port"
            ));
            return true;
        }
        None if host.services.is_some() && host.invalid.iter().any(|(_, why)| why.contains(PORT_IS_TAKEN)) => {
            let reserved = format!(
                "the host has reserved the NodePort {port} though no Service has it, as an interrupted write makes it \
                 do; wait up to ten minutes, or choose another with --port"
            );
            // The last write of an interrupted run may still be under way.
            if exists {
                findings.note(reserved);
            } else {
                findings.problem(reserved);
            }
            return true;
        }
        // A dry run does not check the range, and a host may have another.
        None if !USUAL_NODE_PORTS.contains(&port) => {
            findings.note(format!("the NodePort {port} is outside 30000-32767, the range that most hosts allow"));
        }
        None => {}
    }
    false
}

fn storage(wanted: &Installation, stored: Option<&Installation>, host: &Host, findings: &mut Findings) {
    let Some(etcd) = wanted.local_etcd() else { return };
    match &etcd.storage {
        Storage::EmptyDir { .. } => findings.note("with emptyDir, etcd's data ends with its pods"),
        Storage::HostPath { .. } => {
            let level = host.namespace.as_ref().and_then(|namespace| namespace.label(POD_SECURITY));
            if let Some(level) = level.filter(|level| *level != "privileged") {
                findings.problem(format!(
                    "the namespace enforces the {level} pod security level, which forbids hostPath; use --etcd-storage-mode PVC"
                ));
            }
        }
        // Claims that exist need their class no longer.
        Storage::Claim { .. }
            if stored.and_then(Installation::local_etcd).is_some_and(|stored| stored.storage == etcd.storage) => {}
        Storage::Claim { template } => {
            let class = template.str_at(&["spec", "storageClassName"]);
            let provides = |found: &Value| match class {
                "" => DEFAULT_CLASS.iter().any(|key| found.annotation(key) == Some("true")),
                named => found.name() == named,
            };
            // A volume made by hand binds by its class's name, whether or not there is such a class.
            let is_free = |volume: &Value| {
                volume.str_at(&["spec", "storageClassName"]) == class && volume.str_at(&["status", "phase"]) != "Bound"
            };
            if lacks(&host.storage_classes, provides) && !host.volumes.iter().flatten().any(is_free) {
                let lack =
                    if class.is_empty() { "default storage class".into() } else { format!("storage class {class}") };
                let present: Vec<_> = host.storage_classes.iter().flatten().map(ObjectExt::name).collect();
                findings.problem(match present.is_empty() {
                    true => format!(
                        "the host has no {lack}, nor any other; create one, or use --etcd-storage-mode hostPath"
                    ),
                    false => {
                        format!("the host has no {lack}; give --storage-classes-name one of {}", present.join(", "))
                    }
                });
            }
        }
    }
}

fn schedulable(what: &str, workload: &Workload, host: &Host, findings: &mut Findings) {
    let class = &workload.priority_class;
    // The system's own are made a moment after the host starts.
    if !class.is_empty()
        && !class.starts_with("system-")
        && lacks(&host.priority_classes, |found| found.name() == class)
    {
        findings.problem(format!("the host has no priority class {class}; create it, or choose another"));
    }
    let selector = &workload.node_selector;
    if !selector.is_empty()
        && lacks(&host.nodes, |node| selector.iter().all(|(key, value)| node.label(key) == Some(value)))
    {
        let labels: Vec<_> = selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        findings.problem(format!("no node has the labels {}, which {what} asks for; label one", labels.join(",")));
    }
}
