//! `flotilla events`.

use std::process::ExitCode;

use anyhow::Result;
use flotilla_api::names;
use flotilla_insight::load;
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::{Selection, clock, discovery};
use serde_json::{Value, json};

use super::{
    conclude,
    get::grid::{Grid, age},
    scope::{self, Scope, ScopeFlags, Site},
    search::{Batch, Query, follow, search},
    wanted::Wanted,
};
use crate::{
    output::Format,
    terminal::{aside, emit},
};

/// List the events of the control plane and of the members, oldest first
#[derive(Debug, clap::Args)]
#[group(id = "events")]
#[command(after_help = "Examples:
  flotilla events -n shop
  flotilla events deployment/web -n shop -w
  flotilla events -A --types Warning -C east")]
pub struct Args {
    /// Only those of this object and of its binding
    #[arg(value_name = "KIND/NAME", value_parser = object, group = "about")]
    object: Option<load::Named>,
    /// The same, as kubectl spells it
    #[arg(long = "for", value_name = "KIND/NAME", value_parser = object, group = "about")]
    about_object: Option<load::Named>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = scope::namespace_name)]
    namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long, conflicts_with = "about")]
    all_namespaces: bool,
    /// Only these types
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = ["Normal", "Warning"], ignore_case = true)]
    types: Vec<String>,
    /// Go on to print each new one
    #[arg(short, long)]
    watch: bool,
    /// The form of the result; JSON is one line for each event
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    scope: ScopeFlags,
}

fn object(text: &str) -> Result<load::Named, &'static str> {
    let (kind, name) = text.split_once('/').ok_or("write it as in deployment/web")?;
    Ok(load::Named { kind: kind.into(), name: name.into() })
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let sites = args.scope.sites(Scope::All, args.namespace.as_deref()).await?;
    let namespace = scope::namespace(args.namespace.as_deref(), &sites);
    let (subjects, namespace) = match args.object.as_ref().or(args.about_object.as_ref()) {
        Some(object) => subjects(&sites[0], object, &namespace).await?,
        None => (Vec::new(), if args.all_namespaces { String::new() } else { namespace }),
    };
    let is_wanted = |event: &Value| {
        let about = ["kind", "name"].map(|key| event.str_at(&["involvedObject", key]));
        (subjects.is_empty() || subjects.iter().any(|subject| *subject == about))
            && (args.types.is_empty() || args.types.iter().any(|it| it.eq_ignore_ascii_case(event.str_at(&["type"]))))
    };
    let query = Query { namespace, selection: Selection::all(), chunk_size: 500, ..Query::default() };
    let found = search(&sites, &[Wanted { kind: "events".into(), name: None, namespace: None }], &query).await;
    let mut events = Vec::from_iter(found.rows().map(|(batch, row)| (batch, &row.object)).filter(|it| is_wanted(it.1)));
    events.sort_by_cached_key(|(_, event)| last_seen(event).parse::<Time>().ok());

    let mut printer = Printer { args: &args, grid: Grid::default(), has_headings: false };
    printer.print(&events)?;
    let outcome = conclude(&found.faults);
    if args.watch {
        let is_news = |change: &str, event: &Value| change != "DELETED" && is_wanted(event);
        follow(&found.batches, |change, batch, row| {
            printer.print(is_news(change, &row.object).then_some((batch, &row.object)).as_slice())
        })
        .await?;
        return Ok(ExitCode::FAILURE);
    } else if events.is_empty() && found.faults.is_empty() {
        aside("No events found.");
    }
    Ok(outcome)
}

/// The kind and name of an object and of its binding, and the namespace that their events are in.
async fn subjects(site: &Site, object: &load::Named, namespace: &str) -> Result<(Vec<[String; 2]>, String)> {
    let served = discovery::fetch(&site.client).await.map_err(|error| site.blame(error))?;
    let (_, id) = load::identify(&served, object, namespace)?;
    let (kind, namespace) =
        if id.namespace.is_empty() { ("ClusterResourceBinding", "default") } else { ("ResourceBinding", namespace) };
    Ok((vec![[kind.into(), names::binding(&id)], [id.kind, id.name]], namespace.into()))
}

/// Selects the events of one object.
pub fn about(kind: &str, name: &str) -> Selection {
    let name = Selection::named(name).fields.replacen("metadata", "involvedObject", 1);
    Selection::fields(format!("{name},involvedObject.kind={kind}"))
}

/// Newer reporters leave `lastTimestamp` empty.
pub fn last_seen(event: &Value) -> &str {
    let paths =
        [&["series", "lastObservedTime"][..], &["lastTimestamp"], &["eventTime"], &["metadata", "creationTimestamp"]];
    paths.iter().map(|path| event.str_at(path)).find(|time| !time.is_empty()).unwrap_or_default()
}

struct Printer<'a> {
    args: &'a Args,
    grid: Grid,
    has_headings: bool,
}

impl Printer<'_> {
    fn print(&mut self, events: &[(&Batch, &Value)]) -> Result<()> {
        if let Format::Json = self.args.output {
            let line = |(batch, event): &(&Batch, &Value)| json!({"cluster": batch.site.cluster, "event": event});
            return emit(events.iter().map(|event| format!("{}\n", line(event))).collect::<String>());
        }
        let headings = ["NAMESPACE", "LAST SEEN", "CLUSTER", "TYPE", "REASON", "OBJECT", "MESSAGE"].map(String::from);
        let is_first = !events.is_empty() && !std::mem::replace(&mut self.has_headings, true);
        let rows = events.iter().map(|(batch, event)| {
            let [kind, name] = ["kind", "name"].map(|key| event.str_at(&["involvedObject", key]));
            let [type_, reason, message] = ["type", "reason", "message"].map(|key| event.str_at(&[key]).to_owned());
            let when = match event.int_at(&["series", "count"]).or(event.int_at(&["count"])) {
                Some(count @ 2..) => format!("{} (x{count})", age(last_seen(event), clock::now())),
                _ => age(last_seen(event), clock::now()),
            };
            [event.namespace().into(), when, batch.site.name().into(), type_, reason, format!("{kind}/{name}"), message]
        });
        let skipped = usize::from(!self.args.all_namespaces);
        let rows = is_first.then_some(headings).into_iter().chain(rows).map(|row| row[skipped..].to_vec());
        emit(self.grid.align(rows.collect()))
    }
}
