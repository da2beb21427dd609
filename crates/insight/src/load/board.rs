//! The watches that a whole picture of the fleet is made from.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use flotilla_api::{binding::Binding, names::Identity, resources, rollout::RolloutPolicy, work::Work};
use flotilla_runtime::{Client, Selection};
use serde::Deserialize;
use tokio::sync::Notify;

use super::{
    Question, Report, Status,
    watched::{Watched, twins, unwrapped},
    watches::Records,
};
use crate::{
    board::{PolicyRow, Row, Sent},
    forecast::Subject,
};

pub struct Picture {
    pub report: Report,
    pub rows: Vec<Row>,
    pub policies: Vec<PolicyRow>,
    pub rollouts: Vec<RolloutPolicy>,
}

/// A Work's manifest is dropped as it is read.
#[derive(Deserialize)]
#[serde(from = "Work")]
struct Gist(Option<Sent>);

impl From<Work> for Gist {
    fn from(work: Work) -> Self {
        Self(Sent::of(&work))
    }
}

pub struct Board {
    status: Status,
    namespace: String,
    changed: Arc<Notify>,
    records: Arc<Records>,
    rollouts: Watched<RolloutPolicy>,
    works: Watched<Gist>,
}

impl Board {
    /// An empty `namespace` stands for all that the user may see.
    pub async fn start(client: &Client, namespace: String) -> Result<Self> {
        let status = Status::start(client, namespace.clone()).await?;
        let (confinement, changed, all) = (status.confinement(), Arc::default(), Selection::all());
        let namespace = confinement.map_or(namespace, str::to_owned);
        let records = match &status {
            Status::Watched(watches) => watches.records.clone(),
            Status::Asked(_) => Records::start(client, &namespace, false, &changed),
        };
        let rollouts = twins(&resources::ROLLOUT_POLICY, &resources::CLUSTER_ROLLOUT_POLICY, namespace.is_empty());
        Ok(Self {
            records,
            rollouts: Watched::start(client, &rollouts, &namespace, &all, &changed),
            works: Watched::start(
                client,
                confinement.is_none().then_some(&resources::WORK).as_slice(),
                "",
                &all,
                &changed,
            ),
            status,
            namespace,
            changed,
        })
    }

    /// Empty for all.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn is_confined(&self) -> bool {
        self.status.confinement().is_some()
    }

    pub async fn changed(&self) {
        tokio::select! {
            () = self.status.changed() => {}
            () = self.changed.notified() => {}
        }
    }

    pub async fn picture(&mut self) -> Result<Picture> {
        let mut report = self.status.report().await?;
        let failure = self.records.failure().await.or(self.rollouts.failure().await).or(self.works.failure().await);
        // In an outage the report has said so already.
        report.warnings.extend(failure.filter(|_| report.warnings.is_empty()));

        let told: Vec<Sent> = match &self.status {
            Status::Asked(remote) => remote.ask(Question::Sent).await?,
            Status::Watched(_) => Vec::new(),
        };
        let (works, mut sent) = (self.works.all(), BTreeMap::<&Subject, Vec<&Sent>>::new());
        unwrapped(&works)
            .into_iter()
            .flat_map(|it| &it.0)
            .chain(&told)
            .for_each(|it| sent.entry(&it.object).or_default().push(it));
        let row = |binding: &Binding| {
            Row::of(
                binding,
                sent.get(&Subject::from(&Identity::from(&binding.spec.resource))).map_or(&[], Vec::as_slice),
            )
        };
        let Records { bindings, policies, overrides } = &*self.records;
        let mut policies = Vec::from_iter(unwrapped(&policies.all()).into_iter().map(PolicyRow::of_policy));
        policies.extend(unwrapped(&overrides.all()).into_iter().map(PolicyRow::of_override));
        policies.retain(|it| self.namespace.is_empty() || it.policy.namespace == self.namespace);
        Ok(Picture {
            report,
            rows: unwrapped(&bindings.all()).into_iter().map(row).collect(),
            policies,
            rollouts: unwrapped(&self.rollouts.all()).into_iter().cloned().collect(),
        })
    }
}
