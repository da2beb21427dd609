//! An hour of steady edits, with templates and members that come and go. Nothing that `serve` holds may grow.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_runtime::builtin::DEPLOYMENT;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};

use crate::Options;
use crate::fleet::Fleet;
use crate::load;
use crate::manifests::{self, NAMESPACE};
use crate::members::Stage;
use crate::played::Size;
use crate::report::Report;

const MEMBERS: usize = 5;
const OBJECTS: usize = 50;
const EDIT_PERIOD: Duration = Duration::from_secs(1);
const EDITS: usize = 3600;
/// After so many edits, the oldest template or member makes way for a new one.
const EDITS_A_TEMPLATE: usize = 5;
const EDITS_A_MEMBER: usize = 30;
const GROWTH: f64 = 1.1;

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let Stage { fleet, mut played, .. } =
        Stage::set(options, "soak", MEMBERS, Size { nodes: 3, pods: 10 }, report).await?;
    let (deployment, edits) = (manifests::deployment(&Value::Null), options.scaled(EDITS));
    let policy = manifests::policy(&json!({"apiVersion": "apps/v1", "kind": "Deployment"}), &[], false);
    fleet.create(&[&policy], 0..1).await?;
    fleet.create(&[&deployment], 0..OBJECTS).await?;

    let (mut ticks, mut oldest, mut samples) = (interval(EDIT_PERIOD), 0, Vec::new());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for edit in 1..=edits {
        ticks.tick().await;
        load::edit(&fleet.plane, &deployment, oldest + edit % OBJECTS, edit).await?;
        if edit % EDITS_A_TEMPLATE == 0 {
            fleet.plane.api(&DEPLOYMENT, NAMESPACE).delete_if(&format!("app-{oldest}"), |_| true).await?;
            fleet.create(&[&deployment], oldest + OBJECTS..oldest + OBJECTS + 1).await?;
            oldest += 1;
        }
        if edit % EDITS_A_MEMBER == 0 {
            samples.push(sample(&fleet).await?);
            played.replace_oldest(&fleet).await?;
        }
    }

    ensure!(samples.len() >= 4, "the soak is too short to compare its quarters; raise --scale");
    report.section(&format!("soak: {edits} edits, {oldest} templates and {} members replaced", samples.len()));
    // The first quarter warms the allocator and the pools of connections.
    let quarter = samples.len() / 4;
    for (index, (what, unit)) in [("memory", "MiB"), ("tasks", ""), ("open files", "")].into_iter().enumerate() {
        let mean = |part: &[[f64; 3]]| part.iter().map(|sample| sample[index]).sum::<f64>() / quarter as f64;
        let (early, late) = (mean(&samples[quarter..2 * quarter]), mean(&samples[samples.len() - quarter..]));
        report.figure(&format!("{what}, in the last quarter"), late, unit);
        report.at_most("against the second quarter", late / early, "times", GROWTH);
    }
    played.check()
}

async fn sample(fleet: &Fleet) -> Result<[f64; 3]> {
    let tasks = fleet.serve.metric("flotilla_tasks").await?.context("this binary does not count its tasks")?;
    Ok([fleet.serve.memory()?, tasks, fleet.serve.open_files()? as f64])
}
