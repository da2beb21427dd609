//! Clearing etcd before a deleted cluster goes. Kubernetes collects its objects afterwards, and its volumes stay.

use serde_json::json;

use super::{Decider, Decision, Write, namespaces, reason};
use crate::call::Call;
use crate::names::{FINALIZER, listed};
use crate::resource::M3DB_CLUSTER;
use crate::roster::Roster;

impl Decider<'_> {
    pub(super) fn teardown(&self) -> Decision {
        if !self.cluster.metadata.has_finalizer(FINALIZER) {
            return Decision::wait(reason::DELETING, "the cluster is being deleted");
        } else if self.cluster.spec.keep_etcd_data_on_delete {
            return self.release("its data stays in etcd");
        } else if let Some(consult) = self.consult() {
            return consult;
        }
        let m3 = match &self.observed.m3 {
            Some(Ok(m3)) => m3,
            Some(Err(why)) if self.record.begun => {
                let message = format!(
                    "cannot clear etcd: {why}; set spec.keepEtcdDataOnDelete to true to delete the cluster without that"
                );
                return Decision::alarm(reason::UNREACHABLE, message);
            }
            _ => return self.release("nothing was written to etcd"),
        };
        let cleared = Roster { is_cleared: true, ..self.roster.clone() };
        let note = self.noting(&cleared).filter(|_| self.observed.roster.is_some()).map(Decision::optional);
        if let Some(note) = self.first_step(note.into_iter().collect()) {
            note
        } else if let Some(name) = m3.namespaces.keys().find(|name| self.record.namespaces.contains_key(*name)) {
            namespaces::delete(name)
        } else if m3.placement.is_some() {
            Decision::act(reason::DELETING, "deleting the placement", Call::DeletePlacement)
        } else if m3.namespaces.is_empty() {
            self.release("etcd is cleared")
        } else {
            self.release(&format!("etcd keeps {}, which the operator did not create", listed(m3.namespaces.keys())))
        }
    }

    fn release(&self, why: &str) -> Decision {
        let mut metadata = self.cluster.metadata.clone();
        metadata.remove_finalizer(FINALIZER);
        let changes = json!({"metadata": {"finalizers": metadata.finalizers}});
        let write = Write::patch(&M3DB_CLUSTER, &self.cluster.stub(), changes);
        Decision::act(reason::DELETING, format!("letting the cluster go: {why}"), write)
    }
}
