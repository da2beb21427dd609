//! The reads and dry runs. Those that do not depend on each other run at once, each under a deadline.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use flotilla_api::keys::namespace::SYSTEM;
use flotilla_api::resources::{CLUSTER, RESOURCE_REGISTRY, published};
use flotilla_install::pki::Expiry;
use flotilla_object::{ApiResource, ObjectExt, Time};
use flotilla_runtime::builtin::{
    API_SERVICE, CUSTOM_RESOURCE_DEFINITION, LEASE, MUTATING_WEBHOOK_CONFIGURATION, NAMESPACE, SECRET,
    VALIDATING_WEBHOOK_CONFIGURATION,
};
use flotilla_runtime::{ApiError, Client, Config, Selection, clock, credentials};
use futures::future::join_all;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::certificates::{CLIENT, KUBECONFIG_AUTHORITY, SERVER};
use super::facts::{Credential, Facts, time_at};
use super::hooks::{self, Trial};
use super::specimen;
use super::system::LEADERS;

/// Under the controllers' own name, a binding would not be sent to the webhooks at all.
const FIELD_MANAGER: &str = "flotilla-doctor";
const REQUESTS_AT_ONCE: usize = 64;
const BUSY_PAUSE: Duration = Duration::from_millis(500);
/// Leaders renew their leases every 2 s.
const RENEWAL: Duration = Duration::from_secs(3);

/// Fails only if `config` makes no client. Each read may take `deadline`.
pub async fn gather(config: &Config, deadline: Duration) -> anyhow::Result<Facts> {
    let client = Client::new(config)?.with_deadline(deadline);
    let mut facts = Facts { server: client.server().into(), now: clock::now(), ..Facts::default() };
    let (version, served) = tokio::join!(client.version(), timeout(deadline, credentials::server_certificate(config)));
    let roots = config.root_cert.iter().flatten().filter_map(|root| Expiry::of_der(KUBECONFIG_AUTHORITY, root));
    facts.certificates.extend(roots.max_by_key(|root| root.expires));
    for (name, certificate) in [(CLIENT, credentials::client_certificate(config)), (SERVER, served.ok().flatten())] {
        facts.certificates.extend(certificate.and_then(|certificate| Expiry::of_der(name, &certificate)));
    }
    facts.unusable = version.err().filter(|error| error.code() != Some(403));
    if facts.unusable.is_none() {
        Reader { client, deadline, unread: Mutex::default() }.fill(&mut facts).await;
    }
    Ok(facts)
}

struct Reader {
    client: Client,
    deadline: Duration,
    unread: Mutex<Vec<(String, ApiError)>>,
}

impl Reader {
    async fn fill(self, facts: &mut Facts) {
        let all = |resource| self.list(resource, Selection::all());
        let (ready, mutating, validating);
        (ready, facts.namespaces, facts.crds, facts.api_services, facts.clusters, mutating, validating) = tokio::join!(
            self.client.get("/readyz", "*/*"),
            all(&NAMESPACE),
            all(&CUSTOM_RESOURCE_DEFINITION),
            all(&API_SERVICE),
            self.either_version(&CLUSTER, Selection::all()),
            all(&MUTATING_WEBHOOK_CONFIGURATION),
            all(&VALIDATING_WEBHOOK_CONFIGURATION),
        );
        facts.unready = ready.is_err_and(|error| error.code().is_none_or(|code| code >= 500));
        facts.webhooks = mutating.zip(validating).map(|(mutating, validating)| [mutating, validating].concat());

        if !facts.is_ordinary_cluster() {
            let trials = stream::iter(hooks::trials(facts)).map(|trial| self.attempt(trial)).buffered(REQUESTS_AT_ONCE);
            let secrets = stream::iter(facts.clusters.iter().flatten()).map(|cluster| self.credential(cluster));
            let secrets = secrets.buffered(REQUESTS_AT_ONCE).collect::<Vec<_>>();
            let found =
                tokio::join!(trials.collect(), secrets, self.leases(), self.terminating(facts), self.lease_views());
            (facts.trials, facts.leases, facts.terminating, facts.lease_views) = (found.0, found.2, found.3, found.4);
            facts.credentials = found.1.into_iter().flatten().collect();
        }
        facts.unread = self.unread.into_inner();
        facts.unread.sort_by(|a, b| a.0.cmp(&b.0));
    }

    /// A kind that is not served is left to the check of the CRDs.
    async fn list(&self, resource: &ApiResource, selection: Selection) -> Option<Vec<Value>> {
        let (api, began) = (self.client.api(resource, ""), Instant::now());
        let mut listed = api.list(&selection).await;
        // A kind that nobody has asked for yet is refused until its cache is filled.
        while listed.as_ref().is_err_and(|error| error.code() == Some(429)) && began.elapsed() < self.deadline {
            sleep(BUSY_PAUSE).await;
            listed = api.list(&selection).await;
        }
        self.keep(&resource.plural, listed)
    }

    /// The twin version answers while `flotilla serve` does not, but Karmada has only the published one.
    async fn either_version(&self, twin: &ApiResource, selection: Selection) -> Option<Vec<Value>> {
        match self.client.get_json::<Value>(&format!("/apis/{}", twin.api_version())).await {
            Ok(_) => self.list(twin, selection).await,
            Err(_) => self.list(&published(twin), selection).await,
        }
    }

    fn keep<T>(&self, what: &str, read: Result<T, ApiError>) -> Option<T> {
        read.map_err(|error| (!error.is_not_found()).then(|| self.unread.lock().push((what.into(), error)))).ok()
    }

    /// It outwaits the webhooks, so that the API server can say which of them hung.
    async fn attempt(&self, trial: Trial) -> (Trial, Result<Value, ApiError>) {
        let client = self.client.with_deadline(trial.patience + Duration::from_secs(2));
        let api = client.api(&trial.resource, &trial.namespace).dry_run().managed_by(FIELD_MANAGER);
        let outcome = api.create(&trial.object).await;
        (trial, outcome)
    }

    /// A lease that looks old is read twice, since the holder's clock may differ from ours.
    async fn leases(&self) -> Option<Vec<(Value, bool)>> {
        let read = async || {
            let lists = join_all(LEADERS.map(|name| self.list(&LEASE, Selection::named(name)))).await;
            lists.into_iter().collect::<Option<Vec<_>>>().map(|lists| lists.concat())
        };
        let is_fresh = |lease: &Value| {
            let age = time_at(lease, &["spec", "renewTime"]).map(|renewed| clock::now().seconds_since(renewed));
            age.is_some_and(|age| age.abs() <= lease.int_at(&["spec", "leaseDurationSeconds"]).unwrap_or_default())
        };
        let first = read().await?;
        let second = match first.iter().all(is_fresh) {
            true => first.clone(),
            false => {
                sleep(RENEWAL).await;
                read().await?
            }
        };
        let is_renewed = |lease: &Value| is_fresh(lease) || !first.contains(lease);
        Some(second.into_iter().map(|lease| (lease.clone(), is_renewed(&lease))).collect())
    }

    /// A failure is told by [`Self::leases`].
    async fn lease_views(&self) -> Option<[Value; 2]> {
        let path = format!("/apis/{}/namespaces/{SYSTEM}/leases/{}", LEASE.api_version(), LEADERS[0]);
        let cached = self.client.get_json(&format!("{path}?resourceVersion=0")).await.ok()?;
        Some([cached, self.client.get_json(&path).await.ok()?])
    }

    async fn terminating(&self, facts: &Facts) -> Vec<Value> {
        let crds = facts.crds.iter().flatten();
        let kinds = crds.clone().filter_map(specimen::resource).filter(|kind| kind.group.ends_with(".karmada.io"));
        let kinds: Vec<_> = kinds.filter(|kind| kind.kind != CLUSTER.kind).collect();
        let list = async |kind: &ApiResource| match kind.kind == RESOURCE_REGISTRY.kind {
            true => self.either_version(&RESOURCE_REGISTRY, Selection::all().metadata_only()).await,
            false => self.list(kind, Selection::all().metadata_only()).await,
        };
        let lists = join_all(kinds.iter().map(list)).await;
        let known = facts.clusters.iter().chain(&facts.namespaces).chain(lists.iter().flatten()).flatten();
        known.chain(crds).filter(|object| object.is_terminating()).cloned().collect()
    }

    async fn credential(&self, cluster: &Value) -> Option<(String, Option<Credential>)> {
        let reference = cluster.at(&["spec", "secretRef"]).filter(|_| cluster["spec"]["syncMode"] != "Pull")?;
        let secrets = self.client.api(&SECRET, reference.str_at(&["namespace"]));
        let secret: Option<Value> =
            self.keep("the members' Secrets", secrets.get(reference.str_at(&["name"])).await)?;
        let summary = secret.map(|secret| {
            let [token, authority] = ["token", "caBundle"]
                .map(|key| BASE64_STANDARD.decode(secret.str_at(&["data", key])).unwrap_or_default());
            Credential {
                has_token: !token.is_empty(),
                token_expires: expiry(&token),
                authority: Expiry::last("", &authority),
            }
        });
        Some((cluster.name().into(), summary))
    }
}

/// The end of a token that is a JWT and has one.
fn expiry(token: &[u8]) -> Option<Time> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split(|byte| *byte == b'.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?.int_at(&["exp"]).map(Time::from_unix)
}
