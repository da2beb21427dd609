//! Which agendas are right even though the bindings and Works of all other templates are unknown.
//!
//! A new leader carries those out while it still lists the rest. The others wait, so nothing is deleted, moved or
//! taken from a neighbour on a partial view.

use std::slice;

use flotilla_api::{binding::Binding, keys::label, names, work::Work};
use flotilla_object::ObjectExt;

use super::{Agenda, Edit, Life, Presence, Remains, Snapshot, Teardown, Write, teardown};
use crate::claim::{bind, dependencies::Need};

impl Snapshot<'_> {
    /// The snapshot has the template's own binding and Works. `has_priorities` says whether any policy gives one.
    pub fn suffices_for(&self, agenda: &Agenda, has_priorities: bool) -> bool {
        let is_sound = |write: &Write| match write {
            Write::EditTemplate(edit, _) => matches!(edit, Edit::Inert | Edit::Claim),
            Write::StoreBinding(binding) => is_independent(binding) && self.moves_nothing(binding, has_priorities),
            Write::StoreWorks(works) => works.iter().all(|work| self.may_store(work)),
            Write::Recall { .. } | Write::KeepEvictions(_) | Write::RequireCurrent | Write::Remove(_) => false,
        };
        let remains = Remains {
            id: self.id,
            template: Presence::Found(self.template),
            bindings: self.binding.map(slice::from_ref).unwrap_or_default(),
            works: self.works,
            clusters: self.clusters,
            skips: self.around.skips(),
            held: None,
        };
        self.life == Life::Stored
            && !self.template.is_terminating()
            && self.covers.is_empty()
            && self.needs.is_empty()
            && !self.depends_on_neighbours()
            && self.binding.is_none_or(is_independent)
            && self.works.iter().all(|work| !work.metadata.is_terminating())
            && matches!(teardown(&remains, None), Teardown::None)
            && agenda.writes.iter().all(is_sound)
    }

    /// Where there are priorities, an unknown binding may be waiting for any capacity that this one would take.
    fn moves_nothing(&self, binding: &Binding, has_priorities: bool) -> bool {
        match self.binding {
            Some(stored) if has_priorities => stored.spec.clusters == binding.spec.clusters,
            Some(stored) => bind::targets(stored) == bind::targets(binding),
            None => !has_priorities && self.works.is_empty(),
        }
    }

    fn may_store(&self, work: &Work) -> bool {
        let keeps_replicas =
            |work: &Work| work.spec.workload.manifests.iter().any(|it| it.label(label::RETAIN_REPLICAS).is_some());
        let is_expected = match names::cluster_of(&work.metadata.namespace).and_then(|cluster| self.work_in(cluster)) {
            // The Work of its autoscaler may be among the unknown.
            Some(stored) => keeps_replicas(work) || !keeps_replicas(stored),
            // A Work that has been reported on, and was not found, may have another name.
            None => self.binding.is_none_or(|binding| binding.status.aggregated_status.is_empty()),
        };
        // What it depends on would come only later.
        is_expected && Need::of(work).is_none()
    }
}

fn is_independent(binding: &Binding) -> bool {
    binding.spec.required_by.is_empty() && binding.spec.graceful_eviction_tasks.is_empty()
}
