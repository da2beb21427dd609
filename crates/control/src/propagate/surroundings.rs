//! Answers a pass's questions from the caches and the members.

use std::{cmp::Reverse, time::Duration};

use flotilla_api::{
    binding::Binding,
    names::{self, Identity},
    quota::FederatedResourceQuota,
};
use flotilla_object::{ResourceList, Time};
use flotilla_plan::{
    claim::{dependencies, skip::Skips},
    interpret::Interpreter,
    pass::Surroundings,
    place::{
        capacity::{Demand, Promise},
        schedule::Peer,
    },
};
use flotilla_runtime::{Event, Key, Priority, clock};

use super::Pass;
use crate::{
    cache::{BindingIndex, Group, WorkIndex},
    ledger,
};

impl Surroundings for Pass<'_> {
    fn interpreter(&self) -> &dyn Interpreter {
        &*self.plane.interpreter
    }

    fn skips(&self) -> &Skips {
        &self.plane.skips
    }

    fn now(&self) -> Time {
        clock::now()
    }

    fn new_id(&self) -> String {
        uuid::Uuid::new_v4().to_string()
    }

    fn is_binding_name_taken(&self, name: &str) -> bool {
        let namespace = &self.id.namespace;
        let holder = self.plane.bindings.store(namespace).get(&Key::new(namespace, name));
        holder.is_some_and(|holder| holder.template != *self.id)
    }

    fn is_work_name_taken(&self, cluster: &str, name: &str) -> bool {
        let holder = self.plane.works.get(&Key::new(&names::execution_namespace(cluster), name));
        holder.is_some_and(|holder| holder.template.as_ref() != Some(self.id))
    }

    fn has_override(&self, namespace: &str, name: &str) -> bool {
        self.plane.overrides.store(namespace).get(&Key::new(namespace, name)).is_some()
    }

    fn is_autoscaled(&self, cluster: &str) -> bool {
        let place = names::execution_namespace(cluster);
        // In this order: an heir leaves memory only after the store has it.
        self.plane.heirs.scale(self.id, &place)
            || self.plane.works.find(&WorkIndex::Scales(self.id.clone())).iter().any(|it| it.key.namespace == place)
    }

    fn lacks_work(&self, namespace: &str, binding: &str, cluster: &str) -> bool {
        let Some(parent) = self.plane.bindings.store(namespace).get(&Key::new(namespace, binding)) else {
            return false;
        };
        let (template, place) = (&parent.template, names::execution_namespace(cluster));
        let has_work =
            || self.plane.works.find(&WorkIndex::Template(template.clone())).iter().any(|it| it.key.namespace == place);
        self.plane.heirs.has(template, &place)
            || (!has_work() && parent.parse().is_ok_and(|parent| dependencies::follows_to(&parent, cluster)))
    }

    fn served(&self) -> Vec<String> {
        let discovery = self.plane.discovery.latest().unwrap_or_default();
        discovery.versions(&self.id.group, &self.id.kind).map(|served| served.api_version()).collect()
    }

    fn priority_class(&self, name: &str) -> Option<i32> {
        self.plane.ledger.classes.value(name)
    }

    fn quotas(&self, namespace: &str) -> Vec<FederatedResourceQuota> {
        self.plane.ledger.enforced(namespace).iter().map(|cached| cached.0.clone()).collect()
    }

    fn charged(&self, Binding { metadata: meta, .. }: &Binding) -> ResourceList {
        let stored = self.plane.bindings.store(&meta.namespace).get(&Key::new(&meta.namespace, &meta.name));
        stored.map(|stored| stored.entry().usage.clone()).unwrap_or_default()
    }

    fn used_by_others(&self, binding: &Binding) -> ResourceList {
        ledger::usage(self.plane, &binding.metadata.namespace, Some(&Identity::from(&binding.spec.resource)))
    }

    fn peers(&self, binding: &Binding) -> [Vec<Peer>; 2] {
        let own = Identity::from(&binding.spec.resource);
        Group::of(binding).map(|group| {
            let members = group.into_iter().flat_map(|group| self.plane.bindings.find(&BindingIndex::Group(group)));
            let peers = members.filter(|it| it.template != own).map(|it| Peer {
                name: format!("{} {}", it.template.kind, it.template.name),
                clusters: it.entry().clusters.clone(),
            });
            peers.collect()
        })
    }

    fn waiting_above(&self, priority: i32, most: usize) -> Vec<Binding> {
        let mut ahead = self.plane.bindings.find(&BindingIndex::Waiting);
        ahead.retain(|other| other.priority > priority && other.template != *self.id);
        ahead.sort_by_key(|other| (Reverse(other.priority), other.template.namespace != self.id.namespace));
        ahead.iter().take(most).filter_map(|cached| cached.parse().ok()).collect()
    }

    fn room(&self, cluster: &str, workload: &Identity, own: i64, demand: &Demand, ahead: &[Promise]) -> Option<i32> {
        self.plane.members.get(cluster)?.room().estimate(workload, own, demand, ahead)
    }

    fn eviction_turn(&self) -> Option<Time> {
        self.plane.pace.wait(self.id).map(|wait| clock::now().plus_seconds(wait.as_secs_f64().ceil() as i64))
    }

    fn wake_at(&self, time: Option<Time>) {
        // A far time is approached in steps, since a timer cannot hold every one.
        let seconds = time.map(|time| time.seconds_since(clock::now()).clamp(0, 3600).unsigned_abs());
        if let Some(seconds) = seconds {
            self.plane.queues.templates.add_after(self.id.clone(), Priority::Replay, Duration::from_secs(seconds));
        }
    }

    fn warn(&self, reason: &'static str, message: String) {
        self.notify(Event::warning(reason, message));
    }
}
