//! What Flotilla's image does inside an installation's pods, besides serving.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::lchown;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_api::keys::{label, namespace};
use flotilla_api::resources::{BINDING, CLUSTER, POLICY, published};
use flotilla_object::ObjectExt;
use flotilla_runtime::Client;
use serde_json::{Value, json};

use super::members::DATA;

/// What [`prepare_data`] says of a directory that should have a member's data.
pub(super) const DATA_IS_GONE: &str = "this member's data is no longer on its node";

/// Returns once dry runs of a policy and of a binding have passed admission. Tells each new obstacle until then.
pub async fn await_admission(client: &Client, tell: impl Fn(&str)) {
    let mut told = String::new();
    while let Err(error) = admission(client).await {
        let obstacle = format!("{error:#}");
        if obstacle != told {
            tell(&obstacle);
            told = obstacle;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// One try of both dry runs, and of the API through which users reach Clusters.
pub async fn admission(client: &Client) -> Result<()> {
    let subject = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "admission-trial"});
    for (kind, id, spec) in [
        (&POLICY, label::POLICY_ID, json!({"resourceSelectors": [subject]})),
        (&BINDING, label::BINDING_ID, json!({"resource": subject})),
    ] {
        let object = json!({"metadata": {"generateName": "admission-trial-"}, "spec": spec});
        let admitted = client.api(kind, namespace::SYSTEM).dry_run().create::<Value>(&object).await;
        let admitted = admitted.with_context(|| format!("the dry run of a {} failed", kind.kind))?;
        ensure!(admitted.label(id).is_some(), "the API server does not call the webhook for a {} yet", kind.kind);
    }
    let clusters = published(&CLUSTER).api_version();
    client
        .get_json::<Value>(&format!("/apis/{clusters}"))
        .await
        .with_context(|| format!("{clusters} is not served"))?;
    Ok(())
}

/// Makes a member's directory if it is missing, and gives all in it to the user that etcd runs as.
pub fn prepare_data(directory: &Path, expect_data: bool, owner: u32) -> Result<()> {
    let data = directory.join(DATA);
    ensure!(
        !expect_data || data.join("member").is_dir(),
        "{DATA_IS_GONE}; unless two other members have it, restore a backup, or purge the installation"
    );
    fs::create_dir_all(directory).with_context(|| format!("cannot make {}", directory.display()))?;
    let handed = lchown(directory, Some(owner), Some(owner)).and_then(|()| unless_missing(hand_over(&data, owner)));
    match handed {
        // A network file system may let nobody change owners, and everybody write.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        other => other.with_context(|| format!("cannot change the owner of {}", directory.display())),
    }
}

/// Deletes the data of a member that etcd has dropped, so that its successor starts from nothing.
pub fn discard_data(directory: &Path) -> Result<()> {
    unless_missing(fs::remove_dir_all(directory.join(DATA)))
        .with_context(|| format!("cannot empty {}", directory.display()))
}

/// Deletes a member's data, and its directory unless somebody keeps other files there.
pub fn remove_data(directory: &Path) -> Result<()> {
    let removed =
        unless_missing(fs::remove_dir_all(directory.join(DATA))).and_then(|()| match fs::remove_dir(directory) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            other => unless_missing(other),
        });
    removed.with_context(|| format!("cannot delete {}", directory.display()))
}

/// Follows no link.
fn hand_over(path: &Path, owner: u32) -> io::Result<()> {
    lchown(path, Some(owner), Some(owner))?;
    if fs::symlink_metadata(path)?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| hand_over(&entry?.path(), owner))?;
    }
    Ok(())
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
