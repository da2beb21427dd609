//! A member cluster, and the delivery of one Work to it.

use std::collections::BTreeMap;

use flotilla_api::{
    keys::{annotation, condition, finalizer, reason},
    work::{ManifestStatus, Work},
};
use flotilla_object::{Condition, Conditions, ObjectExt};
use serde_json::{Value, json};

use super::{
    checks::Verdict,
    fleet::Fleet,
    moves::{BAD, Object},
    server::cluster_of,
};
use crate::{
    apply::{
        self, Step, drift, ownership,
        removal::{self, Cause, Fate},
        retain,
    },
    interpret::{Builtin, Interpreter},
    render,
};

/// The field of a copy's spec that people edit.
pub const TAMPERED: &str = "minReadySeconds";

#[derive(Clone, Default)]
pub struct Member {
    pub is_down: bool,
    pub copies: BTreeMap<Object, Value>,
    /// The revision of each Work whose delivery has found nothing to do, as long as no pod has changed since.
    idle: BTreeMap<Object, String>,
}

impl Member {
    pub fn ready(&self, object: Object) -> i64 {
        self.copies.get(&object).and_then(|copy| copy.int_at(&["status", "readyReplicas"])).unwrap_or(0)
    }

    pub fn tamper(&mut self, object: Object) {
        self.copies.get_mut(&object).into_iter().for_each(|copy| copy["spec"][TAMPERED] = 5.into());
        self.idle.clear();
    }

    /// Whether anything has changed.
    pub fn start_pods(&mut self) -> bool {
        let mut changed = false;
        for (object, copy) in &mut self.copies {
            if copy["status"]["observedGeneration"] == copy["metadata"]["generation"] && !is_bad(copy) {
                continue;
            }
            let (count, generation) = (&copy["spec"]["replicas"], copy.generation());
            let status = match object {
                Object::Settings => continue,
                Object::Data => json!({"phase": "Bound"}),
                // The old pods run on.
                _ if is_bad(copy) => {
                    let ready = copy.int_at(&["status", "readyReplicas"]).unwrap_or(0);
                    json!({"observedGeneration": generation, "replicas": count, "readyReplicas": ready})
                }
                _ => json!({
                    "observedGeneration": generation, "replicas": count, "updatedReplicas": count,
                    "readyReplicas": count, "availableReplicas": count,
                }),
            };
            changed |= copy["status"] != status;
            copy["status"] = status;
        }
        self.idle.retain(|_, _| !changed);
        changed
    }

    /// Pods beyond the new count stop at once.
    fn store(&mut self, object: Object, mut copy: Value) {
        let (old, ready) = (self.copies.get(&object), self.ready(object));
        let generation = old.map_or(1, |old| old.generation() + i64::from(old["spec"] != copy["spec"]));
        copy.set_at(&["metadata", "generation"], generation);
        copy["status"] = old.map_or(json!({}), |old| old["status"].clone());
        if let Some(count) = copy.int_at(&["spec", "replicas"]).filter(|count| *count < ready) {
            ["readyReplicas", "availableReplicas"].into_iter().for_each(|field| copy["status"][field] = count.into());
        }
        self.copies.insert(object, copy);
    }
}

fn is_bad(copy: &Value) -> bool {
    copy["spec"]["template"]["spec"]["containers"][0]["image"] == format!("v{BAD}")
}

impl Fleet {
    pub fn deliver(&mut self, object: Object, cluster: &'static str) -> Verdict {
        let work = self.cache.works(&object.id()).iter().find(|work| cluster_of(work) == cluster);
        let work =
            work.filter(|it| self.members[cluster].idle.get(&object) != Some(&it.metadata.resource_version)).cloned();
        let is_connected = self.server.clusters.get(cluster).is_some_and(|it| !it.metadata.is_terminating());
        let Some(work) = work.filter(|_| is_connected && !self.members[cluster].is_down) else { return Ok(()) };
        let (mut before, mut manifest) = (self.census(object), work.spec.workload.manifests[0].clone());
        // Whoever drops one of several whole copies asks for fewer replicas. The others need only match what
        // that one last reported.
        if work.metadata.is_terminating() && work.metadata.annotation(annotation::SHARE).is_none() {
            let reported =
                work.status.manifest_statuses.first().and_then(|it| it.status.as_ref()?.int_at(&["readyReplicas"]));
            before.1 = self.members[cluster].ready(object).min(reported.unwrap_or(0));
        }
        render::stamp(&mut manifest, &work);
        match work.metadata.is_terminating() {
            true => self.remove_copy(object, &work, &manifest)?,
            false => self.apply_copy(object, &work, &manifest),
        }
        self.check_capacity(object, before)
    }

    fn apply_copy(&mut self, object: Object, work: &Work, manifest: &Value) {
        let (member, last) = (self.members.get_mut(cluster_of(work)).unwrap(), work.status.manifest_statuses.first());
        let (digest, is_suspended) =
            (apply::applied_digest(manifest, None), work.spec.suspend_dispatching == Some(true));
        let step = apply::step(&Builtin, manifest, &digest, member.copies.get(&object), last, &[]).unwrap();
        let is_reported =
            drift::restraint(work, &step, member.copies.get(&object), drift::was_applied(last, &digest)).is_some();
        let answer = match step {
            _ if is_reported => Some(Ok(())),
            Step::Keep | Step::Finished => Some(Ok(())),
            _ if is_suspended => None,
            Step::Create => {
                member.store(object, manifest.clone());
                Some(Ok(()))
            }
            Step::Update(copy) | Step::Repair(copy) => {
                member.store(object, copy);
                Some(Ok(()))
            }
            Step::Blocked(why) => Some(Err(why)),
        };
        let report = member.copies.get(&object).map(|copy| ManifestStatus {
            status: Builtin.reflect_status(copy).unwrap(),
            health: Builtin.health(copy).unwrap(),
            ..match answer {
                Some(Ok(())) if !is_reported => ManifestStatus {
                    applied_digest: digest,
                    accepted_digest: retain::fingerprint(manifest, copy),
                    ..Default::default()
                },
                _ => last.cloned().unwrap_or_default(),
            }
        });
        let mut status = work.status.clone();
        status.manifest_statuses = Vec::from_iter(report);
        let looked = Condition::new(condition::DISPATCHING, !is_suspended, reason::DISPATCHING, "");
        let applied =
            answer.map(|it| Condition::new(condition::APPLIED, it.is_ok(), "R", it.err().unwrap_or_default()));
        let drifted = is_reported.then(|| Condition::new(condition::DRIFTED, true, "R", "it differs"));
        if !is_reported {
            status.conditions.unset(condition::DRIFTED);
        }
        for condition in applied.into_iter().chain(drifted).chain([looked]) {
            status.conditions.set(condition.at_generation(work.metadata.generation), self.server.now);
        }
        member.idle.extend((status == work.status).then(|| (object, work.metadata.resource_version.clone())));
        let stored = self.server.works.get(&(object, cluster_of(work)));
        if status != work.status
            && stored.is_some_and(|it| it.metadata.resource_version == work.metadata.resource_version)
        {
            let answer = self.server.patch_work(object, work, |it| it.status = status).unwrap();
            answer.into_iter().for_each(|answer| self.cache.put_work(answer));
        }
    }

    fn remove_copy(&mut self, object: Object, work: &Work, manifest: &Value) -> Verdict {
        let cluster = cluster_of(work);
        let live = self.server.works.get(&(object, cluster)).filter(|live| live.metadata.uid == work.metadata.uid);
        let stands = live.is_some_and(|live| live.metadata.has_finalizer(finalizer::WORK) && Cause::on(live).is_some());
        let Some(cause) = Cause::on(work).filter(|_| stands) else { return Ok(()) };
        let copy = self.members[cluster].copies.get(&object).filter(|copy| ownership::may_delete(manifest, copy));
        if let Some(copy) = copy.filter(|_| removal::fate(cause, work, &object.id()) != Fate::Leave) {
            self.check_deletion(object, cluster, copy)?;
            self.members.get_mut(cluster).unwrap().copies.remove(&object);
        }
        self.server.patch_work(object, work, |it| it.metadata.finalizers.clear()).unwrap();
        Ok(())
    }
}
