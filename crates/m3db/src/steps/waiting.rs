//! What keeps a cluster from being green, apart from the steps that are still to be taken.

use flotilla_object::ObjectExt;

use super::group::has_crashed;
use super::{Decider, Decision, Group, State, reason};
use crate::names::listed;

const OLDEST_M3: (u32, u32) = (1, 2);

impl Decider<'_> {
    /// What only a user can put right, while the rest goes on.
    pub(super) fn faults(&self) -> Vec<Decision> {
        let (spec, mut problems) = (&self.cluster.spec, self.lesser_problems());
        if let Some(placement) = self.placement {
            let fixed = [
                ("numberOfShards", placement.shards, spec.number_of_shards),
                ("replicationFactor", placement.replicas, spec.replication_factor),
            ];
            let changed = fixed.into_iter().filter(|(_, held, given)| held != given);
            problems.extend(
                changed.map(|(field, held, _)| format!("spec.{field}: the placement's is {held}, and cannot change")),
            );
        }
        let invalid = (!problems.is_empty()).then(|| Decision::invalid(&problems));
        invalid.into_iter().chain(self.old_image()).collect()
    }

    /// An older node refuses the generated configuration. Only its image's tag tells its version.
    fn old_image(&self) -> Option<Decision> {
        let pods =
            self.groups.iter().flat_map(|it| it.pods.iter().filter(|(ordinal, _)| it.ready(**ordinal).is_none()));
        let mut crashing = pods.map(|(_, pod)| *pod).filter(|pod| has_crashed(pod));
        let pod = crashing.next().filter(|_| self.cluster.spec.config_map_name.is_none())?;
        let (name, image) = (pod.name(), pod["spec"]["containers"][0].str_at(&["image"]));
        let remedy = "the generated configuration needs M3 1.2 or newer; raise spec.image, or set spec.configMapName";
        match version(image) {
            Some(version) if version >= OLDEST_M3 => None,
            Some(_) => {
                Some(Decision::alarm(reason::IMAGE_TOO_OLD, format!("{name} cannot start on {image}: {remedy}")))
            }
            None => {
                let message = format!("{name} keeps crashing; if its log says that a field is not found, {remedy}");
                Some(Decision::wait(reason::WAITING_FOR_PODS, message))
            }
        }
    }

    /// Whatever makes [`Self::may_disturb`] false is named here, so that no stage need say why it waits.
    pub(super) fn unrest(&self) -> Vec<Decision> {
        let (moving, mut waits) = (self.moving(), Vec::new());
        if !moving.is_empty() {
            let mut pods: Vec<&str> = moving.iter().map(|instance| instance.pod.as_str()).collect();
            pods.sort_unstable();
            pods.dedup();
            let message = format!("waiting for shards to finish moving on {}", pods.join(", "));
            waits.push(Decision::wait(reason::SHARDS_MOVING, message));
        }
        let unrest: Vec<String> = self.groups.iter().filter_map(Group::unrest).collect();
        if !unrest.is_empty() {
            waits.push(Decision::wait(reason::WAITING_FOR_PODS, format!("waiting for {}", listed(&unrest))));
        }
        // Nobody expects an answer from pods that have never started.
        if let Some(Err(why)) = self.observed.m3.as_ref().filter(|_| self.record.begun || unrest.is_empty()) {
            waits.push(Decision::wait(reason::UNREACHABLE, format!("waiting for the coordinator: {why}")));
        }
        waits
    }

    pub(super) fn settled(&self) -> Decision {
        let Some(placement) = self.placement else {
            return Decision::wait(reason::CREATING, "waiting to create the placement");
        };
        let message = format!("all {} instances are available", placement.instances.len());
        Decision { state: State::Green, ..Decision::wait(reason::AVAILABLE, message) }
    }
}

/// The major and minor number in a tag such as `v1.5.0`.
fn version(image: &str) -> Option<(u32, u32)> {
    let (_, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    let mut numbers = tag.trim_start_matches('v').split(['.', '-']).map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}
