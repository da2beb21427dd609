//! Two replicas of `flotilla serve`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use flotilla_local::free_address;

use super::FLEET;
use crate::faults::{stage, writes};
use crate::harness::eventually;

const LEASE: &str = "karmada-controller-manager";

#[test]
fn a_second_replica_takes_over_from_a_frozen_leader_and_the_first_from_a_killed_one() {
    let fleet = &FLEET.turn();
    let [plane, ..] = stage(fleet, "leaders");
    plane.patch("Deployment", "web", "{spec: {replicas: 2}}");
    plane.expect_ready("web", &[2, 2]);
    let [hooks, status] = [(); 2].map(|()| free_address().unwrap());
    let first = fleet.processes().into_iter().find(|process| process.contains(" serve ")).unwrap();
    let files = first.split(' ').filter(|flag| flag.contains("-file=") || flag.starts_with("--kubeconfig="));
    let own = format!("--listen={hooks} --advertise-url=https://{hooks} --status-listen={status}");
    let command =
        format!("serve {} {own} --leader-identity=second --log-format=json", files.collect::<Vec<_>>().join(" "));
    let mut second = Replica(fleet.flotilla(&command).spawn(&fleet.path("second.log")));
    let page = |path: &str| -> Result<String> {
        let (mut stream, mut answer) = (TcpStream::connect(status)?, String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
        stream.read_to_string(&mut answer)?;
        ensure!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        Ok(answer)
    };
    eventually("the second replica to be ready", || page("/healthz").and(page("/readyz")));
    assert!(page("/metrics").unwrap().contains("leader_election_master_status 0"));

    let leases = fleet.plane.within("karmada-system");
    fleet.freeze("flotilla", true);
    leases.expect("Lease", LEASE, "{spec: {holderIdentity: second}}");
    // The frozen one will wake to find both edits unread, and the first of them out of date.
    plane.patch("Deployment", "web", "{spec: {replicas: 3}}");
    plane.patch("Deployment", "web", "{spec: {replicas: 1}}");
    plane.expect_ready("web", &[1, 1]);
    let metrics = page("/metrics").unwrap();
    assert!(metrics.contains("cluster_ready_state{member_cluster=\"member1\"} 1"), "{metrics}");
    // Every replica keeps the registrations, and these two advertise different addresses.
    let servers = writes::servers(fleet, 2);
    let reconciled = |mut counts: writes::Writes| {
        counts.retain(|(_, kind), _| ["works", "resourcebindings", "deployments", "namespaces"].contains(&&**kind));
        counts
    };
    let before = reconciled(writes::when_quiet(&servers));
    fleet.freeze("flotilla", false);
    eventually("the old leader to stand down", || {
        ensure!(fs::read_to_string(fleet.file("flotilla.log"))?.contains("lost the lease"));
        Ok(())
    });
    writes::expect_none(&before, 2, || reconciled(writes::count(&servers)));

    second.0.kill().unwrap();
    let log = fs::read_to_string(fleet.path("second.log")).unwrap();
    assert!(log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{log}");
    leases.expect("Lease", LEASE, "{spec: {holderIdentity: flotilla-local}}");
    plane.patch("Deployment", "web", "{spec: {replicas: 2}}");
    plane.expect_ready("web", &[2, 2]);
}

/// Ends with the test, however that ends.
struct Replica(std::process::Child);

impl Drop for Replica {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
