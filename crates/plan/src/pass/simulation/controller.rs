//! Carries out passes as the controller does, from caches that take in the answers to its own writes.

use std::sync::Arc;

use flotilla_api::{binding::Binding, keys::annotation, work::Work};
use serde_json::Value;

use super::{
    fleet::Fleet,
    moves::{Object, Watch},
    server::{Failed, cluster_of, delete},
};
use crate::{
    apply::removal::Cause,
    pass::{
        Aftermath, Life, Live, Pass, Presence, Remains, Removal, Teardown, Write, after_deletion, is_held, teardown,
    },
    rollout::Rollout,
};

impl Fleet {
    pub fn see(&mut self, watch: Watch) {
        let (server, cache) = (&self.server, &mut self.cache);
        match watch {
            Watch::Templates => {
                cache.templates = server.templates.iter().map(|(it, body)| (it.id(), vec![body.clone()])).collect()
            }
            Watch::Policies => {
                cache.policies = server.policy.iter().map(|it| (Default::default(), it.clone())).collect();
                cache.overrides = server.site.iter().map(|it| (Default::default(), it.clone())).collect();
                cache.tenants = server.tenant.iter().map(|it| (Default::default(), it.clone())).collect();
                let policy = server.rollout.clone();
                policy.into_iter().for_each(|policy| self.cache_rollout(policy));
            }
            Watch::Bindings => {
                cache.bindings = server.bindings.iter().map(|(it, body)| (it.id(), body.clone().into())).collect()
            }
            Watch::Clusters => cache.clusters = server.clusters.clone(),
            Watch::Works => {
                for object in Object::ALL {
                    let own = server.works.iter().filter(|((of, _), _)| *of == object).map(|(_, work)| work);
                    let cached = cache.works(&object.id()).iter().map(|work| &work.metadata.resource_version);
                    if !own.clone().map(|work| &work.metadata.resource_version).eq(cached) {
                        cache.edit_works(&object.id(), |works| *works = own.cloned().collect());
                    }
                }
            }
        }
    }

    pub fn pass(&mut self, object: Object) -> Result<(), Failed> {
        self.cache.now = self.server.now;
        let (id, mut pass) = (object.id(), Pass::default());
        let Some((mut template, life)) = self.tear_down(object)? else { return Ok(()) };
        pass.allow_eviction();
        while let Some(agenda) = { pass.advance(&self.cache.scene(&id, None).snapshot_of(&template, life)) } {
            agenda.wake.into_iter().for_each(|_| drop(self.passed.remove(&object)));
            agenda.writes.into_iter().try_for_each(|write| self.write(object, &mut template, life, write))?;
        }
        pass.take_sightings().into_iter().for_each(|sightings| self.post(object, sightings));
        let report =
            pass.report(&self.cache.scene(&id, None).snapshot_of(&template, life)).filter(|_| pass.is_due_a_report());
        let Some(report) = report else { return Ok(()) };
        let binding = self.cache.bindings[&id].clone();
        if report.binding != binding.status {
            self.require(object, &binding)?;
            let stored = self.server.patch_binding(object, &binding.metadata.uid, |it| it.status = report.binding)?;
            stored.into_iter().for_each(|stored| self.cache.put_binding(stored));
        }
        match report.template.filter(|status| *status != template["status"]) {
            Some(status) => self.edit_template(object, &mut template, |it| it["status"] = status),
            None => Ok(()),
        }
    }

    /// The caches are left without the other objects' records.
    pub fn pass_early(&mut self, object: Object) -> Result<(), Failed> {
        self.cache.now = self.server.now;
        for other in Object::ALL.into_iter().filter(|other| *other != object).map(Object::id) {
            self.cache.templates.remove(&other);
            self.cache.bindings.remove(&other);
            self.cache.edit_works(&other, Vec::clear);
        }
        let (id, mut pass) = (object.id(), Pass::default());
        let Some(mut template) = self.cache.template(&id).cloned() else { return Ok(()) };
        loop {
            let agenda = {
                let scene = self.cache.scene(&id, None);
                let snapshot = scene.snapshot_of(&template, Life::Stored);
                pass.advance(&snapshot).filter(|agenda| snapshot.suffices_for(agenda, false))
            };
            let Some(agenda) = agenda else { return Ok(()) };
            agenda.writes.into_iter().try_for_each(|write| self.write(object, &mut template, Life::Stored, write))?;
        }
    }

    /// The template or its stand-in, if its pass goes on.
    fn tear_down(&mut self, object: Object) -> Result<Option<(Arc<Value>, Life)>, Failed> {
        let id = object.id();
        let (mut template, mut life) = (self.cache.template(&id).cloned(), Life::Stored);
        let covers = self.cache.covers(&id, template.as_deref());
        let is_held = is_held(&covers, &id);
        if template.is_none() && !is_held {
            self.post(object, Vec::new());
        }
        let cache = &self.cache;
        let remains = Remains {
            id: &id,
            template: Presence::Absent,
            bindings: cache.bindings.get(&id).map_or(&[], |binding| std::slice::from_ref(binding)),
            works: cache.works(&id),
            clusters: &Vec::from_iter(cache.clusters.values()),
            skips: &cache.skips,
            held: None,
        };
        if template.is_none() && is_held {
            let live =
                Live { template: self.server.templates.get(&object).map(|it| Value::clone(it)), ..Live::default() };
            let load = |it: &Rollout, id: &str| cache.revisions.get(&(it.uid().into(), id.into())).cloned();
            match after_deletion(&remains, &covers, &live, &cache.interpreter, load).unwrap() {
                Aftermath::Exists => return Err(Failed),
                Aftermath::StandIn(stand_in, its_life) => (template, life) = (Some(stand_in.into()), its_life),
                Aftermath::Unstaged(wish, _) => panic!("no move calls for {wish:?}"),
            }
        }
        let found = template.as_deref().map_or(Presence::Absent, Presence::Found);
        let remains = Remains { template: found, held: is_held.then_some(life), ..remains };
        let decided = match teardown(&remains, None) {
            Teardown::Read(_) => {
                let template = self.server.templates.get(&object).map(|it| Value::clone(it));
                let is_selected = template.as_ref().is_some_and(|it| cache.choose(it).is_some());
                teardown(&remains, Some(&Live { template, is_selected, is_namespace_ending: false }))
            }
            decided => decided,
        };
        match decided {
            Teardown::None => Ok(template.map(|template| (template, life))),
            Teardown::Remove(removals) => {
                removals.into_iter().try_for_each(|it| self.remove(object, it)).map(|()| None)
            }
            other => panic!("{other:?}"),
        }
    }

    fn write(&mut self, object: Object, template: &mut Arc<Value>, life: Life, write: Write) -> Result<(), Failed> {
        match write {
            Write::EditTemplate(_, patch) => {
                self.edit_template(object, template, |it| json_patch::merge(it, &patch))?
            }
            Write::StoreBinding(binding) => self.store_binding(object, *binding)?,
            Write::StoreWorks(works) => {
                works.iter().for_each(|work| self.check_work(object, work));
                works.into_iter().try_for_each(|work| self.store_work(object, work))?
            }
            Write::Recall { deleted, heir } => {
                self.abandon(object, &deleted)?;
                self.cache.edit_works(&object.id(), |works| {
                    works
                        .iter_mut()
                        .filter(|it| it.metadata.uid == deleted.metadata.uid)
                        .for_each(|it| it.metadata.finalizers.clear());
                });
                let stored = heir.into_iter().try_for_each(|heir| self.store_work(object, *heir));
                stored.inspect_err(|_| self.excuses.lose_record(object, cluster_of(&deleted)))?;
            }
            Write::KeepEvictions(tasks) => {
                let mut binding = Binding::clone(&self.cache.bindings[&object.id()]);
                binding.spec.graceful_eviction_tasks = tasks;
                self.store_binding(object, binding)?;
            }
            Write::RequireCurrent => {
                let policy = self.cache.choose(template).map(|choice| choice.winner.policy);
                let is_current = (life != Life::Stored || self.server.templates.get(&object) == Some(template))
                    && policy.is_none_or(|policy| self.server.policy.as_deref() == Some(policy));
                is_current.then_some(()).ok_or(Failed)?;
            }
            Write::Remove(removal) => self.remove(object, removal)?,
        }
        Ok(())
    }

    fn remove(&mut self, object: Object, removal: Removal) -> Result<(), Failed> {
        let now = self.server.now;
        match removal {
            Removal::Copies(works) => works.iter().try_for_each(|(work, cause)| self.withdraw(object, work, *cause)),
            Removal::Records(works) => works.iter().try_for_each(|work| self.abandon(object, work)),
            Removal::Binding(binding) => {
                self.require(object, &binding)?;
                self.server.patch_binding(object, &binding.metadata.uid, |it| delete(&mut it.metadata, now)).map(drop)
            }
            Removal::Finalizer { deleted, heir } => {
                self.server.patch_binding(object, &deleted.metadata.uid, |it| it.metadata.finalizers.clear())?;
                heir.into_iter().try_for_each(|heir| self.store_binding(object, *heir))
            }
        }
    }

    fn withdraw(&mut self, object: Object, work: &Work, cause: Cause) -> Result<(), Failed> {
        if Cause::on(work).is_some() {
            return Ok(());
        }
        let now = self.server.now;
        self.server.patch_work(object, work, |it| delete(&mut it.metadata, now))?;
        let state =
            |it: &mut Work| drop(it.metadata.annotations.insert(annotation::REMOVAL.into(), cause.name().into()));
        self.server.patch_work(object, work, state)?.into_iter().for_each(|answer| self.cache.put_work(answer));
        Ok(())
    }

    fn abandon(&mut self, object: Object, work: &Work) -> Result<(), Failed> {
        self.server.patch_work(object, work, |it| it.metadata.finalizers.clear()).map(drop)
    }

    fn edit_template(
        &mut self,
        object: Object,
        template: &mut Arc<Value>,
        edit: impl FnOnce(&mut Value),
    ) -> Result<(), Failed> {
        *template = self.server.edit_template(object, template, edit)?;
        self.cache.templates.insert(object.id(), vec![template.clone()]);
        Ok(())
    }

    fn store_binding(&mut self, object: Object, binding: Binding) -> Result<(), Failed> {
        self.server.store_binding(object, binding).map(|stored| self.cache.put_binding(stored))
    }

    fn store_work(&mut self, object: Object, work: Work) -> Result<(), Failed> {
        self.server.store_work(object, work).map(|stored| self.cache.put_work(stored))
    }

    fn require(&self, object: Object, Binding { metadata, .. }: &Binding) -> Result<(), Failed> {
        let stored = self.server.bindings.get(&object);
        stored.filter(|it| it.metadata.resource_version == metadata.resource_version).map(drop).ok_or(Failed)
    }
}
