//! Joining a cluster to a control plane in push mode, and taking it out again; [`pull`] is for pull mode.
//!
//! Each object that we create carries a [`Mark`], which is the only record that a removal goes by: it survives a
//! crash at any point, and the loss of the Cluster.

mod impersonation;
mod join;
mod journal;
mod leftovers;
mod member;
mod objects;
mod others;
pub mod pull;
mod revocation;
mod tally;
mod unjoin;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_api::accounts::Mark;
use flotilla_api::cluster::{Cluster, SyncMode};
use flotilla_api::resources::CLUSTER;
use flotilla_api::{keys, names};
use flotilla_object::{Conditions, ObjectExt, Taint, syntax};
use flotilla_runtime::builtin::NAMESPACE;
use flotilla_runtime::{Client, wait};
use serde_json::Value;

pub use self::join::{Join, Joined, join};
pub use self::leftovers::{Left, Place};
pub use self::member::Member;
pub use self::others::other_planes;
pub use self::unjoin::{Unjoin, Unjoined, unjoin};

/// Where credentials are kept unless told otherwise, on the member and on the control plane alike.
pub const DEFAULT_NAMESPACE: &str = "karmada-cluster";

/// Waits until the control plane reports the cluster Ready.
pub async fn wait_until_ready(plane: &Client, name: &str, limit: Duration) -> Result<()> {
    let is_unready = |taint: &Taint| {
        taint.effect == Taint::NO_SCHEDULE && [keys::taint::NOT_READY, keys::taint::UNREACHABLE].contains(&&*taint.key)
    };
    let check = || async {
        let cluster: Cluster = plane.api(&CLUSTER, "").get(name).await?.context("its Cluster is gone")?;
        match cluster.status.conditions.of_type(keys::condition::READY) {
            // An agent's report comes a moment before the control plane lifts its taint.
            Some(ready) if ready.is_true() && cluster.spec.taints.iter().any(is_unready) => {
                bail!("it is still tainted")
            }
            Some(ready) if ready.is_true() => Ok(()),
            Some(ready) => bail!("{}: {}", ready.reason, ready.message),
            None if cluster.spec.sync_mode == SyncMode::Pull => bail!("its agent has not reported"),
            None => bail!("`flotilla serve` has not reported on it"),
        }
    };
    wait::until(&format!("{name} to be Ready"), limit, check).await
}

/// What tells clusters apart, whatever their names and addresses.
async fn cluster_id(client: &Client) -> Result<String> {
    let system: Option<Value> = client.api(&NAMESPACE, "").get("kube-system").await?;
    let system =
        system.with_context(|| format!("{} has no namespace kube-system; is it Kubernetes?", client.server()))?;
    Ok(system.uid().into())
}

/// The id of a control plane, after checking that it is one.
async fn plane_id(plane: &Client) -> Result<String> {
    let served = plane.get_json::<Value>(&format!("/apis/{}", CLUSTER.api_version())).await;
    if served.as_ref().is_err_and(|error| error.is_not_found()) {
        bail!(
            "{} is not a control plane, since it serves no Clusters; choose one with --kubeconfig and --karmada-context",
            plane.server()
        );
    }
    served.context("cannot use the control plane")?;
    cluster_id(plane).await.context("cannot use the control plane")
}

fn check_names(cluster: &str, namespace: &str) -> Result<()> {
    let limit = names::MAX_CLUSTER_NAME;
    ensure!(cluster.len() <= limit, "a cluster's name has at most {limit} characters, and this has {}", cluster.len());
    syntax::dns_label(cluster).map_err(|problem| anyhow!("invalid cluster name: {problem}"))?;
    syntax::dns_label(namespace).map_err(|problem| anyhow!("invalid --cluster-namespace: {problem}"))
}
