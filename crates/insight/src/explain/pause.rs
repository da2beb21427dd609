//! The pauses of a template's clusters, and its copies that a restored control plane does not know.

use super::{Case, Explanation, State, Step};
use crate::{forecast::Subject, overview};

/// Beneath a cluster's line.
pub(super) fn note(case: &Case, cluster: &str) -> Option<Step> {
    let state = overview::paused(case.snapshot.cluster(cluster)?)?;
    Some(Step::new(State::Note, format!("the cluster is {state}")))
}

pub(super) fn tell_strays(case: &Case, story: &mut Explanation) {
    let (own, strays) = (Subject::from(case.snapshot.id), case.world.clusters.values().flat_map(overview::strays));
    for stray in strays.filter(|stray| stray.object == own) {
        let text = format!("{}: it has a copy from after the backup, which is not managed", stray.cluster);
        story.add(State::Failed, text, format!("place it on {} again, or run `{}`.", stray.cluster, stray.command));
    }
}
