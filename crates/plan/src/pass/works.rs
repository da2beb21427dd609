//! The Works that a binding calls for: one in each target cluster.

use std::collections::BTreeMap;

use flotilla_api::{
    binding::{Binding, GracefulEvictionTask},
    cluster::Cluster,
    keys::condition,
    names,
    overrides::OverridePolicy,
    work::Work,
};
use flotilla_object::Conditions;

use super::Pass;
use crate::{
    apply::removal,
    claim::bind,
    place::{
        failover::{self, Progress},
        handover::{Handover, Share},
    },
    render::{self, RenderError},
    report::verdict::Target,
};

/// By cluster, why its Work is not what it should be.
type Problems = BTreeMap<String, String>;

impl<'a> Pass<'a> {
    /// Whether the template is a Namespace that goes to every cluster, whatever its binding says.
    pub fn is_automatic(&self) -> bool {
        self.around.skips().is_automatic(self.template)
    }

    /// The Works that differ from what is stored. A cluster that cannot be rendered for holds back no other.
    /// With `frozen`, the Works that exist are not rendered again.
    pub fn render(
        &self,
        binding: Option<&Binding>,
        frozen: bool,
        overrides: &[&OverridePolicy],
    ) -> (Vec<Work>, Problems) {
        let (bound, automatic) = (binding.map(bind::targets).unwrap_or_default(), self.is_automatic());
        let everywhere = self.clusters.iter().filter(|_| automatic).map(|cluster| cluster.metadata.name.as_str());
        let unbound = everywhere.filter(|name| !bound.contains(name)).map(|name| (name, None));

        let (situation, siblings) = (self.situation(), Vec::from_iter(self.works));
        let handover = binding.map(|binding| Handover::of(binding, &situation));
        let tasks = binding.iter().flat_map(|binding| &binding.spec.graceful_eviction_tasks);
        let purging =
            tasks.filter(|it| failover::is_direct(it)).find(|it| situation.must_go(&it.from_cluster).is_some());
        let left = binding.into_iter().flat_map(|binding| self.left_behind(binding));
        let mut changed = Vec::from_iter(left.filter(|work| !removal::is_left_behind(work)).map(removal::leave_behind));
        let mut problems = Problems::new();
        for (name, binding) in bound.iter().map(|name| (*name, binding)).chain(unbound) {
            let existing = self.work_in(name);
            let rendered = match self.cluster(name).filter(|cluster| !cluster.metadata.is_terminating()) {
                None if binding.is_none() => continue,
                None => Err("no such cluster is joined".into()),
                // The next Work is made when this one has gone.
                Some(_) if existing.is_some_and(|work| work.metadata.is_terminating()) => continue,
                Some(_) if purging.is_some() => Err(format!(
                    "it waits for the copy on {} to go, as purgeMode Directly asks",
                    purging.map_or("", |task| &task.from_cluster)
                )),
                Some(_) if frozen && !automatic && existing.is_some() => {
                    changed.extend(existing.and_then(render::scrubbed));
                    continue;
                }
                Some(_) if frozen && !automatic => Err("no new copy is made while changes are not passed on".into()),
                Some(_) if existing.is_none() && self.is_finished() => {
                    Err("it has finished, and is not run again".into())
                }
                Some(cluster) => {
                    let share = handover.as_ref().filter(|_| !automatic).map(|it| it.share(name)).unwrap_or_default();
                    let rendered = self.render_for(cluster, binding, share, &siblings, overrides);
                    rendered.map_err(|error| error.to_string())
                }
            };
            match rendered {
                Ok(work) if Some(&work) == existing => {}
                Ok(work) => changed.push(work),
                Err(problem) => drop(problems.insert(name.into(), problem)),
            }
        }
        (changed, problems)
    }

    /// `siblings` are the template's Works, of which that in this cluster is the one to build on.
    pub(super) fn render_for(
        &self,
        cluster: &Cluster,
        binding: Option<&Binding>,
        share: Share,
        siblings: &[&Work],
        overrides: &[&OverridePolicy],
    ) -> Result<Work, RenderError> {
        let name = cluster.metadata.name.as_str();
        let existing = siblings.iter().copied().find(|work| names::cluster_of(&work.metadata.namespace) == Some(name));
        render::work(&render::Input {
            interpreter: self.around.interpreter(),
            template: self.template,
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
        })
    }

    /// What is known of each of the binding's clusters, and of those that have done their share of a Job still running.
    pub fn targets(&self, binding: &'a Binding, problems: &'a Problems) -> Vec<Target<'a>> {
        let target = |name: &'a str| Target {
            cluster: name,
            ready: self.cluster(name).is_some_and(|cluster| cluster.status.conditions.is_true(condition::READY)),
            work: self.work_in(name),
            problem: problems.get(name).map(String::as_str),
        };
        let done = self.works.iter().filter(|work| render::is_done(work) && !self.is_finished());
        let mut names = bind::targets(binding);
        names.extend(done.filter_map(|work| names::cluster_of(&work.metadata.namespace)));
        names.sort_unstable();
        names.dedup();
        names.into_iter().map(target).collect()
    }

    /// Why a Job cannot complete where it is placed.
    pub fn shortfall(&self, targets: &[Target]) -> Option<String> {
        let works: Vec<&Work> = targets.iter().map(|target| target.work).collect::<Option<_>>()?;
        let (unplaced, total) = render::unplaced_completions(self.template, &works).filter(|_| !self.is_finished())?;
        Some(format!(
            "{unplaced} of its {total} completions left with their cluster, so it cannot complete; \
             place it on another cluster as well, which will run them"
        ))
    }

    /// The binding's evictions that are not over.
    pub fn evictions(&self, binding: &Binding, targets: &[Target]) -> Vec<GracefulEvictionTask> {
        let (divides, situation) = (bind::is_divided(&binding.spec), self.situation());
        let goes_on = |task: &&GracefulEvictionTask| match failover::progress(task, divides, targets, &situation) {
            Progress::Done => false,
            Progress::Waiting(until) => {
                self.around.wake_at(until);
                true
            }
        };
        binding.spec.graceful_eviction_tasks.iter().filter(goes_on).cloned().collect()
    }

    fn free_work_name(&self, cluster: &str) -> String {
        let plain = names::work(self.id);
        if self.around.is_work_name_taken(cluster, &plain) { names::unique_work(self.id) } else { plain }
    }
}
