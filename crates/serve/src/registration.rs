//! Registers the namespaces, CRDs, roles, webhook configurations and APIServices, and keeps them registered.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use axum::http::Method;
use flotilla_api::{
    OLDEST_PLANE, crds,
    keys::{label, namespace},
};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::{
    Backoff, Client, ServerVersion, Store, Task,
    builtin::{
        API_SERVICE, CLUSTER_ROLE, CUSTOM_RESOURCE_DEFINITION, MUTATING_WEBHOOK_CONFIGURATION, NAMESPACE, SERVICE,
        VALIDATING_WEBHOOK_CONFIGURATION,
    },
    manifest,
    registration::{Entry, Standing, is_established},
};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, OnceCell, watch},
    time::{Instant, timeout},
};
use tracing::{info, warn};

use crate::{Advertised, VERSION, api_services::ApiServices, certificates, hooks, probe, roles, status::Stage};

const KINDS: [&ApiResource; 7] = [
    &CLUSTER_ROLE,
    &NAMESPACE,
    &CUSTOM_RESOURCE_DEFINITION,
    &MUTATING_WEBHOOK_CONFIGURATION,
    &VALIDATING_WEBHOOK_CONFIGURATION,
    &SERVICE,
    &API_SERVICE,
];
const REQUESTS_AT_ONCE: usize = 8;
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
/// Shorter trouble is the API server catching up, and not worth a line in the log.
const QUIET_PERIOD: Duration = Duration::from_secs(5);

pub(crate) struct Registrar {
    client: Client,
    advertised: Advertised,
    ca_file: PathBuf,
    ca_bundle: String,
    services: ApiServices,
    own_user: OnceCell<String>,
    stage: watch::Sender<Stage>,
    /// Whether to replace what another replica of this version has registered.
    ///
    /// Replicas can differ in address or CA, and would overwrite each other for ever. So a replica does that only
    /// when it starts, when its CA changes, and when the other's webhooks stop answering.
    claim: bool,
}

impl Registrar {
    pub async fn new(
        client: Client,
        advertised: Advertised,
        ca_file: PathBuf,
        services: ApiServices,
        stage: watch::Sender<Stage>,
    ) -> Result<Self> {
        let ca_bundle = certificates::ca_bundle(&ca_file).await?;
        Ok(Self { client, advertised, ca_file, ca_bundle, services, own_user: OnceCell::new(), stage, claim: true })
    }

    pub async fn run(mut self) {
        let changed = Arc::new(Notify::new());
        let _watches = KINDS.map(|kind| self.watch(kind, changed.clone()));
        let _others = crate::other_hooks::start(&self.client);
        loop {
            let by_peer = self.settle().await;
            while timeout(certificates::POLL, changed.notified()).await.is_err() {
                if self.reload_ca().await || (by_peer && probe::admission(&self.client).await.is_err()) {
                    self.claim = true;
                    break;
                }
                if self.services.tend().await {
                    break;
                }
            }
        }
    }

    fn watch(&self, kind: &ApiResource, changed: Arc<Notify>) -> Task {
        let ours = Entry::selection();
        flotilla_runtime::watch(self.client.api(kind, ""), ours, Store::<()>::new(move |_| changed.notify_one()))
    }

    /// Whether the CA has changed. A file that is missing or half written leaves the last good one in force.
    async fn reload_ca(&mut self) -> bool {
        let new = certificates::ca_bundle(&self.ca_file).await.ok().filter(|new| *new != self.ca_bundle);
        new.map(|new| self.ca_bundle = new).is_some()
    }

    /// Tries until all is registered and works. Says whether some of it is another replica's.
    async fn settle(&mut self) -> bool {
        let (began, mut pauses, mut logged) = (Instant::now(), 0, String::new());
        loop {
            let obstacle = match self.reconcile().await {
                Ok(by_peer) => return by_peer,
                Err(error) => format!("{error:#}"),
            };
            if began.elapsed() > QUIET_PERIOD && obstacle != logged {
                warn!("registration is held up, and will be tried again: {obstacle}");
                logged.clone_from(&obstacle);
            }
            self.stage.send_modify(|stage| {
                if let Stage::Registering(why) | Stage::Probing(why) | Stage::Aggregating(why) = stage {
                    *why = obstacle;
                }
            });
            BACKOFF.sleep(&mut pauses).await;
            self.claim |= self.reload_ca().await;
        }
    }

    async fn reconcile(&mut self) -> Result<bool> {
        let entries = self.entries().await?;
        let keeping: Vec<_> = entries.iter().map(|entry| entry.keep(&self.client, self.claim)).collect();
        let kept: Vec<_> = stream::iter(keeping).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        for (_, live) in kept.iter().filter(|(_, live)| live.kind() == CUSTOM_RESOURCE_DEFINITION.kind) {
            ensure!(is_established(live), "{} is not served yet", live.name());
        }
        if *self.stage.borrow() != Stage::Ready {
            self.stage.send_replace(Stage::Probing("not tried yet".into()));
        }
        // The controllers have started by now, so nothing that goes wrong with the aggregated APIs holds them up.
        let by_peer = self.services.keep(&self.ca_bundle, self.claim).await?;
        if *self.stage.borrow() != Stage::Ready {
            probe::admission(&self.client).await?;
            self.stage.send_replace(Stage::Aggregating("not tried yet".into()));
            self.services.probe().await?;
            self.stage.send_replace(Stage::Ready);
            info!("ready: the API is registered, and admission works");
        }
        self.claim = false;
        Ok(by_peer || kept.iter().any(|(standing, _)| *standing == Standing::Peers))
    }

    async fn entries(&self) -> Result<Vec<Entry>> {
        let own_user = self.own_user.get_or_try_init(|| self.ask_who_we_are()).await?;
        let target = hooks::Target { advertised: &self.advertised, ca_bundle: &self.ca_bundle, own_user };
        let (mutating, validating) = hooks::configurations(&target);
        let namespaces = [namespace::SYSTEM, namespace::CLUSTER].map(|name| {
            let metadata =
                ObjectMeta { labels: Some(manifest::string_map(&[(label::SYSTEM, "true")])), ..manifest::named(name) };
            Entry::typed(&NAMESPACE, &Namespace { metadata, ..Default::default() }, VERSION)
        });
        // The webhooks go before the CRDs, so that no object can be stored without admission.
        let webhooks = [
            Entry::typed(&MUTATING_WEBHOOK_CONFIGURATION, &mutating, VERSION),
            Entry::typed(&VALIDATING_WEBHOOK_CONFIGURATION, &validating, VERSION),
        ];
        let crds = crds::all().into_iter().map(|crd| Entry::new(&CUSTOM_RESOURCE_DEFINITION, crd, VERSION));
        let roles = roles::all().map(|role| Entry::typed(&CLUSTER_ROLE, &role, VERSION));
        Ok(namespaces.into_iter().chain(webhooks).chain(crds).chain(roles).collect())
    }

    /// The first request, so an API server that is too old gets no write.
    async fn ask_who_we_are(&self) -> Result<String> {
        check_version(&self.client.version().await?)?;
        let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let answer = self.client.send(Method::POST, path, "application/json", review.to_string().into()).await?;
        Ok(serde_json::from_slice::<Value>(&answer)?.str_at(&["status", "userInfo", "username"]).into())
    }
}

/// A version that cannot be read passes.
pub(crate) fn check_version(version: &ServerVersion) -> Result<()> {
    ensure!(
        !(1..OLDEST_PLANE).contains(&version.minor()),
        "the API server is Kubernetes {version}, and a control plane needs 1.{OLDEST_PLANE} or later; upgrade it first"
    );
    Ok(())
}
