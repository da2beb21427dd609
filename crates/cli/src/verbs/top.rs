//! `flotilla top`: what members' metrics APIs report.

mod usage;

use std::process::ExitCode;

use anyhow::{Error, Result, anyhow, bail, ensure};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::{Selection, builtin};
use futures::{StreamExt, stream};
use serde_json::Value;

use self::usage::Reading;
use super::get::grid::Grid;
use super::scope::{self, Scope, ScopeFlags, Site, namespace_name};
use super::search::AT_ONCE;
use super::{conclude, refusal};
use crate::terminal::{aside, emit};

static NODES: ApiResource = ApiResource::cluster_scoped("metrics.k8s.io", "v1beta1", "NodeMetrics", "nodes");
static PODS: ApiResource = ApiResource::namespaced("metrics.k8s.io", "v1beta1", "PodMetrics", "pods");

/// Show the CPU and memory that nodes or pods use, across members
#[derive(Debug, clap::Args)]
#[group(id = "top")]
#[command(after_help = "Examples:
  flotilla top node
  flotilla top pod -A --sort-by memory")]
pub struct Args {
    #[command(subcommand)]
    subject: Subject,
}

#[derive(Debug, clap::Subcommand)]
enum Subject {
    /// Show what nodes use, and its share of what they can give to pods
    #[command(aliases = ["nodes", "no"], after_help = "Examples:
  flotilla top node
  flotilla top node --clusters east,west --sort-by cpu")]
    Node {
        /// Give shares of the whole capacity
        #[arg(long)]
        show_capacity: bool,
        #[command(flatten)]
        choice: Choice,
    },
    /// Show what pods use
    #[command(aliases = ["pods", "po"], after_help = "Examples:
  flotilla top pod -l app=web --sum
  flotilla top pod -A --containers -C east")]
    Pod {
        /// The namespace [default: the context's]
        #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
        namespace: Option<String>,
        /// Look in every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// Only pods with these fields
        #[arg(long, value_name = "FIELDS", conflicts_with = "name")]
        field_selector: Option<String>,
        /// Give each container a line
        #[arg(long)]
        containers: bool,
        /// End with the total
        #[arg(long)]
        sum: bool,
        #[command(flatten)]
        choice: Choice,
    },
}

#[derive(Debug, clap::Args)]
#[command(arg = refusal::refused("use-protocol-buffers", "metrics are read as JSON, so leave it out"))]
struct Choice {
    /// Only the one of this name
    name: Option<String>,
    /// Only those with these labels
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "name")]
    selector: Option<String>,
    /// Put the greatest use first
    #[arg(long, value_name = "RESOURCE", value_parser = ["cpu", "memory"])]
    sort_by: Option<String>,
    /// Print no headings
    #[arg(long)]
    no_headers: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (Subject::Node { choice, .. } | Subject::Pod { choice, .. }) = &args.subject;
    ensure!(choice.scope.operation_scope != Some(Scope::All), "the control plane runs no pods; drop --operation-scope");
    let namespace = if let Subject::Pod { namespace, .. } = &args.subject { namespace.as_deref() } else { None };
    let sites = choice.scope.sites(Scope::Members, namespace).await?;
    let ask = async |site| args.subject.read(site).await.map_err(|error| Site::blame(site, error));
    let (mut readings, mut faults) = (Vec::new(), Vec::<Error>::new());
    for answer in stream::iter(&sites).map(ask).buffered(AT_ONCE).collect::<Vec<_>>().await {
        answer.map(|more| readings.extend(more)).unwrap_or_else(|fault| faults.push(fault));
    }
    match choice.sort_by.as_deref() {
        Some(resource) => readings.sort_by_cached_key(|it| std::cmp::Reverse(it.used(resource))),
        None => readings.sort_by_cached_key(Reading::place),
    }
    let mut rows = match args.subject {
        Subject::Node { show_capacity, .. } => usage::nodes(&readings, show_capacity),
        Subject::Pod { all_namespaces, containers, sum, .. } => usage::pods(&readings, all_namespaces, containers, sum),
    };
    match &choice.name {
        _ if !readings.is_empty() => emit(Grid::default().align(rows.split_off(choice.no_headers.into())))?,
        Some(name) => faults.push(anyhow!("no member that answered has metrics of {name:?}; a new one takes a minute")),
        None if faults.is_empty() => aside("No resources found"),
        None => {}
    }
    Ok(conclude(&faults))
}

impl Subject {
    async fn read(&self, site: &Site) -> Result<Vec<Reading>> {
        let (Self::Node { choice, .. } | Self::Pod { choice, .. }) = self;
        let labels = choice.selector.clone().unwrap_or_default();
        let mut which = choice.name.as_deref().map_or(Selection::labels(labels), Selection::named);
        let reading = |object, metrics| Reading { cluster: site.name().into(), object, metrics };
        let Self::Pod { namespace, all_namespaces, field_selector, .. } = self else {
            let nodes = site.client.api(&builtin::NODE, "").list::<Value>(&which).await?;
            let all = metrics(site, &NODES, "", &which).await?;
            let own = |node: &Value| all.iter().find(|it| it.name() == node.name()).cloned();
            return Ok(nodes.into_iter().map(|node| reading(node.clone(), own(&node))).collect());
        };
        let namespace = scope::namespace(namespace.as_deref(), std::slice::from_ref(site));
        let namespace = if *all_namespaces { "" } else { &namespace };
        let mut all = metrics(site, &PODS, namespace, &which).await?;
        if let Some(name) = &choice.name {
            all.retain(|it| it.name() == name);
        }
        // A metrics API knows no field of a pod but its name, so the pods themselves are asked.
        if let Some(fields) = field_selector {
            which.fields = fields.clone();
            let pods = site.client.api(&builtin::POD, namespace).list::<Value>(&which.metadata_only()).await?;
            all.retain(|it| pods.iter().any(|pod| (pod.namespace(), pod.name()) == (it.namespace(), it.name())));
        }
        Ok(all.into_iter().map(|it| reading(it.clone(), Some(it))).collect())
    }
}

async fn metrics(site: &Site, kind: &ApiResource, namespace: &str, which: &Selection) -> Result<Vec<Value>> {
    match site.client.api(kind, namespace).list(which).await {
        Err(error) if error.is_not_found() => bail!("it serves no metrics API; install metrics-server there"),
        other => Ok(other?),
    }
}
