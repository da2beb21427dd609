//! etcd's members, and the pods that make and delete their directories.
//!
//! Each member is a StatefulSet of its own, since only so can each be tied to the node that has its directory.

use std::net::Ipv4Addr;

use flotilla_install::components::{Component, Etcd, Probe, flag};
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::POD;
use serde_json::{Value, json};

use super::names::{ETCD_PORT, MEMBER_LABEL};
use super::plan::Plan;
use super::rights::{CLAIM, STATEFUL_SET};
use super::{LocalEtcd, Part, Storage, pod};

pub(super) const PEER_PORT: u16 = 2380;
const HEALTH_PORT: u16 = 2381;
/// On a member's StatefulSet, so that losing the record cannot move the member.
pub(super) const NODE: &str = "flotilla.io/node";
const VOLUME_PATH: &str = "/var/lib/etcd";
/// Within a member's directory, whose top may be a file system's.
pub(super) const DATA: &str = "data";
const NODE_TERMS: [&str; 5] =
    ["spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"];

impl Plan<'_> {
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
        component.ports.push(HEALTH_PORT);
        Component { readiness: Probe { port: HEALTH_PORT, path: "/health", tls: None }, ..component }
    }

    pub fn member(&self, etcd: &LocalEtcd, member: &str) -> Value {
        let wanted = self.wanted;
        let mut template = pod::template(wanted, Part::Etcd, &etcd.workload, self.etcd_component(member));
        template.set_label(MEMBER_LABEL, member);
        let mut volume = match &etcd.storage {
            // Not `DirectoryOrCreate`: on a node that has lost the directory, etcd must not start afresh.
            Storage::HostPath { path } => {
                json!({"hostPath": {"path": self.directory(path, member), "type": "Directory"}})
            }
            Storage::Claim { .. } => json!({"persistentVolumeClaim": {"claimName": claim_name(member)}}),
            Storage::EmptyDir { source } => json!({"emptyDir": source.as_object().cloned().unwrap_or_default()}),
        };
        volume["name"] = "data".into();
        pod::push(&mut template, "/spec/volumes", volume);
        pod::push(&mut template, "/spec/containers/0/volumeMounts", json!({"name": "data", "mountPath": VOLUME_PATH}));

        let mut set = wanted.object(&STATEFUL_SET, member, Part::Etcd);
        pod::decorate(&mut set, &etcd.workload);
        if let Some(node) = self.settled.nodes.get(member) {
            pin(&mut template, node);
            set.set_annotation(NODE, node);
        }
        let mut selector = wanted.selector(Part::Etcd);
        selector[MEMBER_LABEL] = member.into();
        // Not even a newer installer's template may replace a pod whose data would go with it.
        let update = if matches!(etcd.storage, Storage::EmptyDir { .. }) { "OnDelete" } else { "RollingUpdate" };
        set["spec"] = json!({
            "replicas": 1,
            "serviceName": wanted.object_name(Part::Etcd),
            // Otherwise a pod that never gets ready would not be replaced by a corrected one.
            "podManagementPolicy": "Parallel",
            "updateStrategy": {"type": update},
            "selector": {"matchLabels": selector},
            "template": pod::sealed(template),
        });
        set
    }

    pub fn claim(&self, etcd: &LocalEtcd, member: &str) -> Option<Value> {
        let Storage::Claim { template } = &etcd.storage else { return None };
        let mut claim = self.wanted.lasting(&CLAIM, &claim_name(member));
        let is_free = |(key, _): &(&str, &str)| !key.starts_with("flotilla.io/");
        template.labels().filter(is_free).for_each(|(key, value)| claim.set_label(key, value));
        template.annotations().filter(is_free).for_each(|(key, value)| claim.set_annotation(key, value));
        claim["spec"] = claim_spec(template);
        Some(claim)
    }

    /// The pod that hands the member's directory to etcd's user. Where it is scheduled, the member then lives.
    pub fn preparer(&self, etcd: &LocalEtcd, member: &str) -> Value {
        let mut pod = self.task(etcd, member, "prepare-data");
        if let Some(node) = self.settled.nodes.get(member) {
            pin(&mut pod, node);
            if self.started {
                pod::push(&mut pod, "/spec/containers/0/command", "--expect-data".into());
            }
        }
        pod
    }

    /// The pod that deletes the member's directory, even on a node that takes no more pods.
    pub fn remover(&self, etcd: &LocalEtcd, member: &str, node: &str) -> Value {
        let mut pod = self.task(etcd, member, "remove-data");
        pod.remove_at(&["spec", "affinity"]);
        pod.remove_at(&["spec", "nodeSelector"]);
        // The garbage collector would take it for an orphan if the owner is on its way out.
        pod.remove_at(&["metadata", "ownerReferences"]);
        pod["spec"]["nodeName"] = node.into();
        pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        pod
    }

    pub fn directory(&self, path: &str, member: &str) -> String {
        format!("{}/{}", path.trim_end_matches('/'), self.wanted.member_directory(member))
    }

    fn task(&self, etcd: &LocalEtcd, member: &str, task: &str) -> Value {
        let workload = self.task_of(&etcd.workload);
        let (mut volume, directory) = match &etcd.storage {
            Storage::HostPath { path } => {
                (json!({"hostPath": {"path": path, "type": "DirectoryOrCreate"}}), self.directory(VOLUME_PATH, member))
            }
            _ => (json!({"persistentVolumeClaim": {"claimName": claim_name(member)}}), VOLUME_PATH.into()),
        };
        volume["name"] = "data".into();
        let args = ["pod-task".into(), task.into(), directory];
        let mut container = pod::container(task, "flotilla", &args, Part::Etcd, &workload);
        container["volumeMounts"] = json!([{"name": "data", "mountPath": VOLUME_PATH}]);
        container["securityContext"]["capabilities"]["add"] = json!(["CHOWN", "DAC_OVERRIDE", "FOWNER"]);

        let mut pod = self.wanted.object(&POD, &format!("{member}-{task}"), Part::EtcdData);
        pod::decorate(&mut pod, &workload);
        pod.set_label(MEMBER_LABEL, member);
        pod["spec"] = pod::blank(self.wanted, Part::EtcdData, &workload)["spec"].take();
        pod["spec"]["securityContext"] = json!({"runAsUser": 0, "seccompProfile": {"type": "RuntimeDefault"}});
        pod["spec"]["restartPolicy"] = "OnFailure".into();
        pod["spec"]["containers"] = json!([container]);
        pod["spec"]["volumes"] = json!([volume]);
        pod
    }
}

fn claim_name(member: &str) -> String {
    format!("{member}-data")
}

pub(super) fn claim_spec(template: &Value) -> Value {
    let mut spec = template["spec"].clone();
    if spec.list_at(&["accessModes"]).is_empty() {
        spec.set_at(&["accessModes"], json!(["ReadWriteOnce"]));
    }
    spec
}

/// Adds the node to each of the user's alternatives, so that both must hold.
fn pin(template: &mut Value, node: &str) {
    let mut terms = template.list_at(&NODE_TERMS).to_vec();
    if terms.is_empty() {
        terms.push(json!({}));
    }
    for term in &mut terms {
        let mut fields = term.list_at(&["matchFields"]).to_vec();
        fields.push(json!({"key": "metadata.name", "operator": "In", "values": [node]}));
        term.set_at(&["matchFields"], fields);
    }
    template.set_at(&NODE_TERMS, terms);
}
