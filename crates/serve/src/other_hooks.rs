//! Keeps other people's catch-all webhooks away from our leases and records.
//!
//! Every replica does this, since a webhook that refuses the lease leaves no leader who could.

use std::sync::Arc;

use anyhow::Result;
use flotilla_object::ApiResource;
use flotilla_plan::claim::inert;
use flotilla_runtime::builtin::{MUTATING_WEBHOOK_CONFIGURATION, VALIDATING_WEBHOOK_CONFIGURATION};
use flotilla_runtime::registration::Entry;
use flotilla_runtime::{Api, Change, Client, Priority, Queue, Selection, Store, Task, watch};
use serde_json::Value;

pub(crate) fn start(client: &Client) -> Vec<Task> {
    let of_kind = |kind: &ApiResource| {
        let (api, queue): (_, Arc<Queue<String>>) = (client.api(kind, ""), Queue::new("webhooks"));
        let changes = queue.clone();
        let store = Store::new(move |change: Change<()>| changes.add(change.key.name.clone(), Priority::Fresh));
        [
            watch(api.clone(), Selection::all().metadata_only(), store),
            queue.run(1, move |name, _| narrow(api.clone(), name)),
        ]
    };
    [&MUTATING_WEBHOOK_CONFIGURATION, &VALIDATING_WEBHOOK_CONFIGURATION].into_iter().flat_map(of_kind).collect()
}

async fn narrow(api: Api, name: String) -> Result<()> {
    let others = api.get::<Value>(&name).await?.filter(|live| !Entry::made(live));
    if let Some(spared) = others.as_ref().and_then(inert::spare) {
        api.replace::<Value>(&spared).await?;
    }
    Ok(())
}
