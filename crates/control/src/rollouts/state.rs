//! All that is known of the rollouts, for their own controller and for the passes over templates.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use flotilla_api::{names::Identity, resources};
use flotilla_object::ApiResource;
use flotilla_plan::rollout::{
    self, Cover, Revision, Rollout, Sighting, Sightings,
    record::{HISTORY, SALT},
};
use flotilla_runtime::{Change, Client, Key, Priority, Queue, Task};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use super::{
    passes::{Passes, Running},
    records::Records,
};
use crate::{
    cache::{CachedAction, CachedCluster, CachedRecord, CachedRollout, Kind, Templates, Twins, standing},
    template_queue::TemplateQueue,
};

/// Lets the sightings of several objects share one decision.
const GATHERING: Duration = Duration::from_millis(30);

/// A history and a salt.
type Ingredients = [Option<Arc<CachedRecord>>; 2];

pub struct Rollouts {
    pub policies: Arc<Twins<CachedRollout>>,
    pub(super) actions: Arc<Twins<CachedAction>>,
    pub(super) records: Records,
    passes: Arc<Passes>,
    queue: Arc<Queue<Key>>,
    /// By policy, the last that was put together, and what went into it.
    views: Mutex<HashMap<Key, (Ingredients, Arc<Rollout>)>>,
}

impl Rollouts {
    pub fn new(templates: Arc<Templates>, template_queue: Arc<TemplateQueue>, kinds: Arc<Notify>) -> Arc<Self> {
        let (queue, passes) = (Queue::new("rollouts"), Passes::new(templates, template_queue, kinds));
        let policies = {
            let (queue, passes) = (queue.clone(), passes.clone());
            move |change: Change<CachedRollout>| {
                let intent = |it: &CachedRollout| (it.0.metadata.uid.clone(), it.0.metadata.generation);
                // At a start every template is queued by its own watch.
                if !change.replay && change.old.map(intent) != change.new.map(intent) {
                    change.both().for_each(|cached| passes.cover(&cached.0));
                }
                queue.add(change.key.clone(), Priority::Fresh);
            }
        };
        let actions = {
            let queue = queue.clone();
            move |change: Change<CachedAction>| change.both().for_each(|it| queue.add(it.policy(), Priority::Fresh))
        };
        let records = {
            let (queue, passes) = (queue.clone(), passes.clone());
            move |change: Change<CachedRecord>| {
                change.both().filter(|it| it.history.is_some()).for_each(|_| passes.kinds.notify_one());
                change.both().for_each(|it| queue.add(it.policy(), Priority::Fresh));
            }
        };
        Arc::new(Self {
            policies: Twins::new(&resources::ROLLOUT_POLICY, &resources::CLUSTER_ROLLOUT_POLICY, policies),
            actions: Twins::new(&resources::ROLLOUT_ACTION, &resources::CLUSTER_ROLLOUT_ACTION, actions),
            records: Records::new(records),
            passes,
            queue,
            views: Mutex::default(),
        })
    }

    /// Returns when all has loaded.
    pub async fn load(&self, client: &Client) -> Vec<Task> {
        let mut tasks = Vec::from_iter(self.policies.watch(client).chain(self.actions.watch(client)));
        tasks.extend(self.records.load(client).await);
        self.policies.synced().await;
        self.actions.synced().await;
        tasks
    }

    pub fn on_cluster(&self, change: &Change<CachedCluster>) {
        if change.old.map(|old| standing(&old.0)) != change.new.map(|new| standing(&new.0)) {
            self.keys().for_each(|key| self.queue.add(key, Priority::Fresh));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.policies.stores().all(|store| store.is_empty())
    }

    /// As [`rollout::covers`].
    pub fn covers(
        &self,
        id: &Identity,
        template: Option<&Value>,
        served: &[String],
        parents: &[&Identity],
    ) -> Vec<Cover> {
        let rollouts = self.over(&id.namespace);
        rollout::covers(id, template, served, parents, &rollouts, &self.passes.board.read())
    }

    pub fn revision(&self, rollout: &Rollout, id: &str) -> Option<Arc<Revision>> {
        self.records.get(rollout.uid(), id)?.record.unpack().ok().map(Arc::new)
    }

    pub fn has_revision(&self, rollout: &Rollout, id: &str) -> bool {
        self.records.get(rollout.uid(), id).is_some()
    }

    /// To be held for as long as a pass over the template runs.
    pub fn begin_pass(&self, template: &Identity) -> Option<Running<'_>> {
        self.passes.begin(template)
    }

    pub fn post(&self, template: &Identity, sightings: Vec<(String, Sighting)>) {
        let told = self.passes.post(template, sightings);
        let rollouts = if told.is_empty() { Vec::new() } else { self.over(&template.namespace) };
        for rollout in rollouts.iter().filter(|rollout| told.iter().any(|uid| uid == rollout.uid())) {
            self.queue.add_after(Key::of_meta(&rollout.policy.metadata), Priority::Fresh, GATHERING);
        }
    }

    pub fn has_sighted(&self, template: &Identity) -> bool {
        self.passes.board.read().has(template)
    }

    /// Whether a rollout has the object, or would if it existed. `outline` has its type, name, namespace and labels.
    pub fn wants(&self, id: &Identity, outline: &Value) -> bool {
        !self.is_empty()
            && (self.over(&id.namespace).iter().any(|rollout| rollout.timeline(id).is_some())
                || !self.passes.board.read().requirements(outline).is_empty())
    }

    /// The kinds of the objects that it [wants](Self::wants).
    pub fn kinds(&self) -> BTreeSet<Kind> {
        let rollouts = Vec::from_iter(self.keys().filter_map(|key| self.get(&key)));
        let objects = rollouts.iter().flat_map(|rollout| &rollout.history).flat_map(|history| &history.objects);
        let board = self.passes.board.read();
        let needed = board.needed_kinds().into_iter().map(|need| (&need.api_version, &need.kind));
        let named = BTreeSet::from_iter(objects.map(|(id, timeline)| (&timeline.api_version, &id.kind)).chain(needed));
        named.into_iter().map(|(api_version, kind)| Kind::new(api_version, kind)).collect()
    }

    /// A policy that cannot be decoded and has the object in its history, with the cause.
    pub fn unreadable(&self, id: &Identity) -> Option<(Key, String)> {
        self.policies.stores().find(|store| store.has_unreadable())?;
        let records = self.records.kind(false).1.all();
        let having = records.iter().filter(|it| it.history.as_ref().is_some_and(|it| it.objects.contains_key(id)));
        having
            .map(|it| it.policy())
            .find_map(|key| Some((key.clone(), self.policies.store(&key.namespace).unreadable(&key)?)))
    }

    pub(super) fn queue(&self) -> &Arc<Queue<Key>> {
        &self.queue
    }

    /// `None` also for a policy that is being deleted.
    pub(super) fn get(&self, key: &Key) -> Option<Arc<Rollout>> {
        let store = self.policies.store(&key.namespace);
        loop {
            let Some(cached) = store.get(key).filter(|cached| !cached.0.metadata.is_terminating()) else {
                self.views.lock().remove(key);
                return None;
            };
            let records = [HISTORY, SALT].map(|part| self.records.get(&cached.0.metadata.uid, part));
            // A history may have dropped the releases that an earlier status names.
            if !store.get(key).is_some_and(|again| Arc::ptr_eq(&again, &cached)) {
                continue;
            }
            let mut views = self.views.lock();
            let addresses = |records: &Ingredients| records.each_ref().map(|it| it.as_ref().map(Arc::as_ptr));
            let known = views
                .get(key)
                .filter(|it| Arc::ptr_eq(&it.1.policy, &cached.0) && addresses(&it.0) == addresses(&records));
            if let Some((_, rollout)) = known {
                return Some(rollout.clone());
            }
            let [history, salt] = &records;
            let (history, salt) =
                (history.as_ref().and_then(|it| it.history.clone()), salt.as_ref().and_then(|it| it.salt.clone()));
            let rollout = Arc::new(Rollout::new(cached.0.clone(), history, salt));
            views.insert(key.clone(), (records, rollout.clone()));
            return Some(rollout);
        }
    }

    /// In the order of their creation.
    pub(super) fn actions(&self, policy: &Key) -> Vec<Arc<CachedAction>> {
        let mut actions = self.actions.find(policy);
        actions
            .sort_by_key(|it| (it.0.metadata.creation_timestamp, it.0.metadata.resource_version.parse::<u64>().ok()));
        actions
    }

    pub(super) fn sightings(&self, rollout: &Rollout) -> Arc<Sightings> {
        self.passes.board.read().sightings(rollout.uid())
    }

    pub(super) fn awaits_passes(&self, to_watch: impl FnOnce() -> BTreeSet<ApiResource>) -> bool {
        self.passes.follow_up(to_watch);
        self.passes.are_awaited()
    }

    pub(super) fn look_at(&self, templates: &[Identity]) {
        self.passes.repeat(templates);
    }

    fn keys(&self) -> impl Iterator<Item = Key> {
        self.policies.stores().flat_map(|store| store.keys(""))
    }

    /// The policies that may cover an object of the namespace.
    fn over(&self, namespace: &str) -> Vec<Arc<Rollout>> {
        let own = (!namespace.is_empty()).then(|| self.policies.store(namespace).keys(namespace));
        let keys = own.into_iter().flatten().chain(self.policies.store("").keys(""));
        keys.filter_map(|key| self.get(&key)).collect()
    }
}
