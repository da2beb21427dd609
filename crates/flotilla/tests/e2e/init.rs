//! `init`, `addons` and `deinit`. All but the first tests need a host whose pods really run.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::ensure;
use flotilla_install::pki::sets;
use flotilla_object::{ObjectExt, yaml};

use crate::harness::{Cluster, Host, Sandbox, consistently, eventually, issue};

const KUBECONFIG: &str = "karmada-apiserver.config";

#[test]
fn a_dry_run_needs_no_host_and_prints_no_credential() {
    let sandbox = Sandbox::new();
    let (_, bundle) = issue(&sandbox.path("pki"), &sets::etcd("team", &[]));
    let printed = sandbox.flotilla(
        "init --dry-run --kubeconfig missing --image f:1 --ca-cert-file pki/ca.crt --ca-key-file pki/ca.key --skip-etcd-check \
         --external-etcd-servers https://etcd.example:2379 --external-etcd-ca-cert-path pki/ca.crt \
         --external-etcd-client-cert-path pki/client.crt --external-etcd-client-key-path pki/client.key",
    );
    let printed = printed.succeeds().stdout;
    let objects = yaml::objects(printed.as_bytes()).unwrap();
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object.kind() == kind);
    assert_eq!((of_kind("Deployment").count(), of_kind("StatefulSet").count()), (4, 0));
    assert!(of_kind("Secret").count() > 0);
    assert!(of_kind("Secret").flat_map(|secret| secret.strings_at(&["data"])).all(|(_, value)| value.is_empty()));
    assert!(bundle.values().all(|pem| !printed.contains(pem.lines().nth(1).unwrap())));
}

#[test]
fn problems_are_reported_together_even_without_a_host() {
    let sandbox = Sandbox::new();
    let refused = sandbox.flotilla("init --kubeconfig missing -d data --kube-image-tag v1.27.0 --etcd-replicas 2 -p x");
    let refused = refused.fails("Nothing was changed").stderr;
    for reason in ["cannot read the kubeconfig", "--image", "v1.27.0 is too old", "1 or 3", "--port"] {
        assert!(refused.contains(reason), "{reason}: {refused}");
    }
    assert!(!sandbox.path("data").exists());
    sandbox.flotilla("addons enable serach --kubeconfig missing").fails("there is no addon \"serach\"");
    sandbox.flotilla("deinit --purge-namespace --kubeconfig missing").fails("add --purge");
}

/// The resourceVersion of everything that `init` writes but for workloads, whose generation counts instead.
fn versions(host: &Cluster) -> BTreeMap<String, String> {
    let objects =
        ["Secret", "ConfigMap", "Service", "Deployment", "StatefulSet"].into_iter().flat_map(|kind| host.list(kind));
    let version = |object: &serde_json::Value| match object.generation() {
        0 => object.resource_version().to_owned(),
        generation => generation.to_string(),
    };
    objects.map(|object| (format!("{} {}", object.kind(), object.name()), version(&object))).collect()
}

#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn failure_3_a_webhook_newer_than_its_server_and_init_ends_in_a_working_plane() {
    let host = Host::shared();
    host.provide_kubernetes("1.29.4", "registry.k8s.io", "v1.29.4");
    let port = host.free_node_port();
    let init = format!("init -n $NS -d . -p {port} --kube-image-tag v1.29.4 --image {}", host.image());
    host.add_volume("disks");
    let on_claim = "--etcd-storage-mode PVC --storage-classes-name disks";
    host.flotilla(&init).args(on_claim).succeeds().says("The control plane is ready");
    assert_eq!(fs::metadata(host.path(KUBECONFIG)).unwrap().permissions().mode() & 0o777, 0o600);
    let plane = host.join_and_propagate(&host.path(KUBECONFIG));
    crate::proxy::pods::streams_pass_over_both_protocols(&host, KUBECONFIG, &plane.namespace);
    host.expect_no_restarts();

    let before = versions(&host.cluster);
    host.flotilla("init -n $NS -d .").succeeds();
    assert_eq!(versions(&host.cluster), before);
    host.flotilla("init -n $NS -d . --etcd-storage-mode emptyDir").fails("Nothing was changed");

    // What a user without rights, and with a port and a class that won't do, hears at once.
    host.cluster.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: guest}}");
    host.cluster.apply(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: guest},
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view},
          subjects: [{kind: ServiceAccount, name: guest, namespace: $NS}]}",
    );
    let mut guest = yaml::documents(&fs::read(host.path("host.kubeconfig")).unwrap()).unwrap().remove(0);
    guest["users"][0]["user"] =
        serde_json::json!({"token": host.run("kubectl -n $NS create token guest").succeeds().stdout.trim()});
    fs::write(host.path("guest.kubeconfig"), guest.to_string()).unwrap();
    host.flotilla("init -n $NS -d . --kubeconfig guest.kubeconfig").fails("resources: [deployments], verbs: [");
    let other = host.another_namespace().namespace;
    let clash =
        format!("init -n {other} -d . -p {port} --image a:1 --etcd-storage-mode PVC --storage-classes-name fast");
    let refused = host.flotilla(&clash).fails(&format!("the NodePort {port} is taken"));
    assert!(refused.stderr.contains("no storage class fast") && host.cluster.get("Namespace", &other).is_none());

    // The hook of a later release, first in the server's own configuration, then in somebody else's.
    let own = plane.get("MutatingWebhookConfiguration", "mutating-config").unwrap();
    let mut hook = own["webhooks"][0].clone();
    hook["name"] = "later.karmada.io".into();
    hook["rules"] = serde_json::json!([{"apiGroups": ["work.karmada.io"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["resourcebindings"]}]);
    hook["clientConfig"]["url"] = format!("{}-later", hook.str_at(&["clientConfig", "url"])).into();
    hook.as_object_mut().unwrap().retain(|field, _| !matches!(field.as_str(), "objectSelector" | "namespaceSelector"));
    let mut later = own.clone();
    later["webhooks"].as_array_mut().unwrap().push(hook.clone());
    later.remove_at(&["metadata", "managedFields"]);
    plane.apply(&later.to_string());
    eventually("the server to withdraw the hook", || {
        let now = plane.check("MutatingWebhookConfiguration", "mutating-config", "{}")?;
        ensure!(now["webhooks"] == own["webhooks"], "{}", now["webhooks"]);
        Ok(())
    });
    plane.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: foreign}}, webhooks: [{hook}]}}"
    ));
    host.flotilla("init -n $NS -d .").fails("failed calling webhook \"later.karmada.io\"");
    plane.apply(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy, metadata: {name: late},
 spec: {resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: late}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: late}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
 template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}",
    );
    let why = format!("why deployment/late -n {} --kubeconfig {KUBECONFIG}", plane.namespace);
    eventually("why to show the refusal", || {
        let said = host.flotilla(&why).succeeds().stdout;
        ensure!(said.contains("later.karmada.io"), "{said}");
        Ok(())
    });
    host.flotilla(&format!("doctor --kubeconfig {KUBECONFIG}")).fails("fault").says("later.karmada.io");
    plane.delete("MutatingWebhookConfiguration", "foreign");

    host.flotilla("deinit -n $NS").fails("pass --force");
    host.flotilla("deinit -n $NS --force").succeeds();
    assert_eq!(host.cluster.list("Deployment").len() + host.cluster.list("StatefulSet").len(), 0);
    host.flotilla("init -n $NS -d .").succeeds();
    plane.expect("Deployment", "web", "{status: {readyReplicas: 1}}");

    host.flotilla(&format!("unjoin host --kubeconfig {KUBECONFIG} --cluster-kubeconfig host.kubeconfig")).succeeds();
    pulls(&host, &plane);
    host.flotilla("deinit -n $NS -d . --force --purge --purge-namespace").succeeds();
    assert!(!host.path(KUBECONFIG).exists());
}

/// The host becomes a pull member of the control plane that it runs, by `register` and then by the chart.
fn pulls(host: &Host, plane: &Cluster) {
    let invitation = host.flotilla(&format!("token create --print-register-command --kubeconfig {KUBECONFIG}"));
    let invitation = invitation.succeeds().stdout.replacen("flotilla ", "", 1);
    let (namespace, image) = (host.another_namespace().namespace, host.image());
    let flags = format!("--kubeconfig host.kubeconfig --cluster-name host -n {namespace} --image {image}");
    host.flotilla(&invitation).args(&flags).succeeds();
    plane.expect_condition("Cluster", "host", "Ready", true, "");
    host.cluster.within(&namespace).expect("Deployment", "karmada-agent", "{status: {readyReplicas: 1}}");
    host.flotilla(&format!("unregister host --cluster-kubeconfig host.kubeconfig -n {namespace}")).succeeds();
    plane.expect_absent("Cluster", "host");

    // An administrator's credential, as Karmada's chart takes, lets the agent create its Cluster.
    host.run(&format!("kubectl -n $NS create secret generic plane --from-file=karmada-kubeconfig={KUBECONFIG}"))
        .succeeds();
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/flotilla");
    let values =
        format!("image={image},installMode=agent,agent.clusterName=charted,agent.kubeconfig.existingSecret=plane");
    host.run(&format!("helm install pull {chart} -n $NS --skip-crds --set {values}")).succeeds();
    plane.expect_condition("Cluster", "charted", "Ready", true, "");
    host.run("helm uninstall pull -n $NS").succeeds();
}

/// Starts three etcd members on the node, and gives their URLs.
fn start_etcd(host: &Host, team: &Cluster) -> String {
    let address = Host::ADDRESS;
    let (_, bundle) = issue(&host.path("etcd"), &sets::etcd("team", &[address.into()]));
    team.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    team.apply(&format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: pki}}, stringData: {}}}",
        serde_json::json!(bundle)
    ));
    team.expect("ServiceAccount", "default", "{}");
    let peers = [0, 1, 2].map(|member| format!("m{member}=http://{address}:2480{member}")).join(",");
    let urls = [0, 1, 2].map(|member| format!("https://{address}:2479{member}"));
    for (member, url) in urls.iter().enumerate() {
        let peer = format!("http://{address}:2480{member}");
        let command = format!(
            "etcd --name=m{member} --data-dir=/data --initial-cluster={peers} --listen-peer-urls={peer} \
             --initial-advertise-peer-urls={peer} --listen-client-urls={url} --advertise-client-urls={url} \
             --client-cert-auth --trusted-ca-file=/pki/ca.crt --cert-file=/pki/server.crt --key-file=/pki/server.key"
        );
        team.apply(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: m{member}}}, spec: {{hostNetwork: true, terminationGracePeriodSeconds: 1,
              volumes: [{{name: pki, secret: {{secretName: pki}}}}, {{name: data, emptyDir: {{medium: Memory}}}}],
              containers: [{{name: etcd, image: 'registry.k8s.io/etcd:3.6.6-0', command: {:?},
                resources: {{requests: {{cpu: 100m}}}},
                readinessProbe: {{tcpSocket: {{port: 2479{member}}}, periodSeconds: 1}},
                volumeMounts: [{{name: pki, mountPath: /pki}}, {{name: data, mountPath: /data}}]}}]}}}}",
            command.split_whitespace().collect::<Vec<_>>()
        ));
    }
    ["m0", "m1", "m2"]
        .iter()
        .for_each(|pod| drop(team.expect("Pod", pod, "{status: {containerStatuses: [{ready: true}]}}")));
    urls.join(",")
}

#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn failure_4_an_external_etcd() {
    let host = Host::shared();
    host.provide_kubernetes("1.34.3", "kube.example", "v1.34.3");
    host.provide_flotilla(concat!("private.example/flotilla:", env!("CARGO_PKG_VERSION")));
    let (team, second) = (host.another_namespace(), host.another_namespace());
    let servers = start_etcd(&host, &team);
    issue(&host.path("other"), &sets::etcd("other", &[]));
    let etcdctl =
        format!("etcdctl --endpoints {servers} --cacert etcd/ca.crt --cert etcd/client.crt --key etcd/client.key");
    let keys = || host.run(&format!("{etcdctl} get --keys-only --prefix")).arg("").succeeds().stdout;
    let init = |more: &str| {
        host.flotilla(&format!(
            "init -n $NS -d . -p {} --external-etcd-servers {servers} --external-etcd-key-prefix /one \
             --external-etcd-ca-cert-path etcd/ca.crt --external-etcd-client-cert-path etcd/client.crt \
             --external-etcd-client-key-path etcd/client.key --private-image-registry private.example \
             --kube-image-registry kube.example --kube-image-tag v1.34.3 --cert-external-ip 192.0.2.7 \
             --cert-external-dns plane.example --host-cluster-domain cluster.local --crds crds.tar.gz {more}",
            host.free_node_port()
        ))
    };

    let refused = init(
        "--external-etcd-ca-cert-path other/ca.crt --external-etcd-client-key-path other/client.key --etcd-replicas 3",
    );
    let refused = refused.fails("Nothing was changed").stderr;
    for reason in ["the given CA did not sign", "key does not match its certificate", "--etcd-replicas cannot be used"]
    {
        assert!(refused.contains(reason), "{reason}: {refused}");
    }
    assert!(host.cluster.get("Namespace", &host.cluster.namespace).is_none());

    let installed = init("").succeeds();
    assert!(installed.stderr.contains("--crds is superseded: the CRDs are built in"), "{}", installed.stderr);
    assert!(host.cluster.list("StatefulSet").is_empty());
    for name in ["192.0.2.7", "plane.example"] {
        host.run(&format!("kubectl --kubeconfig {KUBECONFIG} --tls-server-name {name} get clusters")).succeeds();
    }
    let enable = "addons enable all -n $NS --karmada-search-image a --karmada-descheduler-image a --karmada-metrics-adapter-image a \
                  --karmada-scheduler-estimator-image a --member-kubeconfig host.kubeconfig --member-context host";
    host.flotilla(enable).succeeds().says("karmada-search enabled serves");
    host.flotilla("addons list -n $NS")
        .succeeds()
        .says("karmada-descheduler enabled")
        .says("estimator enabled always on");
    let serving = host.cluster.get("Deployment", "karmada-flotilla").unwrap()["spec"].to_string();
    assert!(
        ["search", "descheduler", "metrics-adapter"].iter().all(|addon| serving.contains(&format!("karmada-{addon}")))
    );
    let plane = host.connect(&host.path(KUBECONFIG));
    plane.apply(
        "{apiVersion: search.karmada.io/v1alpha1, kind: ResourceRegistry, metadata: {name: all},
          spec: {targetCluster: {}, resourceSelectors: [{apiVersion: v1, kind: Pod}]}}",
    );

    // One member is lost: writes go on, and a second control plane installs beside the first.
    team.delete("Pod", "m0");
    let (mut count, mut cut_off) = (0, false);
    consistently("writes", 4, || {
        count += 1;
        let written = plane.try_apply(&format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: one}}, data: {{count: '{count}'}}}}"
        ));
        // Only the write that is on its way to that member may fail.
        if written.is_err() && !std::mem::replace(&mut cut_off, true) { Ok(()) } else { written }
    });
    team.expect_absent("Pod", "m0");
    let beside = init(&format!("-n {} -d two --external-etcd-key-prefix /two", second.namespace)).succeeds();
    assert!(beside.stderr.contains("1 of 3 etcd servers did not answer"), "{}", beside.stderr);
    assert!(host.connect(&host.path("two").join(KUBECONFIG)).get("ConfigMap", "one").is_none());
    plane.apply(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy, metadata: {name: one},
          spec: {resourceSelectors: [{apiVersion: v1, kind: ConfigMap, name: one}]}}",
    );
    plane.expect("ResourceBinding", "one-configmap", "{}");
    host.expect_no_restarts();

    host.flotilla("deinit -n $NS -d . --force --purge --purge-namespace").fails("without the encryption key");
    host.flotilla("deinit -n $NS -d . --force --purge").succeeds().says("the encryption key in the Secret karmada-pki");
    let vault = host.cluster.get("Secret", "karmada-pki").unwrap();
    assert_eq!(Vec::from_iter(vault.strings_at(&["data"]).map(|(file, _)| file)), ["plane.encryption.key"]);
    init("--dry-run").succeeds();
    init("--external-etcd-key-prefix /two").fails("are encrypted with the key flotilla-");
    let keys = keys();
    // The API server's note of the last compaction belongs to the whole etcd.
    let stray = keys
        .split_whitespace()
        .find(|key| !key.starts_with("/one/") && !key.starts_with("/two/") && *key != "compact_rev_key");
    assert_eq!(stray, None);
    for key in
        ["/one/configmaps/default/one", "/one/search.karmada.io/resourceregistries/all", "/two/namespaces/default"]
    {
        assert!(keys.lines().any(|line| line == key), "{key}");
    }
}
