//! Keeps a watch on each kind that a policy, a binding or a dependency names, from the moment that it is served, and
//! says which of its objects matter.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use flotilla_api::{keys::label, names::Identity};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::claim::{Claim, selector};
use flotilla_runtime::{Task, discovery::Discovery};
use serde_json::Value;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{
    cache::{BindingIndex, Kind, Matters, PolicyIndex, WorkIndex},
    plane::Plane,
};

/// A kind that is no longer named keeps its watch until its last claim is released, which nothing announces.
const PERIOD: Duration = Duration::from_secs(60);
/// These bound the cost of this loop during a burst of new bindings. A round takes longer the more there are.
const PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The first watches have started when this returns.
pub fn start(plane: Arc<Plane>) -> Task {
    let (mut discovery, mut loading) = (plane.discovery.subscribe(), JoinSet::new());
    follow(&plane, &mut loading);
    Task::spawn(async move {
        loop {
            tokio::select! {
                () = plane.queues.kinds.notified() => {}
                // An upgrade of the API server changes what it serves.
                Ok(()) = discovery.changed() => drop(plane.read_version().await),
                () = sleep(PERIOD) => {}
                // A binding whose template went before its kind was watched hears of that in no other way.
                Some(_) = loading.join_next() => {
                    let bound = plane.bindings.stores().flat_map(|store| store.all());
                    let lost = bound.filter(|binding| !plane.templates.holds(&binding.template));
                    plane.queues.add_templates(lost.map(|binding| binding.template.clone()));
                }
            }
            let began = Instant::now();
            follow(&plane, &mut loading);
            sleep((began.elapsed() * 200).clamp(PAUSE, LONGEST_PAUSE)).await;
        }
    })
}

fn follow(plane: &Arc<Plane>, loading: &mut JoinSet<()>) {
    let discovery = plane.discovery.latest().unwrap_or_default();
    let is_served = |resource: &ApiResource| discovery.stored().any(|served| served == resource);
    // The watches belong to the plane.
    let weak = Arc::downgrade(plane);
    let test: Matters = Arc::new(move |outline| weak.upgrade().is_some_and(|plane| matters(&plane, outline)));
    for started in plane.templates.follow(&wanted(plane, &discovery), is_served, &test) {
        let store = started.store.clone();
        loading.spawn(async move { store.synced().await });
    }
}

/// Whether a pass could have anything to do for an object. Each trigger that can change the answer recalls its scope.
fn matters(plane: &Plane, outline: &Value) -> bool {
    let id = Identity::of(outline);
    let is_selected = || {
        plane.policies.candidates(outline).iter().any(|policy| {
            let selectors = &policy.0.spec.resource_selectors;
            let versions: Vec<&str> = selectors.iter().map(|selector| &*selector.api_version).collect();
            selector::best(selectors, outline, &versions).is_some()
        })
    };
    // Other passes than their own read these two kinds.
    (id.group.is_empty() && matches!(&*id.kind, "Namespace" | "Service"))
        || Claim::id_in(|key| outline.label(key)).or(outline.label(label::RETAIN_REPLICAS)).is_some()
        || is_selected()
        || plane.bindings.stores().any(|store| store.has(&BindingIndex::Template(id.clone())))
        || plane.works.has(&WorkIndex::Scales(id.clone()))
        || plane.needing(&id).iter().filter_map(|work| work.need.as_deref()).any(|need| need.includes(outline))
}

fn wanted(plane: &Plane, discovery: &Discovery) -> BTreeSet<ApiResource> {
    let resolve = |api_version: &str, kind: &str| {
        let served = discovery.resolve(api_version, kind)?;
        (served.stored && !plane.skips.kind(api_version, kind)).then(|| served.resource.clone())
    };
    // A binding outlives the version that it was made for.
    let resolve_any = |kind: &Kind| {
        let other = || resolve(&discovery.versions(kind.group(), &kind.kind).next()?.api_version(), &kind.kind);
        resolve(&kind.api_version, &kind.kind).or_else(other)
    };
    let mut wanted: BTreeSet<_> = resolve("v1", "Namespace").into_iter().collect();
    wanted.extend(resolve("v1", "Service").filter(|_| plane.services.places_services()));
    for store in plane.policies.stores() {
        wanted.extend(store.indexed(|index| match index {
            PolicyIndex::Kind(kind) => resolve(&kind.api_version, &kind.kind),
            _ => None,
        }));
    }
    for store in plane.bindings.stores() {
        wanted.extend(store.indexed(|index| match index {
            BindingIndex::Kind(kind) => resolve_any(kind),
            _ => None,
        }));
    }
    wanted.extend(plane.works.indexed(|index| match index {
        WorkIndex::NeedsKind(kind) => resolve_any(kind),
        _ => None,
    }));
    wanted
}
