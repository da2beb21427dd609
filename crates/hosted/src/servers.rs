//! The Deployments: the API server, Flotilla and the controller manager.

use std::net::{Ipv4Addr, SocketAddr};

use flotilla_install::components::{
    ApiServer, Component, ControllerManager, EtcdAccess, Mount, Role, Serve, TlsFiles, flag,
};
use flotilla_install::pki::sets::CONTROLLER_MANAGER;
use flotilla_object::{ObjectExt, Quantity, digest};
use flotilla_runtime::manifest;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::core::v1::{
    Container, EnvVar, KeyToPath, Probe, SecretVolumeSource, TCPSocketAction, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::desired::Desired;
use super::names::{ADMISSION_PORT, API_PORT, ETCD_PORT};
use super::pod::Server;
use super::{Etcd, Part, Workload, encryption, pod, vault};

pub(super) const STATUS_PORT: u16 = 8080;
const CONTROLLERS_PORT: u16 = 10257;
/// The container that holds the controller manager back until admission works.
pub(super) const GATE: &str = "await-admission";
/// The container after the gate, which encrypts what was stored before there was a key.
pub(super) const REWRITER: &str = "encrypt-stored";
/// Where that container sees the API server's credentials for etcd.
const ETCD_KEYS: &str = "/etc/flotilla/etcd";
/// The digest of the files that a program does not read again, so that new ones bring new pods.
pub(super) const READ_ONCE: &str = "flotilla.io/read-once";
/// How long a server goes on answering after it is told to stop, while the nodes take it out of its Service.
const DRAIN_SECONDS: u32 = 4;

impl Desired<'_> {
    pub(super) fn etcd_access(&self, keys: &Mount) -> EtcdAccess {
        let wanted = self.wanted;
        let servers = match (&wanted.etcd, &wanted.members()[..]) {
            (Etcd::External(external), _) => external.servers.clone(),
            (_, [_]) => vec![format!("https://{}:{ETCD_PORT}", wanted.service_host(Part::Etcd))],
            (_, members) => {
                members.iter().map(|it| format!("https://{}:{ETCD_PORT}", wanted.member_host(it))).collect()
            }
        };
        let [authority, certificate, key] = vault::etcd_files(&wanted.etcd).map(|file| {
            let exists = wanted.local_etcd().is_some() || self.vault.file(&file).is_some();
            if exists { keys.file(&file) } else { String::new() }
        });
        EtcdAccess { servers, tls: TlsFiles { authority, certificate, key }, prefix: wanted.etcd.prefix().into() }
    }

    /// The way into etcd, for a task of Flotilla's.
    pub fn etcd_flags(&self, keys: &Mount) -> [String; 4] {
        let EtcdAccess { servers, tls, .. } = self.etcd_access(keys);
        [
            flag("etcd-servers", servers.join(",")),
            flag("etcd-cafile", tls.authority),
            flag("etcd-certfile", tls.certificate),
            flag("etcd-keyfile", tls.key),
        ]
    }

    pub fn api_server_component(&self) -> Component {
        let (wanted, etcd) = (self.wanted, self.etcd_access(&pod::keys()));
        ApiServer { role: Role::Plane, pki: pod::keys(), listen: everywhere(API_PORT), etcd }.component().with(&[
            flag("advertise-address", "$(POD_IP)"),
            flag("service-cluster-ip-range", &wanted.service_subnet),
            flag("shutdown-delay-duration", format!("{DRAIN_SECONDS}s")),
        ])
    }

    pub fn api_server(&self) -> Value {
        let workload = &self.wanted.api_server;
        // The user's own argument takes the place of this one.
        let component = self.api_server_component().with(&[encryption::argument(self.encryption)]);
        let mut server = Server::new(Part::ApiServer, workload, component);
        // Without a limit nobody has said how much memory it may take, so Go's defaults stand.
        let limit = workload.resources.as_ref().and_then(|it| Quantity::from_json(it.at(&["limits", "memory"])?).ok());
        let tuning = limit.filter(|it| !it.is_zero()).into_iter().flat_map(|it| ApiServer::collector(it.units()));
        let variables = tuning.map(|(name, value)| EnvVar { name: name.into(), value: Some(value), value_from: None });
        server.main.env.get_or_insert_default().extend(variables);
        // The official binary carries this capability, and the kernel will not start it without.
        server.main.security_context = Some(manifest::restricted_container(&["NET_BIND_SERVICE"]));
        if workload.extra_args.iter().any(|arg| arg == "--anonymous-auth=false") {
            // The kubelet has no credentials for the health checks.
            let readiness = server.main.readiness_probe.get_or_insert_default();
            readiness.http_get = None;
            readiness.tcp_socket = Some(TCPSocketAction { port: IntOrString::Int(API_PORT.into()), host: None });
        } else {
            // A restart would not bring etcd back.
            server.main.liveness_probe = Some(liveness("HTTPS", API_PORT, "/livez?exclude=etcd"));
        }
        let mut template = server.template(self.wanted, Part::ApiServer, workload);
        let [authority, ..] = vault::etcd_files(&self.wanted.etcd);
        template.set_annotation(READ_ONCE, &digest(&self.vault.file(&authority)));
        self.deployment(Part::ApiServer, workload, template)
    }

    pub fn flotilla_component(&self) -> Component {
        let serve = Serve {
            pki: pod::keys(),
            listen: everywhere(ADMISSION_PORT),
            // The API server would look a Service reference up in its own cluster, not in the host.
            advertise_url: format!("https://{}:{ADMISSION_PORT}", self.wanted.service_host(Part::Flotilla)),
            status_listen: everywhere(STATUS_PORT),
            leader_identity: Some("$(POD_NAME)".into()),
            all_features: false,
        };
        let addons: Vec<_> = self.wanted.addons.values().flatten().cloned().collect();
        let mut component = serve.component().with(&[flag("shutdown-delay", DRAIN_SECONDS)]).with(&addons);
        // `/readyz` needs a call through the Service, which needs a ready pod. So the Service gets each pod as soon
        // as it listens and no sooner, and the gate in front of the controller manager vouches for admission.
        component.readiness.path = "/healthz";
        component
    }

    pub fn flotilla(&self) -> Value {
        let workload = &self.wanted.flotilla;
        let mut server = Server::new(Part::Flotilla, workload, self.flotilla_component());
        server.main.liveness_probe = Some(liveness("HTTP", STATUS_PORT, "/healthz"));
        self.deployment(Part::Flotilla, workload, server.template(self.wanted, Part::Flotilla, workload))
    }

    pub fn controllers_component(&self) -> Component {
        // Even a lone replica has a twin during an update.
        ControllerManager {
            role: Role::Plane,
            pki: pod::keys(),
            listen: everywhere(CONTROLLERS_PORT),
            leader_elect: true,
        }
        .component()
    }

    pub fn controllers(&self) -> Value {
        let Self { wanted, vault, .. } = self;
        let workload = &wanted.controller_manager;
        let mut server = Server::new(Part::Controllers, workload, self.controllers_component());
        server.main.liveness_probe = Some(liveness("HTTPS", CONTROLLERS_PORT, "/healthz"));

        // It asks as the controller manager, because Flotilla's own bindings bypass the webhooks.
        let args = ["pod-task".into(), GATE.into(), flag("kubeconfig", pod::keys().kubeconfig(CONTROLLER_MANAGER))];
        let gate = pod::container(GATE, "flotilla", &args, Part::Controllers, &self.task_of(workload));
        server.init.push(Container { volume_mounts: Some(vec![pod::keys_mount()]), ..gate });
        if !wanted.has_own_encryption() {
            self.add_rewriter(&mut server);
        }
        let mut template = server.template(wanted, Part::Controllers, workload);
        template.set_annotation(READ_ONCE, &digest(&vault.plane_file(&format!("{CONTROLLER_MANAGER}.crt"))));
        self.deployment(Part::Controllers, workload, template)
    }

    /// It runs in a pod because the installer may have no way to the API server. It runs in this one because that
    /// comes last, when every API server encrypts, and starts anew after a restore.
    fn add_rewriter(&self, server: &mut Server) {
        let Self { wanted, settled, .. } = self;
        let key = settled.encryption_key.as_deref().unwrap_or_default();
        let mut args = vec![
            "pod-task".into(),
            REWRITER.into(),
            flag("kubeconfig", pod::keys().kubeconfig(CONTROLLER_MANAGER)),
            flag("round", format!("{key}/{}", settled.encryption_returns)),
        ];
        let mut mounts = vec![pod::keys_mount()];
        if wanted.local_etcd().is_some() {
            args.extend(self.etcd_flags(&Mount(ETCD_KEYS.into())));
            let items =
                vault::etcd_files(&wanted.etcd).map(|file| KeyToPath { key: file.clone(), path: file, mode: None });
            let source = SecretVolumeSource { items: Some(items.into()), ..pod::keys_of(wanted, Part::ApiServer) };
            server.volumes.push(Volume { name: "etcd-keys".into(), secret: Some(source), ..Default::default() });
            mounts.push(VolumeMount { read_only: Some(true), ..manifest::mount("etcd-keys", ETCD_KEYS) });
        }
        let workload = self.task_of(&wanted.controller_manager);
        let rewriter = pod::container(REWRITER, "flotilla", &args, Part::Controllers, &workload);
        server.init.push(Container { volume_mounts: Some(mounts), ..rewriter });
    }

    /// Flotilla's image, with the other settings of `workload`.
    pub fn task_of(&self, workload: &Workload) -> Workload {
        let Workload { image, image_pull_policy, .. } = self.wanted.flotilla.clone();
        Workload { image, image_pull_policy, ..workload.clone() }
    }

    pub fn deployment(&self, part: Part, workload: &Workload, template: Value) -> Value {
        // Replicas that must be on different nodes may leave no node for one more.
        let exclusive = ["spec", "affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
        let away = i32::from(workload.replicas > 1 && !template.list_at(&exclusive).is_empty());
        let pace = RollingUpdateDeployment {
            max_unavailable: Some(IntOrString::Int(away)),
            max_surge: Some(IntOrString::Int(1)),
        };
        let spec = DeploymentSpec {
            replicas: workload.replicas.try_into().ok(),
            revision_history_limit: Some(2),
            selector: manifest::selector(self.wanted.selector(part)),
            strategy: Some(DeploymentStrategy { type_: Some("RollingUpdate".into()), rolling_update: Some(pace) }),
            ..Default::default()
        };
        let metadata = self.wanted.metadata(&self.wanted.object_name(part), part);
        let mut deployment = json!(Deployment { metadata, spec: Some(spec), status: None });
        pod::decorate(&mut deployment, workload);
        deployment["spec"]["template"] = pod::sealed(template);
        deployment
    }
}

/// Patient, so that only a program that hangs is restarted, and not one on a busy node.
fn liveness(scheme: &str, port: u16, path: &str) -> Probe {
    Probe {
        http_get: Some(manifest::http_get(scheme, port, path)),
        initial_delay_seconds: Some(60),
        period_seconds: Some(15),
        timeout_seconds: Some(10),
        failure_threshold: Some(8),
        ..Default::default()
    }
}

fn everywhere(port: u16) -> SocketAddr {
    (Ipv4Addr::UNSPECIFIED, port).into()
}
