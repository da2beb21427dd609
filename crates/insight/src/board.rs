//! What runs where: a row for each object, with a cell for each of its clusters.

use std::collections::BTreeSet;

use flotilla_api::{
    binding::{Binding, Health},
    names::{self, Identity},
    overrides::OverridePolicy,
    policy::{Policy, ResourceSelector},
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt, ObjectMeta, is_default};
use flotilla_plan::{
    apply::{drift, removal},
    claim::{Claim, bind},
    place::drain::Role,
    render::overrides,
    report::{trouble, verdict},
};
use serde::{Deserialize, Serialize};

use crate::{forecast::Subject, overview::Trouble};

/// What only a Work tells of a copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub object: Subject,
    pub cluster: String,
    images: Vec<String>,
    drift: Option<String>,
    hold: Option<String>,
    is_refused: bool,
    /// The member has taken its manifest, which may be that of an earlier release.
    is_taken: bool,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Failed,
    Unhealthy,
    Held,
    Drifted,
    Waiting,
    Ok,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Row {
    pub object: Subject,
    pub policy: Option<String>,
    /// It runs pods.
    pub workload: bool,
    pub state: State,
    pub message: Option<String>,
    pub cells: Vec<Cell>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Cell {
    pub cluster: String,
    pub state: State,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub ready: i64,
    /// `None` for an object without replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub wanted: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub images: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct PolicyRow {
    pub policy: Subject,
    /// As a [`Row`] names it.
    pub title: String,
    pub selectors: Vec<String>,
    pub matched: i64,
    /// `None` for an override.
    pub ready: Option<i64>,
    pub message: Option<String>,
}

impl Sent {
    pub fn of(work: &Work) -> Option<Self> {
        let manifest = work.spec.workload.manifests.first().filter(|_| !removal::is_left_behind(work))?;
        let taken = verdict::attempt(work).map(|(is_applied, _)| is_applied);
        Some(Self {
            object: (&Identity::of(manifest)).into(),
            cluster: names::cluster_of(&work.metadata.namespace)?.into(),
            images: overrides::images(manifest),
            drift: drift::reported(work).map(str::to_owned),
            hold: drift::held(work).map(str::to_owned),
            is_refused: taken == Some(false),
            is_taken: taken == Some(true),
        })
    }
}

impl Row {
    /// `sent` are the object's own.
    pub fn of(binding: &Binding, sent: &[&Sent]) -> Self {
        let clusters =
            BTreeSet::from_iter(bind::targets(binding).into_iter().chain(sent.iter().map(|it| &*it.cluster)));
        let cell = |name: &str| Cell::of(binding, name, sent.iter().copied().find(|it| it.cluster == name));
        let cells = Vec::from_iter(clusters.into_iter().map(cell));
        let trouble = trouble::all(binding).next();
        let own = trouble.as_ref().filter(|(trouble, _)| *trouble == Trouble::Unscheduled).map(|_| State::Failed);
        Self {
            object: (&Identity::from(&binding.spec.resource)).into(),
            policy: Claim::on(&binding.metadata).map(|claim| claim.to_string()),
            workload: Role::of(binding) != Role::Support,
            state: cells.iter().map(|cell| cell.state).chain(own).min().unwrap_or(State::Waiting),
            message: trouble.map(|(_, message)| message),
            cells,
        }
    }
}

impl Cell {
    fn of(binding: &Binding, cluster: &str, sent: Option<&Sent>) -> Self {
        let item = binding.status.aggregated_status.iter().find(|item| item.cluster_name == cluster);
        let (status, refusal) = (item.and_then(|it| it.status.as_ref()), item.map_or("", |it| &it.applied_message));
        let count = |fields: &[&str]| fields.iter().find_map(|field| status?.int_at(&[field]));
        let share = binding.spec.clusters.iter().find(|target| target.name == cluster).map(|it| i64::from(it.replicas));
        let has_replicas = binding.spec.replicas > 0 || binding.spec.replica_requirements.is_some();
        let is_applied = item.is_some_and(|it| it.applied) || sent.is_some_and(|it| it.is_taken);
        let (state, message) = match (item.map(|it| it.health), sent) {
            (_, Some(Sent { is_refused: true, .. })) => (State::Failed, refusal.into()),
            (Some(Health::Unhealthy), _) => (State::Unhealthy, status.and_then(verdict::ailment).unwrap_or_default()),
            (_, Some(Sent { hold: Some(why), .. })) => (State::Held, why.clone()),
            (_, Some(Sent { drift: Some(how), .. })) => (State::Drifted, how.clone()),
            _ if !bind::targets(binding).contains(&cluster) => (State::Waiting, "it is leaving this cluster".into()),
            (Some(Health::Healthy), _) if is_applied && refusal.is_empty() => (State::Ok, String::new()),
            _ => (State::Waiting, refusal.into()),
        };
        Self {
            cluster: cluster.into(),
            state,
            message,
            ready: count(&["readyReplicas", "numberReady", "succeeded"]).unwrap_or(0),
            wanted: count(&["desiredNumberScheduled"]).or(has_replicas.then(|| share.unwrap_or(0))),
            images: sent.map(|it| it.images.clone()).unwrap_or_default(),
        }
    }
}

impl PolicyRow {
    pub fn of_policy(Policy { metadata, spec, status }: &Policy) -> Self {
        let message = status.conditions.of_type(flotilla_api::keys::condition::READY).map(|it| it.message.clone());
        let row = Self::new("PropagationPolicy", metadata, &spec.resource_selectors, status.matched);
        Self { ready: Some(status.ready), message, ..row }
    }

    pub fn of_override(OverridePolicy { metadata, spec, status, .. }: &OverridePolicy) -> Self {
        Self::new("OverridePolicy", metadata, &spec.resource_selectors, status.matched)
    }

    fn new(kind: &str, meta: &ObjectMeta, selectors: &[ResourceSelector], matched: i64) -> Self {
        let kind = format!("{}{kind}", if meta.namespace.is_empty() { "Cluster" } else { "" });
        let policy = Subject::from(&Identity::new("policy.karmada.io/v1alpha1", &kind, &meta.namespace, &meta.name));
        let word = |it: &ResourceSelector| {
            let kind = if it.is_wildcard() { "Every kind" } else { &it.kind };
            let narrowing = if it.name.is_empty() && it.label_selector.is_some() { "by labels" } else { &it.name };
            format!("{kind} {narrowing}").trim_end().to_owned()
        };
        let selectors = selectors.iter().map(word).collect();
        Self { title: policy.to_string(), policy, selectors, matched, ready: None, message: None }
    }
}

#[cfg(test)]
mod tests {
    use flotilla_api::keys::condition;
    use flotilla_object::{Condition, Time};

    use super::*;
    use crate::sample::*;

    fn row(sample: &Sample) -> Row {
        let sent = Vec::from_iter(sample.world.works(&web()).iter().filter_map(Sent::of));
        Row::of(&sample.world.bindings[&web()], &Vec::from_iter(&sent))
    }

    #[test]
    fn a_cell_has_its_clusters_own_image_share_and_state() {
        let site = overriding("{imageOverrider: [{component: Tag, operator: replace, value: east}]}");
        let sample = Sample::new(&[&site, WEB, &policy("main", "")]);
        let told = |row: Row| {
            Vec::from_iter(row.cells.iter().map(|it| format!("{:?} {:?} {}", it.state, it.wanted, it.images[0])))
        };
        assert_eq!(told(row(&sample)), ["Ok Some(3) web:east", "Ok Some(3) web:1"]);
        assert_eq!(
            row(&sample).policy,
            Some(PolicyRow::of_policy(sample.world.policies.values().next().unwrap()).title)
        );

        let hold = Condition::new(condition::HELD, true, "Held", "incident");
        let held = row(&sample.work(|work| work.status.conditions.set(hold, Time::default())));
        assert_eq!((held.state, &*held.cells[0].message, held.cells[1].state), (State::Held, "incident", State::Ok));
    }

    #[test]
    fn what_cannot_be_placed_has_failed_and_says_why() {
        let row = row(&Sample::new(&[&WEB.replace("replicas: 3", "replicas: 30"), &policy("main", PACKED)]));
        assert_eq!((row.state, row.cells.len(), row.message.unwrap().contains("room")), (State::Failed, 0, true));
    }
}
