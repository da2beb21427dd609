//! The preemptor's side of a [preemption](crate::place::preempt): whom it asks to make way, and when it asks again.

use std::collections::BTreeMap;

use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::{annotation::PREEMPTING, condition, reason},
    names::Identity,
};
use flotilla_object::{Conditions, ResourceList, add_resources, digest};

use super::{
    Agenda, Snapshot,
    make_way::{MEMORY_SECONDS, share_on},
    schedule::Reserved,
};
use crate::{
    claim::{bind, notes},
    place::{
        capacity::{self, Demand, FreeNodes},
        preempt::{Chooser, Offer, Preemption, Take, Units},
        quota::Budget,
        schedule::{self, Outcome},
    },
    reason::{Notice, Wait},
};

const MOST_CANDIDATES: usize = 100;
/// What is freed is known only as a sum, and may lie on too many nodes. So it asks again, but not for ever.
const MOST_ROUNDS: u8 = 3;
/// For the pods that have moved to end.
const SETTLING_SECONDS: i64 = 90;
const LOOK_SECONDS: i64 = 10;

impl Snapshot<'_> {
    pub(super) fn preempt(&self, binding: &mut Binding, scheduling: Option<&Outcome>, agenda: &mut Agenda) {
        let class = self.policy().and_then(|policy| policy.spec.schedule_priority.as_ref());
        let wants = matches!(scheduling, Some(Outcome::Failed { reason: reason::UNSCHEDULABLE, .. }))
            && binding.spec.flotilla.preempt
            && !bind::is_observed(&binding.spec)
            && class
                .and_then(|it| self.around.priority_class(&it.priority_class_name))
                .is_some_and(|it| it.may_preempt);
        let mut noted = Preemption::on(binding);
        if wants {
            self.ask(binding, &mut noted, agenda);
        } else if noted.takes.is_empty()
            || self.now.seconds_since(*noted.ended_at.get_or_insert(self.now)) > MEMORY_SECONDS
        {
            noted = Preemption::default();
        }
        notes::write(&mut binding.metadata, PREEMPTING, &noted);
    }

    fn ask(&self, binding: &Binding, noted: &mut Preemption, agenda: &mut Agenda) {
        let spec = &binding.spec;
        let basis = digest(&(spec.replicas, &spec.replica_requirements, &spec.components, &spec.placement));
        if noted.basis != basis || noted.ended_at.is_some() {
            *noted = Preemption::default();
        }
        if !noted.takes.is_empty() {
            let closed = Vec::from_iter(noted.takes.iter().map(|take| take.cluster.as_str()));
            let is_moving = noted.takes.iter().any(|take| self.is_under_way(take, &closed));
            noted.moved_at = noted.moved_at.or(Some(self.now)).filter(|_| !is_moving);
            let until =
                noted.moved_at.map_or(self.now.plus_seconds(LOOK_SECONDS), |it| it.plus_seconds(SETTLING_SECONDS));
            if until > self.now {
                agenda.wake_at(Some(until));
                return agenda.waits.push(Wait::Preempting(noted.takes.clone()));
            }
        }
        match (noted.rounds < MOST_ROUNDS).then(|| self.choose_takes(binding)).flatten() {
            Some(takes) => {
                *noted = Preemption { basis, rounds: noted.rounds + 1, takes: takes.clone(), ..Preemption::default() };
                agenda.wake_at(Some(self.now.plus_seconds(LOOK_SECONDS)));
                agenda.notices.push(Notice::Preempting(takes.clone()));
                agenda.waits.push(Wait::Preempting(takes));
            }
            None => agenda.waits.push(Wait::NothingToPreempt),
        }
    }

    fn is_under_way(&self, take: &Take, closed: &[&str]) -> bool {
        self.around.binding_of(&take.workload).is_some_and(|other| match share_on(&other, &take.cluster) > take.keep {
            true => self.way(&other, &take.cluster, take.keep, closed).is_some(),
            false => other.status.conditions.is_true(condition::MOVING),
        })
    }

    fn choose_takes(&self, binding: &Binding) -> Option<Vec<Take>> {
        let report = self.try_out(binding).report;
        let rooms = BTreeMap::from_iter(report.attempts.iter().flat_map(|attempt| &attempt.room));
        let (demand, empty) =
            (Demand::of(&binding.spec, Some(self.template)), Demand::of(&binding.spec, Some(self.template)).alone());
        // By cluster, how many more would fit if all else left. That rules out a pod which suits no node.
        let headroom =
            rooms.iter().filter(|(name, _)| self.is_ready(name) && !self.is_paused(name)).filter_map(|(name, room)| {
                let in_sum = || {
                    Some(capacity::estimate(
                        &FreeNodes::pooled(self.cluster(name)?.status.resource_summary.as_ref()?),
                        &[],
                        &[],
                        &empty,
                    ))
                };
                let most = self.around.room(name, self.id, 0, &empty, &[]).or_else(in_sum)?;
                Some((name.as_str(), most.saturating_sub_unsigned(**room).saturating_sub(share_on(binding, name))))
            });
        let headroom = BTreeMap::from_iter(headroom.filter(|(_, more)| *more > 0));
        let offers = self.offers(binding, &Vec::from_iter(headroom.keys().copied()));

        let gain = |name: &str, freed: &ResourceList| {
            let Some(mut sums) = self.cluster(name).and_then(|it| it.status.resource_summary.clone()) else { return 0 };
            let before = capacity::estimate(&FreeNodes::pooled(&sums), &[], &[], &demand);
            add_resources(&mut sums.allocatable, freed);
            capacity::estimate(&FreeNodes::pooled(&sums), &[], &[], &demand).saturating_sub(before)
        };
        self.with_request(binding, Some(self.template), &Reserved::default(), Budget::UNLIMITED, |request, all, _| {
            let room = |name: &String| rooms.get(name).map_or(0, |room| i32::try_from(**room).unwrap_or(i32::MAX));
            let fits = |units: &Units<'_>| {
                let more =
                    |name: &str| units.get(name).zip(headroom.get(name)).map_or(0, |(units, most)| *units.min(most));
                let hoped = |it: &Cluster| room(&it.metadata.name).saturating_add(more(&it.metadata.name));
                let decision = schedule::schedule(request, all, &hoped);
                let used = decision.clusters.iter().filter_map(|target| {
                    let (name, _) = headroom.get_key_value(target.name.as_str())?;
                    let beyond = target.replicas.max(1) - share_on(binding, name) - room(&target.name);
                    Some((*name, beyond.min(more(name)))).filter(|(_, units)| *units > 0)
                });
                matches!(decision.outcome, Outcome::Placed { .. }).then(|| used.collect())
            };
            Chooser { offers: &offers, gain: &gain, fits: &fits }.choose()
        })
    }

    fn offers(&self, binding: &Binding, clusters: &[&str]) -> Vec<Offer> {
        let others = self.around.running_below(bind::priority(binding), clusters, MOST_CANDIDATES);
        let mut offers = Vec::new();
        for other in others.iter().filter(|other| self.may_displace(binding, other)) {
            let is_whole = !bind::is_divided(&other.spec);
            for target in other.spec.clusters.iter().filter(|target| clusters.contains(&target.name.as_str())) {
                let halves =
                    std::iter::successors(Some(target.replicas), |count| Some(count / 2).filter(|_| !is_whole));
                let can_move =
                    |count: &i32| self.way(other, &target.name, target.replicas - count, &[&target.name]).is_some();
                offers.extend(halves.take_while(|count| *count > 0).find(can_move).map(|movable| Offer {
                    workload: Identity::from(&other.spec.resource),
                    cluster: target.name.clone(),
                    share: target.replicas,
                    movable,
                    is_whole,
                    priority: bind::priority(other),
                    request: other.spec.replica_requirements.clone().unwrap_or_default().resource_request,
                }));
            }
        }
        offers
    }
}
