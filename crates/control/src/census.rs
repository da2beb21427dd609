//! Counts for the metrics what `flotilla status` lists.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use flotilla_api::{
    keys::label,
    names::{self, Identity},
};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    claim::{Claim, skip::Skips, wildcard},
    report::trouble::Trouble,
};
use flotilla_runtime::{Client, Selection, Store, Task};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{
    cache::{CachedBinding, CachedOverride, CachedPolicy, CachedWork, Templates, Twins},
    metrics::{
        Meters,
        census::{Count, Counts},
    },
    served::Served,
};

/// After each round it rests for this many times as long as the round took, so that a large fleet costs no more.
const REST: u32 = 300;
const LEAST_PAUSE: Duration = Duration::from_secs(2);
/// Between lists of the kinds that are not watched.
const LEAST_SEARCH_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_SEARCH_PAUSE: Duration = Duration::from_secs(600);

pub struct Context {
    pub client: Client,
    pub served: Arc<Served>,
    pub templates: Arc<Templates>,
    pub policies: Arc<Twins<CachedPolicy>>,
    pub overrides: Arc<Twins<CachedOverride>>,
    pub bindings: Arc<Twins<CachedBinding>>,
    pub works: Arc<Store<CachedWork>>,
    pub meters: Arc<Meters>,
    pub skips: Skips,
    pub changed: Arc<Notify>,
    /// By namespace, as last found.
    pub unselected: Mutex<BTreeMap<String, i64>>,
}

pub fn start(cx: Arc<Context>) -> [Task; 2] {
    let searcher = cx.clone();
    let counting = async move {
        loop {
            let began = Instant::now();
            cx.meters.census.show(count(&cx));
            sleep((began.elapsed() * REST).clamp(LEAST_PAUSE, LONGEST_PAUSE)).await;
            cx.changed.notified().await;
        }
    };
    let searching = async move {
        let mut took = Duration::ZERO;
        loop {
            sleep((took * REST).clamp(LEAST_SEARCH_PAUSE, LONGEST_SEARCH_PAUSE)).await;
            let began = Instant::now();
            let found = unselected(&searcher).await;
            *searcher.unselected.lock() = found;
            searcher.changed.notify_one();
            took = began.elapsed();
        }
    };
    [Task::spawn(counting), Task::spawn(searching)]
}

fn count(cx: &Context) -> Counts {
    let mut counts = Counts::new();
    let mut add = |count, first: &str, state, amount: i64| {
        if amount != 0 {
            let sum = counts.entry((count, first.into(), state)).or_default();
            *sum = sum.saturating_add(amount);
        }
    };
    for binding in cx.bindings.stores().flat_map(Store::all) {
        let namespace = &binding.template.namespace;
        add(Count::Objects, namespace, "", 1);
        add(Count::Replicas, namespace, "", binding.replicas[0]);
        add(Count::ReadyReplicas, namespace, "", binding.replicas[1]);
        add(Count::LeftBehind, namespace, "", binding.left_behind.into());
        binding.troubles.iter().for_each(|state| add(Count::Problems, namespace, state.name(), 1));
    }
    for policy in cx.policies.stores().flat_map(Store::all) {
        let (namespace, status) = (&policy.0.metadata.namespace, &policy.0.status);
        add(Count::IdlePolicies, namespace, "", (status.observed_generation > 0 && status.matched == 0).into());
        if status.ready < status.matched {
            let held = cx.templates.claimed_by(&Claim::of(&policy.0).id);
            let unbound = held.iter().filter(|template| cx.bindings.of(template).is_none());
            unbound.for_each(|template| add(Count::Problems, &template.namespace, Trouble::Unscheduled.name(), 1));
        }
    }
    for policy in cx.overrides.stores().flat_map(Store::all) {
        let (namespace, status) = (&policy.0.metadata.namespace, &policy.0.status);
        add(Count::IdlePolicies, namespace, "", (status.observed_generation > 0 && status.matched == 0).into());
    }
    for work in cx.works.all() {
        let cluster = names::cluster_of(&work.key.namespace).unwrap_or_default();
        add(Count::Copies, cluster, "", work.template.is_some().into());
        add(Count::HeldCopies, cluster, "", work.held.into());
    }
    cx.unselected.lock().iter().for_each(|(namespace, count)| add(Count::Unselected, namespace, "", *count));
    counts
}

/// Nothing watches a kind that no policy names, so each is listed. One that cannot be listed is left out.
async fn unselected(cx: &Context) -> BTreeMap<String, i64> {
    let discovery = cx.served.discovery.latest().unwrap_or_default();
    let kinds = discovery.stored().filter(|it| discovery.versions(&it.group, &it.kind).next() == Some(it));
    let kinds = Vec::from_iter(
        kinds.filter(|it| wildcard::may_take(&it.group, &it.kind) && !cx.skips.kind(&it.api_version(), &it.kind)),
    );
    let claims = [label::POLICY_ID, label::CLUSTER_POLICY_ID, label::MULTI_CLUSTER_SERVICE_ID];
    let unclaimed = Selection::labels(claims.map(|key| format!("!{key}")).join(",")).metadata_only();
    let mut counts = BTreeMap::new();
    for kind in kinds {
        let objects = cx.client.api(kind, "").list::<Value>(&unclaimed).await.unwrap_or_default();
        let is_alone =
            |it: &&Value| wildcard::awaits_policy(it, &cx.skips) && cx.bindings.of(&Identity::of(it)).is_none();
        objects.iter().filter(is_alone).for_each(|it| *counts.entry(it.namespace().to_owned()).or_default() += 1);
    }
    counts
}
