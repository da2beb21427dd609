//! Growing and shrinking, one group at a time. A pod comes before its instance, and goes after it.

use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{CLAIM, STATEFUL_SET};
use serde_json::{Value, json};

use super::{Decider, Decision, Group, Step, Write, reason};
use crate::call::Call;
use crate::names::{REUSE, USED, VOLUME, listed};
use crate::objects::set::has_claims;

impl<'a> Decider<'a> {
    /// Marks each volume that holds shards, or was left behind by a pod, so that it is known when its ordinal returns.
    pub(super) fn mark_volumes(&self) -> Vec<Decision> {
        let mut writes = Vec::new();
        for group in &self.groups {
            for (ordinal, claim) in group.claims.iter().filter(|(_, claim)| !claim.is_terminating()) {
                let is_left = *ordinal >= group.replicas() && !group.pods.contains_key(ordinal);
                let holder = self.roster.holders.get(&group.pod_name(*ordinal));
                let holds_shards = group.is_placed(*ordinal) && holder.is_some_and(|it| it.disk == claim.uid());
                let mark = claim.annotation(VOLUME);
                if mark != Some(USED) && (holds_shards || is_left && mark != Some(REUSE)) {
                    writes.push(Write::patch(&CLAIM, claim, json!({"metadata": {"annotations": {VOLUME: USED}}})));
                }
            }
        }
        let message = format!("marking {} as used", listed(writes.iter().map(|write| write.object.name())));
        let step = (!writes.is_empty()).then(|| Decision::act(reason::UPDATING, message, Step::Write(writes)).quiet());
        step.into_iter().collect()
    }

    /// Says which of the ordinals that are to join would do so on an old volume.
    pub(super) fn old_volumes(&self, joining: impl Fn(&Group) -> Vec<i64>) -> Option<Decision> {
        let of = |group: &Group<'a>| joining(group).into_iter().filter_map(|it| old_volume(group, it)).collect();
        let old: Vec<&Value> = self.groups.iter().flat_map::<Vec<_>, _>(of).collect();
        let message = format!(
            "an old volume would join, and its data would hide newer series: delete the PersistentVolumeClaim {} \
             (and then its pod, if it has one), or annotate it {VOLUME}={REUSE}",
            listed(old.iter().map(|claim| claim.name()))
        );
        (!old.is_empty()).then(|| Decision::wait(reason::OLD_VOLUME, message))
    }

    pub(super) fn resize(&self) -> Vec<Decision> {
        // Until the placement is known, every pod would seem to be outside it.
        let joining = |group: &Group| {
            let first = if self.placement.is_some() { 0 } else { group.replicas() };
            (first..group.spec.num_instances).filter(|ordinal| !group.is_placed(*ordinal)).collect()
        };
        let is_known = self.placement.is_some() || !self.was_placed();
        let mut offered: Vec<Decision> = self.old_volumes(joining).filter(|_| is_known).into_iter().collect();
        let is_recovering =
            self.roster.behind.is_deaf || self.placement.is_none() && self.surviving_placement().is_some();
        for group in &self.groups {
            let Some(set) = group.live_set() else { continue };
            let is_busy = is_recovering || self.groups.iter().any(|group| group.updating().is_some());
            let is_free = self.may_disturb(group) && !is_busy;
            offered.extend(self.join(group).filter(|_| is_free));
            offered.extend(self.shrink(group, set, is_free));
            offered.extend(self.grow(group, set, is_free));
        }
        offered
    }

    fn join(&self, group: &Group) -> Option<Decision> {
        if self.placement.is_none() || !group.is_whole() || group.is_rolling() {
            return None;
        }
        let mut outside = (0..group.replicas().min(group.spec.num_instances)).filter(|it| !group.is_placed(*it));
        outside.find_map(|ordinal| {
            let instance = self.instance(group, ordinal).filter(|_| old_volume(group, ordinal).is_none())?;
            let message = format!("adding {} to the placement", group.pod_name(ordinal));
            Some(Decision::act(reason::GROWING, message, Call::Add(instance)))
        })
    }

    fn grow(&self, group: &Group, set: &Value, is_free: bool) -> Option<Decision> {
        let (replicas, wanted) = (group.replicas(), group.spec.num_instances);
        if replicas >= wanted || (replicas..wanted).any(|ordinal| old_volume(group, ordinal).is_some()) {
            return None;
        }
        let is_due = if self.is_blank() { group.is_observed() } else { is_free && group.unrest().is_none() };
        Some(match is_due && group.pods.range(replicas..).next().is_none() {
            true => scale(reason::GROWING, set, wanted),
            false => Decision::wait(reason::GROWING, format!("{} is to grow to {wanted} pods", group.set_name)),
        })
    }

    fn shrink(&self, group: &Group, set: &Value, is_free: bool) -> Option<Decision> {
        let (replicas, wanted, name) = (group.replicas(), group.spec.num_instances, &group.set_name);
        if replicas <= wanted {
            return None;
        } else if self.cluster.spec.prevent_scale_down {
            let message = format!("spec.preventScaleDown is true, so {name} keeps {replicas} pods instead of {wanted}");
            return Some(Decision::wait(reason::SCALE_DOWN_PREVENTED, message));
        }
        let last = replicas - 1;
        // A pod that never started and holds nothing goes at once, since it is what the other groups wait for.
        let is_idle = group.ready(last).is_none() && (self.placement.is_some() || self.is_blank());
        if !group.is_placed(last) && (is_free || is_idle) {
            return Some(scale(reason::SHRINKING, set, last));
        }
        let can_take_over = (0..wanted).all(|ordinal| group.is_placed(ordinal)) && group.is_whole_below(wanted);
        if !(is_free && can_take_over) || group.is_rolling() {
            return Some(Decision::wait(reason::SHRINKING, format!("{name} is to shrink to {wanted} pods")));
        }
        let leaving = || group.placed().iter().filter(|(ordinal, _)| *ordinal >= wanted).map(|(_, instance)| instance);
        let message = format!("removing {} from the placement", listed(leaving().map(|instance| &instance.pod)));
        Some(Decision::act(reason::SHRINKING, message, Call::Remove(leaving().map(|it| it.id.clone()).collect())))
    }
}

fn old_volume<'a>(group: &Group<'a>, ordinal: i64) -> Option<&'a Value> {
    let claim = group.claims.get(&ordinal).copied().filter(|_| group.set.is_some_and(has_claims))?;
    (claim.is_terminating() || claim.annotation(VOLUME) == Some(USED)).then_some(claim)
}

fn scale(reason: &'static str, set: &Value, replicas: i64) -> Decision {
    let write = Write::patch(&STATEFUL_SET, set, json!({"spec": {"replicas": replicas}}));
    Decision::act(reason, format!("scaling StatefulSet {} to {replicas}", set.name()), write)
}
