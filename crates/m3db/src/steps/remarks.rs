//! What a user should know of a cluster that may well be green.

use flotilla_object::ObjectExt;

use super::Decider;
use crate::names::{UPDATE, listed};
use crate::objects::set;
use crate::placement::Topology;
use crate::resource::{Condition, NAMESPACES_MATCH, PLACEMENT_INITIALIZED, UP_TO_DATE, WRITABLE};
use crate::{check, namespace};

impl Decider<'_> {
    pub(super) fn remarks(&self) -> Vec<Condition> {
        if self.cluster.metadata.is_terminating() || !check::grave(self.cluster).is_empty() {
            return Vec::new();
        }
        let placed = self.placement.map(|_| Condition::new(PLACEMENT_INITIALIZED, true, "PlacementCreated", ""));
        let namespaces = self.m3.filter(|_| self.placement.is_some()).map(|m3| self.namespaces_match(m3));
        [placed, self.up_to_date(), namespaces, self.writable()].into_iter().flatten().collect()
    }

    fn up_to_date(&self) -> Option<Condition> {
        let (mut pending, mut rolling, mut fixed) = (Vec::new(), Vec::new(), Vec::new());
        for group in &self.groups {
            let set = group.set?;
            let is_behind = group.is_observed() && !group.stale().is_empty()
                || group.is_on_delete() != self.cluster.spec.on_delete_update_strategy;
            if set::is_outdated(self.cluster, group.spec, set) || is_behind && group.updating().is_none() {
                pending.push(set.name());
            } else if group.updating().is_some() {
                rolling.push(set.name());
            }
            fixed.extend(set::immutable_difference(self.cluster, group.spec, set).map(|field| (field, set.name())));
        }
        let mut notes = Vec::new();
        if !pending.is_empty() {
            notes.push(format!("out of date until annotated {UPDATE}=enabled: {}", pending.join(", ")));
        }
        if !rolling.is_empty() {
            notes.push(format!("not yet rolled out: {}", rolling.join(", ")));
        }
        if let Some((field, _)) = fixed.first() {
            let sets = listed(fixed.iter().map(|(_, set)| set));
            notes.push(format!("spec.{field} reaches only new StatefulSets: delete {sets} with --cascade=orphan"));
        }
        Some(verdict(UP_TO_DATE, ["RolledOut", "UpdatePending"], &notes))
    }

    fn namespaces_match(&self, m3: &Topology) -> Condition {
        let mut notes = Vec::new();
        let is_foreign = |name: &&String| !self.is_listed(name) && !self.record.namespaces.contains_key(*name);
        let foreign: Vec<&String> = m3.namespaces.keys().filter(is_foreign).collect();
        if !foreign.is_empty() {
            notes.push(format!("keeping namespaces that the operator did not create: {}", listed(foreign)));
        }
        if !self.roster.behind.namespaces.is_empty() {
            let (names, pods) = (&self.roster.behind.namespaces, self.behind().into_iter().map(|(_, pod)| pod.name()));
            notes.push(format!("deleted namespace {} stays on {} until they restart", listed(names), listed(pods)));
        }
        for (name, options) in self.wanted_namespaces() {
            let Some(stored) = m3.namespaces.get(name) else { continue };
            if let Some(field) = namespace::difference(&options, stored) {
                notes.push(format!("namespace {name} keeps another {field}: options are set only at its creation"));
            } else if !namespace::is_servable(stored) {
                notes.push(format!("namespace {name} has no aggregations, so it cannot become ready"));
            }
        }
        verdict(NAMESPACES_MATCH, ["AsSpecified", "NamespacesDiffer"], &notes)
    }

    fn writable(&self) -> Option<Condition> {
        if self.m3.is_none() && self.record.begun {
            return None;
        }
        let (wanted, stored) = (self.wanted_namespaces(), self.m3.into_iter().flat_map(|m3| m3.namespaces.values()));
        let coming = wanted.iter().filter(|(name, _)| !self.may_have_namespace(name)).map(|(_, options)| options);
        let note = "no namespace is unaggregated, so writes fail unless the coordinator's configuration declares one; \
                    add one with aggregations: [{aggregated: false}]";
        let notes = if stored.chain(coming).any(namespace::is_unaggregated) { vec![] } else { vec![note.into()] };
        Some(verdict(WRITABLE, ["UnaggregatedNamespace", "NoUnaggregatedNamespace"], &notes))
    }
}

fn verdict(type_: &str, [good, bad]: [&str; 2], notes: &[String]) -> Condition {
    Condition::new(type_, notes.is_empty(), if notes.is_empty() { good } else { bad }, notes.join("; "))
}
