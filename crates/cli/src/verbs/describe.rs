//! `flotilla describe`.

mod outline;

use std::process::ExitCode;

use anyhow::Result;
use flotilla_object::ObjectExt;
use flotilla_runtime::{builtin::EVENT, clock};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::conclude;
use super::scope::{self, Scope, ScopeFlags};
use super::search::{Batch, Naming, Query, search};
use super::wanted::ObjectFlags;
use crate::terminal::{aside, emit, warn};

/// Show objects in full, with their events
///
/// It looks at the control plane unless told otherwise. A name that no object has is taken for the start of names.
/// Of a Secret's values only the sizes are shown.
#[derive(Debug, clap::Args)]
#[group(id = "describe")]
#[command(after_help = "Examples:
  flotilla describe deployment/web
  flotilla describe pod web- --cluster east
  flotilla describe pods -l app=web --operation-scope members")]
pub struct Args {
    #[command(flatten)]
    objects: ObjectFlags,
    /// Whether to show events
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value = "true")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    show_events: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let wanted = args.objects.wanted()?;
    let sites = args.scope.sites(Scope::Karmada, args.objects.namespace.as_deref()).await?;
    let namespace = scope::namespace(args.objects.namespace.as_deref(), &sites);
    let query = Query {
        namespace: if args.objects.all_namespaces { String::new() } else { namespace },
        selection: args.objects.selection(),
        naming: Naming::OrPrefix,
        chunk_size: args.objects.chunk_size,
        ..Query::default()
    };
    let found = search(&sites, &wanted, &query).await;
    let texts = stream::iter(found.rows()).map(async |(batch, row)| {
        let events = if args.show_events { events(batch, &row.object).await } else { None };
        outline::describe(&row.object, batch.site.name(), events.as_deref(), clock::now())
    });
    let (mut texts, mut separator) = (Box::pin(texts.buffered(8)), "");
    while let Some(text) = texts.next().await {
        emit(format!("{separator}{text}"))?;
        separator = "\n\n";
    }
    drop(texts);
    if separator.is_empty() && found.faults.is_empty() && found.absent.is_empty() {
        aside(found.nothing(&query.namespace));
    }
    Ok(conclude(&found.all_faults()))
}

/// `None` if they cannot be read, which is no reason to hold back the object.
async fn events(batch: &Batch, object: &Value) -> Option<Vec<Value>> {
    let own = super::events::about(object.kind(), object.name());
    let listed = batch.site.client.api(&EVENT, object.namespace()).list::<Value>(&own).await;
    let mut events = listed.map_err(|it| warn(&format!("cannot read events: {:#}", batch.site.blame(it)))).ok()?;
    // Not those of an earlier object of this name. A kubelet gives its node's name for a UID.
    events.retain(|event| ["", object.uid(), object.name()].contains(&event.str_at(&["involvedObject", "uid"])));
    Some(events)
}
