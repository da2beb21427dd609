//! The last part of an explanation: what the copies need beside them, and what became of each.

use std::collections::BTreeMap;

use flotilla_api::{
    binding::Health,
    keys::{annotation, condition},
    names::{self, Identity},
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt};
use serde_json::Value;

use super::{Case, Explanation, State, Step};
use crate::{
    apply::removal,
    claim::bind,
    interpret::{Interpreter, Kind},
    place::handover::Stay,
    report::verdict::{self, Delivery, Target},
};

pub(super) fn tell(case: &Case, story: &mut Explanation) {
    let held = || case.pass.works.iter().filter_map(|work| names::cluster_of(&work.metadata.namespace));
    let targets: Vec<&str> = match case.binding {
        _ if case.pass.is_automatic() => case.world.clusters.keys().map(String::as_str).collect(),
        Some(binding) => bind::targets(binding),
        None => held().collect(),
    };
    dependencies(case, &targets, story);
    let problems = problems(case, story);
    for name in &targets {
        let step = member(case, name, problems.get(*name), story);
        story.steps.push(step);
    }
    let tasks = case.binding.map_or(&[][..], |binding| &binding.spec.graceful_eviction_tasks);
    let is_evicted = |name: &str| tasks.iter().any(|task| task.from_cluster == name);
    if let Some(binding) = case.binding.filter(|_| !case.pass.is_automatic()) {
        let known = case.pass.targets(binding, &problems);
        for (name, stay) in case.pass.prune(binding, &known).staying.iter().filter(|(name, _)| !is_evicted(name)) {
            staying(case, name, *stay, story);
        }
        if let Some(shortfall) = case.pass.shortfall(&known) {
            story.add(State::Failed, shortfall, "add a cluster to the policy, or delete the Job.");
        }
    }
    for name in held().filter(|name| !targets.contains(name) && !is_evicted(name)) {
        let Some(work) = case.pass.work_in(name).filter(|work| work.metadata.is_terminating()) else { continue };
        let why = verdict::attempt(work).filter(|(applied, _)| !applied).map_or("its copy is being removed", |it| it.1);
        let advice = match removal::obstacle(work) {
            Some(_) => format!("move or delete what it holds on {name}."),
            None => format!("if this lasts, check that {name} is ready."),
        };
        story.add(State::Waiting, format!("{name}: no longer a target; {why}"), advice);
    }
}

fn staying(case: &Case, name: &str, stay: Stay, story: &mut Explanation) {
    let (mut text, advice) = (
        stay.describe(name),
        match stay {
            Stay::LeftBehind => format!("if its data is not needed, run `{}`.", removal::command(case.pass.id, name)),
            Stay::Suspended => "take the suspension off the policy.".into(),
            Stay::Absent | Stay::Eviction => format!("bring {name} back, or unjoin it."),
            Stay::Replacement | Stay::Replicas(_) => "wait for the new copies.".into(),
        },
    );
    text[..1].make_ascii_uppercase();
    if stay == Stay::LeftBehind {
        let removal = Step::new(State::Note, format!("to delete it: {}", removal::command(case.pass.id, name)));
        story.steps.push(Step::new(State::Note, text).with([removal]));
        story.advise(advice);
    } else {
        story.add(State::Waiting, text, advice);
    }
}

/// By cluster, why its Work cannot be rendered.
fn problems(case: &Case, story: &mut Explanation) -> BTreeMap<String, String> {
    let Some(hook) = &case.webhook else {
        let frozen = case.binding.is_some_and(bind::is_released);
        return case.pass.render(case.binding, frozen, &case.world.overrides_for(case.pass.id)).1;
    };
    // Only the control plane calls the webhook, so what came of that is read from the binding.
    let applied = case.binding.and_then(|binding| binding.status.conditions.of_type(condition::FULLY_APPLIED));
    if let Some(failed) = applied.filter(|it| !it.is_true() && it.message.contains("by the webhook")) {
        story.add(State::Failed, &failed.message, format!("check the interpreter webhook {hook}."));
    }
    let items = case.binding.iter().flat_map(|binding| &binding.status.aggregated_status);
    let is_accepted = |name: &str| case.pass.work_in(name).is_none_or(|it| verdict::attempt(it).is_some_and(|it| it.0));
    let failed = items.filter(|item| !item.applied_message.is_empty() && is_accepted(&item.cluster_name));
    failed.map(|item| (item.cluster_name.clone(), item.applied_message.clone())).collect()
}

/// An object that is referred to may be optional, or made on the members, so its lack is a fault only beside one.
fn dependencies(case: &Case, targets: &[&str], story: &mut Explanation) {
    let Some(binding) = case.binding.filter(|_| !targets.is_empty()) else { return };
    let (follows, ails) =
        (binding.spec.propagate_deps, case.pass.works.iter().any(|it| verdict::health(it) == Health::Unhealthy));
    let mut needed = Vec::from_iter(case.world.needs_of(case.pass.id).iter().flat_map(|it| it.dependencies.clone()));
    if !follows && ails {
        needed = case.world.interpreter.dependencies(case.template).unwrap_or_default();
    }
    // Only the bindings of its own namespace have been read.
    let named = needed.iter().filter(|it| !it.name.is_empty() && it.namespace == case.pass.id.namespace);
    let named = named.map(|it| Identity::new(&it.api_version, &it.kind, &it.namespace, &it.name));
    let mut steps = Vec::new();
    for id in std::collections::BTreeSet::from_iter(named) {
        let (own, name) = (case.world.bindings.get(&id), format!("{} {}", id.kind, id.name));
        steps.extend(own.iter().flat_map(|own| removal::left_behind_on(own)).map(|cluster| {
            let command = removal::command(&id, cluster);
            Step::new(State::Note, format!("{name} is left behind on {cluster}; to delete it: {command}"))
        }));
        let items = own.iter().flat_map(|own| &own.status.aggregated_status);
        let arrived = Vec::from_iter(items.filter(|item| item.applied).map(|item| item.cluster_name.as_str()));
        let lacking = Vec::from_iter(targets.iter().copied().filter(|name| !arrived.contains(name))).join(", ");
        let mut items = own.iter().flat_map(|own| &own.status.aggregated_status);
        let refused =
            items.find(|it| targets.contains(&&*it.cluster_name) && !it.applied && !it.applied_message.is_empty());
        let run_why = format!("run `flotilla why {}/{}`.", id.kind.to_lowercase(), id.name);
        let (text, advice) = match (own, follows) {
            _ if lacking.is_empty() => {
                steps.push(Step::new(State::Ok, name));
                continue;
            }
            (None, true) => (format!("{name} is not on the control plane"), format!("create the {name}.")),
            _ if let Some(item) = refused.filter(|it| is_ready(case, &it.cluster_name)) => {
                steps.push(Step::new(
                    State::Failed,
                    format!("{name} on {}: {}", item.cluster_name, item.applied_message),
                ));
                story.advise(run_why);
                continue;
            }
            (Some(_), true) => (format!("{name} has not arrived on {lacking}"), run_why),
            (_, false) => (
                format!("{name} is not propagated to {lacking}"),
                format!("set propagateDeps on the policy, unless the members have their own {name}."),
            ),
        };
        steps.push(Step::new(if ails { State::Failed } else { State::Note }, text));
        if ails {
            story.advise(advice);
        }
    }
    if !steps.is_empty() {
        story.steps.push(Step::new(State::Note, "It needs").with(steps));
    }
}

fn member(case: &Case, name: &str, problem: Option<&String>, story: &mut Explanation) -> Step {
    let work = case.pass.work_in(name);
    let readiness = case.pass.cluster(name).and_then(|cluster| cluster.status.conditions.of_type(condition::READY));
    let ready = readiness.is_some_and(|ready| ready.is_true());
    let target = Target { cluster: name, ready, work, problem: problem.map(String::as_str) };
    let item = target.item(case.pass.id);
    let is_suspended = work.is_some_and(|work| work.spec.suspend_dispatching == Some(true));

    let (state, text, advice) = match target.delivery() {
        Delivery::Failed(why) => {
            let advice = match problem {
                Some(why) if why.contains("OverridePolicy ") => "correct that override.".into(),
                Some(_) => format!("remove what keeps it from being sent to {name}."),
                None => format!("correct the object, or change what {name} refuses it for."),
            };
            (State::Failed, why.to_owned(), Some(advice))
        }
        _ if !ready => {
            let why = readiness.map_or("it has not reported yet", |ready| &ready.message);
            (State::Waiting, format!("the cluster is not ready: {why}"), Some(format!("bring {name} back.")))
        }
        Delivery::Paused(why) => (State::Waiting, why.into(), Some("take the suspension off the policy.".into())),
        Delivery::Pending => (State::Waiting, "not applied yet".into(), Some("wait a moment.".into())),
        Delivery::Applied if item.health == Health::Unhealthy => {
            let detail =
                item.status.as_ref().and_then(verdict::ailment).map(|it| format!(": {it}")).unwrap_or_default();
            let (detail, advice) = match Kind::of(case.template) {
                Some(Kind::PersistentVolumeClaim) => (
                    ": it is not bound".into(),
                    format!("check its storage class on {name}; some bind only for a pod."),
                ),
                Some(Kind::Service | Kind::Ingress) => {
                    (": it has no address".into(), format!("check that {name} has a controller which gives it one."))
                }
                _ => (detail, format!("look at its pods and events on {name}.")),
            };
            story.ailing.insert(name.into());
            let (detail, advice) = match case.world.members.get(name).and_then(|it| it.symptoms.get(case.pass.id)) {
                Some(symptom) => (format!("{detail}; {}", symptom.text), symptom.advice.clone()),
                None => (detail, advice),
            };
            (State::Failed, format!("applied, but not healthy{detail}"), Some(advice))
        }
        Delivery::Applied if let Some(fields) = work.and_then(verdict::dropped) => {
            let advice = format!("upgrade the CRD, or Kubernetes, on {name}; the fields then follow by themselves.");
            (State::Failed, format!("applied, but without {fields}, which it has no place for"), Some(advice))
        }
        Delivery::Applied if is_suspended => (State::Ok, "applied; further changes are suspended".into(), None),
        Delivery::Applied => (State::Ok, "applied".into(), None),
    };
    advice.into_iter().for_each(|advice| story.advise(advice));
    Step::new(state, format!("{name}: {text}")).with(work.into_iter().flat_map(overridden))
}

fn is_ready(case: &Case, name: &str) -> bool {
    case.pass.cluster(name).is_some_and(|cluster| cluster.status.conditions.is_true(condition::READY))
}

fn overridden(work: &Work) -> Vec<Step> {
    let scopes = [(annotation::APPLIED_CLUSTER_OVERRIDES, "Cluster"), (annotation::APPLIED_OVERRIDES, "")];
    let mut names = Vec::new();
    for (key, scope) in scopes {
        let listed: Vec<Value> =
            work.metadata.annotation(key).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        names.extend(listed.iter().map(|entry| format!("{scope}OverridePolicy {}", entry.str_at(&["policyName"]))));
    }
    names.dedup();
    names.into_iter().map(|name| Step::new(State::Note, format!("overridden by {name}"))).collect()
}
