//! The watches that a whole picture of the fleet is made from.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use flotilla_api::{
    binding::Binding, names::Identity, overrides::OverridePolicy, policy::Policy, resources, rollout::RolloutPolicy,
    work::Work,
};
use flotilla_object::ApiResource;
use flotilla_runtime::{Client, Selection};
use serde::Deserialize;
use tokio::sync::Notify;

use super::{
    Question, Report, Status,
    watched::{Watched, unwrapped},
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
    bindings: Watched<Binding>,
    policies: Watched<Policy>,
    overrides: Watched<OverridePolicy>,
    rollouts: Watched<RolloutPolicy>,
    works: Watched<Gist>,
}

impl Board {
    /// An empty `namespace` stands for all that the user may see.
    pub async fn start(client: &Client, namespace: String) -> Result<Self> {
        let status = Status::start(client, namespace.clone()).await?;
        let (confinement, changed, all) = (status.confinement(), Arc::default(), Selection::all());
        let namespace = confinement.map_or(namespace, str::to_owned);
        let twins =
            |local, wide| -> Vec<&ApiResource> { if namespace.is_empty() { vec![local, wide] } else { vec![local] } };
        let bindings = twins(&resources::BINDING, &resources::CLUSTER_BINDING);
        let policies = twins(&resources::POLICY, &resources::CLUSTER_POLICY);
        let overrides = twins(&resources::OVERRIDE_POLICY, &resources::CLUSTER_OVERRIDE_POLICY);
        let rollouts = twins(&resources::ROLLOUT_POLICY, &resources::CLUSTER_ROLLOUT_POLICY);
        Ok(Self {
            bindings: Watched::start(client, &bindings, &namespace, &all, &changed),
            policies: Watched::start(client, &policies, &namespace, &all, &changed),
            overrides: Watched::start(client, &overrides, &namespace, &all, &changed),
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
        let failure =
            self.bindings.failure().await.or(self.policies.failure().await).or(self.overrides.failure().await);
        let failure = failure.or(self.rollouts.failure().await).or(self.works.failure().await);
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
        let mut policies = Vec::from_iter(unwrapped(&self.policies.all()).into_iter().map(PolicyRow::of_policy));
        policies.extend(unwrapped(&self.overrides.all()).into_iter().map(PolicyRow::of_override));
        Ok(Picture {
            report,
            rows: unwrapped(&self.bindings.all()).into_iter().map(row).collect(),
            policies,
            rollouts: unwrapped(&self.rollouts.all()).into_iter().cloned().collect(),
        })
    }
}
