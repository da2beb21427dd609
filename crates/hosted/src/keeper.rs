//! The keeper: the pod that does what must happen while no installer runs.
//!
//! It looks after the size of the installation's own etcd, to which an installer may have no way. For `init` it also
//! renews the certificates, as the operator does for its own. Only then has it an account on the host.

mod renewal;
mod rounds;

use flotilla_install::components::{Component, Probe, Program, flag};
use flotilla_install::external_etcd::own::{DEFAULT_QUOTA, FULL};
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{DEPLOYMENT, POD};
use flotilla_runtime::manifest;
use flotilla_runtime::operator::rule;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding};
use serde_json::{Value, json};

pub use self::rounds::keep;
use super::desired::Desired;
use super::objects::Objects;
use super::pod::Server;
use super::servers::STATUS_PORT;
use super::stall::Log;
use super::{Installation, Manager, Part, Stall, State, Workload, names, observe, pod};

const QUOTA_FLAG: &str = "--quota-backend-bytes=";

impl Installation {
    pub(super) fn has_keeper(&self) -> bool {
        self.manager == Manager::Init || self.local_etcd().is_some()
    }
}

impl Desired<'_> {
    pub fn keeper_component(&self) -> Component {
        let wanted = self.wanted;
        let mut args = vec!["pod-task".into(), "keep".into(), flag("status-listen", format!("0.0.0.0:{STATUS_PORT}"))];
        if let Some(etcd) = wanted.local_etcd() {
            let given = etcd.workload.extra_args.iter().rev().find_map(|arg| arg.strip_prefix(QUOTA_FLAG));
            // To etcd, 0 is the default and a negative number is no quota.
            let quota = given.and_then(|bytes| bytes.parse::<i64>().ok()).filter(|bytes| *bytes != 0);
            args.push(flag("etcd-quota", quota.map_or(DEFAULT_QUOTA, |bytes| bytes.try_into().unwrap_or(u64::MAX))));
            args.extend(self.etcd_flags(&pod::keys()));
        }
        if wanted.manager == Manager::Init {
            args.push(flag("renew", &wanted.name));
        }
        let readiness = Probe { port: STATUS_PORT, path: "/readyz", tls: None };
        Component { program: Program::Flotilla, args, ports: vec![STATUS_PORT], readiness }
    }

    /// Its account, if it has one, and its Deployment.
    pub fn keeper(&self) -> Vec<Value> {
        let (wanted, name) = (self.wanted, self.wanted.object_name(Part::Keeper));
        if !wanted.has_keeper() {
            return Vec::new();
        }
        let workload = beside(&wanted.flotilla);
        let server = Server::new(Part::Keeper, &workload, self.keeper_component());
        let (mut template, mut all) = (server.template(wanted, Part::Keeper, &workload), Vec::new());
        if wanted.manager == Manager::Init {
            template["spec"]["serviceAccountName"] = name.as_str().into();
            template["spec"]["automountServiceAccountToken"] = true.into();
            let metadata = || wanted.metadata(&name, Part::Keeper);
            all.extend([
                json!(ServiceAccount { metadata: metadata(), ..Default::default() }),
                json!(Role { metadata: metadata(), rules: Some(rules(wanted)) }),
                json!(RoleBinding {
                    metadata: metadata(),
                    role_ref: manifest::role_ref("Role", &name),
                    subjects: Some(vec![manifest::account(&wanted.namespace, &name)]),
                }),
            ]);
        }
        let mut deployment = self.deployment(Part::Keeper, &workload, template);
        // Two at once could pause two members.
        deployment["spec"]["strategy"] = json!({"type": "Recreate"});
        all.push(deployment);
        all
    }
}

/// One pod that may go wherever those of `workload` may, and runs their image.
pub(super) fn beside(workload: &Workload) -> Workload {
    let nodes = workload.affinity.as_ref().and_then(|affinity| affinity.at(&["nodeAffinity"]));
    Workload {
        replicas: 1,
        affinity: nodes.map(|nodes| json!({"nodeAffinity": nodes})),
        extra_args: Vec::new(),
        feature_gates: Default::default(),
        extra_volumes: Vec::new(),
        extra_volume_mounts: Vec::new(),
        sidecars: Vec::new(),
        ..workload.clone()
    }
}

/// What a renewal does, held to the installation's own objects wherever their names are known.
fn rules(wanted: &Installation) -> Vec<PolicyRule> {
    let named = |group, resource, verbs: &[&str], names| PolicyRule {
        resource_names: Some(names),
        ..rule(group, resource, verbs)
    };
    let copies =
        Part::WITH_KEYS.map(|part| wanted.keys_name(part)).into_iter().chain([names::admin_secret(&wanted.name)]);
    vec![
        named("", "configmaps", &["get"], vec![names::record(&wanted.name)]),
        named("", "services", &["get"], vec![wanted.object_name(Part::ApiServer)]),
        named("", "secrets", &["get", "update"], vec![names::vault(&wanted.name)]),
        named("", "secrets", &["get", "patch"], copies.collect()),
        named("apps", "deployments", &["get", "patch"], vec![wanted.object_name(Part::Controllers)]),
        rule("", "pods", &["list", "patch"]),
    ]
}

impl Objects<'_> {
    /// The stall of an etcd that the keeper has found full. It then fails its probe, and says why in its last line.
    pub async fn full_etcd(&self, wanted: &Installation) -> Option<State> {
        let keeper = self.get(&DEPLOYMENT, &wanted.object_name(Part::Keeper))?;
        let is_troubled = |pod: &&Value| pod["status"]["phase"] == "Running" && !observe::is_ready(pod);
        let pod = self.pods_of(keeper).into_iter().find(is_troubled)?;
        let log = Log { container: Program::Flotilla.name().into(), previous: false };
        let report = self.last_lines(pod, &log).await.pop().filter(|line| line.starts_with(FULL))?;
        let setting = match wanted.manager {
            Manager::Init => format!("`flotilla init --etcd-extra-args={QUOTA_FLAG}BYTES`"),
            Manager::Operator => "spec.components.etcd.local.extraArgs.quota-backend-bytes".into(),
        };
        let cause = format!(
            "{report}. Its history is dropped already, and it takes no writes until there is room: delete objects, \
             or raise the quota with {setting}"
        );
        Some(State::Stalled(Stall { pod: None, reason: "EtcdFull", cause, log: Vec::new() }))
    }

    /// Whether Flotilla's image is from before there was a keeper. An installer changes no image unasked.
    pub fn keeper_is_too_old(&self, wanted: &Installation) -> bool {
        let is_keepers = |pod: &&Value| {
            pod.label(names::PART_LABEL) == Some(Part::Keeper.name())
                && pod["spec"]["containers"][0]["image"] == wanted.flotilla.image
        };
        let mut states = self.of(&POD).filter(is_keepers).flat_map(|pod| pod.list_at(&["status", "containerStatuses"]));
        states.any(|it| {
            ["state", "lastState"]
                .iter()
                .any(|key| it.str_at(&[key, "terminated", "message"]).contains(super::stall::NO_SUCH_TASK))
        })
    }
}
