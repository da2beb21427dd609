//! The Deployments: the API server, Flotilla and the controller manager.

use std::net::{Ipv4Addr, SocketAddr};

use flotilla_install::components::{
    ApiServer, Component, ControllerManager, EtcdAccess, Mount, Role, Serve, TlsFiles, flag,
};
use flotilla_install::pki::sets::CONTROLLER_MANAGER;
use flotilla_object::{ObjectExt, digest};
use flotilla_runtime::builtin::DEPLOYMENT;
use serde_json::{Value, json};

use super::names::{ADMISSION_PORT, API_PORT, ETCD_PORT};
use super::plan::Plan;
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
const READ_ONCE: &str = "flotilla.io/read-once";
/// How long a server goes on answering after it is told to stop, while the nodes take it out of its Service.
const DRAIN_SECONDS: u32 = 4;

impl Plan<'_> {
    fn etcd_access(&self, keys: &Mount) -> EtcdAccess {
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
        let mut template = pod::template(self.wanted, Part::ApiServer, workload, component);
        let [authority, ..] = vault::etcd_files(&self.wanted.etcd);
        template.set_annotation(READ_ONCE, &digest(&self.vault.file(&authority)));
        let main = &mut template["spec"]["containers"][0];
        // The official binary carries this capability, and the kernel will not start it without.
        main["securityContext"]["capabilities"]["add"] = json!(["NET_BIND_SERVICE"]);
        if workload.extra_args.iter().any(|arg| arg == "--anonymous-auth=false") {
            // The kubelet has no credentials for the health checks.
            main.remove_at(&["readinessProbe", "httpGet"]);
            main["readinessProbe"]["tcpSocket"] = json!({"port": API_PORT});
        } else {
            // A restart would not bring etcd back.
            main["livenessProbe"] = liveness("HTTPS", API_PORT, "/livez?exclude=etcd");
        }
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
        let mut template = pod::template(self.wanted, Part::Flotilla, workload, self.flotilla_component());
        template["spec"]["containers"][0]["livenessProbe"] = liveness("HTTP", STATUS_PORT, "/healthz");
        self.deployment(Part::Flotilla, workload, template)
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
        let mut template = pod::template(wanted, Part::Controllers, workload, self.controllers_component());
        template.set_annotation(READ_ONCE, &digest(&vault.plane_file(&format!("{CONTROLLER_MANAGER}.crt"))));
        template["spec"]["containers"][0]["livenessProbe"] = liveness("HTTPS", CONTROLLERS_PORT, "/healthz");

        // It asks as the controller manager, because Flotilla's own bindings bypass the webhooks.
        let args = ["pod-task".into(), GATE.into(), flag("kubeconfig", pod::keys().kubeconfig(CONTROLLER_MANAGER))];
        let mut gate = pod::container(GATE, "flotilla", &args, Part::Controllers, &self.task_of(workload));
        gate["volumeMounts"] = json!([pod::keys_mount()]);
        template["spec"]["initContainers"] = json!([gate]);
        if !wanted.has_own_encryption() {
            self.add_rewriter(&mut template);
        }
        self.deployment(Part::Controllers, workload, template)
    }

    /// It runs in a pod because the installer may have no way to the API server. It runs in this one because that
    /// comes last, when every API server encrypts, and starts anew after a restore.
    fn add_rewriter(&self, template: &mut Value) {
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
            let EtcdAccess { servers, tls, .. } = self.etcd_access(&Mount(ETCD_KEYS.into()));
            args.extend([
                flag("etcd-servers", servers.join(",")),
                flag("etcd-cafile", tls.authority),
                flag("etcd-certfile", tls.certificate),
                flag("etcd-keyfile", tls.key),
            ]);
            let items = vault::etcd_files(&wanted.etcd).map(|file| json!({"key": file, "path": file}));
            let source = json!({"secretName": wanted.keys_name(Part::ApiServer), "defaultMode": 0o440, "items": items});
            pod::push(template, "/spec/volumes", json!({"name": "etcd-keys", "secret": source}));
            mounts.push(json!({"name": "etcd-keys", "mountPath": ETCD_KEYS, "readOnly": true}));
        }
        let workload = self.task_of(&wanted.controller_manager);
        let mut rewriter = pod::container(REWRITER, "flotilla", &args, Part::Controllers, &workload);
        rewriter["volumeMounts"] = mounts.into();
        pod::push(template, "/spec/initContainers", rewriter);
    }

    /// Flotilla's image, with the other settings of `workload`.
    pub fn task_of(&self, workload: &Workload) -> Workload {
        let Workload { image, image_pull_policy, .. } = self.wanted.flotilla.clone();
        Workload { image, image_pull_policy, ..workload.clone() }
    }

    fn deployment(&self, part: Part, workload: &Workload, template: Value) -> Value {
        let mut deployment = self.wanted.object(&DEPLOYMENT, &self.wanted.object_name(part), part);
        pod::decorate(&mut deployment, workload);
        // Replicas that must be on different nodes may leave no node for one more.
        let exclusive = ["spec", "affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
        let away = u32::from(workload.replicas > 1 && !template.list_at(&exclusive).is_empty());
        deployment["spec"] = json!({
            "replicas": workload.replicas,
            "revisionHistoryLimit": 2,
            "selector": {"matchLabels": self.wanted.selector(part)},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": away, "maxSurge": 1}},
            "template": pod::sealed(template),
        });
        deployment
    }
}

/// Patient, so that only a program that hangs is restarted, and not one on a busy node.
fn liveness(scheme: &str, port: u16, path: &str) -> Value {
    json!({
        "httpGet": {"scheme": scheme, "port": port, "path": path},
        "initialDelaySeconds": 60,
        "periodSeconds": 15,
        "timeoutSeconds": 10,
        "failureThreshold": 8,
    })
}

fn everywhere(port: u16) -> SocketAddr {
    (Ipv4Addr::UNSPECIFIED, port).into()
}
