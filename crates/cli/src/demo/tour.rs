//! `flotilla demo --tour`: something for every screen of `flotilla ui` to show.

use anyhow::{Context, Result, ensure};
use flotilla_api::{
    keys::{condition, reason},
    resources::{CLUSTER, POLICY, ROLLOUT_POLICY},
    rollout::RolloutPolicy,
};
use flotilla_local::{self as local, Running};
use flotilla_object::{Conditions, ObjectExt, yaml};
use flotilla_runtime::{Client, builtin::DEPLOYMENT, discovery, wait};
use serde_json::{Value, json};

use super::TIMEOUT;

const MANIFESTS: &str = include_str!("tour.yaml");
const REGIONS: [(&str, &str); 3] = [("member1", "eu-west"), ("member2", "us-east"), ("member3", "ap-south")];

/// What an earlier run has made stays as the user has left it.
pub async fn stage(plane: &Client, running: &Running) -> Result<()> {
    ensure!(!running.bare_members, "the tour needs pods; pass --bare-members=false");
    for (member, region) in REGIONS {
        let clusters = plane.api(&CLUSTER, "");
        if clusters.get::<Value>(member).await?.is_some_and(|cluster| cluster["spec"]["region"].is_null()) {
            clusters.merge_patch::<Value>(member, &json!({"spec": {"region": region}})).await?;
        }
    }
    let served = discovery::fetch(plane).await?;
    for object in yaml::objects(MANIFESTS.as_bytes())? {
        // It takes what runs as its first release.
        if object.kind() == ROLLOUT_POLICY.kind {
            wait::until("the applications to run", TIMEOUT, || is_running(plane)).await?;
        }
        let kind = &served.resolve(object.api_version(), object.kind()).context("the tour is damaged")?.resource;
        match plane.api(kind, object.namespace()).create::<Value>(&object).await {
            Err(error) if error.is_already_exists() => {}
            created => drop(created.with_context(|| format!("cannot create the {} {}", kind.kind, object.name()))?),
        }
    }
    let rollout =
        async || plane.api(&ROLLOUT_POLICY, "shop").get::<RolloutPolicy>("storefront").await?.context("it was deleted");
    let released =
        async || Some(rollout().await?.status.release).filter(|release| *release > 0).context("there is none yet");
    if wait::until("the first release", TIMEOUT, released).await? > 1 {
        return Ok(());
    }
    set_image(plane, "shop", "storefront", "storefront:2.5.0").await?;
    set_image(&local::connect(&running.dir, "member2").await?, "payments", "ledger", "ledger:7.1.1-hotfix").await?;
    let awaits_approval = async || {
        let ready =
            rollout().await?.status.conditions.of_type(condition::READY).cloned().context("it has not started")?;
        ensure!(ready.reason == reason::AWAITING_APPROVAL, ready.message);
        Ok(())
    };
    wait::until("the canary", TIMEOUT, awaits_approval).await
}

async fn is_running(plane: &Client) -> Result<()> {
    // An earlier run's rollout may be keeping an edit from some clusters.
    if plane.api(&ROLLOUT_POLICY, "shop").get::<Value>("storefront").await?.is_some() {
        return Ok(());
    }
    for (namespace, name) in [("shop", "storefront"), ("payments", "payments")] {
        let policy: Value = plane.api(&POLICY, namespace).get(name).await?.unwrap_or_default();

        let [matched, ready] = ["matched", "ready"].map(|count| policy.int_at(&["status", count]).unwrap_or(0));
        ensure!(matched > 0 && ready == matched, "{ready} of the {matched} objects of {name} are ready");
    }
    Ok(())
}

async fn set_image(client: &Client, namespace: &str, name: &str, image: &str) -> Result<()> {
    let api = client.api(&DEPLOYMENT, namespace).managed_by("flotilla-demo");
    let mut deployment: Value = api.get(name).await?.with_context(|| format!("the Deployment {name} was deleted"))?;
    let mut containers = deployment.remove_at(&["spec", "template", "spec", "containers"]).unwrap_or_default();
    containers.as_array_mut().into_iter().flatten().for_each(|container| container["image"] = image.into());
    api.merge_patch::<Value>(name, &json!({"spec": {"template": {"spec": {"containers": containers}}}})).await?;
    Ok(())
}
