//! The objects that the control plane keeps for agents, and for those who register one.

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::{
    agent::{self, AGENT_OF, CERTIFICATE_REQUEST, CLUSTER_INFO, TOKEN_GROUP},
    cluster::Cluster,
    keys::{label, namespace},
    names,
    resources::{CLUSTER, CUSTOMIZATION, INTERPRETER_WEBHOOKS, WORK},
};
use flotilla_object::{ApiResource, ObjectExt};
use serde_json::{Value, json};

pub const RBAC: &str = "rbac.authorization.k8s.io";
/// A token may register clusters if it may create this subresource of certificate requests.
pub const REGISTER: &str = "clusteragent";

/// The users that act as the cluster's agent.
pub fn users(cluster: &Cluster) -> Vec<String> {
    let name = &cluster.metadata.name;
    let registered = cluster.metadata.annotation(agent::USER).filter(|user| agent::cluster_of(user) == Some(name));
    [agent::user(name)].into_iter().chain(registered.map(Into::into)).collect()
}

/// An agent's Lease and Secrets, then its roles. RBAC cannot limit a create by name, so it gets them ready-made.
pub fn of_agent(cluster: &Cluster) -> Vec<Value> {
    let (name, secrets) = (&cluster.metadata.name, agent::secrets(&cluster.metadata.name));
    let subjects: Vec<Value> = users(cluster).iter().map(|user| subject("User", user)).collect();
    let role = |end: &str| format!("system:karmada:{name}:{end}");
    let own = |group: &str, resources: &[&str], names: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "resourceNames": names, "verbs": verbs});
    let everywhere = json!([
        own(&CLUSTER.group, &["clusters"], &[name], &["get", "list", "watch", "update", "patch", "delete"]),
        own(&CLUSTER.group, &["clusters/status"], &[name], &["update", "patch"]),
        // Its UID is the control plane's id.
        own("", &["namespaces"], &["kube-system"], &["get"]),
        rule(&CUSTOMIZATION, "", &["get", "list", "watch"]),
        rule(&INTERPRETER_WEBHOOKS, "", &["get", "list", "watch"]),
        rule(&CERTIFICATE_REQUEST, "", &["create", "get"]),
    ]);
    let beside_others = json!([
        own("", &["secrets"], &[&secrets[0], &secrets[1]], &["get", "update", "patch"]),
        own("coordination.k8s.io", &["leases"], &[name], &["get", "update", "patch"]),
    ]);
    let works = json!([
        rule(&WORK, "", &["get", "list", "watch", "update", "patch"]),
        rule(&WORK, "/status", &["update", "patch"]),
    ]);

    let mut objects = vec![object("coordination.k8s.io/v1", "Lease", namespace::CLUSTER, name)];
    objects.extend(secrets.iter().map(|secret| object("v1", "Secret", namespace::CLUSTER, secret)));
    objects.extend(grant(namespace::CLUSTER, &role("agent-secret"), beside_others, &subjects));
    objects.extend(grant(&names::execution_namespace(name), &role("agent-work"), works, &subjects));
    objects.extend(grant("", &role("agent"), everywhere, &subjects));
    let owner =
        json!({"apiVersion": CLUSTER.api_version(), "kind": CLUSTER.kind, "name": name, "uid": cluster.metadata.uid});
    for object in &mut objects {
        object.set_label(AGENT_OF, name);
        object.set_at(&["metadata", "ownerReferences"], [owner.clone()]);
    }
    objects
}

/// Lets anyone read which authority to trust, and a token ask for a certificate.
pub fn of_registration() -> Vec<Value> {
    let read =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [CLUSTER_INFO.1], "verbs": ["get"]}]);
    let ask = json!([
        rule(&CERTIFICATE_REQUEST, "", &["create", "get"]),
        rule(&CERTIFICATE_REQUEST, &format!("/{REGISTER}"), &["create"]),
    ]);
    let anyone = [subject("User", "system:anonymous")];
    let public = grant(CLUSTER_INFO.0, "system:flotilla:cluster-info", read, &anyone);
    public.into_iter().chain(grant("", "system:flotilla:register", ask, &[subject("Group", TOKEN_GROUP)])).collect()
}

/// It names no server: only the one who registers knows at which address the member reaches the control plane.
pub fn cluster_info(authority: &str) -> Value {
    let cluster = json!({"name": "", "cluster": {"certificate-authority-data": BASE64_STANDARD.encode(authority)}});
    let kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "clusters": [cluster]});
    let mut info = object("v1", "ConfigMap", CLUSTER_INFO.0, CLUSTER_INFO.1);
    info.set_at(&["data", "kubeconfig"], kubeconfig.to_string());
    info
}

fn rule(resource: &ApiResource, subresource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [resource.group], "resources": [format!("{}{subresource}", resource.plural)], "verbs": verbs})
}

fn subject(kind: &str, name: &str) -> Value {
    json!({"apiGroup": RBAC, "kind": kind, "name": name})
}

/// A role and its binding; without a namespace, for the whole control plane.
fn grant(namespace: &str, name: &str, rules: Value, subjects: &[Value]) -> [Value; 2] {
    let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
    let [mut role, mut binding] =
        ["", "Binding"].map(|end| object(&format!("{RBAC}/v1"), &format!("{kind}{end}"), namespace, name));
    role["rules"] = rules;
    binding["roleRef"] = subject(kind, name);
    binding["subjects"] = subjects.into();
    [role, binding]
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object.set_at(&["metadata", "namespace"], namespace);
    }
    object.set_label(label::SYSTEM, "true");
    object
}
