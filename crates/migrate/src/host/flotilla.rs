//! The Flotilla that takes the place of Karmada's programs: a Deployment, its Service and its certificate.
//!
//! Its pod is given the controller manager's kubeconfig, nodes and pull secrets, so it works wherever that did.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use flotilla_api::{keys::namespace, names::APIS_SERVICE};
use flotilla_install::pki::{self, Authority, Bundle, Leaf, Set};
use flotilla_object::{ObjectExt, StringMap};
use flotilla_runtime::{
    Deletion,
    builtin::{DEPLOYMENT, POD, SECRET, SERVICE},
    manifest, wait,
};
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{
            Container, ContainerPort, Pod, PodSpec, PodTemplateSpec, Secret, SecretVolumeSource, Service, ServicePort,
            ServiceSpec, Volume,
        },
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::Deserialize;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::karmada::{self, Karmada};

const PORT: u16 = 8443;
const STATUS_PORT: u16 = 8080;
const KEYS: &str = "/etc/flotilla/keys";
/// As long as its authority, since nothing runs that would renew it.
const VALIDITY: Duration = Duration::from_secs(3650 * 24 * 3600);

pub struct Flotilla<'a>(pub &'a Karmada);

impl Flotilla<'_> {
    pub fn name(&self) -> String {
        format!("{}-flotilla", self.0.name)
    }

    /// Runs the image once, so that one which cannot be pulled or started stops nothing.
    pub async fn try_image(&self, image: &str, patience: Duration) -> Result<()> {
        let (api, name) = (self.0.host.api(&POD, &self.0.namespace), format!("{}-trial-", self.name()));
        let spec = PodSpec { restart_policy: Some("Never".into()), ..self.pod(image, vec!["version".into()])? };
        let metadata = ObjectMeta { generate_name: Some(name), ..ObjectMeta::default() };
        let pod: Value =
            api.create(&Pod { metadata, spec: Some(spec), status: None }).await.context("cannot try the image")?;
        let what = format!("{image} to run");
        let ended = wait::until(&what, patience, async || {
            let live: Value = api.get(pod.name()).await?.unwrap_or_default();
            let state = &live["status"]["containerStatuses"][0]["state"];
            let why = [&state["waiting"], &state["terminated"]]
                .map(|it| [it.str_at(&["reason"]), it.str_at(&["message"])].join(" "));
            let why = why.concat().trim().to_owned();
            match (live.str_at(&["status", "phase"]), state.str_at(&["waiting", "reason"])) {
                ("Succeeded", _) => Ok(None),
                ("Failed", _) | (_, "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull") => Ok(Some(why)),
                _ => bail!("its pod has not ended: {why}"),
            }
        });
        let ended = ended.await;
        api.delete(pod.name(), Deletion::of(pod.uid())).await?;
        ended?.map_or(Ok(()), |why| bail!("{image} does not run on the host ({why}); give another with --image"))
    }

    pub async fn start(&self, image: &str, arguments: &[String], patience: Duration) -> Result<()> {
        let Karmada { host, namespace, .. } = self.0;
        crate::ensure_exists(host, &SECRET, &json!(self.certificate()?)).await?;
        let port = ServicePort { port: PORT.into(), protocol: Some("TCP".into()), ..ServicePort::default() };
        let spec = ServiceSpec { selector: Some(self.labels()), ports: Some(vec![port]), ..ServiceSpec::default() };
        let service = Service { metadata: self.metadata(), spec: Some(spec), status: None };
        host.api(&SERVICE, namespace).apply::<Value>(&service).await.context("cannot store Flotilla's Service")?;
        let deployment = self.deployment(image, arguments)?;
        host.api(&DEPLOYMENT, namespace)
            .apply::<Value>(&deployment)
            .await
            .context("cannot store Flotilla's Deployment")?;
        karmada::await_available(host, namespace, &self.name(), patience).await
    }

    /// Waits for its pods to go.
    pub async fn remove(&self, patience: Duration) -> Result<()> {
        let Karmada { host, namespace, .. } = self.0;
        let is_ours = |live: &Value| self.labels().iter().all(|(key, value)| live.label(key) == Some(value));
        host.api(&DEPLOYMENT, namespace).delete_if(&self.name(), is_ours).await?;
        let gone = json!({"metadata": self.metadata(), "spec": {"selector": manifest::selector(self.labels())}});
        karmada::await_no_pods(host, &gone, patience).await?;
        for kind in [&SERVICE, &SECRET] {
            host.api(kind, namespace).delete_if(&self.name(), is_ours).await?;
        }
        Ok(())
    }

    fn deployment(&self, image: &str, carried: &[String]) -> Result<Deployment> {
        let kubeconfig =
            self.0.manager()?.0.flag("kubeconfig").context("Karmada's controller manager has no --kubeconfig")?;
        let mut arguments = vec![
            "serve".into(),
            format!("--kubeconfig={kubeconfig}"),
            format!("--listen=0.0.0.0:{PORT}"),
            format!("--status-listen=0.0.0.0:{STATUS_PORT}"),
            format!("--advertise-url=https://{}:{PORT}", self.host_name()),
            format!("--tls-cert-file={KEYS}/server.crt"),
            format!("--tls-private-key-file={KEYS}/server.key"),
            format!("--ca-file={KEYS}/ca.crt"),
            "--shutdown-delay=2".into(),
        ];
        arguments.extend_from_slice(carried);
        let mut pod = self.pod(image, arguments)?;
        let source = SecretVolumeSource { secret_name: Some(self.name()), ..SecretVolumeSource::default() };
        pod.volumes.get_or_insert_default().push(Volume {
            name: "flotilla".into(),
            secret: Some(source),
            ..Volume::default()
        });
        for container in &mut pod.containers {
            container.volume_mounts.get_or_insert_default().push(manifest::mount("flotilla", KEYS));
            let status =
                ContainerPort { name: Some("status".into()), container_port: STATUS_PORT.into(), ..Default::default() };
            container.ports = Some(vec![status]);
            // `/readyz` needs a call through the Service, which needs a ready pod.
            container.readiness_probe = Some(manifest::probe("status", "/healthz", 2));
            container.liveness_probe = Some(manifest::probe("status", "/healthz", 20));
        }
        let template = PodTemplateSpec { metadata: Some(manifest::labelled(self.labels())), spec: Some(pod) };
        let spec = DeploymentSpec {
            replicas: Some(2),
            selector: manifest::selector(self.labels()),
            template,
            ..Default::default()
        };
        Ok(Deployment { metadata: self.metadata(), spec: Some(spec), status: None })
    }

    fn pod(&self, image: &str, arguments: Vec<String>) -> Result<PodSpec> {
        let manager = PodSpec::deserialize(self.0.manager()?.1).context("cannot read the controller manager's pod")?;
        let container = Container {
            name: "flotilla".into(),
            image: Some(image.into()),
            image_pull_policy: Some("IfNotPresent".into()),
            args: Some(arguments),
            volume_mounts: manager.containers.into_iter().next().and_then(|container| container.volume_mounts),
            resources: Some(manifest::requests("50m", "128Mi")),
            security_context: Some(manifest::restricted_container(&[])),
            ..Container::default()
        };
        Ok(PodSpec {
            containers: vec![container],
            automount_service_account_token: Some(false),
            security_context: Some(manifest::restricted_pod()),
            volumes: manager.volumes,
            node_selector: manager.node_selector,
            tolerations: manager.tolerations,
            image_pull_secrets: manager.image_pull_secrets,
            priority_class_name: manager.priority_class_name,
            ..PodSpec::default()
        })
    }

    fn certificate(&self) -> Result<Secret> {
        let hosts = vec![self.host_name(), format!("{APIS_SERVICE}.{}.svc", namespace::SYSTEM)];
        let leaf = Leaf { name: "server", common_name: "flotilla", organization: None, hosts, client: false };
        let authority = Authority { name: "ca", common_name: "flotilla".into(), leaves: vec![leaf] };
        let set = Set { authorities: vec![authority], validity: VALIDITY, ..Set::default() };
        let mut files = Bundle::from_iter(pki::refresh(&set, &Bundle::new(), OffsetDateTime::now_utc())?);
        files.remove(&pki::key_file("ca"));
        Ok(Secret { metadata: self.metadata(), string_data: Some(files), ..Secret::default() })
    }

    fn host_name(&self) -> String {
        format!("{}.{}.svc", self.name(), self.0.namespace)
    }

    fn metadata(&self) -> ObjectMeta {
        ObjectMeta { labels: Some(self.labels()), ..manifest::named_in(&self.0.namespace, &self.name()) }
    }

    fn labels(&self) -> StringMap {
        manifest::string_map(&[("app.kubernetes.io/name", "flotilla"), ("flotilla.io/in-place-of", &self.0.name)])
    }
}
