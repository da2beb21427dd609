//! Finding and installing etcd and the Kubernetes programs. Downloads come from a mirror on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use flotilla_local::programs::{ETCD_VERSION, KUBERNETES_VERSION};
use sha2::{Digest, Sha256};

use crate::harness::{Run, Sandbox, servers};

/// `up` on a machine that has nothing but what is in the sandbox's `bin`.
fn up(sandbox: &Sandbox, flags: &str) -> Run {
    let run = sandbox.flotilla(&format!("up {flags}")).env("KUBEBUILDER_ASSETS", "");
    run.env("PATH", sandbox.path("bin")).env("XDG_CACHE_HOME", sandbox.path("cache"))
}

fn script(sandbox: &Sandbox, path: &str, body: &str) {
    let path = sandbox.path(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Both projects' release files, by path. Each program is a small script that runs the real one.
fn releases() -> BTreeMap<String, Vec<u8>> {
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let program = |name: &str| match servers().get(name) {
        Some(real) => format!("#!/bin/sh\nexec '{}' \"$@\"\n", real.display()).into_bytes(),
        None => b"#!/bin/sh\n".into(),
    };
    let sum = |bytes: &[u8]| Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut files = BTreeMap::new();
    for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
        let path = format!("/release/v{KUBERNETES_VERSION}/bin/linux/{arch}/{name}");
        files.extend([(format!("{path}.sha256"), sum(&program(name)).into()), (path, program(name))]);
    }
    let (folder, name) =
        (format!("/etcd-io/etcd/releases/download/v{ETCD_VERSION}"), format!("etcd-v{ETCD_VERSION}-linux-{arch}"));
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for entry in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(program(entry).len() as u64);
        archive.append_data(&mut header, format!("{name}/{entry}"), &*program(entry)).unwrap();
    }
    let archive = archive.into_inner().unwrap().finish().unwrap();
    files.insert(
        format!("{folder}/SHA256SUMS"),
        format!("{}  other.zip\n{}  {name}.tar.gz\n", sum(b""), sum(&archive)).into(),
    );
    files.insert(format!("{folder}/{name}.tar.gz"), archive);
    files
}

/// Serves `files` on loopback, and returns the flag that names the site.
fn mirror(files: BTreeMap<String, Vec<u8>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flag = format!("--mirror http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(50) {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let file = head.first().and_then(|line| files.get(line.split(' ').nth(1)?));
            let (status, body) = file.map_or(("404 Not Found", &[][..]), |body| ("200 OK", body));
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), body].concat());
        }
    });
    flag
}

fn cached(sandbox: &Sandbox) -> Vec<String> {
    let folder = sandbox.path(&format!("cache/flotilla/releases-{KUBERNETES_VERSION}-{ETCD_VERSION}"));
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn releases_from_a_mirror_are_verified_cached_and_run() {
    let sandbox = Sandbox::exclusive();
    up(&sandbox, &mirror(releases())).env("NO_PROXY", "*").succeeds().says(&format!("{ETCD_VERSION}/kubectl "));
    assert_eq!(cached(&sandbox), ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]);
    assert_eq!(sandbox.processes().len(), 4);
}

#[test]
fn a_release_with_a_wrong_checksum_is_discarded() {
    for (damaged, kept) in [(".tar.gz", &[][..]), ("/kube-apiserver", &["etcd"])] {
        let (sandbox, mut files) = (Sandbox::new(), releases());
        files.iter_mut().filter(|(path, _)| path.ends_with(damaged)).for_each(|(_, bytes)| bytes.push(b'\n'));
        up(&sandbox, &mirror(files)).env("NO_PROXY", "*").fails(&format!("{damaged} was discarded: its checksum is"));
        assert_eq!(cached(&sandbox), kept);
        assert!(!sandbox.path("fleet").exists());
    }
}

#[test]
fn when_every_source_fails_one_message_names_the_causes_and_the_ways_out() {
    let sandbox = Sandbox::new();
    script(&sandbox, "bin/etcd", "echo etcd Version: 3.3.25");
    script(&sandbox, "bin/mamba", r#"echo "cannot $*"; exit 1"#);
    let message =
        up(&sandbox, &mirror(BTreeMap::new())).env("NO_PROXY", "*").fails("cannot find or install etcd").stderr;
    for part in
        ["version 3.3", "--channel conda-forge", "404", "--bin-dir", "KUBEBUILDER_ASSETS", "micromamba", "--mirror"]
    {
        assert!(message.contains(part), "expected {part:?} in:\n{message}");
    }
    assert_eq!(message.matches("error:").count(), 1, "{message}");
}

#[test]
fn the_named_directory_comes_first_and_a_crash_is_reported_with_its_log() {
    let sandbox = Sandbox::new();
    for folder in ["named", "assets", "bin"] {
        script(
            &sandbox,
            &format!("{folder}/etcd"),
            &format!("echo etcd Version: 3.5.0; echo {folder} has no disk; exit 3"),
        );
    }
    // As in the assets of kubebuilder, which come without a controller manager.
    script(&sandbox, "assets/kube-apiserver", "echo Kubernetes v1.30.0");
    script(&sandbox, "bin/kube-controller-manager", "echo Kubernetes v1.30.2");
    for (flags, chosen) in [("--dir a --bin-dir named", "named"), ("--dir b", "assets")] {
        let failed =
            up(&sandbox, flags).env("KUBEBUILDER_ASSETS", "assets").fails("etcd ended while starting (exit status: 3)");
        assert!(failed.stderr.ends_with(&format!("{chosen} has no disk\n")), "{}", failed.stderr);
    }
    script(&sandbox, "named/kube-apiserver", "echo Kubernetes v1.27.3");
    up(&sandbox, "--bin-dir named").fails("it is version 1.27, and 1.28 is the oldest");

    // An installation keeps its programs, and these have become too old for it.
    script(&sandbox, "assets/kube-apiserver", "echo Kubernetes v1.27.3");
    let state = || fs::read(sandbox.path("b/flotilla-state.json")).unwrap();
    let before = state();
    up(&sandbox, "--dir b --members 1").fails("1.28 is the oldest that will do. Upgrade Kubernetes with");
    assert_eq!(state(), before);
}
