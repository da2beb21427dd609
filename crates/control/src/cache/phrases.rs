//! What the objects in the caches mostly say, for compressing them. Nothing depends on it but their size in memory.

use flotilla_runtime::Phrases;

pub type Packed = flotilla_runtime::Packed<Usual>;

#[derive(Clone, PartialEq)]
pub struct Usual;

impl Phrases for Usual {
    const TEXT: &'static str = concat!(
        // The defaults and the usual fields of workloads.
        r#""spec":{"progressDeadlineSeconds":600,"replicas":1,"revisionHistoryLimit":10,"selector":{"matchLabels":{""#,
        r#"app.kubernetes.io/name":""}},"strategy":{"rollingUpdate":{"maxSurge":"25%","maxUnavailable":"25%"},"#,
        r#""type":"RollingUpdate"},"template":{"metadata":{"labels":{"app":""}},"spec":{"containers":[{"env":[{"#,
        r#""name":"","value":""},{"name":"","valueFrom":{"secretKeyRef":{"key":""}}}],"image":"","#,
        r#""imagePullPolicy":"IfNotPresent","name":"","ports":[{"containerPort":80,"protocol":"TCP"}],"#,
        r#""readinessProbe":{"failureThreshold":3,"httpGet":{"path":"/","port":80,"scheme":"HTTP"},"#,
        r#""periodSeconds":10,"successThreshold":1,"timeoutSeconds":1},"resources":{"requests":{"cpu":"","memory":""}},"#,
        r#""terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File","volumeMounts":[{"#,
        r#""mountPath":"/"}]}],"dnsPolicy":"ClusterFirst","restartPolicy":"Always","schedulerName":"default-scheduler","#,
        r#""securityContext":{},"terminationGracePeriodSeconds":30,"volumes":[{"configMap":{"defaultMode":420,"#,
        r#""status":{"availableReplicas":1,"conditions":[{"lastTransitionTime":"20","lastUpdateTime":"20","#,
        r#""observedGeneration":1,"readyReplicas":1,"replicas":1,"updatedReplicas":1}"#,
        r#"kubectl.kubernetes.io/last-applied-configuration":"{\"apiVersion\":\"deployment.kubernetes.io/revision":"1""#,
        // Bindings.
        r#""ownerReferences":[{"apiVersion":"apps/v1","kind":"Deployment","name":"","uid":"","controller":true,"#,
        r#""blockOwnerDeletion":true}],"finalizers":["karmada.io/binding-controller"]},"spec":{"resource":{"#,
        r#""},"annotations":{"flotilla.io/template-digest":"","policy.karmada.io/applied-placement":"{\"#,
        r#""clusterAffinity\":{\"clusterNames\":[\""},"replicaRequirements":{"resourceRequest":{"cpu":"","memory":""},"#,
        r#""namespace":"default"},"replicas":1,"clusters":[{"name":""}],"placement":{"clusterAffinity":{"#,
        r#""clusterNames":[""]}},"schedulerName":"default-scheduler","conflictResolution":"Abort"},"status":{"#,
        r#""schedulerObservedGeneration":1,"lastScheduledTime":"20Z","conditions":[{"type":"Scheduled","status":"True","#,
        r#""reason":"Success","message":"Placed on Z","observedGeneration":1},{"type":"FullyApplied","status":"True","#,
        r#""reason":"FullyAppliedSuccess","message":"Every target cluster has accepted its copy","#,
        r#""lastTransitionTime":"20Z","observedGeneration":1}],"aggregatedStatus":[{"clusterName":"","applied":true,"#,
        r#""health":"Healthy"}"replicaScheduling":{"replicaSchedulingType":"Divided","#,
        // Works.
        r#"{"metadata":{"name":"","namespace":"karmada-es-","uid":"","resourceVersion":"","generation":1,"#,
        r#""creationTimestamp":"20Z","labels":{"resourcebinding.karmada.io/permanent-id":""},"annotations":{"#,
        r#""resourcebinding.karmada.io/name":"","work.karmada.io/conflict-resolution":"abort"},"finalizers":["#,
        r#""karmada.io/execution-controller"]},"spec":{"workload":{"manifests":[{"apiVersion":"apps/v1","#,
        r#""kind":"Deployment","metadata":{"annotations":{"propagationpolicy.karmada.io/name":""#,
        r#"}}}}]},"suspendDispatching":false,"preserveResourcesOnDeletion":false},"status":{"conditions":[{"#,
        r#""type":"Dispatching","status":"True","reason":"Dispatching","message":"Changes are sent to the member","#,
        r#""lastTransitionTime":"20Z","observedGeneration":1},{"type":"Applied","status":"True","#,
        r#""reason":"AppliedSuccessful","message":"The member accepted it","lastTransitionTime":"20"#,
        r#"{"type":"Healthy","status":"False","reason":"Unhealthy","message":"A copy is not healthy"}],"#,
        r#""manifestStatuses":[{"identifier":{"ordinal":0,"group":"apps","version":"v1","kind":"Deployment","#,
        r#""resource":"deployments","namespace":"default","name":""},"health":"Healthy","appliedDigest":"","#,
        r#""acceptedDigest":""#,
        // Copies.
        r#"{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"annotations":{"flotilla.io/control-plane":"","#,
        r#""flotilla.io/written-from":"/1/0","propagationpolicy.karmada.io/name":"","#,
        r#""propagationpolicy.karmada.io/namespace":"","resourcebinding.karmada.io/name":"-deployment","#,
        r#""resourcebinding.karmada.io/namespace":"","resourcetemplate.karmada.io/generation":"1","#,
        r#""resourcetemplate.karmada.io/managed-annotations":"flotilla.io/control-plane,"#,
        r#"propagationpolicy.karmada.io/name,propagationpolicy.karmada.io/namespace,resourcebinding.karmada.io/name,"#,
        r#"resourcebinding.karmada.io/namespace,resourcetemplate.karmada.io/generation,"#,
        r#"resourcetemplate.karmada.io/managed-annotations,resourcetemplate.karmada.io/managed-labels,"#,
        r#"resourcetemplate.karmada.io/uid,work.karmada.io/conflict-resolution,work.karmada.io/name,"#,
        r#"work.karmada.io/namespace","resourcetemplate.karmada.io/managed-labels":"app,karmada.io/managed,"#,
        r#"propagationpolicy.karmada.io/permanent-id,resourcebinding.karmada.io/permanent-id,"#,
        r#"work.karmada.io/permanent-id","resourcetemplate.karmada.io/uid":"","#,
        r#""work.karmada.io/conflict-resolution":"abort","work.karmada.io/name":"","#,
        r#""work.karmada.io/namespace":"karmada-es-"},"creationTimestamp":"20Z","generation":1,"labels":{"app":"","#,
        r#""karmada.io/managed":"true","propagationpolicy.karmada.io/permanent-id":"","#,
        r#""resourcebinding.karmada.io/permanent-id":"","work.karmada.io/permanent-id":""},"name":"","#,
        r#""namespace":"default","resourceVersion":"","uid":""},"spec":{"#,
    );
}
