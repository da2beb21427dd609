//! Carries out one template's pass, with the world in place of the API server.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{binding::Binding, names::Identity, work::Work};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    apply::removal::Cause,
    pass::{Assumption, Edit, Pass, Removal, Snapshot, Write},
    place::{handover::Stay, preempt::Preemption, quota},
    reason::Wait,
};
use serde_json::Value;

use super::trial::{Note, Trial};

impl Trial<'_> {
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
        let asked = after.0.iter().filter(|_| before.0 != after.0).map(|binding| Preemption::on(binding));
        asked.flat_map(|it| it.open().to_vec()).for_each(|take| self.wake(take.workload));
        self.has_departures |=
            before.1.iter().any(|old| after.1.iter().all(|it| it.metadata.namespace != old.metadata.namespace));
        before != after
    }

    fn propagate(&mut self, id: &Identity, notes: &mut Vec<Note>) -> Option<()> {
        let mut template = self.template(id, notes)?;
        let (mut pass, mut waits) = (Pass::default(), Vec::new());
        // Pacing changes when an eviction starts, not where it leads.
        pass.allow_eviction();
        while let Some(agenda) = self.ask(id, &template, |snapshot| pass.advance(snapshot)) {
            agenda.assumptions.into_iter().for_each(|assumption| self.assume(id, assumption));
            agenda.writes.into_iter().for_each(|write| self.write(id, &mut template, write));
            notes.extend(agenda.notices.iter().filter(|notice| notice.lasts()).map(Note::other));
            waits.extend(agenda.waits);
        }
        pass.take_sightings().into_iter().for_each(|sightings| drop(self.world.board.post(id, sightings)));
        notes.extend(pass.works().problems.iter().map(|(cluster, why)| Note::other(format!("{cluster}: {why}"))));
        notes.extend(pass.binding().hold.iter().map(Note::other));
        for wait in waits {
            match wait {
                // A member that is away is taken to come back.
                Wait::Copy { cluster, stay: Stay::Absent } => {
                    let work = self.ask(id, &template, |snapshot| snapshot.work_in(&cluster).cloned());
                    work.iter().for_each(|work| self.withdraw(id, work, Cause::Moved));
                }
                Wait::Copy { stay: Stay::LeftBehind, .. } | Wait::Toleration(_) => {}
                wait => notes.push(Note::Wait(wait)),
            }
        }
        let report = self.ask(id, &template, |snapshot| pass.report_on_binding(snapshot));
        let report = report.filter(|_| pass.is_due_a_report())?;
        notes.extend(report.notice.as_ref().map(Note::other));
        Arc::make_mut(self.world.bindings.get_mut(id)?).status = report.binding;
        Some(())
    }

    /// In the version that its policy names; `None` if no pass over it can be foreseen.
    fn template(&mut self, id: &Identity, notes: &mut Vec<Note>) -> Option<Arc<Value>> {
        let (mut template, binding) = (self.world.template(id)?.clone(), self.world.bindings.get(id));
        if self.world.skips.kind(template.api_version(), &id.kind) || self.world.skips.object(&template) {
            notes.push(Note::other("objects of this kind, or in this namespace, are never propagated"));
            return None;
        }
        if template.is_terminating() || binding.is_some_and(|binding| binding.metadata.is_terminating()) {
            return None;
        }
        let winner = self.world.choose(&template).map(|choice| choice.winner);
        let is_propagated = winner.is_some() || binding.is_some() || !self.world.needs_for(id).is_empty();
        let follows = winner.as_ref().is_some_and(|winner| winner.policy.spec.propagate_deps);
        if let Some(version) =
            winner.and_then(|it| Some(it.version(Some(template.api_version()), self.world.versions(id))?.to_owned()))
        {
            let Some(view) = self.world.templates.get(id)?.iter().find(|view| view.api_version() == version) else {
                self.cannot_know(
                    id,
                    format!("its policy sends it as {version}, which only the server can convert it to"),
                );
                return None;
            };
            template = view.clone();
        }
        if let Some(hook) = self.world.interpreter.placing_webhook(&template, follows).filter(|_| is_propagated) {
            self.cannot_know(
                id,
                format!("it is interpreted by the webhook {hook}, which only the control plane calls"),
            );
            return None;
        }
        Some(template)
    }

    /// Puts a question to the world as it now is, and notes whose capacity had a part in the answer.
    fn ask<T>(&mut self, id: &Identity, template: &Value, question: impl FnOnce(&Snapshot) -> T) -> T {
        let scene = self.world.scene(id, Some(&self.assumed));
        let answer = question(&scene.snapshot(template));
        self.count_room(id, scene.estimated.take());
        answer
    }

    fn write(&mut self, id: &Identity, template: &mut Arc<Value>, write: Write) {
        match write {
            // The dry run has made it inert already, and nothing changes behind a forecast's back.
            Write::EditTemplate(Edit::Inert, _) | Write::RequireCurrent => {}
            Write::EditTemplate(_, patch) => {
                let views = self.world.templates.get_mut(id).into_iter().flatten().chain([template]);
                views.for_each(|view| json_patch::merge(Arc::make_mut(view), &patch));
            }
            Write::StoreBinding(binding) => drop(self.world.bindings.insert(id.clone(), binding.into())),
            Write::StoreWorks(works) => works.into_iter().for_each(|work| self.deliver(id, work)),
            Write::Recall { deleted, heir } => {
                self.world.edit_works(id, |works| works.retain(|work| *work != *deleted));
                heir.into_iter().for_each(|heir| self.put_heir(Work { status: deleted.status.clone(), ..*heir }));
            }
            Write::KeepEvictions(tasks) => {
                if let Some(binding) = self.world.bindings.get_mut(id) {
                    Arc::make_mut(binding).spec.graceful_eviction_tasks = tasks;
                }
            }
            Write::Remove(Removal::Copies(works)) => {
                works.iter().for_each(|(work, cause)| self.withdraw(id, work, *cause))
            }
            Write::Remove(Removal::Records(gone)) => {
                self.world.edit_works(id, |works| works.retain(|it| !gone.contains(it)))
            }
            Write::Remove(Removal::Binding(_) | Removal::Finalizer { .. }) => drop(self.world.bindings.remove(id)),
        }
    }

    fn put_heir(&mut self, mut heir: Work) {
        heir.metadata.uid = super::member::UID.into();
        self.world.put_work(heir);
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

    /// New pods take capacity from those that are placed after them. A played member never shows them, so they stay.
    fn assume(&mut self, id: &Identity, assumption: Assumption) {
        if let Assumption::Pods { cluster, demand, before, after } = assumption {
            self.assumed.entry(cluster).or_default().place(id, &demand, before, after, self.world.now);
        }
    }
}
