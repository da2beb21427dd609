//! From a Karmada to an [`Installation`]. Each field is carried over, superseded or refused. Pure.

mod flotilla;

use std::time::Duration;

use flotilla_api::operator::{self as api, FINALIZER, Karmada, Superseded};
use flotilla_object::ObjectExt;
use jiff::SignedDuration;
use serde_json::{Map, Value};

use super::Options;
use crate::shape::Unset;
use crate::{
    BackupSchedule, ETCD_TAG, Etcd, Exposure, ExternalEtcd, Installation, KUBERNETES_REGISTRY, KUBERNETES_TAG,
    LocalEtcd, Manager, ServiceType, Storage, Workload,
};

const API_SERVER: &str = "spec.components.karmadaAPIServer";
const ETCD: &str = "spec.components.etcd";

pub(super) struct Conversion {
    /// Without key material, which lies in Secrets.
    pub installation: Installation,
    /// What is left to be chosen for the host.
    pub unset: Unset,
    pub superseded: Vec<Superseded>,
    /// Each starts with the path of a field. With any, the installation is not to be used.
    pub problems: Vec<String>,
}

/// Enough of the installation to find it on the host. The names are those that Karmada's operator gives.
pub(super) fn identity(karmada: &Karmada) -> Installation {
    let name = &karmada.metadata.name;
    Installation {
        name: if name.contains("karmada") { name.clone() } else { format!("{name}-karmada") },
        namespace: karmada.metadata.namespace.clone(),
        manager: Manager::Operator,
        ..Installation::default()
    }
}

/// `a` and `a-karmada` would share their objects. They belong to the one that has them, or else to the older.
pub(super) fn rivalry<'a>(karmada: &Karmada, all: impl Iterator<Item = &'a Karmada>) -> Option<String> {
    let rank = |karmada: &Karmada| {
        let meta = &karmada.metadata;
        (!meta.has_finalizer(FINALIZER), meta.creation_timestamp, meta.name.clone())
    };
    let name = identity(karmada).name;
    let mut neighbours = all.filter(|other| other.metadata.namespace == karmada.metadata.namespace);
    let rival = neighbours.find(|other| {
        other.metadata.name != karmada.metadata.name && identity(other).name == name && rank(other) < rank(karmada)
    })?;
    Some(format!("metadata.name: the Karmada {} has the objects named {name}-*; choose another", rival.metadata.name))
}

pub(super) fn convert(karmada: &Karmada, options: &Options) -> Conversion {
    let spec = &karmada.spec;
    let components = spec.components.clone().unwrap_or_default();
    let registry = spec.private_registry.as_ref().map(|private| private.registry.trim_end_matches('/'));
    let registry = registry.filter(|registry| !registry.is_empty()).unwrap_or(KUBERNETES_REGISTRY);

    let mut out =
        Conversion { installation: identity(karmada), unset: Unset::ALL, superseded: Vec::new(), problems: Vec::new() };
    out.installation.image_pull_secrets.clone_from(&spec.image_pull_secrets);
    out.host(&spec.host_cluster);
    out.validity(&spec.custom_certificate);
    out.etcd(&components.etcd, registry);
    out.kubernetes(&components, registry);
    out.flotilla(spec, &components, &options.image);
    spec.backup.iter().for_each(|backup| out.backup(backup));
    if spec.crd_tarball.is_some() {
        out.supersede("spec.crdTarball", "the CRDs are built in");
    }
    out
}

impl Conversion {
    fn supersede(&mut self, field: impl Into<String>, reason: impl Into<String>) {
        self.superseded.push(Superseded { field: field.into(), reason: reason.into() });
    }

    fn refuse(&mut self, field: &str, problem: &str) {
        self.problems.push(format!("{field}: {problem}"));
    }

    fn host(&mut self, host: &api::HostCluster) {
        if host.secret_ref.name.is_empty() && !(host.api_endpoint.is_empty() && host.secret_ref.namespace.is_empty()) {
            self.refuse("spec.hostCluster.secretRef.name", "another host cluster needs its credentials");
        }
        if !host.networking.dns_domain.is_empty() {
            self.installation.dns_domain.clone_from(&host.networking.dns_domain);
        }
    }

    fn validity(&mut self, given: &api::CustomCertificate) {
        const FIELD: &str = "spec.customCertificate.leafCertValidity";
        let validity = match (given.leaf_cert_validity_days, given.leaf_cert_validity.as_str()) {
            (None, "") => return,
            (Some(days), "") => u64::try_from(days).ok().map(|days| Duration::from_hours(24 * days)),
            (None, text) => text.parse::<SignedDuration>().ok().and_then(|span| span.try_into().ok()),
            (Some(_), _) => return self.refuse(FIELD, "set either it or leafCertValidityDays"),
        };
        match validity {
            Some(validity) => self.installation.certificates.validity = validity,
            None => self.refuse(FIELD, "it must be a duration such as 8760h or 10m"),
        }
    }

    fn backup(&mut self, given: &api::Backup) {
        let keep = given.keep.try_into().unwrap_or_default();
        let backup = BackupSchedule { schedule: given.schedule.clone(), keep, claim: given.claim_name.clone() };
        self.problems.extend(backup.problems().iter().map(|problem| format!("spec.backup.{problem}")));
        self.installation.backup = Some(backup);
    }

    fn etcd(&mut self, etcd: &api::Etcd, registry: &str) {
        if let Some(external) = &etcd.external {
            if etcd.local.is_some() {
                self.refuse(ETCD, "set either local or external");
            }
            let (servers, prefix) = (external.endpoints.clone(), external.key_prefix.clone());
            self.installation.etcd = Etcd::External(ExternalEtcd { servers, prefix, tls: None });
            return;
        }
        let given = etcd.local.clone().unwrap_or_default();
        let image = image(&given.program.pods, registry, "etcd", ETCD_TAG);
        let workload = self.program(&format!("{ETCD}.local"), &given.program, image);
        self.unset.etcd = given.program.pods.replicas.is_none();
        self.unset.storage = given.volume_data == api::VolumeData::default();
        let sans = [given.server_cert_sans, given.peer_cert_sans].concat();
        let storage = self.storage(given.volume_data).unwrap_or(LocalEtcd::default().storage);
        self.installation.etcd = Etcd::Local(Box::new(LocalEtcd { workload, storage, sans }));
    }

    fn storage(&mut self, volume: api::VolumeData) -> Option<Storage> {
        let field = format!("{ETCD}.local.volumeData");
        match (volume.volume_claim, volume.host_path, volume.empty_dir) {
            (None, None, None) => None,
            (Some(template), None, None) => {
                if template.at(&["spec"]).is_none() {
                    self.refuse(&format!("{field}.volumeClaim.spec"), "it is required");
                }
                Some(Storage::Claim { template })
            }
            (None, Some(api::HostPath { path, type_ }), None) => {
                let field = format!("{field}.hostPath.type");
                match type_.as_str() {
                    "" | "DirectoryOrCreate" => {}
                    "Directory" => self.supersede(field, "each member's directory is made below the path"),
                    _ => self.refuse(&field, "etcd needs a directory: use DirectoryOrCreate"),
                }
                Some(Storage::HostPath { path })
            }
            (None, None, Some(source)) => Some(Storage::EmptyDir { source }),
            _ => {
                self.refuse(&field, "set only one of volumeClaim, hostPath and emptyDir");
                None
            }
        }
    }

    fn kubernetes(&mut self, components: &api::Components, registry: &str) {
        let given = components.karmada_api_server.clone().unwrap_or_default();
        let pods = &given.server.gated.program.pods;
        self.unset.api_server = pods.replicas.is_none();
        let server =
            self.gated(API_SERVER, &given.server.gated, image(pods, registry, "kube-apiserver", KUBERNETES_TAG));

        // A controller manager may not be newer than its API server.
        let tag = pods.image_tag.split('@').next().filter(|tag| !tag.is_empty()).unwrap_or(KUBERNETES_TAG);
        let api::ControllerManager { gated, controllers } =
            components.kube_controller_manager.clone().unwrap_or_default();
        let image = image(&gated.program.pods, registry, "kube-controller-manager", tag);
        let mut manager = self.gated("spec.components.kubeControllerManager", &gated, image);
        if !controllers.is_empty() && gated.program.extra_args.contains_key("controllers") {
            self.refuse("spec.components.kubeControllerManager.controllers", "set either it or extraArgs.controllers");
        } else if !controllers.is_empty() {
            manager.extra_args.push(format!("--controllers={}", controllers.join(",")));
        }
        self.installation.controller_manager = manager;

        self.exposure(&given);
        if !given.service_subnet.is_empty() {
            self.installation.service_subnet = given.service_subnet;
        }
        self.installation.certificates.sans = given.server.cert_sans;
        self.installation.api_server = Workload {
            extra_volumes: given.extra_volumes,
            extra_volume_mounts: given.extra_volume_mounts,
            sidecars: given.sidecar_containers,
            ..server
        };
    }

    fn exposure(&mut self, given: &api::ApiServer) {
        let service_type = match given.service_type {
            api::ServiceType::ClusterIp => ServiceType::ClusterIp,
            api::ServiceType::NodePort => ServiceType::NodePort,
            api::ServiceType::LoadBalancer => ServiceType::LoadBalancer,
        };
        if given.node_port.is_some() && service_type == ServiceType::ClusterIp {
            self.refuse(&format!("{API_SERVER}.nodePort"), "it needs the serviceType NodePort or LoadBalancer");
        }
        let load_balancer_class = Some(given.load_balancer_class.clone()).filter(|class| !class.is_empty());
        if load_balancer_class.is_some() && service_type != ServiceType::LoadBalancer {
            self.refuse(&format!("{API_SERVER}.loadBalancerClass"), "it needs the serviceType LoadBalancer");
        }
        self.installation.exposure = Exposure {
            service_type,
            node_port: given.node_port.and_then(|port| port.try_into().ok()),
            load_balancer_class,
            annotations: given.service_annotations.clone(),
            ..Exposure::default()
        };
    }

    fn gated(&mut self, field: &str, given: &api::Gated, image: String) -> Workload {
        Workload { feature_gates: given.feature_gates.clone(), ..self.program(field, &given.program, image) }
    }

    fn program(&mut self, field: &str, given: &api::Program, image: String) -> Workload {
        let extra_args = given.extra_args.iter().map(|(name, value)| flag(name, value)).collect();
        Workload { extra_args, ..self.workload(field, &given.pods, image) }
    }

    fn workload(&mut self, field: &str, pods: &api::Pods, image: String) -> Workload {
        let mut workload = Workload {
            labels: pods.labels.clone(),
            annotations: pods.annotations.clone(),
            resources: pods.resources.clone().filter(is_set),
            priority_class: pods.priority_class_name.clone(),
            tolerations: pods.tolerations.clone(),
            affinity: pods.affinity.clone().filter(is_set),
            node_selector: pods.node_selector.clone(),
            ..Workload::of(image)
        };
        match pods.image_pull_policy.as_str() {
            "" => {}
            policy @ ("Always" | "IfNotPresent" | "Never") => workload.image_pull_policy = policy.into(),
            _ => self.refuse(&format!("{field}.imagePullPolicy"), "it must be Always, IfNotPresent or Never"),
        }
        match pods.replicas.map(u32::try_from) {
            None => {}
            Some(Ok(count)) => workload.replicas = count,
            Some(Err(_)) => self.refuse(&format!("{field}.replicas"), "it cannot be negative"),
        }
        if let Some(budget) = &pods.pod_disruption_budget_config {
            let both = [("minAvailable", &budget.min_available), ("maxUnavailable", &budget.max_unavailable)];
            let set: Map<_, _> =
                both.into_iter().filter_map(|(key, value)| Some((key.into(), value.clone()?))).collect();
            if set.len() != 1 {
                self.refuse(&format!("{field}.podDisruptionBudgetConfig"), "set either minAvailable or maxUnavailable");
            }
            workload.disruption_budget = Some(set.into());
        }
        workload
    }
}

/// `resources: {}` is how manifests leave a field unset.
fn is_set(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| !fields.is_empty())
}

fn flag(name: &str, value: &str) -> String {
    format!("--{}={value}", name.trim_start_matches('-'))
}

fn image(pods: &api::Pods, registry: &str, program: &str, default_tag: &str) -> String {
    let tag = if pods.image_tag.is_empty() { default_tag } else { &pods.image_tag };
    match pods.image_repository.as_str() {
        "" => format!("{registry}/{program}:{tag}"),
        repository => format!("{repository}:{tag}"),
    }
}

#[cfg(test)]
pub(super) mod tests;
