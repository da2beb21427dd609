//! What one edit costs under a RolloutPolicy, and how soon each cluster starts.
//!
//! The members make no pods, so the benchmark writes their Deployments' status itself. That is also what opens each gate.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flotilla_api::resources::ROLLOUT_POLICY;
use flotilla_api::rollout::{Phase, RolloutPolicy};
use flotilla_runtime::{Client, builtin, wait};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use crate::Options;
use crate::arrivals::Arrivals;
use crate::fleet::{Fleet, PATIENCE};
use crate::manifests::{self, DEPLOYMENTS, NAMESPACE, Series};
use crate::report::{GROWTH, Report};

const POLICY: &str = "staged";
const EDITS: usize = 3;
const LONGEST_START_SECONDS: f64 = 2.0;

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let fleet = Fleet::start(&options.binary, 3).await?;
    let (arrivals, deployment) = (Arrivals::watch(&fleet, DEPLOYMENTS), manifests::deployment(&Value::Null));
    let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    fleet.create(&[&manifests::policy(&selector, &fleet.names, false)], 0..1).await?;
    let (policies, mut created, mut fewest) = (fleet.plane.api(&ROLLOUT_POLICY, NAMESPACE), 0, None);

    for count in [options.scaled(100).max(2 * EDITS), options.scaled(1000).max(4 * EDITS)] {
        report.section(&format!("rollout: one of {count} Deployments is edited, and goes to 3 members in turn"));
        fleet.create(&[&deployment], created..count).await?;
        arrivals.created(count).await?;
        let copies = fleet.members.iter().flat_map(|member| (created..count).map(move |it| (member, it)));
        stream::iter(copies)
            .map(|(member, it)| become_healthy(member, it, 1))
            .buffer_unordered(8)
            .try_collect::<()>()
            .await?;
        fleet.rest().await?;

        let (memory, began) = (fleet.serve.memory()?, Instant::now());
        policies.create::<Value>(&json!({"metadata": {"name": POLICY}, "spec": {"settleSeconds": 0}})).await?;
        completion(&fleet, 1).await?;
        report.figure("a new policy has its first release", began.elapsed().as_secs_f64(), "s");
        fleet.rest().await?;
        report.figure("more memory", fleet.serve.memory()? - memory, "MiB");

        let (writes, cpu, mut slowest) = (fleet.writes().await?, fleet.serve.cpu()?, Duration::ZERO);
        for (release, number) in (2..).zip(created..created + EDITS) {
            slowest = slowest.max(edit(&fleet, &deployment, number).await?);
            completion(&fleet, release).await?;
        }
        fleet.rest().await?;
        let writes = fleet.writes().await?.since(&writes);
        let each = writes.total() / EDITS as f64;
        report.figure("control-plane writes an edit", each, "");
        report.detail(&writes.by_resource(EDITS as f64));
        if let Some(fewest) = fewest.replace(each) {
            report.at_most("those writes, against a tenth as many Deployments", each / fewest, "", GROWTH);
        }
        report.figure("CPU an edit", (fleet.serve.cpu()? - cpu).as_secs_f64() * 1000.0 / EDITS as f64, "ms");
        let what = "from one cluster's health to the next one's update, at worst";
        report.at_most(what, slowest.as_secs_f64(), "s", LONGEST_START_SECONDS);
        policies.delete_if(POLICY, |_| true).await?;
        created = count;
    }
    Ok(())
}

/// Gives the longest time that a cluster waited once the one before it was healthy.
async fn edit(fleet: &Fleet, deployment: &Series, number: usize) -> Result<Duration> {
    let (name, patch) = (format!("app-{number}"), deployment.body.fill(&[number, 1]));
    fleet.plane.send(Method::PATCH, &format!("{DEPLOYMENTS}/{name}"), "application/merge-patch+json", patch).await?;
    let (mut opened, mut slowest) = (None::<Instant>, Duration::ZERO);
    for member in &fleet.members {
        let api = member.api(&builtin::DEPLOYMENT, NAMESPACE);
        let has_edit =
            async || api.get::<Value>(&name).await?.filter(|it| it["metadata"]["generation"] == 2).context("no");
        wait::until("a member to have the edit", PATIENCE, has_edit).await?;
        slowest = slowest.max(opened.map(|time| time.elapsed()).unwrap_or_default());
        opened = Some(Instant::now());
        become_healthy(member, number, 2).await?;
    }
    Ok(slowest)
}

async fn become_healthy(member: &Client, number: usize, generation: i64) -> Result<()> {
    let status = json!({"status": {
        "observedGeneration": generation, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2,
    }});
    member.api(&builtin::DEPLOYMENT, NAMESPACE).merge_patch_status::<Value>(&format!("app-{number}"), &status).await?;
    Ok(())
}

async fn completion(fleet: &Fleet, release: i64) -> Result<()> {
    let api = fleet.plane.api(&ROLLOUT_POLICY, NAMESPACE);
    let is_complete = async || {
        let status = api.get::<RolloutPolicy>(POLICY).await?.context("it is gone")?.status;
        ensure!((status.phase, status.release) == (Some(Phase::Complete), release), "{:?}", status.conditions.first());
        Ok(())
    };
    wait::until("the release to complete", PATIENCE, is_complete).await
}
