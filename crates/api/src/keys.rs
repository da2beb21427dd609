//! The well-known labels, annotations, finalizers, taints, conditions and namespaces.
//!
//! Keys under `karmada.io` are spelled as Karmada spells them, because users' tools select by them.
//! Keys that only Flotilla has are under `flotilla.io`.

pub mod label {
    /// A PropagationPolicy's id: on the policy, and on all that it has claimed.
    pub const POLICY_ID: &str = "propagationpolicy.karmada.io/permanent-id";
    pub const CLUSTER_POLICY_ID: &str = "clusterpropagationpolicy.karmada.io/permanent-id";
    /// A ResourceBinding's id: on the binding, its Works and their objects.
    pub const BINDING_ID: &str = "resourcebinding.karmada.io/permanent-id";
    pub const CLUSTER_BINDING_ID: &str = "clusterresourcebinding.karmada.io/permanent-id";
    pub const WORK_ID: &str = "work.karmada.io/permanent-id";
    pub const MULTI_CLUSTER_SERVICE_ID: &str = "multiclusterservice.karmada.io/permanent-id";
    /// `true` on a member object that the control plane owns.
    pub const MANAGED: &str = "karmada.io/managed";
    /// `true` on what the control plane makes for its own use.
    pub const SYSTEM: &str = "karmada.io/system";
    /// `true` on a Namespace that is not to be sent to every cluster.
    pub const SKIP_AUTO_PROPAGATION: &str = "namespace.karmada.io/skip-auto-propagation";
    /// `true` on a template whose members keep their own replica counts.
    pub const RETAIN_REPLICAS: &str = "resourcetemplate.karmada.io/retain-replicas";
    /// `true` on a template whose [`RETAIN_REPLICAS`] we set, for a propagated autoscaler, and will take off again.
    pub const MARKED_FOR_HPA: &str = "flotilla.io/marked-for-hpa";
    /// `true` on what `serve` keeps registered.
    pub const REGISTERED: &str = "flotilla.io/registered";
    /// On an APIService. With any value but `false`, the API server keeps it as its own.
    pub const AUTOMANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";
    /// [`DELETION_PROTECTED_ALWAYS`] on an object that must not be deleted.
    pub const DELETION_PROTECTED: &str = "resourcetemplate.karmada.io/deletion-protected";
    pub const DELETION_PROTECTED_ALWAYS: &str = "Always";
    /// On the Works of a FederatedResourceQuota.
    pub const QUOTA_NAMESPACE: &str = "federatedresourcequota.karmada.io/namespace";
    pub const QUOTA_NAME: &str = "federatedresourcequota.karmada.io/name";
    /// On the Works and EndpointSlices that a multi-cluster service calls for: the Service's namespace and name.
    pub const SERVICE_NAMESPACE: &str = "endpointslice.karmada.io/namespace";
    pub const SERVICE_NAME: &str = "endpointslice.karmada.io/name";
    /// With a hash after it, on a dependency's binding: the id of a binding that needs it.
    pub const DEPENDED_BY: &str = "resourcebinding.karmada.io/depended-by-";
    /// On a template that something other than a policy propagates.
    pub const CLAIMED_BY: &str = "resourcetemplate.karmada.io/claimed-by";
    /// On what is stored for a rollout policy: that policy's UID.
    pub const ROLLOUT: &str = "flotilla.io/rollout";
    /// Beside that: a digest of the object that a revision is of, or `policy` on the history and the salt.
    pub const ROLLOUT_SUBJECT: &str = "flotilla.io/rollout-subject";
    /// On the ConfigMap in which a member keeps a control plane's tally: the name of its Cluster.
    pub const TALLY: &str = "flotilla.io/tally";
}

pub mod annotation {
    pub const POLICY_NAME: &str = "propagationpolicy.karmada.io/name";
    pub const POLICY_NAMESPACE: &str = "propagationpolicy.karmada.io/namespace";
    pub const CLUSTER_POLICY_NAME: &str = "clusterpropagationpolicy.karmada.io/name";
    pub const MULTI_CLUSTER_SERVICE_NAME: &str = "multiclusterservice.karmada.io/name";
    pub const MULTI_CLUSTER_SERVICE_NAMESPACE: &str = "multiclusterservice.karmada.io/namespace";
    /// On a copy of an EndpointSlice: the cluster whose pods it lists.
    pub const PROVIDER: &str = "endpointslice.karmada.io/provision-cluster";
    /// On a binding: the placement that was last scheduled, as JSON.
    pub const APPLIED_PLACEMENT: &str = "policy.karmada.io/applied-placement";
    pub const APPLIED_OVERRIDES: &str = "policy.karmada.io/applied-overrides";
    pub const APPLIED_CLUSTER_OVERRIDES: &str = "policy.karmada.io/applied-cluster-overrides";
    /// On a binding: the objects that its template refers to, as JSON.
    pub const DEPENDENCIES: &str = "resourcebinding.karmada.io/dependencies";
    pub const BINDING_NAME: &str = "resourcebinding.karmada.io/name";
    pub const BINDING_NAMESPACE: &str = "resourcebinding.karmada.io/namespace";
    pub const CLUSTER_BINDING_NAME: &str = "clusterresourcebinding.karmada.io/name";
    pub const WORK_NAME: &str = "work.karmada.io/name";
    pub const WORK_NAMESPACE: &str = "work.karmada.io/namespace";
    /// [`CONFLICT_OVERWRITE`] or [`CONFLICT_ABORT`].
    pub const CONFLICT_RESOLUTION: &str = "work.karmada.io/conflict-resolution";
    pub const CONFLICT_OVERWRITE: &str = "overwrite";
    pub const CONFLICT_ABORT: &str = "abort";
    pub const TEMPLATE_UID: &str = "resourcetemplate.karmada.io/uid";
    pub const TEMPLATE_GENERATION: &str = "resourcetemplate.karmada.io/generation";
    /// On a member object: the label keys that the control plane set, sorted and joined by commas.
    pub const MANAGED_LABELS: &str = "resourcetemplate.karmada.io/managed-labels";
    pub const MANAGED_ANNOTATIONS: &str = "resourcetemplate.karmada.io/managed-annotations";

    /// On an object in an answer from several members: the one that holds it.
    pub const CACHED_FROM: &str = "resource.karmada.io/cached-from-cluster";
    /// The same, on a node's or a pod's metrics.
    pub const QUERIED_FROM: &str = "resource.karmada.io/query-from-cluster";

    /// On a template that a lazy policy has claimed and will act on at its next change. Never propagated.
    pub const AWAITING_CHANGE: &str = "flotilla.io/awaiting-change";
    /// On a member's copy: what we set in fields that the member also fills, such as a ServiceAccount's secrets.
    pub const MANAGED_ENTRIES: &str = "flotilla.io/managed-entries";
    /// On a Deployment whose replicas follow its members': their last counts, as `a:3,b:1`. Never propagated.
    pub const MEMBER_REPLICAS: &str = "flotilla.io/member-replicas";
    /// On a pod of a simulated node: what it reports using, as `cpu=250m,memory=64Mi`.
    pub const SIMULATED_USAGE: &str = "flotilla.io/simulated-usage";
    /// On a divided Job's Work: its completions and the template's, as `SHARE/TOTAL`.
    pub const JOB_SHARE: &str = "flotilla.io/job-share";
    /// On a divided workload's Work: the replicas that its cluster is given, before overrides.
    pub const SHARE: &str = "flotilla.io/share";
    /// `true` on a Work whose copy takes over from others, which wait for it.
    pub const TAKING_OVER: &str = "flotilla.io/taking-over";
    /// `true` on a Work whose share is moving away, until those pods have gone. Their claims stay.
    pub const GIVING_UP: &str = "flotilla.io/giving-up";
    /// On a deleted Work: why its copy may go. Without it the member is left as it is.
    pub const REMOVAL: &str = "flotilla.io/removal";
    /// On a binding: the clusters that are no targets and keep its data, joined by commas. `true` on their Works.
    pub const LEFT_BEHIND: &str = "flotilla.io/left-behind";
    /// On a Work that replaces a deleted one whose run had ended: the last report on it, as JSON.
    pub const FINISHED: &str = "flotilla.io/finished";
    /// On a Secret: a random value that goes into its digest. Never propagated.
    pub const SALT: &str = "flotilla.io/salt";
    /// On a Service's Work: the node ports that the control plane allocated, joined by commas.
    pub const ALLOCATED_PORTS: &str = "flotilla.io/allocated-ports";
    /// On a dependency's binding and Works: how many steps it is from a template that a policy places, if it needs others.
    pub const DEPTH: &str = "flotilla.io/dependency-depth";
    /// On a CronJob's Work: the UIDs of the Jobs that were running when it took its last edit, joined by commas.
    pub const EARLIER_RUNS: &str = "flotilla.io/earlier-runs";
    /// On an APIService that is meant for the members: its `service` and how to trust it, as JSON.
    pub const FOR_MEMBERS: &str = "flotilla.io/for-members";
    /// On a binding: a digest of the template that it was made from.
    pub const TEMPLATE_DIGEST: &str = "flotilla.io/template-digest";
    /// On a Work: the labels that its copy inherited from an evicted one.
    pub const PRESERVED_STATE: &str = "flotilla.io/preserved-state";
    /// On a binding whose Works a quota holds back: what they use, as JSON.
    pub const QUOTA_HELD_AT: &str = "flotilla.io/quota-held-at";
    /// On a binding: when unschedulable replicas were last moved from each cluster, as JSON.
    pub const DESCHEDULED: &str = "flotilla.io/descheduled";
    /// On a Cluster, while `flotilla pause` is in force for it: since when and why. Only the leader sets it.
    pub const PAUSED: &str = "flotilla.io/paused";
    /// On a member's copy: the Work that it was last written from, as `UID/GENERATION/EPOCH`.
    pub const WRITTEN_FROM: &str = "flotilla.io/written-from";
    /// `true` on a Cluster whose propagated objects are to be deleted with it.
    pub const DELETE_WORKLOADS: &str = "flotilla.io/delete-workloads";
    /// On an object of a kind that is stored but has no controller.
    pub const NOT_ACTED_ON: &str = "flotilla.io/not-acted-on";
    /// On an APIService. Any change makes the API server try it again, where it would otherwise wait up to 30 s.
    pub const RECHECK: &str = "flotilla.io/recheck";
    /// On a CRD or webhook configuration: the version of Flotilla that registered it.
    pub const VERSION: &str = "flotilla.io/version";
    /// On what a control plane keeps on a member: the UID of that plane's `kube-system` Namespace.
    pub const PLANE: &str = "flotilla.io/control-plane";
    /// On a rollout's action: the user who created it, as admission saw that.
    pub const REQUESTED_BY: &str = "flotilla.io/requested-by";
    /// On what is stored for a rollout policy: that policy, as `NAMESPACE/NAME`.
    pub const ROLLOUT_POLICY: &str = "flotilla.io/rollout-policy";
    /// On a Work, binding or template that stays as Karmada left it: what that lasts for. Never propagated.
    pub const INHERITED: &str = "flotilla.io/inherited";
    /// On an inherited Work: the fields that we would send otherwise.
    pub const HELD_BACK: &str = "flotilla.io/held-back";
    /// On a binding: the `perCluster` that its shares were made for, as JSON.
    pub const APPLIED_BOUNDS: &str = "flotilla.io/applied-bounds";
    /// On a StatefulSet's binding: the first ordinal of each cluster, as JSON.
    pub const ORDINALS: &str = "flotilla.io/ordinals";
    /// On a binding: the clusters that it was evicted from and has not returned to, as JSON.
    pub const MOVED_FROM: &str = "flotilla.io/moved-from";
    /// On a binding, during a rebalance: the clusters that it is to go back to, as JSON.
    pub const RETURN_TO: &str = "flotilla.io/return-to";
    /// On a binding: the replicas of other workloads that are to make way for it, as JSON.
    pub const PREEMPTING: &str = "flotilla.io/preempting";
    /// On a binding: the replicas that it has moved for other workloads, as JSON.
    pub const MADE_WAY: &str = "flotilla.io/made-way";
    /// On a member's copy, with a reason: nothing is written to that copy. Never propagated.
    pub const HOLD: &str = "flotilla.io/hold";
    /// On a template: each new value has its copies' reported drift repaired once. Never propagated.
    pub const SYNC: &str = "flotilla.io/sync";
    /// On a binding that a rollout keeps beyond its template: the UIDs of the deleted templates, oldest first.
    pub const DELETED_TEMPLATES: &str = "flotilla.io/deleted-templates";
}

pub mod finalizer {
    pub const CLUSTER: &str = "karmada.io/cluster-controller";
    pub const POLICY: &str = "karmada.io/propagation-policy-controller";
    pub const CLUSTER_POLICY: &str = "karmada.io/cluster-propagation-policy-controller";
    pub const BINDING: &str = "karmada.io/binding-controller";
    pub const CLUSTER_BINDING: &str = "karmada.io/cluster-resource-binding-controller";
    pub const WORK: &str = "karmada.io/execution-controller";
}

pub mod taint {
    pub const NOT_READY: &str = "cluster.karmada.io/not-ready";
    pub const UNREACHABLE: &str = "cluster.karmada.io/unreachable";
    pub const UNSCHEDULABLE: &str = "cluster.karmada.io/unschedulable";
    /// Set by `flotilla drain`, with the effect NoExecute.
    pub const DRAINING: &str = "flotilla.io/draining";
    /// Its value if workloads are to leave their data behind.
    pub const LEAVE_DATA: &str = "leave-data";
}

/// Condition types.
pub mod condition {
    pub const SCHEDULED: &str = "Scheduled";
    pub const FULLY_APPLIED: &str = "FullyApplied";
    /// On a binding, only while a copy or replicas are on their way from one cluster to another.
    pub const MOVING: &str = "Moving";
    pub const APPLIED: &str = "Applied";
    pub const DISPATCHING: &str = "Dispatching";
    /// On a Work and its binding, only while a member has accepted a copy without some of its fields.
    pub const FIELDS_DROPPED: &str = "FieldsDropped";
    /// On a Work, only while its member has turned it down, as opposed to not answering or not being ready for it.
    pub const REJECTED: &str = "Rejected";
    /// On a binding whose drift is reported or observed, and on such a Work while its copy differs.
    pub const DRIFTED: &str = "Drifted";
    /// On a Work and its binding, only while a copy has the annotation `flotilla.io/hold`.
    pub const HELD: &str = "Held";
    pub const HEALTHY: &str = "Healthy";
    pub const RECONCILING: &str = "Reconciling";
    pub const STALLED: &str = "Stalled";
    pub const READY: &str = "Ready";
    pub const COMPLETE_API_ENABLEMENTS: &str = "CompleteAPIEnablements";
    /// False on a deleted Cluster while something holds up its removal.
    pub const REMOVABLE: &str = "Removable";
    /// On a Cluster, only once whoever writes to the member has stopped for a pause.
    pub const PAUSED: &str = "Paused";
    /// On a Cluster, only while it is paused because the member holds something newer than the control plane knows.
    pub const RESTORED: &str = "Restored";
}

/// Condition reasons.
pub mod reason {
    pub const SUCCESS: &str = "Success";
    pub const NO_CLUSTER_FIT: &str = "NoClusterFit";
    pub const UNSCHEDULABLE: &str = "Unschedulable";
    pub const QUOTA_EXCEEDED: &str = "QuotaExceeded";
    pub const SCHEDULER_ERROR: &str = "SchedulerError";
    pub const FULLY_APPLIED_SUCCESS: &str = "FullyAppliedSuccess";
    pub const FULLY_APPLIED_FAILED: &str = "FullyAppliedFailed";
    /// Every copy that is not applied is only observed, or is held.
    pub const LEFT_ALONE: &str = "LeftAlone";
    pub const NOTHING_MATCHED: &str = "NothingMatched";
    pub const APPLIED_SUCCESSFUL: &str = "AppliedSuccessful";
    pub const APPLIED_FAILED: &str = "AppliedFailed";
    /// On a deleted Work: its Namespace or CRD holds something that may yet go.
    pub const STILL_OCCUPIED: &str = "StillOccupied";
    /// On a deleted Work: its Namespace or CRD stays on the member for good.
    pub const KEPT_ON_MEMBER: &str = "KeptOnMember";
    pub const DISPATCHING: &str = "Dispatching";
    pub const SUSPEND_DISPATCHING: &str = "SuspendDispatching";
    /// On a Work: a write to its member waits for `flotilla resume`.
    pub const PAUSED: &str = "Paused";
    pub const CLUSTER_READY: &str = "ClusterReady";
    pub const CLUSTER_NOT_READY: &str = "ClusterNotReady";
    pub const CLUSTER_NOT_REACHABLE: &str = "ClusterNotReachable";
    pub const CREDENTIAL_REFUSED: &str = "CredentialRefused";
    pub const AWAITING_APPROVAL: &str = "AwaitingApproval";
    pub const STATUS_COLLECTION_FAILED: &str = "StatusCollectionFailed";
}

pub mod namespace {
    /// The control plane's own objects, such as its lease.
    pub const SYSTEM: &str = "karmada-system";
    /// The members' credentials.
    pub const CLUSTER: &str = "karmada-cluster";
}
