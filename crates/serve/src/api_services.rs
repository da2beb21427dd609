//! The APIServices that send the aggregated APIs here, each registered only while it is in use and can work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_api::keys::{
    annotation::RECHECK,
    label::{AUTOMANAGED, REGISTERED},
    namespace,
};
use flotilla_api::names::APIS_SERVICE;
use flotilla_object::{ObjectExt, split_api_version, syntax};
use flotilla_plan::claim::inert::api_service::is_for_members;
use flotilla_runtime::builtin::{API_SERVICE, SERVICE};
use flotilla_runtime::registration::{Entry, Standing};
use flotilla_runtime::{Client, FIELD_MANAGER, Selection, clock, discovery, manifest};
use http::Uri;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{APIService, APIServiceSpec, ServiceReference};
use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::warn;

use crate::aggregated::{Apis, Wish};
use crate::certificates::Current;
use crate::{Advertised, VERSION};

/// During an update, an older replica puts back what a newer one withdraws. So that is not done at every sight.
const SWEEP_PERIOD: Duration = Duration::from_secs(30);
/// How long a deleted template's name stays free, for a tool that waits to see it gone.
const VACANCY: Duration = Duration::from_secs(10);

pub(crate) struct ApiServices {
    client: Client,
    apis: Arc<Apis>,
    certificate: Arc<Current>,
    /// As an APIService names it.
    service: ServiceReference,
    /// The host that the Service stands for, if it is ours to make.
    external_name: Option<String>,
    /// What the last reconcile was based on.
    kept: (Option<String>, Vec<Wish>),
    /// The API versions that it registered.
    served: Vec<&'static str>,
    /// By name, the templates that lead here, and since when each that did has been gone.
    templates: BTreeMap<String, Option<Instant>>,
    swept: Instant,
    told: BTreeSet<String>,
}

impl ApiServices {
    pub fn new(client: Client, advertised: &Advertised, certificate: Arc<Current>, apis: Arc<Apis>) -> Self {
        let reference = |namespace: &str, name: &str, port: u16| ServiceReference {
            namespace: Some(namespace.into()),
            name: Some(name.into()),
            port: Some(port.into()),
        };
        let (service, external_name) = match advertised {
            Advertised::Service { namespace, name, port } => (reference(namespace, name, *port), None),
            // An APIService takes no URL. A Service's endpoints may not be on loopback, but an external name may.
            Advertised::Url(url) => {
                let url: Uri = url.parse().unwrap_or_default();
                let service = reference(namespace::SYSTEM, APIS_SERVICE, url.port_u16().unwrap_or(443));
                (service, url.host().map(str::to_lowercase))
            }
        };
        let (kept, served, templates, told) = Default::default();
        Self { client, apis, certificate, service, external_name, kept, served, templates, swept: Instant::now(), told }
    }

    /// Call it once the CRDs are served. Says whether something is another replica's.
    pub async fn keep(&mut self, ca_bundle: &str, claim: bool) -> Result<bool> {
        self.apis.start().await?;
        let (obstacle, wishes) = self.wishes().await?;
        let wanted = Vec::from_iter(wishes.iter().filter(|(_, wish)| *wish == Some(true)).map(|(api, _)| *api));
        let mut entries = Vec::new();
        match (&obstacle, &self.external_name) {
            (Some(why), _) => self.tell(format!("the proxy, search and metrics are off, because {why}")),
            (None, Some(host)) => {
                let metadata = manifest::named_in(namespace::SYSTEM, APIS_SERVICE);
                let spec = ServiceSpec {
                    type_: Some("ExternalName".into()),
                    external_name: Some(host.clone()),
                    ..Default::default()
                };
                let service = Service { metadata, spec: Some(spec), status: None };
                entries.push(Entry::typed(&SERVICE, &service, VERSION));
            }
            (None, None) => {}
        }
        let mut templates: Vec<Value> =
            self.client.api(&API_SERVICE, "").list(&Selection::labels(format!("{REGISTERED}=true"))).await?;
        templates.retain(|it| is_for_members(it) && obstacle.is_none());
        self.templates.retain(|_, gone| gone.get_or_insert_with(Instant::now).elapsed() < VACANCY);
        self.templates.extend(templates.iter().map(|it| (it.name().to_owned(), None)));
        entries.extend(templates.iter().map(|template| self.stand_in(template, ca_bundle)));
        self.served.clear();
        for api in Vec::from_iter(wanted.into_iter().filter(|api| !self.templates.contains_key(&name(api)))) {
            let live: Option<Value> = self.client.api(&API_SERVICE, "").get(&name(api)).await?;
            if live
                .is_some_and(|it| (it.at(&["spec", "service"]).is_some() && !Entry::made(&it)) || is_for_members(&it))
            {
                self.tell(format!(
                    "{api} is left to the server that its APIService names; delete that to have it served here"
                ));
                continue;
            }
            entries.push(self.entry(api, ca_bundle));
            self.served.push(api);
        }
        let mut by_peer = false;
        for entry in entries {
            let (standing, live) = entry.keep(&self.client, claim).await?;
            by_peer |= standing == Standing::Peers;
            self.disown(&live).await?;
        }
        if claim || self.kept.1 != wishes {
            self.sweep(&wishes).await?;
        }
        self.kept = (obstacle, wishes);
        Ok(by_peer)
    }

    /// Withdraws what has come back unwanted, and says whether it is time for another reconcile.
    pub async fn tend(&mut self) -> bool {
        let Ok(now) = self.wishes().await else { return false };
        let is_due = self.templates.values().flatten().any(|gone| gone.elapsed() >= VACANCY);
        is_due || now != self.kept || (self.swept.elapsed() > SWEEP_PERIOD && self.sweep(&now.1).await.is_err())
    }

    /// Whether the API server really sends each API here, and lists it in its discovery.
    pub async fn probe(&self) -> Result<()> {
        let discovery = discovery::fetch(&self.client).await?;
        let mut result = Ok(());
        for api in &self.served {
            let check = async {
                let answer: Value = self.client.get_json(&format!("/apis/{api}")).await?;
                ensure!(!Apis::is_fallback(api, &answer), "the API server still serves it from the CRD");
                ensure!(discovery.0.iter().any(|it| it.api_version == *api && !it.failed), "discovery lacks it");
                Ok(())
            };
            if let Err(error) = check.await {
                let patch = json!({"metadata": {"annotations": {RECHECK: clock::now()}}});
                self.client.api(&API_SERVICE, "").merge_patch::<Value>(&name(api), &patch).await?;
                result = Err(error).with_context(|| format!("see the APIService {}", name(api)));
            }
        }
        result
    }

    /// Why no APIService could work, if none could, and what is then wished for each API.
    async fn wishes(&self) -> Result<(Option<String>, Vec<Wish>)> {
        let [name, namespace] =
            [&self.service.name, &self.service.namespace].map(|it| it.as_deref().unwrap_or_default());
        let host = format!("{name}.{namespace}.svc");
        let obstacle = if !self.apis.front_proxy.trust().await?.has_front_proxy() {
            Some("the API server has no front proxy; give it the --requestheader-* and --proxy-client-* flags".into())
        } else if !self.certificate.covers(&host) {
            Some(format!("the API server would expect the name {host} in --tls-cert-file; add it there"))
        } else if self.external_name.as_ref().is_some_and(|host| syntax::dns_subdomain(host).is_err()) {
            Some("a Service cannot point at the host of --advertise-url; use a name or an IPv4 address".into())
        } else {
            None
        };
        let wishes = self
            .apis
            .wishes()
            .into_iter()
            .map(|(api, wish)| (api, if obstacle.is_some() { Some(false) } else { wish }));
        let wishes = wishes.collect();
        Ok((obstacle, wishes))
    }

    /// An APIService with nothing behind it would keep every deleted namespace from going.
    async fn sweep(&mut self, wishes: &[Wish]) -> Result<()> {
        let ours: Vec<Value> = self.client.api(&API_SERVICE, "").list(&Entry::selection()).await?;
        for (api, _) in wishes.iter().filter(|(_, wish)| *wish == Some(false)) {
            if ours.iter().any(|live| live.name() == name(api) && !is_for_members(live)) {
                self.entry(api, "").withdraw(&self.client).await?;
            }
        }
        self.swept = Instant::now();
        Ok(())
    }

    fn entry(&self, api: &str, ca_bundle: &str) -> Entry {
        let (group, version) = split_api_version(api);
        // A CRD's versions have 100, so ours are preferred to their twins. Groups keep the rank that they had.
        let (rank, preference) = if group.ends_with(".karmada.io") { (1000, 200) } else { (100, 100) };
        let spec = APIServiceSpec {
            group: Some(group.into()),
            version: Some(version.into()),
            group_priority_minimum: rank,
            version_priority: preference,
            service: Some(self.service.clone()),
            ca_bundle: Some(ByteString(ca_bundle.into())),
            insecure_skip_tls_verify: None,
        };
        let metadata =
            ObjectMeta { labels: Some(manifest::string_map(&[(AUTOMANAGED, "false")])), ..manifest::named(&name(api)) };
        Entry::typed(&API_SERVICE, &APIService { metadata, spec: Some(spec), status: None }, VERSION)
    }

    /// What leads a template here, and leaves its priorities as its author set them.
    fn stand_in(&self, template: &Value, ca_bundle: &str) -> Entry {
        let [group, version] = ["group", "version"].map(|field| template.str_at(&["spec", field]));
        let mut entry = self.entry(&format!("{group}/{version}"), ca_bundle);
        for field in ["groupPriorityMinimum", "versionPriority"] {
            entry.object.set_at(&["spec", field], template["spec"][field].clone());
        }
        entry
    }

    /// Gives up the spec of an APIService that a user may apply too, so that they meet no conflict.
    async fn disown(&self, live: &Value) -> Result<()> {
        if live.kind() != API_SERVICE.kind || !(is_for_members(live) || live.name().ends_with("metrics.k8s.io")) {
            return Ok(());
        }
        let mut owners = live.list_at(&["metadata", "managedFields"]).to_vec();
        let ours = owners.iter_mut().filter(|owner| owner["manager"] == FIELD_MANAGER);
        if ours.filter_map(|owner| owner.remove_at(&["fieldsV1", "f:spec"])).count() > 0 {
            let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": owners}});
            self.client.api(&API_SERVICE, "").merge_patch::<Value>(live.name(), &patch).await?;
        }
        Ok(())
    }

    fn tell(&mut self, notice: String) {
        if self.told.insert(notice.clone()) {
            warn!("{notice}");
        }
    }
}

fn name(api: &str) -> String {
    let (group, version) = split_api_version(api);
    format!("{version}.{group}")
}
