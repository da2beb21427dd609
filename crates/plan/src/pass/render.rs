//! What each cluster is given: a Work that is rendered for it, or the one that it has.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use flotilla_api::{binding::Binding, cluster::Cluster, names, overrides::OverridePolicy, work::Work};
use serde_json::Value;

use super::{Snapshot, staging::Staging};
use crate::{
    apply::removal,
    claim::bind,
    find, inherit,
    place::{
        failover,
        handover::{Handover, Share},
    },
    reason::{Hold, Problem, Problems},
    render::{self, RenderError},
    report::verdict::Target,
};

/// One cluster's part in a rendering.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub cluster: &'a Cluster,
    pub binding: Option<&'a Binding>,
    pub share: Share,
    /// The template's Works, of which that in this cluster is the one to build on.
    pub siblings: &'a [&'a Work],
}

impl<'a> Snapshot<'a> {
    /// The Works that differ from what is stored. A cluster that cannot be rendered for holds back no other.
    pub(super) fn render(
        &self,
        binding: Option<&Binding>,
        staging: Option<&Staging>,
        hold: Option<&Hold>,
        refused: &BTreeMap<String, String>,
    ) -> (Vec<Work>, Problems) {
        let (bound, automatic) = (binding.map(bind::targets).unwrap_or_default(), self.is_automatic());
        let fence = self.fence();
        let everywhere = self
            .clusters
            .iter()
            .filter(|it| automatic && fence.allows(it))
            .map(|cluster| cluster.metadata.name.as_str());
        let unbound = everywhere.filter(|name| bound.binary_search(name).is_err()).map(|name| (name, None));

        let (situation, siblings) = (self.situation(), Vec::from_iter(self.works));
        let handover = binding.filter(|_| !automatic).map(|binding| Handover::of(binding, &situation));
        let tasks = binding.iter().flat_map(|binding| &binding.spec.graceful_eviction_tasks);
        let purging =
            tasks.filter(|it| failover::is_direct(it)).find(|it| situation.must_go(&it.from_cluster).is_some());
        let is_held = !automatic && (hold.is_some() || binding.is_some_and(bind::is_released) || !self.can_interpret);

        let left = binding.into_iter().flat_map(|binding| self.left_behind(binding));
        let mut changed = Vec::from_iter(left.filter(|work| !removal::is_left_behind(work)).map(removal::leave_behind));
        let mut problems = Problems::new();
        for (name, binding) in bound.iter().map(|name| (*name, binding)).chain(unbound) {
            let existing = self.work_in(name);
            let rendered = match self.cluster(name).filter(|cluster| !cluster.metadata.is_terminating()) {
                None if binding.is_none() => continue,
                None => Err(Problem::NotJoined),
                Some(cluster) if let Some(tenant) = fence.bars(cluster) => Err(Problem::Barred(tenant.into())),
                // The next Work is made when this one has gone.
                Some(_) if existing.is_some_and(|work| work.metadata.is_terminating()) => continue,
                Some(_) if let Some(task) = purging => Err(Problem::AwaitsPurge(task.from_cluster.clone())),
                Some(_) if is_held => existing.map(render::scrubbed).ok_or(Problem::Held),
                Some(_) if existing.is_none() && self.is_finished() => Err(Problem::Finished),
                Some(cluster) => {
                    let share = match existing.filter(|_| binding.is_some_and(inherit::placement::is_kept)) {
                        Some(work) => inherit::work::share(work),
                        None => handover.as_ref().map(|it| it.share(name)).unwrap_or_default(),
                    };
                    let place = Place { cluster, binding, share, siblings: &siblings };
                    match staging {
                        Some(staging) => self.render_staged(staging, place),
                        None => {
                            self.render_for(place, self.template, self.overrides).map(Some).map_err(Problem::Render)
                        }
                    }
                }
            };
            match rendered {
                Ok(work) => changed.extend(work.filter(|work| Some(work) != existing)),
                Err(problem) => drop(problems.insert(name.into(), problem)),
            }
        }
        binding.into_iter().for_each(|binding| self.direct_drift(binding, &mut changed));
        for (cluster, why) in refused {
            changed.retain(|work| names::cluster_of(&work.metadata.namespace) != Some(cluster));
            problems.insert(cluster.clone(), Problem::NotStored(why.clone()));
        }
        (changed, problems)
    }

    pub(super) fn render_for(
        &self,
        Place { cluster, binding, share, siblings }: Place,
        template: &Value,
        overrides: &[&OverridePolicy],
    ) -> Result<Work, RenderError> {
        let name = cluster.metadata.name.as_str();
        let existing = find::work_in(siblings, name);
        let input = render::Input {
            interpreter: self.around.interpreter(),
            template,
            binding,
            cluster,
            share,
            is_autoscaled: self.around.is_autoscaled(name),
            overrides,
            served: &if overrides.is_empty() { Vec::new() } else { self.around.served() },
            existing,
            siblings,
            name: &existing.map_or_else(|| self.free_work_name(name), |work| work.metadata.name.clone()),
            new_id: &self.around.new_id(),
        };
        let ours = render::work(&input)?;
        let Some(inherited) = existing.filter(|work| inherit::work::is_inherited(work)) else { return Ok(ours) };
        let before = match inherit::work::share(inherited) {
            had if had == (Share { takes_over: false, ..share }) => Some(ours.clone()),
            had => render::work(&render::Input { share: had, ..input }).ok(),
        };
        Ok(inherit::work::keep(inherited, &input, before.as_ref(), ours))
    }

    /// What is known of each of the binding's clusters, and of those that have done their share of a Job still running.
    pub fn targets(&self, binding: &'a Binding, problems: &'a Problems) -> Vec<Target<'a>> {
        let done = self.works.iter().filter(|work| render::is_done(work) && !self.is_finished());
        let mut names = bind::targets(binding);
        names.extend(done.filter_map(|work| names::cluster_of(&work.metadata.namespace)));
        names.sort_unstable();
        names.dedup();
        names.into_iter().map(|name| self.target(name, problems)).collect()
    }

    pub fn target(&self, cluster: &'a str, problems: &'a Problems) -> Target<'a> {
        Target { cluster, ready: self.is_ready(cluster), work: self.work_in(cluster), problem: problems.get(cluster) }
    }

    fn free_work_name(&self, cluster: &str) -> String {
        let plain = names::work(self.id);
        if self.around.is_work_name_taken(cluster, &plain) { names::unique_work(self.id) } else { plain }
    }
}

/// A template's Works as the server will have them once `changed` are stored.
pub(super) fn once_stored<'a>(stored: &'a [Work], changed: &[Work]) -> Cow<'a, [Work]> {
    if changed.is_empty() {
        return Cow::Borrowed(stored);
    }
    let places = BTreeSet::from_iter(changed.iter().map(|work| &work.metadata.namespace));
    let kept = stored.iter().filter(|old| !places.contains(&old.metadata.namespace)).cloned();
    let written = changed.iter().cloned().map(|mut new| {
        let old = names::cluster_of(&new.metadata.namespace).and_then(|cluster| find::work_in(stored, cluster));
        new.metadata.generation += i64::from(old.is_none_or(|old| old.spec != new.spec));
        new
    });
    let mut all = Vec::from_iter(kept.chain(written));
    all.sort_by(|a, b| a.metadata.namespace.cmp(&b.metadata.namespace));
    all.into()
}
