//! What stands in the way of one cluster.

use flotilla_api::{cluster::Cluster, keys::condition};
use flotilla_object::{Conditions, Taint};

use super::{Explanation, State, Step};
use crate::overview;

pub fn explain_cluster(cluster @ Cluster { metadata, spec, status }: &Cluster) -> Explanation {
    let name = &metadata.name;
    let mut story = Explanation { object: format!("Cluster {name}"), ..Explanation::default() };
    let denied = |type_| status.conditions.of_type(type_).filter(|it| !it.is_true()).map(|it| &it.message);
    if metadata.is_terminating() {
        let why = denied(condition::REMOVABLE).map(|why| format!(": {why}")).unwrap_or_default();
        story.add(
            State::Waiting,
            format!("It is being removed{why}"),
            format!("if this lasts, run `flotilla unjoin {name}`."),
        );
    }
    match status.conditions.of_type(condition::READY) {
        Some(ready) if ready.is_true() => story.steps.push(Step::new(State::Ok, "It is ready")),
        ready => {
            let since = ready.map(|it| format!(" since {}: {}", it.last_transition_time, it.message));
            let text = format!("It is not ready{}", since.as_deref().unwrap_or(": it has not reported yet"));
            story.add(State::Failed, text, format!("bring {name} back; `flotilla doctor` checks its credential."));
        }
    }
    if let Some(state) = overview::paused(cluster) {
        story.add(State::Waiting, format!("It is {state}"), resume(name));
    }
    for stray in overview::strays(cluster) {
        let advice = format!("apply its template and policy again, or run `{}`.", stray.command);
        story.add(
            State::Failed,
            format!("It has {}, which the control plane does not know there", stray.object),
            advice,
        );
    }
    if let Some(why) = denied(condition::COMPLETE_API_ENABLEMENTS) {
        story.add(State::Failed, format!("Not all its APIs are known: {why}"), "mend or delete that APIService there.");
    }
    for taint in &spec.taints {
        let effect = if taint.effect == Taint::NO_EXECUTE { "evicts" } else { "keeps away" };
        let text = format!("The taint {taint} {effect} what does not tolerate it");
        story.add(State::Waiting, text, "take the taint off when the cluster is fit for work.");
    }
    story
}

pub(super) fn resume(cluster: &str) -> String {
    format!("run `flotilla resume {cluster}`, which first shows what waits.")
}

#[cfg(test)]
mod tests {
    use flotilla_object::Condition;

    use super::*;
    use crate::sample::Sample;

    #[test]
    fn an_outage_comes_before_the_taint_that_it_causes() {
        let mut cluster = Sample::new(&[]).world.clusters["east"].clone();
        assert_eq!(explain_cluster(&cluster).next, None);
        cluster.spec.taints.push(Taint { key: "outage".into(), effect: Taint::NO_EXECUTE.into(), ..Taint::default() });
        cluster.status.conditions = vec![Condition::new(condition::READY, false, "R", "timed out")];
        let told = explain_cluster(&cluster).to_string();
        assert!(
            told.contains("timed out") && told.contains("evicts") && told.contains("Next: bring east back"),
            "{told}"
        );
    }
}
