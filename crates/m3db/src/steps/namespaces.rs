//! M3's namespaces. Every step is optional, so that one which M3 refuses holds back no repair.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Decider, Decision, reason};
use crate::call::Call;
use crate::check::{self, ONLY_ONE};
use crate::namespace;
use crate::placement::Topology;
use crate::record::Title;

impl<'a> Decider<'a> {
    pub(super) fn may_have_namespace(&self, name: &str) -> bool {
        self.m3.map_or(self.record.begun, |m3| m3.namespaces.contains_key(name))
    }

    /// The options of each sound namespace of the spec.
    pub(super) fn wanted_namespaces(&self) -> Vec<(&'a str, Value)> {
        check::namespaces(&self.cluster.spec, |name| self.may_have_namespace(name)).into_iter().flatten().collect()
    }

    pub(super) fn is_listed(&self, name: &str) -> bool {
        self.cluster.spec.namespaces.iter().any(|namespace| namespace.name == name)
    }

    /// Which namespaces are the operator's. One counts as created only if it was noted while it did not exist, and
    /// then appeared with the options that we asked for.
    pub(super) fn titles(&self, m3: &Topology) -> BTreeMap<String, Title> {
        let wanted = self.wanted_namespaces();
        let is_as_asked = |name: &str, stored: &Value| {
            let mut attempts = self.observed.attempts.iter().filter(|attempt| attempt.message == creating(name));
            let was_too_late = attempts.any(|attempt| attempt.failure.as_ref().is_some_and(|it| it.code == Some(409)));
            let mut options = wanted.iter().filter(|(listed, _)| *listed == name).map(|(_, options)| options);
            !was_too_late && options.any(|options| namespace::difference(options, stored).is_none())
        };
        let held = self.record.namespaces.iter().filter_map(|(name, title)| {
            let stored = m3.namespaces.get(name)?;
            let title = match title {
                Title::Creating => is_as_asked(name, stored).then_some(Title::Created)?,
                Title::Created => Title::Created,
                Title::Inherited => self.is_listed(name).then_some(Title::Inherited)?,
            };
            Some((name.clone(), title))
        });
        let is_due = m3.placement.is_some() || self.surviving_placement().is_some();
        let missing = wanted.iter().filter(|(name, _)| is_due && !m3.namespaces.contains_key(*name));
        held.chain(missing.map(|(name, _)| ((*name).into(), Title::Creating))).collect()
    }

    pub(super) fn namespaces(&self) -> Vec<Decision> {
        let Some(m3) = self.m3.filter(|m3| m3.placement.is_some()) else { return Vec::new() };
        let (wanted, mut steps) = (self.wanted_namespaces(), Vec::new());
        // A faulty entry may be a namespace that was meant to stay.
        if wanted.len() == self.cluster.spec.namespaces.len() {
            let dropped =
                self.record.namespaces.iter().filter(|(it, title)| **title == Title::Created && !self.is_listed(it));
            steps.extend(dropped.map(|(name, _)| delete(name)));
        }
        for (name, options) in wanted {
            steps.push(match m3.namespaces.get(name) {
                None => self.obstacle(m3, name, &options).unwrap_or_else(|| create(name, options)),
                Some(stored) if self.needs_marking(stored) => {
                    let message = format!("marking namespace {name} ready");
                    Decision::act(reason::CREATING, message, Call::MarkReady(name.into())).quiet()
                }
                Some(_) => continue,
            });
        }
        steps.into_iter().map(Decision::optional).collect()
    }

    /// What keeps a namespace from being created now.
    fn obstacle(&self, m3: &Topology, name: &str, options: &Value) -> Option<Decision> {
        if self.roster.behind.namespaces.contains(name) {
            let message = format!("namespace {name} is created again once every node has dropped the old one");
            return Some(Decision::wait(reason::CREATING, message));
        }
        let (rival, _) = m3.namespaces.iter().find(|(_, stored)| namespace::is_unaggregated(stored))?;
        let problem = format!("spec.namespaces: {name} is unaggregated, and so is {rival} in M3; {ONLY_ONE}");
        let clashes = namespace::is_unaggregated(options) && self.cluster.spec.external_coordinator.is_none();
        clashes.then(|| Decision::invalid(&[problem]))
    }

    /// An external coordinator may serve other clusters, and would judge readiness by their nodes.
    fn needs_marking(&self, stored: &Value) -> bool {
        !namespace::is_ready(stored)
            && namespace::is_servable(stored)
            && self.cluster.spec.external_coordinator.is_none()
    }
}

fn creating(name: &str) -> String {
    format!("creating namespace {name}")
}

pub(super) fn create(name: &str, options: Value) -> Decision {
    Decision::act(reason::CREATING, creating(name), Call::CreateNamespace { name: name.into(), options })
}

pub(super) fn delete(name: &str) -> Decision {
    Decision::act(reason::DELETING, format!("deleting namespace {name}"), Call::DeleteNamespace(name.into()))
}
