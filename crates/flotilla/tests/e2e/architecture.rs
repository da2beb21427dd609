//! The rules about which crate may import which.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::LazyLock;

use flotilla_object::ObjectExt;
use serde_json::Value;

/// Each package's dependencies by name, those for tests and build scripts aside.
static GRAPH: LazyLock<BTreeMap<String, BTreeSet<String>>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--offline", "--filter-platform=host-tuple"]);
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();

    let packages = metadata.list_at(&["packages"]).iter();
    let names: BTreeMap<_, _> = packages.map(|package| (package.str_at(&["id"]), package.str_at(&["name"]))).collect();
    let mut graph = BTreeMap::<String, BTreeSet<String>>::new();
    for node in metadata.list_at(&["resolve", "nodes"]) {
        let is_linked = |edge: &&Value| edge.list_at(&["dep_kinds"]).iter().any(|edge| edge["kind"].is_null());
        let linked = node.list_at(&["deps"]).iter().filter(is_linked).map(|edge| names[edge.str_at(&["pkg"])].into());
        graph.entry(names[node.str_at(&["id"])].into()).or_default().extend(linked);
    }
    graph
});

#[track_caller]
fn assert_never_imports(package: &str, forbidden: &[&str]) {
    let (mut reached, mut next) = (BTreeSet::new(), vec![package]);
    while let Some(name) = next.pop() {
        for dependency in GRAPH[name].iter().filter(|dependency| reached.insert(*dependency)) {
            assert!(!forbidden.contains(&dependency.as_str()), "{package} reaches {dependency} through {name}");
            next.push(dependency);
        }
    }
    assert!(reached.iter().any(|name| *name == "serde"), "the graph of {package} was not read");
}

#[test]
fn the_deciding_crates_cannot_do_io() {
    for package in ["flotilla-object", "flotilla-api", "flotilla-plan", "flotilla-lua"] {
        assert_never_imports(package, &["tokio", "hyper", "kube", "kube-client", "ureq", "flotilla-runtime"]);
    }
}

#[test]
fn controllers_and_the_server_are_independent() {
    assert_never_imports("flotilla-control", &["flotilla-serve"]);
    assert_never_imports("flotilla-serve", &["flotilla-control"]);
}

#[test]
fn the_m3db_operator_needs_no_control_plane() {
    assert_never_imports("flotilla-m3db", &["flotilla-plan", "flotilla-control", "flotilla-serve", "flotilla-install"]);
}

#[test]
fn pods_processes_and_membership_are_apart() {
    assert_never_imports("flotilla-hosted", &["flotilla-local", "flotilla-membership", "flotilla-plan"]);
    assert_never_imports("flotilla-local", &["flotilla-hosted", "flotilla-plan"]);
    assert_never_imports("flotilla-doctor", &["flotilla-hosted", "flotilla-local", "flotilla-membership"]);
}

#[test]
fn the_runtime_knows_nothing_of_karmada() {
    assert_never_imports("flotilla-runtime", &["flotilla-api"]);
}
