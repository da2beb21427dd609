//! Reads from a control plane what a question needs, and asks it.

mod estate;
mod members;
mod rehearsal;
mod rollouts;
mod stored;
mod waiting;
mod watches;
mod why;

use anyhow::{Context, Result};
use flotilla_api::{keys::label, names::Identity, resources};
use flotilla_runtime::{Client, Selection};
use serde_json::Value;

pub use self::{
    estate::Estate,
    rehearsal::Manner,
    rollouts::{release_diff, rollout_policy},
    waiting::{Waiting, waiting},
    watches::{Report, Watches},
    why::why,
};
use self::{rehearsal::Rehearsal, stored::Stored};
use crate::forecast::{Forecast, Unknown, forecast};

/// What applying `objects` would do. Those that name no namespace are taken to be in `namespace`, or else the client's.
pub async fn what_if(
    client: &Client,
    objects: Vec<Value>,
    namespace: Option<&str>,
    manner: &Manner,
) -> Result<Forecast> {
    let mut stored = Stored::read(client, "").await?;
    let rehearsal = Rehearsal::run(client, &stored.served, objects, namespace, manner).await?;
    stored.put(stored::list(client, &resources::WORK, "", Selection::all()).await?)?;
    stored.read_rollouts("", label::ROLLOUT, true).await?;
    stored.put(rehearsal.changes.iter().filter_map(|change| change.before.clone()))?;
    stored.read_definitions(&Vec::from_iter(rehearsal.changes.iter().map(|it| Identity::of(&it.after)))).await?;

    // A forecast tells what it looked for, and what is read for it may lead it further.
    let mut forecast = loop {
        let (forecast, consulted) = forecast(&stored.world, &rehearsal.changes).context("cannot read an object")?;
        if !stored.read_templates(&consulted.templates).await? && !stored.read_members(&consulted).await {
            break forecast;
        }
    };
    forecast.unknown.extend(rehearsal.unknown);
    forecast.unknown.extend(stored.unknown.into_iter().map(|message| Unknown { object: None, message }));
    Ok(forecast)
}
