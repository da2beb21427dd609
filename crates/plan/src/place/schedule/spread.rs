//! Spread constraints: the axes along which clusters are grouped, and the bounds on how many groups are used.

use std::collections::BTreeSet;
use std::fmt;

use flotilla_api::cluster::Cluster;
use flotilla_api::policy::{Placement, SpreadField};

use super::filter::Candidate;
use crate::place::affinity::{unless_empty, zones};

#[derive(Clone, Copy, PartialEq)]
pub enum Axis<'a> {
    Field(SpreadField),
    Label(&'a str),
}

impl Axis<'_> {
    pub const CLUSTER: Self = Self::Field(SpreadField::Cluster);

    /// The groups that the cluster is in. Only zones can be several.
    pub fn groups(self, cluster: &Cluster) -> &[String] {
        match self {
            Self::Field(SpreadField::Cluster) => std::slice::from_ref(&cluster.metadata.name),
            Self::Field(SpreadField::Region) => unless_empty(&cluster.spec.region),
            Self::Field(SpreadField::Provider) => unless_empty(&cluster.spec.provider),
            Self::Field(SpreadField::Zone) => zones(cluster),
            Self::Label(key) => cluster.metadata.labels.get(key).map(std::slice::from_ref).unwrap_or_default(),
        }
    }
}

impl fmt::Display for Axis<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Field(field) => f.write_str(&format!("{field:?}").to_lowercase()),
            Self::Label(key) => write!(f, "label {key}"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Bound<'a> {
    pub axis: Axis<'a>,
    pub min: usize,
    pub max: usize,
}

impl<'a> Bound<'a> {
    pub fn all(placement: &'a Placement) -> Vec<Self> {
        let bounds = placement.spread_constraints.iter().map(|constraint| Self {
            axis: match constraint.spread_by_label.as_str() {
                "" => Axis::Field(constraint.spread_by_field.unwrap_or_default()),
                key => Axis::Label(key),
            },
            min: constraint.min_groups.try_into().unwrap_or(0),
            max: constraint.max_groups.try_into().ok().filter(|&max| max > 0).unwrap_or(usize::MAX),
        });
        bounds.collect()
    }

    /// How many groups these candidates are in.
    pub fn span<'c>(&self, candidates: impl IntoIterator<Item = &'c Candidate<'c>>) -> usize {
        candidates.into_iter().flat_map(|it| self.axis.groups(it.cluster)).collect::<BTreeSet<_>>().len()
    }
}

/// Why no set of these candidates meets the bounds.
pub fn explain(bounds: &[Bound], candidates: &[Candidate], pinned: usize) -> String {
    let mut spans = bounds.iter().map(|bound| (bound, bound.span(candidates)));
    match spans.find(|(bound, span)| *span < bound.min) {
        Some((bound, span)) => format!("spreading by {} needs {} groups and finds {span}", bound.axis, bound.min),
        None if pinned > 0 => "the spread constraints cannot be met without moving running replicas".to_owned(),
        None => "no set of clusters was found that meets all the spread constraints together".to_owned(),
    }
}
