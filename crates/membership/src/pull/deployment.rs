//! What `register` makes on a member, under the names that Karmada gives them.

use flotilla_runtime::builtin::{DEPLOYMENT, SECRET, SERVICE_ACCOUNT};
use flotilla_runtime::manifest;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{
    Container, ContainerPort, PodSpec, PodTemplateSpec, Secret, SecretVolumeSource, ServiceAccount, Volume, VolumeMount,
};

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
    Object::new(&SECRET, namespace, SECRET_NAME, Secret::default())
}

/// The agent applies whatever is propagated, so its account has every right.
pub(super) fn account(namespace: &str) -> Vec<Object> {
    // Agents for several control planes can stand side by side, each in its namespace.
    let role = if namespace == DEFAULT_NAMESPACE { AGENT.into() } else { format!("{AGENT}:{namespace}") };
    let account = Object::new(&SERVICE_ACCOUNT, namespace, ACCOUNT, ServiceAccount::default());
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
    let port =
        |name: &str, container_port| ContainerPort { name: Some(name.into()), container_port, ..Default::default() };
    let container = Container {
        name: AGENT.into(),
        image: Some(workload.image.clone()),
        image_pull_policy: Some("IfNotPresent".into()),
        args: Some(args),
        ports: Some(vec![port("metrics", 8080), port("health", 10357)]),
        readiness_probe: Some(manifest::probe("health", "/readyz", 5)),
        liveness_probe: Some(manifest::probe("health", "/healthz", 20)),
        resources: Some(manifest::requests("20m", "64Mi")),
        volume_mounts: Some(vec![VolumeMount { read_only: Some(true), ..manifest::mount("kubeconfig", MOUNT) }]),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(manifest::restricted_container(&[])),
        ..Default::default()
    };
    let kubeconfig = SecretVolumeSource { secret_name: Some(SECRET_NAME.into()), ..Default::default() };
    let pod = PodSpec {
        service_account_name: Some(ACCOUNT.into()),
        security_context: Some(manifest::restricted_pod()),
        // Even if it is empty, so that registering again takes away those that are no longer wanted.
        image_pull_secrets: Some(manifest::pull_secrets(&workload.pull_secrets)),
        containers: vec![container],
        volumes: Some(vec![Volume { name: "kubeconfig".into(), secret: Some(kubeconfig), ..Default::default() }]),
        ..Default::default()
    };
    let labels = || manifest::string_map(&[("app", AGENT)]);
    let spec = DeploymentSpec {
        replicas: Some(workload.replicas.into()),
        selector: manifest::selector(labels()),
        template: PodTemplateSpec { metadata: Some(manifest::labelled(labels())), spec: Some(pod) },
        ..Default::default()
    };
    Object::new(
        &DEPLOYMENT,
        namespace,
        name,
        Deployment { metadata: manifest::labelled(labels()), spec: Some(spec), status: None },
    )
}
