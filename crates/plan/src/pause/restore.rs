//! Whether a member holds something newer than the control plane knows, which only a restore brings about.
//!
//! There are two witnesses. Neither looks at a resourceVersion or compares clocks, and each is written to the member
//! only after the control plane has stored it, so no crash can leave the member ahead.
//!
//! | witness | tells of | costs |
//! | --- | --- | --- |
//! | the stamp on a copy, which names its Work's generation | an update | nothing: it is part of the write |
//! | the tally, on the Cluster and in a ConfigMap on the member | a creation or a deletion | two writes for a batch |

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    cluster::{Cluster, DeliveryRecord, Stray},
    keys::{annotation, condition, label},
    names::{self, Identity},
    pause::tally_name,
    work::Work,
};
use flotilla_object::{Condition, Conditions, ObjectExt, Time};
use serde_json::{Value, json};

use crate::apply::removal::records;

/// How many strays a Cluster's status lists. More follow as these go.
pub const MOST_STRAYS: usize = 100;

pub fn tally_map(plane: &str, cluster: &str, tally: i64) -> Value {
    json!({"metadata": {"name": tally_name(plane), "labels": {label::TALLY: cluster}}, "data": {"tally": tally.to_string()}})
}

pub fn tally_in(config_map: Option<&Value>) -> i64 {
    config_map.and_then(|it| it.str_at(&["data", "tally"]).parse().ok()).unwrap_or(0)
}

/// The Work's UID and generation, and the epoch, that a copy was last written from.
fn written_from(copy: &Value) -> Option<(&str, i64, i64)> {
    let mut parts = copy.annotation(annotation::WRITTEN_FROM)?.split('/');
    Some((parts.next()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

/// For an object that is about to be written anyway. The stamp is in no digest, so it never causes a write.
pub fn stamp(object: &mut Value, work: &Work, epoch: i64) {
    object.set_annotation(
        annotation::WRITTEN_FROM,
        &format!("{}/{}/{epoch}", work.metadata.uid, work.metadata.generation),
    );
}

/// Whether the copy was written, in this epoch or later, from a generation that the Work has not reached.
pub fn is_newer(copy: &Value, work: &Work, epoch: i64) -> bool {
    written_from(copy).is_some_and(|(uid, generation, then)| {
        uid == work.metadata.uid && generation > work.metadata.generation && then >= epoch
    })
}

/// Whether another Work wrote the copy last. A stamp cannot tell which of the two is the later, so the tally must.
pub fn is_anothers(copy: &Value, work: &Work) -> bool {
    written_from(copy).is_some_and(|(uid, ..)| uid != work.metadata.uid)
}

/// How a member differs from its Works.
#[derive(Debug, Default, PartialEq)]
pub struct Differences {
    pub changed: usize,
    pub deleted: usize,
    pub strays: Vec<Stray>,
}

impl Differences {
    /// `copies` is the metadata of all on the member that is labelled as managed, and was read before `works`.
    pub fn of(plane: &str, cluster: &str, works: &[Work], copies: &[Value]) -> Self {
        let held = BTreeMap::from_iter(copies.iter().map(|copy| (Identity::of(copy), copy)));
        let (mut found, mut known) = (Self::default(), BTreeSet::new());
        for (work, manifest) in works.iter().flat_map(|it| it.spec.workload.manifests.iter().map(move |one| (it, one)))
        {
            let id = Identity::of(manifest);
            let wide = Identity { namespace: String::new(), ..id.clone() };
            match held.get_key_value(&id).or(held.get_key_value(&wide)) {
                Some((id, copy)) => {
                    found.changed += usize::from(is_newer(copy, work, 0) || is_anothers(copy, work));
                    known.insert(id);
                }
                None => found.deleted += usize::from(would_return(work, &id)),
            }
        }
        let strays = held.iter().filter(|(id, copy)| !known.contains(id) && is_copy(plane, cluster, copy));
        found.strays.extend(strays.map(|(_, copy)| Stray {
            api_version: copy.api_version().into(),
            kind: copy.kind().into(),
            namespace: copy.namespace().into(),
            name: copy.name().into(),
        }));
        found
    }

    fn describe(&self) -> String {
        let counts = [(self.changed, "changed"), (self.deleted, "deleted"), (self.strays.len(), "created")];
        let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        let counts = counts.reduce(|all, next| format!("{all}, {next}")).map(|all| format!(" ({all} since)"));
        format!("the control plane was restored, and the member is newer than the backup{}", counts.unwrap_or_default())
    }
}

/// Whether this control plane put the object there. What a copy's controller makes may have inherited its marks.
pub fn is_copy(plane: &str, cluster: &str, object: &Value) -> bool {
    object.annotation(annotation::PLANE) == Some(plane)
        && object.annotation(annotation::WORK_NAMESPACE).and_then(names::cluster_of) == Some(cluster)
        && object.list_at(&["metadata", "ownerReferences"]).iter().all(|owner| owner["controller"] != true)
        && !object.is_terminating()
}

/// Whether the Work has seen its copy, and would make it again.
fn would_return(work: &Work, id: &Identity) -> bool {
    let mut reports = work.status.manifest_statuses.iter();
    let report = reports.find(|it| (&it.identifier.kind, &it.identifier.name) == (&id.kind, &id.name));
    let is_sent = !work.metadata.is_terminating() && work.spec.suspend_dispatching != Some(true);
    is_sent && report.is_some_and(|report| !records::has_ended(report))
}

/// What is known apart from the Cluster as it is stored.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// The highest that the member, or this process, has been told.
    pub tally: i64,
    pub epoch: i64,
    /// A restore is beyond doubt, and must not be passed over even if no difference can be found.
    pub is_proven: bool,
}

impl Evidence {
    /// Whether the member must be compared with its Works. A Cluster without a record is new, or is from before there
    /// were any, or was written by a client that does not know the field.
    pub fn tells_of_restore(&self, cluster: &Cluster) -> bool {
        self.is_proven || cluster.status.delivery.as_ref().is_some_and(|stored| stored.tally < self.tally)
    }

    /// Brings the Cluster's record up to the evidence, and pauses it if there are differences.
    pub fn record(&self, cluster: &mut Cluster, found: Option<&Differences>, now: Time) {
        let record = cluster.status.delivery.get_or_insert(DeliveryRecord { epoch: self.epoch, ..Default::default() });
        record.tally = record.tally.max(self.tally);
        if let Some(found) = found.filter(|found| self.is_proven || **found != Differences::default()) {
            // By the clock, so that a second restore of one backup does not begin the same epoch again.
            record.epoch = now.unix().max(record.epoch.max(self.epoch).saturating_add(1));
            record.strays = found.strays.iter().take(MOST_STRAYS).cloned().collect();
            let restored = Condition::new(condition::RESTORED, true, "MemberIsNewer", found.describe());
            cluster.status.conditions.set(restored, now);
        }
    }
}
