//! All that changes Clusters or stops processes, as one story, since a fleet takes long to start.

use std::fs;

use anyhow::ensure;
use flotilla_api::agent::SILENCE;
use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::Client;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::double::Double;
use super::wire::{CLUSTERS, TABLE, ask, get, origins};
use crate::harness::{Fleet, block_on, eventually};
use crate::search;

const PUBLISHED: &str = "cluster.karmada.io/v1alpha1";
const API_SERVICE: &str = "v1alpha1.cluster.karmada.io";

#[test]
fn clusters_and_their_proxy_through_changes_and_outages() {
    let fleet = Fleet::private("--members 2 --bare-members");
    // With no wait: the administrator can use it as soon as `up` returns.
    get(format!("{CLUSTERS}/member1/proxy/api/v1/namespaces")).gives(&fleet.plane.client, 200);
    clusters_behave_as_a_built_in_kind(&fleet);
    only_the_front_proxy_is_believed(&fleet);
    let member = fleet.member(1).client.server().parse().unwrap();
    let double = Double::start(member);
    a_member_is_reached_as_its_cluster_says(&fleet, &double);
    search::is_served_while_in_use_and_names_a_member_that_is_down(&fleet);
    a_member_hears_only_what_it_should(&fleet, &double);
    an_answers_headers_have_a_limit(&fleet);
    a_restart_changes_nothing_and_can_add_metrics(&fleet);
}

fn clusters_behave_as_a_built_in_kind(fleet: &Fleet) {
    let (plane, spare) = (&fleet.plane.client, format!("{CLUSTERS}/spare"));
    let group = get("/apis/cluster.karmada.io").gives(plane, 200);
    assert_eq!(group["preferredVersion"]["groupVersion"], PUBLISHED);
    let mut watch =
        get(format!("{CLUSTERS}?watch=1&resourceVersion=0&fieldSelector=metadata.name%3Dspare")).send(plane);
    let manifest =
        format!("{{apiVersion: {PUBLISHED}, kind: Cluster, metadata: {{name: spare}}, spec: {{syncMode: Push}}}}");
    let made = ask("PATCH", format!("{spare}?fieldManager=a")).body("apply-patch+yaml", &*manifest).gives(plane, 201);
    assert_eq!([made.api_version(), watch.event()["object"].api_version()], [PUBLISHED; 2]);
    assert_eq!(get(CLUSTERS).gives(plane, 200)["items"][0].api_version(), PUBLISHED);
    let table = get(format!("{spare}?includeObject=Object")).header("accept", TABLE).gives(plane, 200);
    assert_eq!(table["rows"][0]["object"].api_version(), PUBLISHED);
    get(format!("{spare}/proxy/version")).expect_refusal(plane, 503, "spec.impersonatorSecretRef is not set");

    ask("PUT", &spare).body("yaml", manifest.replace("Push", "Push, region: eu")).gives(plane, 200);
    let held = fleet.plane.expect(
        "Cluster",
        "spare",
        "{metadata: {finalizers: [karmada.io/cluster-controller]}, spec: {region: eu}}",
    );
    let patch = |patch: Value| ask("PATCH", &spare).body("strategic-merge-patch+json", patch.to_string());
    let patched = patch(json!({"metadata": {"finalizers": ["example.com/a"]}})).gives(plane, 200);
    assert_eq!(patched.list_at(&["metadata", "finalizers"]).len(), 2);
    patch(json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["example.com/a"]}})).gives(plane, 200);
    patch(json!({"metadata": {"resourceVersion": held.resource_version()}, "spec": {"region": "us"}}))
        .gives(plane, 409);
    patch(json!({"spec": {"region": "far away"}})).expect_refusal(plane, 403, "spec.region");
    patch(json!({})).by("nobody").gives(plane, 403);
    eventually("the schema", || {
        let published = get(format!("/openapi/v3/apis/{PUBLISHED}")).send(plane).json();
        ensure!(published["components"]["schemas"].to_string().contains("impersonatorSecretRef"));
        Ok(())
    });

    // The garbage collector follows an owner in this version, and sends its delete options in protobuf.
    let owner = json!({"apiVersion": PUBLISHED, "kind": "Cluster", "name": "spare", "uid": made.uid()});
    fleet
        .plane
        .apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: owned, ownerReferences: [{owner}]}}}}"));
    let options = b"k8s\0\x0a\x13\x0a\x02v1\x12\x0dDeleteOptions\x12\x0c\x22\x0aForeground";
    let deleted = ask("DELETE", &spare).body("vnd.kubernetes.protobuf", options).gives(plane, 200);
    assert!(deleted.list_at(&["metadata", "finalizers"]).contains(&json!("foregroundDeletion")), "{deleted}");
    fleet.plane.expect_absent("Secret", "owned");
    fleet.plane.expect_absent("Cluster", "spare");
}

/// The administrator's own certificate, shown straight to `flotilla serve`, speaks for nobody.
fn only_the_front_proxy_is_believed(fleet: &Fleet) {
    let port = &fleet.plane.get("APIService", API_SERVICE).unwrap()["spec"]["service"]["port"];
    let mut config = yaml::documents(&fs::read(fleet.file("kubeconfig")).unwrap()).unwrap().remove(0);
    for cluster in config["clusters"].as_array_mut().unwrap() {
        cluster["cluster"]["server"] = format!("https://127.0.0.1:{port}").into();
    }
    fs::write(fleet.path("direct"), config.to_string()).unwrap();
    let direct = block_on(Client::connect(Some(&fleet.path("direct")), Some("karmada-apiserver"))).unwrap();
    for path in [CLUSTERS.into(), format!("{CLUSTERS}/member1/proxy/api/v1/secrets")] {
        let claim = get(path).header("x-remote-user", "system:admin").header("x-remote-group", "system:masters");
        claim.expect_refusal(&direct, 401, "only through");
    }
}

fn a_member_is_reached_as_its_cluster_says(fleet: &Fleet, double: &Double) {
    let (plane, secrets) = (&fleet.plane, fleet.plane.within("karmada-cluster"));
    let answers = |code, text: &str| {
        eventually(text, || {
            let reply = get(format!("{CLUSTERS}/member1/proxy/version")).send(&plane.client);
            let (found, body) = (reply.code, reply.json());
            ensure!(found == code && body.to_string().contains(text), "{body}");
            Ok(())
        })
    };
    let wrong = secrets.get("Secret", "member2").unwrap()["data"]["caBundle"].take();
    secrets.patch("Secret", "member1-impersonator", &format!("{{data: {{caBundle: {wrong}}}}}"));
    plane.patch("Cluster", "member1", "{spec: {region: eu}}");
    answers(503, "certificate");
    let detour = format!("proxyURL: 'http://{}', proxyHeader: {{x-toll: paid}}", double.address);
    plane.patch("Cluster", "member1", &format!("{{spec: {{insecureSkipTLSVerification: true, {detour}}}}}"));
    answers(200, "gitVersion");
    assert!(double.heard("connect ").unwrap().contains("x-toll: paid"));
    secrets.patch("Secret", "member1-impersonator", "{data: {caBundle: null}}");

    plane.patch("Cluster", "member1", "{spec: {proxyURL: null, impersonatorSecretRef: {name: member2-impersonator}}}");
    answers(503, "refuses the control plane's token");
    plane.patch("Cluster", "member1", "{spec: {impersonatorSecretRef: {name: member1-impersonator}}}");
    answers(200, "gitVersion");
}

fn a_member_hears_only_what_it_should(fleet: &Fleet, double: &Double) {
    let plane = &fleet.plane.client;
    fleet.plane.apply("{apiVersion: v1, kind: Secret, metadata: {name: double}, stringData: {token: members-own}}");
    for name in ["double", "twin"] {
        // They have no agent, and are not to be given up for that while the story lasts.
        fleet.plane.apply(&format!(
            "{{apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {{renewTime: '2025-01-01T00:00:00.000000Z'}},
              metadata: {{name: {name}, namespace: karmada-cluster, annotations: {{{SILENCE}: '600'}}}}}}"
        ));
        fleet.plane.apply(&format!(
            "{{apiVersion: {PUBLISHED}, kind: Cluster, metadata: {{name: {name}}}, spec: {{syncMode: Pull, apiEndpoint: 'http://{}',
              secretRef: &own {{namespace: default, name: double}}, impersonatorSecretRef: *own}}}}",
            double.address
        ));
    }
    eventually("the new Cluster", || Ok(block_on(plane.get(&format!("{CLUSTERS}/double/proxy/version"), "*/*"))?));
    for (method, protocol) in [("POST", "SPDY/3.1"), ("GET", "websocket")] {
        let mut asked = ask(method, format!("{CLUSTERS}/double/proxy/a%20b/exec?c=d%26e")).by("ann");
        for (name, value) in [
            ("connection", "Upgrade"),
            ("upgrade", protocol),
            ("impersonate-group", "system:masters"),
            ("impersonate-group", "forged"),
            ("impersonate-extra-scope", "forged"),
            ("authorization", "Bearer forged"),
            ("x-remote-user", "forged"),
            ("x-remote-other", "forged"),
        ] {
            asked = asked.header(name, value);
        }
        block_on(async {
            let switched = plane.relay(asked.request()).await.unwrap();
            assert_eq!(switched.status(), 101);
            let (mut stream, mut echo) = (TokioIo::new(hyper::upgrade::on(switched).await.unwrap()), [0; 4]);
            stream.write_all(b"ping").await.unwrap();
            stream.read_exact(&mut echo).await.unwrap();
            assert_eq!(&echo, b"ping");
        });
        let head = double.heard(&protocol.to_lowercase()).unwrap();
        let wanted =
            ["/a%20b/exec?c=d%26e ", "authorization: bearer members-own", "user: ann", "group: system:masters"];
        assert!(wanted.iter().all(|line| head.contains(line)) && !head.contains("forged"), "{head}");
    }
}

fn an_answers_headers_have_a_limit(fleet: &Fleet) {
    let padded = |kib: usize| {
        get(format!("{CLUSTERS}/double/proxy/version")).header("x-padding-bytes", &(kib << 10).to_string())
    };
    padded(31).gives(&fleet.plane.client, 200);
    padded(100).expect_refusal(&fleet.plane.client, 503, "too large");
}

fn a_restart_changes_nothing_and_can_add_metrics(fleet: &Fleet) {
    let (plane, works) = (&fleet.plane, fleet.plane.within("karmada-es-member1"));
    let specs = || Vec::from_iter(works.list("Work").iter().map(|work| (work.uid().to_owned(), work.generation())));
    let before = specs();
    get("/apis/metrics.k8s.io/v1beta1").gives(&plane.client, 404);
    fleet.kill("flotilla");
    get(CLUSTERS).gives(&plane.client, 503);
    get("/apis/cluster.karmada.io/direct/clusters/member1").gives(&plane.client, 200);
    // Without its APIService, the kind is served from the plain CRD.
    plane.delete("APIService", API_SERVICE);
    eventually("the plain CRD", || Ok(block_on(plane.client.get(&format!("{CLUSTERS}/member1"), "*/*"))?));

    fleet.flotilla("up --all-features").succeeds();
    get(format!("{CLUSTERS}/member1/proxy/version")).gives(&plane.client, 200);
    let load = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/default/pods/*/load";
    eventually("the custom metrics of both", || {
        let summed: Value = block_on(plane.client.get_json(load))?;
        ensure!(summed["items"] == json!([{"describedObject": {"name": "web"}, "value": "3"}]), "{summed}");
        Ok(())
    });
    assert_eq!(
        origins(&get("/apis/search.karmada.io/v1alpha1/search/cache/api/v1/pods").gives(&plane.client, 200)),
        [""; 0]
    );
    assert_eq!(specs(), before);
}
