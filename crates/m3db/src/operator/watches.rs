//! When to look at a cluster: as it or its objects change, and by the clock, since M3 cannot be watched.

use std::sync::Arc;

use anyhow::Result;
use flotilla_object::{ObjectExt, digest};
use flotilla_runtime::builtin::{CLAIM, POD, STATEFUL_SET};
use flotilla_runtime::{Client, Fence, Key, Priority, Queue, Recorder, Selection, Store, Stored, watch};
use serde_json::Value;

use super::Options;
use super::metrics::Meters;
use super::reconcile::Operator;
use crate::names::CLUSTER;
use crate::resource::M3DB_CLUSTER;
use crate::steps::State;

/// A reconcile may spend half a minute on a coordinator that does not answer.
const WORKERS: usize = 16;
/// How many poll intervals lie between two looks at a cluster that waits for nothing.
const SETTLED_INTERVALS: u32 = 5;

/// A digest of all of a cluster but its status, which is our own doing.
struct Intent(String);

impl Stored for Intent {
    type Index = ();

    fn decode(cluster: Value) -> Result<Self> {
        let fields = ["uid", "generation", "annotations", "finalizers", "deletionTimestamp"];
        Ok(Self(digest(&fields.map(|field| cluster.at(&["metadata", field])))))
    }
}

/// The cluster that an object is labelled with.
struct Parent(Key);

impl Stored for Parent {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(Key::new(object.namespace(), object.label(CLUSTER).unwrap_or_default())))
    }
}

/// Runs until the future is dropped.
pub(super) async fn reconcile(client: Client, fence: Option<Fence>, options: Options, meters: Arc<Meters>) {
    let client = fence.clone().map_or(client.clone(), |fence| client.fenced(fence));
    let queue = Queue::<Key>::new("m3dbclusters");
    let (asked, enqueued) = (queue.clone(), meters.enqueued.clone());
    let enqueue = move |key: &Key, replay| {
        enqueued.inc();
        asked.add(key.clone(), Priority::of_change(replay));
    };
    let api = |resource| client.api(resource, &options.watch_namespace);
    let _parts = [&STATEFUL_SET, &POD, &CLAIM].map(|resource| {
        let enqueue = enqueue.clone();
        let store = Store::<Parent>::new(move |change| {
            let parents = change.both().filter(|parent| !parent.0.name.is_empty());
            parents.for_each(|parent| enqueue(&parent.0, change.replay));
        });
        watch(api(resource), Selection::labels(CLUSTER).metadata_only(), store)
    });
    let clusters = Store::<Intent>::new(move |change| {
        if change.old.map(|old| &old.0) != change.new.map(|new| &new.0) {
            enqueue(change.key, change.replay);
        }
    });
    let _clusters = watch(api(&M3DB_CLUSTER), Selection::all().metadata_only(), clusters);

    let events = Recorder::start(client.clone()).speaking_as("m3db-controller");
    let operator = Arc::new(Operator { client, fence, proxy: options.proxy, meters, events });
    let (again, interval) = (queue.clone(), options.poll_interval);
    let _workers = queue.run(WORKERS, move |key, _| {
        let (operator, again) = (operator.clone(), again.clone());
        async move {
            operator.meters.dequeued.inc();
            let state = operator.reconcile(&key).await?;
            operator.meters.show(&key, state);
            if let Some(state) = state {
                let intervals = if state == State::Yellow { 1 } else { SETTLED_INTERVALS };
                again.add_after(key, Priority::Replay, interval * intervals);
            }
            Ok(())
        }
    });
    std::future::pending().await
}
