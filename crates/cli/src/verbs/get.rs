//! `flotilla get`.

pub mod format;
pub mod grid;
mod order;
mod sums;
mod watch;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use flotilla_object::ObjectExt;
use flotilla_object::jsonpath::Template;
use serde_json::Value;

use self::format::Format;
use self::grid::{Grid, Layout};
use super::scope::{self, Scope, ScopeFlags};
use super::search::{Batch, Naming, Query, Row, Shape, search};
use super::wanted::{ObjectFlags, is_same_kind, qualified};
use super::{conclude, refusal};
use crate::terminal::{aside, emit};

/// Says where an object came from, when it could have come from several clusters.
const SOURCE: &str = "resource.karmada.io/query-from-cluster";

/// List objects on the control plane or across members
///
/// It looks at the control plane unless told otherwise. ADOPTION says whether a member's object is the control
/// plane's. A member that does not answer is named, the others are still shown, and the exit code is 1.
#[derive(Debug, clap::Args)]
#[group(id = "get")]
#[command(args = refusal::templates(), after_help = "Examples:
  flotilla get deployments,services
  flotilla get pods --operation-scope members -A -o wide
  flotilla get deployment/web --operation-scope all -w
  flotilla get nodes -C east,west --sort-by .status.allocatable.memory
  flotilla get clusters -o custom-columns=NAME:.metadata.name,VERSION:.status.kubernetesVersion")]
pub struct Args {
    #[command(flatten)]
    objects: ObjectFlags,
    /// wide, json, yaml, name, jsonpath=TEMPLATE, jsonpath-as-json=TEMPLATE, jsonpath-file=FILE,
    /// custom-columns=HEADING:PATH,... or custom-columns-file=FILE
    #[arg(short, long, value_name = "FORMAT", value_parser = Format::parse)]
    output: Option<Format>,
    /// Go on to print each change
    #[arg(short, long, group = "watching")]
    watch: bool,
    /// Print changes, and no list before them
    #[arg(long, group = "watching")]
    watch_only: bool,
    /// Say what kind of change each one is
    #[arg(long, requires = "watching")]
    output_watch_events: bool,
    /// Order by a field, as in .metadata.creationTimestamp
    #[arg(long, value_name = "PATH", value_parser = Template::field, conflicts_with = "watching")]
    sort_by: Option<Template>,
    /// Add a column with all labels
    #[arg(long)]
    show_labels: bool,
    /// Add a column for each of these labels
    #[arg(short = 'L', long, value_name = "A,B", value_delimiter = ',')]
    label_columns: Vec<String>,
    /// Put the kind before each name
    #[arg(long)]
    show_kind: bool,
    /// Keep managedFields in the objects
    #[arg(long)]
    show_managed_fields: bool,
    /// Print no headings
    #[arg(long)]
    no_headers: bool,
    /// Take a missing object for no error
    #[arg(long)]
    ignore_not_found: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let format = args.output.clone().unwrap_or(Format::Table);
    let adds_columns = args.show_labels || args.show_kind || !args.label_columns.is_empty();
    ensure!(format.is_table() || !adds_columns, "--show-labels, --show-kind and -L need a table; drop them or -o");
    let wanted = args.objects.wanted()?;
    let sites = args.scope.sites(Scope::Karmada, args.objects.namespace.as_deref()).await?;
    let namespace = scope::namespace(args.objects.namespace.as_deref(), &sites);
    let is_watching = args.watch || args.watch_only;
    let query = Query {
        namespace: if args.objects.all_namespaces { String::new() } else { namespace },
        selection: args.objects.selection(),
        shape: match (format.is_table(), &args.sort_by) {
            (false, _) => Shape::Objects,
            (true, None) => Shape::Table,
            (true, Some(_)) => Shape::TableAndObjects,
        },
        naming: if is_watching { Naming::Filter } else { Naming::Exact },
        chunk_size: args.objects.chunk_size,
    };
    let mut found = search(&sites, &wanted, &query).await;
    if args.ignore_not_found {
        found.absent.clear();
    }
    let printer = Printer { args: &args, format, marks_source: sites.len() > 1 };
    if is_watching {
        return watch::run(&printer, found).await;
    }

    for batch in &mut found.batches {
        sums::add(batch).await;
    }
    let mut rows: Vec<_> = found.rows().collect();
    if let Some(field) = &args.sort_by {
        order::sort(&mut rows, field, |(batch, row)| printer.object(batch, row))?;
    }
    let is_clean = found.faults.is_empty() && found.absent.is_empty();
    let is_one = sites.len() == 1 && matches!(&wanted[..], [only] if only.name.is_some());
    if printer.format.is_grid() {
        emit(printer.tables(&found.batches, &rows))?;
        if rows.is_empty() && is_clean && !args.ignore_not_found {
            aside(found.nothing(&query.namespace));
        }
    } else if let Format::Name = printer.format {
        emit(rows.iter().map(|(batch, row)| qualified(&batch.resource, row.object.name()) + "\n").collect::<String>())?;
    } else if !found.batches.is_empty() {
        let objects: Vec<Value> = rows.iter().map(|(batch, row)| printer.object(batch, row)).collect();
        emit(printer.format.render(&format::bundle(objects, is_one))?)?;
    }
    Ok(conclude(&found.all_faults()))
}

struct Printer<'a> {
    args: &'a Args,
    format: Format,
    marks_source: bool,
}

impl Printer<'_> {
    fn object(&self, batch: &Batch, row: &Row) -> Value {
        let mut object = row.object.clone();
        if !self.args.show_managed_fields && matches!(self.format, Format::Json | Format::Yaml) {
            object.remove_at(&["metadata", "managedFields"]);
        }
        if self.marks_source {
            object.set_annotation(SOURCE, batch.site.name());
        }
        object
    }

    /// For batches of one kind.
    fn layout(&self, batches: &[&Batch], among_others: bool) -> Layout {
        let Args { objects, show_kind, show_labels, label_columns, output_watch_events, .. } = self.args;
        let layout = match &self.format {
            Format::Columns(columns) => Layout::of_paths(columns),
            format => Layout::served(batches, matches!(format, Format::Wide), *show_kind || among_others),
        };
        let is_namespaced = self.format.is_table() && batches.iter().any(|batch| batch.resource.namespaced);
        layout.with(*output_watch_events, objects.all_namespaces && is_namespaced, label_columns, *show_labels)
    }

    fn cells(&self, layout: &Layout, event: &str, batch: &Batch, row: &Row) -> Vec<String> {
        layout.cells(event, batch, &row.cells, &self.object(batch, row))
    }

    /// A table for each kind; but custom columns make one for all.
    fn tables(&self, batches: &[Batch], rows: &[(&Batch, &Row)]) -> String {
        let together = |a: &Batch, b: &Batch| !self.format.is_table() || is_same_kind(&a.resource, &b.resource);
        let mut kinds: Vec<Vec<&Batch>> = Vec::new();
        for batch in batches {
            match kinds.iter_mut().find(|kind| together(kind[0], batch)) {
                Some(kind) => kind.push(batch),
                None => kinds.push(vec![batch]),
            }
        }
        let tables = kinds.iter().filter_map(|kind| {
            let layout = self.layout(kind, kinds.len() > 1);
            let own = rows.iter().filter(|(batch, _)| together(kind[0], batch));
            let lines: Vec<_> = own.map(|(batch, row)| self.cells(&layout, "", batch, row)).collect();
            let is_shown = !lines.is_empty() || !self.format.is_table();
            let headings = (!self.args.no_headers).then(|| layout.headings());
            is_shown.then(|| Grid::default().align(headings.into_iter().chain(lines).collect()))
        });
        tables.collect::<Vec<_>>().join(if self.args.no_headers { "" } else { "\n" })
    }
}
