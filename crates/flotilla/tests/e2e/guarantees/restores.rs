//! An etcd that goes back to an earlier state, while `serve` and the agent are left running.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_object::ObjectExt;
use flotilla_runtime::{Client, Key, Selection, Store, builtin, watch};
use serde_json::{Value, json};

use super::{DEPLOYMENTS, FIRST, SECOND, assert_masked, edit, has, placing, shop};
use crate::harness::manifests::deployment;
use crate::harness::{Cluster, Fleet, consistently, eventually};
use crate::monitoring::require_metrics;

/// A copy of one etcd's files, as a crash would leave them.
struct Backup<'a> {
    fleet: &'a Fleet,
    etcd: &'a str,
    copy: PathBuf,
}

impl<'a> Backup<'a> {
    fn take(fleet: &'a Fleet, etcd: &'a str) -> Self {
        let copy = fleet.path(&format!("{etcd}.backup"));
        fleet.freeze(etcd, true);
        copy_tree(&fleet.file(&format!("data/{etcd}")), &copy);
        fleet.freeze(etcd, false);
        Self { fleet, etcd, copy }
    }

    /// `others` are the Kubernetes programs that remember what etcd has told them.
    fn restore(&self, others: &[&str]) {
        let (fleet, data) = (self.fleet, self.fleet.file(&format!("data/{}", self.etcd)));
        let ours = || ["flotilla", "member2-agent"].map(|process| fleet.pid(process));
        let before = ours();
        others.iter().chain([&self.etcd]).for_each(|process| fleet.kill(process));
        eventually("etcd's files to go", || Ok(std::fs::remove_dir_all(&data)?));
        copy_tree(&self.copy, &data);
        fleet.flotilla("up").succeeds();
        assert_eq!(ours(), before, "they were to be left running");
    }
}

fn copy_tree(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

const PLANE: &[&str] = &["kube-apiserver", "kube-controller-manager"];
const MEMBERS: &[&str] =
    &["member1", "member1-controllers", "member1-nodes", "member2", "member2-controllers", "member2-nodes"];

fn is_unpaused(plane: &Cluster) -> Result<()> {
    for cluster in plane.list("Cluster") {
        let conditions = cluster.list_at(&["status", "conditions"]);
        ensure!(conditions.iter().all(|it| it["type"] != "Restored" && it["type"] != "Paused"), "{conditions:?}");
    }
    Ok(())
}

pub fn drift_a_crash_and_a_restored_member_cause_no_pause(fleet: &Fleet) {
    let [plane, one, two] = shop(fleet, "ordinary");
    let backup = Backup::take(fleet, "members-etcd");
    edit(&plane);
    eventually("the edit", || has(&one, SECOND).and(has(&two, SECOND)));
    backup.restore(MEMBERS);
    eventually("the members to be brought forward", || has(&one, SECOND).and(has(&two, SECOND)));
    is_unpaused(&plane).unwrap();

    ["flotilla", "member2-agent"].iter().for_each(|process| fleet.kill(process));
    for (number, member) in [(1, &one), (2, &two)] {
        member.delete("Secret", "pin");
        member.patch("Deployment", "web", "{spec: {replicas: 3}}");
        // As if each had died between its write and its report.
        let works = plane.within(&format!("karmada-es-member{number}"));
        for work in works.list("Work").iter().filter(|work| work.name().starts_with("web-")) {
            crate::harness::block_on(
                works.api("Work").merge_patch_status::<Value>(work.name(), &json!({"status": null})),
            )
            .unwrap();
        }
    }
    fleet.flotilla("up").succeeds();
    eventually("the drift to be undone", || has(&one, SECOND).and(has(&two, SECOND)));
    is_unpaused(&plane).unwrap();
}

pub fn a_restored_plane_pauses_and_lists_what_it_would_undo(fleet: &Fleet) {
    let [plane, one, two] = shop(fleet, "restored");
    let place = |cluster| placing(&format!("{DEPLOYMENTS}, name: mover"), cluster).replace("name: all", "name: mover");
    plane.apply(&placing(&format!("{DEPLOYMENTS}, name: web"), "member1, member2"));
    plane.apply(&place("member1"));
    plane.apply(&deployment("mover", 1, "app:1"));
    plane.expect_ready("mover", &[1]);
    let tallies = || Vec::from_iter(plane.list("Cluster").iter().map(|it| it["status"]["delivery"]["tally"].clone()));
    let backup = Backup::take(fleet, "etcd");
    let watcher = Sleeper::start(fleet);

    edit(&plane);
    plane.apply(&place("member2"));
    plane.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: lost}}");
    watcher.expect("lost", true);
    let lost = plane.get("ConfigMap", "lost").unwrap();
    eventually("the edit", || has(&one, SECOND).and(has(&two, SECOND)));
    one.expect_absent("Deployment", "mover");
    backup.restore(PLANE);

    plane.expect_condition("Cluster", "member1", "Paused", true, "newer than the backup (2 changed, 1 deleted since)");
    plane.expect_condition("Cluster", "member2", "Paused", true, "newer than the backup (2 changed, 1 created since)");
    let is_untouched = || {
        ensure!(one.get("Deployment", "mover").is_none(), "it runs on both members");
        has(&one, SECOND).and(has(&two, SECOND))
    };
    is_untouched().unwrap();
    let shown = fleet.flotilla("resume --dry-run").succeeds();
    shown
        .says("it is to be rolled back (spec.replicas, spec.template.spec.containers[0].image)")
        .says("+ - image: web:1");
    shown.says("rolled back (data)").says("create on member1").says("leave on member2: it is from after the backup");
    shown.says("Plan for 2 clusters: 1 to create, 4 to change, 1 to leave.");
    assert_masked(&shown.stdout);
    fleet.flotilla("doctor").outcome().1.says("the control plane was restored");
    eventually("the metric", || require_metrics(fleet, &["cluster_restored_state{member_cluster=\"member1\"}"]));

    // The revisions catch up with the sleeper's, so that its server would take its position for a good one.
    let revision = |object: Value| object.resource_version().parse::<u64>().unwrap();
    plane.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: filler}}");
    let last_seen = revision(lost) + 50;
    assert!(
        (0..2000).any(|n| revision(plane.patch("ConfigMap", "filler", &format!("{{data: {{n: '{n}'}}}}"))) > last_seen)
    );
    watcher.expect("lost", false);

    // The pause is stored, and the tally that told of the restore is not needed again.
    let recorded = tallies();
    fleet.kill("flotilla");
    fleet.flotilla("up").succeeds();
    consistently("no write", 3, is_untouched);
    assert_eq!(tallies(), recorded);

    // What is applied again is not rolled back.
    plane.patch("Secret", "pin", SECOND[1]);
    fleet.flotilla("resume --yes").succeeds();
    let mixed = [FIRST[0], SECOND[1]];
    eventually("the rollback", || has(&one, mixed).and(has(&two, mixed)));
    one.expect("Deployment", "mover", "{}");
    let stray = "flotilla delete deployment.apps/mover -n restored --cluster member2";
    fleet.flotilla("status").succeeds().says(stray);
    fleet.flotilla("why deployment/mover -n restored").succeeds().says(stray);
    two.delete("Deployment", "mover");
    plane.expect("Cluster", "member2", "{status: {delivery: {strays: null}}}");
    plane.patch("Deployment", "web", SECOND[0]);
    eventually("an edit", || has(&one, SECOND).and(has(&two, SECOND)));
    is_unpaused(&plane).unwrap();

    // With only an update to lose, the tallies agree, and the copies alone tell.
    std::fs::remove_dir_all(&backup.copy).unwrap();
    let backup = Backup::take(fleet, "etcd");
    plane.patch("Secret", "pin", FIRST[1]);
    let rotated = || has(&one, [SECOND[0], FIRST[1]]).and(has(&two, [SECOND[0], FIRST[1]]));
    eventually("the edit", rotated);
    backup.restore(PLANE);
    for name in ["member1", "member2"] {
        plane.expect_condition("Cluster", name, "Paused", true, "newer than the backup (1 changed since)");
    }
    rotated().unwrap();
}

/// A watch on the namespace's ConfigMaps that runs only while it is asked, and so sleeps through a restore.
struct Sleeper {
    _watch: flotilla_runtime::Task,
    store: std::sync::Arc<Store<Value>>,
    runtime: tokio::runtime::Runtime,
}

impl Sleeper {
    fn start(fleet: &Fleet) -> Self {
        let (runtime, store) =
            (tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(), Store::new(|_| ()));
        let watch = runtime.block_on(async {
            let client = Client::connect(Some(&fleet.file("kubeconfig")), Some(flotilla_local::PLANE)).await.unwrap();
            watch(client.api(&builtin::CONFIG_MAP, "restored"), Selection::all(), store.clone())
        });
        runtime.block_on(store.synced());
        Self { _watch: watch, store, runtime }
    }

    #[track_caller]
    fn expect(&self, name: &str, is_there: bool) {
        eventually(&format!("the watch to tell of {name}"), || {
            self.runtime.block_on(async { tokio::time::sleep(Duration::from_millis(100)).await });
            ensure!(self.store.get(&Key::new("restored", name)).is_some() == is_there);
            Ok(())
        });
    }
}
