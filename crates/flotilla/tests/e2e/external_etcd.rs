//! `up` on an etcd that it does not run.

use std::net::{Ipv4Addr, TcpStream};

use flotilla_install::components::Etcd;
use flotilla_install::pki::sets;
use flotilla_local::free_address;

use crate::harness::{Cluster, Sandbox, at_rest, eventually, issue, servers, tether};

#[test]
fn up_keeps_its_objects_in_an_external_etcd_which_a_purge_leaves_alone() {
    let sandbox = Sandbox::exclusive();
    let set = sets::etcd("team", &[Ipv4Addr::LOCALHOST.to_string()]);
    let (pki, _) = issue(&sandbox.path("standalone/pki"), &set);
    issue(&sandbox.path("other"), &set);
    let [client, peer, closed] = [(); 3].map(|()| free_address().unwrap());
    let data_dir = sandbox.path("standalone/data").display().to_string();
    let etcd = Etcd { data_dir, pki, address: client.ip(), client_port: client.port(), peer_port: peer.port() };
    let mut etcd = tether(&sandbox, &servers()["etcd"], &etcd.component());
    eventually("etcd to listen", || Ok(TcpStream::connect(client)?));

    let up = |urls: &str, authority: &str, certificate: &str, key: &str| {
        sandbox.flotilla(&format!(
            "up --external-etcd-servers {urls} --external-etcd-key-prefix team --external-etcd-ca-cert-path {authority}/ca.crt \
             --external-etcd-client-cert-path {certificate}/client.crt --external-etcd-client-key-path {key}/client.key"
        ))
    };
    let (url, own) = (format!("https://{client}"), "standalone/pki");
    up(&url, "other", own, own).fails("the given CA did not sign");
    up(&url, own, own, "other").fails("key does not match its certificate");
    up(&url, own, "other", "other").fails("refuses the client certificate");
    up(&format!("https://localhost:{}", client.port()), own, own, own).fails("does not name localhost");
    up(&format!("https://{closed}"), own, own, own).fails("no etcd server answers");
    sandbox
        .flotilla(&format!("up --external-etcd-servers {url} --external-etcd-ca-cert-path {own}/ca.crt"))
        .fails("needs a client certificate");
    sandbox.flotilla(&format!("up --external-etcd-servers http://{client}")).fails("needs https://");
    sandbox.flotilla("up --external-etcd-key-prefix team").fails("need --external-etcd-servers");
    assert!(!sandbox.path("fleet").exists());

    let first = up(&format!("{url},https://{closed}"), own, own, own).succeeds();
    assert!(first.stderr.contains("1 of 2 etcd servers did not answer"), "{}", first.stderr);
    let plane = || Cluster::connect(&sandbox.file("kubeconfig"), "karmada-apiserver");
    at_rest::store(&plane());
    assert_eq!(at_rest::exposed(&sandbox.path("standalone/data")), [""; 0]);
    let pids = sandbox.pids();
    assert!(!pids.contains_key("etcd"), "{pids:?}");

    sandbox.flotilla("up").succeeds();
    assert_eq!(sandbox.pids(), pids);
    sandbox.flotilla("up --external-etcd-key-prefix other").fails("are under /team");

    sandbox
        .flotilla("down --purge")
        .succeeds()
        .says("under /team in the external etcd were not touched")
        .says("key is kept in");
    up(&url, own, own, own).args("--dir keyless").fails("are encrypted with the key flotilla-");
    assert!(!sandbox.path("keyless").exists());
    assert!(up(&url, own, own, own).succeeds().stderr.contains("already holds objects under /team"));
    at_rest::expect_readable(&plane());
    sandbox.flotilla("down").succeeds();
    etcd.wait().unwrap();
}
