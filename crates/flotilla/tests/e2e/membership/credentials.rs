//! The credentials of two control planes that share a member under one name.

use anyhow::ensure;
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::accounts::{Accounts, Mark};
use flotilla_object::ObjectExt;
use flotilla_runtime::{Client, Endpoint};
use serde_json::{Value, json};

use crate::harness::{Cluster, Fleet, Sandbox, block_on, consistently, eventually};
use crate::proxy::wire::{CLUSTERS, ask, get};

const NAMESPACE: &str = "karmada-cluster";

/// Clients with the two tokens that a control plane holds for a cluster, the controllers' first.
pub struct Tokens([Client; 2]);

impl Tokens {
    pub fn of(plane: &Cluster, cluster: &str) -> Self {
        let spec = plane.get("Cluster", cluster).unwrap()["spec"].take();
        let entry = |field: &str, key: &str| {
            let secret = plane.within(NAMESPACE).get("Secret", spec.str_at(&[field, "name"])).unwrap();
            String::from_utf8(BASE64_STANDARD.decode(secret.str_at(&["data", key])).unwrap()).unwrap()
        };
        let this = Self(["secretRef", "impersonatorSecretRef"].map(|field| {
            let (url, ca_bundle) = (spec.str_at(&["apiEndpoint"]).into(), entry("secretRef", "caBundle"));
            let endpoint = Endpoint { url, ca_bundle, token: entry(field, "token"), ..Endpoint::default() };
            block_on(async { endpoint.connect() }).unwrap()
        }));
        eventually("the tokens to work", || this.work());
        this
    }

    pub fn work(&self) -> anyhow::Result<()> {
        block_on(self.0[0].get("/api/v1/secrets?limit=1", "*/*"))?;
        Ok(block_on(self.0[1].get("/api", "*/*")).map(drop)?)
    }

    /// An API server remembers a good token for 10 s.
    #[track_caller]
    pub fn expect_revoked(&self) {
        eventually("the tokens to be refused", || {
            let codes =
                self.0.each_ref().map(|client| block_on(client.get("/api", "*/*")).err().and_then(|it| it.code()));
            ensure!(codes == [Some(401); 2], "{codes:?}");
            Ok(())
        });
    }
}

fn plane_id(plane: &Cluster) -> String {
    plane.get("Namespace", "kube-system").unwrap().uid().into()
}

/// The names that a join of `cluster` to `plane` gives its accounts.
pub fn accounts(plane: &Cluster, cluster: &str) -> Accounts {
    Accounts::own(&plane_id(plane), cluster)
}

#[track_caller]
fn expect_proxy(fleet: &Fleet) {
    eventually("the proxy", || {
        let reply = get(format!("{CLUSTERS}/member1/proxy/api/v1/namespaces")).send(&fleet.plane.client);
        ensure!(reply.code == 200, "{}", reply.json());
        Ok(())
    });
}

/// Turns the joins of these control planes into what release 060a951 made: one pair of accounts, with each one's mark.
fn share_accounts(member: &Cluster, fleets: &[&Fleet]) {
    let marks = Value::from_iter(fleets.iter().map(|it| (Mark::new(&plane_id(&it.plane), "member1").key, "member1")));
    let (role, rbac) = ("karmada-controller-manager:karmada-member1", "rbac.authorization.k8s.io");
    let meta = |name: &str| json!({"name": name, "labels": {"karmada.io/system": "true"}, "annotations": marks});
    member.apply(&format!(
        "{{apiVersion: {rbac}/v1, kind: ClusterRole, metadata: {0}, rules: [
           {{apiGroups: ['*'], resources: ['*'], verbs: ['*']}}, {{nonResourceURLs: ['*'], verbs: [get]}}]}}
---
{{apiVersion: {rbac}/v1, kind: ClusterRoleBinding, metadata: {0},
  roleRef: {{apiGroup: {rbac}, kind: ClusterRole, name: '{role}'}},
  subjects: [{{kind: ServiceAccount, namespace: $NS, name: karmada-member1}}]}}",
        meta(role)
    ));
    for (account, secret) in [("karmada-member1", "member1"), ("karmada-impersonator", "member1-impersonator")] {
        let mut token = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta(account)});
        member.apply(&token.to_string());
        token.set_annotation("kubernetes.io/service-account.name", account);
        (token["kind"], token["type"]) = ("Secret".into(), "kubernetes.io/service-account-token".into());
        member.apply(&token.to_string());
        let token = eventually("a token", || {
            let token = member.check("Secret", account, "{}")?["data"]["token"].take();
            ensure!(token.is_string());
            Ok(token)
        });
        for fleet in fleets {
            fleet.plane.within(NAMESPACE).patch("Secret", secret, &json!({"data": {"token": token}}).to_string());
        }
    }
    for fleet in fleets {
        fleet.plane.patch("Cluster", "member1", "{metadata: {annotations: {flotilla.io/account-suffix: null}}}");
        let own = accounts(&fleet.plane, "member1");
        member.delete("ServiceAccount", &own.controller);
        member.delete("ServiceAccount", &own.impersonator);
        ["ClusterRole", "ClusterRoleBinding"].into_iter().for_each(|kind| member.delete(kind, &own.role()));
        member.expect("ClusterRoleBinding", &own.impersonator, "{subjects: [{name: karmada-impersonator}]}");
    }
}

/// The Work in which release 060a951 sent the impersonator's role, under a name that every control plane used.
const EARLIER_WORK: &str = "
apiVersion: work.karmada.io/v1alpha1
kind: Work
metadata: {name: karmada-impersonator-7cbb6bd5c9, finalizers: [karmada.io/execution-controller]}
spec:
  workload:
    manifests:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: karmada-impersonator, labels: {karmada.io/system: 'true'}}";

/// The accounts, token Secrets, roles and bindings on the member whose names hold `part`.
fn traces(member: &Cluster, part: &str) -> Vec<String> {
    let all =
        ["ServiceAccount", "Secret", "ClusterRole", "ClusterRoleBinding"].into_iter().flat_map(|it| member.list(it));
    all.filter(|it| it.name().contains(part)).map(|it| format!("{} {}", it.kind(), it.name())).collect()
}

#[test]
fn each_control_plane_has_its_own_credential_and_revokes_no_other() {
    let first = Fleet::private("--members 1 --bare-members");
    // It takes no turn of its own, since two tests that each wait for a second one would wait for ever.
    let sandbox = Sandbox::new();
    sandbox.flotilla("up").succeeds();
    let (second, member) = (Fleet::running_in(sandbox), first.member(1).within(NAMESPACE));
    let join = |fleet: &Fleet| {
        let flags = "join member1 --cluster-context member1 --cluster-kubeconfig";
        fleet.flotilla(flags).arg(first.file("kubeconfig")).succeeds()
    };
    assert!(!join(&first).stderr.contains("another control plane"));
    let notes = join(&second).stderr;
    assert!(notes.contains("belongs to another control plane") && notes.contains(&plane_id(&first.plane)), "{notes}");
    let [kept, unjoined] = [&first, &second].map(|fleet| Tokens::of(&fleet.plane, "member1"));
    [&first, &second].into_iter().for_each(expect_proxy);
    crate::guarantees::planes::another_planes_copy_is_a_conflict_and_is_never_deleted(&first, &second);

    second.flotilla("unjoin member1").succeeds().says("Its credential is revoked");
    // At once, while the member may still be collecting the accounts of that name.
    join(&second);
    let deleted = Tokens::of(&second.plane, "member1");
    expect_proxy(&second);
    // This takes the Cluster's Secrets before the Cluster.
    ask("DELETE", format!("{CLUSTERS}/member1?propagationPolicy=Foreground")).gives(&second.plane.client, 200);
    second.plane.expect_absent("Cluster", "member1");
    [unjoined, deleted].iter().for_each(Tokens::expect_revoked);
    assert_eq!(traces(&member, &accounts(&second.plane, "member1").suffix.unwrap()), [""; 0]);

    // A credential that was put there by hand, here the other control plane's.
    let mut spec = first.plane.get("Cluster", "member1").unwrap()["spec"].take();
    spec["secretRef"]["name"] = "given".into();
    spec.remove_at(&["impersonatorSecretRef"]);
    let data = first.plane.within(NAMESPACE).get("Secret", "member1").unwrap()["data"].take();
    second.plane.apply(&format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: given, namespace: {NAMESPACE}}}, data: {data}}}
---
{{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {{name: member1}}, spec: {spec}}}"
    ));
    second.plane.expect_condition("Cluster", "member1", "Ready", true, "");
    second.flotilla("unjoin member1").succeeds().says("`flotilla join` did not create it");
    kept.work().unwrap();
    expect_proxy(&first);

    let (works, earlier) = (first.plane.within("karmada-es-member1"), "karmada-impersonator-7cbb6bd5c9");
    works.apply(EARLIER_WORK);
    member.expect("ClusterRole", "karmada-impersonator", "{}");
    works.patch("Work", earlier, "{metadata: {labels: {karmada.io/system: 'true'}}}");
    member.expect_absent("ClusterRole", "karmada-impersonator");
    join(&second);
    share_accounts(&member, &[&first, &second]);
    let shared = Tokens::of(&first.plane, "member1");
    [&first, &second].into_iter().for_each(expect_proxy);
    second.flotilla("unjoin member1").succeeds().says("stays valid, since another control plane uses it too");
    consistently("the other control plane's tokens", 1, || shared.work());
    join(&first).says("is now up to date");
    expect_proxy(&first);
    let own = Tokens::of(&first.plane, "member1");
    shared.expect_revoked();
    own.work().unwrap();

    share_accounts(&member, &[&first]);
    let last = Tokens::of(&first.plane, "member1");
    first.flotilla("unjoin member1 --delete-workloads --wait 0 --force").succeeds().says("Its credential is revoked");
    last.expect_revoked();
    assert_eq!(traces(&member, "karmada-"), [""; 0]);
}
