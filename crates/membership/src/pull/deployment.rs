//! What `register` makes on a member, under the names that Karmada gives them.

use flotilla_install::components::USER;
use flotilla_runtime::builtin::{DEPLOYMENT, SECRET, SERVICE_ACCOUNT};
use serde_json::json;

use crate::objects::{self, Object};

pub const DEFAULT_NAMESPACE: &str = "karmada-system";
pub const AGENT: &str = "karmada-agent";
/// The name of the Secret with the agent's kubeconfig, and of its one entry.
pub const SECRET_NAME: &str = "karmada-kubeconfig";
const ACCOUNT: &str = "karmada-agent-sa";
const MOUNT: &str = "/etc/kubeconfig";

/// The agent's pods.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub image: String,
    pub replicas: u16,
    pub pull_secrets: Vec<String>,
    /// Flags of `flotilla agent`, besides those that say where its files are.
    pub flags: Vec<String>,
}

pub(super) fn secret(namespace: &str) -> Object {
    Object::new(&SECRET, namespace, SECRET_NAME, json!({}))
}

/// The agent applies whatever is propagated, so its account has every right.
pub(super) fn account(namespace: &str) -> Vec<Object> {
    // Agents for several control planes can stand side by side, each in its namespace.
    let role = if namespace == DEFAULT_NAMESPACE { AGENT.into() } else { format!("{AGENT}:{namespace}") };
    let account = Object::new(&SERVICE_ACCOUNT, namespace, ACCOUNT, json!({}));
    [account].into_iter().chain(objects::all_rights(&role, namespace, ACCOUNT)).collect()
}

pub(super) fn deployment(namespace: &str, name: &str, cluster: &str, workload: &Workload) -> Object {
    let mut args = vec![
        "agent".into(),
        format!("--cluster-name={cluster}"),
        format!("--karmada-kubeconfig={MOUNT}/{SECRET_NAME}"),
        format!("--karmada-kubeconfig-namespace={namespace}"),
    ];
    // A kubelet would expand $(NAME).
    args.extend(workload.flags.iter().map(|flag| flag.replace('$', "$$")));
    let probe = |path, seconds| json!({"httpGet": {"path": path, "port": "health"}, "periodSeconds": seconds, "timeoutSeconds": 5});
    let container = json!({
        "name": AGENT,
        "image": workload.image,
        "imagePullPolicy": "IfNotPresent",
        "args": args,
        "ports": [{"name": "metrics", "containerPort": 8080}, {"name": "health", "containerPort": 10357}],
        "readinessProbe": probe("/readyz", 5),
        "livenessProbe": probe("/healthz", 20),
        "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}},
        "volumeMounts": [{"name": "kubeconfig", "mountPath": MOUNT, "readOnly": true}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({
        "serviceAccountName": ACCOUNT,
        "securityContext": {"runAsNonRoot": true, "runAsUser": USER, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": Vec::from_iter(workload.pull_secrets.iter().map(|name| json!({"name": name}))),
        "containers": [container],
        "volumes": [{"name": "kubeconfig", "secret": {"secretName": SECRET_NAME}}],
    });
    let labels = json!({"app": AGENT});
    let spec = json!({
        "replicas": workload.replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    Object::new(&DEPLOYMENT, namespace, name, json!({"metadata": {"labels": labels}, "spec": spec}))
}
