//! What all of an installation's pods have in common.
//!
//! Our part of a pod is typed. The user's containers, volumes, resources and scheduling rules are then put in as JSON.

use flotilla_install::components::{Component, Mount, flag};
use flotilla_object::{ObjectExt, digest};
use flotilla_runtime::manifest;
use k8s_openapi::api::core::v1::{
    Affinity, Container, ContainerPort, PodAffinityTerm, PodAntiAffinity, PodSecurityContext, PodSpec, PodTemplateSpec,
    Probe, SecretVolumeSource, Volume, VolumeMount, WeightedPodAffinityTerm,
};
use serde_json::{Value, json};

use super::{Installation, Part, Workload};

/// The digest of a pod's template, which tells the pods that we want from those on their way out.
pub(super) const TEMPLATE: &str = "flotilla.io/template";

/// Where a pod sees its keys.
pub(super) fn keys() -> Mount {
    Mount("/etc/flotilla/keys".into())
}

/// The files under [`keys`] that a component's arguments name. It gets these and no others.
pub(super) fn files(component: &Component) -> Vec<String> {
    let start = format!("={}", keys().file(""));
    component.args.iter().filter_map(|arg| Some(arg.split_once(&start)?.1.to_owned())).collect()
}

/// The pod that runs a component, as far as it is ours.
pub(super) struct Server {
    pub main: Container,
    pub init: Vec<Container>,
    /// Besides the one with the keys.
    pub volumes: Vec<Volume>,
    /// Of the main container, besides the keys.
    pub mounts: Vec<VolumeMount>,
}

impl Server {
    pub fn new(part: Part, workload: &Workload, component: Component) -> Self {
        let mut component = component.with(&workload.extra_args);
        if !workload.feature_gates.is_empty() {
            let gates: Vec<_> = workload.feature_gates.iter().map(|(name, on)| format!("{name}={on}")).collect();
            component.args.push(flag("feature-gates", gates.join(",")));
        }
        let Component { program, args, ports, readiness } = component;
        let port = |port: u16| ContainerPort {
            container_port: port.into(),
            protocol: Some("TCP".into()),
            ..Default::default()
        };
        let scheme = if readiness.tls.is_some() { "HTTPS" } else { "HTTP" };
        let main = Container {
            env: Some(vec![
                manifest::field_variable("POD_NAME", "metadata.name"),
                manifest::field_variable("POD_IP", "status.podIP"),
            ]),
            ports: Some(ports.into_iter().map(port).collect()),
            readiness_probe: Some(Probe {
                http_get: Some(manifest::http_get(scheme, readiness.port, readiness.path)),
                period_seconds: Some(1),
                timeout_seconds: Some(5),
                failure_threshold: Some(5),
                ..Default::default()
            }),
            ..container(program.name(), program.name(), &args, part, workload)
        };
        Self { main, init: Vec::new(), volumes: Vec::new(), mounts: Vec::new() }
    }

    /// The order of every list counts towards the digest, and a new digest replaces the pods.
    pub fn template(self, installation: &Installation, part: Part, workload: &Workload) -> Value {
        let mut labels = installation.selector(part);
        labels.insert("app.kubernetes.io/name".into(), part.name().into());
        labels.insert("app.kubernetes.io/instance".into(), installation.name.clone());
        let keys = Volume { name: "keys".into(), secret: Some(keys_of(installation, part)), ..Default::default() };
        let spec = PodSpec {
            containers: vec![Container {
                volume_mounts: Some([vec![keys_mount()], self.mounts].concat()),
                ..self.main
            }],
            init_containers: Some(self.init).filter(|all| !all.is_empty()),
            volumes: Some([vec![keys], self.volumes].concat()),
            ..blank(installation, part, workload)
        };
        let mut template = json!(PodTemplateSpec { metadata: Some(manifest::labelled(labels)), spec: Some(spec) });
        decorate(&mut template, workload);
        tailor(&mut template["spec"], workload);
        let sidecars = workload.sidecars.iter().map(with_protocols).collect();
        for (pointer, extra) in [
            ("/spec/volumes", &workload.extra_volumes),
            ("/spec/containers/0/volumeMounts", &workload.extra_volume_mounts),
            ("/spec/containers", &sidecars),
        ] {
            if let Some(list) = template.pointer_mut(pointer).and_then(Value::as_array_mut) {
                list.splice(1..1, extra.iter().cloned());
            }
        }
        template
    }
}

/// A pod that has no container yet.
pub(super) fn blank(installation: &Installation, part: Part, workload: &Workload) -> PodSpec {
    let pod_affinity_term = PodAffinityTerm {
        label_selector: Some(manifest::selector(installation.selector(part))),
        topology_key: "kubernetes.io/hostname".into(),
        ..Default::default()
    };
    let preferred = vec![WeightedPodAffinityTerm { weight: 100, pod_affinity_term }];
    let apart =
        PodAntiAffinity { preferred_during_scheduling_ignored_during_execution: Some(preferred), ..Default::default() };
    let (rules, ids) = (&installation.host_rules, installation.host_rules.ids());
    PodSpec {
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        termination_grace_period_seconds: Some(15),
        affinity: Some(Affinity { pod_anti_affinity: Some(apart), ..Default::default() }),
        security_context: Some(PodSecurityContext {
            run_as_user: Some(ids.user.into()),
            run_as_group: Some(ids.group.into()),
            fs_group: Some(ids.group.into()),
            // Otherwise each mount would loosen the mode of etcd's directory.
            fs_group_change_policy: Some("OnRootMismatch".into()),
            ..manifest::restricted_pod()
        }),
        image_pull_secrets: Some(manifest::pull_secrets(&installation.image_pull_secrets))
            .filter(|all| !all.is_empty()),
        priority_class_name: Some(workload.priority_class.clone())
            .filter(|name| !name.is_empty() && !rules.barred_classes.contains(name)),
        node_selector: Some(workload.node_selector.clone()).filter(|labels| !labels.is_empty()),
        ..Default::default()
    }
}

/// Gives a pod's spec the user's affinity and tolerations, and each of its containers the user's resources.
pub(super) fn tailor(spec: &mut Value, workload: &Workload) {
    for (key, rules) in workload.affinity.iter().filter_map(Value::as_object).flatten().filter(|it| !it.1.is_null()) {
        spec["affinity"][key] = rules.clone();
    }
    if !workload.tolerations.is_empty() {
        spec["tolerations"] = workload.tolerations.clone().into();
    }
    let Some(resources) = &workload.resources else { return };
    for list in ["containers", "initContainers"] {
        let containers = spec.at_mut(&[list]).and_then(Value::as_array_mut).into_iter().flatten();
        containers.for_each(|container| container["resources"] = resources.clone());
    }
}

pub(super) fn container(name: &str, program: &str, args: &[String], part: Part, workload: &Workload) -> Container {
    let (cpu, memory) = match part {
        Part::ApiServer => ("100m", "256Mi"),
        Part::Etcd => ("50m", "128Mi"),
        Part::Flotilla | Part::Controllers | Part::EtcdData | Part::Backup => ("25m", "64Mi"),
        Part::Keeper => ("5m", "32Mi"),
    };
    Container {
        name: name.into(),
        image: Some(workload.image.clone()),
        image_pull_policy: Some(workload.image_pull_policy.clone()),
        command: Some([program.to_owned()].into_iter().chain(args.iter().map(|arg| literal(arg))).collect()),
        resources: Some(manifest::requests(cpu, memory)),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(manifest::restricted_container(&[])),
        ..Default::default()
    }
}

pub(super) fn keys_of(installation: &Installation, part: Part) -> SecretVolumeSource {
    SecretVolumeSource {
        secret_name: Some(installation.keys_name(part)),
        default_mode: Some(0o440),
        ..Default::default()
    }
}

pub(super) fn keys_mount() -> VolumeMount {
    VolumeMount { read_only: Some(true), ..manifest::mount("keys", &keys().0) }
}

/// Gives a workload or a template the user's labels and annotations.
pub(super) fn decorate(object: &mut Value, workload: &Workload) {
    workload.labels.iter().for_each(|(key, value)| object.set_label(key, value));
    workload.annotations.iter().for_each(|(key, value)| object.set_annotation(key, value));
}

pub(super) fn sealed(mut template: Value) -> Value {
    template.set_annotation(TEMPLATE, &digest(&template));
    template
}

/// The kubelet expands `$(NAME)` and `$$` in a command. Only our two variables are meant that way.
fn literal(arg: &str) -> String {
    arg.replace('$', "$$").replace("$$(POD_IP)", "$(POD_IP)").replace("$$(POD_NAME)", "$(POD_NAME)")
}

/// Kubernetes 1.20 cannot apply a port that has no protocol.
fn with_protocols(container: &Value) -> Value {
    let mut container = container.clone();
    let ports = container.at_mut(&["ports"]).and_then(Value::as_array_mut).into_iter().flatten();
    ports.filter(|port| port.str_at(&["protocol"]).is_empty()).for_each(|port| port.set_at(&["protocol"], "TCP"));
    container
}
