//! The latest sighting of each object, by policy, and what those objects need.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_api::names::Identity;
use serde_json::Value;

use super::{Requirement, Sighting};
use crate::interpret::Dependency;

pub type Sightings = BTreeMap<Identity, Arc<Sighting>>;

/// Policies go by their UIDs.
#[derive(Clone, Default)]
pub struct Board {
    sightings: BTreeMap<String, Arc<Sightings>>,
    /// By object, the policies that have a sighting of it.
    watchers: BTreeMap<Identity, Vec<String>>,
    /// By the [pattern](Dependency::pattern) of a dependency, each policy and object that needs it.
    dependents: BTreeMap<Identity, BTreeSet<(String, Identity)>>,
}

/// What a post has changed.
#[derive(Default)]
pub struct News {
    pub policies: Vec<String>,
    /// What is needed now and was not, or the other way round.
    pub dependencies: Vec<Dependency>,
}

impl Board {
    pub fn sightings(&self, policy: &str) -> Arc<Sightings> {
        self.sightings.get(policy).cloned().unwrap_or_default()
    }

    pub fn has(&self, object: &Identity) -> bool {
        self.watchers.contains_key(object)
    }

    /// Replaces all sightings of an object.
    pub fn post(&mut self, object: &Identity, sightings: Vec<(String, Sighting)>) -> News {
        let (mut news, mut sightings) = (News::default(), BTreeMap::from_iter(sightings));
        let before = self.watchers.remove(object).unwrap_or_default();
        if !sightings.is_empty() {
            self.watchers.insert(object.clone(), sightings.keys().cloned().collect());
        }
        for policy in BTreeSet::from_iter(before.into_iter().chain(sightings.keys().cloned())) {
            let (old, new) = (self.sighting(&policy, object).cloned(), sightings.remove(&policy).map(Arc::new));
            if old == new {
                continue;
            }
            let [old_needs, new_needs] = [&old, &new].map(|it| it.as_ref().map(|it| (&it.needs, it.requirement)));
            if old_needs != new_needs {
                news.dependencies.extend([old_needs, new_needs].into_iter().flatten().flat_map(|it| it.0.clone()));
                let [old_needs, new_needs] = [old_needs, new_needs].map(|it| it.map_or(&[][..], |it| it.0));
                self.index((policy.clone(), object.clone()), old_needs, new_needs);
            }
            let all = Arc::make_mut(self.sightings.entry(policy.clone()).or_default());
            match new {
                Some(new) => all.insert(object.clone(), new),
                None => all.remove(object),
            };
            if all.is_empty() {
                self.sightings.remove(&policy);
            }
            news.policies.push(policy);
        }
        news
    }

    /// By policy, how what it covers needs this object.
    pub fn requirements(&self, object: &Value) -> BTreeMap<&str, Requirement> {
        let (id, mut found) = (Identity::of(object), BTreeMap::<&str, Requirement>::new());
        let patterns = [Identity { name: String::new(), ..id.clone() }, id.clone()];
        for (policy, parent) in patterns.iter().filter_map(|it| self.dependents.get(it)).flatten() {
            let includes = |it: &&Arc<Sighting>| *parent != id && it.needs.iter().any(|need| need.includes(object));
            let Some(new) = self.sighting(policy, parent).filter(includes).map(|it| it.requirement) else { continue };
            let known = found.entry(policy).or_insert(new);
            *known = Requirement { brings: known.brings || new.brings, depth: known.depth.min(new.depth) };
        }
        found
    }

    /// One of each kind that is needed.
    pub fn needed_kinds(&self) -> Vec<&Dependency> {
        let mut patterns = Vec::from_iter(&self.dependents);
        patterns.dedup_by_key(|(pattern, _)| (&pattern.group, &pattern.kind));
        let examples = patterns.into_iter().filter_map(|(pattern, dependents)| {
            let (policy, parent) = dependents.first()?;
            self.sighting(policy, parent)?.needs.iter().find(|need| need.pattern() == *pattern)
        });
        examples.collect()
    }

    fn sighting(&self, policy: &str, object: &Identity) -> Option<&Arc<Sighting>> {
        self.sightings.get(policy)?.get(object)
    }

    fn index(&mut self, dependent: (String, Identity), old: &[Dependency], new: &[Dependency]) {
        for pattern in old.iter().map(Dependency::pattern) {
            if self.dependents.get_mut(&pattern).is_some_and(|all| all.remove(&dependent) && all.is_empty()) {
                self.dependents.remove(&pattern);
            }
        }
        for pattern in new.iter().map(Dependency::pattern) {
            self.dependents.entry(pattern).or_default().insert(dependent.clone());
        }
    }
}
