//! `flotilla deinit`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_hosted::{self as hosted, Etcd, Installation, Manager, Storage};
use flotilla_install::files;
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::NAMESPACE;
use flotilla_runtime::{Client, Deletion};
use serde_json::Value;

use crate::host::HostFlags;
use crate::init::destination;
use crate::terminal::{Steps, agrees, say};

const TIMEOUT: Duration = Duration::from_secs(180);

/// Remove the control plane that `init` installed
///
/// Its data and its keys stay, so that `flotilla init` brings it back. Members and their workloads are not touched,
/// and neither is an external etcd.
#[derive(Debug, clap::Args)]
#[group(id = "deinit")]
#[command(after_help = "Examples:
  flotilla deinit                      Remove it, and keep the data
  flotilla deinit --purge --force      Also delete the data and the CA, without asking")]
pub struct Args {
    #[command(flatten)]
    host: HostFlags,
    /// Also delete the data of etcd's pods, their encryption key, the CA and the admin kubeconfig
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    purge: Option<bool>,
    /// With --purge, also delete the namespace and everything else in it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    purge_namespace: Option<bool>,
    /// Where `init` wrote the admin kubeconfig, if not in its default place
    #[arg(long, short = 'd', value_name = "DIR")]
    karmada_data: Option<String>,
    /// Do not ask
    #[arg(long, short, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    force: Option<bool>,
    /// Say what would be removed, and change nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dry_run: Option<bool>,
}

pub async fn run(args: Args) -> Result<()> {
    let [purge, purge_namespace, force, dry_run] =
        [args.purge, args.purge_namespace, args.force, args.dry_run].map(|flag| flag == Some(true));
    ensure!(
        purge || !purge_namespace,
        "--purge-namespace deletes the CA and any claims with the namespace; add --purge to allow that"
    );
    let ((client, stored), namespace) = (args.host.find().await?, &args.host.namespace);
    let Some(stored) = stored else {
        say(format_args!(
            "`flotilla init` has installed nothing in the namespace {namespace}, so nothing was removed."
        ));
        return Ok(());
    };
    let installation = &stored.installation;
    ensure!(
        stored.removed || installation.manager == Manager::Init,
        "this control plane is the operator's; delete its Karmada resource, or uninstall its chart"
    );
    if purge_namespace {
        let others: Vec<_> =
            hosted::list(&client, namespace).await?.into_iter().filter(|name| *name != installation.name).collect();
        ensure!(
            others.is_empty(),
            "the namespace {namespace} also holds the control plane {}; leave --purge-namespace out",
            others.join(", ")
        );
        ensure!(
            installation.local_etcd().is_some() || hosted::encryption_key_name(&client, installation).await?.is_none(),
            "the data in the external etcd cannot be read without the encryption key in the namespace {namespace}; \
             leave --purge-namespace out, and delete the namespace when you have saved that key or given the data up"
        );
        delete_namespace(&client, namespace, true).await?;
    }

    let mut what = format!(
        "the control plane in the namespace {namespace} on {}. {}",
        client.server(),
        fate_of_data(installation, purge)
    );
    if purge_namespace {
        what += " The namespace goes too, with everything in it.";
    }
    if dry_run {
        say(format_args!("Dry run: this would remove {what}"));
        let objects = hosted::manifests(installation, client.version().await?.minor())
            .into_iter()
            .flat_map(|(_, objects)| objects);
        let running = objects
            .filter(|object| !stored.removed && matches!(object.kind(), "Deployment" | "StatefulSet" | "Service"));
        running.for_each(|object| say(format_args!("  {} {}", object.kind(), object.name())));
        return Ok(());
    }
    if !force {
        confirm(&format!("This removes {what}"))?;
    }

    let certificates = hosted::certificates(&client, namespace, &installation.name).await.unwrap_or_default();
    let removal = hosted::remove(&client, installation, purge, &Steps::default(), TIMEOUT).await?;
    say("The control plane is removed.");
    for file in destination::candidates(args.karmada_data.as_deref()) {
        if purge && certificates.get("plane/ca.crt").is_some_and(|authority| destination::is_for(&file, authority)) {
            files::remove(&file)?;
        }
    }
    if purge_namespace {
        delete_namespace(&client, namespace, false).await?;
        say(format_args!("The namespace {namespace} is being deleted."));
    }
    if !removal.kept.is_empty() {
        say(format_args!("\nKept:\n  {}", removal.kept.join("\n  ")));
    }
    if !purge {
        say(format_args!(
            "\n`flotilla init -n {namespace}` brings it back, and `flotilla deinit -n {namespace} --purge` deletes the rest."
        ));
    }
    Ok(())
}

fn fate_of_data(installation: &Installation, purge: bool) -> &'static str {
    match (&installation.etcd, purge) {
        (Etcd::External(_), true) => "Its CA is deleted; its data in the external etcd and its encryption key stay.",
        (Etcd::Local(_), true) => "Its data, its CA and its encryption key are deleted for good.",
        (Etcd::Local(local), false) if matches!(local.storage, Storage::EmptyDir { .. }) => {
            "Its data is lost, since etcd keeps it in an emptyDir."
        }
        (_, false) => "Its data, its CA and its encryption key stay.",
    }
}

async fn delete_namespace(client: &Client, name: &str, dry_run: bool) -> Result<()> {
    let namespaces = if dry_run { client.api(&NAMESPACE, "").dry_run() } else { client.api(&NAMESPACE, "") };
    if let Some(found) = namespaces.get::<Value>(name).await?.filter(|found| !found.is_terminating()) {
        namespaces
            .delete(name, Deletion::of(found.uid()))
            .await
            .context("--purge-namespace cannot delete the namespace")?;
    }
    Ok(())
}

fn confirm(what: &str) -> Result<()> {
    ensure!(agrees(&format!("{what}\nGo on?")), "nothing was removed; answer y, or pass --force");
    Ok(())
}
