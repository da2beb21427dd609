//! What a takeover would do, from Karmada's stored state and the members' objects. It writes nothing.

use std::collections::BTreeMap;

use anyhow::Result;
use flotilla_api::resources::{self, CLUSTER, MULTI_CLUSTER_INGRESS, MULTI_CLUSTER_SERVICE, RESOURCE_REGISTRY};
use flotilla_insight::{
    forecast::{Action, Effect, Forecast, Outcome, Shift, Subject},
    load::Estate,
};
use flotilla_plan::{
    inherit::{self, Takeover},
    settings::Settings,
};
use flotilla_runtime::{Client, Selection, clock};

use crate::{Finding, findings, marks, prepare, registrations};

pub struct Check {
    /// What would happen to members' objects at the takeover.
    pub changes: Forecast,
    /// What Flotilla would do otherwise than Karmada has, and does when the object next changes.
    pub deferred: Forecast,
    /// Those that block come first.
    pub findings: Vec<Finding>,
    /// How many copies on push members were compared.
    pub copies: usize,
    pub(crate) fingerprints: BTreeMap<(Subject, String), String>,
}

impl Check {
    pub fn is_clean(&self) -> bool {
        !self.changes.differs() && !self.findings.iter().any(|finding| finding.blocks)
    }
}

/// `settings` are those that `serve` will have, and `known` what has been found on the host.
pub async fn check(plane: &Client, settings: Settings, known: Vec<Finding>) -> Result<Check> {
    prepare::require_karmadas(plane).await?;
    let mut findings = known;
    findings.extend(findings::of_server(&plane.version().await?, &registrations::karmadas(plane).await?));
    let mut estate = Estate::read(plane, &resources::published(&CLUSTER), settings).await?;
    let mut services = Vec::new();
    for kind in [&MULTI_CLUSTER_INGRESS, &MULTI_CLUSTER_SERVICE, &resources::published(&RESOURCE_REGISTRY)] {
        services.extend(crate::list(plane, kind, "", Selection::all()).await?);
    }
    findings.extend(findings::of_estate(estate.world(), &services));
    findings.extend(estate.read_copies().await.into_iter().map(|name| {
        Finding::note(format!(
            "{name} cannot be read through the cluster proxy, so it is taken to have what its Works say"
        ))
    }));

    let takeover = marks::takeover(plane, clock::now()).await?;
    let mut changes = estate.forecast(|world| marks::rehearse(world, &takeover)).await?;
    let unheld = Takeover { holds: false, ..takeover };
    let mut deferred = estate.forecast(|world| marks::rehearse(world, &unheld)).await?;
    for outcome in &mut deferred.objects {
        let now = changes.objects.iter().find(|now| now.object == outcome.object);
        outcome.copies.retain(|effect| now.is_none_or(|now| !now.copies.contains(effect)));
    }
    estate.lagging().await.into_iter().for_each(|(object, effect)| add(&mut changes, object, effect));
    for forecast in [&mut changes, &mut deferred] {
        forecast.objects.iter_mut().for_each(|outcome| outcome.copies.retain(is_real));
        forecast.objects.retain(|outcome| !outcome.copies.is_empty());
    }
    deferred.unknown.clear();

    findings.extend(estate.unknown().map(Finding::note));
    findings.sort_by_key(|finding| !finding.blocks);
    let fingerprints = estate.fingerprints();
    Ok(Check { changes, deferred, findings, copies: fingerprints.len(), fingerprints })
}

/// What is withheld does not reach its member, and an empty map is as good as none.
fn is_real(effect: &Effect) -> bool {
    let is_same = effect
        .before
        .as_ref()
        .zip(effect.after.as_ref())
        .is_some_and(|(this, that)| inherit::is_equivalent(this, that));
    effect.action != Action::Withhold && !(effect.action == Action::Change && is_same)
}

fn add(forecast: &mut Forecast, object: Subject, effect: Effect) {
    let at = forecast.objects.binary_search_by_key(&&object, |outcome| &outcome.object).unwrap_or_else(|at| {
        let [policy, placement] = [(); 2].map(|()| Shift { before: None, after: None });
        let (object, copies, notes) = (object.clone(), Vec::new(), Vec::new());
        forecast.objects.insert(at, Outcome { object, policy, placement, moves: false, copies, notes });
        at
    });
    if let Some(outcome) =
        forecast.objects.get_mut(at).filter(|it| it.copies.iter().all(|it| it.cluster != effect.cluster))
    {
        outcome.copies.push(effect);
    }
}
