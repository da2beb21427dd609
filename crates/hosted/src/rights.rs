//! The kinds that an installation is made of, and what its installer must be allowed to do.

use flotilla_object::ApiResource;
pub(super) use flotilla_runtime::builtin::{CLAIM, STATEFUL_SET};
use flotilla_runtime::builtin::{CONFIG_MAP, DEPLOYMENT, POD, ROLE, ROLE_BINDING, SECRET, SERVICE, SERVICE_ACCOUNT};

use super::Manager;

pub(super) static VOLUME: ApiResource = ApiResource::cluster_scoped("", "v1", "PersistentVolume", "persistentvolumes");
pub(super) static STORAGE_CLASS: ApiResource =
    ApiResource::cluster_scoped("storage.k8s.io", "v1", "StorageClass", "storageclasses");

/// One rule of a role.
#[derive(Clone, Debug, PartialEq)]
pub struct Right {
    pub group: &'static str,
    /// It may name a subresource, as `pods/log` does.
    pub resource: &'static str,
    pub namespaced: bool,
    pub verbs: &'static [&'static str],
}

pub(super) fn budget(host_minor: u32) -> &'static ApiResource {
    static BETA: ApiResource =
        ApiResource::namespaced("policy", "v1beta1", "PodDisruptionBudget", "poddisruptionbudgets");
    static STABLE: ApiResource = ApiResource::namespaced("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets");
    if host_minor == 20 { &BETA } else { &STABLE }
}

pub(super) fn cron_job(host_minor: u32) -> &'static ApiResource {
    static BETA: ApiResource = ApiResource::namespaced("batch", "v1beta1", "CronJob", "cronjobs");
    static STABLE: ApiResource = ApiResource::namespaced("batch", "v1", "CronJob", "cronjobs");
    if host_minor == 20 { &BETA } else { &STABLE }
}

/// Every kind whose objects carry [`INSTANCE_LABEL`](super::INSTANCE_LABEL).
pub fn kinds(host_minor: u32) -> Vec<&'static ApiResource> {
    [kinds_of(Manager::Init, host_minor), vec![cron_job(host_minor)]].concat()
}

/// Those that one front end makes. The operator renews certificates itself, and so needs no right to hand out roles.
pub(super) fn kinds_of(manager: Manager, host_minor: u32) -> Vec<&'static ApiResource> {
    let own = match manager {
        Manager::Init => vec![&SERVICE_ACCOUNT, &ROLE, &ROLE_BINDING],
        Manager::Operator => vec![cron_job(host_minor)],
    };
    [vec![&DEPLOYMENT, &STATEFUL_SET, &POD, &SERVICE, budget(host_minor), &CLAIM, &SECRET, &CONFIG_MAP], own].concat()
}

/// All that installing, changing and removing can ask of a host.
pub fn rights(manager: Manager, host_minor: u32) -> Vec<Right> {
    let own = kinds_of(manager, host_minor).into_iter().map(|kind| {
        let verbs: &[&str] = match &*kind.plural {
            "configmaps" => &["get", "list", "create", "update", "delete"],
            "secrets" => &["get", "list", "create", "update", "patch", "delete"],
            _ => &["get", "list", "create", "patch", "delete"],
        };
        Right { group: &kind.group, resource: &kind.plural, namespaced: true, verbs }
    });
    let right = |group, resource, namespaced, verbs| Right { group, resource, namespaced, verbs };
    own.chain([
        right("", "pods/log", true, &["get"]),
        right("", "events", true, &["list"]),
        right("", "namespaces", false, &["get", "create"]),
        right("", "nodes", false, &["get", "list"]),
        right("", "persistentvolumes", false, &["get"]),
        right("storage.k8s.io", "storageclasses", false, &["get"]),
    ])
    .collect()
}
