//! `backup` and `restore`, for `up`. [`hosted`] has them for pods.

mod hosted;

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;

use anyhow::ensure;
use flotilla_install::backup::{self, Backup, Entry, Store};
use flotilla_install::components::Etcd;
use flotilla_install::encryption::WITHHELD;
use flotilla_install::pki::sets;
use flotilla_local::free_address;
use flotilla_object::ObjectExt;

use crate::harness::{Cluster, Sandbox, at_rest, block_on, eventually, issue, servers, tether};

const WEB: &str = "
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: web}]
  propagateDeps: true
  placement: {clusterAffinity: {clusterNames: [member1, member2]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {a: b}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, envFrom: [{secretRef: {name: web}}]}]}
";
const LATER: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}";

fn pod_uids(cluster: &Cluster) -> Vec<String> {
    cluster.list("Pod").iter().map(|pod| pod.uid().to_owned()).collect()
}

fn holds(backup: &Backup, key: &str) -> bool {
    backup.plane.iter().any(|entry| entry.key == key.as_bytes())
}

#[test]
fn a_fleet_survives_a_killed_restore_and_a_purge() {
    let sandbox = Sandbox::exclusive();
    sandbox.flotilla("up --members 2 --pull-members 1").succeeds();
    fs::copy(sandbox.file("kubeconfig"), sandbox.path("old.kubeconfig")).unwrap();
    let connect = |context| Cluster::connect(&sandbox.path("old.kubeconfig"), context);
    let (plane, members) = (connect("karmada-apiserver"), ["member1", "member2"].map(connect));
    at_rest::store(&plane);
    plane.apply(WEB);
    plane.expect_ready("web", &[1, 1]);
    let secret = || members[0].expect("Secret", "web", "{}").resource_version().to_owned();
    let (pods, secret_before) = (members.each_ref().map(pod_uids), secret());
    plane.expect_event("member1", "The member answers");

    sandbox.flotilla("backup first").succeeds().says("verified");
    assert_eq!(fs::metadata(sandbox.path("first")).unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.flotilla("backup first").fails("exists");
    sandbox.flotilla("backup missing/first").fails("cannot write");
    plane.apply(LATER);

    let (whole, pids) = (fs::read(sandbox.path("first")).unwrap(), sandbox.pids());
    fs::write(sandbox.path("cut"), &whole[..whole.len() - 9]).unwrap();
    sandbox.flotilla("restore cut --force").fails("cut short");
    sandbox.flotilla("restore old.kubeconfig --force").fails("not made by `flotilla backup`");
    sandbox.flotilla("restore first --force -n elsewhere").fails("that `up` made");
    sandbox.flotilla("restore first --force --dir twin").fails("which is taken");
    sandbox.flotilla("restore first --dry-run").succeeds().says("first is a whole backup");
    sandbox.flotilla("restore first").fails("pass --force");
    assert!(sandbox.pids() == pids && !sandbox.path("twin").exists());

    // Frozen, it takes all its time to stop, which holds the restore up.
    sandbox.freeze("flotilla", true);
    let mut killed = sandbox.flotilla("restore first --force --save-to replaced").spawn(&sandbox.path("killed.log"));
    eventually("the restore to begin", || {
        ensure!(fs::read_to_string(sandbox.file("pki/plane/encryption.key"))? == WITHHELD, "the key is still there");
        Ok(())
    });
    killed.kill().unwrap();
    killed.wait().unwrap();
    sandbox.kill("flotilla");
    sandbox.flotilla("up").fails("a restore has not finished");
    sandbox.flotilla("backup half").fails("a restore has not finished");
    assert!(holds(&Backup::open(&sandbox.path("replaced")).unwrap(), "configmaps/default/later"));

    sandbox.flotilla("restore first --force --save-to replaced").succeeds().says("The control plane is running");
    assert!(holds(&Backup::open(&sandbox.path("replaced.1")).unwrap(), "configmaps/default/later"));
    assert_eq!((plane.get("ConfigMap", "later"), sandbox.pid("member1")), (None, pids["member1"]));
    let expect_edit_to_arrive = |round: &str| {
        plane.patch("Deployment", "web", &format!("{{metadata: {{labels: {{round: {round}}}}}}}"));
        for member in &members {
            member.expect("Deployment", "web", &format!("{{metadata: {{labels: {{round: {round}}}}}}}"));
        }
        assert_eq!(members.each_ref().map(pod_uids), pods);
        at_rest::expect_readable(&plane);
    };
    expect_edit_to_arrive("first");
    // Its digest goes by a resourceVersion, which the restore has changed.
    assert_eq!(secret(), secret_before);

    sandbox.flotilla("down").succeeds();
    sandbox.flotilla("backup second").succeeds();
    assert_eq!(sandbox.processes(), [""; 0]);
    let second = Backup::open(&sandbox.path("second")).unwrap();
    let events = Vec::from_iter(second.plane.iter().filter(|entry| entry.key.starts_with(b"events/default/")));
    assert!(!events.is_empty() && events.iter().all(|event| event.seconds_left > 0), "the events lost their leases");
    sandbox.flotilla("down --purge").succeeds();
    sandbox.flotilla("restore second").succeeds().says("member1, member2");
    expect_edit_to_arrive("second");
}

#[test]
fn in_an_external_etcd_only_the_prefix_is_replaced_and_half_of_it_is_never_served() {
    let sandbox = Sandbox::exclusive();
    let (pki, _) = issue(&sandbox.path("standalone/pki"), &sets::etcd("team", &[Ipv4Addr::LOCALHOST.to_string()]));
    let [client, peer] = [(); 2].map(|()| free_address().unwrap());
    let data_dir = sandbox.path("standalone/data").display().to_string();
    let etcd = Etcd { data_dir, pki, address: client.ip(), client_port: client.port(), peer_port: peer.port() };
    let mut process = tether(&sandbox, &servers()["etcd"], &etcd.component());
    eventually("etcd to listen", || Ok(TcpStream::connect(client)?));
    let store = |prefix| eventually("etcd to answer", || block_on(Store::of(&etcd.access(prefix))));
    let entry = |bytes| Entry { key: "theirs".into(), value: vec![7; bytes], revision: 1, seconds_left: 0 };
    block_on(store("team2").load(&[entry(1)], false)).unwrap();

    let up = format!(
        "up --external-etcd-servers https://{client} --external-etcd-key-prefix team --external-etcd-ca-cert-path \
         standalone/pki/ca.crt --external-etcd-client-cert-path standalone/pki/client.crt \
         --external-etcd-client-key-path standalone/pki/client.key"
    );
    sandbox.flotilla(&up).succeeds();
    let plane = Cluster::connect(&sandbox.file("kubeconfig"), "karmada-apiserver");
    at_rest::store(&plane);
    sandbox.flotilla("backup first").succeeds();
    let first = Backup::open(&sandbox.path("first")).unwrap();
    plane.apply(LATER);
    sandbox.flotilla("down --purge").succeeds();

    // etcd refuses the second key, as if the loader had been killed there.
    block_on(store("team").load(&[entry(1), entry(1700 << 10)], false)).unwrap_err();
    sandbox.flotilla(&up).fails("a restore has not finished");
    let copied = block_on(backup::write(&sandbox.path("half"), &first.header, &store("team"), None));
    assert!(format!("{:#}", copied.unwrap_err()).contains("a restore has not finished"));

    sandbox.flotilla("restore first").succeeds();
    at_rest::expect_readable(&plane);
    assert_eq!(plane.get("ConfigMap", "later"), None);
    let neighbour = block_on(backup::write(&sandbox.path("neighbour"), &first.header, &store("team2"), None));
    assert_eq!((neighbour.unwrap().objects, holds(&first, "theirs")), (1, false));
    sandbox.flotilla("down").succeeds();
    process.wait().unwrap();
}
