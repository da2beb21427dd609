//! The staged plan, in pods that really run: interruptions, upgrades, lost pods and stalls.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, ensure};
use flotilla_hosted::{self as hosted, INSTANCE_LABEL, Installation};
use flotilla_object::ObjectExt;
use serde_json::Value;

use crate::harness::{Cluster, Host, at_rest, block_on, eventually};

mod node_port;
mod unattended;

const KUBECONFIG: &str = "karmada-apiserver.config";
const INIT: &str = "init --namespace $NS --karmada-data . --wait-component-ready-timeout 300";
const DEINIT: &str = "deinit --namespace $NS --force --karmada-data .";

fn init(host: &Host, more: &str) -> String {
    format!("{INIT} --image {} {more}", host.image())
}

fn stored(host: &Host) -> Installation {
    block_on(hosted::load(&host.cluster.client, &host.cluster.namespace, "karmada")).unwrap().unwrap().installation
}

/// What another pass writes.
fn pass(host: &Host) -> Vec<String> {
    block_on(hosted::step(&host.cluster.client, &stored(host))).unwrap().changes
}

fn labelled(host: &Host) -> Vec<Value> {
    let all = hosted::kinds(34).into_iter().flat_map(|kind| host.cluster.list(&kind.kind));
    all.filter(|object| object.label(INSTANCE_LABEL).is_some()).collect()
}

/// The installation's objects, less what is random: keys and their digests, addresses, and the ends of generated names.
fn objects(host: &Host) -> BTreeMap<String, String> {
    let key = block_on(hosted::encryption_key_name(&host.cluster.client, &stored(host))).unwrap().unwrap();
    let essence = |mut object: Value| {
        let name = object["metadata"]["generateName"].as_str().map_or(object.name(), |_| "").to_owned();
        let title = format!("{} {name} {:?}", object.kind(), object.label("flotilla.io/component"));
        object.remove_at(&["spec", "clusterIP"]);
        object.remove_at(&["spec", "clusterIPs"]);
        object.remove_at(&["spec", "template", "metadata", "annotations"]);
        let content = match object.kind() {
            "Pod" => {
                let mut volumes = object.list_at(&["spec", "volumes"]).iter().map(|volume| volume.str_at(&["name"]));
                let token = volumes.find(|name| name.starts_with("kube-api-access-")).unwrap_or_default();
                object["spec"].to_string().replace(token, "")
            }
            "Secret" => Vec::from_iter(object.strings_at(&["data"]).map(|(file, _)| file)).join(" "),
            _ => format!("{} {} {}", object["metadata"]["labels"], object["spec"], object["data"]),
        };
        (title, content.replace(&key, ""))
    };
    labelled(host).into_iter().map(essence).collect()
}

/// What shows in a file or a tree of the data of an etcd member.
fn exposed(host: &Host, member: &str, part: &str) -> Vec<&'static str> {
    let path = PathBuf::from(format!("/var/lib/karmada-etcd/{}_{member}/data/{part}", host.cluster.namespace));
    at_rest::exposed_to(|| host.run("grep"), &path)
}

fn directories(host: &Host) -> usize {
    let listing = host.run("ls /var/lib/karmada-etcd").succeeds().stdout;
    listing.lines().filter(|name| name.starts_with(&format!("{}_", host.cluster.namespace))).count()
}

#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn init_killed_at_each_stage_ends_as_an_unbroken_run_and_a_second_run_writes_nothing() {
    let host = Host::shared();
    let init = init(&host, &format!("--port {}", host.free_node_port()));
    host.flotilla(&init).succeeds();
    let unbroken = objects(&host);
    host.expect_no_restarts();
    assert_eq!(directories(&host), 1);
    at_rest::store(&host.connect(&host.path(KUBECONFIG)));
    assert_eq!(exposed(&host, "karmada-etcd", ""), [""; 0]);
    host.flotilla(DEINIT).arg("--purge").succeeds();
    assert_eq!((labelled(&host), directories(&host)), (Vec::new(), 0));

    let milestones = [
        ("ConfigMap", "karmada-installation"),
        ("Pod", "karmada-etcd-prepare-data"),
        ("StatefulSet", "karmada-etcd"),
        ("Deployment", "karmada-apiserver"),
        ("Deployment", "karmada-flotilla"),
        ("Deployment", "karmada-kube-controller-manager"),
    ];
    for (at, (kind, name)) in milestones.iter().enumerate() {
        let run = host.flotilla(&init).spawn(&host.path("init.log"));
        eventually(&format!("{kind} {name}"), || {
            // The pod is deleted once it has done its work, so a later object counts too.
            let is_reached = milestones[at..].iter().any(|(kind, name)| host.cluster.check(kind, name, "{}").is_ok());
            ensure!(is_reached, "init has said:\n{}", fs::read_to_string(host.path("init.log"))?);
            Ok(())
        });
        Host::kill(run);
    }
    host.flotilla(&init).succeeds();
    assert_eq!(objects(&host), unbroken);
    host.expect_no_restarts();

    let versions = || Vec::from_iter(labelled(&host).iter().map(|object| object.resource_version().to_owned()));
    let before = versions();
    host.flotilla(&init).succeeds();
    assert_eq!((pass(&host), versions()), (Vec::new(), before));

    host.cluster.delete("Secret", "karmada-admin-config");
    host.cluster.patch("Service", "karmada-flotilla", "{spec: {selector: {more: labels}}}");
    host.cluster.patch("Deployment", "karmada-flotilla", "{spec: {revisionHistoryLimit: 7}}");
    let repairs = [
        "updated Service karmada-flotilla",
        "created Secret karmada-admin-config",
        "updated Deployment karmada-flotilla",
    ];
    assert_eq!(pass(&host), repairs);
    host.flotilla(&init).succeeds();
    assert_eq!(objects(&host), unbroken);

    host.flotilla(&init).args("--etcd-replicas 3").fails("would lose the control plane's data");
}

/// Writes policies, which pass through the webhooks, for as long as `work` lasts. Gives the names of those that were
/// acknowledged, and the errors.
fn under_writes(plane: &Cluster, prefix: &str, work: impl FnOnce()) -> (BTreeSet<String>, Vec<String>) {
    /// Ends the writer even if `work` panics.
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (stopped, policies) = (AtomicBool::new(false), plane.api("PropagationPolicy"));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let (mut written, mut errors) = (BTreeSet::new(), Vec::new());
            for number in (0..10_000).take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let name = format!("{prefix}-{number}");
                let selector = serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name});
                let policy = serde_json::json!({"metadata": {"name": name}, "spec": {"resourceSelectors": [selector]}});
                match block_on(policies.create::<Value>(&policy)) {
                    Ok(_) => drop(written.insert(name)),
                    Err(error) => errors.push(error.to_string()),
                }
                thread::sleep(Duration::from_millis(100));
            }
            (written, errors)
        });
        let stop = Stop(&stopped);
        work();
        drop(stop);
        writer.join().unwrap()
    })
}

fn await_old_pods(host: &Host) {
    eventually("the old pods to go", || {
        ensure!(!host.cluster.list("Pod").iter().any(Value::is_terminating), "some are terminating");
        Ok(())
    });
}

#[test]
#[ignore = "needs root, FLOTILLA_TEST_HOST_PROGRAMS and FLOTILLA_TEST_RELEASED"]
fn an_upgrade_under_writes_loses_nothing_and_three_members_survive_the_loss_of_a_pod() {
    let host = Host::shared();
    let init = init(&host, &format!("--port {} --etcd-replicas 3", host.free_node_port()));
    host.released(&init).succeeds();
    let plane = host.connect(&host.path(KUBECONFIG));
    at_rest::store(&plane);
    let databases = || ["a", "b", "c"].map(|it| exposed(&host, &format!("karmada-etcd-{it}"), "member/snap/db").len());
    assert_eq!(databases(), [2; 3]);
    let authority = || host.cluster.get("Secret", "karmada-pki").unwrap()["data"]["plane.ca.crt"].take();
    let first_authority = authority();

    let next = format!("{}-next", host.image());
    host.provide_flotilla(&next);
    host.provide_kubernetes("1.34.3", "mirror.example", hosted::KUBERNETES_TAG);
    let (mut written, errors) = under_writes(&plane, "upgrade", || {
        // Every pod gets new certificates on the way.
        block_on(hosted::renew(&host.cluster.client, &stored(&host))).unwrap();
        host.flotilla(&format!("{INIT} --image {next}"))
            .args(&format!("--karmada-apiserver-image mirror.example/kube-apiserver:{}", hosted::KUBERNETES_TAG))
            .succeeds();
        await_old_pods(&host);
    });
    // A request may meet a connection in the instant that its server closes it, and three servers have been replaced.
    assert!(written.len() > 20 && errors.len() <= 3, "{} written, and {errors:#?}", written.len());
    assert_eq!(databases(), [0; 3]);
    let mut sets = host.cluster.list("ReplicaSet");
    sets.retain(|set| set.name().starts_with("karmada-apiserver-"));
    sets.sort_by_key(|set| set.annotation("deployment.kubernetes.io/revision").map(String::from));
    let mode =
        |set: &Value| ["decrypt.json", "encrypt.json"].into_iter().find(|it| set["spec"].to_string().contains(it));
    assert_eq!(Vec::from_iter(sets.iter().map(mode)), [None, Some("decrypt.json"), Some("encrypt.json")]);
    host.released(INIT).fails("use the newer Flotilla");
    host.cluster.expect(
        "Deployment",
        "karmada-flotilla",
        &format!("{{spec: {{template: {{spec: {{containers: [{{image: '{next}'}}]}}}}}}}}"),
    );

    // The member stays away until its StatefulSet is repaired, so the writes between have only the other two.
    host.cluster.patch("StatefulSet", "karmada-etcd-b", "{spec: {replicas: 0}}");
    host.cluster.expect_absent("Pod", "karmada-etcd-b-0");
    let (more, errors) =
        under_writes(&plane, "two-members", || drop(plane.expect("PropagationPolicy", "two-members-9", "{}")));
    assert_eq!(errors, Vec::<String>::new());
    written.extend(more);
    host.flotilla(INIT).succeeds();
    host.cluster.expect_condition("Pod", "karmada-etcd-b-0", "Ready", true, "");
    host.expect_no_restarts();

    // One member is replaced on request, and then one whose directory is gone unasked, which needs the first to work.
    let replace = |member: &str| host.flotilla(&format!("init replace-etcd-member karmada-etcd-{member} -n $NS"));
    let lose = |member: &str, part: &str| {
        host.cluster.patch("StatefulSet", &format!("karmada-etcd-{member}"), "{spec: {replicas: 0}}");
        host.cluster.expect_absent("Pod", &format!("karmada-etcd-{member}-0"));
        host.run(&format!("rm -r /var/lib/karmada-etcd/$NS_karmada-etcd-{member}/{part}")).succeeds();
    };
    replace("b").fails("karmada-etcd-b works");
    lose("b", "data/member/wal");
    replace("a").fails("cannot be replaced without karmada-etcd-b");
    let (more, errors) = under_writes(&plane, "replacement", || {
        replace("b").succeeds().says("works again");
    });
    assert!(!more.is_empty() && errors.is_empty(), "{errors:#?}");
    written.extend(more);
    lose("c", "");
    host.flotilla(INIT).succeeds();

    host.flotilla(DEINIT).succeeds();
    assert_eq!((host.cluster.list("Pod"), directories(&host)), (Vec::new(), 3));
    let key = host.cluster.get("Secret", "karmada-pki").unwrap()["data"]["plane.encryption.key"].take();
    host.cluster.patch("Secret", "karmada-pki", "{data: {plane.encryption.key: null}}");
    host.flotilla(INIT).fails("plane.encryption.key in the Secret karmada-pki is gone");
    host.cluster.patch("Secret", "karmada-pki", &format!("{{data: {{plane.encryption.key: {key}}}}}"));
    host.flotilla(INIT).succeeds();
    at_rest::expect_readable(&host.connect(&host.path(KUBECONFIG)));
    let policies = host.connect(&host.path(KUBECONFIG)).list("PropagationPolicy");
    let found: BTreeSet<_> = policies.iter().map(|policy| policy.name().to_owned()).collect();
    assert_eq!(Vec::from_iter(written.difference(&found)), Vec::<&String>::new());
    assert_eq!(authority(), first_authority);
    host.expect_no_restarts();
}

#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn a_stall_is_named_and_a_corrected_request_goes_on() {
    let host = Host::shared();
    let mut wanted = Installation { namespace: host.cluster.namespace.clone(), ..Installation::default() };
    wanted.flotilla.image = host.image().into();
    let mut expect_stall = |reason: &str, text: &str, edit: &dyn Fn(&mut hosted::LocalEtcd)| {
        let mut etcd =
            hosted::LocalEtcd { storage: hosted::Storage::EmptyDir { source: Value::Null }, ..Default::default() };
        edit(&mut etcd);
        wanted.etcd = hosted::Etcd::Local(etcd.into());
        eventually(reason, || {
            let report = block_on(hosted::step(&host.cluster.client, &wanted))?;
            let stall = report.stall().with_context(|| format!("{:?}", report.current()))?;
            ensure!(stall.reason == reason && stall.to_string().contains(text), "{stall}");
            Ok(())
        });
    };
    expect_stall("ImagePull", "pod karmada-etcd-0: cannot pull the image localhost/absent:1", &|etcd| {
        (etcd.workload.image, etcd.workload.image_pull_policy) = ("localhost/absent:1".into(), "Never".into());
    });
    expect_stall("CrashLoop", "karmada-etcd-0: etcd keeps crashing", &|etcd| {
        etcd.workload.extra_args = vec!["--no-such".into()]
    });
    expect_stall("UnboundClaim", "karmada-etcd-data", &|etcd| {
        let spec = serde_json::json!({"storageClassName": "absent", "resources": {"requests": {"storage": "1Gi"}}});
        etcd.storage = hosted::Storage::Claim { template: serde_json::json!({"spec": spec}) };
    });
    host.cluster.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: '0'}}}");
    expect_stall("Refused", "exceeded quota: none", &|_| ());
}
