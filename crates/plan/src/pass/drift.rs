//! Tells each Work how its copy's drift is treated.
//!
//! This is no part of rendering, since it must also reach a Work that is held back, staged or on its way out.

use flotilla_api::{
    binding::Binding,
    keys::annotation,
    names,
    policy::{Drift, DriftMode},
    work::Work,
};
use flotilla_object::ObjectExt;

use super::Snapshot;
use crate::{
    apply::{drift, removal},
    claim::{Claim, bind},
    find,
};

impl Snapshot<'_> {
    /// Edits the `changed` Works, and adds those that change in nothing else.
    pub(super) fn direct_drift(&self, binding: &Binding, changed: &mut Vec<Work>) {
        let is_changed = |work: &Work| changed.iter().any(|it| it.metadata.namespace == work.metadata.namespace);
        let stale = self.bound(binding).filter(|(cluster, work)| {
            let given = &work.spec.flotilla;
            let is_current = given.drift == self.drift_on(binding, cluster, work) && given.sync == self.sync(work);
            !is_current && !work.metadata.is_terminating() && !is_changed(work)
        });
        changed.extend(Vec::from_iter(stale.map(|(_, work)| work.clone())));
        changed.retain_mut(|work| {
            let cluster = names::cluster_of(&work.metadata.namespace).unwrap_or_default().to_owned();
            let was_observed = drift::is_observed(work);
            work.spec.flotilla.drift = self.drift_on(binding, &cluster, work);
            work.spec.flotilla.sync = self.sync(work).to_owned();
            // An agent that knows nothing of drift modes must not write either.
            if was_observed || drift::is_observed(work) {
                let is_idle = drift::is_observed(work) || removal::is_left_behind(work);
                work.spec.suspend_dispatching = Some(is_idle || bind::is_dispatch_suspended(&binding.spec, &cluster));
            }
            self.work_in(&cluster) != Some(work)
        });
    }

    /// Where it is only a dependency, it is treated as the strictest of the objects that need it there.
    fn drift_on(&self, binding: &Binding, cluster: &str, work: &Work) -> Drift {
        let spec = &binding.spec;
        let is_placed = find::target(&spec.clusters, cluster).is_some();
        let has_own_word = Claim::id_in(|key| binding.metadata.label(key)).is_some() || is_placed;
        let needs = self.needs.iter().filter(|need| need.source().2 == cluster && need.includes(self.template));
        match needs.map(|need| &need.drift).min() {
            _ if is_placed || has_own_word && bind::is_observed(spec) => spec.flotilla.drift.clone(),
            Some(strictest) if has_own_word && strictest.mode != DriftMode::Observe => spec.flotilla.drift.clone(),
            Some(strictest) => strictest.clone(),
            // What was only observed for another object is not made on its way out.
            None if has_own_word && !work.status.manifest_statuses.is_empty() => spec.flotilla.drift.clone(),
            None => work.spec.flotilla.drift.clone(),
        }
    }

    /// A tool that replaces the template drops the last request, which is no new one.
    fn sync<'a>(&'a self, work: &'a Work) -> &'a str {
        self.template.annotation(annotation::SYNC).unwrap_or(&work.spec.flotilla.sync)
    }
}
