//! Ten thousand Deployments, and how soon an edit is delivered after a restart or a change of leader.

use std::time::Instant;

use anyhow::Result;
use rustix::process::Signal;

use crate::Options;
use crate::deployments::Stage;
use crate::fleet::Fleet;
use crate::load;
use crate::report::{GROWTH, Report};

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let count = options.scaled(10_000);
    report.section(&format!("restart: first {count} Deployments to 3 members"));
    let mut stage = Stage::set(options).await?;
    stage.grow(0, count, report).await?;
    report.section("restart: one is edited as `serve` starts");
    restart(&mut stage, report).await?;

    report.section("restart: one is edited as the leader ends, and there is a standby");
    let mut replicas = Vec::new();
    for (tag, what, signal, limit) in [(2, "is killed", Signal::KILL, 20.0), (3, "stops", Signal::TERM, 3.0)] {
        let (standby, child) = stage.fleet.standby().await?;
        replicas.push(child);
        let (arrival, ended) = (stage.arrivals.next_update(), Instant::now());
        std::mem::replace(&mut stage.fleet.serve, standby).signal(signal)?;
        load::edit(&stage.fleet.plane, &stage.deployment, count, tag).await?;
        arrival.await?;
        report.at_most(
            &format!("the edit is delivered, after the leader {what}"),
            ended.elapsed().as_secs_f64(),
            "s",
            limit,
        );
        stage.fleet.rest().await?;
    }
    Ok(())
}

async fn restart(Stage { fleet, arrivals, deployment }: &mut Stage, report: &mut Report) -> Result<()> {
    let (before, writes, updates) = (fleet.serve.memory()?, fleet.writes().await?, arrivals.updates());
    let mut delivered = Instant::now();
    let deliver = async |fleet: &Fleet| {
        let arrival = arrivals.next_update();
        load::edit(&fleet.plane, deployment, 1, 1).await?;
        arrival.await.map(|()| delivered = Instant::now())
    };
    let (started, ready) = fleet.restart(deliver).await?;
    report.at_most("the edit is delivered", (delivered - started).as_secs_f64(), "s", 10.0);
    report.figure("ready", ready.as_secs_f64(), "s");
    report.figure("all replayed, and idle", (fleet.rest().await?.last_work - started).as_secs_f64(), "s");
    report.figure("CPU", fleet.serve.cpu()?.as_secs_f64(), "s");

    let (after, peak) = (fleet.serve.memory()?, fleet.serve.peak_memory()?);
    report.figure("memory after", after, "MiB");
    report.figure("peak memory", peak, "MiB");
    // An allocator that gives nothing back would make any peak look steady, so the memory before counts too.
    let growth = peak / after.min(before);
    report.at_most("peak, against the lesser of the memory before and after", growth, "times", GROWTH);
    let writes = fleet.writes().await?.since(&writes);
    report.figure("control-plane writes, with those for the edit", writes.total(), "");
    report.detail(&writes.by_resource(1.0));
    report.at_most("copies updated on a member", (arrivals.updates() - updates) as f64, "", 1.0);
    Ok(())
}
