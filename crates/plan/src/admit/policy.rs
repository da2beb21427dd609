//! Defaults and rules of propagation policies.

use flotilla_api::keys::{finalizer, label};
use flotilla_api::policy::{
    ClusterPurgeMode, FailoverBehavior, Policy, Preemption, PurgeMode, ResourceSelector, SuspendClusters,
};
use flotilla_api::resources::SERVICE_IMPORT;
use flotilla_object::{ObjectExt, syntax};
use serde_json::Value;

use super::findings::each;
use super::{Findings, Write, add_finalizer, extensions, fill, maps_at, placement, references};

const GRACE_PERIOD_SECONDS: i32 = 600;

/// The id label and the finalizer of a policy in this namespace.
fn marks(namespace: &str) -> (&'static str, &'static str) {
    match namespace {
        "" => (label::CLUSTER_POLICY_ID, finalizer::CLUSTER_POLICY),
        _ => (label::POLICY_ID, finalizer::POLICY),
    }
}

pub(super) fn defaults(policy: &mut Value, write: &Write) {
    let (id_label, finalizer) = marks(write.namespace);
    // A policy made from a copy of another must not inherit that one's claims, so a supplied id is replaced.
    if write.old.is_none_or(|old| old.label(id_label).is_none()) {
        policy.set_label(id_label, write.new_id);
        add_finalizer(policy, finalizer);
    }
    default_selector_namespaces(policy, write);
    let Some(spec) = policy.at_mut(&["spec"]) else { return };
    placement::defaults(spec);
    if let Some(failover) = spec.at_mut(&["failover", "application"])
        && matches!(failover.str_at(&["purgeMode"]), "" | "Gracefully" | "Graciously")
    {
        fill(failover, "gracePeriodSeconds", GRACE_PERIOD_SECONDS);
    }
    // An import is of no use on a member without the Service and the slices that are derived from it.
    let imports = |selector: &Value| selector.group() == SERVICE_IMPORT.group && selector.kind() == SERVICE_IMPORT.kind;
    if spec.list_at(&["resourceSelectors"]).iter().any(imports) {
        spec.set_at(&["propagateDeps"], true);
    }
}

pub(super) fn default_selector_namespaces(policy: &mut Value, write: &Write) {
    if !write.namespace.is_empty() {
        for selector in maps_at(policy, &["spec", "resourceSelectors"]) {
            fill(selector, "namespace", write.namespace);
        }
    }
}

pub(super) fn rules(object: &Value, old: Option<&Value>, findings: &mut Findings) {
    let Some(Policy { metadata, spec, .. }) = findings.read(object) else { return };
    selectors(&spec.resource_selectors, &metadata.namespace, findings);
    if spec.preemption == Preemption::Always {
        for (at, _) in each("spec.resourceSelectors", &spec.resource_selectors).filter(|(_, s)| s.name.is_empty()) {
            findings.refuse(format!("{at}.name"), "is required with preemption: Always, to limit what can be taken");
        }
    }
    placement::rules(&spec.placement, findings);
    extensions::rules(&spec, findings);
    if let Some(behavior) = &spec.failover {
        failover(behavior, findings);
        if behavior.application.is_some() && !spec.propagate_deps {
            findings.refuse("spec.propagateDeps", "must be true with failover.application");
        }
    }
    if let Some(paused) = &spec.suspension {
        suspension(paused.dispatching, paused.dispatching_on_clusters.as_ref(), findings);
    }
    for (at, name) in each("spec.dependentOverrides", &spec.dependent_overrides) {
        findings.check(at, syntax::dns_subdomain(name));
    }
    if let Some(old) = old {
        let stored = old.str_at(&["spec", "schedulerName"]);
        if !stored.is_empty() && stored != spec.scheduler_name {
            findings.refuse("spec.schedulerName", format!("cannot be changed from {stored:?}; make a new policy"));
        }
        let (id_label, _) = marks(&metadata.namespace);
        if let Some(id) = old.label(id_label).filter(|id| metadata.label(id_label) != Some(id)) {
            findings.refuse("metadata.labels", format!("{id_label} cannot be changed or removed; keep it as {id:?}"));
        }
    }
    if spec.association {
        findings.warn("spec.association", "is deprecated and has no effect");
    }
}

/// The selectors of a propagation or override policy in `namespace`.
pub(super) fn selectors(selectors: &[ResourceSelector], namespace: &str, findings: &mut Findings) {
    for (at, selector) in each("spec.resourceSelectors", selectors) {
        references::kind(&at, &selector.api_version, &selector.kind, findings);
        let is_whole = selector.is_wildcard() && selector.api_version == ResourceSelector::ANY;
        if !is_whole && (selector.kind.contains('*') || selector.api_version.contains('*')) {
            findings.refuse(&at, "can have * only as both its apiVersion and its kind");
        } else if is_whole && !selector.name.is_empty() {
            findings.refuse(format!("{at}.name"), "cannot stand beside *; name the kind, or use a labelSelector");
        }
        if !namespace.is_empty() && selector.namespace != namespace {
            let remedy = "a cluster-scoped policy can select in other namespaces";
            findings.refuse(format!("{at}.namespace"), format!("must be the policy's own, {namespace:?}; {remedy}"));
        }
        findings.label_selector(format!("{at}.labelSelector"), selector.label_selector.as_ref());
        if !selector.name.is_empty() && selector.label_selector.is_some() {
            findings.warn(format!("{at}.labelSelector"), "has no effect beside name");
        }
    }
}

pub(super) fn suspension(everywhere: Option<bool>, on: Option<&SuspendClusters>, findings: &mut Findings) {
    if everywhere == Some(true) && on.is_some_and(|on| !on.cluster_names.is_empty()) {
        findings.refuse("spec.suspension", "set either dispatching or dispatchingOnClusters, not both");
    }
}

fn failover(failover: &FailoverBehavior, findings: &mut Findings) {
    if let Some(application) = &failover.application {
        let at = "spec.failover.application";
        let toleration = application.decision_conditions.toleration_seconds;
        findings.at_least(format!("{at}.decisionConditions.tolerationSeconds"), toleration, 0);
        if let Some(seconds) = application.grace_period_seconds {
            findings.at_least(format!("{at}.gracePeriodSeconds"), seconds, 1);
            if !matches!(application.purge_mode, PurgeMode::Gracefully | PurgeMode::Graciously) {
                findings.refuse(format!("{at}.gracePeriodSeconds"), "goes only with purgeMode: Gracefully");
            }
        }
    }
    let is_direct = |mode| matches!(mode, PurgeMode::Directly | PurgeMode::Immediately);
    let application =
        failover.application.iter().map(|it| ("application", &it.state_preservation, is_direct(it.purge_mode)));
    let cluster = failover
        .cluster
        .iter()
        .map(|it| ("cluster", &it.state_preservation, it.purge_mode == ClusterPurgeMode::Directly));
    for (part, preservation, direct) in application.chain(cluster) {
        let rules = preservation.as_ref().map_or(&[][..], |preservation| &preservation.rules);
        for (at, rule) in each(format!("spec.failover.{part}.statePreservation.rules"), rules) {
            findings.check(format!("{at}.aliasLabelName"), syntax::label_key(&rule.alias_label_name));
            findings.check(format!("{at}.jsonPath"), crate::place::failover::state::check(&rule.json_path));
        }
        if !rules.is_empty() && !direct {
            let why = "is recorded in the eviction, but reaches the new copy only with purgeMode: Directly";
            findings.warn(format!("spec.failover.{part}.statePreservation"), why);
        }
    }
}
