//! The way from the user's machine to a control plane's etcd, through the host's API server.

use anyhow::{Result, ensure};
use flotilla_install::backup::{Store, forward};
use flotilla_install::external_etcd::Target;
use flotilla_install::pki::Bundle;
use flotilla_install::progress::Progress;
use flotilla_object::ObjectExt;
use flotilla_runtime::Client;
use flotilla_runtime::builtin::POD;
use serde_json::Value;

use super::aide::Aide;
use super::key_name;
use super::lending::FIRST_PORT;
use crate::names::{ETCD_PORT, PART_LABEL};
use crate::objects::Objects;
use crate::{Etcd, Installation, Part, observe, vault};

pub(super) struct Reach {
    client: Client,
    installation: Installation,
    /// For each server, the URL that its certificate must fit, and the pod and port that lead to it.
    routes: Vec<(String, String, u16)>,
    aide: Option<Aide>,
}

impl Reach {
    pub async fn open(client: &Client, installation: &Installation, progress: &dyn Progress) -> Result<Self> {
        let mut reach =
            Self { client: client.clone(), installation: installation.clone(), routes: Vec::new(), aide: None };
        match &installation.etcd {
            Etcd::Local(_) => {
                let objects = Objects::read(client, installation).await?;
                let mut pods = Vec::from_iter(objects.of(&POD).filter(|pod| is_member(pod)));
                ensure!(!pods.is_empty(), "no pod of the control plane's etcd is running");
                pods.sort_by_key(|pod| !observe::is_ready(pod));
                let url = format!("https://localhost:{ETCD_PORT}");
                reach.routes.extend(pods.iter().map(|pod| (url.clone(), pod.name().into(), ETCD_PORT)));
            }
            // From this machine, the same address may lead nowhere, or to another etcd.
            Etcd::External(etcd) => {
                let aide = Aide::relay(client, installation, &etcd.servers, progress).await?;
                let routes = etcd.servers.iter().zip(FIRST_PORT..);
                reach.routes.extend(routes.map(|(url, port)| (url.clone(), aide.pod.clone(), port)));
                reach.aide = Some(aide);
            }
        }
        Ok(reach)
    }

    /// A new connection, with the API server's credentials from among `keys`.
    pub async fn store(&self, keys: &Bundle) -> Result<Store> {
        let servers = Vec::from_iter(self.routes.iter().map(|(url, ..)| url.clone()));
        Store::connect_by(&target(&self.installation, &servers, keys), async |index, _| {
            let (_, pod, port) = &self.routes[index];
            forward::open(&self.client, &self.installation.namespace, pod, *port).await
        })
        .await
    }

    pub async fn close(self) {
        if let Some(aide) = self.aide {
            aide.dismiss().await;
        }
    }
}

/// Whether it is a running pod of etcd.
pub(super) fn is_member(pod: &Value) -> bool {
    pod.label(PART_LABEL) == Some(Part::Etcd.name()) && pod["status"]["phase"] == "Running" && !pod.is_terminating()
}

/// The one that the API server really uses.
fn prefix(installation: &Installation) -> &str {
    let extra = installation.api_server.extra_args.iter().rev().find_map(|arg| arg.strip_prefix("--etcd-prefix="));
    extra.unwrap_or(installation.etcd.prefix())
}

pub(super) fn target<'a>(installation: &'a Installation, servers: &'a [String], keys: &'a Bundle) -> Target<'a> {
    let [authority, certificate, key] =
        vault::etcd_files(&installation.etcd).map(|file| keys.get(&key_name(&file)).map_or("", String::as_str));
    Target { servers, prefix: prefix(installation), authority, certificate, key }
}
