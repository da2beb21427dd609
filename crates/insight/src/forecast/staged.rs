//! The changes that wait for a rollout. They are what the files would do without it, beyond what they do at once.

use std::collections::BTreeMap;

use flotilla_api::{names::Identity, rollout::Approval};
use flotilla_object::ObjectExt;
use flotilla_plan::{rollout, world::World};

use super::{Action, Change, Effect, Outcome, Subject, trial::Trial};

impl Trial<'_> {
    /// `at_once` are this trial's own outcomes.
    pub fn add_staged(&mut self, changes: &[Change], at_once: Vec<Outcome>) -> serde_json::Result<Vec<Outcome>> {
        if self.world.rollouts.is_empty() {
            return Ok(at_once);
        }
        let mut ungated = self.stored.clone();
        ungated.rollouts.clear();
        let changes = Vec::from_iter(changes.iter().filter(|it| it.after.group() != "flotilla.io").cloned());
        let mut whole = Trial::run(&ungated, &changes, true)?;
        // An edit that waits for its stage already is not the files' doing.
        let mut idle = Trial::run(&ungated, &[], true)?;
        whole.traces.keys().for_each(|id| idle.wake(id.clone()));
        idle.settle();
        let earlier = idle.compare(&[]);
        let mut outcomes = BTreeMap::from_iter(at_once.into_iter().map(|it| (it.object.clone(), it)));
        for mut outcome in whole.compare(&changes).into_iter().filter(|it| !earlier.contains(it)) {
            let mut copies = outcomes.remove(&outcome.object).map(|it| it.copies).unwrap_or_default();
            for mut effect in std::mem::take(&mut outcome.copies) {
                let first = copies.iter().find(|it| it.cluster == effect.cluster && it.action != Action::Withhold);
                if copies.contains(&effect) || first.is_some_and(|first| first.after == effect.after) {
                    continue;
                }
                if let Some(before) = first.and_then(|first| first.after.clone()).filter(|_| effect.after.is_some()) {
                    (effect.action, effect.before) = (Action::Change, Some(before));
                }
                self.name_stage(&whole.world, &outcome.object, &mut effect);
                copies.push(effect);
            }
            copies.sort_by(|a, b| a.cluster.cmp(&b.cluster));
            outcomes.insert(outcome.object.clone(), Outcome { copies, ..outcome });
        }
        self.unknown.extend(whole.unknown);
        self.consulted.extend(whole.consulted);
        Ok(outcomes.into_values().collect())
    }

    fn name_stage(&self, after: &World, object: &Subject, effect: &mut Effect) -> Option<()> {
        let Subject { group, kind, namespace, name } = object.clone();
        let id = Identity { group, kind, namespace, name };
        let covers = self.world.covers(&id, after.template(&id).map(|template| &**template));
        let policy = &covers.iter().min_by_key(|cover| (!cover.is_selected, !cover.is_covered()))?.rollout.policy;
        let stage = rollout::stage_of(policy, after.clusters.get(&effect.cluster)?);
        let approval = if stage.approval == Approval::Manual { ", which needs an approval" } else { "" };
        let wait = format!("waits for stage {} of {}{approval}", stage.name, policy.title());
        effect.reason = Some(effect.reason.take().map_or(wait.clone(), |reason| format!("{wait}; {reason}")));
        effect.stage = Some(stage.name.clone());
        Some(())
    }
}
