//! The state of one run, and what each move does to it.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::keys::{condition, taint};
use flotilla_object::{Condition, Conditions, ObjectExt, Taint, Time};
use proptest::{prop_assert, test_runner::TestCaseError};
use serde_json::{Value, from_value, json};

use super::{
    checks::{Excuses, Verdict},
    gates::Witness,
    member::Member,
    moves::{CLUSTERS, Move, Object, Watch},
    server::{Server, delete},
};
use crate::{place::drain, settings::Settings, world::World};

const MOST_ROUNDS: usize = 80;
/// Longer than any timer of a pass, so that a round which writes nothing is the last that could.
const ROUND_SECONDS: i64 = 40;

#[derive(Clone)]
pub struct Fleet {
    pub server: Server,
    pub cache: World,
    pub members: BTreeMap<&'static str, Member>,
    pub excuses: Excuses,
    pub witness: Witness,
    /// Under a rollout, what each object's last pass of a round went by, unless another is due anyway.
    pub passed: BTreeMap<Object, Vec<String>>,
    /// The rollout waits for a time, or for a pass.
    pub is_due: bool,
}

impl Fleet {
    /// With both workloads divided between two of the three clusters, and ready.
    pub fn running() -> Self {
        let cache = World::new(&Settings::default(), |_, _, _| unreachable!("no script is stored"), Time::default());
        let (server, members, excuses, witness, passed) = Default::default();
        let mut fleet = Self { server, cache: cache.unwrap(), members, excuses, witness, passed, is_due: false };
        let objects = Object::ALL.map(|object| Move::Apply { object, version: 0, replicas: 4 });
        let policy = Move::Policy { clusters: CLUSTERS[..2].into(), divided: true };
        for step in CLUSTERS.map(Move::Membership).into_iter().chain(objects).chain([policy]) {
            fleet.make(&step).unwrap();
        }
        fleet.settle().unwrap();
        assert_eq!(fleet.census(Object::Db), (2, 4));
        fleet
    }

    pub fn make(&mut self, step: &Move) -> Verdict {
        self.server.now = self.server.now.plus_seconds(1);
        self.excuses.note(step);
        let (now, server) = (self.server.now, &mut self.server);
        match *step {
            Move::Apply { object, version, replicas } => self.apply(object, version, replicas),
            Move::Delete(object) => drop(server.templates.remove(&object)),
            Move::Policy { ref clusters, divided } => self.apply_policy(clusters, divided),
            Move::DeletePolicy => server.policy = None,
            Move::DeleteBinding(object) => {
                let uid = server.bindings.get(&object).map(|it| it.metadata.uid.clone()).unwrap_or_default();
                server.patch_binding(object, &uid, |it| delete(&mut it.metadata, now)).unwrap();
            }
            Move::DeleteWork(object, cluster) => {
                if let Some(work) = server.works.get(&(object, cluster)).cloned() {
                    server.patch_work(object, &work, |it| delete(&mut it.metadata, now)).unwrap();
                }
            }
            Move::Taint(cluster) => {
                let is_on =
                    server.clusters.get(cluster).is_some_and(|it| it.spec.taints.iter().any(|it| it.key == "out"));
                self.taint(cluster, "out", Taint::NO_EXECUTE, !is_on);
            }
            Move::Drain(name) => {
                if let Some(cluster) = server.clusters.get_mut(name) {
                    let (taints, ends) = (&cluster.spec.taints, drain::is_draining(cluster));
                    cluster.spec.taints = if ends { drain::uncordoned(taints) } else { drain::drained(taints, false) };
                }
            }
            Move::Tenant(ref clusters) => {
                let spec = json!({"namespaces": ["shop"], "clusters": {"clusterNames": clusters}});
                server.tenant = Some(Arc::new(from_value(json!({"metadata": {"name": "t"}, "spec": spec})).unwrap()));
            }
            Move::Tamper(object, cluster) => self.members.entry(cluster).or_default().tamper(object),
            Move::Extend(floor, reports) => {
                let drift = json!({"mode": if reports { "Report" } else { "Repair" }});
                let revision = server.write().unwrap();
                if let Some(policy) = server.policy.as_mut().map(Arc::make_mut) {
                    let own =
                        json!({"drift": drift, "failback": {"afterSeconds": 5}, "perCluster": {"minReplicas": floor}});
                    (policy.spec.flotilla, policy.metadata.resource_version) = (from_value(own).unwrap(), revision);
                }
            }
            Move::Outage(cluster) => self.members.entry(cluster).or_default().is_down ^= true,
            Move::Membership(cluster) => match server.clusters.get_mut(cluster) {
                Some(joined) => delete(&mut joined.metadata, now),
                None => self.join(cluster),
            },
            Move::See(watch) => self.see(watch),
            Move::Pass(object) => drop(self.pass(object)),
            Move::Stages(stages) => self.apply_stages(stages),
            Move::Override(number) => self.apply_override(number),
            Move::Act(action, back) => self.act(action, back),
            Move::Decide(None) => drop(self.decide()),
            Move::Decide(writes) => {
                server.fuse = writes;
                let _ = self.decide();
                self.restart();
            }
            Move::Wait(seconds) => server.now = now.plus_seconds(seconds),
            Move::Flow(rounds) => (0..rounds).try_for_each(|_| self.flow(2).map(drop))?,
            Move::Crash(object, writes) => {
                server.fuse = Some(writes);
                let _ = self.pass(object);
                self.restart();
            }
            Move::TakeOver(object) => {
                self.restart();
                let _ = self.pass_early(object);
                self.restart();
            }
            Move::Deliver(object, cluster) => self.deliver(object, cluster)?,
            Move::Pods(cluster) => drop(self.members.entry(cluster).or_default().start_pods()),
            Move::Housekeeping => self.keep_house(),
            Move::Round { ref lagging } => self.round(lagging)?,
        }
        self.take_verdict()
    }

    /// Ends the outages, and lets everything run until nothing is written.
    pub fn settle(&mut self) -> Verdict {
        self.come_to_rest()?;
        self.check_settled()
    }

    pub fn come_to_rest(&mut self) -> Verdict {
        self.members.values_mut().for_each(|member| member.is_down = false);
        // A rollout's deadlines must not pass while there is work to do.
        let mut is_hurried = self.server.rollout.is_some();
        for _ in 0..MOST_ROUNDS {
            let has_changed = self.flow(if is_hurried { 1 } else { ROUND_SECONDS })?;
            if !has_changed && !is_hurried && !self.is_due {
                return Ok(());
            }
            is_hurried = has_changed && self.server.rollout.is_some();
        }
        let status = self.server.rollout.as_ref().map(|policy| &policy.status);
        prop_assert!(false, "it is still writing after {MOST_ROUNDS} rounds: {status:?}");
        Ok(())
    }

    /// Whether anything has changed.
    fn flow(&mut self, seconds: i64) -> Result<bool, TestCaseError> {
        let revision = self.server.revision;
        self.server.now = self.server.now.plus_seconds(seconds);
        self.round(&[])?;
        let started = self.members.values_mut().filter_map(|member| member.start_pods().then_some(())).count();
        self.take_verdict()?;
        Ok(started > 0 || revision != self.server.revision)
    }

    fn restart(&mut self) {
        (self.server.fuse, self.cache.board, self.passed) = Default::default();
        Watch::ALL.into_iter().for_each(|watch| self.see(watch));
    }

    fn round(&mut self, lagging: &[Watch]) -> Verdict {
        self.keep_house();
        Watch::ALL.into_iter().filter(|watch| !lagging.contains(watch)).for_each(|watch| self.see(watch));
        for object in Object::ALL {
            // A pass that loses a race has its next go in the next round.
            let inputs = self.server.rollout.is_some().then(|| self.inputs(object));
            if inputs.is_none() || inputs.as_ref() != self.passed.get(&object) {
                self.passed.extend(inputs.map(|inputs| (object, inputs)));
                let _ = self.pass(object).inspect_err(|_| drop(self.passed.remove(&object)));
            }
            CLUSTERS.into_iter().try_for_each(|cluster| self.deliver(object, cluster))?;
        }
        let _ = self.decide();
        Ok(())
    }

    /// All whose change queues a template. A rollout's own state is not among it: that must ask for its passes.
    fn inputs(&self, object: Object) -> Vec<String> {
        let (cache, id) = (&self.cache, object.id());
        let bearing = Object::ALL.into_iter().filter(|it| *it == object || it.needs(object)).map(Object::id);
        let records = bearing.flat_map(|id| {
            let works = cache.works(&id).iter().map(|work| &work.metadata);
            works.chain(cache.bindings.get(&id).map(|binding| &binding.metadata)).collect::<Vec<_>>()
        });
        let policies =
            cache.policies.values().map(|it| &it.metadata).chain(cache.overrides.values().map(|it| &it.metadata));
        let revisions = records.chain(policies).map(|meta| meta.resource_version.clone());
        let template = cache.template(&id).map(|template| template.resource_version().to_owned());
        let clusters = cache.clusters.values().map(|it| format!("{:?}", (&it.metadata, &it.spec.taints)));
        revisions.chain(template).chain(clusters).collect()
    }

    fn keep_house(&mut self) {
        let now = self.server.now;
        for name in CLUSTERS {
            let is_up = !self.members[name].is_down;
            let Some(cluster) = self.server.clusters.get_mut(name) else { continue };
            if cluster.metadata.is_terminating() {
                self.server.works.retain(|(_, at), _| *at != name);
                self.server.clusters.remove(name);
            } else if cluster.status.conditions.is_true(condition::READY) != is_up {
                cluster.status.conditions.set(Condition::new(condition::READY, is_up, "R", ""), now);
                self.taint(name, taint::NOT_READY, Taint::NO_SCHEDULE, !is_up);
            }
        }
        for (object, binding) in &self.server.bindings.clone() {
            let owner = self.server.templates.get(object).map(|template| template.uid());
            if !binding.metadata.is_terminating()
                && !binding.metadata.owner_references.is_empty()
                && binding.metadata.owner_references.iter().all(|it| Some(&*it.uid) != owner)
            {
                self.server.patch_binding(*object, &binding.metadata.uid, |it| delete(&mut it.metadata, now)).unwrap();
            }
        }
    }

    fn taint(&mut self, cluster: &str, key: &str, effect: &str, is_on: bool) {
        let Some(cluster) = self.server.clusters.get_mut(cluster) else { return };
        let taint =
            Taint { key: key.into(), effect: effect.into(), time_added: Some(self.server.now), ..Taint::default() };
        cluster.spec.taints.retain(|it| it.key != key);
        cluster.spec.taints.extend(is_on.then_some(taint));
    }

    fn join(&mut self, name: &'static str) {
        let kinds = |kinds: &[&str]| Value::from_iter(kinds.iter().map(|kind| json!({"name": "n", "kind": kind})));
        let apis = json!([
            {"groupVersion": "apps/v1", "resources": kinds(&["Deployment"])},
            {"groupVersion": "v1", "resources": kinds(&["ConfigMap", "PersistentVolumeClaim"])},
        ]);
        let status = json!({"apiEnablements": apis, "conditions": [Condition::new(condition::READY, true, "R", "")]});
        let cluster = json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": status});
        self.server.clusters.insert(name.into(), from_value(cluster).unwrap());
        self.members.insert(name, Member::default());
        // No member is connected before the caches have seen the Works of its namesake go.
        self.see(Watch::Works);
    }

    fn apply(&mut self, object: Object, version: u8, replicas: i32) {
        let (id, revision) = (object.id(), self.server.write().unwrap());
        let version = format!("v{version}");
        let (api_version, field, content) = match object {
            Object::Settings => ("v1", "data", json!({"version": version})),
            Object::Data => ("v1", "spec", json!({"accessModes": ["ReadWriteOnce"], "storageClassName": version})),
            Object::Web | Object::Db => {
                let container =
                    json!({"name": "app", "image": version, "envFrom": [{"configMapRef": {"name": "settings"}}]});
                let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
                let pod = json!({"containers": [container], "volumes": Vec::from_iter(object.needs(Object::Data).then_some(claim))});
                ("apps/v1", "spec", json!({"replicas": replicas, "template": {"spec": pod}}))
            }
        };
        let metadata = json!({"namespace": id.namespace, "name": id.name, "uid": format!("uid-{revision}")});
        let blank = || json!({"apiVersion": api_version, "kind": id.kind, "metadata": metadata}).into();
        let template = Arc::make_mut(self.server.templates.entry(object).or_insert_with(blank));
        template["metadata"]["generation"] = (template.generation() + i64::from(template[field] != content)).into();
        template["metadata"]["resourceVersion"] = revision.into();
        template[field] = content;
    }

    fn apply_policy(&mut self, clusters: &[&str], divided: bool) {
        let revision = self.server.write().unwrap();
        let uid = self.server.policy.as_ref().map_or(format!("uid-{revision}"), |policy| policy.metadata.uid.clone());
        let scheduling = json!({"replicaSchedulingType": if divided { "Divided" } else { "Duplicated" }});
        let policy = json!({
            "metadata": {"namespace": "shop", "name": "main", "uid": uid, "resourceVersion": revision},
            "spec": {
                "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
                "propagateDeps": true,
                "placement": {"clusterAffinity": {"clusterNames": clusters}, "replicaScheduling": scheduling},
            },
        });
        self.server.policy = Some(Arc::new(from_value(policy).unwrap()));
    }
}
