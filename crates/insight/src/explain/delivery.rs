//! The last part of an explanation: what the copies need beside them, and what became of each.

use flotilla_api::{
    binding::{AggregatedStatusItem, Binding, Health},
    keys::{annotation, condition},
    names::{self, Identity},
    work::Work,
};
use flotilla_object::Conditions;
use flotilla_plan::{
    apply::{drift, removal},
    claim::bind,
    interpret::{Interpreter, Kind},
    place::handover::Stay,
    reason::{Problem, Problems, Wait},
    render::RenderError,
    report::verdict::{self, Delivery, Target},
};

use super::{Case, Explanation, State, Step, cluster::resume, pause, sentence};

const STOP_OBSERVING: &str = "look at `flotilla diff`, and then change the policy's drift mode.";

pub(super) fn tell(case: &Case, story: &mut Explanation) {
    let held = || case.snapshot.works.iter().filter_map(|work| names::cluster_of(&work.metadata.namespace));
    let targets: Vec<&str> = match case.binding {
        _ if case.snapshot.is_automatic() => {
            case.snapshot.allowed().iter().map(|it| it.metadata.name.as_str()).collect()
        }
        Some(binding) => bind::targets(binding),
        None => held().collect(),
    };
    dependencies(case, &targets, story);
    let recorded = case.webhook.as_ref().map(|hook| recorded_problems(case, hook, story));
    let problems = recorded.as_ref().unwrap_or(&case.works.problems);
    for name in &targets {
        let step = member(case, &case.snapshot.target(name, problems), story);
        story.steps.push(step);
    }
    let tasks = case.binding.map_or(&[][..], |binding| &binding.spec.graceful_eviction_tasks);
    let is_evicted = |name: &str| tasks.iter().any(|task| task.from_cluster == name);
    if let Some(binding) = case.binding.filter(|_| !case.snapshot.is_automatic()) {
        for (name, stay) in case.works.staying.iter().filter(|(name, _)| !is_evicted(name)) {
            staying(case, name, *stay, story);
        }
        if let Some(shortfall) = case.snapshot.shortfall(&case.snapshot.targets(binding, problems)) {
            story.add(State::Failed, shortfall.to_string(), "add a cluster to the policy, or delete the Job.");
        }
    }
    for name in held().filter(|name| !targets.contains(name) && !is_evicted(name)) {
        let Some(work) = case.snapshot.work_in(name).filter(|work| work.metadata.is_terminating()) else { continue };
        let why = verdict::attempt(work).filter(|(applied, _)| !applied).map_or("its copy is being removed", |it| it.1);
        let advice = match removal::obstacle(work) {
            Some(_) => format!("move or delete what it holds on {name}."),
            None if case.snapshot.is_paused(name) => resume(name),
            None if drift::held(work).is_some() => release(name),
            None => format!("if this lasts, check that {name} is ready."),
        };
        story.add(State::Waiting, format!("{name}: no longer a target; {why}"), advice);
    }
}

fn staying(case: &Case, name: &str, stay: Stay, story: &mut Explanation) {
    let (text, advice) = (
        sentence(stay.describe(name)),
        match stay {
            Stay::LeftBehind => {
                format!("if its data is not needed, run `{}`.", removal::command(case.snapshot.id, name))
            }
            Stay::Suspended => "take the suspension off the policy.".into(),
            Stay::Observed => STOP_OBSERVING.into(),
            Stay::Absent | Stay::Eviction => format!("bring {name} back, or unjoin it."),
            Stay::Replacement | Stay::Replicas(_) => "wait for the new copies.".into(),
        },
    );
    if stay == Stay::LeftBehind {
        let removal = Step::new(State::Note, format!("to delete it: {}", removal::command(case.snapshot.id, name)));
        story.steps.push(Step::new(State::Note, text).with([removal]));
        story.advise(advice);
    } else {
        story.add(State::Waiting, text, advice);
    }
}

/// Only the control plane calls the webhook, so what came of that is read from the binding's status.
fn recorded_problems(case: &Case, hook: &str, story: &mut Explanation) -> Problems {
    let Some(Binding { status, .. }) = case.binding else { return Problems::new() };
    // The member has no complaint, and is being sent to, so the fault lies before it.
    let is_unsent = |item: &&AggregatedStatusItem| {
        let accepted = |work: &Work| verdict::attempt(work).is_some_and(|(applied, _)| applied);
        !item.applied_message.is_empty() && case.snapshot.work_in(&item.cluster_name).is_none_or(accepted)
    };
    let unsent = status.aggregated_status.iter().filter(is_unsent);
    let problems =
        Problems::from_iter(unsent.map(|it| (it.cluster_name.clone(), Problem::Recorded(it.applied_message.clone()))));
    // What fails it as a whole, and has no cause that can be seen from here, is the webhook's answer too.
    let has_other_cause = case.decided.hold.is_some()
        || status.conditions.of_type(condition::SCHEDULED).is_some_and(|it| !it.is_true())
        || case
            .decided
            .agenda
            .waits
            .iter()
            .any(|wait| matches!(wait, Wait::SchedulingSuspended | Wait::OtherScheduler(_)))
        || status.aggregated_status.iter().any(|item| !item.applied);
    let applied = status.conditions.of_type(condition::FULLY_APPLIED).filter(|it| !it.is_true());
    if let Some(failed) = applied.filter(|_| !problems.is_empty() || !has_other_cause) {
        story.add(State::Failed, &failed.message, format!("check the interpreter webhook {hook}."));
    }
    problems
}

/// An object that is referred to may be optional, or made on the members, so its lack is a fault only beside one.
fn dependencies(case: &Case, targets: &[&str], story: &mut Explanation) {
    let Some(binding) = case.binding.filter(|_| !targets.is_empty()) else { return };
    let (follows, ails) =
        (binding.spec.propagate_deps, case.snapshot.works.iter().any(|it| verdict::health(it) == Health::Unhealthy));
    let mut needed =
        Vec::from_iter(case.world.needs_of(case.snapshot.id).iter().flat_map(|it| it.dependencies.clone()));
    if !follows && ails {
        needed = case.world.interpreter.dependencies(case.template).unwrap_or_default();
    }
    // Only the bindings of its own namespace have been read.
    let named = needed.iter().filter(|it| !it.name.is_empty() && it.namespace == case.snapshot.id.namespace);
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
            _ if let Some(item) = refused.filter(|it| case.snapshot.is_paused(&it.cluster_name)) => {
                steps.push(Step::new(
                    State::Waiting,
                    format!("{name} on {}: {}", item.cluster_name, item.applied_message),
                ));
                story.advise(resume(&item.cluster_name));
                continue;
            }
            _ if let Some(item) = refused.filter(|it| case.snapshot.is_ready(&it.cluster_name)) => {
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

fn member(case: &Case, target: &Target, story: &mut Explanation) -> Step {
    let Target { cluster: name, ready, work, .. } = *target;
    let readiness = case.snapshot.cluster(name).and_then(|cluster| cluster.status.conditions.of_type(condition::READY));
    let item = target.item(case.snapshot.id);
    let is_suspended = work.is_some_and(|work| work.spec.suspend_dispatching == Some(true));

    let delivery = target.delivery();
    let told = |state, advice: String| (state, delivery.to_string(), Some(advice));
    let (state, text, advice) = match delivery {
        Delivery::Unsent(Problem::Render(RenderError::Override(error))) if error.lacks_value => {
            told(State::Failed, format!("give the Cluster {name} that value, or leave it out of the rule."))
        }
        Delivery::Unsent(Problem::Render(RenderError::Override(_))) => {
            told(State::Failed, "correct that override.".into())
        }
        Delivery::Unsent(Problem::Barred(tenant)) => {
            told(State::Failed, format!("place it on a cluster that the Tenant {tenant} allows."))
        }
        Delivery::Unsent(Problem::Unreleased(_)) => (State::Waiting, delivery.to_string(), None),
        Delivery::Unsent(_) => told(State::Failed, format!("remove what keeps it from being sent to {name}.")),
        Delivery::Refused(_) => {
            told(State::Failed, format!("correct the object, or change what {name} refuses it for."))
        }
        _ if !ready => {
            let why = readiness.map_or("it has not reported yet", |ready| &ready.message);
            (State::Waiting, format!("{}: {why}", Delivery::NotReady), Some(format!("bring {name} back.")))
        }
        Delivery::Suspended => told(State::Waiting, "take the suspension off the policy.".into()),
        Delivery::Observed => told(State::Waiting, STOP_OBSERVING.into()),
        Delivery::Held(_) => told(State::Waiting, release(name)),
        Delivery::Paused(_) => told(State::Waiting, resume(name)),
        Delivery::Pending | Delivery::NotReady => told(State::Waiting, "wait a moment.".into()),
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
            let (detail, advice) = match case.clues.symptoms.get(name) {
                Some(symptom) => (format!("{detail}; {}", symptom.text), symptom.advice.clone()),
                None => (detail, advice),
            };
            (State::Failed, format!("applied, but not healthy{detail}"), Some(advice))
        }
        Delivery::Applied if let Some(fields) = work.and_then(verdict::dropped) => {
            let advice = format!("upgrade the CRD, or Kubernetes, on {name}; the fields then follow by themselves.");
            (State::Failed, format!("applied, but without {fields}, which it has no place for"), Some(advice))
        }
        Delivery::Applied if case.works.behind.iter().flat_map(|it| &it.clusters).any(|it| it == name) => {
            (State::Waiting, "applied, as an earlier release has it".into(), None)
        }
        Delivery::Applied if is_suspended => (State::Ok, "applied; further changes are suspended".into(), None),
        Delivery::Applied => (State::Ok, "applied".into(), None),
    };
    advice.into_iter().for_each(|advice| story.advise(advice));
    let mut notes = Vec::from_iter(work.into_iter().flat_map(overridden).chain(pause::note(case, name)));
    if let Some(why) = work.and_then(drift::held).filter(|_| !matches!(delivery, Delivery::Held(_))) {
        notes.push(Step::new(State::Waiting, Delivery::Held(why).to_string()));
        story.advise(release(name));
    }
    if let Some(how) = work.and_then(drift::reported) {
        notes.push(Step::new(State::Waiting, how));
        story.advise("look at `flotilla diff`; then put the change in the object, or undo it with `flotilla sync`.");
    }
    Step::new(state, format!("{name}: {text}")).with(notes)
}

fn release(cluster: &str) -> String {
    format!("when you are done, remove the annotation {} from the copy on {cluster}.", annotation::HOLD)
}

fn overridden(work: &Work) -> Vec<Step> {
    let names = crate::dossier::overrides_of(work);
    names.into_iter().map(|name| Step::new(State::Note, format!("overridden by {name}"))).collect()
}
