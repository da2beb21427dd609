use flotilla_api::crds;
use flotilla_api::keys::{annotation, label};
use flotilla_install::pki::Expiry;
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::ApiError;
use serde_json::{Value, json};

use super::Severity::{Fault, Warning};
use super::facts::Credential;
use super::*;

const DAY: i64 = 24 * 3600;

fn at(seconds: i64) -> Time {
    Time::from_unix(2_000_000_000 + seconds)
}

fn refused(code: u16, message: &str) -> ApiError {
    ApiError::Refused { code, reason: String::new(), message: message.into() }
}

fn configuration(name: &str, url: &str, resources: &[&str]) -> Value {
    let rule = json!({"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources});
    let hook = json!({"name": "hook.karmada.io", "clientConfig": {"url": url}, "rules": [rule]});
    json!({"kind": "MutatingWebhookConfiguration", "metadata": {"name": name}, "webhooks": [hook]})
}

fn lease(name: &str) -> (Value, bool) {
    (json!({"metadata": {"name": name}, "spec": {"holderIdentity": "one"}}), true)
}

fn karmada() -> Facts {
    let mut crds = crds::all();
    crds.retain(|crd| !crd.name().starts_with("clusters.") && !crd.name().starts_with("resourceregistries."));
    let aggregated = json!({
        "metadata": {"name": "v1alpha1.cluster.karmada.io"},
        "spec": {"group": "cluster.karmada.io", "service": {"namespace": "a", "name": "b"}},
        "status": {"conditions": [{"type": "Available", "status": "True"}]},
    });
    let member = json!({"metadata": {"name": "east"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let mut facts = Facts {
        now: at(0),
        namespaces: Some(["karmada-system", "karmada-cluster"].map(|name| json!({"metadata": {"name": name}})).into()),
        crds: Some(crds.into_iter().map(established).collect()),
        api_services: Some(vec![aggregated]),
        webhooks: Some(vec![configuration("own", "https://own/mutate", &["propagationpolicies", "resourcebindings"])]),
        leases: Some(system::LEADERS.map(lease).into()),
        clusters: Some(vec![member]),
        ..Facts::default()
    };
    let admitted = json!({"metadata": {"labels": {label::POLICY_ID: "1"}}});
    facts.trials = hooks::trials(&facts).into_iter().map(|trial| (trial, Ok(admitted.clone()))).collect();
    facts
}

fn flotilla() -> Facts {
    let mut facts = Facts { crds: Some(crds::all().into_iter().map(established).collect()), ..karmada() };
    for object in facts.crds.iter_mut().chain(&mut facts.webhooks).chain(&mut facts.api_services).flatten() {
        object.set_annotation(annotation::VERSION, env!("CARGO_PKG_VERSION"));
    }
    facts.leases.as_mut().unwrap().truncate(1);
    facts
}

fn established(mut crd: Value) -> Value {
    crd["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
    crd
}

fn first(list: &mut Option<Vec<Value>>) -> &mut Value {
    &mut list.as_mut().unwrap()[0]
}

fn drop_priority(facts: &mut Facts) {
    let schema = &mut first(&mut facts.crds)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema.remove_at(&["properties", "spec", "properties", "priority"]).unwrap();
}

fn fail_bindings(facts: &mut Facts, cause: &str) {
    facts.webhooks.as_mut().unwrap().push(configuration("theirs", "https://theirs/new", &["resourcebindings"]));
    facts.trials[1].1 =
        Err(refused(500, &format!("failed calling webhook \"hook.karmada.io\": failed to call webhook: {cause}")));
}

fn certificate(facts: &mut Facts, issued: i64, expires: i64) {
    let (name, subject) = (certificates::SERVER.into(), String::new());
    facts.certificates.push(Expiry {
        name,
        subject,
        authority: false,
        issued: at(issued),
        expires: at(expires),
        renews: None,
    });
}

fn unready(facts: &mut Facts, reason: &str, message: &str) {
    first(&mut facts.clusters)["status"]["conditions"][0] =
        json!({"type": "Ready", "status": "False", "reason": reason, "message": message});
}

fn delete_works(facts: &mut Facts, ago: i64) {
    facts.terminating.extend((0..7).map(|number| {
        let finalizers = ["karmada.io/execution-controller"];
        json!({"kind": "Work", "metadata": {"namespace": "karmada-es-east", "name": format!("w{number}"), "deletionTimestamp": at(-ago), "finalizers": finalizers}})
    }));
}

type Case = (fn(&mut Facts), Severity, &'static str, &'static str);

#[track_caller]
fn each_is_the_only_finding(sound: fn() -> Facts, cases: &[Case]) {
    assert_eq!(judge(&sound()).findings, []);
    for (plant, severity, problem, remedy) in cases {
        let mut facts = sound();
        plant(&mut facts);
        let diagnosis = judge(&facts);
        let [finding] = &diagnosis.findings[..] else { panic!("{problem}: {:#?}", diagnosis.findings) };
        assert!(finding.problem.contains(problem) && finding.remedy.contains(remedy), "{problem}: {finding:#?}");
        assert_eq!((finding.severity, diagnosis.healthy), (*severity, *severity == Warning), "{problem}");
    }
}

#[test]
#[rustfmt::skip]
fn faults_of_flotilla() {
    each_is_the_only_finding(flotilla, &[
        (|f| *f = Facts { unusable: Some(refused(401, "Unauthorized")), ..Facts::default() }, Fault, "refuses the kubeconfig", "certs renew"),
        (|f| (f.crds, f.webhooks) = (Some(vec![]), Some(vec![])), Fault, "an ordinary cluster", "--karmada-context"),
        (|f| f.unready = true, Fault, "is not ready", "/readyz"),
        (|f| (f.crds, f.unread) = (None, vec![("crds".into(), refused(403, "no"))]), Warning, "cannot read crds", "administrator"),
        (|f| (f.clusters, f.unread) = (None, vec![("clusters".into(), refused(503, "no"))]), Fault, "cannot read clusters", "log"),
        (|f| _ = f.namespaces.as_mut().unwrap().remove(0), Fault, "karmada-system is missing", "create namespace karmada-system"),
        (|f| _ = f.crds.as_mut().unwrap().remove(0), Fault, "propagationpolicies.policy.karmada.io is missing", "flotilla serve"),
        (|f| first(&mut f.crds).set_annotation(annotation::VERSION, "0.0.1"), Fault, "from Flotilla 0.0.1", "flotilla serve"),
        (drop_priority, Fault, "drops .spec.priority", "flotilla serve"),
        (|f| first(&mut f.api_services)["status"] = json!({}), Fault, "cluster.karmada.io is unavailable", "start `flotilla serve`"),
        (|f| first(&mut f.api_services)["spec"]["service"] = Value::Null, Warning, "no proxy", "log of `flotilla serve`"),
        (|f| f.crds.as_mut().unwrap().retain(|crd| !crd.name().starts_with("clusters.")), Fault, "is missing", "flotilla serve"),
        (|f| f.trials[0].1 = Ok(json!({})), Fault, "without admission", "flotilla serve"),
        (|f| f.trials[1].1 = Err(refused(400, "admission webhook \"a\" denied")), Fault, "sound ResourceBinding fails", "remove"),
        (|f| f.trials[1].1 = Err(refused(403, "User \"a\" cannot create resource")), Warning, "not examined", "administrator"),
        (|f| fail_bindings(f, "the server could not find the requested resource"), Fault, "at https://theirs/new is not served", "edit mutatingwebhookconfiguration/theirs`"),
        (|f| fail_bindings(f, "Post \"https://own/mutate?timeout=10s\": refused"), Fault, "at https://own is unreachable, so no ResourceBinding can be written: refused", "/own`"),
        (|f| fail_bindings(f, "Post \"https://theirs/new?timeout=1s\": x509: expired"), Fault, "https://theirs has a certificate", "caBundle"),
        (|f| f.trials.iter_mut().for_each(|t| t.1 = Err(ApiError::TimedOut { server: "s".into(), waited: t.0.patience })), Fault, "no PropagationPolicy, ResourceBinding", "start"),
        (|f| f.leases.as_mut().unwrap()[0].1 = false, Fault, "nobody holds the lease", "flotilla serve"),
        (|f| f.leases.as_mut().unwrap()[0].0["spec"]["holderIdentity"] = "".into(), Fault, "nobody holds the lease", "flotilla serve"),
        (|f| f.leases = Some(vec![]), Warning, "--leader-elect=false", "flotilla serve"),
        (|f| certificate(f, -365 * DAY, 0), Fault, "expired at", "certs renew"),
        (|f| certificate(f, -340 * DAY, 25 * DAY), Fault, "has not been renewed", "certs renew"),
        (|f| certificate(f, -120, 60), Warning, "expires at", "unless something renews it"),
        (|f| unready(f, "ClusterNotReachable", "timed out"), Fault, "east is not ready: timed out", "reaches it"),
        (|f| unready(f, "CredentialRefused", ""), Fault, "east refuses", "flotilla join east"),
        (|f| _ = f.credentials.insert("east".into(), None), Fault, "east has no credentials", "flotilla join east"),
        (|f| _ = f.credentials.insert("east".into(), Some(Credential { has_token: true, token_expires: Some(at(-1)), authority: None })), Fault, "token for the member east expired", "join"),
        (|f| delete_works(f, 20), Warning, "has waited 20 s", "member east"),
        (|f| delete_works(f, 60), Fault, "karmada-es-east/w4 and 2 more", "member east"),
    ]);
}

#[test]
fn a_namespace_that_waits_for_a_dead_api_is_not_blamed_on_the_controller_manager() {
    let mut facts = flotilla();
    let metadata = json!({"name": "old", "deletionTimestamp": at(-90)});
    facts.terminating.push(json!({"kind": "Namespace", "metadata": metadata, "spec": {"finalizers": ["kubernetes"]}}));
    assert!(judge(&facts).findings[0].remedy.contains("kube-controller-manager"));
    first(&mut facts.api_services)["status"] = json!({"conditions": [{"type": "Available", "status": "False"}]});
    let remedies = Vec::from_iter(judge(&facts).findings.into_iter().map(|finding| finding.remedy)).join("; ");
    assert!(remedies.contains("make the APIService") && !remedies.contains("controller-manager"), "{remedies}");
}

#[test]
#[rustfmt::skip]
fn faults_of_karmada() {
    each_is_the_only_finding(karmada, &[
        (|f| _ = f.crds.as_mut().unwrap().remove(0), Fault, "is missing", "kubectl apply"),
        (|f| first(&mut f.crds)["spec"]["versions"][0]["name"] = "v0".into(), Fault, "does not serve v1alpha1", "kubectl apply"),
        (drop_priority, Warning, "stale for Karmada v1.18", "kubectl apply"),
        (|f| f.api_services = Some(vec![]), Fault, "clusters.cluster.karmada.io is missing", "karmada-aggregated-apiserver"),
        (|f| first(&mut f.api_services)["status"] = json!({}), Fault, "v1alpha1.cluster.karmada.io is unavailable", "Service a/b"),
        (|f| f.leases.as_mut().unwrap()[1].1 = false, Fault, "lease karmada-scheduler", "start karmada-scheduler"),
        (|f| unready(f, "StatusCollectionFailed", "Unauthorized"), Fault, "east refuses", "valid token"),
    ]);
}

#[test]
fn what_is_merely_different_is_no_fault() {
    let mut newer = flotilla();
    drop_priority(&mut newer);
    newer.crds.iter_mut().flatten().for_each(|crd| crd.set_annotation(annotation::VERSION, "99.0.0"));
    certificate(&mut newer, -300 * DAY, 31 * DAY);
    delete_works(&mut newer, 9);
    assert_eq!((judge(&newer).findings, judge(&newer).product), (vec![], Some("Flotilla 99.0.0".into())));

    let mut older = karmada();
    older.crds.as_mut().unwrap().retain(|crd| !crd.name().starts_with("clustertaintpolicies."));
    assert_eq!((judge(&older).findings, judge(&older).product), (vec![], Some("Karmada".into())));
}

#[test]
fn a_trial_is_made_to_fit_the_selectors_and_a_hook_without_one_is_listed() {
    let mut facts = flotilla();
    facts.namespaces.as_mut().unwrap()[1].set_label("checked", "yes");
    let mut choosy = configuration("choosy", "https://a", &["deployments"]);
    choosy["webhooks"][0]["namespaceSelector"] = json!({"matchLabels": {"checked": "yes"}});
    choosy["webhooks"][0]["objectSelector"] =
        json!({"matchExpressions": [{"key": "tier", "operator": "In", "values": ["web"]}]});
    facts.webhooks.as_mut().unwrap().extend([choosy, configuration("exotic", "https://b", &["nodes"])]);
    facts.trials = hooks::trials(&facts).into_iter().map(|trial| (trial, Ok(json!({})))).collect();
    let [_, _, (trial, _)] = &facts.trials[..] else { panic!("{:?}", facts.trials) };
    assert_eq!(
        (&*trial.resource.kind, &*trial.namespace, trial.object.label("tier")),
        ("Deployment", "karmada-cluster", Some("web"))
    );
    assert_eq!(judge(&facts).untried_webhooks, ["hook.karmada.io in mutatingwebhookconfiguration/exotic"]);
}
