//! The guides, run as a reader would run them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Sandbox, servers};

/// The page's code blocks of one language, in order.
fn blocks(page: &'static str, language: &str) -> Vec<&'static str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn failing_over_and_back_prints_what_the_tutorial_shows() {
    follow(include_str!("../../../../docs/tutorial.md"), " member2:8,member3:4");
}

#[test]
fn the_canary_guide_approves_from_a_pipeline_and_prints_what_the_page_shows() {
    follow(include_str!("../../../../docs/canary.md"), "approved by system:serviceaccount:");
}

#[test]
fn the_guide_to_adopting_an_application_restarts_no_pod() {
    follow(include_str!("../../../../docs/adopting.md"), "The same pods run");
}

#[test]
fn the_guide_to_a_hot_fix_keeps_it_until_the_template_has_it() {
    follow(include_str!("../../../../docs/hot-fix.md"), "its copy is held");
}

#[test]
fn the_guide_to_maintenance_drains_a_cluster_and_brings_its_work_back() {
    follow(include_str!("../../../../docs/maintenance.md"), "member1 is drained");
}

#[test]
fn the_guide_to_onboarding_keeps_a_team_on_its_clusters() {
    follow(include_str!("../../../../docs/onboarding.md"), "It belongs to the Tenant payments");
}

/// `point` is what the page is there to show.
fn follow(page: &'static str, point: &str) {
    // The page keeps its installation in `fleet`, which is where the sandbox looks when it cleans up.
    let sandbox = Sandbox::exclusive();
    // kubectl is installed beside the servers.
    let programs = [Path::new(env!("CARGO_BIN_EXE_flotilla")), servers()["kube-apiserver"].as_path()];
    let mut path: Vec<PathBuf> = programs.iter().map(|program| program.parent().unwrap().to_owned()).collect();
    path.extend(env::split_paths(&env::var_os("PATH").unwrap()));

    let mut shell = Command::new("sh");
    shell.arg("-euxc").arg(blocks(page, "sh").concat()).current_dir(sandbox.path(""));
    shell.env("PATH", env::join_paths(path).unwrap()).env("KUBECACHEDIR", sandbox.path("kubectl-cache"));
    let output = shell.env("FLOTILLA_NO_DOWNLOAD", "1").env_remove("FLOTILLA_MIRROR").output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "the last command failed:\n{stdout}\n{stderr}");

    let shown = blocks(page, "text");
    assert!(shown.iter().any(|block| block.contains(point)), "the page does not show {point:?}");
    let printed = words(&stdout);
    let mut rest = printed.as_str();
    for block in shown {
        let found = rest.split_once(words(block).as_str());
        rest = found.unwrap_or_else(|| panic!("expected, in the page's order:\n{block}\nin:\n{stdout}")).1;
    }
    assert!(sandbox.processes().is_empty(), "the last step left {:?}", sandbox.processes());
}
