//! What all of an installation's pods have in common.

use flotilla_install::components::{Component, Mount, USER, flag};
use flotilla_object::{ObjectExt, digest};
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

/// The template of the pods that run `component`.
pub(super) fn template(installation: &Installation, part: Part, workload: &Workload, component: Component) -> Value {
    let mut component = component.with(&workload.extra_args);
    if !workload.feature_gates.is_empty() {
        let gates: Vec<_> = workload.feature_gates.iter().map(|(name, on)| format!("{name}={on}")).collect();
        component.args.push(flag("feature-gates", gates.join(",")));
    }
    let mut main = container(component.program.name(), component.program.name(), &component.args, part, workload);
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    main["env"] = json!([field("POD_NAME", "metadata.name"), field("POD_IP", "status.podIP")]);
    main["ports"] = component.ports.iter().map(|port| json!({"containerPort": port, "protocol": "TCP"})).collect();
    main["volumeMounts"] = [keys_mount()].into_iter().chain(workload.extra_volume_mounts.iter().cloned()).collect();
    let scheme = if component.readiness.tls.is_some() { "HTTPS" } else { "HTTP" };
    main["readinessProbe"] = json!({
        "httpGet": {"scheme": scheme, "port": component.readiness.port, "path": component.readiness.path},
        "periodSeconds": 1,
        "timeoutSeconds": 5,
        "failureThreshold": 5,
    });

    let mut template = blank(installation, part, workload);
    let keys = json!({"name": "keys", "secret": {"secretName": installation.keys_name(part), "defaultMode": 0o440}});
    template["spec"]["volumes"] = [keys].into_iter().chain(workload.extra_volumes.iter().cloned()).collect();
    template["spec"]["containers"] = [main].into_iter().chain(workload.sidecars.iter().map(with_protocols)).collect();
    template
}

/// A template that has no container yet.
pub(super) fn blank(installation: &Installation, part: Part, workload: &Workload) -> Value {
    let apart = json!({
        "labelSelector": {"matchLabels": installation.selector(part)},
        "topologyKey": "kubernetes.io/hostname",
    });
    let mut affinity = json!({
        "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]},
    });
    for (key, rules) in workload.affinity.iter().filter_map(Value::as_object).flatten().filter(|it| !it.1.is_null()) {
        affinity[key] = rules.clone();
    }
    let mut spec = json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 15,
        "affinity": affinity,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,
            // Otherwise each mount would loosen the mode of etcd's directory.
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    let secrets = installation.image_pull_secrets.iter().map(|name| json!({"name": name}));
    for (key, value) in [
        ("imagePullSecrets", secrets.collect()),
        ("priorityClassName", json!(workload.priority_class)),
        ("tolerations", json!(workload.tolerations)),
        ("nodeSelector", json!(workload.node_selector)),
    ] {
        if ![json!(""), json!([]), json!({})].contains(&value) {
            spec[key] = value;
        }
    }
    let mut template = json!({"metadata": {"labels": installation.selector(part)}, "spec": spec});
    template.set_label("app.kubernetes.io/name", part.name());
    template.set_label("app.kubernetes.io/instance", &installation.name);
    decorate(&mut template, workload);
    template
}

pub(super) fn container(name: &str, program: &str, args: &[String], part: Part, workload: &Workload) -> Value {
    let (cpu, memory) = match part {
        Part::ApiServer => ("100m", "256Mi"),
        Part::Etcd => ("50m", "128Mi"),
        Part::Flotilla | Part::Controllers | Part::EtcdData => ("25m", "64Mi"),
    };
    let requests = json!({"requests": {"cpu": cpu, "memory": memory}});
    json!({
        "name": name,
        "image": workload.image,
        "imagePullPolicy": workload.image_pull_policy,
        "command": Vec::from_iter([program.to_owned()].into_iter().chain(args.iter().map(|arg| literal(arg)))),
        "resources": workload.resources.as_ref().unwrap_or(&requests),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

pub(super) fn keys_mount() -> Value {
    json!({"name": "keys", "mountPath": keys().0, "readOnly": true})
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

pub(super) fn push(object: &mut Value, pointer: &str, item: Value) {
    if let Some(list) = object.pointer_mut(pointer).and_then(Value::as_array_mut) {
        list.push(item);
    }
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
