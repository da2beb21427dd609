//! Deployments under one policy: a thousand, then ten thousand, then a restart.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::arrivals::Arrivals;
use crate::fleet::Fleet;
use crate::load;
use crate::manifests::{self, DEPLOYMENTS, Series};
use crate::report::{GROWTH, Report};
use crate::{Options, Scenario};

const MOST_WRITES: f64 = 12.0;
/// In MiB: an eighth of what Karmada's own processes hold with 1,000 Deployments.
const MOST_MEMORY: f64 = 70.0;

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (few, many) = (options.scaled(1000), options.scaled(10_000));
    report.section(&format!("deployments: {few} to 3 members, under one policy"));
    let mut fleet = Fleet::start(&options.binary, 3).await?;
    let (arrivals, deployment) = (Arrivals::watch(&fleet, DEPLOYMENTS), manifests::deployment(&Value::Null));
    let policy = manifests::policy(&json!({"apiVersion": "apps/v1", "kind": "Deployment"}), &fleet.names, false);
    // Number 0 starts the watches, and is not counted.
    fleet.burst(&[&policy, &deployment], 0..1, &[&arrivals]).await?;
    let empty = fleet.serve.memory()?;

    let first = fleet.burst(&[&deployment], 1..few + 1, &[&arrivals]).await?;
    let with_few = fleet.serve.memory()?;
    first.tell(report, "an object", Some(MOST_WRITES));
    report.figure("memory before", empty, "MiB");
    report.at_most("memory after", with_few, "MiB", MOST_MEMORY);
    let update = load::update(std::slice::from_ref(&fleet.plane), &deployment, &arrivals, few).await?;
    report.figure("one update, median", update, "ms");

    report.section(&format!("deployments: {} more, to make {many}", many - few));
    let second = fleet.burst(&[&deployment], few + 1..many + 1, &[&arrivals]).await?;
    let with_many = fleet.serve.memory()?;
    second.tell(report, "an object", Some(MOST_WRITES));
    report.figure("memory after", with_many, "MiB");
    let each = |memory: f64, count: usize| (memory - empty) * 1024.0 / count as f64;
    report.figure("memory an object", each(with_many, many), "KiB");
    for (what, growth) in [
        ("time an object until delivered", second.each(second.delivered) / first.each(first.delivered)),
        ("time an object until writes stop", second.each(second.quiet) / first.each(first.quiet)),
        ("memory an object", each(with_many, many) / each(with_few, few)),
    ] {
        report.at_most(&format!("{what}, against that at {few}"), growth, "times", GROWTH);
    }

    if options.wants(Scenario::Restart) {
        report.section(&format!("restart: with {many} Deployments, and one more created at readiness"));
        restart(&mut fleet, &deployment, &arrivals, many + 1, report).await?;
    }
    Ok(())
}

async fn restart(
    fleet: &mut Fleet,
    deployment: &Series,
    arrivals: &Arrivals,
    next: usize,
    report: &mut Report,
) -> Result<()> {
    let (before, writes, updates) = (fleet.serve.memory()?, fleet.writes().await?, arrivals.updates());
    let mut delivery = Duration::ZERO;
    let deliver = async |fleet: &Fleet| {
        let ready = Instant::now();
        fleet.create(&[deployment], next..next + 1).await?;
        arrivals.created(next + 1).await?;
        delivery = ready.elapsed();
        Ok(())
    };
    let (started, ready) = fleet.restart(deliver).await?;
    report.figure("ready", ready.as_secs_f64(), "s");
    report.at_most("the new object is delivered, after readiness", delivery.as_secs_f64(), "s", 5.0);
    report.figure("all replayed, and idle", (fleet.rest().await?.last_work - started).as_secs_f64(), "s");
    report.figure("CPU", fleet.serve.cpu()?.as_secs_f64(), "s");

    let (after, peak) = (fleet.serve.memory()?, fleet.serve.peak_memory()?);
    report.figure("memory after", after, "MiB");
    report.figure("peak memory", peak, "MiB");
    // An allocator that gives nothing back would make any peak look steady, so the memory before counts too.
    report.at_most(
        "peak, against the lesser of the memory before and after",
        peak / after.min(before),
        "times",
        GROWTH,
    );
    let writes = fleet.writes().await?.since(&writes);
    report.figure("control-plane writes, with those for the new object", writes.total(), "");
    report.detail(&writes.by_resource(1.0));
    report.figure("copies updated on a member", (arrivals.updates() - updates) as f64, "");
    Ok(())
}
