//! Keeps a watch on each kind that a policy, a binding, a dependency or a release names, from the moment that it is served, and
//! says which of its objects matter.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use flotilla_api::{keys::label, names::Identity};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::claim::{Claim, selector, skip::Skips, wildcard};
use flotilla_runtime::{Store, Task};
use serde_json::Value;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{
    cache::{
        BindingIndex, CachedBinding, CachedPolicy, CachedWork, Kind, Matters, PolicyIndex, Templates, Twins, WorkIndex,
        needing,
    },
    rollouts::Rollouts,
    served::Served,
    services::Services,
    template_queue::{self, TemplateQueue},
};

/// A kind that is no longer named keeps its watch until its last claim is dropped, which nothing announces.
const PERIOD: Duration = Duration::from_secs(60);
/// These bound the cost of this loop during a burst of new bindings. A round takes longer the more there are.
const PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Context {
    pub skips: Skips,
    pub served: Arc<Served>,
    pub templates: Arc<Templates>,
    pub policies: Arc<Twins<CachedPolicy>>,
    pub bindings: Arc<Twins<CachedBinding>>,
    pub works: Arc<Store<CachedWork>>,
    pub rollouts: Arc<Rollouts>,
    pub services: Arc<Services>,
    pub template_queue: Arc<TemplateQueue>,
    pub changed: Arc<Notify>,
}

/// The first watches have started when this returns.
pub fn start(cx: Arc<Context>) -> Task {
    let (mut discovery, mut loading) = (cx.served.discovery.subscribe(), JoinSet::new());
    follow(&cx, &mut loading);
    Task::spawn(async move {
        loop {
            tokio::select! {
                () = cx.changed.notified() => {}
                // An upgrade of the API server changes what it serves.
                Ok(()) = discovery.changed() => drop(cx.served.read_version().await),
                () = sleep(PERIOD) => {}
                // A binding whose template went before its kind was watched hears of that in no other way.
                Some(_) = loading.join_next() => {
                    let bound = cx.bindings.stores().flat_map(|store| store.all());
                    let lost = bound.filter(|binding| !cx.templates.holds(&binding.template));
                    template_queue::add_all(&cx.template_queue, lost.map(|binding| binding.template.clone()));
                }
            }
            let began = Instant::now();
            follow(&cx, &mut loading);
            sleep((began.elapsed() * 200).clamp(PAUSE, LONGEST_PAUSE)).await;
        }
    })
}

fn follow(cx: &Arc<Context>, loading: &mut JoinSet<()>) {
    let discovery = cx.served.discovery.latest().unwrap_or_default();
    let is_served = |resource: &ApiResource| discovery.stored().any(|served| served == resource);
    // The context holds the watches, which hold this.
    let weak = Arc::downgrade(cx);
    let test: Matters = Arc::new(move |outline| weak.upgrade().is_some_and(|cx| matters(&cx, outline)));
    for started in cx.templates.follow(&wanted(cx), is_served, &test) {
        let store = started.store.clone();
        loading.spawn(async move { store.synced().await });
    }
}

/// Whether a pass could have anything to do for an object. Each trigger that can change the answer recalls its scope.
pub fn matters(cx: &Context, outline: &Value) -> bool {
    let id = Identity::of(outline);
    let is_selected = || {
        cx.policies.candidates(outline).iter().any(|policy| {
            let selectors = &policy.0.spec.resource_selectors;
            let versions: Vec<&str> = selectors.iter().map(|selector| &*selector.api_version).collect();
            selector::best(selectors, outline, &versions).is_some()
        })
    };
    // Other passes than their own read these two kinds.
    (id.group.is_empty() && matches!(&*id.kind, "Namespace" | "Service"))
        || Claim::id_in(|key| outline.label(key)).or(outline.label(label::RETAIN_REPLICAS)).is_some()
        || is_selected()
        || cx.bindings.stores().any(|store| store.has(&BindingIndex::Template(id.clone())))
        || cx.rollouts.wants(&id, outline)
        || cx.works.has(&WorkIndex::Scales(id.clone()))
        || needing(&cx.works, &id).iter().filter_map(|work| work.need.as_deref()).any(|need| need.includes(outline))
}

pub fn wanted(cx: &Context) -> BTreeSet<ApiResource> {
    let discovery = cx.served.discovery.latest().unwrap_or_default();
    let resolve = |api_version: &str, kind: &str| {
        let served = discovery.resolve(api_version, kind)?;
        (served.stored && !cx.skips.kind(api_version, kind)).then(|| served.resource.clone())
    };
    // A binding outlives the version that it was made for.
    let resolve_any = |kind: &Kind| {
        let other = || resolve(&discovery.versions(kind.group(), &kind.kind).next()?.api_version(), &kind.kind);
        resolve(&kind.api_version, &kind.kind).or_else(other)
    };
    let mut wanted: BTreeSet<_> = resolve("v1", "Namespace").into_iter().collect();
    wanted.extend(resolve("v1", "Service").filter(|_| cx.services.places_services()));
    for store in cx.policies.stores() {
        wanted.extend(store.indexed(|index| match index {
            PolicyIndex::Kind(kind) => resolve(&kind.api_version, &kind.kind),
            _ => None,
        }));
    }
    let has_wildcard = |is_wide| cx.policies.stores().any(|store| store.has(&PolicyIndex::Wildcard(is_wide)));
    let (is_wide, is_narrow) = (has_wildcard(true), has_wildcard(false));
    let kinds = discovery
        .stored()
        .filter(|it| (is_wide || is_narrow && it.namespaced) && wildcard::may_take(&it.group, &it.kind));
    wanted.extend(kinds.filter_map(|kind| {
        discovery.versions(&kind.group, &kind.kind).find_map(|it| resolve(&it.api_version(), &it.kind))
    }));
    for store in cx.bindings.stores() {
        wanted.extend(store.indexed(|index| match index {
            BindingIndex::Kind(kind) => resolve_any(kind),
            _ => None,
        }));
    }
    wanted.extend(cx.works.indexed(|index| match index {
        WorkIndex::NeedsKind(kind) => resolve_any(kind),
        _ => None,
    }));
    wanted.extend(cx.rollouts.kinds().iter().filter_map(resolve_any));
    wanted
}
