//! What must hold.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    keys::{annotation, condition},
    policy::DriftMode,
};
use flotilla_object::{Conditions, ObjectExt};
use proptest::{prop_assert, prop_assert_eq, prop_assert_ne, test_runner::TestCaseResult};
use serde_json::Value;

use super::{
    fleet::Fleet,
    member::TAMPERED,
    moves::{Move, Object},
};
use crate::{apply::removal::Cause, claim::bind, place::drain};

pub type Verdict = TestCaseResult;

/// What users have done in this run that may take replicas away, or leave a copy behind.
#[derive(Clone, Default)]
pub struct Excuses {
    /// The fewest replicas that each workload has asked for; none if it was deleted.
    least: BTreeMap<Object, i64>,
    lost_policy: bool,
    /// Deleting the binding of a template that no policy selects is a request to delete its copies.
    deleted_bindings: BTreeSet<Object>,
    /// A crash between a deleted Work and its heir leaves a copy that nothing records. It stays, or if it is still
    /// wanted gets its new share at once.
    unrecorded: BTreeSet<(Object, &'static str)>,
}

impl Excuses {
    pub fn note(&mut self, step: &Move) {
        let mut ask = |object, count: i64| {
            self.least.entry(object).and_modify(|least| *least = count.min(*least)).or_insert(count);
        };
        match *step {
            Move::Apply { object, replicas, .. } => ask(object, replicas.into()),
            Move::Delete(object) => ask(object, 0),
            Move::DeletePolicy => self.lost_policy = true,
            Move::DeleteBinding(object) => drop(self.deleted_bindings.insert(object)),
            _ => {}
        }
    }

    pub fn lose_record(&mut self, object: Object, cluster: &'static str) {
        self.unrecorded.insert((object, cluster));
    }

    pub fn is_unrecorded(&self, object: Object, cluster: &'static str) -> bool {
        self.unrecorded.contains(&(object, cluster))
    }

    fn owed(&self, object: Object) -> i64 {
        let is_unrecorded = self.unrecorded.iter().any(|(of, _)| *of == object);
        if is_unrecorded || (self.lost_policy && self.deleted_bindings.contains(&object)) {
            0
        } else {
            self.least[&object]
        }
    }
}

impl Fleet {
    /// How many copies there are, and how many ready replicas. Those of a cluster that has left run on.
    pub fn census(&self, object: Object) -> (usize, i64) {
        let copies = self.members.values().filter(|member| member.copies.contains_key(&object));
        (copies.count(), self.members.values().map(|member| member.ready(object)).sum())
    }

    /// No write of ours takes a workload's last copy, or lowers its ready replicas below what was asked for.
    pub fn check_capacity(&self, object: Object, (had_copies, had_ready): (usize, i64)) -> Verdict {
        let ((copies, ready), owed) = (self.census(object), self.excuses.owed(object));
        if object.is_workload() && owed > 0 {
            prop_assert!(copies >= had_copies.min(1), "the last copy of {object:?} was deleted");
            prop_assert!(ready >= had_ready.min(owed), "{object:?} went from {had_ready} ready replicas to {ready}");
        }
        Ok(())
    }

    /// A claim goes only with its template, and no dependency goes from under a copy that stays.
    pub fn check_deletion(&self, object: Object, cluster: &'static str, copy: &Value) -> Verdict {
        let template = self.server.templates.get(&object);
        if template.is_none_or(|template| copy.annotation(annotation::TEMPLATE_UID) != Some(template.uid())) {
            return Ok(());
        }
        prop_assert_ne!(object, Object::Data, "the claim on {} was deleted", cluster);
        for parent in Object::ALL.into_iter().filter(|parent| parent.needs(object) && self.excuses.owed(*parent) > 0) {
            let stays = self.server.works.get(&(parent, cluster)).is_some_and(|work| Cause::on(work).is_none());
            let runs = self.members[cluster].ready(parent) > 0 && self.excuses.owed(object) > 0;
            prop_assert!(!(stays && runs), "{object:?} was deleted from under {parent:?} on {cluster}");
        }
        Ok(())
    }

    /// Each cluster has just what its templates and policy now call for, and the status says so.
    pub fn check_settled(&self) -> Verdict {
        let joined = Vec::from_iter(self.members.iter().filter(|(name, _)| self.server.clusters.contains_key(**name)));
        for object in Object::ALL {
            let copies = joined.iter().filter_map(|(name, member)| Some((**name, member.copies.get(&object)?)));
            let copies = BTreeMap::from_iter(copies);
            let is_stray = |name: &&&'static str| !self.excuses.unrecorded.contains(&(object, **name));
            let Some(template) = self.server.templates.get(&object) else {
                let records =
                    self.server.works.keys().any(|(of, _)| *of == object) || self.server.bindings.contains_key(&object);
                prop_assert!(!records, "the deleted {object:?} has a binding or a Work");
                prop_assert_eq!(copies.keys().find(is_stray), None, "the deleted {:?} has a copy", object);
                continue;
            };
            if !object.is_workload() || self.server.policy.is_none() {
                continue;
            }
            let binding = &self.server.bindings[&object];
            if !binding.status.conditions.is_true(condition::SCHEDULED) {
                prop_assert!(
                    self.server.clusters.len() < 3
                        || self.server.tenant.is_some()
                        || self.server.clusters.values().any(|it| !it.spec.taints.is_empty()),
                    "{object:?} is not scheduled"
                );
                continue;
            }
            prop_assert!(
                binding.status.conditions.is_true(condition::FULLY_APPLIED),
                "{object:?}: {:?}",
                binding.status.conditions
            );
            let (targets, replicas) = (bind::targets(binding), template["spec"]["replicas"].as_i64().unwrap());
            let stray = copies.keys().filter(is_stray).find(|name| !targets.contains(name));
            prop_assert_eq!(stray, None, "{:?} has a copy where it is not placed", object);
            let fence = self.cache.fence("shop");
            let barred = targets.iter().find(|name| !fence.allows(&self.server.clusters[**name]));
            prop_assert_eq!(barred, None, "{:?} is placed outside its Tenant", object);
            let drained = targets.iter().find(|name| drain::is_draining(&self.server.clusters[**name]));
            prop_assert!(object == Object::Db || drained.is_none(), "{object:?} stays on {drained:?}");
            let mut shares = Vec::new();
            for name in targets {
                prop_assert_eq!(
                    copies.get(name).map(|copy| &copy["spec"]["template"]),
                    Some(&template["spec"]["template"])
                );
                if !copies[name]["spec"][TAMPERED].is_null() {
                    let told = binding.status.conditions.of_type(condition::DRIFTED).filter(|it| it.is_true());
                    let is_reported = binding.spec.flotilla.drift.mode == DriftMode::Report;
                    prop_assert!(
                        is_reported && told.is_some_and(|it| it.message.contains(name)),
                        "{object:?} has drifted on {name}"
                    );
                }
                shares.push(copies[name]["spec"]["replicas"].as_i64().unwrap());
                self.check_dependencies(object, name)?;
            }
            let is_right = match bind::is_divided(&binding.spec) {
                true => shares.iter().sum::<i64>() == replicas,
                false => shares.iter().all(|share| *share == replicas),
            };
            prop_assert!(is_right, "{object:?} asks for {replicas} replicas, and has {shares:?}");
        }
        Ok(())
    }

    fn check_dependencies(&self, parent: Object, cluster: &str) -> Verdict {
        for (object, template) in self.server.templates.iter().filter(|(object, _)| parent.needs(**object)) {
            let copy = self.members[cluster].copies.get(object).map(|copy| &copy["data"]);
            prop_assert_eq!(copy, Some(&template["data"]), "{:?} lacks {:?} on {}", parent, object, cluster);
        }
        Ok(())
    }
}
