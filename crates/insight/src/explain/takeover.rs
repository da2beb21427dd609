//! What is still as Karmada left it, and what Karmada's agents do not do.

use flotilla_api::{cluster::SyncMode, names};
use flotilla_plan::{inherit, reason::Wait};

use super::{Case, Explanation, State, Step, sentence};

/// The guards that run on the member's side, and so are missing where Karmada's agent runs.
pub const AGENT_LACKS: &str = "it deletes a copy whenever its Work is deleted, even a volume claim or a Namespace that \
    holds something; it takes another control plane's copies for its own; it ignores a pause, and notices no restore; it reports no dropped \
    fields; and it sends no endpoints for services across clusters";

pub(super) fn tell(case: &Case, story: &mut Explanation) {
    let inherited = case.decided.agenda.waits.iter().filter(|wait| matches!(wait, Wait::Inherited(_)));
    story.steps.extend(inherited.map(|wait| Step::new(State::Note, sentence(wait))));
    let mut by_agent = Vec::new();
    for work in case.snapshot.works {
        let Some(name) = names::cluster_of(&work.metadata.namespace) else { continue };
        if let Some(fields) = inherit::work::held_back(work) {
            let text =
                format!("{name} keeps what Karmada sent until the object next changes; then these change: {fields}");
            story.steps.push(Step::new(State::Note, text));
        }
        // Our own agent records a digest of all that it has applied.
        let is_pulled = case.snapshot.cluster(name).is_some_and(|cluster| cluster.spec.sync_mode == SyncMode::Pull);
        let reports = &work.status.manifest_statuses;
        let is_karmadas = work.status.conditions.iter().all(|condition| condition.observed_generation == 0)
            && reports.first().is_some_and(|report| report.applied_digest.is_empty());
        by_agent.extend((is_pulled && is_karmadas).then_some(name));
    }
    if !by_agent.is_empty() {
        story
            .steps
            .push(Step::new(State::Note, format!("Karmada's agent runs on {}: {AGENT_LACKS}", by_agent.join(", "))));
    }
}
