//! The first stage: the record, the Services, whose addresses the certificates name, and the keys.

use anyhow::{Context, Result};
use flotilla_object::{ObjectExt, digest};
use flotilla_runtime::Selection;
use flotilla_runtime::builtin::{NODE, POD, SECRET};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::Reconciler;
use crate::names::PART_LABEL;
use crate::{Part, ServiceType, Stage, Stall, State, address};

/// On a pod, the digest of the keys that it was last prompted to fetch.
const KEYS: &str = "flotilla.io/keys";

impl Reconciler<'_> {
    pub(super) async fn certificates(&mut self) -> Result<State> {
        self.objects.provide_namespace().await?;
        if let Some(leftover) = self.clear_unused_etcd().await? {
            return Ok(State::Waiting(format!("the {leftover} to go")));
        }
        if self.record.installation.has_own_encryption() && !self.wanted.has_own_encryption() {
            self.record.settled.encryption_returns += 1;
        }
        if self.record.removed
            && let Ok(Some(key)) = self.vault.encryption_key()
        {
            // A restore may have brought another.
            self.record.settled.encryption_key = Some(key.name());
        }
        (self.record.installation, self.record.removed) = (self.wanted.clone(), false);
        self.save_record().await?;

        let hosts = self.expose().await?;
        self.vault = match self.vault.clone().refreshed(self.wanted, &hosts, OffsetDateTime::now_utc()) {
            Ok(vault) => vault,
            Err(error) => {
                let cause = format!("{error:#}");
                return Ok(State::Stalled(Stall { pod: None, reason: "Certificates", cause, log: Vec::new() }));
            }
        };
        if !self.wanted.has_own_encryption() {
            self.record.settled.encryption_key = Some(self.vault.provide_encryption_key()?.name());
        }
        // In this order, so that the record never names a key that was not stored.
        self.objects.save(&self.vault.object(self.wanted)).await?;
        self.save_record().await?;
        for object in self.desired().objects(Stage::Certificates) {
            self.objects.apply(&object).await?;
        }
        for part in [Part::Etcd, Part::ApiServer, Part::Flotilla] {
            self.prompt(part).await?;
        }
        let expiry = self.vault.expiries(self.wanted).iter().map(|expiry| expiry.expires).min();
        Ok(State::Ready(format!("valid until {}", expiry.unwrap_or_default())))
    }

    /// Settles the API server's address, and gives all that its certificate must name.
    async fn expose(&mut self) -> Result<Vec<String>> {
        let wanted = self.desired().api_service();
        self.objects.apply(&wanted).await?;
        let service = self.objects.like(&wanted).cloned().unwrap_or_default();
        let node = match (self.wanted.exposure.service_type, self.wanted.exposure.advertise_address) {
            (ServiceType::ClusterIp, _) | (_, Some(_)) => None,
            _ => self.node_to_advertise().await.context("cannot read the nodes")?,
        };
        self.record.settled.node_port = address::node_port(&service);
        self.record.settled.advertised_node = node.as_ref().map(|node| node.name().to_owned());
        let address = address::of(self.wanted, &service, node.as_ref().and_then(address::of_node));
        self.server = address.url;
        self.save_record().await?;
        Ok(address.hosts)
    }

    /// The same one for as long as it exists, since kubeconfigs name it.
    async fn node_to_advertise(&self) -> Result<Option<Value>> {
        let nodes = self.objects.api(&NODE);
        if let Some(name) = &self.record.settled.advertised_node
            && let Some(node) = nodes.get(name).await?
        {
            return Ok(Some(node));
        }
        Ok(address::best_node(nodes.list(&Selection::all()).await?))
    }

    /// A kubelet brings a changed Secret to a pod within about a minute, but at once if the pod changes too.
    async fn prompt(&mut self, part: Part) -> Result<()> {
        let Some(secret) = self.objects.get(&SECRET, &self.wanted.keys_name(part)) else { return Ok(()) };
        let times = secret.list_at(&["metadata", "managedFields"]).iter().map(|entry| entry.str_at(&["time"]));
        let (changed, keys) = (times.max().unwrap_or_default(), digest(&secret["data"]));
        let is_behind = |pod: &&Value| {
            pod.label(PART_LABEL) == Some(part.name())
                && created(secret) < changed
                && created(pod) <= changed
                && pod.annotation(KEYS) != Some(&keys)
                && !pod.is_terminating()
        };
        let pods: Vec<_> = self.objects.of(&POD).filter(is_behind).map(|pod| pod.name().to_owned()).collect();
        for pod in pods {
            let patch = json!({"metadata": {"annotations": {KEYS: keys}}});
            match self.objects.api(&POD).merge_patch::<Value>(&pod, &patch).await {
                Err(error) if error.is_not_found() => {}
                result => drop(result.with_context(|| format!("cannot annotate the pod {pod}"))?),
            }
            self.objects.changes.push(("updated", format!("Pod {pod}")));
        }
        Ok(())
    }
}

/// The server writes all times alike, so they compare as text.
fn created(object: &Value) -> &str {
    object.str_at(&["metadata", "creationTimestamp"])
}
