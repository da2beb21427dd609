//! Giving each new pod the identity that is safe for its disk.
//!
//! The identity that a disk last had keeps its data. Any other empties it, and must be refilled from its peers.

use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::POD;
use serde_json::{Value, json};

use super::{Decider, Decision, Step, Verb, Write, reason};
use crate::identity::{self, Identity};
use crate::names::{ACCEPT_LOSS, IDENTITY, REUSE, USED, VOLUME, listed};
use crate::roster::Holder;

impl Decider<'_> {
    /// A node waits for its identity before it starts, so not even `frozen` delays this.
    pub(super) fn identify(&self) -> Vec<Decision> {
        let may_be_placed = !self.is_blank() || self.roster.placement.is_some();
        if let Some(consult) = self.consult().filter(|_| may_be_placed && self.nameless().next().is_some()) {
            return vec![consult];
        }
        let (mut roster, mut patches, mut waits) = (self.roster.clone(), Vec::new(), Vec::new());
        for pod in self.nameless() {
            match self.holder_for(pod) {
                Ok(holder) => {
                    // The kubelet is busy with a new pod's status, and nobody else writes this.
                    let metadata = json!({"name": pod.name(), "uid": pod.uid(), "annotations": {IDENTITY: holder.id}});
                    patches.push(Write::new(&POD, Verb::Patch, json!({"metadata": metadata})));
                    roster.holders.insert(pod.name().into(), holder);
                }
                Err(wait) => waits.push(wait),
            }
        }
        if patches.is_empty() {
            return waits.into_iter().min_by_key(|wait| wait.state).into_iter().collect();
        }
        let message = format!("giving an identity to {}", listed(patches.iter().map(|write| write.object.name())));
        let writes = self.store(&roster).into_iter().chain(patches).collect();
        vec![Decision::act(reason::CREATING, message, Step::Write(writes)).optional().quiet()]
    }

    pub(super) fn nameless(&self) -> impl Iterator<Item = &Value> {
        self.observed.pods.iter().filter(|pod| identity::of(pod).is_none() && !pod.is_terminating())
    }

    fn holder_for(&self, pod: &Value) -> Result<Holder, Decision> {
        let name = pod.name();
        let claim = self.disks.claim(name);
        let disk = self.disks.of(name).filter(|_| !claim.is_some_and(Value::is_terminating));
        let disk = disk.ok_or_else(|| not_yet(name, "its claim is missing or being deleted"))?;
        let mut wanted = self.wanted_identity(pod, claim).map_err(|why| not_yet(name, &why))?;
        let predecessor = self.roster.holders.get(name);
        let heritage = match (claim, predecessor) {
            (_, Some(holder)) if holder.disk == disk => Some(holder.clone()),
            (Some(claim), Some(holder)) => self.is_copy(name, claim)?.then(|| holder.clone()),
            (Some(claim), None) => self.unrecorded_holder(name, claim, &wanted)?,
            (None, _) => None,
        };
        let is_stale = claim.is_some() && predecessor.is_some_and(|holder| holder.is_hollow || holder.is_stale);
        match heritage {
            Some(holder) => {
                let is_met = wanted.is_met_by(&Identity::parse(&holder.id)) && !holder.is_hollow;
                if is_met || !self.may_empty(name) {
                    return Ok(Holder { disk: disk.into(), ..holder });
                } else if holder.is_hollow {
                    wanted.uid = Some(pod.uid().into());
                    wanted.volume = claim.filter(|_| !self.keeps_pod_uids()).map(|claim| claim.uid().into());
                }
            }
            // A new disk must not be taken for the one that its pod's name had before.
            None if wanted.uid.is_none() && self.may_have_been_placed(name, claim.is_none()) => match claim {
                Some(claim) => wanted.volume = Some(claim.uid().into()),
                None => wanted.uid = Some(pod.uid().into()),
            },
            None => {}
        }
        Ok(Holder { disk: disk.into(), id: wanted.spell(), is_hollow: false, is_stale })
    }

    /// Unless the spec says otherwise, an identity follows the volume.
    fn wanted_identity(&self, pod: &Value, claim: Option<&Value>) -> Result<Identity, String> {
        let spec = &self.cluster.spec;
        let mut identity = Identity::from_sources(spec, pod, &self.observed.providers)?;
        if let Some(claim) = claim.filter(|_| spec.pod_identity_config.is_none() && !self.keeps_pod_uids()) {
            (identity.uid, identity.volume) = (None, Some(claim.uid().into()));
        }
        Ok(identity)
    }

    /// Whether the cluster has instances that are known by their pods' UIDs alone.
    fn keeps_pod_uids(&self) -> bool {
        let placed = self.placement.iter().flat_map(|placement| &placement.instances).map(|instance| &instance.id);
        let held = self.roster.holders.values().map(|holder| &holder.id).filter(|_| self.record.begun);
        placed.chain(held).map(|id| Identity::parse(id)).any(|it| it.uid.is_some() && it.volume.is_none())
    }

    fn may_have_been_placed(&self, pod: &str, is_ephemeral: bool) -> bool {
        match &self.roster.placement {
            Some(placement) => placement.principal(pod).is_some() || self.roster.holders.contains_key(pod),
            None => is_ephemeral && !self.is_blank(),
        }
    }

    /// Whether a claim that has taken another's place is to count as that one, as after a restore from a backup. A new
    /// identity would empty it, so while its peers could not refill it, that is for the user to say.
    fn is_copy(&self, pod: &str, claim: &Value) -> Result<bool, Decision> {
        let placement = self.roster.placement.as_ref();
        let Some((placement, instance)) = placement.and_then(|it| Some((it, it.principal(pod)?))) else {
            return Ok(false);
        };
        let mark = claim.annotation(VOLUME);
        if mark != Some(REUSE) && self.placement.is_some() && self.can_refill(placement, instance) {
            Ok(false)
        } else if matches!(mark, Some(REUSE | USED)) {
            Ok(true)
        } else if self.roster.is_cleared || self.accepts_loss() {
            Ok(false)
        } else if placement.has_majority(instance, |peer| !self.is_gone(peer)) {
            Err(not_yet(pod, "its volume is new, and a majority of its peers must be up to refill it"))
        } else {
            let message = format!(
                "pod {pod} has a new volume, and too few replicas are left to refill it; if the claim {} holds the old \
                 data, annotate it {VOLUME}={REUSE}, or else annotate the cluster {ACCEPT_LOSS}=true",
                claim.name()
            );
            Err(Decision::alarm(reason::MAJORITY_LOST, message))
        }
    }

    /// Whose a claim is that the roster does not list, as at a takeover: the instance's that has the pod's name.
    fn unrecorded_holder(&self, pod: &str, claim: &Value, wanted: &Identity) -> Result<Option<Holder>, Decision> {
        if let Some(placement) = &self.roster.placement {
            return Ok(placement
                .principal(pod)
                .filter(|it| !it.is_remnant())
                .map(|it| Holder { id: it.id.clone(), ..Holder::default() }));
        }
        let may_hold_data = match claim.annotation(VOLUME) {
            Some(mark) => mark != REUSE,
            None => self.was_placed(),
        };
        let is_new = wanted.uid.is_some() || wanted.volume.is_some();
        if may_hold_data && is_new && self.m3.is_none() && !self.accepts_loss() {
            let message = format!(
                "pod {pod} has a volume whose instance is not known, and a new identity would empty it; annotate the \
                 pod {IDENTITY}=ID with its instance's ID, or if etcd has no placement, the claim {} {VOLUME}={REUSE}",
                claim.name()
            );
            return Err(Decision::wait(reason::OLD_VOLUME, message));
        }
        Ok(None)
    }

    /// Whether the pod's disk can be emptied now, to be refilled from all the other replicas.
    fn may_empty(&self, pod: &str) -> bool {
        let Some(group) = self.groups.iter().find(|group| group.has(pod)) else { return false };
        let is_hollow = self.roster.holders.get(pod).is_some_and(|holder| holder.is_hollow);
        let is_tended = !self.cluster.spec.frozen && !self.cluster.metadata.is_terminating();
        is_tended
            && self.can_spare_a_replica()
            && self.shards_are_still()
            && self.others(group).all(|other| other.is_whole() && (is_hollow || self.hollow(other).is_none()))
    }
}

fn not_yet(pod: &str, why: &str) -> Decision {
    Decision::wait(reason::WAITING_FOR_PODS, format!("pod {pod} has no identity yet: {why}"))
}
