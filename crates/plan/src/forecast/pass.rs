//! One pass over one template, with the world in place of the API server.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{binding::Binding, names::Identity, work::Work};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::simulation::Simulation;
use crate::{
    apply::removal::Cause,
    claim::bind,
    pass::{self, Draft, Pruning},
    place::{capacity::Demand, handover::Stay, quota, schedule::Outcome},
    report::verdict::{self, Evidence},
};

pub const PUT_OFF: &str = "its policy is lazy, and takes effect when the object next changes";
pub const UNSELECTED: &str = "no policy selects it, so it goes to no cluster";

impl Simulation<'_> {
    /// Whether it changed anything, which calls for another.
    pub fn pass(&mut self, id: &Identity) -> bool {
        let state = |this: &Self| (this.world.bindings.get(id).cloned(), this.world.works(id).to_vec());
        let (before, needs) = (state(self), self.world.needs_of(id).to_vec());
        let mut notes = Vec::new();
        self.propagate(id, &mut notes);
        self.traces.entry(id.clone()).or_default().notes = notes;

        let after = state(self);
        if needs != self.world.needs_of(id) {
            let needed = needs.iter().chain(self.world.needs_of(id)).flat_map(|need| &need.dependencies);
            let needed = needed.map(|it| Identity::new(&it.api_version, &it.kind, &it.namespace, &it.name));
            BTreeSet::from_iter(needed).into_iter().for_each(|pattern| self.wake(pattern));
        }
        let entry =
            |it: &Arc<Binding>| (it.spec.clusters.clone(), it.spec.workload_affinity_groups.clone(), quota::usage(it));
        if before.0.as_ref().map(entry) != after.0.as_ref().map(entry) {
            let groups = before.0.iter().chain(&after.0).flat_map(|binding| self.world.groups(binding));
            Vec::from_iter(groups.flatten().map(|(peer, _)| peer.clone())).into_iter().for_each(|peer| self.wake(peer));
            if self.world.quotas.keys().any(|(namespace, _)| *namespace == id.namespace) {
                self.wake_waiting(&id.namespace);
            }
        }
        before != after
    }

    fn propagate(&mut self, id: &Identity, notes: &mut Vec<String>) -> Option<()> {
        let (mut template, stored) = (self.world.template(id)?.clone(), self.world.bindings.get(id).cloned());
        let stored = stored.as_deref();
        if self.world.skips.kind(template.api_version(), &id.kind) || self.world.skips.object(&template) {
            notes.push("objects of this kind, or in this namespace, are never propagated".into());
            return None;
        }
        if template.is_terminating() || stored.is_some_and(|binding| binding.metadata.is_terminating()) {
            return None;
        }
        let winner =
            self.world.choose(&template).map(|it| (it.winner.policy.clone(), it.winner.api_version.to_owned()));
        let (policy, version) = winner.unzip();
        if let Some(version) = version {
            let Some(view) = self.world.templates.get(id)?.iter().find(|view| view.api_version() == version) else {
                self.cannot_know(
                    id,
                    format!("its policy sends it as {version}, which only the server can convert it to"),
                );
                return None;
            };
            template = view.clone();
        }
        let is_propagated = policy.is_some() || stored.is_some() || !self.world.needs_for(id).is_empty();
        let follows = policy.as_ref().is_some_and(|policy| policy.spec.propagate_deps);
        if let Some(hook) = self.world.interpreter.placing_webhook(&template, follows).filter(|_| is_propagated) {
            self.cannot_know(
                id,
                format!("it is interpreted by the webhook {hook}, which only the control plane calls"),
            );
            return None;
        }

        let (claimed, patch) = pass::claim(&template, policy.as_ref(), stored, "planned");
        if let Some(patch) = patch {
            let views = self.world.templates.get_mut(id)?.iter_mut().chain([&mut template]);
            views.for_each(|view| json_patch::merge(Arc::make_mut(view), &patch));
        }
        let scene = self.world.scene(id, Some(&self.assumed));
        let steps = scene.pass(&template);
        let mut draft = steps.draft(policy.as_ref(), &claimed, stored, self.world.needs_for(id));
        if let Some(draft) = &mut draft {
            steps.schedule(draft);
            draft.hold = draft.hold.take().or_else(|| steps.keep_to_quota(&mut draft.binding));
        }
        let ends = draft.as_ref().zip(stored).is_some_and(|(draft, stored)| draft.ends(stored));
        let is_put_off = policy.as_ref().is_some_and(|policy| steps.is_put_off(policy, &claimed, stored));
        let (draft, automatic) = (draft.filter(|_| !ends), steps.is_automatic());
        let (binding, frozen) = (draft.as_ref().map(|it| &it.binding), draft.as_ref().is_some_and(Draft::is_frozen));
        let recalled = steps.recalls(binding, &self.world.overrides_for(id));
        let recalled = Vec::from_iter(recalled.into_iter().map(|recall| (recall.work.clone(), recall.heir)));
        let (changed, problems) = steps.render(binding, frozen, &self.world.overrides_for(id));
        notes.extend(draft.as_ref().and_then(|draft| draft.conflict.clone()));
        notes.extend(scene.warnings.take().into_iter().chain(problems.iter().map(|(at, why)| format!("{at}: {why}"))));
        self.count_room(id, scene.estimated.take());

        if is_put_off {
            notes.push(PUT_OFF.into());
        } else if draft.is_none() && !ends && !automatic && policy.is_none() {
            notes.push(UNSELECTED.into());
        }
        changed.into_iter().for_each(|work| self.deliver(id, work));
        for (deleted, heir) in recalled {
            self.world.edit_works(id, |works| works.retain(|work| *work != deleted));
            heir.into_iter().for_each(|heir| self.world.put_work(Work { status: deleted.status.clone(), ..heir }));
        }
        if ends {
            self.world.bindings.remove(id);
            let own = if automatic { Vec::new() } else { self.world.works(id).to_vec() };
            own.iter().for_each(|work| self.withdraw(id, work, Cause::Unneeded));
        }

        let mut draft = draft?;
        self.assume(id, &template, &draft, stored);
        let scene = self.world.scene(id, None);
        let steps = scene.pass(&template);
        let targets = steps.targets(&draft.binding, &problems);
        let Pruning { removed, staying } =
            if automatic { Pruning::default() } else { steps.prune(&draft.binding, &targets) };
        // A member that is away is taken to come back.
        let (absent, staying): (Vec<_>, Vec<_>) = staying.into_iter().partition(|(_, stay)| *stay == Stay::Absent);
        let absent = absent.iter().filter_map(|(cluster, _)| steps.work_in(cluster));
        let removed: Vec<Work> = removed.into_iter().map(|(work, _)| work).chain(absent).cloned().collect();
        let (scheduling, hold, shortfall) = (draft.scheduling.as_ref(), draft.undelivered(), steps.shortfall(&targets));
        let evidence = Evidence { scheduling, targets: &targets, staying: &[], shortfall: None, hold };
        let status = verdict::status(&draft.binding, &evidence, self.world.now);
        draft.binding.spec.graceful_eviction_tasks = steps.evictions(&draft.binding, &targets);
        draft.binding.status = status;

        notes.extend(obstacles(&draft));
        let told = staying.iter().filter(|(_, stay)| *stay != Stay::LeftBehind);
        notes.extend(told.map(|(cluster, stay)| stay.describe(cluster)).chain(shortfall));
        removed.iter().for_each(|work| self.withdraw(id, work, Cause::Moved));
        self.world.bindings.insert(id.clone(), draft.binding.into());
        Some(())
    }

    fn count_room(&mut self, id: &Identity, clusters: BTreeSet<String>) {
        let is_unread = |name: &&str| self.world.members.get(*name).is_none_or(|member| member.nodes.is_none());
        let unread = Vec::from_iter(clusters.iter().map(String::as_str).filter(is_unread)).join(", ");
        if !unread.is_empty() {
            let why = "through the cluster proxy, so its room there is judged by totals and may be less";
            self.cannot_know(id, format!("the nodes of {unread} cannot be read {why}"));
        }
        self.consulted.room.extend(clusters);
    }

    /// Its new pods take room from those that are placed after it.
    fn assume(&mut self, id: &Identity, template: &Value, draft: &Draft, stored: Option<&Binding>) {
        let (spec, former) = (&draft.binding.spec, stored.map_or(&[][..], |stored| &stored.spec.clusters));
        if draft.hold.is_some() || spec.clusters == former || spec.replicas == 0 && spec.components.is_empty() {
            return;
        }
        let demand = Arc::new(Demand::of(spec, Some(template)));
        for name in BTreeSet::from_iter(spec.clusters.iter().chain(former).map(|target| &target.name)) {
            let (before, after) = (demand.pods_on(former, name), demand.pods_on(&spec.clusters, name));
            self.assumed.entry(name.clone()).or_default().place(id, &demand, before, after, self.world.now);
        }
    }
}

fn obstacles(Draft { binding, scheduling, hold, .. }: &Draft) -> Vec<String> {
    let unplaced = match scheduling {
        Some(Outcome::Failed { message, .. }) => Some(format!("it cannot be placed: {message}")),
        Some(Outcome::Placed { .. }) => None,
        None if hold.is_some() => None,
        None if bind::is_released(binding) => {
            Some("no policy selects it any more: its copies keep running, and edits are not passed on".into())
        }
        None if bind::is_scheduling_suspended(binding) => Some("its scheduling is suspended".into()),
        None if binding.spec.placement.is_some() && binding.spec.required_by.is_empty() => {
            Some(format!("its clusters are left to the scheduler {}", binding.spec.scheduler_name))
        }
        None => None,
    };
    hold.iter().cloned().chain(unplaced).collect()
}
