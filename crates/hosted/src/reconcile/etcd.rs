//! The second stage: each member's directory, and then the members, changed one at a time.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{NODE, POD};
use serde_json::Value;

use super::{Reconciler, counted};
use crate::names::{MEMBER_LABEL, PART_LABEL};
use crate::objects::{Denied, title};
use crate::replacement::Phase;
use crate::rights::{CLAIM, STATEFUL_SET, STORAGE_CLASS};
use crate::spread::{self, Taken};
use crate::{LocalEtcd, Part, Stage, State, Storage, check, members, observe};

impl Reconciler<'_> {
    pub(super) async fn etcd(&mut self) -> Result<State> {
        let Some(etcd) = self.wanted.local_etcd() else {
            for object in self.desired().objects(Stage::Etcd) {
                self.objects.apply(&object).await?;
            }
            return Ok(State::Ready(format!("external, under {}", self.wanted.etcd.prefix())));
        };
        let replacing = self.replace(etcd).await?;
        // The members that cannot be started, and why.
        let mut held = BTreeMap::new();
        for member in self.wanted.members() {
            let obstacle = match self.record.phase_of(&member) {
                Some(Phase::Clearing) => replacing.clone(),
                _ => self.prepare(etcd, &member).await?,
            };
            match obstacle {
                // One at a time, so that each knows which nodes are taken.
                Some(state) if !self.record.started => return Ok(state),
                Some(state) => drop(held.insert(member, state)),
                None => {}
            }
        }
        if held.is_empty() && replacing.is_none() {
            self.objects.delete_where(|object| object.label(PART_LABEL) == Some(Part::EtcdData.name())).await?;
        }
        self.apply_members(&held).await?;

        let mut obstacles = Vec::from_iter(replacing);
        for member in self.wanted.members() {
            let state = match (held.remove(&member), self.objects.get(&STATEFUL_SET, &member)) {
                _ if self.record.phase_of(&member).is_some_and(|phase| phase < Phase::Preparing) => None,
                (None, Some(live)) => self.objects.obstacle(live).await,
                (state, _) => state,
            };
            match state {
                Some(state) if self.record.started && self.record.phase_of(&member) != Some(Phase::Preparing) => {
                    obstacles.push(self.triage(&member, state).await?);
                }
                state => obstacles.extend(state),
            }
        }
        // While members restart with a larger quota, it is too early to tell.
        if !obstacles.iter().any(|state| matches!(state, State::Waiting(_))) {
            obstacles.splice(0..0, self.objects.full_etcd(self.wanted).await);
        }
        Ok(observe::worst(obstacles).unwrap_or_else(|| State::Ready(counted(etcd.workload.replicas.into(), "member"))))
    }

    async fn apply_members(&mut self, held: &BTreeMap<String, State>) -> Result<()> {
        let (sets, rest): (Vec<_>, Vec<_>) =
            self.desired().objects(Stage::Etcd).into_iter().partition(|object| object.kind() == STATEFUL_SET.kind);
        for object in rest.iter().filter(|it| !held.keys().any(|member| members::claim_name(member) == it.name())) {
            self.objects.apply(object).await?;
        }
        for set in sets.iter().filter(|set| !held.contains_key(set.name())) {
            // A member that serves is restarted only while all the others do.
            if !self.serves(set) || sets.iter().all(|other| self.serves(other)) {
                self.objects.apply(set).await?;
            }
        }
        Ok(())
    }

    /// Where the other members are, for one that is about to get its place.
    async fn taken(&self, member: &str) -> Taken {
        let settled = &self.record.settled;
        let replacement = settled.replacement.as_ref().filter(|it| it.member == member);
        if settled.nodes.contains_key(member) || (self.record.started && replacement.is_none()) {
            return Taken::default();
        }
        let others = self.objects.of(&POD).filter(|pod| pod.label(MEMBER_LABEL).is_some_and(|it| it != member));
        let seen = others.filter_map(|pod| pod["spec"]["nodeName"].as_str()).map(String::from);
        let nodes: BTreeSet<_> = settled.nodes.values().cloned().chain(seen).collect();
        // The disk that has failed may still take a directory.
        let mut taken = Taken {
            shunned_nodes: replacement.iter().flat_map(|it| it.old_node.clone()).collect(),
            ..Taken::default()
        };
        for name in &nodes {
            let node = self.objects.api(&NODE).get::<Value>(name).await.ok().flatten().unwrap_or_default();
            taken.zones.extend(node.label(spread::ZONE).map(String::from));
        }
        if settled.apart { &mut taken.barred_nodes } else { &mut taken.shunned_nodes }.extend(nodes);
        taken
    }

    /// An etcd that never answered has no data, so a second try may lay it out otherwise. Its objects cannot be
    /// changed in place; this deletes them, and names one that is not gone yet.
    pub(super) async fn clear_unused_etcd(&mut self) -> Result<Option<String>> {
        let before = &self.record.installation;
        if self.record.started || before.local_etcd().is_none() || check::data_changes(before, self.wanted).is_empty() {
            return Ok(None);
        }
        let parts = [Part::Etcd, Part::EtcdData].map(|part| Some(part.name()));
        let is_etcds = |object: &Value| object.kind() == CLAIM.kind || parts.contains(&object.label(PART_LABEL));
        self.objects.delete_where(is_etcds).await?;
        self.record.settled.forget_members();
        Ok(self.objects.all().find(|object| is_etcds(object)).map(title))
    }

    fn serves(&self, set: &Value) -> bool {
        self.objects.like(set).is_some_and(|live| self.objects.is_rolled_out(live))
    }

    /// Sees that the member has somewhere to write. Gives what is in the way until then.
    async fn prepare(&mut self, etcd: &LocalEtcd, member: &str) -> Result<Option<State>> {
        if self.record.settled.prepared.contains(member) {
            return Ok(None);
        }
        let on_host = matches!(etcd.storage, Storage::HostPath { .. });
        let running = self.objects.get(&STATEFUL_SET, member);
        let node = match running.map(|set| set.annotation(members::NODE).map(String::from)) {
            Some(node) => node,
            None if on_host || self.has_handmade_volume(etcd, member).await? => {
                let pod = self.desired().preparer(etcd, member, &self.taken(member).await);
                match self.objects.launch(&pod).await {
                    // Where no pod may be root, the volume has to be writable as it is.
                    Err(error) if !on_host && error.is::<Denied>() => None,
                    Err(error) => return Err(error),
                    Ok(()) => {
                        let live = self.objects.like(&pod).unwrap_or(&pod);
                        if live.is_terminating() {
                            return Ok(Some(State::Waiting(format!("the {} to go", title(live)))));
                        } else if live["status"]["phase"] != "Succeeded" {
                            return Ok(Some(self.objects.state_of(live).await));
                        }
                        on_host.then(|| live.str_at(&["spec", "nodeName"]).to_owned())
                    }
                }
            }
            None => None,
        };
        let settled = &mut self.record.settled;
        settled.abandoned.retain(|(own, old)| own != member || Some(old) != node.as_ref());
        settled.nodes.extend(node.map(|node| (member.to_owned(), node)));
        settled.prepared.insert(member.into());
        // In the same write, so that no later preparation discards what the new member has fetched.
        if self.record.phase_of(member) == Some(Phase::Preparing) {
            return self.enter(Some(Phase::Joining)).await.map(|()| None);
        }
        self.save_record().await?;
        Ok(None)
    }

    /// Makes the member's claim. The kubelet hands a provisioned volume to the pod's group, but not one that
    /// somebody has made of a host path.
    async fn has_handmade_volume(&mut self, etcd: &LocalEtcd, member: &str) -> Result<bool> {
        let Some(claim) = self.desired().claim(etcd, member) else { return Ok(false) };
        self.objects.apply(&claim).await?;
        let class = match self.objects.like(&claim).unwrap_or(&claim).str_at(&["spec", "storageClassName"]) {
            "" => None,
            name => self.objects.api(&STORAGE_CLASS).get::<Value>(name).await?,
        };
        Ok(class.is_none_or(|class| class["provisioner"] == "kubernetes.io/no-provisioner"))
    }
}
