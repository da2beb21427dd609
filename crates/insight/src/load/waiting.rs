//! Reads what waits for the end of a pause, and asks the members what each update would make of its copy.

use anyhow::{Context, Result};
use flotilla_api::{cluster::Cluster, names, pause, resources, work::Work};
use flotilla_object::{ObjectExt, digest};
use flotilla_runtime::{Client, Selection};
use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;

use super::{
    stored::{REQUESTS_AT_ONCE, Stored},
    trial::silences,
};
use crate::{
    forecast::{Action, Forecast},
    resumption::{self, Write},
};

pub struct Waiting {
    pub forecast: Forecast,
    /// Changes with the pauses, and with what waits.
    pub digest: String,
}

pub async fn waiting(client: &Client, clusters: &[Cluster], with_diffs: bool) -> Result<Waiting> {
    let (stored, mut works) = (Stored::read(client, "").await?, Vec::new());
    for name in clusters.iter().map(|cluster| &cluster.metadata.name) {
        let own = client.api(&resources::WORK, &names::execution_namespace(name)).list::<Work>(&Selection::all()).await;
        let mut own = own.with_context(|| format!("cannot list the Works of {name}"))?;
        own.retain(|work| resumption::writes(name, work).next().is_some());
        works.push((name, own));
    }
    let writes = works.iter().map(|(name, own)| Vec::from_iter(own.iter().flat_map(|it| resumption::writes(name, it))));
    let mut writes = Vec::from_iter(writes);
    let gist = writes.iter().flatten().map(|it| digest(&(it.cluster, &it.manifest, it.action, &it.reason)));
    let digest = digest(&(Vec::from_iter(gist), Vec::from_iter(clusters.iter().map(pause::describe))));
    if with_diffs {
        join_all(writes.iter_mut().map(|own| stored.try_out(own))).await;
    }
    let forecast = resumption::forecast(&stored.world, clusters, writes.into_iter().flatten().collect(), with_diffs);
    Ok(Waiting { forecast, digest })
}

impl Stored {
    /// For one member's writes. It stops at the first that gets no answer, so a member that hangs is waited for once.
    async fn try_out(&self, writes: &mut [Write<'_>]) {
        let Some(member) = self.member(writes.first().map_or("", |write| write.cluster)).await else { return };
        let reads = writes.iter_mut().filter(|write| write.action == Action::Change).map(async |write| {
            let manifest = &write.manifest;
            let Some(kind) = self.served.resolve(manifest.api_version(), manifest.kind()) else { return true };
            let api = member.api(&kind.resource, manifest.namespace());
            let copy: Value = match api.get(manifest.name()).await {
                Ok(Some(copy)) => copy,
                other => return other.err().is_none_or(|error| error.code() == Some(403)),
            };
            let trial = self.try_update(&api, manifest, copy, write.ignored).await;
            let goes_on = !trial.as_ref().is_err_and(silences);
            write.versions = trial.ok().flatten().map(|it| [it.copy, it.updated]);
            goes_on
        });
        stream::iter(reads).buffer_unordered(REQUESTS_AT_ONCE).all(std::future::ready).await;
    }
}
