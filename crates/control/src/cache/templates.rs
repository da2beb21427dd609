//! Users' objects. A kind is watched only while a policy, a binding or a claim refers to it, and an object of it
//! is held only once something does.

mod cached;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result};
use flotilla_api::names::Identity;
use flotilla_object::{ApiResource, LabelSketch, ObjectExt};
use flotilla_runtime::{Change, Client, Key, Priority, Queue, Sieve, Store, Task};
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, value::RawValue};

use self::cached::CachedTemplate;

/// Whether an object is to be held, by its type, name, namespace and labels.
pub type Matters = Arc<dyn Fn(&Value) -> bool + Send + Sync>;

/// The templates that a change may bear on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    /// An empty kind, namespace or name stands for any.
    pub pattern: Identity,
    pub labels: LabelSketch,
}

impl From<Identity> for Scope {
    fn from(pattern: Identity) -> Self {
        Self { pattern, labels: LabelSketch::default() }
    }
}

/// One kind in one version.
pub struct Watched {
    pub resource: ApiResource,
    pub store: Arc<Store<CachedTemplate>>,
    /// `None` where it is the source of one object that was read by name.
    watch: Option<(Arc<Sieve>, [Task; 2])>,
}

impl Watched {
    fn is_loading(&self) -> bool {
        !self.store.is_synced() && self.store.failure().is_none()
    }

    fn take_in(&self, answer: &RawValue) -> Result<Value> {
        let object = cached::parse(&self.resource, answer.get())?;
        self.store.record_with(Key::of(&object), object.resource_version(), || CachedTemplate::of(&object));
        Ok(object)
    }
}

/// A template as it reads in one version.
pub struct View {
    /// `None` for what stands in for a deleted one.
    pub source: Option<Arc<Watched>>,
    pub object: Value,
}

impl View {
    /// Of an object that was read by name.
    pub fn uncached(resource: &ApiResource, object: &RawValue) -> Result<Self> {
        let source = Watched { resource: resource.clone(), store: Store::new(|_| ()), watch: None };
        Ok(Self { object: cached::parse(resource, object.get())?, source: Some(Arc::new(source)) })
    }

    pub fn resource(&self) -> Result<&ApiResource> {
        self.source.as_ref().map(|source| &source.resource).context("it has been deleted")
    }

    /// Takes in the answer to a write.
    pub fn update(&mut self, answer: &RawValue) -> Result<()> {
        self.object = self.source.as_ref().context("it has been deleted")?.take_in(answer)?;
        Ok(())
    }
}

pub enum Lookup {
    /// Its latest state, in each watched version that has caught up with it.
    Found(Vec<View>),
    /// A watch saw it go. Or a running one does not have it: it is gone, or nothing called for it until a moment ago.
    Absent(ApiResource),
    Unknown,
}

pub struct Templates {
    client: Client,
    queue: Arc<Queue<Identity>>,
    claimed: Arc<dyn Fn(&str) + Send + Sync>,
    watched: RwLock<BTreeMap<ApiResource, Arc<Watched>>>,
    /// What a watch saw go, until a pass has dealt with that. When a CRD is deleted, the watch ends before.
    deleted: Arc<Mutex<BTreeMap<Identity, ApiResource>>>,
}

impl Templates {
    /// Changes to templates go to `queue`, and `claimed` hears the id of each policy that gains or loses one.
    pub fn new(
        client: Client,
        queue: Arc<Queue<Identity>>,
        claimed: impl Fn(&str) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            client,
            queue,
            claimed: Arc::new(claimed),
            watched: RwLock::default(),
            deleted: Arc::default(),
        })
    }

    /// Starts the watches that are lacking, and gives them. Ends the others, once their claims are released.
    pub fn follow(
        &self,
        wanted: &BTreeSet<ApiResource>,
        is_served: impl Fn(&ApiResource) -> bool,
        matters: &Matters,
    ) -> Vec<Arc<Watched>> {
        let mut watched = self.watched.write();
        watched.retain(|resource, held| {
            wanted.contains(resource) || (is_served(resource) && !held.store.indexed(|_| Some(())).is_empty())
        });
        let lacking = wanted.iter().filter(|resource| !watched.contains_key(resource));
        let started: Vec<_> = lacking.map(|resource| self.start(resource, matters.clone())).collect();
        watched.extend(started.iter().map(|started| (started.resource.clone(), started.clone())));
        started
    }

    pub fn lookup(&self, template: &Identity) -> Result<Lookup> {
        let (sources, key) = (self.sources(template), Key::new(&template.namespace, &template.name));
        let held: Vec<_> = sources.iter().filter_map(|source| Some((source, source.store.get(&key)?))).collect();
        let Some(latest) = held.iter().map(|(_, cached)| cached.revision).max() else {
            let current = sources.iter().find(|source| source.store.is_current()).map(|source| source.resource.clone());
            let witness = current.or_else(|| self.deleted.lock().get(template).cloned());
            return Ok(witness.map_or(Lookup::Unknown, Lookup::Absent));
        };
        let current = held.into_iter().filter(|(_, cached)| cached.revision == latest);
        let views = current.map(|(source, cached)| Ok(View { source: Some(source.clone()), object: cached.parse()? }));
        Ok(Lookup::Found(views.collect::<Result<_>>()?))
    }

    /// Call this when what an absent template left behind has been dealt with.
    pub fn forget(&self, template: &Identity) {
        self.deleted.lock().remove(template);
    }

    /// Takes in an object that was read by name, if its kind is watched.
    pub fn take_in(&self, resource: &ApiResource, object: &RawValue) -> Result<()> {
        let source = self.watched.read().get(resource).cloned();
        source.map_or(Ok(()), |source| source.take_in(object).map(drop))
    }

    pub fn holds(&self, template: &Identity) -> bool {
        let key = Key::new(&template.namespace, &template.name);
        self.sources(template).iter().any(|source| source.store.get(&key).is_some())
    }

    /// The templates in a scope, of those that are held.
    pub fn covered_by(&self, Scope { pattern, labels }: &Scope) -> Vec<Identity> {
        let mut found = Vec::new();
        for source in self.sources(pattern) {
            let keys = match pattern.name.as_str() {
                "" => source.store.keys_where(&pattern.namespace, |_, cached| cached.labels.may_include(*labels)),
                name if pattern.namespace.is_empty() && source.resource.namespaced => {
                    source.store.keys_where("", |key, _| key.name == name)
                }
                name => vec![Key::new(&pattern.namespace, name)],
            };
            found.extend(keys.iter().map(|key| identity(&source.resource, key)));
        }
        found
    }

    /// Fetches the objects in a scope that were not held, since they may matter now. Each is queued as it comes.
    pub fn recall(&self, Scope { pattern, labels }: &Scope) {
        for (sieve, _) in self.sources(pattern).iter().filter_map(|source| source.watch.as_ref()) {
            sieve.recall(&pattern.namespace, &pattern.name, *labels);
        }
    }

    pub fn any_claimed_by(&self, policy_id: &String) -> bool {
        self.watched.read().values().any(|source| source.store.has(policy_id))
    }

    pub fn claimed_by(&self, policy_id: &String) -> BTreeSet<Identity> {
        let sources = self.sources(&Identity::default());
        sources
            .iter()
            .flat_map(|it| it.store.find_keys(policy_id).into_iter().map(|key| identity(&it.resource, &key)))
            .collect()
    }

    /// The id of the policy that has claimed a template.
    pub fn claim_on(&self, template: &Identity) -> Option<String> {
        let key = Key::new(&template.namespace, &template.name);
        self.sources(template).iter().find_map(|source| source.store.get(&key)?.claim.clone())
    }

    /// Whether a watch has started and has neither synced nor failed yet.
    pub fn is_loading(&self) -> bool {
        self.watched.read().values().any(|source| source.is_loading())
    }

    /// Whether the scope's kind is watched, and all of it that was listed or [recalled](Self::recall) has come or failed.
    pub fn has_loaded(&self, scope: &Scope) -> bool {
        let is_fetching = |source: &Watched| source.watch.as_ref().is_some_and(|(sieve, _)| sieve.is_fetching());
        let sources = self.sources(&scope.pattern);
        !sources.is_empty() && !sources.iter().any(|source| source.is_loading() || is_fetching(source))
    }

    fn sources(&self, of: &Identity) -> Vec<Arc<Watched>> {
        let fits = |it: &ApiResource| of.kind.is_empty() || (it.kind == of.kind && it.group == of.group);
        self.watched.read().values().filter(|source| fits(&source.resource)).cloned().collect()
    }

    fn start(&self, resource: &ApiResource, matters: Matters) -> Arc<Watched> {
        tracing::info!(api_version = resource.api_version(), kind = &*resource.kind, "watching templates");
        let (queue, claimed, kind) = (self.queue.clone(), self.claimed.clone(), resource.clone());
        let deleted = self.deleted.clone();
        let store = Store::new(move |change: Change<CachedTemplate>| {
            let id = identity(&kind, change.key);
            match change.new {
                Some(_) => deleted.lock().remove(&id),
                None => deleted.lock().insert(id.clone(), kind.clone()),
            };
            let priority = match (change.old, change.new) {
                (Some(old), Some(new)) if old.intent == new.intent => Priority::Idle,
                _ => Priority::of_change(change.replay),
            };
            queue.add_for(id, priority, change.revision);
            if change.old.map(|old| &old.claim) != change.new.map(|new| &new.claim) {
                change.both().filter_map(|it| it.claim.as_deref()).for_each(&*claimed);
            }
        });
        let watch = Sieve::watch(self.client.api(resource, ""), store.clone(), move |it| matters(it));
        Arc::new(Watched { resource: resource.clone(), store, watch: Some(watch) })
    }
}

fn identity(resource: &ApiResource, key: &Key) -> Identity {
    Identity::new(&resource.api_version(), &resource.kind, &key.namespace, &key.name)
}
