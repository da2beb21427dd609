//! The verbs that change clusters, or need a member to fail, on one fleet of their own.

use flotilla_object::ObjectExt;

use super::verb;
use crate::harness::manifests::{deployment, policy};
use crate::harness::{Fleet, consistently};

#[test]
fn members_are_promoted_from_tainted_and_missed() {
    let fleet = Fleet::private("--members 2");
    promotion_disturbs_nothing(&fleet);
    taints_come_and_go(&fleet);

    fleet.freeze("member2", true);
    let partial = verb(&fleet, "get deploy -s members --request-timeout 10s").outcome();
    assert!(
        !partial.0 && partial.1.says("web member1").stderr.contains("cluster member2 did not answer"),
        "{partial:?}"
    );
    fleet.plane.expect_condition("Cluster", "member2", "Ready", false, "");
    verb(&fleet, "get deploy -s members --request-timeout 0").fails("cluster member2 is not ready");
    fleet.freeze("member2", false);
}

fn promotion_disturbs_nothing(fleet: &Fleet) {
    let (plane, member) = (&fleet.plane, fleet.member(1));
    let volumes = "volumes: [{name: a, configMap: {name: site}}, {name: b, secret: {secretName: key}}], containers:";
    member.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {a: member}}");
    member.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: b}}");
    member.apply("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, ports: [{port: 80}]}}");
    member.apply(&deployment("web", 2, "web:1").replace("containers:", volumes));
    let before = member.expect("Deployment", "web", "{status: {readyReplicas: 2}}");
    let pods = || member.list("Pod").iter().map(|pod| pod.uid().to_owned()).collect::<Vec<_>>();
    let (running, service) = (pods(), member.get("Service", "web").unwrap());
    // Left to this policy, the Deployment would move.
    plane.apply(&policy("priority: 7, placement: {clusterAffinity: {clusterNames: [member2]}}"));

    let promote = |flags: &str| verb(fleet, &format!("promote {flags} -C member1"));
    promote(&format!("pod {}", member.list("Pod")[0].name())).fails("it belongs to ReplicaSet");
    promote("deploy absent").fails("not found");
    promote("deploy web --policy-name all").fails("there is another policy called all");
    promote("deploy web --cluster-context member2").fails("is not the cluster member1");
    plane.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {a: plane}}");
    promote("deploy web -d=true").fails("the control plane has another ConfigMap default/site");
    plane.delete("ConfigMap", "site");
    plane.apply(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {name: tag}, spec: {overrideRules: [
          {overriders: {imageOverrider: [{component: Tag, operator: replace, value: '2'}]}}]}}",
    );
    promote("deploy web").fails("the override policy tag would change");
    plane.delete("OverridePolicy", "tag");
    promote("deploy web -d --dry-run").succeeds().says("secret/key created (dry run)");
    promote("deploy web -o yaml").succeeds().says("kind: Deployment").says("preserveResourcesOnDeletion: true");
    assert_eq!((plane.list("Deployment"), plane.list("PropagationPolicy").len()), (Vec::new(), 1));

    promote("deploy web --dependencies").succeeds().says("deployment.apps/web created");
    verb(fleet, "promote svc/web -C member1 --cluster-kubeconfig").arg(fleet.file("kubeconfig")).succeeds();
    let managed = "{metadata: {labels: {karmada.io/managed: 'true'}}}";
    for (kind, name) in [("ConfigMap", "site"), ("Secret", "key")] {
        member.expect(kind, name, managed);
    }
    assert_eq!(member.expect("Service", "web", managed)["spec"], service["spec"]);
    assert_eq!(member.expect("Deployment", "web", managed)["spec"], before["spec"]);
    plane.expect("Deployment", "web", "{status: {readyReplicas: 2}}");
    promote("deploy web").succeeds().says("is on the control plane already");
    assert_eq!(fleet.member(2).get("Deployment", "web"), None);

    plane.delete("Deployment", "web");
    member.expect("Deployment", "web", "{metadata: {labels: {karmada.io/managed: null}}}");
    consistently("the pods and their ConfigMap staying", 1, || member.check("ConfigMap", "site", "{}").map(drop));
    assert_eq!(pods(), running);
}

fn taints_come_and_go(fleet: &Fleet) {
    let has = |name: &str, taints: &str| {
        fleet.plane.check("Cluster", name, &format!("{{spec: {{taints: {taints}}}}}")).unwrap()
    };
    fleet.flotilla("cordon member1 --dry-run").succeeds().says("member1 cluster cordoned (dry run)");
    has("member1", "null");
    fleet.flotilla("cordon member1").succeeds().says("member1 cluster cordoned");
    fleet.flotilla("cordon member1").succeeds().says("already cordoned");
    fleet.flotilla("taint clusters member1 a=1:NoSchedule").succeeds().says("cluster/member1 tainted");
    has("member1", "[{key: cluster.karmada.io/unschedulable, effect: NoSchedule}, {key: a, value: '1'}]");

    fleet.flotilla("taint clusters member2 member1 a=2:NoSchedule").fails("--overwrite");
    has("member2", "null");
    fleet.flotilla("taint cluster/member1 a=2:NoSchedule b:NoExecute --overwrite").succeeds().says("modified");
    fleet.flotilla("uncordon member1").succeeds().says("member1 cluster uncordoned");
    let cluster = has("member1", "[{key: a, value: '2'}, {key: b}]");
    assert!(cluster["spec"]["taints"][1]["timeAdded"].is_string());
    fleet.flotilla("taint clusters member1 a- b:NoExecute-").succeeds().says("untainted");
    has("member1", "null");
}
