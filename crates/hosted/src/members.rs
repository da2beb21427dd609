//! etcd's members, and the pods that make and delete their directories.
//!
//! Each member is a StatefulSet of its own, since only so can each be tied to the node that has its directory.

use std::net::Ipv4Addr;

use flotilla_install::components::{Component, Etcd, Probe, flag};
use flotilla_object::ObjectExt;
use flotilla_runtime::manifest;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{
    Container, HostPathVolumeSource, PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Pod, PodSecurityContext,
    PodSpec, Toleration, Volume,
};
use serde_json::{Value, json};

use super::desired::Desired;
use super::names::{ETCD_PORT, MEMBER_LABEL};
use super::pod::Server;
use super::replacement::Phase;
use super::spread::{self, Taken};
use super::{LocalEtcd, Part, Storage, Workload, keeper, pod};

pub(super) const PEER_PORT: u16 = 2380;
const HEALTH_PORT: u16 = 2381;
/// On a member's StatefulSet, so that losing the record cannot move the member.
pub(super) const NODE: &str = "flotilla.io/node";
const VOLUME: &str = "data";
const VOLUME_PATH: &str = "/var/lib/etcd";
/// Within a member's directory, whose top may be a file system's.
pub(super) const DATA: &str = "data";

impl Desired<'_> {
    pub fn etcd_component(&self, member: &str) -> Component {
        let members = self.wanted.members();
        // A lone member needs no name, and so does not wait for DNS.
        let host = |member: &str| if members.len() == 1 { "127.0.0.1".into() } else { self.wanted.member_host(member) };
        let peers: Vec<_> = members.iter().map(|it| format!("{it}=https://{}:{PEER_PORT}", host(it))).collect();
        let etcd = Etcd {
            data_dir: format!("{VOLUME_PATH}/{DATA}"),
            pki: pod::keys(),
            address: Ipv4Addr::UNSPECIFIED.into(),
            client_port: ETCD_PORT,
            peer_port: PEER_PORT,
        };
        let mut component = etcd.component().with(&[
            flag("name", member),
            flag("advertise-client-urls", format!("https://{}:{ETCD_PORT}", host(member))),
            flag("initial-advertise-peer-urls", format!("https://{}:{PEER_PORT}", host(member))),
            flag("initial-cluster", peers.join(",")),
            // The kubelet has no certificate for the client port.
            flag("listen-metrics-urls", format!("http://0.0.0.0:{HEALTH_PORT}")),
        ]);
        if self.settled.rejoined.contains(member) {
            component.args.push(flag("initial-cluster-state", "existing"));
        }
        component.ports.push(HEALTH_PORT);
        // A full etcd stays in its Service, since it still reads and deletes.
        Component { readiness: Probe { port: HEALTH_PORT, path: "/health?exclude=NOSPACE", tls: None }, ..component }
    }

    pub fn member(&self, etcd: &LocalEtcd, member: &str) -> Value {
        let wanted = self.wanted;
        let mut server = Server::new(Part::Etcd, &etcd.workload, self.etcd_component(member));
        server.mounts.push(manifest::mount(VOLUME, VOLUME_PATH));
        server.volumes.push(match &etcd.storage {
            // Not `DirectoryOrCreate`: on a node that has lost the directory, etcd must not start afresh.
            Storage::HostPath { path } => host_volume(self.directory(path, member), "Directory"),
            Storage::Claim { .. } => claimed_volume(member),
            Storage::EmptyDir { .. } => Volume { name: VOLUME.into(), ..Default::default() },
        });
        let mut template = server.template(wanted, Part::Etcd, &etcd.workload);
        template.set_label(MEMBER_LABEL, member);
        if self.settled.apart && etcd.workload.replicas > 1 {
            spread::repel(&mut template, &wanted.selector(Part::Etcd));
        }
        if let Storage::EmptyDir { source } = &etcd.storage
            && let Some(volume) = template["spec"]["volumes"].as_array_mut().and_then(|all| all.last_mut())
        {
            volume["emptyDir"] = source.as_object().cloned().unwrap_or_default().into();
        }

        let mut selector = wanted.selector(Part::Etcd);
        selector.insert(MEMBER_LABEL.into(), member.into());
        // Not even a newer installer's template may replace a pod whose data would go with it.
        let update = if matches!(etcd.storage, Storage::EmptyDir { .. }) { "OnDelete" } else { "RollingUpdate" };
        let spec = StatefulSetSpec {
            replicas: Some(1),
            service_name: Some(wanted.object_name(Part::Etcd)),
            // Otherwise a pod that never gets ready would not be replaced by a corrected one.
            pod_management_policy: Some("Parallel".into()),
            update_strategy: Some(StatefulSetUpdateStrategy { type_: Some(update.into()), rolling_update: None }),
            selector: manifest::selector(selector),
            ..Default::default()
        };
        let mut set =
            json!(StatefulSet { metadata: wanted.metadata(member, Part::Etcd), spec: Some(spec), status: None });
        pod::decorate(&mut set, &etcd.workload);
        if let Some(node) = self.settled.nodes.get(member) {
            spread::pin(&mut template, node);
            set.set_annotation(NODE, node);
        }
        set["spec"]["template"] = pod::sealed(template);
        set
    }

    pub fn claim(&self, etcd: &LocalEtcd, member: &str) -> Option<Value> {
        let Storage::Claim { template } = &etcd.storage else { return None };
        let mut claim =
            json!(PersistentVolumeClaim { metadata: self.wanted.lasting(&claim_name(member)), ..Default::default() });
        let is_free = |(key, _): &(&str, &str)| !key.starts_with("flotilla.io/");
        template.labels().filter(is_free).for_each(|(key, value)| claim.set_label(key, value));
        template.annotations().filter(is_free).for_each(|(key, value)| claim.set_annotation(key, value));
        claim["spec"] = claim_spec(template);
        Some(claim)
    }

    /// The pod that hands the member's directory to etcd's user. Where it is scheduled, the member then lives.
    pub fn preparer(&self, etcd: &LocalEtcd, member: &str, taken: &Taken) -> Value {
        let node = self.settled.nodes.get(member);
        let is_replaced =
            self.settled.replacement.as_ref().is_some_and(|it| it.member == member && it.phase == Phase::Preparing);
        let switches = [
            (node.is_some() && self.started).then(|| "--expect-data".into()),
            is_replaced.then(|| "--discard-data".into()),
            self.wanted.host_rules.ids.map(|ids| flag("owner", ids.user)),
        ];
        let mut pod = self.data_task(etcd, member, "prepare-data", switches.into_iter().flatten().collect());
        match node {
            Some(node) => spread::pin(&mut pod, node),
            None => spread::avoid(&mut pod, taken),
        }
        pod
    }

    /// The pod that has etcd exchange the member for a new one.
    pub fn swapper(&self, etcd: &LocalEtcd, member: &str) -> Value {
        const TASK: &str = "swap-member";
        let workload = keeper::beside(&self.task_of(&etcd.workload));
        let peer = format!("https://{}:{PEER_PORT}", self.wanted.member_host(member));
        let args = [&["pod-task".into(), TASK.into(), peer][..], &self.etcd_flags(&pod::keys())].concat();
        let keys = pod::keys_of(self.wanted, Part::Keeper);
        let spec = PodSpec {
            containers: vec![Container {
                volume_mounts: Some(vec![pod::keys_mount()]),
                ..pod::container(TASK, "flotilla", &args, Part::EtcdData, &workload)
            }],
            volumes: Some(vec![Volume { name: "keys".into(), secret: Some(keys), ..Default::default() }]),
            ..pod::blank(self.wanted, Part::EtcdData, &workload)
        };
        self.task(member, TASK, &workload, spec)
    }

    /// The pod that deletes the member's directory, even on a node that takes no more pods.
    pub fn remover(&self, etcd: &LocalEtcd, member: &str, node: &str) -> Value {
        let mut pod = self.data_task(etcd, member, "remove-data", Vec::new());
        pod.remove_at(&["spec", "affinity"]);
        pod.remove_at(&["spec", "nodeSelector"]);
        // The garbage collector would take it for an orphan if the owner is on its way out.
        pod.remove_at(&["metadata", "ownerReferences"]);
        pod["spec"]["nodeName"] = node.into();
        pod["spec"]["tolerations"] = json!([Toleration { operator: Some("Exists".into()), ..Default::default() }]);
        pod
    }

    pub fn directory(&self, path: &str, member: &str) -> String {
        format!("{}/{}", path.trim_end_matches('/'), self.wanted.member_directory(member))
    }

    fn data_task(&self, etcd: &LocalEtcd, member: &str, task: &str, switches: Vec<String>) -> Value {
        let workload = self.task_of(&etcd.workload);
        let (volume, directory) = match &etcd.storage {
            Storage::HostPath { path } => {
                (host_volume(path.clone(), "DirectoryOrCreate"), self.directory(VOLUME_PATH, member))
            }
            _ => (claimed_volume(member), VOLUME_PATH.into()),
        };
        let args = [vec!["pod-task".into(), task.into(), directory], switches].concat();
        let container = Container {
            volume_mounts: Some(vec![manifest::mount(VOLUME, VOLUME_PATH)]),
            security_context: Some(manifest::restricted_container(&["CHOWN", "DAC_OVERRIDE", "FOWNER"])),
            ..pod::container(task, "flotilla", &args, Part::Etcd, &workload)
        };
        let as_root = PodSecurityContext { run_as_user: Some(0), run_as_non_root: None, ..manifest::restricted_pod() };
        let spec = PodSpec {
            security_context: Some(as_root),
            containers: vec![container],
            volumes: Some(vec![volume]),
            ..pod::blank(self.wanted, Part::EtcdData, &workload)
        };
        self.task(member, task, &workload, spec)
    }

    fn task(&self, member: &str, task: &str, workload: &Workload, spec: PodSpec) -> Value {
        let spec = PodSpec { restart_policy: Some("OnFailure".into()), ..spec };
        let metadata = self.wanted.metadata(&format!("{member}-{task}"), Part::EtcdData);
        let mut pod = json!(Pod { metadata, spec: Some(spec), status: None });
        pod::decorate(&mut pod, workload);
        pod::tailor(&mut pod["spec"], workload);
        pod.set_label(MEMBER_LABEL, member);
        pod
    }
}

fn host_volume(path: String, type_: &str) -> Volume {
    let source = HostPathVolumeSource { path, type_: Some(type_.into()) };
    Volume { name: VOLUME.into(), host_path: Some(source), ..Default::default() }
}

fn claimed_volume(member: &str) -> Volume {
    let source = PersistentVolumeClaimVolumeSource { claim_name: claim_name(member), read_only: None };
    Volume { name: VOLUME.into(), persistent_volume_claim: Some(source), ..Default::default() }
}

pub(super) fn claim_name(member: &str) -> String {
    format!("{member}-data")
}

pub(super) fn claim_spec(template: &Value) -> Value {
    let mut spec = template["spec"].clone();
    if spec.list_at(&["accessModes"]).is_empty() {
        spec.set_at(&["accessModes"], json!(["ReadWriteOnce"]));
    }
    spec
}
