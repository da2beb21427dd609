//! Bounds the passes that a script or a webhook can hold up, so that other kinds always find a worker.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use flotilla_api::names::Identity;
use flotilla_runtime::Priority;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::template_queue;

const FOR_ONE_KIND: usize = template_queue::WORKERS / 4;
const FOR_ALL_KINDS: usize = template_queue::WORKERS - FOR_ONE_KIND;

/// A group and a kind.
type Named = (String, String);

pub struct Permits {
    /// In the order in which they are next served.
    lines: Mutex<Vec<Line>>,
    copies: Mutex<HashMap<Named, Arc<Semaphore>>>,
    wake: Box<dyn Fn(Identity, Priority) + Send + Sync>,
}

/// One kind's passes. Those that wait hold no worker.
#[derive(Default)]
struct Line {
    named: Named,
    running: usize,
    waiting: BTreeMap<(Priority, u64), Identity>,
    places: HashMap<Identity, (Priority, u64)>,
    arrivals: u64,
}

/// Ends when it is dropped.
pub struct Permit(Option<(Arc<Permits>, Named)>);

impl Permits {
    /// `wake` is told of a template that has waited, when there is room for it.
    pub fn new(wake: impl Fn(Identity, Priority) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { lines: Mutex::default(), copies: Mutex::default(), wake: Box::new(wake) })
    }

    pub fn take(self: &Arc<Self>, template: &Identity, priority: Priority, may_block: bool) -> Option<Permit> {
        let mut lines = self.lines.lock();
        let running: usize = lines.iter().map(|line| line.running).sum();
        let known = lines.iter().position(|line| line.named.0 == template.group && line.named.1 == template.kind);
        // A kind that has lost its script keeps its line until that is empty, so that none is left waiting in it.
        if known.is_none() && !may_block {
            return Some(Permit(None));
        }
        let index = known.unwrap_or_else(|| {
            lines.push(Line { named: (template.group.clone(), template.kind.clone()), ..Line::default() });
            lines.len() - 1
        });
        let line = &mut lines[index];
        let earlier = line.places.remove(template).inspect(|place| drop(line.waiting.remove(place)));
        if !may_block || (line.running < FOR_ONE_KIND && running < FOR_ALL_KINDS) {
            line.running += 1;
            return Some(Permit(Some((self.clone(), line.named.clone()))));
        }
        line.arrivals += 1;
        let place = earlier.map_or((priority, line.arrivals), |(held, arrival)| (held.min(priority), arrival));
        line.waiting.insert(place, template.clone());
        line.places.insert(template.clone(), place);
        None
    }

    /// Shared by all members, since each call that waits takes a thread.
    pub fn for_copies(&self, group: &str, kind: &str) -> Arc<Semaphore> {
        let mut copies = self.copies.lock();
        copies.entry((group.into(), kind.into())).or_insert_with(|| Arc::new(Semaphore::new(FOR_ONE_KIND))).clone()
    }

    fn end(&self, named: &Named) {
        let mut lines = self.lines.lock();
        // The kind that has just had a permit goes last.
        if let Some(index) = lines.iter().position(|line| line.named == *named) {
            lines[index].running -= 1;
            lines[index..].rotate_left(1);
        }
        let mut room = FOR_ALL_KINDS.saturating_sub(lines.iter().map(|line| line.running).sum());
        for line in lines.iter_mut() {
            for _ in 0..room.min(FOR_ONE_KIND.saturating_sub(line.running)) {
                let Some(((priority, _), template)) = line.waiting.pop_first() else { break };
                line.places.remove(&template);
                (self.wake)(template, priority);
                room -= 1;
            }
        }
        lines.retain(|line| line.running > 0 || !line.waiting.is_empty());
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.iter().for_each(|(permits, named)| permits.end(named));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_kinds_leave_workers_for_the_rest_and_whoever_waits_is_woken() {
        let woken = Arc::new(Mutex::new(Vec::new()));
        let log = woken.clone();
        let permits = Permits::new(move |template, _| log.lock().push(format!("{}{}", template.kind, template.name)));
        let take = |kind: &str, number: usize, may_block| {
            permits.take(&Identity::new("a/v1", kind, "", &number.to_string()), Priority::Fresh, may_block)
        };
        let mut held: Vec<Vec<Permit>> =
            ["A", "B", "C", "D"].map(|kind| (0..5).filter_map(|number| take(kind, number, true)).collect()).into();
        assert_eq!(Vec::from_iter(held.iter().map(Vec::len)), [4, 4, 4, 0]);
        assert!(take("E", 0, false).is_some() && take("A", 4, true).is_none());
        held[0].pop();
        assert_eq!(*woken.lock(), ["D0"]);
        drop(held);
        assert!(["A4", "B4", "C4", "D4"].iter().all(|name| woken.lock().contains(&name.to_string())));
    }
}
