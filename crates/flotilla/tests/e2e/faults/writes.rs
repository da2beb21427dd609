//! Counting the writes that API servers take.

use std::collections::BTreeMap;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use crate::harness::{Cluster, Fleet, block_on, eventually};

pub type Writes = BTreeMap<(usize, String), u64>;

/// By server and resource, whoever wrote. Leases, and reviews, which store nothing, are left out.
pub fn count(servers: &[Cluster]) -> Writes {
    let mut counts = Writes::new();
    for (index, server) in servers.iter().enumerate() {
        let page = String::from_utf8(block_on(server.client.get("/metrics", "text/plain")).unwrap().into()).unwrap();
        for line in page.lines().filter(|line| line.starts_with("apiserver_request_total{")) {
            let label = |name: &str| line.split(&format!(",{name}=\"")).nth(1).unwrap().split('"').next().unwrap();
            let (verb, resource) = (label("verb"), label("resource"));
            let is_write = ["POST", "PUT", "PATCH", "APPLY", "DELETE"].contains(&verb) && label("dry_run").is_empty();
            // The API server itself notes there whether Flotilla answers, if it happens to look during a restart.
            // Flotilla then has it look again, by a patch. Registering is an APPLY, and counts.
            let is_availability = resource == "apiservices" && (label("subresource") == "status" || verb == "PATCH");
            if is_write && !is_availability && resource != "leases" && !resource.ends_with("reviews") {
                let count: u64 = line.rsplit(' ').next().unwrap().parse().unwrap();
                *counts.entry((index, resource.to_owned())).or_default() += count;
            }
        }
    }
    counts
}

/// Requires that `now` still gives `before` after `seconds`. Counts never fall, so one look misses nothing.
#[track_caller]
pub fn expect_none(before: &Writes, seconds: u64, now: impl Fn() -> Writes) {
    sleep(Duration::from_secs(seconds));
    let more: Vec<_> = now().into_iter().filter(|(key, count)| before.get(key) != Some(count)).collect();
    assert!(more.is_empty(), "{more:?} were written; before, {before:?}");
}

/// The counts, once they have stood still for longer than any report is put off.
pub fn when_quiet(servers: &[Cluster]) -> Writes {
    let (mut last, mut since) = (count(servers), Instant::now());
    eventually("writes to stop", || {
        // A page of metrics is costly to make, so they are read seldom.
        sleep(Duration::from_secs(2));
        let (lull, now) = (since.elapsed(), count(servers));
        if now != last {
            (last, since) = (now, Instant::now());
            bail!("they go on: {last:?}");
        }
        ensure!(lull.as_secs() >= 6, "they have only just stopped");
        Ok(now)
    })
}

/// The control plane, then its members.
pub fn servers(fleet: &Fleet, members: u8) -> Vec<Cluster> {
    [fleet.plane.clone()].into_iter().chain((1..=members).map(|number| fleet.member(number))).collect()
}

/// Kills `flotilla serve`, and returns when its successor has reached its members.
pub fn restart(fleet: &Fleet, members: usize) {
    fleet.kill("flotilla");
    let logged = fs::read_to_string(fleet.file("flotilla.log")).unwrap().len();
    fleet.flotilla("up").succeeds();
    eventually("the members to be connected", || {
        let log = fs::read_to_string(fleet.file("flotilla.log"))?;
        ensure!(log[logged..].matches("the member answers").count() >= members);
        Ok(())
    });
}
