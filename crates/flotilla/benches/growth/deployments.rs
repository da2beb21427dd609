//! Deployments under one policy: five thousand, and then fifty thousand.

use anyhow::Result;
use serde_json::{Value, json};

use crate::Options;
use crate::arrivals::Arrivals;
use crate::fleet::Fleet;
use crate::load::Burst;
use crate::manifests::{self, DEPLOYMENTS, Series};
use crate::report::Report;

const MOST_WRITES: f64 = 10.1;
const GROWTH: f64 = 1.2;

/// Three members, and one policy that sends them every Deployment.
pub struct Stage {
    pub fleet: Fleet,
    pub arrivals: Arrivals,
    pub deployment: Series,
}

impl Stage {
    /// Number 0 starts the watches, and is not counted.
    pub async fn set(options: &Options) -> Result<Self> {
        let fleet = Fleet::start(&options.binary, 3).await?;
        let (arrivals, deployment) = (Arrivals::watch(&fleet, DEPLOYMENTS), manifests::deployment(&Value::Null));
        let policy = manifests::policy(&json!({"apiVersion": "apps/v1", "kind": "Deployment"}), &fleet.names, false);
        fleet.burst(&[&policy, &deployment], 0..1, &[&arrivals]).await?;
        Ok(Self { fleet, arrivals, deployment })
    }

    /// Adds Deployments to the `present` ones, until there are `count`.
    pub async fn grow(&self, present: usize, count: usize, report: &mut Report) -> Result<Burst> {
        let burst = self.fleet.burst(&[&self.deployment], present + 1..count + 1, &[&self.arrivals]).await?;
        burst.tell(report, "an object", Some(MOST_WRITES));
        report.figure("memory after", self.fleet.serve.memory()?, "MiB");
        Ok(burst)
    }
}

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (few, many) = (options.scaled(5000), options.scaled(50_000));
    report.section(&format!("deployments: {few} to 3 members, under one policy"));
    let stage = Stage::set(options).await?;
    let empty = stage.fleet.serve.memory()?;
    let each = |count: usize| anyhow::Ok((stage.fleet.serve.memory()? - empty) * 1024.0 / count as f64);
    let (first, with_few) = (stage.grow(0, few, report).await?, each(few)?);
    report.figure("memory an object", with_few, "KiB");

    report.section(&format!("deployments: {} more, to make {many}", many - few));
    let (second, with_many) = (stage.grow(few, many, report).await?, each(many)?);
    report.figure("memory an object", with_many, "KiB");
    for (process, name) in stage.fleet.store()?.iter().zip(["controller manager", "API server", "etcd"]) {
        report.figure(&format!("memory of its {name}"), process.memory()?, "MiB");
    }
    for (what, growth) in [
        ("time an object until delivered", second.each(second.delivered) / first.each(first.delivered)),
        ("time an object until writes stop", second.each(second.quiet) / first.each(first.quiet)),
        ("CPU an object", second.each(second.cpu) / first.each(first.cpu)),
        ("memory an object", with_many / with_few),
    ] {
        report.at_most(&format!("{what}, against that at {few}"), growth, "times", GROWTH);
    }
    Ok(())
}
