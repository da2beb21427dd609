//! Removes what a deleted template leaves behind, and replaces a deleted binding whose copies are still wanted.
//!
//! The garbage collector would delete a template's binding too, but it learns of a new kind only every half minute.

use flotilla_api::{binding::Binding, cluster::Cluster, names::Identity, work::Work};
use flotilla_object::{ObjectExt, ObjectMeta};
use serde_json::Value;

use super::{Life, Removal, snapshot::is_leaving};
use crate::{
    apply::removal::{Cause, records},
    claim::{
        bind,
        skip::{self, Skips},
    },
};

/// All that is stored for one template, which may have gone.
pub struct Remains<'a> {
    pub id: &'a Identity,
    pub template: Presence<'a>,
    pub bindings: &'a [Binding],
    pub works: &'a [Work],
    pub clusters: &'a [&'a Cluster],
    pub skips: &'a Skips,
    /// Set if a rollout [holds](super::is_held) the template that was found, or that one stands in for.
    pub held: Option<Life>,
}

/// What the cache says of the template.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence<'a> {
    Found(&'a Value),
    Absent,
    /// Its kind is not watched, or has not loaded.
    Unknown,
}

/// What the API server says just now. A cache that lacks the template is not proof enough to delete by.
#[derive(Default)]
pub struct Live {
    pub template: Option<Value>,
    /// A policy would select it, if every version that the policy names were served.
    pub is_selected: bool,
    pub is_namespace_ending: bool,
}

/// How much of [`Live`] is needed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Read {
    /// The template alone.
    Template,
    /// All of it, with the template in whichever version is served, and the namespace of this binding.
    ForBinding(usize),
}

#[derive(Debug)]
pub enum Teardown {
    /// Nothing is being torn down, so the pass goes on.
    None,
    /// The pass ends with these.
    Remove(Vec<Removal>),
    /// Ask again, with this.
    Read(Read),
    /// A Namespace that goes everywhere keeps its Works, so nothing can be decided until Namespaces have loaded.
    NotLoaded,
}

pub fn teardown(remains: &Remains, live: Option<&Live>) -> Teardown {
    let Remains { id, bindings, works, clusters, .. } = *remains;
    let (template, is_known) = (remains.found(), remains.template != Presence::Unknown);
    let deleted = bindings.iter().position(|binding| binding.metadata.is_terminating());
    let is_undecided = |work: &&Work| work.metadata.is_terminating() && Cause::on(work).is_none();
    let undecided = Vec::from_iter(works.iter().filter(is_undecided).filter(|work| !is_leaving(clusters, work)));
    if skip::is_namespace(id) && !is_known && (deleted.is_some() || !undecided.is_empty()) {
        return Teardown::NotLoaded;
    }
    if let Some(index) = deleted {
        return remains.finish(index, live);
    }

    if remains.held.is_some() && !skip::is_namespace(id) {
        return Teardown::None;
    }

    // Without an owner reference, as after `kubectl delete --cascade=orphan`, nothing is deleted.
    let is_stray = |meta: &ObjectMeta| has_lost_its_owner(meta, id, template);
    let stray_binding = bindings.iter().find(|binding| is_stray_binding(binding, id, template));
    let stray_works = Vec::from_iter(works.iter().filter(|work| is_stray(&work.metadata) && Cause::on(work).is_none()));
    if stray_binding.is_none() && stray_works.is_empty() {
        if template.is_some() {
            return Teardown::None;
        }
        // No pass will come to make these again.
        let lost = undecided.into_iter().filter(|_| is_known || bindings.is_empty());
        return Teardown::Remove(vec![Removal::Records(lost.cloned().collect())]);
    }
    let live = match live {
        _ if !is_known => return Teardown::Remove(Vec::new()),
        None => return Teardown::Read(Read::Template),
        Some(live) => live.template.as_ref(),
    };
    let is_gone = |meta: &ObjectMeta| has_lost_its_owner(meta, id, live);
    let binding =
        stray_binding.filter(|it| is_stray_binding(it, id, live)).map(|it| Removal::Binding(it.clone().into()));
    let gone = stray_works.into_iter().filter(|work| is_gone(&work.metadata));
    let copies = Removal::Copies(gone.map(|work| (work.clone(), Cause::of_deleted(live))).collect());
    Teardown::Remove(binding.into_iter().chain([copies]).collect())
}

impl Remains<'_> {
    fn found(&self) -> Option<&Value> {
        if let Presence::Found(template) = self.template { Some(template) } else { None }
    }

    /// Decides on a deleted binding's Works, and ends its deletion when they have gone or are in a template's way.
    fn finish(&self, index: usize, live: Option<&Live>) -> Teardown {
        let (binding, template) = (&self.bindings[index], self.found().filter(|it| !it.is_terminating()));
        let automatic = template.is_some_and(|template| self.skips.is_automatic(template));
        let own = Vec::from_iter(self.works.iter().filter(|work| !automatic && bind::has_made(binding, work)));
        let open = own.iter().copied().filter(|work| Cause::on(work).is_none() && !is_leaving(self.clusters, work));
        let (open, finalize) =
            (Vec::from_iter(open), |heir| Removal::Finalizer { deleted: binding.clone().into(), heir });
        if open.is_empty() {
            // A member that is away must not keep a template from the others.
            return Teardown::Remove(Vec::from_iter((own.is_empty() || template.is_some()).then(|| finalize(None))));
        }
        let is_ours = binding.metadata.has_finalizer(bind::finalizer(binding));
        let stored = template.filter(|_| self.held == Some(Life::Stored)).map(Value::uid);
        // The garbage collector has taken it for its template's sake, and the copies go when their clusters' turns come.
        if self.held.is_some() && !skip::is_namespace(self.id) && stored != Some(&binding.spec.resource.uid) {
            let mut heir = records::binding_heir(binding);
            records::disown(&mut heir, stored);
            return Teardown::Remove(Vec::from_iter(is_ours.then(|| finalize(Some(heir.into())))));
        }
        let Some(live) = live else { return Teardown::Read(Read::ForBinding(index)) };
        let template = live.template.as_ref();
        // When a version stops being served, its policy loses the template and the garbage collector may take the binding.
        let is_meant = live.is_selected && template.is_some_and(|it| it.uid() == binding.spec.resource.uid);
        let ending = records::ending(binding, template).filter(|cause| *cause != Cause::Unneeded || !is_meant);
        Teardown::Remove(Vec::from_iter(match ending {
            // A namespace deletes bindings, policies and templates in any order, and protection may stop it at the template.
            _ if !ending.is_some_and(Cause::is_request) && template.is_some() && live.is_namespace_ending => None,
            Some(cause) => Some(Removal::Copies(open.into_iter().map(|work| (work.clone(), cause)).collect())),
            // If the heir is lost, the next pass makes a binding from the policy and the Works.
            None => is_ours.then(|| {
                let mut heir = records::binding_heir(binding);
                template.inspect(|template| bind::follow_version(&mut heir, template));
                finalize(Some(heir.into()))
            }),
        }))
    }
}

fn is_stray_binding(binding: &Binding, id: &Identity, template: Option<&Value>) -> bool {
    let has_outlived = records::stands_in(binding) && template.map(Value::uid) != Some(&binding.spec.resource.uid);
    has_outlived || has_lost_its_owner(&binding.metadata, id, template)
}

/// A template that is deleted in the foreground is still there when the garbage collector deletes what it owns.
fn has_lost_its_owner(meta: &ObjectMeta, id: &Identity, template: Option<&Value>) -> bool {
    let template = template.filter(|template| !(template.is_terminating() && meta.is_terminating()));
    let mut owners = meta.owner_references.iter().filter(|owner| owner.kind == id.kind && owner.name == id.name);
    owners.next().is_some_and(|owner| Some(owner.uid.as_str()) != template.map(Value::uid))
}
