//! What must hold under a rollout policy. A [`Witness`] keeps its own account, and does not go by the controller's clocks.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    keys::annotation,
    rollout::{Action, ActionResult, Approval, ClusterState, OnFailure, RolloutPolicy, RolloutStatus, Stage},
    work::Work,
};
use flotilla_object::{ObjectExt, Time};
use proptest::{prop_assert, prop_assert_eq};
use serde_json::Value;

use super::{
    checks::Verdict,
    fleet::Fleet,
    moves::{CLUSTERS, Object},
    server::cluster_of,
};
use crate::{
    apply::removal,
    claim::bind,
    interpret::{Builtin, Interpreter},
    rollout::Slot,
};

/// A template's UID, its version, and the label that an override gives it on `west`.
type Content = [String; 3];

#[derive(Clone, Default)]
pub struct Witness {
    /// What each release has of the objects that it has a say on.
    releases: BTreeMap<i64, BTreeMap<Object, Option<Content>>>,
    answered: BTreeSet<String>,
    approved: BTreeSet<i64>,
    promoted: BTreeSet<i64>,
    is_paused: bool,
    /// By cluster, the workloads that it has had since it started on its release.
    owed: BTreeMap<&'static str, BTreeSet<Object>>,
    /// When a cluster first had a healthy copy of this.
    proved: BTreeMap<(&'static str, Content), Time>,
    breach: Option<String>,
}

fn content(object: &Value, uid: &str, site: &str) -> Content {
    let paths = ["/spec/template/spec/containers/0/image", "/data/version", "/spec/storageClassName"];
    let version = paths.into_iter().find_map(|path| object.pointer(path)?.as_str()).unwrap();
    [uid, version, site].map(str::to_owned)
}

fn of_copy(copy: &Value) -> Content {
    content(copy, copy.annotation(annotation::TEMPLATE_UID).unwrap(), copy.label("site").unwrap_or_default())
}

impl Witness {
    /// The outer `None`: the release has no say.
    fn wanted(&self, release: i64, object: Object, cluster: &str) -> Option<Option<Content>> {
        let mut wanted = self.releases.get(&release)?.get(&object)?.clone();
        wanted.iter_mut().filter(|_| cluster != "west").for_each(|[.., site]| site.clear());
        Some(wanted)
    }

    fn require(&mut self, holds: bool, breach: impl FnOnce() -> String) {
        self.breach = self.breach.take().or_else(|| (!holds).then(breach));
    }
}

impl Fleet {
    /// Looks at the members, and gives the first breach since the last look.
    pub fn take_verdict(&mut self) -> Verdict {
        for (name, member) in self.members.iter().filter(|_| self.server.rollout.is_some()) {
            let healthy = member
                .copies
                .values()
                .filter(|copy| Builtin.health(copy) == Ok(flotilla_api::binding::Health::Healthy));
            healthy.for_each(|copy| _ = self.witness.proved.entry((name, of_copy(copy))).or_insert(self.server.now));
            let placed = self.placed_on(name);
            self.witness.owed.entry(name).or_default().retain(|object| placed.contains(object));
        }
        self.witness.breach.take().map_or(Ok(()), |breach| Err(proptest::test_runner::TestCaseError::fail(breach)))
    }

    /// What a release has of an object never changes, as long as it has a say on it.
    pub fn note_releases(&mut self) {
        let history = self.server.history.clone().unwrap();
        for release in history.releases.keys() {
            let of = |object: Object| match history.objects.get(&object.id())?.slot(*release) {
                Slot::Free => None,
                Slot::Absent => Some((object, None)),
                Slot::Revision(id) => {
                    let revision = self.cache.revisions.iter().find(|((_, known), _)| known == id).unwrap().1;
                    let labels =
                        revision.overrides.first().map(|it| &it.spec.override_rules[0].overriders.labels_overrider[0]);
                    let site = labels.map_or("", |labels| &labels.value["site"]);
                    // What was found differs from cluster to cluster.
                    let content = content(&revision.template, revision.template.uid(), site);
                    revision.found.is_empty().then_some((object, Some(content)))
                }
            };
            let now = BTreeMap::from_iter(Object::ALL.into_iter().filter_map(of));
            let before = self.witness.releases.insert(*release, now.clone()).unwrap_or_default();
            let is_same = now.iter().all(|(object, content)| before.get(object).is_none_or(|known| known == content));
            self.witness.require(is_same, || format!("release {release} was {before:?}, and is {now:?}"));
        }
    }

    /// A Work gets only what its cluster's release has, or the release that it is leaving.
    pub fn check_work(&mut self, object: Object, work: &Work) {
        let (cluster, Some(rollout)) = (cluster_of(work), self.cache.rollouts.values().next()) else { return };
        let (standing, sent) = (rollout.standing(cluster), of_copy(&work.spec.workload.manifests[0]));
        let stored = self.cache.works(&object.id()).iter().find(|it| cluster_of(it) == cluster);
        let is_allowed =
            |release| self.witness.wanted(release, object, cluster).is_none_or(|it| it.as_ref() == Some(&sent));
        // What is made anew after its deletion has reached every cluster is no part of a release until it is needed.
        let (id, template) = (object.id(), self.cache.template(&object.id()).map(|it| &**it));
        let is_free = !rollout.holds(&id) && !self.cache.covers(&id, template).iter().any(|it| it.is_covered());
        let holds = is_free
            || is_allowed(standing.release)
            || is_allowed(standing.previous)
            || stored.is_some_and(|stored| of_copy(&stored.spec.workload.manifests[0]) == sent);
        self.witness.require(holds, || format!("{cluster}, at {standing:?}, is sent {sent:?} of {object:?}"));
    }

    /// Before the policy's next status is stored.
    pub fn check_status(&mut self, policy: &RolloutPolicy) {
        let (old, new) = (self.status().clone(), &policy.status);
        let is_asked_back = self.note_actions(new);
        let is_newly_back = new.is_rolled_back() && !old.is_rolled_back();
        let may_go_back = is_asked_back || policy.spec.on_failure == OnFailure::Rollback;
        self.witness.require(!is_newly_back || may_go_back, || "it rolls back unasked".into());
        let kept = Vec::from_iter(self.server.history.iter().flat_map(|history| history.releases.keys().copied()));
        let are_kept = new.clusters.iter().all(|cluster| kept.contains(&cluster.release));
        self.witness.require(are_kept, || format!("only {kept:?} are kept for {:?}", new.clusters));

        let is_revert = self.witness.releases.get(&new.stable_release).zip(self.witness.releases.get(&new.release));
        let is_revert = is_revert
            .is_some_and(|(stable, newest)| newest.iter().all(|(it, now)| stable.get(it).is_none_or(|it| it == now)));
        let is_ungated =
            self.witness.promoted.contains(&new.release) || (is_revert && (new.all_at_once || old.all_at_once));
        for (index, stage) in policy.spec.stages.iter().enumerate().filter(|_| old.release > 0) {
            let is_over =
                |it: &RolloutStatus| it.stable_release == it.release || it.passed_stages.contains(&stage.name);
            if is_over(new) && !(is_over(&old) && old.release == new.release) && !is_asked_back {
                self.check_passed(stage, new, is_ungated);
            }
            for cluster in new.clusters.iter().filter(|cluster| cluster.stage == stage.name) {
                let before = old.cluster(&cluster.name).map_or(old.stable_release, |it| it.release);
                if cluster.release == before {
                    continue;
                }
                let name = CLUSTERS.into_iter().find(|name| *name == cluster.name).unwrap();
                self.witness.owed.insert(name, self.placed_on(name));
                let is_back = cluster.release == new.stable_release && (may_go_back || new.is_rolled_back());
                if !(is_ungated || is_back && new.stable_release != new.release) {
                    let closed = self.closed_gate(policy, index, cluster.release);
                    self.witness.require(closed.is_none(), || format!("{name} starts despite {closed:?}: {new:?}"));
                }
            }
        }
    }

    /// Whether a rollback has been asked for.
    fn note_actions(&mut self, new: &RolloutStatus) -> bool {
        let mut is_asked_back = false;
        for answered in new.answered.iter().filter(|it| it.status.result == Some(ActionResult::Done)) {
            let spec = &self.server.actions.iter().find(|it| it.metadata.uid == answered.uid).unwrap().spec;
            if self.witness.answered.insert(answered.uid.clone()) {
                match spec.action {
                    Action::Approve => self.witness.approved.extend(spec.release),
                    Action::Rollback => is_asked_back = true,
                    Action::Promote => _ = self.witness.promoted.insert(answered.status.release),
                    _ => {}
                }
                let is_untouched = matches!(spec.action, Action::Approve | Action::Rollback);
                self.witness.is_paused = spec.action == Action::Pause || (is_untouched && self.witness.is_paused);
            }
        }
        is_asked_back
    }

    fn closed_gate(
        &self,
        RolloutPolicy { spec, status, .. }: &RolloutPolicy,
        index: usize,
        release: i64,
    ) -> Option<&'static str> {
        let stage = &spec.stages[index];
        let is_open = |it: &Stage| {
            status.clusters.iter().any(|cluster| cluster.stage == it.name) && !status.passed_stages.contains(&it.name)
        };
        let updating = status.clusters.iter().filter(|it| it.state == ClusterState::Updating && it.release == release);
        let most = stage.max_concurrent.as_ref().and_then(Value::as_u64).unwrap_or(1);
        let gates = [
            (release != status.release, "a newer release"),
            (status.is_stopped(), "a halt"),
            (self.witness.is_paused, "a pause"),
            (
                stage.approval == Approval::Manual && !self.witness.approved.contains(&release),
                "the lack of an approval",
            ),
            (!stage.windows.is_empty() && self.server.now.unix() / 60 % 2 == 1, "a closed window"),
            (status.stable_release != release && spec.stages[..index].iter().any(is_open), "an earlier stage"),
            (updating.count() as u64 > most, "maxConcurrent"),
        ];
        gates.into_iter().find(|(is_closed, _)| *is_closed).map(|(_, gate)| gate)
    }

    /// Its clusters have really been healthy on the release, and for the soak.
    fn check_passed(&mut self, stage: &Stage, status: &RolloutStatus, is_ungated: bool) {
        let own = Vec::from_iter(status.clusters.iter().filter(|cluster| cluster.stage == stage.name));
        let (away, own): (Vec<_>, Vec<_>) = own.into_iter().partition(|it| it.state == ClusterState::Unreachable);
        let was_over = self.status().passed_stages.contains(&stage.name);
        self.witness.require(was_over || away.len() as i32 <= stage.max_skipped, || format!("{away:?} are skipped"));
        let soak = if is_ungated { 0 } else { i64::from(stage.soak_seconds) };
        for name in CLUSTERS.into_iter().filter(|name| !was_over && own.iter().any(|it| it.name == *name)) {
            // A placement may have changed earlier in this very round.
            for object in &self.witness.owed.get(name).cloned().unwrap_or_default() & &self.placed_on(name) {
                let Some(Some(wanted)) = self.witness.wanted(status.release, object, name) else { continue };
                let since = self.witness.proved.get(&(name, wanted.clone())).copied();
                let holds = since.is_some_and(|since| self.server.now.seconds_since(since) >= soak);
                self.witness.require(holds, || format!("{name} passes with {wanted:?} healthy since {since:?}"));
            }
        }
    }

    /// The workloads whose binding and Work both have them there.
    fn placed_on(&self, cluster: &'static str) -> BTreeSet<Object> {
        let is_placed = |object: &Object| {
            self.server.bindings.get(object).is_some_and(|binding| bind::targets(binding).contains(&cluster))
                && self.server.works.contains_key(&(*object, cluster))
        };
        [Object::Web, Object::Db].into_iter().filter(is_placed).collect()
    }

    /// At rest, each cluster has exactly its release, at today's replicas.
    pub fn check_releases(&self) -> Verdict {
        let rollout = self.cache.rollouts.values().next().unwrap();
        let status = self.status();
        for cluster in CLUSTERS.into_iter().filter(|name| self.server.clusters.contains_key(*name)) {
            let standing = rollout.standing(cluster);
            let is_back = standing.release == status.stable_release && standing.step.is_none();
            prop_assert!(!status.is_rolled_back() || is_back, "{cluster} stays at {standing:?}: {status:?}");
            for object in Object::ALL {
                let Some(wanted) = self.witness.wanted(standing.release, object, cluster) else { continue };
                let (copy, work) =
                    (self.members[cluster].copies.get(&object), self.server.works.get(&(object, cluster)));
                let binding = self.server.bindings.get(&object).filter(|it| bind::targets(it).contains(&cluster));
                let has = copy.map(of_copy);
                // A claim stays as it is, rather than go or be replaced by an older one.
                let is_spared =
                    object == Object::Data && has.as_ref().map(|it| &it[0]) != wanted.as_ref().map(|it| &it[0]);
                // What a failed cluster's release lacks stays, since its old pods may need it.
                let is_exempt = match &wanted {
                    None => standing.step.is_some() || self.excuses.is_unrecorded(object, cluster),
                    Some(_) => binding.is_none() || work.is_some_and(removal::is_left_behind),
                };
                if is_exempt || (is_spared && has.is_some()) {
                    continue;
                }
                prop_assert_eq!(&has, &wanted, "{:?} on {}, at {:?}: {:?}", object, cluster, standing, status);
                let template = self.server.templates.get(&object).filter(|_| object.is_workload());
                if let Some((copy, template)) =
                    copy.zip(template).filter(|_| binding.is_some_and(|it| !bind::is_divided(&it.spec)))
                {
                    prop_assert_eq!(
                        &copy["spec"]["replicas"],
                        &template["spec"]["replicas"],
                        "{:?} on {}",
                        object,
                        cluster
                    );
                }
            }
        }
        Ok(())
    }
}
