//! The rollout policy, its actions, and its controller.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{
    keys::annotation,
    rollout::{Action, Phase, REST, RolloutAction, RolloutPolicy},
};
use proptest::{prop_assert, prop_assert_eq};
use serde_json::{from_value, json};

use super::{
    checks::Verdict,
    fleet::Fleet,
    moves::{CLUSTERS, Move, Object, Stages},
    server::Failed,
};
use crate::rollout::{self, Facts, Rollout, Sighting};

pub const SOAK_SECONDS: i64 = 15;
/// The window is open in every even minute.
const WINDOW: &str = "*/2 * * * *";
const UID: &str = "rollout";

impl Fleet {
    /// With the workloads on all three clusters, as release 1.
    pub fn staged() -> Self {
        let mut fleet = Self::running();
        fleet.make(&Move::Policy { clusters: CLUSTERS.into(), divided: true }).unwrap();
        fleet.make(&Move::Apply { object: Object::Web, version: 0, replicas: 6 }).unwrap();
        fleet.settle().unwrap();
        let works = fleet.server.works.clone();
        fleet.make(&Move::Stages(Stages { max_concurrent: 1, ..Stages::default() })).unwrap();
        fleet.settle().unwrap();
        assert_eq!((fleet.status().phase, fleet.status().release), (Some(Phase::Complete), 1));
        assert_eq!(fleet.server.works, works, "a new policy writes no Work");
        fleet
    }

    /// Checks the state that a story comes to rest in. After one in four, a good edit must then reach every cluster.
    pub fn see_through(&mut self) -> Verdict {
        self.come_to_rest()?;
        self.check_releases()?;
        // The rest takes as long as the story did.
        if !self.server.revision.is_multiple_of(4) {
            return Ok(());
        }
        let workloads = [Object::Web, Object::Db].into_iter().filter(|it| self.server.templates.contains_key(it));
        let fixes = Vec::from_iter(workloads.map(|object| Move::Apply { object, version: 3, replicas: 6 }));
        let (edit, resume) =
            (Move::Apply { object: Object::Settings, version: 3, replicas: 1 }, Move::Act(Action::Resume, 0));
        let plain = Move::Stages(Stages { max_concurrent: 3, is_manual: true, ..Stages::default() });
        fixes.iter().chain([&edit, &resume, &plain]).try_for_each(|step| self.make(step))?;
        for _ in 0..3 {
            self.come_to_rest()?;
            if self.status().phase == Some(Phase::Waiting) {
                self.make(&Move::Act(Action::Approve, 0))?;
            }
            if self.status().phase != Some(Phase::Waiting) {
                break;
            }
        }
        prop_assert_eq!(self.status().phase, Some(Phase::Complete), "{:?}", self.status());
        prop_assert!(self.server.actions.iter().all(|action| action.status.result.is_some()));
        self.check_releases()?;
        self.check_settled()
    }

    pub fn status(&self) -> &flotilla_api::rollout::RolloutStatus {
        &self.server.rollout.as_ref().unwrap().status
    }

    pub fn apply_stages(&mut self, stages: Stages) {
        let canary = stages
            .canary
            .map(|it| json!({"name": "canary", "clusters": {"clusterNames": [it]}, "soakSeconds": SOAK_SECONDS}));
        let rest = json!({
            "name": REST, "maxConcurrent": stages.max_concurrent, "maxSkipped": stages.max_skipped,
            "approval": if stages.is_manual { "Manual" } else { "Automatic" },
            "windows": Vec::from_iter(stages.has_window.then(|| json!({"schedule": WINDOW, "durationSeconds": 60}))),
        });
        let spec = json!({
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "stages": Vec::from_iter(canary.into_iter().chain([rest])),
            "onFailure": if stages.rolls_back { "Rollback" } else { "Halt" },
            "settleSeconds": 0, "progressDeadlineSeconds": 90, "historyLimit": 3,
        });
        let metadata =
            json!({"namespace": "shop", "name": "main", "uid": UID, "resourceVersion": self.server.write().unwrap()});
        let status = self.server.rollout.as_ref().map(|policy| policy.status.clone()).unwrap_or_default();
        let policy = RolloutPolicy { status, ..from_value(json!({"metadata": metadata, "spec": spec})).unwrap() };
        self.server.rollout = Some(policy.into());
    }

    pub fn apply_override(&mut self, number: u8) {
        let overriders = json!({"labelsOverrider": [{"operator": "add", "value": {"site": number.to_string()}}]});
        let rule = json!({"targetCluster": {"clusterNames": ["west"]}, "overriders": overriders});
        let metadata = json!({"namespace": "shop", "name": "site", "resourceVersion": self.server.write().unwrap()});
        let policy = json!({"metadata": metadata, "spec": {"overrideRules": [rule]}});
        self.server.site = (number > 0).then(|| Arc::new(from_value(policy).unwrap()));
    }

    pub fn act(&mut self, action: Action, back: i64) {
        let release = match action {
            Action::Approve => Some(self.status().release - back),
            Action::Rollback => (back > 0).then(|| self.status().release - back),
            _ => None,
        };
        let stage = if action == Action::Approve { REST } else { "" };
        let uid = self.server.write().unwrap();
        let metadata = json!({"uid": uid, "annotations": {annotation::REQUESTED_BY: "someone"}});
        let spec = json!({"policy": "main", "action": action, "release": release, "stage": stage});
        self.server.actions.push(from_value(json!({"metadata": metadata, "spec": spec})).unwrap());
    }

    /// The records are never behind, since only the controller writes them.
    pub fn cache_rollout(&mut self, policy: Arc<RolloutPolicy>) {
        let rollout = Rollout::new(policy, self.server.history.clone(), Some("salt".into()));
        self.cache.rollouts.insert(Default::default(), rollout.into());
    }

    pub fn post(&mut self, object: Object, sightings: Vec<(String, Sighting)>) {
        let news = self.cache.board.post(&object.id(), sightings);
        self.passed.retain(|other, _| news.dependencies.iter().all(|need| need.pattern() != other.id()));
    }

    pub fn decide(&mut self) -> Result<(), Failed> {
        let Some(rollout) = self.cache.rollouts.values().next().cloned() else { return Ok(()) };
        self.is_due = true;
        let decision = rollout::decide(&Facts {
            now: self.server.now,
            rollout: &rollout,
            sightings: &self.cache.board.sightings(UID),
            actions: &Vec::from_iter(&self.server.actions),
            clusters: &Vec::from_iter(self.cache.clusters.values()),
            stored: &BTreeSet::from_iter(self.cache.revisions.keys().map(|(_, id)| id.clone())),
            is_busy: false,
            refusal: None,
        });
        for (id, revision) in decision.revisions {
            self.server.write()?;
            self.cache.revisions.insert((UID.into(), id), revision);
        }
        if let Some(history) = decision.history {
            self.server.write()?;
            self.server.history = Some(history.into());
            self.note_releases();
            self.cache_rollout(rollout.policy.clone());
            return self.decide();
        }
        if let Some(status) = decision.status {
            let revision = self.server.write()?;
            self.server.rollout.as_ref().filter(|stored| stored.metadata == rollout.policy.metadata).ok_or(Failed)?;
            let mut policy = RolloutPolicy { status, ..RolloutPolicy::clone(&rollout.policy) };
            policy.metadata.resource_version = revision;
            self.check_status(&policy);
            let policy = Arc::new(policy);
            self.server.rollout = Some(policy.clone());
            self.cache_rollout(policy);
        }
        self.passed.retain(|object, _| !decision.stale.contains(&object.id()));
        for answer in decision.answers {
            self.server.write()?;
            let is_it = |action: &&mut RolloutAction| action.metadata.uid == answer.metadata.uid;
            self.server.actions.iter_mut().filter(is_it).for_each(|action| action.status = answer.status.clone());
        }
        self.server.actions.retain(|action| !decision.spent.contains(action));
        for id in decision.unused {
            self.server.write()?;
            self.cache.revisions.remove(&(UID.into(), id));
        }
        self.is_due = decision.wake.is_some() || !decision.stale.is_empty();
        Ok(())
    }
}
