//! Pull members. One story on one fleet: `member2` pulls from the start, and `member1` registers as `east`.

mod bounds;

use std::fs;
use std::process::Child;

use anyhow::ensure;
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::agent;
use flotilla_install::components::{Component, Probe, Program};
use flotilla_object::{ObjectExt, yaml};
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use crate::harness::{Cluster, Fleet, Run, Sandbox, block_on, eventually, tether};
use crate::local::WEB;
use crate::membership::credentials::Tokens;

const SECRET: &str = "karmada-kubeconfig";
const RUNS: &str = "{status: {readyReplicas: 2}}";

/// The printed `register` command of a new token, without the program's name.
fn invitation(fleet: &Fleet, flags: &str) -> String {
    let printed = fleet.flotilla(&format!("token create --print-register-command {flags}")).succeeds().stdout;
    printed.strip_prefix("flotilla ").unwrap().into()
}

fn register(fleet: &Fleet, invitation: &str, flags: &str) -> Run {
    fleet.flotilla(invitation).args("--context member1 --image flotilla:test --wait 0").args(flags)
}

fn stored_kubeconfig(member: &Cluster) -> Value {
    let secret = member.within("karmada-system").get("Secret", SECRET).unwrap();
    yaml::documents(&BASE64_STANDARD.decode(secret.str_at(&["data", SECRET])).unwrap()).unwrap().remove(0)
}

fn connect(fleet: &Fleet, file: &str, kubeconfig: &Value) -> Cluster {
    fs::write(fleet.path(file), kubeconfig.to_string()).unwrap();
    Cluster::connect(&fleet.path(file), "karmada-apiserver")
}

/// The members' pods are simulated, so east's agent runs as a process.
fn start_agent(fleet: &Fleet) -> Child {
    let flags = "agent --cluster-name=east --context=member1 --cluster-region=far --cluster-lease-duration=10s \
        --leader-identity=test --metrics-bind-address=0 --health-probe-bind-address=0 --kube-api-qps=5";
    let mut args: Vec<String> = flags.split_whitespace().map(Into::into).collect();
    args.push(format!("--kubeconfig={}", fleet.file("kubeconfig").display()));
    args.push(format!("--karmada-kubeconfig={}", fleet.path("east.yaml").display()));
    let readiness = Probe { port: 0, path: "", tls: None };
    fs::create_dir_all(fleet.path("standalone")).unwrap();
    let component = Component { program: Program::Flotilla, args, ports: Vec::new(), readiness };
    tether(fleet, env!("CARGO_BIN_EXE_flotilla").as_ref(), &component)
}

/// Kubernetes signs nothing for less than ten minutes, so this certificate is made with the authority's own key.
fn short_lived(fleet: &Fleet, user: &str, kubeconfig: &Value) -> Value {
    let read = |file: &str| fs::read_to_string(fleet.file("pki/plane").join(file)).unwrap();
    let issuer = Issuer::from_ca_cert_pem(&read("ca.crt"), KeyPair::from_pem(&read("ca.key")).unwrap()).unwrap();
    let (mut params, key, now) =
        (CertificateParams::default(), KeyPair::generate().unwrap(), OffsetDateTime::now_utc());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, user);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    (params.not_before, params.not_after) = (now - Duration::minutes(10), now + Duration::seconds(25));
    let [certificate, key] =
        [params.signed_by(&key, &issuer).unwrap().pem(), key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));
    let mut kubeconfig = kubeconfig.clone();
    kubeconfig["users"][0]["user"] = json!({"client-certificate-data": certificate, "client-key-data": key});
    kubeconfig
}

#[track_caller]
fn expect_refused(client: &Cluster, code: u16) {
    eventually("a credential to stop working", || {
        let answer = block_on(client.client.get("/apis/cluster.karmada.io/v1alpha1/clusters/east", "*/*"));
        ensure!(answer.as_ref().is_err_and(|error| error.code() == Some(code)), "{answer:?}");
        Ok(())
    });
}

fn refusals_leave_nothing(fleet: &Fleet, invitation: &str) {
    let token = invitation.split_whitespace().nth(3).unwrap();
    let wrong_secret = invitation.replace(token, &format!("{}.{}", &token[..6], "a".repeat(16)));
    let wrong_hash = format!("{}sha256:{}", invitation.split("sha256:").next().unwrap(), "0".repeat(64));
    register(fleet, &wrong_secret, "--cluster-name east").fails("not signed with this token");
    register(fleet, &wrong_hash, "--cluster-name east").fails("which was not given");
    register(fleet, invitation, "--cluster-name east").fails("a member already, as member1");
    fleet.flotilla("unjoin member1").succeeds();
    let taken = register(fleet, invitation, "--cluster-name member2").fails("the name member2 is taken");
    assert!(!taken.stderr.contains(token));
    register(fleet, invitation, "--cluster-name east --dry-run")
        .succeeds()
        .says("Deployment.apps karmada-system/karmada-agent");
    assert_eq!((fleet.plane.get("Cluster", "east"), fleet.member(1).get("ClusterRole", "karmada-agent")), (None, None));
}

#[test]
fn a_cluster_registers_renews_falls_silent_and_leaves() {
    let fleet = Fleet::private("--members 2 --pull-members 1");
    let (plane, east) = (&fleet.plane, &fleet.member(1));
    plane
        .check("Cluster", "member2", "{spec: {syncMode: Pull, impersonatorSecretRef: {name: member2.impersonator}}}")
        .unwrap();
    assert!(fleet.pids().contains_key("member2-agent"));
    let invited = invitation(&fleet, "--description first");
    refusals_leave_nothing(&fleet, &invited);

    register(&fleet, &invited, "--cluster-name east").succeeds().says("Cluster east is registered");
    east.within("karmada-system")
        .check("Deployment", "karmada-agent", "{spec: {template: {spec: {containers: [{image: 'flotilla:test'}]}}}}")
        .unwrap();
    let registered = stored_kubeconfig(east);
    register(&fleet, &invited, "--cluster-name east").succeeds().says("was already registered");
    assert_eq!(stored_kubeconfig(east), registered);
    let id = &invited.split_whitespace().nth(3).unwrap()[..6];
    fleet.flotilla("token list").succeeds().says(id).says("first").says("1/1");
    fleet.flotilla(&format!("token delete {id}")).succeeds();
    fleet.flotilla(&format!("token delete {id}")).fails("there is no token");

    // The agent starts on a certificate that is about to end.
    let user = plane.get("Cluster", "east").unwrap().annotation(agent::USER).unwrap().to_owned();
    let short = short_lived(&fleet, &user, &registered);
    let expiring = connect(&fleet, "short.yaml", &short);
    fs::copy(fleet.path("short.yaml"), fleet.path("east.yaml")).unwrap();
    east.within("karmada-system").patch(
        "Secret",
        SECRET,
        &json!({"stringData": {SECRET: short.to_string()}}).to_string(),
    );
    let mut process = start_agent(&fleet);
    plane.expect(
        "Cluster",
        "east",
        "{spec: {region: far, taints: null, secretRef: null}, status: {nodeSummary: {readyNum: 2}}}",
    );
    plane.within("karmada-cluster").check("Secret", "east.agent", "{data: null}").unwrap();
    plane.apply(WEB);
    plane.expect_ready("web", &[2, 2]);
    let as_east = connect(&fleet, "registered.yaml", &registered);
    bounds::an_agent_reaches_only_its_own(plane, &as_east, &user);

    expect_refused(&expiring, 401);
    assert_ne!(stored_kubeconfig(east)["users"], short["users"]);
    plane.patch("Deployment", "web", "{metadata: {labels: {after: expiry}}}");
    east.expect("Deployment", "web", "{metadata: {labels: {after: expiry}}}");
    let log = fs::read_to_string(fleet.path("standalone/flotilla.log")).unwrap();
    assert!(log.contains("renewed the certificate") && log.contains("--kube-api-qps changes nothing"), "{log}");

    process.wait().unwrap();
    plane.patch("Deployment", "web", "{metadata: {labels: {after: silence}}}");
    let silent = plane.expect("Cluster", "east", "{spec: {taints: [{key: cluster.karmada.io/unreachable}]}}");
    plane.expect_condition("Cluster", "east", "Ready", false, "silent for over 10 s");
    east.check("Deployment", "web", "{metadata: {labels: {after: expiry}}}").unwrap();
    let mut conditions = plane.get("Cluster", "east").unwrap().list_at(&["status", "conditions"]).to_vec();
    assert!(conditions.iter().any(|it| it["type"] == "Ready" && it["status"] == "Unknown"), "{silent}");
    let at = "2024-01-01T00:00:00Z";
    conditions.push(
        json!({"type": "Dns", "status": "False", "reason": "Down", "message": "no answer", "lastTransitionTime": at}),
    );
    block_on(plane.api("Cluster").merge_patch_status::<Value>("east", &json!({"status": {"conditions": conditions}})))
        .unwrap();
    let mut process = start_agent(&fleet);
    plane.expect("Cluster", "east", "{spec: {taints: null}}");
    plane.expect_condition("Cluster", "east", "Dns", false, "no answer");
    east.expect("Deployment", "web", "{metadata: {labels: {after: silence}}}");

    fleet.flotilla("unregister east --cluster-context member2").fails("no credential of east");
    fleet.flotilla("unregister east --cluster-context member1 --dry-run").succeeds().says("still registered");
    fleet.flotilla("unregister east --cluster-context member1").succeeds().says("Deployment.apps default/web");
    plane.expect_absent("Cluster", "east");
    process.wait().unwrap();
    east.check("Deployment", "web", RUNS).unwrap();
    assert_eq!(east.get("ClusterRoleBinding", "karmada-agent"), None);

    // Neither a new registration of the name nor a replaced certificate brings an old one back.
    let bound = invitation(&fleet, "--cluster-name east");
    register(&fleet, &bound, "--namespace second").succeeds();
    expect_refused(&as_east, 403);
    east.within("second").delete("Secret", SECRET);
    let before = plane.get("Cluster", "east").unwrap();
    register(&fleet, &bound, "--namespace second").succeeds();
    let after = plane.get("Cluster", "east").unwrap();
    assert!(after.uid() == before.uid() && after.annotation(agent::USER) != before.annotation(agent::USER));

    let reported = Tokens::of(plane, "member2");
    fleet.flotilla("unjoin member2 --delete-workloads").succeeds().says("Its agent has revoked the tokens");
    fleet.member(2).expect_absent("Deployment", "web");
    reported.expect_revoked();
    fleet.flotilla("unregister member2 --cluster-context member2").succeeds();
    let bindings = fleet.member(2).list("ClusterRoleBinding");
    assert_eq!(bindings.iter().find(|binding| binding.name().starts_with("karmada-")), None);

    a_token_admits_as_many_as_it_was_made_for(&fleet);
}

/// Both members race for one token. It begins with only `member1` registered, as `east`.
fn a_token_admits_as_many_as_it_was_made_for(fleet: &Fleet) {
    fleet.flotilla("unjoin east").succeeds();
    let attempt = |invitation: &str, member: &str| {
        let flags =
            format!("--context {member} --cluster-name {member} --namespace third --image flotilla:test --wait 0");
        fleet.flotilla(invitation).args(&flags)
    };
    let single = invitation(fleet, "");
    let outcomes = std::thread::scope(|scope| {
        let runs = ["member1", "member2"].map(|member| attempt(&single, member));
        runs.map(|run| scope.spawn(|| run.outcome())).map(|running| running.join().unwrap())
    });
    let (winner, loser) = match &outcomes {
        [(true, _), (false, _)] => ("member1", "member2"),
        [(false, _), (true, _)] => ("member2", "member1"),
        _ => panic!("{outcomes:?}"),
    };
    fleet.flotilla(&format!("unjoin {winner}")).succeeds();
    fleet.kill("flotilla");
    fleet.flotilla("up").succeeds();
    attempt(&single, loser).fails("the token is used up");
    assert_eq!(fleet.plane.get("Cluster", loser), None);
    attempt(&single, winner).succeeds();

    fleet.flotilla(&format!("unjoin {winner}")).succeeds();
    let double = invitation(fleet, "--max-clusters 2");
    [winner, loser].into_iter().for_each(|member| drop(attempt(&double, member).succeeds()));
    fleet.flotilla("token list").succeeds().says("2/2");
}

#[test]
fn bad_flags_are_refused_before_any_server_is_asked() {
    let sandbox = Sandbox::new();
    let hash = format!("--discovery-token-ca-cert-hash sha256:{}", "0".repeat(64));
    let register = |flags: &str| sandbox.flotilla(&format!("register 127.0.0.1:1 {flags}"));
    assert!(!register("--token hunter2").fails("invalid --token").stderr.contains("hunter2"));
    register("--token abcdef.0123456789abcdef").fails("pass --discovery-token-ca-cert-hash");
    register(&format!("--token abcdef.0123456789abcdef {hash}")).fails("pass --image");
    for (flag, reason) in [
        ("--controllers=*,-execution", "only certRotation can be switched"),
        ("--report-secrets=None,KubeCredentials", "None beside"),
        ("--cluster-namespace=other", "karmada-cluster"),
        ("--cluster-lease-duration=1s", "from 10s"),
        ("--metrics-bind-address=8080", "no address to bind"),
        ("--cluster-api-endpoint=east:6443", "must be a URL"),
    ] {
        sandbox.flotilla("agent --cluster-name east --karmada-kubeconfig missing").arg(flag).fails(reason);
    }
    sandbox.flotilla("up --members 1 --pull-members 2").fails("raise --members");
}
