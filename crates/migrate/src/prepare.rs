//! Saves, while Karmada is up, what a takeover would otherwise lose.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use flotilla_api::resources::{self, CLUSTER, RESOURCE_REGISTRY};
use flotilla_runtime::{Client, Selection};

use crate::{
    presence::{self, Standing},
    record::{self, Phase},
    registrations,
};

/// How many of each were saved.
#[derive(Debug)]
pub struct Prepared {
    pub clusters: usize,
    pub registries: usize,
    pub registrations: usize,
}

pub async fn prepare(plane: &Client) -> Result<Prepared> {
    require_karmadas(plane).await?;
    let read = async |kind, server: &str| {
        let found = crate::list(plane, &resources::published(kind), "", Selection::all()).await;
        found.with_context(|| format!("{server} must be running, since only it can read them"))
    };
    let clusters = read(&CLUSTER, "karmada-aggregated-apiserver").await?;
    let registries = read(&RESOURCE_REGISTRY, "karmada-search").await?;
    let registrations = registrations::karmadas(plane).await?;
    let counts =
        Prepared { clusters: clusters.len(), registries: registries.len(), registrations: registrations.len() };
    record::save(plane, &[clusters, registries, registrations].concat()).await?;
    // Timestamps have whole seconds. Whatever is written from now on is later than the record.
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(counts)
}

pub async fn require_karmadas(plane: &Client) -> Result<()> {
    let server = plane.server();
    match presence::standing(plane).await? {
        Standing::Karmadas | Standing::Migrating(Phase::Prepared) => Ok(()),
        Standing::Empty => bail!("{server} is not a Karmada control plane; name one with --kubeconfig"),
        Standing::Flotillas | Standing::Migrating(Phase::Done) => {
            bail!("{server} is Flotilla's already; `flotilla status` shows how it fares")
        }
        Standing::Migrating(Phase::TakingOver) => bail!("a takeover is under way, which `flotilla serve` finishes"),
        Standing::Migrating(Phase::Returning | Phase::Returned) => {
            bail!("a return to Karmada is under way; run `flotilla migrate --back` to finish it")
        }
    }
}

impl std::fmt::Display for Prepared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { clusters, registries, registrations } = self;
        write!(f, "Clusters: {clusters}, ResourceRegistries: {registries}, registrations: {registrations}")
    }
}
