//! The PodDisruptionBudget, which lets a drain take only what M3 can spare.

use flotilla_object::{LabelSelector, ObjectExt};
use serde::Deserialize;
use serde_json::Value;

use super::{Decider, Decision, Group, Verb, Write, reason};
use crate::objects::{self, controller};

impl Decider<'_> {
    pub(super) fn budget(&self) -> Vec<Decision> {
        let Some((resource, budgets)) = &self.observed.budgets else { return Vec::new() };
        let wanted = objects::budget(self.cluster, &resource.api_version(), self.spare_pods());
        let (name, spare) = (wanted.name().to_owned(), wanted["spec"]["maxUnavailable"].clone());
        let is_ours = |budget: &&Value| controller(budget) == Some(&self.cluster.metadata.uid) && budget.name() == name;
        // Kubernetes evicts no pod that two budgets select, so a user's own stands alone.
        let has_rival = budgets.iter().any(|it| !is_ours(&it) && (it.name() == name || self.selects_a_pod(it)));
        let decision = match budgets.iter().find(is_ours) {
            Some(live) if has_rival => {
                let message = format!("deleting PodDisruptionBudget {name}, since another selects its pods");
                Decision::act(reason::DELETING, message, Write::delete(resource, live))
            }
            Some(live) if live["spec"]["maxUnavailable"] != spare => {
                let mut revised = live.clone();
                revised["spec"] = wanted["spec"].clone();
                let message = format!("letting evictions take {spare} pods at once");
                Decision::act(reason::UPDATING, message, Write::new(resource, Verb::Replace, revised)).quiet()
            }
            None if !has_rival && !self.observed.pods.is_empty() => {
                let message = format!("creating PodDisruptionBudget {name}");
                Decision::act(reason::CREATING, message, Write::new(resource, Verb::Create, wanted)).quiet()
            }
            _ => return Vec::new(),
        };
        vec![decision.optional()]
    }

    /// Kubernetes counts the pods that are not Ready itself. It cannot tell that a Ready one lacks its data.
    fn spare_pods(&self) -> i64 {
        let is_filled =
            |group: &Group| self.hollow(group).is_none() && !group.pods.keys().any(|it| group.is_successor(*it));
        let is_sound = self.can_spare_a_replica() && self.shards_are_still() && self.groups.iter().all(is_filled);
        (is_sound || self.is_blank()).into()
    }

    fn selects_a_pod(&self, budget: &Value) -> bool {
        let selector = budget.at(&["spec", "selector"]).and_then(|it| LabelSelector::deserialize(it).ok());
        selector.is_some_and(|selector| self.observed.pods.iter().any(|pod| selector.matches_object(pod)))
    }
}
