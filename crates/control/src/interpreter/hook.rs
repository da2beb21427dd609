//! Calls to one interpreter webhook, and whether it is down.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::{
    config::{ResourceInterpreterWebhook, ServiceReference},
    names::Identity,
};
use flotilla_object::{ObjectExt, digest};
use flotilla_plan::interpret::customization::{ANSWER_LIMIT, Answer, Question, webhook};
use flotilla_runtime::{Client, Webhook, builtin};
use parking_lot::Mutex;
use serde_json::Value;

use crate::cache::Kind;

const DEFAULT_TIMEOUT_SECONDS: i32 = 10;
/// With fewer objects failing in a row, the fault may be theirs.
const FAILURES_OF_AN_OUTAGE: usize = 3;
const PAUSE: Duration = Duration::from_secs(3);

pub struct Hook {
    /// Its configuration's name, and its own.
    pub id: String,
    pub digest: String,
    pub spec: ResourceInterpreterWebhook,
    /// Dropped at a failure, so that a Service is looked up again.
    connection: Mutex<Option<Webhook>>,
    /// By kind, since a webhook may hang on one kind alone.
    troubles: Mutex<BTreeMap<Kind, Trouble>>,
}

/// The calls that got no answer since the last one that did.
struct Trouble {
    objects: BTreeSet<Identity>,
    cause: String,
    next_try: Instant,
}

impl Hook {
    pub fn new(configuration: &str, spec: ResourceInterpreterWebhook) -> Arc<Self> {
        let id = format!("{configuration}/{}", spec.name);
        let (digest, connection, troubles) = (digest(&(&id, &spec)), Mutex::default(), Mutex::default());
        Arc::new(Self { id, digest, spec, connection, troubles })
    }

    /// Why it is not to be called now, and how long to wait. While it is down, one call at a time is let through.
    pub fn outage(&self, object: &Value, now: Instant) -> Option<(String, Duration)> {
        let mut troubles = self.troubles.lock();
        let trouble = troubles.get_mut(&kind_of(object)).filter(|it| it.objects.len() >= FAILURES_OF_AN_OUTAGE)?;
        if now < trouble.next_try {
            return Some((trouble.cause.clone(), PAUSE));
        }
        trouble.next_try = now + self.timeout();
        None
    }

    /// Blocks the thread.
    pub fn ask(self: &Arc<Self>, client: &Client, question: &Question) -> Result<Answer, String> {
        let uid = uuid::Uuid::new_v4().to_string();
        let (hook, client, request) = (self.clone(), client.clone(), webhook::request(question, &uid).to_string());
        let call = tokio::spawn(async move {
            let late = || anyhow!("it did not answer within {} s", hook.timeout().as_secs());
            tokio::time::timeout(hook.timeout(), hook.post(&client, request)).await.unwrap_or_else(|_| Err(late()))
        });
        let body = futures::executor::block_on(call).unwrap_or_else(|ended| Err(ended.into()));
        let body = body.map_err(|error| format!("{error:#}"));
        self.note(question.object, body.as_ref().err(), Instant::now());
        webhook::answer(&self.spec, question, &uid, &body?)
    }

    fn note(&self, object: &Value, failure: Option<&String>, now: Instant) {
        let mut troubles = self.troubles.lock();
        let earlier = troubles.remove(&kind_of(object));
        let Some(cause) = failure else { return };
        let mut objects = earlier.map(|earlier| earlier.objects).unwrap_or_default();
        if objects.len() < FAILURES_OF_AN_OUTAGE {
            objects.insert(Identity::of(object));
        }
        troubles.insert(kind_of(object), Trouble { objects, cause: cause.clone(), next_try: now + PAUSE });
        *self.connection.lock() = None;
    }

    fn timeout(&self) -> Duration {
        let seconds = self.spec.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Duration::from_secs(seconds.clamp(1, 30).unsigned_abs().into())
    }

    async fn post(&self, client: &Client, request: String) -> Result<Vec<u8>> {
        let held = self.connection.lock().clone();
        let connection = match held {
            Some(connection) => connection,
            None => self.connect(client).await?,
        };
        *self.connection.lock() = Some(connection.clone());
        Ok(connection.post(request.into(), self.timeout(), ANSWER_LIMIT).await?.into())
    }

    async fn connect(&self, client: &Client) -> Result<Webhook> {
        let config = &self.spec.client_config;
        let ca_bundle = BASE64_STANDARD.decode(&config.ca_bundle).context("its caBundle is not base64")?;
        let Some(service) = &config.service else {
            return Webhook::new(config.url.as_deref().unwrap_or_default(), None, &ca_bundle);
        };
        let stored = client.api(&builtin::SERVICE, &service.namespace).get(&service.name).await;
        // An agent may not read Services, and their addresses would mean nothing in its cluster.
        let stored = stored.or_else(|error| if error.code() == Some(403) { Ok(None) } else { Err(error) });
        let url = url(service, stored.context("cannot read its Service")?.as_ref())?;
        Webhook::new(&url, Some(dns_name(service)), &ca_bundle)
    }
}

fn kind_of(object: &Value) -> Kind {
    Kind::new(object.api_version(), object.kind())
}

fn dns_name(service: &ServiceReference) -> String {
    format!("{}.{}.svc", service.name, service.namespace)
}

/// A Service on the control plane says where to go. Without one, the name is left to DNS.
fn url(service: &ServiceReference, stored: Option<&Value>) -> Result<String> {
    let host = match stored.map(|stored| ["externalName", "clusterIP"].map(|field| stored.str_at(&["spec", field]))) {
        None => dns_name(service),
        Some(["", "" | "None"]) => bail!("its Service is headless; give it a cluster IP or an externalName"),
        Some(["", address]) if address.contains(':') => format!("[{address}]"),
        Some(["", host] | [host, _]) => host.into(),
    };
    Ok(format!("https://{host}:{}{}", service.port.unwrap_or(443), service.path.as_deref().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_is_reached_by_its_address_its_external_name_or_dns() {
        let service =
            ServiceReference { namespace: "ns".into(), name: "a".into(), path: Some("/x".into()), port: None };
        let of = |spec| url(&service, Some(&json!({"spec": spec}))).ok();
        assert_eq!(url(&service, None).unwrap(), "https://a.ns.svc:443/x");
        assert_eq!(of(json!({"externalName": "b.example"})).unwrap(), "https://b.example:443/x");
        assert_eq!(of(json!({"clusterIP": "fd00::1"})).unwrap(), "https://[fd00::1]:443/x");
        assert_eq!(of(json!({"clusterIP": "None"})), None);
    }

    #[test]
    fn an_outage_takes_three_objects_spares_other_kinds_and_lets_one_call_through() {
        let (hook, now) = (Hook::new("all", ResourceInterpreterWebhook::default()), Instant::now());
        let object = |kind: &str, name: &str| json!({"apiVersion": "a/v1", "kind": kind, "metadata": {"name": name}});
        let is_down = |kind, at| hook.outage(&object(kind, "other"), at).is_some();
        let fail = |name| hook.note(&object("A", name), Some(&"late".into()), now);
        ["a", "a", "a", "b"].into_iter().for_each(fail);
        assert!(!is_down("A", now));
        fail("c");
        assert_eq!([is_down("A", now), is_down("B", now)], [true, false]);
        assert_eq!([is_down("A", now + PAUSE), is_down("A", now + PAUSE)], [false, true]);
        hook.note(&object("A", "a"), None, now);
        assert!(!is_down("A", now));
    }
}
