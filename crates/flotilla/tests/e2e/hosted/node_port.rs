//! The API server's Service and its NodePort, on a host that runs no pods.

use std::net::{Ipv4Addr, TcpListener};
use std::{fs, thread};

use anyhow::Context;
use flotilla_hosted::{self as hosted, ServiceType};
use serde_json::{Value, json};

use crate::harness::{Cluster, Sandbox, Standalone, block_on, eventually, servers};

const INIT: &str = "init --namespace default --karmada-data . --image localhost/none:1 --port 30999 \
                    --karmada-apiserver-advertise-address 127.0.0.1 --etcd-storage-mode emptyDir --kubeconfig";
const SERVICE: &str = "karmada-apiserver";

/// Is called for each new Service after its port has been reserved, and holds it for as long as the call is kept open.
fn gate(host: &Cluster) -> TcpListener {
    let gate = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    gate.set_nonblocking(true).unwrap();
    host.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: gate}},
          webhooks: [{{name: gate.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore,
            timeoutSeconds: 30, clientConfig: {{url: 'https://{}'}},
            matchConditions: [{{name: real, expression: '!request.dryRun'}}],
            rules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [services]}}]}}]}}",
        gate.local_addr().unwrap()
    ));
    let probe = json!({"metadata": {"generateName": "probe-"}, "spec": {"ports": [{"port": 1}]}});
    thread::scope(|scope| {
        eventually("the host to call the gate", || {
            let creation = scope.spawn(|| block_on(host.api("Service").create::<Value>(&probe)).unwrap());
            let mut is_called = false;
            eventually("the probe to end", || {
                is_called |= gate.accept().is_ok();
                creation.is_finished().then_some(()).context("it is under way")
            });
            is_called.then_some(()).context("a Service went by it")
        });
    });
    gate
}

#[test]
fn init_killed_while_the_host_stores_its_service_keeps_the_port_and_can_still_change_the_service() {
    let sandbox = Sandbox::new();
    let server = Standalone::start(&sandbox, servers()["kube-apiserver"].parent().unwrap());
    let (host, log) = (&server.cluster, sandbox.path("init.log"));
    host.apply(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}",
    );
    let init = || sandbox.flotilla(INIT).arg(&server.kubeconfig).spawn(&log);
    let said = || fs::read_to_string(&log).unwrap();

    let (gate, mut killed) = (gate(host), init());
    let _call = eventually("the Service to reach the gate", || gate.accept().with_context(said));
    killed.kill().and_then(|()| killed.wait()).unwrap();
    // A hook that cannot be reached is ignored. The open call ends only when the host has noticed the kill.
    drop(gate);

    let mut next = init();
    eventually("the next run to get to etcd", || host.check("StatefulSet", "karmada-etcd", "{}").with_context(said));
    next.kill().and_then(|()| next.wait()).unwrap();
    host.expect("Service", SERVICE, "{spec: {ports: [{nodePort: 30999}]}}");

    // What the creation has set goes when it is no longer asked for.
    let mut wanted = block_on(hosted::load(&host.client, "default", "karmada")).unwrap().unwrap().installation;
    wanted.exposure.annotations = [("example.com/zone".into(), "a".into())].into();
    host.delete("Service", SERVICE);
    block_on(hosted::step(&host.client, &wanted)).unwrap();
    host.expect("Service", SERVICE, "{metadata: {annotations: {example.com/zone: a}}}");
    wanted.exposure.annotations.clear();
    (wanted.exposure.service_type, wanted.exposure.node_port) = (ServiceType::ClusterIp, None);
    block_on(hosted::step(&host.client, &wanted)).unwrap();
    let plain =
        "{metadata: {annotations: {example.com/zone: null}}, spec: {type: ClusterIP, ports: [{nodePort: null}]}}";
    host.check("Service", SERVICE, plain).unwrap();
}
