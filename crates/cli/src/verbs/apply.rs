//! `flotilla apply`: objects, each with a policy if clusters are named.

mod write;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use flotilla_api::resources;
use flotilla_object::{ApiResource, ObjectExt, split_api_version};
use flotilla_plan::claim::{promote, skip::Skips};
use flotilla_runtime::{Client, discovery, discovery::Discovery, wait};
use serde_json::Value;

use self::write::{DryRun, Writer};
use super::get::format::{Format, bundle};
use super::manifests;
use super::refusal::{self, refused};
use super::scope::{self, namespace_name};
use super::wanted::qualified;
use crate::plane::PlaneFlags;
use crate::terminal::{emit, report_error, say};

const NEW_KIND_WAIT: Duration = Duration::from_secs(30);
const NO_PRUNING: &str = "remove objects with `flotilla delete`";
const NO_REPLACING: &str = "nothing is deleted here; use `flotilla delete` first";

/// Apply files to the control plane, and have their objects sent to members
///
/// With --cluster or --all-clusters, each object gets a policy that sends a whole copy to each of those members.
#[derive(Debug, clap::Args)]
#[group(id = "apply")]
#[command(args = refusal::templates())]
#[command(args = ["prune", "prune-allowlist", "all"].map(|name| refused(name, NO_PRUNING)))]
#[command(args = ["force", "cascade", "grace-period", "timeout", "wait"].map(|name| refused(name, NO_REPLACING)))]
#[command(args = ["record", "openapi-patch", "subresource"].map(|name| refused(name, "use `kubectl apply` for it")))]
#[command(arg = refused("selector", "put the objects in a file of their own").short('l'))]
#[command(after_help = "Examples:
  flotilla apply -f web.yaml --cluster east,west
  flotilla apply -R -f manifests/ --all-clusters
  flotilla apply -f web.yaml --all-clusters --dry-run=client -o yaml
  helm template shop ./chart | flotilla apply -f - -n shop")]
pub struct Args {
    /// A file or a directory; - is standard input
    #[arg(short, long, value_name = "PATH", required_unless_present = "kustomize", value_delimiter = ',')]
    filename: Vec<PathBuf>,
    /// A directory with a kustomization, which kubectl builds
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["filename", "recursive"])]
    kustomize: Option<PathBuf>,
    /// Read the directories within a directory too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// The namespace of objects that name none [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
    /// Send the objects to these members
    #[arg(short = 'C', long, alias = "clusters", value_name = "A,B", value_delimiter = ',')]
    cluster: Vec<String>,
    /// Send them to every member, present and future
    #[arg(long, conflicts_with = "cluster")]
    all_clusters: bool,
    /// Store nothing; with server, have each object checked
    #[arg(long, value_name = "WHERE", default_value = "none")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: DryRun,
    /// Print the objects: json, yaml, name or jsonpath=TEMPLATE
    #[arg(short, long, value_name = "FORMAT", value_parser = Format::parse)]
    output: Option<Format>,
    /// Keep managedFields in what is printed
    #[arg(long, requires = "output")]
    show_managed_fields: bool,
    /// Whether to take over the fields that others have changed
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value = "true")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    overwrite: bool,
    /// Stop at a field that another has set, and keep no last-applied annotation
    #[arg(long)]
    server_side: bool,
    /// With --server-side, take over such fields
    #[arg(long, requires = "server_side")]
    force_conflicts: bool,
    /// The name under which the fields are owned
    #[arg(long, value_name = "NAME", default_value = write::KUBECTL)]
    field_manager: String,
    /// Unknown fields are always refused
    #[arg(long = "validate", hide = true, value_parser = ["strict", "true"])]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "strict")]
    _validate: Option<String>,
    #[command(flatten)]
    plane: PlaneFlags,
}

/// An object of the files, and its policy.
struct Item {
    resource: ApiResource,
    object: Value,
    policy: Option<Value>,
    /// Its CRD is in the files, and not on the server yet.
    is_of_new_kind: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    ensure!(!args.output.as_ref().is_some_and(Format::is_grid), "-o takes json, yaml, name or jsonpath=TEMPLATE here");
    let objects = match &args.kustomize {
        Some(directory) => manifests::kustomized(directory, args.namespace.as_deref())?,
        None => manifests::read(&args.filename, args.recursive, args.namespace.as_deref())?,
    };
    let plane = scope::connect(&args.plane).await?;
    let items = args.items(&plane, &objects).await?;
    let writer = Writer {
        plane: &plane,
        manager: &args.field_manager,
        force: args.overwrite && (!args.server_side || args.force_conflicts),
        records: !args.server_side,
        dry_run: args.dry_run,
    };
    let (mut written, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for item in &items {
        let policy_kind = if item.resource.namespaced { &resources::POLICY } else { &resources::CLUSTER_POLICY };
        // The policy goes first, lest a wider one claim a new object meanwhile; and so the object is checked before.
        let steps = item.policy.iter().map(|policy| (policy_kind, policy)).chain([(&item.resource, &item.object)]);
        let applied = async {
            if item.is_of_new_kind && args.dry_run == DryRun::None {
                await_kind(&plane, &item.resource).await?;
            }
            if item.policy.is_some() && args.dry_run == DryRun::None {
                Writer { dry_run: DryRun::Server, ..writer }.apply(&item.resource, &item.object).await?;
            }
            for (resource, object) in steps {
                let (stored, outcome) = writer.apply(resource, object).await?;
                match &args.output {
                    None => say(format!("{} {outcome}{}", qualified(resource, object.name()), args.dry_run.suffix())),
                    Some(Format::Name) => say(qualified(resource, object.name())),
                    Some(_) => written.push(stored),
                }
            }
            anyhow::Ok(())
        };
        if let Err(error) = applied.await {
            report_error(&error.context(qualified(&item.resource, item.object.name())));
            code = ExitCode::FAILURE;
        }
    }
    if let Some(format) = args.output.as_ref().filter(|_| !written.is_empty()) {
        for object in written.iter_mut().filter(|_| !args.show_managed_fields) {
            object.remove_at(&["metadata", "managedFields"]);
        }
        emit(format.render(&bundle(written, true))?)?;
    }
    Ok(code)
}

impl Args {
    /// Fails, before anything is written, if a cluster or a kind is unknown.
    async fn items(&self, plane: &Client, objects: &[Value]) -> Result<Vec<Item>> {
        let clusters = if self.cluster.is_empty() { Vec::new() } else { scope::members(plane, &self.cluster).await? };
        let (served, skips) = (discovery::fetch(plane).await?, Skips::new("", &[])?);
        let namespace = self.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(plane.default_namespace());
        let item = |object: &Value| {
            let (resource, is_of_new_kind) = kind_of(object, &served, objects)?;
            let mut object = object.clone();
            if !resource.namespaced {
                object.remove_at(&["metadata", "namespace"]);
            } else if object.namespace().is_empty() {
                object.set_at(&["metadata", "namespace"], namespace);
            }
            let travels = !skips.kind(object.api_version(), object.kind()) && !skips.object(&object);
            let is_sent = travels && (self.all_clusters || !clusters.is_empty());
            Ok(Item {
                policy: is_sent.then(|| promote::policy_for(&object, &clusters)),
                resource,
                object,
                is_of_new_kind,
            })
        };
        let mut items = objects.iter().map(item).collect::<Result<Vec<_>>>()?;
        // What others are in, or of, goes first, whatever the files are called. A claim is sticky, so the policies
        // come next, and before them the overrides, without which no copy should leave.
        items.sort_by_key(|item| match (&*item.resource.group, &*item.resource.kind) {
            (_, "Namespace" | "CustomResourceDefinition") => 0,
            ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => 1,
            ("policy.karmada.io", _) => 2,
            _ => 3,
        });
        Ok(items)
    }
}

fn kind_of(object: &Value, served: &Discovery, others: &[Value]) -> Result<(ApiResource, bool)> {
    let (api_version, kind) = (object.api_version(), object.kind());
    if let Some(known) = served.resolve(api_version, kind) {
        return Ok((known.resource.clone(), false));
    }
    let (group, version) = split_api_version(api_version);
    let specs = others.iter().filter(|it| it.kind() == "CustomResourceDefinition").map(|crd| &crd["spec"]);
    let spec = specs.filter(|spec| spec["group"] == group).find(|spec| spec["names"]["kind"] == kind);
    let spec =
        spec.filter(|spec| spec.list_at(&["versions"]).iter().any(|it| it["name"] == version)).ok_or_else(|| {
            anyhow!(
                "{kind} {}: the control plane has no {kind} in {api_version}; check both, or add its CRD",
                object.name()
            )
        })?;
    let [group, version, kind, plural] =
        [group, version, kind, spec.str_at(&["names", "plural"])].map(|text| text.to_owned().into());
    Ok((ApiResource { group, version, kind, plural, namespaced: spec["scope"] == "Namespaced" }, true))
}

async fn await_kind(plane: &Client, resource: &ApiResource) -> Result<()> {
    let is_served = async || {
        let served = discovery::fetch(plane).await?;
        served.resolve(&resource.api_version(), &resource.kind).map(drop).context("it is not served")
    };
    wait::until(&format!("the kind {}", resource.kind), NEW_KIND_WAIT, is_served).await
}
