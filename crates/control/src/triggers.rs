//! Which keys each change on the control plane puts on which queue.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::names::{self, Identity};
use flotilla_object::ObjectMeta;
use flotilla_plan::claim::Claim;
use flotilla_runtime::{Change, Key, Priority, Queue, Store};
use tokio::sync::Notify;

use crate::{
    cache::{
        CachedBinding, CachedCluster, CachedOverride, CachedPolicy, CachedWork, PolicyIndex, Scope, Templates, Twins,
        standing,
    },
    interpreter::Affected,
    member::Members,
    policies::{Statuses, Subject},
    template_queue::{add_all, add_unscheduled, report_delay},
};

#[derive(Clone)]
pub struct Queues {
    pub templates: Arc<Queue<Identity>>,
    pub policies: Arc<Queue<Key>>,
    pub clusters: Arc<Queue<String>>,
    pub profiles: Arc<Queue<String>>,
    pub impersonation: Arc<Queue<String>>,
    /// Of deleted Works.
    pub removals: Arc<Queue<Key>>,
    /// The set of kinds to watch may have changed.
    pub kinds: Arc<Notify>,
    /// A workload may have left a cluster.
    pub departures: Arc<Notify>,
    pub statuses: Arc<Statuses>,
    /// What the metrics count may have changed.
    pub census: Arc<Notify>,
}

impl Queues {
    pub fn new() -> Self {
        let (templates, policies, clusters) = (Queue::new("templates"), Queue::new("policies"), Queue::new("clusters"));
        Self {
            templates,
            policies,
            clusters,
            profiles: Queue::new("profiles"),
            impersonation: Queue::new("impersonation"),
            removals: Queue::new("removals"),
            kinds: Arc::default(),
            departures: Arc::default(),
            statuses: Statuses::new(),
            census: Arc::default(),
        }
    }

    pub fn on_policy(&self, templates: &Templates, change: Change<CachedPolicy>) {
        if change.new.is_some_and(|policy| policy.0.metadata.is_terminating()) {
            self.policies.add(change.key.clone(), Priority::Fresh);
        }
        change.new.iter().for_each(|policy| self.statuses.touch(Subject::Policy(Claim::of(&policy.0).id)));
        self.census.notify_one();
        // At a start every template is queued by its own watch.
        if !change.replay
            && change.old.map(|old| intent(&old.0.metadata)) != change.new.map(|new| intent(&new.0.metadata))
        {
            self.kinds.notify_one();
            change.new.iter().flat_map(|policy| policy.scopes()).for_each(|scope| templates.recall(&scope));
            self.add_covered(templates, change.both().flat_map(CachedPolicy::scopes));
        }
    }

    pub fn on_override(&self, templates: &Templates, policies: &Twins<CachedPolicy>, change: Change<CachedOverride>) {
        self.statuses.touch(Subject::Override(change.key.clone()));
        self.census.notify_one();
        if !change.replay
            && change.old.map(|old| intent(&old.0.metadata)) != change.new.map(|new| intent(&new.0.metadata))
        {
            let waiting = policies.find(&PolicyIndex::Needs(change.key.name.clone()));
            let own = change.both().flat_map(CachedOverride::patterns).map(Scope::from);
            self.add_covered(templates, own.chain(waiting.iter().flat_map(|policy| policy.scopes())));
        }
    }

    pub fn on_tenancy(&self, templates: &Templates, namespace: &str) {
        let patterns = [Identity::new("", "", namespace, ""), Identity::new("v1", "Namespace", "", namespace)];
        self.add_covered(templates, patterns.into_iter().map(Scope::from));
    }

    pub fn on_interpreter(&self, templates: &Templates, is_affected: Affected) {
        let all = templates.covered_by(&Identity::new("", "", "", "").into());
        add_all(&self.templates, all.into_iter().filter(|template| is_affected(&template.group, &template.kind)));
    }

    pub fn on_binding(&self, templates: &Templates, change: Change<CachedBinding>) {
        let priority = match (change.old, change.new) {
            (Some(old), Some(new)) if old.intent == new.intent => Priority::Idle,
            _ => Priority::of_change(change.replay),
        };
        if change.old.map(|old| &old.kind) != change.new.map(|new| &new.kind) {
            self.kinds.notify_one();
        }
        if let Some(new) = change.new.filter(|new| change.old.is_none_or(|old| old.template != new.template)) {
            templates.recall(&new.template.clone().into());
        }
        self.census.notify_one();
        if !change.replay && (change.both().any(|it| !it.is_ready) || change.both().count() == 1) {
            let claim = change.both().next().and_then(|binding| templates.claim_on(&binding.template));
            claim.into_iter().for_each(|id| self.statuses.touch(Subject::Policy(id)));
        }
        if priority != Priority::Idle {
            add_all(&self.templates, change.new.iter().flat_map(|binding| binding.preempts.iter().cloned()));
        }
        // A Job that has finished, or a workload that is scaled to nothing, may keep its Work.
        if change.old.zip(change.new).is_some_and(|(old, new)| old.role != new.role) {
            self.departures.notify_one();
        }
        change.both().for_each(|binding| self.templates.add_for(binding.template.clone(), priority, change.revision));
    }

    pub fn on_work(
        &self,
        templates: &Templates,
        bindings: &Twins<CachedBinding>,
        overrides: &Twins<CachedOverride>,
        members: &Members,
        change: Change<CachedWork>,
    ) {
        if !change.replay
            && change.old.and_then(|old| old.need.as_ref()) != change.new.and_then(|new| new.need.as_ref())
        {
            self.kinds.notify_one();
            change.new.iter().flat_map(|work| work.needed()).for_each(|scope| templates.recall(&scope));
            self.add_covered(templates, change.both().flat_map(CachedWork::needed));
        }
        let edited = change.old.map(|old| &old.intent) != change.new.map(|new| &new.intent);
        for template in change.both().filter_map(|work| work.template.clone()) {
            match change.new {
                None => self.templates.add(template, Priority::Fresh),
                Some(new) if new.is_undecided() => self.templates.add(template, Priority::of_change(change.replay)),
                Some(_) => {
                    let delay = report_delay(bindings.of(&template).map_or(0, |binding| binding.width));
                    self.templates.add_after(template, Priority::Idle, delay);
                }
            }
        }
        self.census.notify_one();
        if edited && !change.replay && overrides.stores().any(|store| !store.is_empty()) {
            let bearing = change.both().last().and_then(|it| it.template.as_ref()).map(|it| overrides.candidates(it));
            bearing
                .iter()
                .flatten()
                .for_each(|it| self.statuses.touch(Subject::Override(Key::of_meta(&it.0.metadata))));
        }
        if edited && !change.replay {
            change.new.iter().flat_map(|work| &work.scales).for_each(|it| templates.recall(&it.clone().into()));
            add_all(&self.templates, change.both().flat_map(|work| work.scales.iter().cloned()));
        }
        let Some(cluster) = names::cluster_of(&change.key.namespace) else { return };
        if change.both().any(|work| work.obstructed || (work.is_undecided() && work.has_no_keeper())) {
            self.removals.add(change.key.clone(), Priority::Fresh);
        }
        if change.both().any(|work| work.is_system) {
            self.impersonation.add(cluster.into(), Priority::Fresh);
        }
        members.on_work(&change);
        if change.new.is_none() {
            self.departures.notify_one();
        }
        // A cluster's removal waits for its Works, and lets go of those that no member will.
        let going = change.new.is_none_or(|work| work.terminating);
        if going && members.get(cluster).is_none_or(|member| member.is_leaving()) {
            self.clusters.add(cluster.into(), Priority::Fresh);
        }
    }

    /// `varies` says whether an override, a Tenant or a rollout may make a Namespace's copy depend on its cluster.
    pub fn on_cluster(
        &self,
        templates: &Templates,
        bindings: &Twins<CachedBinding>,
        works: &Store<CachedWork>,
        varies: bool,
        change: Change<CachedCluster>,
    ) {
        self.clusters.add(change.key.name.clone(), Priority::Fresh);
        self.profiles.add(change.key.name.clone(), Priority::Replay);
        self.impersonation.add(change.key.name.clone(), Priority::Fresh);
        if change.replay {
            return;
        }
        add_unscheduled(&self.templates, bindings);
        if change.old.map(|old| standing(&old.0)) == change.new.map(|new| standing(&new.0)) {
            return;
        }
        let [was_joined, is_joined] = [change.old, change.new].map(|it| it.map(|it| !it.0.metadata.is_terminating()));
        if varies || was_joined != is_joined {
            // Each member has an execution namespace, which goes nowhere.
            let namespaces = templates.covered_by(&Identity::new("v1", "Namespace", "", "").into());
            add_all(&self.templates, namespaces.into_iter().filter(|it| names::cluster_of(&it.name).is_none()));
        }
        let keys = works.keys(&names::execution_namespace(&change.key.name));
        let present = keys.iter().filter_map(|key| works.get(key)?.template.clone());
        let bound = present.filter(|template| bindings.of(template).is_some());
        let reaching = bindings.reaching(&Vec::from_iter(change.both().map(|cached| &cached.0)));
        add_all(&self.templates, BTreeSet::from_iter(bound.chain(reaching)));
    }

    fn add_covered(&self, templates: &Templates, scopes: impl Iterator<Item = Scope>) {
        let scopes: BTreeSet<Scope> = scopes.collect();
        add_all(&self.templates, scopes.iter().flat_map(|scope| templates.covered_by(scope)));
    }
}

/// All of a policy that a pass depends on. A write of its status changes none of it.
fn intent(meta: &ObjectMeta) -> impl PartialEq {
    (&meta.uid, meta.generation, meta.is_terminating(), &meta.labels)
}
