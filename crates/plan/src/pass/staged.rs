//! The Work of a cluster that a rollout [gives](super::staging) something other than the template as it now is.

use flotilla_api::{binding::Binding, keys::annotation, names, overrides::OverridePolicy, work::Work};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::{
    Snapshot,
    render::Place,
    snapshot::is_leaving,
    staging::{Given, Later, Ruling, Staging},
};
use crate::{
    apply::removal::{self, Cause, records},
    claim::{bind, dependencies},
    interpret,
    place::handover::{self, Share},
    reason::Problem,
    render::RenderError,
    rollout::{self, Source},
};

/// What becomes of a copy that its cluster's release does not have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    Withdraw(Cause),
    /// It holds data or has finished, and nobody has asked for it to go.
    Spared,
    Suspended,
}

impl Snapshot<'_> {
    /// `None` leaves the Work as it is.
    pub(super) fn render_staged(&self, staging: &Staging, place: Place) -> Result<Option<Work>, Problem> {
        let name = &place.cluster.metadata.name;
        let (Ruling { given, later, .. }, existing) = (staging.rule(name), self.work_in(name));
        if existing.is_some_and(|work| self.exit(staging, &given, place.binding, work).is_some()) {
            return Ok(None);
        }
        let work = self.render_given(staging, &given, place).map_err(Problem::Render)?;
        // A dependency follows the Works that list it, so a Work lists what it is about to need.
        let coming = match later.filter(|_| place.binding.is_some_and(|binding| binding.spec.propagate_deps)) {
            Some(Later::Update(coming)) => self.render_given(staging, &coming, place).unwrap_or_default(),
            _ => None,
        };
        match (work.or_else(|| existing.cloned()), coming) {
            (Some(mut work), Some(coming)) => {
                let needs = [&work, &coming].map(|it| dependencies::recorded(&it.metadata)).concat();
                dependencies::record(&mut work.metadata, &needs);
                Ok(Some(work))
            }
            (None, Some(mut coming)) => {
                coming.spec.suspend_dispatching = Some(true);
                Ok(Some(coming))
            }
            (Some(work), None) => Ok(Some(work)),
            (None, None) => Err(Problem::Unreleased(staging.title())),
        }
    }

    pub(super) fn render_given(
        &self,
        staging: &Staging,
        given: &Given,
        place: Place,
    ) -> Result<Option<Work>, RenderError> {
        let name = &place.cluster.metadata.name;
        let (revision, latest) = match (given, &staging.latest) {
            (Given::Latest, _) => return self.render_for(place, self.template, self.overrides).map(Some),
            (Given::Earlier(revision), Ok(latest)) => (revision, latest),
            _ => return Ok(None),
        };
        let existing = crate::find::work_in(place.siblings, name);
        let sent = existing.and_then(|work| work.spec.workload.manifests.first());
        // Whether a run that has been deleted had finished is not known, so it is never started.
        if sent.is_none() && interpret::runs_once(self.id) && self.live_uid() != Some(revision.template.uid()) {
            return Ok(None);
        }
        let Some(Source { mut template, overrides }) = revision.source(self.around.interpreter(), name, latest)? else {
            return Ok(None);
        };
        let work = self.render_for(place, &template, &overrides)?;
        // Scaling may have raised the generation on the copy since the revision was made, which is worth no write.
        let generation = sent.and_then(|sent| sent.annotation(annotation::TEMPLATE_GENERATION)?.parse::<i64>().ok());
        let Some(generation) = generation.filter(|it| *it != template.generation()) else { return Ok(Some(work)) };
        template.set_at(&["metadata", "generation"], generation);
        let as_sent = self.render_for(place, &template, &overrides)?;
        Ok(Some(if as_sent.spec.workload.manifests.first() == sent { as_sent } else { work }))
    }

    /// Whether a Work differs from what these would give only in its replicas and its marks.
    pub(super) fn is_rendered_from(
        &self,
        work: &Work,
        template: &Value,
        overrides: &[&OverridePolicy],
        binding: Option<&Binding>,
    ) -> interpret::Result<bool> {
        let cluster = names::cluster_of(&work.metadata.namespace).and_then(|name| self.cluster(name));
        let Some(cluster) = cluster.filter(|_| !removal::is_left_behind(work)) else { return Ok(true) };
        let replicas = handover::given(work).filter(|_| work.metadata.annotation(annotation::SHARE).is_some());
        let gives_up = work.metadata.annotation(annotation::GIVING_UP).is_some();
        let (share, siblings) = (Share { replicas, gives_up, ..Share::default() }, &Vec::from_iter(self.works));
        let gist = |work: &Work| {
            work.spec.workload.manifests.first().map(|it| rollout::gist(self.around.interpreter(), it)).transpose()
        };
        match self.render_for(Place { cluster, binding, share, siblings }, template, overrides) {
            Ok(rendered) => Ok(gist(&rendered)? == gist(work)?),
            Err(RenderError::Replicas(error) | RenderError::Dependencies(error)) => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// The Works to withdraw because their clusters' releases lack the object, or have another of its name.
    pub(super) fn staged_removals(&self, staging: &Staging, binding: Option<&Binding>) -> Vec<(Work, Cause)> {
        let works = self.works.iter().filter(|work| Cause::on(work).is_none() && !is_leaving(self.clusters, work));
        let removal = |work: &Work| {
            let given = staging.rule(names::cluster_of(&work.metadata.namespace)?).given;
            let Exit::Withdraw(cause) = self.exit(staging, &given, binding, work)? else { return None };
            Some((work.clone(), cause))
        };
        works.filter_map(removal).collect()
    }

    /// `None` if the copy is, or can be made into, what the cluster is given.
    pub(super) fn exit(
        &self,
        staging: &Staging,
        given: &Given,
        binding: Option<&Binding>,
        work: &Work,
    ) -> Option<Exit> {
        let made_from = work.spec.workload.manifests.first()?.annotation(annotation::TEMPLATE_UID)?;
        let mut deleted = binding.map(records::deleted_templates).unwrap_or_default();
        deleted.extend(self.live_uid().is_none().then(|| self.template.uid()));
        let place = |uid: &str| deleted.iter().position(|it| *it == uid);
        let is_asked_for = match (given, staging.uid_of(given)) {
            (Given::Nothing { is_deletion }, _) => *is_deletion && place(made_from).is_some(),
            (_, Some(wanted)) if wanted != made_from && !removal::is_container(self.id) => {
                // Without a deletion between the two, as after `--cascade=orphan`, the copy is updated in place.
                let (old, new) = (place(made_from), place(wanted));
                old.or(new)?;
                old.is_some() && new.is_none_or(|new| Some(new) > old) && !staging.is_rolled_back()
            }
            _ => return None,
        };
        let has_ended =
            work.status.manifest_statuses.iter().any(records::has_ended) || records::inherited_report(work).is_some();
        let cluster = names::cluster_of(&work.metadata.namespace)?;
        Some(match is_asked_for {
            false if removal::holds_data(self.id) || has_ended => Exit::Spared,
            _ if binding.is_some_and(|it| bind::is_dispatch_suspended(&it.spec, cluster)) => Exit::Suspended,
            true => Exit::Withdraw(Cause::TemplateDeleted),
            false => Exit::Withdraw(Cause::Unneeded),
        })
    }
}
