//! The names, labels and ports of an installation's objects. Selectors are made of them, so none may change.

use flotilla_object::StringMap;
use flotilla_runtime::manifest;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Installation, Workload};

/// On every object and pod, with the installation's name.
pub const INSTANCE_LABEL: &str = "flotilla.io/installation";
pub(super) const PART_LABEL: &str = "flotilla.io/component";
pub(super) const MEMBER_LABEL: &str = "flotilla.io/member";
/// The admin's kubeconfig, in its Secret.
pub const KUBECONFIG_KEY: &str = "karmada.config";

/// Of the API server and its Service.
pub const API_PORT: u16 = 5443;
pub(super) const ETCD_PORT: u16 = 2379;
pub(super) const ADMISSION_PORT: u16 = 8443;

/// A set of pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Etcd,
    ApiServer,
    Flotilla,
    Controllers,
    /// The short-lived pods that make and delete etcd's directories, and swap its members.
    EtcdData,
    Keeper,
    /// The pods of scheduled backups.
    Backup,
}

impl Part {
    /// Those that mount a Secret of their own.
    pub(super) const WITH_KEYS: [Self; 5] =
        [Self::Etcd, Self::ApiServer, Self::Flotilla, Self::Controllers, Self::Keeper];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "apiserver",
            Self::Flotilla => "flotilla",
            Self::Controllers => "kube-controller-manager",
            Self::EtcdData => "etcd-data",
            Self::Keeper => "keeper",
            Self::Backup => "backup",
        }
    }
}

pub(super) fn record(installation: &str) -> String {
    format!("{installation}-installation")
}

pub(super) fn vault(installation: &str) -> String {
    format!("{installation}-pki")
}

pub(super) fn admin_secret(installation: &str) -> String {
    format!("{installation}-admin-config")
}

impl Installation {
    /// Of the part's workload, Service and disruption budget.
    pub fn object_name(&self, part: Part) -> String {
        format!("{}-{}", self.name, part.name())
    }

    /// The Secret that the part's pods mount.
    pub(super) fn keys_name(&self, part: Part) -> String {
        format!("{}-keys", self.object_name(part))
    }

    /// The name of the part's Service, for pods on the host.
    pub(super) fn service_host(&self, part: Part) -> String {
        format!("{}.{}.svc", self.object_name(part), self.namespace)
    }

    /// Every name by which the part's Service can be reached.
    pub(super) fn service_hosts(&self, part: Part) -> Vec<String> {
        let (name, host) = (self.object_name(part), self.service_host(part));
        vec![format!("{name}.{}", self.namespace), name, format!("{host}.{}", self.dns_domain), host]
    }

    /// The names of etcd's members, which are also those of their StatefulSets.
    pub(super) fn members(&self) -> Vec<String> {
        let name = self.object_name(Part::Etcd);
        match self.local_etcd().map(|etcd| etcd.workload.replicas) {
            None => Vec::new(),
            Some(1) => vec![name],
            Some(_) => ["a", "b", "c"].map(|letter| format!("{name}-{letter}")).into(),
        }
    }

    /// The name of the pod of one of several members.
    pub(super) fn member_host(&self, member: &str) -> String {
        format!("{member}-0.{}.{}", self.service_host(Part::Etcd), self.dns_domain)
    }

    /// The member's directory within a host path. No namespace has a `_`, so no two members share one.
    pub(super) fn member_directory(&self, member: &str) -> String {
        format!("{}_{member}", self.namespace)
    }

    pub(super) fn workloads(&self) -> Vec<(Part, &Workload)> {
        let etcd = self.local_etcd().map(|etcd| (Part::Etcd, &etcd.workload));
        let servers = [
            (Part::ApiServer, &self.api_server),
            (Part::Flotilla, &self.flotilla),
            (Part::Controllers, &self.controller_manager),
        ];
        etcd.into_iter().chain(servers).collect()
    }

    pub(super) fn selector(&self, part: Part) -> StringMap {
        manifest::string_map(&[(INSTANCE_LABEL, &self.name), (PART_LABEL, part.name())])
    }

    /// The metadata of an object that outlives a removal, and so has no owner.
    pub(super) fn lasting(&self, name: &str) -> ObjectMeta {
        let labels =
            manifest::string_map(&[(INSTANCE_LABEL, &self.name), ("app.kubernetes.io/managed-by", "flotilla")]);
        ObjectMeta { labels: Some(labels), ..manifest::named_in(&self.namespace, name) }
    }

    /// The metadata of any other object.
    pub(super) fn metadata(&self, name: &str, part: Part) -> ObjectMeta {
        let mut metadata = self.lasting(name);
        metadata.labels.get_or_insert_default().insert(PART_LABEL.into(), part.name().into());
        metadata.owner_references = self.owner.clone().map(|owner| vec![manifest::owner(owner)]);
        metadata
    }
}
