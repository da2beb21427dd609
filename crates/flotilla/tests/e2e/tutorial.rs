//! The tutorial, run as a reader would run it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Sandbox, servers};

const PAGE: &str = include_str!("../../../../docs/tutorial.md");

/// The page's code blocks of one language, in order.
fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_tutorial_fails_over_and_back_and_prints_what_the_page_shows() {
    // The page keeps its installation in `fleet`, which is where the sandbox looks when it cleans up.
    let sandbox = Sandbox::exclusive();
    // kubectl is installed beside the servers.
    let programs = [Path::new(env!("CARGO_BIN_EXE_flotilla")), servers()["kube-apiserver"].as_path()];
    let mut path: Vec<PathBuf> = programs.iter().map(|program| program.parent().unwrap().to_owned()).collect();
    path.extend(env::split_paths(&env::var_os("PATH").unwrap()));

    let mut shell = Command::new("sh");
    shell.arg("-euxc").arg(blocks("sh").concat()).current_dir(sandbox.path(""));
    shell.env("PATH", env::join_paths(path).unwrap()).env("KUBECACHEDIR", sandbox.path("kubectl-cache"));
    let output = shell.env("FLOTILLA_NO_DOWNLOAD", "1").env_remove("FLOTILLA_MIRROR").output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "the last command failed:\n{stdout}\n{stderr}");

    let shown = blocks("text");
    assert!(shown.iter().any(|block| block.contains(" member2:8,member3:4")), "the page shows no failover");
    let printed = words(&stdout);
    let mut rest = printed.as_str();
    for block in shown {
        let found = rest.split_once(words(block).as_str());
        rest = found.unwrap_or_else(|| panic!("expected, in the page's order:\n{block}\nin:\n{stdout}")).1;
    }
    assert!(sandbox.processes().is_empty(), "the last step left {:?}", sandbox.processes());
}
