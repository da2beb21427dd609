//! A hundred Deployments on each of a hundred played members, and on each of a thousand; and what one member's change costs.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flotilla_api::{cluster::Cluster, keys::condition, resources::CLUSTER};
use flotilla_object::Conditions;
use flotilla_runtime::wait;
use serde_json::{Value, json};

use crate::Options;
use crate::fleet::PATIENCE;
use crate::load::LONGEST_UNREST;
use crate::manifests::{self, POLICIES, Series};
use crate::members::Stage;
use crate::played::{self, Size};
use crate::report::{GROWTH, Report};

const OBJECTS: usize = 100;
const PASSES: &str = "binding_sync_work_duration_seconds_count";

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (few, many) = (options.scaled(100), options.scaled(1000));
    let (with_few, with_many) = (measure(options, few, report).await?, measure(options, many, report).await?);
    for (index, what) in ["CPU", "memory"].into_iter().enumerate() {
        let growth = with_many[index] / with_few[index];
        report.at_most(&format!("{what} a copy, against that with {few} members"), growth, "times", GROWTH);
    }
    Ok(())
}

/// The CPU and the memory a copy.
async fn measure(options: &Options, members: usize, report: &mut Report) -> Result<[f64; 2]> {
    let stage = Stage::set(options, "copies", members, Size { nodes: 1, pods: 1 }, report).await?;
    give_each_a_binding(&stage).await?;
    change_one(&stage, report).await?;

    let (fleet, copies) = (&stage.fleet, members * OBJECTS);
    let policy = manifests::policy(&json!({"apiVersion": "apps/v1", "kind": "Deployment"}), &[], false);
    let (before, memory, cpu) = (stage.played.copies(), fleet.serve.memory()?, fleet.serve.cpu()?);
    let (writes, started) = (fleet.writes().await?, Instant::now());
    fleet.create(&[&policy], 0..1).await?;
    fleet.create(&[&manifests::deployment(&Value::Null)], 0..OBJECTS).await?;
    await_copies(&stage, before + copies, LONGEST_UNREST).await?;
    report.figure(&format!("{OBJECTS} Deployments are on every member"), started.elapsed().as_secs_f64(), "s");
    let quiet = fleet.rest_within(PATIENCE).await?.last_write - started;
    report.figure("status is back, and writes stop", quiet.as_secs_f64(), "s");

    let each = |total: f64| total / copies as f64;
    let cpu = each((fleet.serve.cpu()? - cpu).as_secs_f64() * 1000.0);
    let memory = each((fleet.serve.memory()? - memory) * 1024.0);
    report.figure("control-plane writes a copy", each(fleet.writes().await?.since(&writes).total()), "");
    report.figure("CPU a copy", cpu, "ms");
    report.figure("memory a copy", memory, "KiB");
    report.figure("memory in all", fleet.serve.memory()?, "MiB");
    report.figure("open files", fleet.serve.open_files()? as f64, "");
    stage.played.check().map(|()| [cpu, memory])
}

async fn give_each_a_binding(stage: &Stage) -> Result<()> {
    let (fleet, before, numbers) = (&stage.fleet, stage.played.copies(), stage.played.numbers());
    let spec = json!({
        "resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "settings-$0"}],
        "placement": {"clusterAffinity": {"clusterNames": [played::name("$0")]}},
    });
    let (api_version, metadata) = ("policy.karmada.io/v1alpha1", json!({"name": "own-$0"}));
    let policy = json!({"apiVersion": api_version, "kind": "PropagationPolicy", "metadata": metadata, "spec": spec});
    let (policy, config_map) = (Series::new(POLICIES, &policy), manifests::config_map());
    for number in &numbers {
        fleet.create(&[&policy, &config_map], *number..number + 1).await?;
    }
    await_copies(stage, before + numbers.len(), PATIENCE).await?;
    fleet.rest_within(PATIENCE).await.map(drop)
}

/// Counts the passes that follow from one member's label, and from its readiness.
async fn change_one(stage: &Stage, report: &mut Report) -> Result<()> {
    let (fleet, name) = (&stage.fleet, played::name(stage.played.numbers()[0]));
    let clusters = fleet.plane.api(&CLUSTER, "");
    let passes = async || {
        fleet.rest_within(PATIENCE).await?;
        anyhow::Ok(fleet.serve.metric(PASSES).await?.unwrap_or_default())
    };
    let before = passes().await?;
    clusters.merge_patch::<Value>(&name, &json!({"metadata": {"labels": {"tier": "edge"}}})).await?;
    // A pass that somebody waits for leaves its report to a second.
    report.at_most("passes when a member with one binding gets a label", passes().await? - before, "", 2.0);

    for (what, is_ready) in [("stops being Ready", false), ("is Ready again", true)] {
        let before = passes().await?;
        stage.played.set_ready(is_ready);
        wait::until("the member's condition to follow", PATIENCE, async || {
            let cluster: Cluster = clusters.get(&name).await?.context("it has gone")?;
            (cluster.status.conditions.is_true(condition::READY) == is_ready).then_some(()).context("it has not")
        })
        .await?;
        // Its condition and its taint are a change each.
        report.at_most(&format!("passes when it {what}"), passes().await? - before, "", 4.0);
    }
    Ok(())
}

async fn await_copies(stage: &Stage, count: usize, patience: Duration) -> Result<()> {
    wait::until("the copies", patience, async || {
        let copies = stage.played.copies();
        ensure!(copies >= count, "{copies} of {count} have been created");
        Ok(())
    })
    .await
}
