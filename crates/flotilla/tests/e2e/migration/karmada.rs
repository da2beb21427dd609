//! Turns a settled fleet into what a stopped Karmada leaves behind: its names and marks, and nothing of ours.

use flotilla_api::crds;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use crate::harness::{Cluster, Fleet, block_on, eventually};

pub const CLUSTERS_API: &str = "v1alpha1.cluster.karmada.io";
/// Nothing listens there.
pub const DEAD: &str = "https://127.0.0.1:1/";
const WEBHOOKS: [(&str, &str); 2] =
    [("MutatingWebhookConfiguration", "mutating-config"), ("ValidatingWebhookConfiguration", "validating-config")];

pub fn edit(cluster: &Cluster, kind: &str, name: &str, change: impl Fn(&mut Value)) {
    eventually(&format!("an edit of {kind} {name}"), || {
        let mut object = cluster.check(kind, name, "{}")?;
        change(&mut object);
        Ok(block_on(cluster.api(kind).replace::<Value>(&object))?)
    });
}

fn edit_all(cluster: &Cluster, kind: &str, change: impl Fn(&mut Value)) {
    for object in cluster.within("").list(kind) {
        edit(&cluster.within(object.namespace()), kind, object.name(), &change);
    }
}

fn unmark(object: &mut Value) {
    for map in ["labels", "annotations"] {
        let entries = object.at_mut(&["metadata", map]).and_then(Value::as_object_mut);
        entries.into_iter().for_each(|entries| entries.retain(|key, _| !key.starts_with("flotilla.io/")));
    }
}

/// `render` makes of one of our manifests, or of its copy, what Karmada would have sent.
pub fn leave_behind(fleet: &Fleet, members: &[Cluster], kinds: &[&str], render: impl Fn(&mut Value)) {
    let plane = &fleet.plane;
    fleet.kill("flotilla");
    WEBHOOKS.iter().for_each(|(kind, name)| plane.delete(kind, name));
    plane.delete("APIService", CLUSTERS_API);
    plane.within("karmada-system").delete("ConfigMap", "flotilla-settings");
    plane.within("karmada-system").delete("Lease", "karmada-controller-manager");

    for kind in kinds {
        edit_all(plane, kind, unmark);
        for member in members {
            for copy in member.list(kind).iter().filter(|it| it.label("karmada.io/managed").is_some()) {
                edit(member, kind, copy.name(), |copy| {
                    unmark(copy);
                    render(copy);
                });
            }
        }
    }
    edit_all(plane, "ResourceBinding", |binding| {
        unmark(binding);
        let resource = &binding["spec"]["resource"];
        let template = plane.get(resource.kind(), resource.str_at(&["name"])).unwrap();
        binding["spec"]["resource"]["resourceVersion"] = template.resource_version().into();
        binding["metadata"]["finalizers"] =
            json!(["karmada.io/binding-controller", "karmada.io/binding-dependencies-distributor"]);
    });
    edit_all(plane, "Work", |work| {
        unmark(work);
        work.remove_annotation("resourcebinding.karmada.io/dependencies");
        let typed = serde_json::from_value(work.clone()).unwrap();
        let manifest = &mut work["spec"]["workload"]["manifests"][0];
        flotilla_plan::render::stamp(manifest, &typed);
        unmark(manifest);
        render(manifest);
    });
    for mut work in plane.within("").list("Work") {
        let applied = json!({"type": "Applied", "status": "True", "reason": "AppliedSuccessful", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z"});
        work["status"]["conditions"] = json!([applied]);
        let report = work["status"]["manifestStatuses"][0].as_object_mut().unwrap();
        report.retain(|key, _| !key.ends_with("Digest"));
        block_on(plane.within(work.namespace()).api("Work").replace_status::<Value>(&work)).unwrap();
    }
    register(plane);
}

/// Bindings have a second version with a conversion webhook, and every webhook refuses while nothing answers it.
fn register(plane: &Cluster) {
    for crd in crds::all() {
        if crd["spec"]["group"] == "flotilla.io" {
            plane.delete("CustomResourceDefinition", crd.name());
            continue;
        }
        edit(plane, "CustomResourceDefinition", crd.name(), |crd| {
            unmark(crd);
            if crd.name() == "resourcebindings.work.karmada.io" {
                let mut old = crd["spec"]["versions"][0].clone();
                (old["name"], old["served"], old["storage"]) = ("v1alpha1".into(), false.into(), false.into());
                crd["spec"]["versions"].as_array_mut().unwrap().push(old);
                let webhook = json!({"clientConfig": {"url": DEAD}, "conversionReviewVersions": ["v1"]});
                crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
            }
        });
    }
    for (kind, name) in WEBHOOKS {
        let hook = |group: &str| {
            let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE"]});
            json!({"name": format!("old.{group}"), "clientConfig": {"url": DEAD}, "rules": [rule], "sideEffects": "None",
                "admissionReviewVersions": ["v1"]})
        };
        let webhooks = ["policy.karmada.io", "work.karmada.io"].map(hook);
        let api_version = "admissionregistration.k8s.io/v1";
        plane.apply(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "webhooks": webhooks})
                .to_string(),
        );
    }
}

/// Stops the aggregated server, with a Cluster that only it had. The member's credentials are owned by that.
pub fn lose_cluster(plane: &Cluster, name: &str) {
    let (secrets, cluster) = (plane.within("karmada-cluster"), plane.get("Cluster", name).unwrap());
    let owned = Vec::from_iter(secrets.list("Secret").into_iter().filter(|it| it.name().starts_with(name)));
    owned.iter().for_each(|it| drop(secrets.patch("Secret", it.name(), "{metadata: {ownerReferences: null}}")));
    plane.patch("Cluster", name, "{metadata: {finalizers: null}}");
    plane.delete("Cluster", name);
    edit(plane, "APIService", CLUSTERS_API, |api| {
        api["metadata"]["labels"] = json!({});
        api["spec"]["service"] = json!({"namespace": "karmada-system", "name": "flotilla-apis", "port": 1});
        api["spec"]["insecureSkipTLSVerify"] = true.into();
    });
    plane.expect_condition("APIService", CLUSTERS_API, "Available", false, "");
    let owner =
        json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "name": name, "uid": cluster.uid()});
    for secret in owned {
        secrets.patch("Secret", secret.name(), &json!({"metadata": {"ownerReferences": [owner]}}).to_string());
    }
}

/// Its programs as Deployments, beside a scheduler of somebody else's.
pub fn deploy(host: &Cluster) {
    host.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    host.expect("ServiceAccount", "default", "{}");
    for (name, replicas, command) in [
        ("karmada-controller-manager", 2, "/bin/karmada-controller-manager --skipped-propagating-apis=example.com"),
        ("karmada-scheduler", 1, "/bin/karmada-scheduler --plugins=*,-ClusterLocality"),
        ("second-scheduler", 1, "/bin/karmada-scheduler --scheduler-name=second"),
    ] {
        let command = Vec::from_iter(command.split(' ').chain(["--kubeconfig=/etc/karmada/config"]));
        let mount = json!({"name": "config", "mountPath": "/etc/karmada"});
        let pod = json!({
            "containers": [{"name": "main", "image": "karmada:1", "command": command, "volumeMounts": [mount]}],
            "volumes": [{"name": "config", "secret": {"secretName": "karmada-config"}}],
        });
        let (selector, labels) = (json!({"matchLabels": {"app": name}}), json!({"labels": {"app": name}}));
        let spec = json!({"replicas": replicas, "selector": selector, "template": {"metadata": labels, "spec": pod}});
        host.apply(
            &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
                .to_string(),
        );
    }
}
