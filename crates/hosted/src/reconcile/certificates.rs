//! The first stage: the record, the Services, whose addresses the certificates name, and the keys.

use anyhow::{Context, Result};
use flotilla_object::ObjectExt;
use flotilla_runtime::Selection;
use flotilla_runtime::builtin::NODE;
use serde_json::Value;
use time::OffsetDateTime;

use super::Reconciler;
use crate::rights::{CLAIM, STATEFUL_SET};
use crate::{ServiceType, Stage, Stall, State, address};

impl Reconciler<'_> {
    pub(super) async fn certificates(&mut self) -> Result<State> {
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
        let has_members = [&STATEFUL_SET, &CLAIM].iter().any(|kind| self.objects.of(kind).next().is_some());
        self.record.settled.apart |= !self.record.started && !has_members && self.record.settled.nodes.is_empty();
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
        self.objects.prompt(self.wanted).await?;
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
        self.record.settled.advertised_address = node.as_ref().and_then(address::of_node).map(Into::into);
        let address = address::of(self.wanted, &service, self.record.settled.advertised_address.as_deref());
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
}
