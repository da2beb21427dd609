//! Defaults and rules of FederatedHPAs and CronFederatedHPAs.

use flotilla_api::autoscaling::{
    CronFederatedHpa, CronRule, CrossVersionObjectReference, FederatedHpa, MetricIdentifier, MetricSpec, MetricTarget,
    ScalingRules,
};
use flotilla_api::resources::FEDERATED_HPA;
use flotilla_object::{ObjectExt, Quantity};
use serde_json::{Value, json};

use super::findings::each;
use super::{Findings, Write, fill};
use crate::scale::{autoscale::wire, cron};

pub(super) fn defaults(hpa: &mut Value, _: &Write) {
    let Some(spec) = hpa.at_mut(&["spec"]) else { return };
    fill(spec, "minReplicas", 1);
    let target = json!({"type": "Utilization", "averageUtilization": 80});
    fill(spec, "metrics", json!([{"type": "Resource", "resource": {"name": "cpu", "target": target}}]));
}

pub(super) fn rules(object: &Value, _: Option<&Value>, findings: &mut Findings) {
    let Some(FederatedHpa { spec, .. }) = findings.read(object) else { return };
    reference("spec.scaleTargetRef", &spec.scale_target_ref, findings);
    let least = spec.min_replicas.unwrap_or(1);
    findings.at_least("spec.minReplicas", least, 1);
    findings.at_least("spec.maxReplicas", spec.max_replicas, least.max(1).into());
    for (at, spec) in each("spec.metrics", &spec.metrics) {
        metric(&at, spec, findings);
    }
    let behavior = spec.behavior.unwrap_or_default();
    for (direction, rules) in [("scaleUp", behavior.scale_up), ("scaleDown", behavior.scale_down)] {
        pace(&format!("spec.behavior.{direction}"), &rules.unwrap_or_default(), findings);
    }
}

fn reference(at: &str, reference: &CrossVersionObjectReference, findings: &mut Findings) {
    findings.require(format!("{at}.kind"), &reference.kind);
    findings.require(format!("{at}.name"), &reference.name);
}

fn metric(at: &str, metric: &MetricSpec, findings: &mut Findings) {
    let sources = [
        ("Resource", "resource", metric.resource.as_ref().map(|source| &source.target)),
        ("ContainerResource", "containerResource", metric.container_resource.as_ref().map(|source| &source.target)),
        ("Pods", "pods", metric.pods.as_ref().map(|source| &source.target)),
        ("Object", "object", metric.object.as_ref().map(|source| &source.target)),
        ("External", "external", metric.external.as_ref().map(|source| &source.target)),
    ];
    findings.one_of(format!("{at}.type"), &metric.type_, &sources.map(|(type_, ..)| type_));
    for (type_, field, wanted) in sources {
        match (wanted, type_ == metric.type_) {
            (Some(wanted), true) => target(&format!("{at}.{field}.target"), type_, wanted, findings),
            (Some(_), false) => findings.refuse(format!("{at}.{field}"), format!("goes only with type: {type_}")),
            (None, true) => findings.refuse(format!("{at}.{field}"), format!("is required with type: {type_}")),
            (None, false) => {}
        }
    }
    let mut named = |field: &str, MetricIdentifier { name, selector }: &MetricIdentifier| {
        findings.check(format!("{at}.{field}.metric.name"), wire::segment(name).map(drop));
        findings.label_selector(format!("{at}.{field}.metric.selector"), selector.as_ref());
    };
    metric.pods.iter().for_each(|source| named("pods", &source.metric));
    metric.object.iter().for_each(|source| named("object", &source.metric));
    metric.external.iter().for_each(|source| named("external", &source.metric));
}

fn target(at: &str, source: &str, target: &MetricTarget, findings: &mut Findings) {
    findings.one_of(format!("{at}.type"), &target.type_, &["Utilization", "Value", "AverageValue"]);
    let utilization = target.average_utilization.map(|percent| Quantity::from_units(percent.into()));
    let amounts =
        [("value", target.value), ("averageValue", target.average_value), ("averageUtilization", utilization)];
    let usable: &[&str] = match source {
        "Pods" => &["averageValue"],
        "Object" | "External" => &["value", "averageValue"],
        _ => &["averageUtilization", "averageValue"],
    };
    if !amounts.iter().any(|(field, amount)| amount.is_some() && usable.contains(field)) {
        findings.refuse(at, format!("needs {}", usable.join(" or ")));
    }
    for (field, _) in amounts.iter().filter(|(_, amount)| amount.is_some_and(|amount| amount.nanos() <= 0)) {
        findings.refuse(format!("{at}.{field}"), "must be positive");
    }
}

fn pace(at: &str, rules: &ScalingRules, findings: &mut Findings) {
    if let Some(seconds) = rules.stabilization_window_seconds {
        findings.within(format!("{at}.stabilizationWindowSeconds"), seconds, 0..=3600);
    }
    if rules.tolerance.is_some_and(Quantity::is_negative) {
        findings.refuse(format!("{at}.tolerance"), "must not be negative");
    }
    if let Some(choice) = &rules.select_policy {
        findings.one_of(format!("{at}.selectPolicy"), choice, &["Max", "Min", "Disabled"]);
    }
    for (at, policy) in each(format!("{at}.policies"), &rules.policies) {
        findings.one_of(format!("{at}.type"), &policy.type_, &["Pods", "Percent"]);
        findings.at_least(format!("{at}.value"), policy.value, 1);
        findings.within(format!("{at}.periodSeconds"), policy.period_seconds, 1..=1800);
    }
}

pub(super) fn cron_rules(object: &Value, _: Option<&Value>, findings: &mut Findings) {
    let Some(CronFederatedHpa { spec, .. }) = findings.read(object) else { return };
    reference("spec.scaleTargetRef", &spec.scale_target_ref, findings);
    let moves_bounds = cron::moves_bounds(&spec);
    if moves_bounds {
        findings.one_of("spec.scaleTargetRef.kind", &spec.scale_target_ref.kind, &[&FEDERATED_HPA.kind]);
    }
    findings.unique("spec.rules", spec.rules.iter().map(|rule| &rule.name));
    for (at, rule) in each("spec.rules", &spec.rules) {
        findings.check(format!("{at}.schedule"), rule.schedule.parse::<cron::Expression>().map(drop));
        if let Some(zone) = &rule.time_zone {
            findings.check(format!("{at}.timeZone"), cron::time_zone(zone).map(drop));
        }
        let idle = match moves_bounds {
            true => rule.target_replicas.map(|_| "targetReplicas has no effect on a FederatedHPA"),
            false => {
                rule.target_min_replicas.or(rule.target_max_replicas).map(|_| "bounds have no effect on a workload")
            }
        };
        idle.into_iter().for_each(|message| findings.warn(&at, message));
        match rule.target_replicas {
            _ if moves_bounds => bounds(&at, rule, findings),
            Some(replicas) => findings.at_least(format!("{at}.targetReplicas"), replicas, 0),
            None => findings.refuse(format!("{at}.targetReplicas"), "is required to scale a workload"),
        }
    }
}

fn bounds(at: &str, rule: &CronRule, findings: &mut Findings) {
    if rule.target_min_replicas.or(rule.target_max_replicas).is_none() {
        findings.refuse(at, "needs targetMinReplicas or targetMaxReplicas to change a FederatedHPA");
    }
    let least = rule.target_min_replicas.unwrap_or(1);
    findings.at_least(format!("{at}.targetMinReplicas"), least, 1);
    if let Some(most) = rule.target_max_replicas {
        findings.at_least(format!("{at}.targetMaxReplicas"), most, least.max(1).into());
    }
}
