//! The objects of each stage, as a pure function of the request and of what has been settled.

use flotilla_install::encryption::{KEY_FILE, Mode};
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::SECRET;
use flotilla_runtime::manifest;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Secret, Service, ServicePort, ServiceSpec};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::members::PEER_PORT;
use super::names::{ADMISSION_PORT, API_PORT, ETCD_PORT, KUBECONFIG_KEY};
use super::record::Settled;
use super::servers::STATUS_PORT;
use super::spread::Taken;
use super::vault::Vault;
use super::{Installation, Part, ServiceType, Stage, Storage, Stored, Workload, names, objects, pod, rights};

pub(super) struct Desired<'a> {
    pub wanted: &'a Installation,
    pub settled: &'a Settled,
    pub started: bool,
    pub vault: &'a Vault,
    /// The URL in the admin's kubeconfig.
    pub server: &'a str,
    pub host_minor: u32,
    /// Of the API server, unless the user configures encryption.
    pub encryption: Mode,
}

/// What a first installation creates. Its Secrets name their files and hold nothing.
pub fn manifests(installation: &Installation, host_minor: u32) -> Vec<(Stage, Vec<Value>)> {
    let settled = Settled { apart: true, ..Settled::default() };
    let record = Stored { installation: installation.clone(), settled, ..Stored::default() };
    let vault = Vault::default().with_external(installation);
    let desired = Desired { host_minor, ..Desired::new(&record, &vault) };
    let of_stage = |stage| {
        let mut all = match (stage, installation.local_etcd()) {
            (Stage::Certificates, _) => {
                vec![objects::namespace(&installation.namespace), record.object(), vault.object(installation)]
            }
            (Stage::Etcd, Some(etcd)) if matches!(etcd.storage, Storage::HostPath { .. }) => {
                installation.members().iter().map(|member| desired.preparer(etcd, member, &Taken::default())).collect()
            }
            _ => Vec::new(),
        };
        all.extend(desired.objects(stage));
        let secrets = all.iter_mut().filter(|object| object.kind() == SECRET.kind);
        secrets.filter_map(|it| it["data"].as_object_mut()).flatten().for_each(|(_, content)| *content = "".into());
        (stage, all)
    };
    Stage::ALL.map(of_stage).into()
}

impl<'a> Desired<'a> {
    /// Of what the record asks for, with nothing known of the host.
    pub fn new(record: &'a Stored, vault: &'a Vault) -> Self {
        let Stored { installation: wanted, settled, started, .. } = record;
        Self { wanted, settled, started: *started, vault, server: "", host_minor: 0, encryption: Mode::Encrypt }
    }

    /// The objects that stay for as long as the installation runs.
    pub fn objects(&self, stage: Stage) -> Vec<Value> {
        let wanted = self.wanted;
        let (part, workload, workloads) = match stage {
            // The Services come before any pod, so that no resolver learns that their names don't exist.
            Stage::Certificates => return [self.services(), self.secrets()].concat(),
            Stage::Etcd => {
                let Some(etcd) = wanted.local_etcd() else { return self.keeper() };
                let members = wanted.members();
                let claims = members.iter().filter_map(|member| self.claim(etcd, member));
                let sets = members.iter().map(|it| self.member(etcd, it));
                (Part::Etcd, &etcd.workload, claims.chain(sets).chain(self.keeper()).collect())
            }
            Stage::ApiServer => (Part::ApiServer, &wanted.api_server, vec![self.api_server()]),
            Stage::Flotilla => (Part::Flotilla, &wanted.flotilla, vec![self.flotilla()]),
            Stage::Controllers => {
                let all = [self.controllers()].into_iter().chain(self.backup_job());
                (Part::Controllers, &wanted.controller_manager, all.collect())
            }
        };
        workloads.into_iter().chain(self.budget(part, workload)).collect()
    }

    pub fn all(&self) -> Vec<Value> {
        Stage::ALL.into_iter().flat_map(|stage| self.objects(stage)).collect()
    }

    pub fn api_service(&self) -> Value {
        let exposure = &self.wanted.exposure;
        let node_port = exposure.node_port.map(i32::from).or_else(|| self.settled.node_port?.try_into().ok());
        let node_port = node_port.filter(|_| exposure.service_type != ServiceType::ClusterIp);
        let spec = ServiceSpec {
            type_: Some(exposure.service_type.name().into()),
            ports: Some(vec![ServicePort { node_port, ..port("https", API_PORT) }]),
            load_balancer_class: exposure.load_balancer_class.clone(),
            ..Default::default()
        };
        let mut service = self.service(Part::ApiServer, spec);
        exposure.annotations.iter().for_each(|(key, value)| service.set_annotation(key, value));
        service
    }

    fn services(&self) -> Vec<Value> {
        let inner = |ports| ServiceSpec { type_: Some("ClusterIP".into()), ports: Some(ports), ..Default::default() };
        let flotilla =
            self.service(Part::Flotilla, inner(vec![port("admission", ADMISSION_PORT), port("metrics", STATUS_PORT)]));
        let etcd = self.wanted.local_etcd().map(|etcd| {
            let mut spec = inner(vec![port("client", ETCD_PORT), port("peer", PEER_PORT)]);
            if etcd.workload.replicas > 1 {
                // Members get ready only by finding each other.
                spec.cluster_ip = Some("None".into());
                spec.publish_not_ready_addresses = Some(true);
            }
            self.service(Part::Etcd, spec)
        });
        [self.api_service(), flotilla].into_iter().chain(etcd).collect()
    }

    fn service(&self, part: Part, spec: ServiceSpec) -> Value {
        let spec = ServiceSpec { selector: Some(self.wanted.selector(part)), ..spec };
        json!(Service {
            metadata: self.wanted.metadata(&self.wanted.object_name(part), part),
            spec: Some(spec),
            status: None
        })
    }

    pub fn secrets(&self) -> Vec<Value> {
        let Self { wanted, vault, .. } = self;
        let secret = |name: String, part, files: Vec<(String, String)>| {
            let data = files.into_iter().map(|(file, text)| (file, ByteString(text.into()))).collect();
            json!(Secret { metadata: wanted.metadata(&name, part), data: Some(data), ..Default::default() })
        };
        let etcd = wanted.members().first().map(|member| (Part::Etcd, self.etcd_component(member)));
        let servers = [
            (Part::ApiServer, self.api_server_component()),
            (Part::Flotilla, self.flotilla_component()),
            (Part::Controllers, self.controllers_component()),
        ];
        let keeper = wanted.has_keeper().then(|| (Part::Keeper, self.keeper_component()));
        let mounted = etcd.into_iter().chain(servers).chain(keeper).map(|(part, component)| {
            let mut files = pod::files(&component);
            // Both at all times, since a pod of either mode may be restarted while the next ones roll out.
            if part == Part::ApiServer && (!wanted.has_own_encryption() || vault.plane_file(KEY_FILE).is_some()) {
                files.extend(Mode::ALL.map(|mode| mode.file().to_owned()));
            }
            let contents = files.into_iter().map(|file| (vault.mounted(wanted, part, &file), file));
            secret(wanted.keys_name(part), part, contents.map(|(text, file)| (file, text)).collect())
        });
        let admin = [KUBECONFIG_KEY, "kubeconfig"].map(|key| (key.to_owned(), vault.admin(self.server)));
        mounted.chain([secret(names::admin_secret(&wanted.name), Part::ApiServer, admin.into())]).collect()
    }

    /// A lone replica gets none unless asked, since it could only block a drain or allow everything.
    fn budget(&self, part: Part, workload: &Workload) -> Option<Value> {
        // A count of what is away would miss a member whose StatefulSet is being replaced.
        let default = if part == Part::Etcd { json!({"minAvailable": 2}) } else { json!({"maxUnavailable": 1}) };
        let several = (workload.replicas > 1).then_some(default);
        let bounds = workload.disruption_budget.clone().or(several)?;
        let spec = PodDisruptionBudgetSpec {
            selector: Some(manifest::selector(self.wanted.selector(part))),
            ..Default::default()
        };
        let metadata = self.wanted.metadata(&self.wanted.object_name(part), part);
        let mut budget = json!(PodDisruptionBudget { metadata, spec: Some(spec), status: None });
        // The beta version, which is all that Kubernetes 1.20 has, has the same fields.
        budget["apiVersion"] = rights::budget(self.host_minor).api_version().into();
        for key in ["minAvailable", "maxUnavailable"] {
            if let Some(bound) = bounds.at(&[key]) {
                budget["spec"][key] = bound.clone();
            }
        }
        Some(budget)
    }
}

fn port(name: &str, number: u16) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        port: number.into(),
        target_port: Some(IntOrString::Int(number.into())),
        protocol: Some("TCP".into()),
        ..Default::default()
    }
}
