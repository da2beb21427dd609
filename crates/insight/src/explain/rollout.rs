//! The rollouts that cover a template, and the gate that keeps its latest edit from a cluster.

use flotilla_api::{
    keys::{condition, reason},
    rollout::{ClusterState, Phase, RolloutPolicy},
};
use flotilla_object::Conditions;
use flotilla_plan::{
    reason::Problem,
    rollout::{self, Rollout},
};

use super::{Case, Explanation, State, Step};

pub(super) fn tell(case: &Case, story: &mut Explanation) {
    let withheld = case.works.problems.iter().filter(|(_, problem)| matches!(problem, Problem::Unreleased(_)));
    let mut lacking =
        Vec::from_iter(withheld.map(|it| it.0).chain(case.works.behind.iter().flat_map(|it| &it.clusters)));
    lacking.sort();
    let covers = case.snapshot.covers.iter().filter(|it| it.is_covered() || it.rollout.holds(case.snapshot.id));
    for Rollout { policy, .. } in covers.map(|cover| &*cover.rollout) {
        let said = policy.status.conditions.of_type(condition::READY).map_or("It has yet to start", |it| &it.message);
        let state = match (&case.works.stoppage, lacking.is_empty()) {
            (Some(_), _) => State::Failed,
            (None, false) => State::Waiting,
            (None, true) => State::Note,
        };
        if state != State::Note {
            story.advise(advice(policy));
        }
        let clusters = lacking.iter().filter_map(|name| {
            let stage = &rollout::stage_of(policy, case.snapshot.cluster(name)?).name;
            let release = policy.status.cluster(name).map_or(policy.status.stable_release, |it| it.release);
            Some(Step::new(State::Waiting, format!("{name}, in stage {stage}, is given release {release}")))
        });
        story.steps.push(Step::new(state, format!("{} covers it: {said}", policy.title())).with(clusters));
    }
}

fn advice(RolloutPolicy { metadata, status, .. }: &RolloutPolicy) -> String {
    let run = |verb: &str| match metadata.namespace.as_str() {
        "" => format!("`flotilla rollout {verb} clusterrolloutpolicy/{}`", metadata.name),
        namespace => format!("`flotilla rollout {verb} {} -n {namespace}`", metadata.name),
    };
    let needs_approval =
        status.conditions.of_type(condition::READY).is_some_and(|it| it.reason == reason::AWAITING_APPROVAL);
    let failed = status.clusters.iter().find(|cluster| cluster.state == ClusterState::Failed);
    match status.phase {
        _ if needs_approval => format!("if release {} is good, run {}.", status.release, run("approve")),
        Some(Phase::Paused) => format!("run {}.", run("resume")),
        Some(Phase::Halted | Phase::RolledBack) => {
            let place = failed.map_or("elsewhere".into(), |cluster| format!("on {}", cluster.name));
            format!("correct the objects, or if the cause lay {place} and has gone, run {}.", run("retry"))
        }
        _ => format!("wait, or follow it with {}.", run("status -w")),
    }
}
