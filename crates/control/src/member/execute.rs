//! Reconciles one Work: each manifest is applied, and the outcome becomes the Work's status.

use std::sync::Arc;

use anyhow::{Result, bail};
use flotilla_api::{
    binding::Health,
    keys::{condition, reason},
    policy::DriftMode,
    work::{Repair, Work, WorkStatus},
};
use flotilla_object::{Condition, Conditions};
use flotilla_plan::{
    apply::{dropped, removal::records},
    interpret,
    pause::withheld,
    services::survey,
};
use flotilla_runtime::{Key, Priority, clock};

use super::{
    apply::{Applier, Outcome},
    connection::Member,
    endpoints, remove,
};

pub async fn reconcile(member: Arc<Member>, key: Key, priority: Priority) -> Result<()> {
    // Every Work is queued again when the member answers.
    let Some(discovery) = member.discovery.latest().filter(|_| member.is_reachable()) else { return Ok(()) };
    let pass = member.brake.enter(|| member.courier.works.lists()).await;
    let Some(mut work) = member.courier.latest(&key, |cached| member.is_due(cached))? else { return Ok(()) };
    let reconcile = async {
        if work.metadata.is_terminating() {
            member.comparisons.forget(&key);
            return remove::work(&member, &pass, &discovery, &key, &work).await;
        }
        if let Some((namespace, name)) = survey::subject(&work) {
            return endpoints::answer(&member, &discovery, &key, &work, &Key::new(namespace, name)).await;
        }
        let (mut outcomes, stored) = (Vec::new(), work.status.clone());
        if work.status.manifest_statuses.is_empty() {
            work.status.manifest_statuses.extend(records::inherited_report(&work));
        }
        for manifest in std::mem::take(&mut work.spec.workload.manifests).into_iter().enumerate() {
            outcomes.push(Applier::new(&member, &pass, &key, priority, &work, manifest).apply(&discovery).await?);
        }
        if let Some(delay) = outcomes.iter().filter_map(|outcome| outcome.recheck).min() {
            member.lane_of(&key).into_iter().for_each(|lane| lane.add_after(key.clone(), Priority::Replay, delay));
        }
        let failure = failure(&outcomes);
        let is_withheld = outcomes.iter().any(|outcome| outcome.withheld);
        let took = failure.is_none().then(|| member.deliveries.end(&key, work.metadata.generation)).flatten();
        // The time of a suspension is the user's, not ours.
        took.filter(|_| !is_withheld).into_iter().for_each(|took| member.courier.meters.delivered(&member.name, took));
        work.status = stored;
        member.courier.report(&key, &work, status(&work, outcomes));
        match failure {
            Some(failure) => bail!(failure),
            None => Ok(()),
        }
    };
    member.courier.meters.execution.time(reconcile).await
}

fn failure(outcomes: &[Outcome]) -> Option<String> {
    let failures: Vec<&str> = outcomes.iter().filter_map(|outcome| outcome.failure.as_deref()).collect();
    (!failures.is_empty()).then(|| failures.join("; "))
}

fn status(work: &Work, outcomes: Vec<Outcome>) -> WorkStatus {
    let (mut conditions, generation, now) = (work.status.conditions.clone(), work.metadata.generation, clock::now());
    let dispatching = match work.spec.suspend_dispatching {
        Some(true) => Condition::new(condition::DISPATCHING, false, reason::SUSPEND_DISPATCHING, "Nothing is sent"),
        _ if let Some(writes) = withheld::join(outcomes.iter().filter_map(|it| it.paused.as_deref())) => {
            Condition::new(condition::DISPATCHING, false, reason::PAUSED, writes)
        }
        _ => Condition::new(condition::DISPATCHING, true, reason::DISPATCHING, "Changes are sent to the member"),
    };
    conditions.set(dispatching.at_generation(generation), now);

    // What was withheld gets no verdict, so the old one stays, with the generation that it was about.
    let applied = match failure(&outcomes) {
        Some(failure) => Some(Condition::new(condition::APPLIED, false, reason::APPLIED_FAILED, failure)),
        None if outcomes.iter().any(|outcome| outcome.withheld) => None,
        None => Some(Condition::new(condition::APPLIED, true, reason::APPLIED_SUCCESSFUL, "The member accepted it")),
    };
    applied.into_iter().for_each(|applied| conditions.set(applied.at_generation(generation), now));
    match outcomes.iter().any(|outcome| outcome.is_rejected) {
        true => {
            conditions.set(Condition::new(condition::REJECTED, true, "Rejected", "The member has turned it down"), now)
        }
        false => conditions.unset(condition::REJECTED),
    }
    match Vec::from_iter(outcomes.iter().flat_map(|outcome| outcome.dropped.iter().cloned())) {
        none if none.is_empty() => conditions.unset(condition::FIELDS_DROPPED),
        fields => conditions
            .set(Condition::new(condition::FIELDS_DROPPED, true, "NotInSchema", dropped::describe(&fields)), now),
    }
    let said = |pick: fn(&Outcome) -> Option<&str>| withheld::join(outcomes.iter().filter_map(pick));
    let drifted = said(|it| it.drift.as_deref()).filter(|_| work.spec.flotilla.drift.mode != DriftMode::Repair);
    for (type_, message) in [(condition::DRIFTED, drifted), (condition::HELD, said(|it| it.hold.as_deref()))] {
        match message {
            Some(message) => conditions.set(Condition::new(type_, true, type_, message), now),
            None => conditions.unset(type_),
        }
    }
    let last_repair =
        outcomes.iter().filter_map(|it| it.repair.clone()).fold(work.status.last_repair.clone(), |last, new| {
            Some(Repair { count: last.map_or(0, |last| last.count).saturating_add(1), ..new })
        });
    let manifest_statuses: Vec<_> = outcomes.into_iter().filter_map(|outcome| outcome.report).collect();

    // Its time is what application failover counts from, so it starts again while a rollout gets on.
    let reports = work.status.manifest_statuses.iter().zip(&manifest_statuses);
    let mut statuses = reports.filter_map(|(before, after)| before.status.as_ref().zip(after.status.as_ref()));
    if statuses.any(|(before, after)| interpret::has_advanced(before, after)) {
        conditions.unset(condition::HEALTHY);
    }
    match manifest_statuses.iter().any(|report| report.health == Health::Unhealthy) {
        true => conditions.set(Condition::new(condition::HEALTHY, false, "Unhealthy", "A copy is not healthy"), now),
        false => conditions.unset(condition::HEALTHY),
    }
    WorkStatus { conditions, manifest_statuses, last_repair }
}
