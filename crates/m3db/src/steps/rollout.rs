//! Bringing the spec to the pods of the StatefulSets that a user has annotated, one group after another.
//!
//! A rollout that may not disturb its group is *held*: the set has the new template and the strategy `OnDelete`, so
//! that only its broken pods are restarted. That is how a bad image is mended while several groups are down.

use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{POD, STATEFUL_SET};
use serde_json::{Value, json};

use super::group::{is_failing, trouble};
use super::{Decider, Decision, Group, Step, Verb, Write, reason};
use crate::names::{PARALLEL_UPDATE, UPDATE, UPDATING, listed};
use crate::objects::set;

impl Decider<'_> {
    pub(super) fn rollouts(&self) -> Vec<Decision> {
        let sets = || self.groups.iter().filter_map(|group| Some((group, group.live_set()?)));
        let begun = sets().filter_map(|(group, set)| self.begin(group, set));
        let going = sets().filter(|(group, _)| group.is_observed());
        begun.chain(going.filter_map(|(group, set)| self.advance(group, set, group.updating()?))).collect()
    }

    fn begin(&self, group: &Group, set: &Value) -> Option<Decision> {
        let name = set.name();
        let requested = match set.annotation(PARALLEL_UPDATE).map(|text| (text, text.parse::<u32>())) {
            Some((_, Ok(count @ 1..))) => Some(count),
            Some((text, _)) => {
                let problem = format!("StatefulSet {name}: {PARALLEL_UPDATE} is {text:?}, and must be 1 or more");
                return Some(Decision::invalid(&[problem]));
            }
            None => (set.annotation(UPDATE) == Some("enabled")).then_some(1),
        };
        let is_broken = group.pods.keys().any(|ordinal| self.is_broken(group, *ordinal))
            || group.pods.is_empty() && group.is_observed();
        let needs_mending = is_broken && set::is_outdated(self.cluster, group.spec, set);
        // Before there is any data, a correction needs no asking.
        let count = requested.or((needs_mending && self.is_blank()).then_some(1))?;

        let is_free = self.may_disturb(group) && self.others(group).all(|other| other.updating().is_none());
        let may_mend = needs_mending && (group.is_rolling() || !self.others(group).any(Group::is_rolling));
        if !is_free && !may_mend {
            return Some(Decision::wait(reason::UPDATING, format!("{name} waits its turn to be updated")));
        }
        let mut revised = set::revise(self.cluster, group.spec, set);
        revised.remove_annotation(UPDATE);
        revised.remove_annotation(PARALLEL_UPDATE);
        revised.set_annotation(UPDATING, &count.to_string());
        if !is_free {
            revised["spec"]["updateStrategy"] = set::strategy(true);
        }
        let message = format!("updating {}StatefulSet {name}", if is_free { "" } else { "the broken pods of " });
        let decision = Decision::act(reason::UPDATING, message, Write::new(&STATEFUL_SET, Verb::Replace, revised));
        Some(Decision { is_optional: requested.is_none(), ..decision })
    }

    /// Whether restarting the pod can cost nothing. While shards move, an unready pod is most likely receiving them.
    fn is_broken(&self, group: &Group, ordinal: i64) -> bool {
        let is_down = |pod: &&&Value| group.ready(ordinal).is_none() && !pod.is_terminating();
        group.pods.get(&ordinal).filter(is_down).is_some_and(|pod| match self.moving().is_empty() {
            true => self.is_blank() || is_failing(pod),
            false => trouble(pod).is_some(),
        })
    }

    fn advance(&self, group: &Group, set: &Value, at_once: usize) -> Option<Decision> {
        let (name, may_disturb) = (set.name(), self.may_disturb(group));
        let mut stale = group.stale();
        stale.retain(|ordinal| group.pods.get(ordinal).is_some_and(|pod| !pod.is_terminating()));
        // Kubernetes may wait for ever for a pod of a bad revision to become Ready.
        let (ready, mut down): (Vec<i64>, Vec<i64>) = stale.iter().partition(|it| group.ready(**it).is_some());
        down.retain(|ordinal| may_disturb || self.is_broken(group, *ordinal));
        let is_calm = group.unrest().is_none() && self.shards_are_still();
        let is_endangered = !self.moving().is_empty() || !self.others(group).all(Group::is_whole);
        Some(if !down.is_empty() {
            restart(group, &down)
        } else if !ready.is_empty() && !group.is_on_delete() && is_endangered {
            let hold = json!({"spec": {"updateStrategy": {"type": set::ON_DELETE, "rollingUpdate": null}}});
            let message = format!("holding the rollout of {name} until the rest of the cluster is whole");
            Decision::act(reason::UPDATING, message, Write::patch(&STATEFUL_SET, set, hold))
        } else if is_calm && stale.is_empty() {
            self.finish(group, set)
        } else if is_calm && may_disturb {
            restart(group, &ready[..at_once.min(ready.len())])
        } else {
            Decision::wait(reason::UPDATING, format!("{name} is being updated"))
        })
    }

    fn finish(&self, group: &Group, set: &Value) -> Decision {
        let (name, status) = (set.name(), &set["status"]);
        // Older Kubernetes never completes the status of an OnDelete set, which then looks half updated.
        if group.is_on_delete() && status["currentRevision"] != status["updateRevision"] {
            let mut done = set.clone();
            done["status"]["currentRevision"] = status["updateRevision"].clone();
            done["status"]["currentReplicas"] = group.replicas().into();
            let write = Write::new(&STATEFUL_SET, Verb::ReplaceStatus, done);
            return Decision::act(reason::UPDATING, format!("noting the revision of {name}"), write).quiet();
        }
        let mut changes = json!({"metadata": {"annotations": {UPDATING: null}}});
        if group.is_on_delete() {
            changes["spec"] = json!({"updateStrategy": set::strategy(self.cluster.spec.on_delete_update_strategy)});
        }
        let write = Write::patch(&STATEFUL_SET, set, changes);
        Decision::act(reason::UPDATING, format!("finishing the update of StatefulSet {name}"), write)
    }
}

fn restart(group: &Group, ordinals: &[i64]) -> Decision {
    let pods = || ordinals.iter().filter_map(|ordinal| group.pods.get(ordinal));
    let message = format!("restarting {} for the update", listed(pods().map(|pod| pod.name())));
    Decision::act(reason::UPDATING, message, Step::Write(pods().map(|pod| Write::delete(&POD, pod)).collect()))
}
