use flotilla_api::crds;
use flotilla_object::yaml;
use serde_json::json;

use super::*;

pub fn options() -> Options {
    Options {
        image: "example/flotilla:7".into(),
        watch_namespace: String::new(),
        class: String::new(),
        lease_namespace: None,
        status_listen: ([127, 0, 0, 1], 0).into(),
    }
}

fn parse(text: &str) -> Value {
    yaml::documents(text.as_bytes()).unwrap().remove(0)
}

fn converted(mut spec: Value) -> Conversion {
    if spec.at(&["components"]).is_some() && spec.at(&["components", "etcd"]).is_none() {
        spec.set_at(&["components", "etcd"], json!({}));
    }
    let karmada = json!({"metadata": {"name": "karmada", "namespace": "ns"}, "spec": spec});
    convert(&serde_json::from_value(karmada).unwrap(), &options())
}

fn components(text: &str) -> Value {
    json!({"components": parse(text)})
}

#[test]
fn an_empty_spec_is_the_default_installation_with_the_operators_image() {
    let Conversion { installation, unset, superseded, problems } = converted(json!({}));
    assert_eq!(unset, Unset::ALL);
    let flotilla = Workload::of("example/flotilla:7");
    let expected = Installation { namespace: "ns".into(), manager: Manager::Operator, flotilla, ..Default::default() };
    assert_eq!((installation, superseded, problems), (expected, vec![], vec![]));
}

#[test]
fn fields_carry_over() {
    let cases = [
        (parse("privateRegistry: {registry: r.example/m/}"), "/apiServer/image", "r.example/m/kube-apiserver:v1.35.2"),
        (parse("customCertificate: {leafCertValidityDays: 2}"), "/certificates/validity/secs", "172800"),
        (parse("customCertificate: {leafCertValidity: 3m}"), "/certificates/validity/secs", "180"),
        (
            components("karmadaAPIServer: {imageTag: v1.29.4}"),
            "/controllerManager/image",
            "registry.k8s.io/kube-controller-manager:v1.29.4",
        ),
        (components("karmadaAPIServer: {extraArgs: {v: '4', --a: b c}}"), "/apiServer/extraArgs", "[--a=b c, --v=4]"),
        (
            components("kubeControllerManager: {controllers: [a, -b]}"),
            "/controllerManager/extraArgs",
            "['--controllers=a,-b']",
        ),
        (components("etcd: {local: {imageRepository: e, imageTag: t}}"), "/etcd/local/workload/image", "e:t"),
        (components("etcd: {local: {volumeData: {emptyDir: {}}}}"), "/etcd/local/storage", "emptyDir: {source: {}}"),
        (components("etcd: {local: {serverCertSANs: [a], peerCertSANs: [b]}}"), "/etcd/local/sans", "[a, b]"),
        (components("{karmadaScheduler: {replicas: 1}, karmadaWebhook: {replicas: 3}}"), "/flotilla/replicas", "3"),
        (components("{karmadaScheduler: {}, karmadaWebhook: {priorityClassName: p}}"), "/flotilla/priorityClass", "p"),
        (
            components("{karmadaScheduler: {labels: {a: s}}, karmadaWebhook: {labels: {a: w, b: w}}}"),
            "/flotilla/labels",
            "{a: s, b: w}",
        ),
        (
            components("karmadaWebhook: {podDisruptionBudgetConfig: {minAvailable: 50%}}"),
            "/flotilla/disruptionBudget",
            "minAvailable: 50%",
        ),
        (
            components("karmadaControllerManager: {extraArgs: {skipped-propagating-apis: a}}"),
            "/flotilla/extraArgs",
            "[--skipped-propagating-apis=a]",
        ),
        (
            components("etcd: {local: {extraArgs: {quota-backend-bytes: '9'}}}"),
            "/etcd/local/workload/extraArgs",
            "[--quota-backend-bytes=9]",
        ),
        (parse("backup: {schedule: '@daily', claimName: c}"), "/backup", "{schedule: '@daily', keep: 7, claim: c}"),
        (components("karmadaSearch: {}"), "/addons", "karmada-search: [--addons=karmada-search]"),
    ];
    for (spec, pointer, expected) in cases {
        let conversion = converted(spec.clone());
        assert_eq!(conversion.problems, [""; 0], "{spec}");
        assert_eq!(json!(conversion.installation).pointer(pointer), Some(&parse(expected)), "{spec}");
    }
}

#[test]
fn what_has_no_effect_is_listed() {
    let cases = [
        (parse("crdTarball: {}"), "spec.crdTarball"),
        (parse("featureGates: {Failover: false}"), "spec.featureGates[Failover]"),
        (components("karmadaWebhook: {imageTag: v1.7.0}"), "karmadaWebhook.imageTag"),
        (components("karmadaScheduler: {extraArgs: {v: '4'}}"), "karmadaScheduler.extraArgs[v]"),
        (components("{karmadaScheduler: {replicas: 1}, karmadaWebhook: {replicas: 3}}"), "karmadaScheduler.replicas"),
        (
            components("{karmadaScheduler: {resources: {a: 1}}, karmadaWebhook: {resources: {a: 2}}}"),
            "karmadaWebhook.resources",
        ),
    ];
    for (spec, field) in cases {
        let listed = converted(spec).superseded;
        assert!(matches!(&listed[..], [only] if only.field.ends_with(field)), "{field}: {listed:?}");
    }
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let cases = [
        (parse("hostCluster: {apiEndpoint: host.example}"), "hostCluster.secretRef.name"),
        (parse("backup: {schedule: nightly, claimName: c}"), "spec.backup.schedule"),
        (parse("backup: {schedule: '0 3 * * *', claimName: c, keep: -1}"), "spec.backup.keep"),
        (parse("backup: {schedule: '0 3 * * *', claimName: ''}"), "spec.backup.claimName"),
        (parse("featureGates: {Failovr: true}"), "featureGates[Failovr]"),
        (parse("customCertificate: {leafCertValidity: soon}"), "leafCertValidity"),
        (parse("customCertificate: {leafCertValidity: -1h}"), "leafCertValidity"),
        (parse("customCertificate: {leafCertValidity: 1h, leafCertValidityDays: 1}"), "leafCertValidity"),
        (components("etcd: {local: {}, external: {endpoints: [], secretRef: {}}}"), "components.etcd"),
        (components("etcd: {local: {volumeData: {emptyDir: {}, hostPath: {path: /a}}}}"), "local.volumeData"),
        (components("etcd: {local: {volumeData: {hostPath: {path: /a, type: File}}}}"), "hostPath.type"),
        (components("etcd: {local: {volumeData: {volumeClaim: {}}}}"), "volumeClaim.spec"),
        (components("karmadaAPIServer: {nodePort: 30000}"), "karmadaAPIServer.nodePort"),
        (components("karmadaAPIServer: {loadBalancerClass: a}"), "karmadaAPIServer.loadBalancerClass"),
        (components("karmadaWebhook: {replicas: -1}"), "karmadaWebhook.replicas"),
        (components("karmadaWebhook: {imagePullPolicy: Sometimes}"), "karmadaWebhook.imagePullPolicy"),
        (components("karmadaScheduler: {podDisruptionBudgetConfig: {}}"), "karmadaScheduler.podDisruptionBudgetConfig"),
        (
            components("karmadaControllerManager: {controllers: ['*', -binding]}"),
            "karmadaControllerManager.controllers",
        ),
    ];
    for (spec, field) in cases {
        let problems = converted(spec).problems;
        assert!(matches!(&problems[..], [only] if only.contains(&format!("{field}: "))), "{field}: {problems:?}");
    }
}

/// Sets each field of the schema, one at a time, so that one which is added later cannot be forgotten.
#[test]
fn no_field_is_accepted_and_ignored() {
    fn blank(schema: &Value) -> Value {
        let required = schema.list_at(&["required"]).iter().filter_map(Value::as_str);
        match schema.str_at(&["type"]) {
            "object" => required.map(|name| (name, blank(&schema["properties"][name]))).collect(),
            "array" => json!([]),
            _ => json!(""),
        }
    }
    fn sample(schema: &Value) -> Value {
        match schema.str_at(&["type"]) {
            "object" => json!({"x": schema.get("additionalProperties").map_or(json!(1), sample)}),
            "array" => json!([sample(&schema["items"])]),
            "string" => schema["enum"]
                .as_array()
                .and_then(|all| all.iter().find(|one| **one != schema["default"]))
                .map_or(json!("x"), Value::clone),
            "boolean" => json!(true),
            _ => json!(2),
        }
    }
    fn walk(schema: &Value, path: &[&str], spec: &Value, tried: &mut usize) {
        // These are read along with Secrets, by the reconcile itself, or are superseded along with their parent.
        const ELSEWHERE: [&str; 4] = ["secretRef", "apiServerCACert", "suspend", "crdTarball"];
        for (name, field) in
            schema["properties"].as_object().unwrap().iter().filter(|(name, _)| !ELSEWHERE.contains(&name.as_str()))
        {
            let (path, mut changed) = ([path, &[name]].concat(), spec.clone());
            if field.get("properties").is_some() {
                changed.set_at(&path, blank(field));
                walk(field, &path, &changed, tried);
                continue;
            }
            changed.set_at(&path, sample(field));
            let [before, after] =
                [spec.clone(), changed].map(converted).map(|it| (it.installation, it.superseded, it.problems));
            assert_ne!(before, after, "{}", path.join("."));
            *tried += 1;
        }
    }
    let (crd, mut tried) = (crds::karmada(), 0);
    walk(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"], &[], &json!({}), &mut tried);
    assert!(tried > 150, "{tried}");
}

#[test]
fn of_two_karmadas_with_the_same_objects_only_one_may_go_on() {
    let karmada = |metadata| serde_json::from_value::<Karmada>(json!({"metadata": parse(metadata)})).unwrap();
    let old = karmada("{name: a, creationTimestamp: '2025-01-01T00:00:00Z'}");
    let mut young = karmada("{name: a-karmada, creationTimestamp: '2025-01-02T00:00:00Z'}");
    let elsewhere = karmada("{name: a-karmada, namespace: other}");
    let refused = |all: [&Karmada; 3]| all.map(|one| rivalry(one, all.into_iter()).is_some());
    assert_eq!(refused([&old, &young, &elsewhere]), [false, true, false]);
    young.metadata.add_finalizer(FINALIZER);
    assert_eq!(refused([&old, &young, &elsewhere]), [true, false, false]);
}
