//! Plays a member: what it does with a Work that is stored or deleted.

use std::sync::Arc;

use flotilla_api::{
    binding::Health,
    cluster::{ApiEnablement, EnabledResource},
    keys::{annotation, condition, reason},
    names::{self, Identity},
    pause,
    work::{ManifestStatus, Work},
};
use flotilla_object::{Condition, Conditions, ObjectExt};
use flotilla_plan::{
    apply::{
        drift, ownership,
        removal::{self, Cause},
    },
    pause::withheld,
    render,
    report::verdict::{self, Delivery},
    scale::member_hpa,
};
use serde_json::Value;

use super::{compare::shown, trial::Trial};

/// What has become of the copy on one cluster.
#[derive(Default)]
pub struct Fate {
    /// `None` while it is as it was.
    pub now: Option<Held>,
    /// A manifest that it has not been given, and why not.
    pub withheld: Option<(Value, String)>,
}

pub enum Held {
    Copy(Value),
    Deleted,
    Orphaned,
    /// And why.
    Left(String),
}

/// Of every Work that a forecast makes. A pass takes one without any for not stored yet.
pub const UID: &str = "planned";

/// Whether the member has a copy of some version, or is about to.
pub fn has_copy(work: &Work) -> bool {
    let is_under_way =
        verdict::attempt(work).is_none() && work.spec.suspend_dispatching != Some(true) && withheld::of(work).is_none();
    !work.metadata.is_terminating() && (!work.status.manifest_statuses.is_empty() || is_under_way)
}

impl Trial<'_> {
    pub fn is_ready(&self, cluster: &str) -> bool {
        self.world.clusters.get(cluster).is_some_and(|it| it.status.conditions.is_true(condition::READY))
    }

    pub fn is_paused(&self, cluster: &str) -> bool {
        self.world.clusters.get(cluster).is_some_and(pause::is_paused)
    }

    /// The object of the manifest's name on a member before any change: `None` if it is not known whether there is one.
    pub fn look(&mut self, cluster: &str, manifest: &Value) -> Option<Option<Arc<Value>>> {
        let id = Identity::of(manifest);
        let seen = self.stored.members.get(cluster).and_then(|member| member.objects.get(&id)).cloned();
        self.consulted.objects.insert((cluster.into(), manifest.api_version().into(), id));
        seen
    }

    pub fn deliver(&mut self, id: &Identity, mut work: Work) {
        let cluster = names::cluster_of(&work.metadata.namespace).unwrap_or_default().to_owned();
        let manifest = render::stamped(&work).next().unwrap_or_default();
        let old = self.world.works(id).iter().find(|old| old.metadata.namespace == work.metadata.namespace).cloned();
        let gist = |it: &Value| (shown(it), it.annotation(annotation::CONFLICT_RESOLUTION).map(str::to_owned));
        let is_same =
            old.as_ref().and_then(|old| old.spec.workload.manifests.first()).map(gist) == Some(gist(&manifest));
        let last = old.as_ref().and_then(verdict::attempt).filter(|_| is_same);
        work.metadata.generation += 1;
        if work.metadata.uid.is_empty() {
            work.metadata.uid = UID.into();
        }
        work.metadata.creation_timestamp.get_or_insert(self.world.now);
        if removal::is_left_behind(&work) {
            let why = format!("it keeps its data; `{}` deletes it", removal::command(id, &cluster));
            self.fate(id, &cluster).now = Some(Held::Left(why));
        } else {
            self.fate(id, &cluster).now.take_if(|held| matches!(held, Held::Left(_)));
        }

        let paused = match work.spec.suspend_dispatching {
            _ if drift::is_observed(&work) => Some(Delivery::Observed.to_string()),
            _ if let Some(why) = drift::held(&work) => Some(Delivery::Held(why).to_string()),
            Some(true) => Some(Delivery::Suspended.to_string()),
            _ if self.is_paused(&cluster) => Some("the cluster is paused".into()),
            _ => (!self.is_ready(&cluster)).then(|| Delivery::NotReady.to_string()),
        };
        let answer = match (last, paused) {
            // What it has taken, or refused, it takes or refuses again.
            (Some((applied, message)), _) => Some((applied, message.to_owned())),
            (None, Some(why)) => {
                self.fate(id, &cluster).withheld = Some((manifest, why));
                None
            }
            (None, None) => Some(self.send(id, &cluster, manifest, &mut work)),
        };
        if let Some((applied, message)) = answer {
            let applied = Condition::new(condition::APPLIED, applied, reason::APPLIED_SUCCESSFUL, message);
            work.status.conditions.set(applied.at_generation(work.metadata.generation), self.world.now);
        }
        self.world.put_work(work);
    }

    pub fn withdraw(&mut self, id: &Identity, work: &Work, cause: Cause) {
        let cluster = names::cluster_of(&work.metadata.namespace).unwrap_or_default();
        let copy = work.spec.workload.manifests.first().map(Identity::of).unwrap_or_default();
        let held = match removal::fate(cause, work, &copy) {
            _ if drift::is_observed(work) => Held::Left(Delivery::Observed.to_string()),
            _ if let Some(why) = drift::held(work) => Held::Left(Delivery::Held(why).to_string()),
            removal::Fate::Orphan => Held::Orphaned,
            removal::Fate::Leave => Held::Left("it keeps its data".into()),
            _ => Held::Deleted,
        };
        let fate = self.fate(id, cluster);
        fate.withheld = None;
        fate.now = Some(held).filter(|_| has_copy(work));
        self.world.edit_works(id, |works| works.retain(|held| held.metadata.namespace != work.metadata.namespace));
    }

    /// Whether the member takes the manifest, and if not, why.
    fn send(&mut self, id: &Identity, cluster: &str, manifest: Value, work: &mut Work) -> (bool, String) {
        let in_the_way = match self.fate(id, cluster).now {
            Some(Held::Orphaned) => Some(Arc::new(shown(&manifest))),
            None if work.status.manifest_statuses.is_empty() => self.look(cluster, &manifest).flatten(),
            _ => None,
        };
        let mut marked = manifest.clone();
        if !self.world.plane.is_empty() {
            marked.set_annotation(annotation::PLANE, &self.world.plane);
        }
        if let Some(why) = in_the_way.and_then(|own| ownership::conflict(&marked, &own)) {
            self.fate(id, cluster).withheld = Some((manifest, why.clone()));
            return (false, why);
        }
        let status = work.status.manifest_statuses.pop().and_then(|report| report.status);
        work.status.manifest_statuses = vec![ManifestStatus { status, health: Health::Healthy, ..Default::default() }];
        work.status.conditions.unset(condition::HEALTHY);
        work.status.conditions.unset(condition::DRIFTED);
        if (manifest.group(), manifest.kind()) == ("apiextensions.k8s.io", "CustomResourceDefinition") {
            self.serve(cluster, &manifest);
        }
        member_hpa::target(&manifest).into_iter().for_each(|scaled| self.wake(scaled));
        *self.fate(id, cluster) = Fate { now: Some(Held::Copy(manifest)), withheld: None };
        (true, String::new())
    }

    fn serve(&mut self, cluster: &str, definition: &Value) {
        let (group, names) = (definition.str_at(&["spec", "group"]), &definition["spec"]["names"]);
        let kind = names.str_at(&["kind"]);
        let versions = definition.list_at(&["spec", "versions"]).iter().filter(|version| version["served"] == true);
        let apis = versions.map(|version| ApiEnablement {
            group_version: format!("{group}/{}", version.str_at(&["name"])),
            resources: vec![EnabledResource { name: names.str_at(&["plural"]).into(), kind: kind.into() }],
        });
        if let Some(cluster) = self.world.clusters.get_mut(cluster) {
            cluster.status.api_enablements.extend(apis);
        }
        self.wake_bound(|bound| bound.group == group && bound.kind == kind);
    }

    fn fate(&mut self, id: &Identity, cluster: &str) -> &mut Fate {
        self.traces.entry(id.clone()).or_default().fates.entry(cluster.into()).or_default()
    }
}
