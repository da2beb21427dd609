//! The second stage: each member's directory, and then the members, changed one at a time.

use anyhow::Result;
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::{Reconciler, counted};
use crate::names::PART_LABEL;
use crate::objects::{Denied, title};
use crate::rights::{CLAIM, STATEFUL_SET, STORAGE_CLASS};
use crate::{LocalEtcd, Part, Stage, State, Storage, check, members, observe};

impl Reconciler<'_> {
    pub(super) async fn etcd(&mut self) -> Result<State> {
        let Some(etcd) = self.wanted.local_etcd() else {
            return Ok(State::Ready(format!("external, under {}", self.wanted.etcd.prefix())));
        };
        let mut obstacles = Vec::new();
        for member in self.wanted.members() {
            obstacles.extend(self.prepare(etcd, &member).await?);
        }
        if let Some(state) = observe::worst(obstacles) {
            return Ok(state);
        }
        self.objects.delete_where(|object| object.label(PART_LABEL) == Some(Part::EtcdData.name())).await?;

        let (sets, rest): (Vec<_>, Vec<_>) =
            self.desired().objects(Stage::Etcd).into_iter().partition(|object| object.kind() == STATEFUL_SET.kind);
        for object in &rest {
            self.objects.apply(object).await?;
        }
        for set in &sets {
            // A member that serves is restarted only while all the others do.
            if !self.serves(set) || sets.iter().all(|other| self.serves(other)) {
                self.objects.apply(set).await?;
            }
        }
        let mut obstacles = Vec::new();
        for live in sets.iter().filter_map(|set| self.objects.like(set)).collect::<Vec<_>>() {
            obstacles.extend(self.objects.obstacle(live).await);
        }
        Ok(observe::worst(obstacles).unwrap_or_else(|| State::Ready(counted(etcd.workload.replicas.into(), "member"))))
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
        self.record.settled.nodes.clear();
        self.record.settled.prepared.clear();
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
                let pod = self.desired().preparer(etcd, member);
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
        self.record.settled.nodes.extend(node.map(|node| (member.to_owned(), node)));
        self.record.settled.prepared.insert(member.into());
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
