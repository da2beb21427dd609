//! The ways of turning a replica count into shares, and which one a binding asks for.

use flotilla_api::binding::BindingSpec;
use flotilla_api::policy::{Placement, ReplicaDivisionPreference, ReplicaSchedulingType, SpreadField};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Strategy {
    /// Not a workload, or one of several components: one copy in each cluster, with no count.
    #[default]
    Copied,
    Duplicated,
    StaticWeight,
    DynamicWeight,
    Aggregated,
}

impl Strategy {
    pub fn of(spec: &BindingSpec, placement: &Placement) -> Self {
        let is_counted = spec.components.len() <= 1 && (spec.replicas > 0 || spec.replica_requirements.is_some());
        if is_counted { Self::asked_by(placement) } else { Self::Copied }
    }

    pub fn asked_by(placement: &Placement) -> Self {
        let scheduling = placement.replica_scheduling.as_ref();
        let Some(divided) = scheduling.filter(|it| it.replica_scheduling_type == ReplicaSchedulingType::Divided) else {
            return Self::Duplicated;
        };
        if divided.replica_division_preference == Some(ReplicaDivisionPreference::Aggregated) {
            Self::Aggregated
        } else if divided.weight_preference.as_ref().is_some_and(|weights| weights.dynamic_weight.is_some()) {
            Self::DynamicWeight
        } else {
            Self::StaticWeight
        }
    }

    pub fn divides(self) -> bool {
        !matches!(self, Self::Copied | Self::Duplicated)
    }

    /// Whether a cluster's share is limited by its free capacity.
    pub fn needs_room(self) -> bool {
        matches!(self, Self::DynamicWeight | Self::Aggregated)
    }
}

/// Whether a workload has several components, and its placement asks for one cluster or for room.
pub fn needs_whole_set(spec: &BindingSpec, placement: &Placement) -> bool {
    let mut by_cluster =
        placement.spread_constraints.iter().filter(|it| it.spread_by_field == Some(SpreadField::Cluster));
    spec.components.len() > 1 && (Strategy::asked_by(placement).needs_room() || by_cluster.any(|it| it.max_groups == 1))
}
