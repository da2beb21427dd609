//! Rules of what Flotilla adds to a policy, a binding and a Work.

use flotilla_api::policy::{Drift, PropagationSpec};
use flotilla_object::syntax;

use super::{Findings, findings::each};
use crate::{
    apply::drift::ignored,
    place::{failover, schedule::Strategy},
};

const MOST_IGNORED: usize = 100;

pub(super) fn rules(spec: &PropagationSpec, findings: &mut Findings) {
    let (own, strategy) = (&spec.flotilla, Strategy::asked_by(&spec.placement));
    drift(&own.drift, findings);
    for (field, is_set) in
        [("perCluster", own.per_cluster != Default::default()), ("distinctOrdinals", own.distinct_ordinals)]
    {
        if is_set && !strategy.divides() {
            findings.refuse(format!("spec.flotilla.{field}"), "goes only with replicaSchedulingType: Divided");
        }
    }
    let floor = own.per_cluster.min_replicas.unwrap_or(0);
    findings.at_least("spec.flotilla.perCluster.minReplicas", floor, 0);
    if let Some(ceiling) = own.per_cluster.max_replicas {
        findings.at_least("spec.flotilla.perCluster.maxReplicas", ceiling, floor.max(1).into());
    }
    if let Some(prefer) = &own.prefer {
        findings.check("spec.flotilla.prefer.label", syntax::label_key(&prefer.label));
        if strategy != Strategy::Aggregated && spec.placement.spread_constraints.iter().all(|it| it.max_groups == 0) {
            findings.warn("spec.flotilla.prefer", "has no choice to make without Aggregated or a maxGroups");
        }
    }
    if let Some(failback) = own.failback {
        findings.at_least("spec.flotilla.failback.afterSeconds", failback.seconds(), 0);
        if spec.failover.as_ref().is_some_and(failover::purges_directly) {
            let why =
                "starts the new copy before the old one goes, which purgeMode: Directly forbids; drop one of them";
            findings.refuse("spec.flotilla.failback", why);
        }
    }
    if own.preempt && spec.schedule_priority.is_none() {
        findings.refuse("spec.flotilla.preempt", "needs spec.schedulePriority");
    }
    if own.preempt && !strategy.needs_room() {
        let why = "goes only with a placement that looks at free capacity: Aggregated, or dynamicWeight";
        findings.refuse("spec.flotilla.preempt", why);
    }
}

pub(super) fn drift(drift: &Drift, findings: &mut Findings) {
    let list = "spec.flotilla.drift.ignoreFields";
    if drift.ignore_fields.len() > MOST_IGNORED {
        return findings.refuse(list, format!("may have at most {MOST_IGNORED} entries; use * or a shorter path"));
    }
    each(list, &drift.ignore_fields).for_each(|(at, path)| findings.check(at, ignored::check(path)));
}
