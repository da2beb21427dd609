//! Which key goes next: the queue's state, with the time as an argument.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    time::Duration,
};

use tokio::time::Instant;

use crate::Backoff;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(30));
/// After this many failures in a row a key no longer goes ahead of the rest.
const URGENT_TRIES: u32 = 4;

/// In order of urgency. While a more urgent key waits, each lower priority still gets one worker; and a quarter of the
/// workers are kept for fresh keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Somebody changed something and is waiting.
    Fresh,
    /// A check of what is probably settled.
    Replay,
    /// Reporting, which can wait for delivery.
    Idle,
}

impl Priority {
    const ALL: [Self; 3] = [Self::Fresh, Self::Replay, Self::Idle];

    pub fn of_change(replay: bool) -> Self {
        if replay { Self::Replay } else { Self::Fresh }
    }
}

/// Why a key is reconciled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Change,
    Replay,
    Report,
    Retry,
    Timer,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Change => "change",
            Self::Replay => "replay",
            Self::Report => "report",
            Self::Retry => "retry",
            Self::Timer => "timer",
        }
    }
}

/// How a key came to be queued.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin {
    pub cause: Cause,
    pub since: Instant,
}

pub(super) struct Schedule<K> {
    /// Waiting keys by priority, in order of arrival.
    lanes: [BTreeMap<u64, K>; 3],
    /// This and `delayed` are trees, which unlike hash tables shrink again after a burst.
    waiting: BTreeMap<K, (Priority, u64, Origin)>,
    arrivals: u64,
    /// The time at which keys are being added.
    pub now: Instant,
    /// How many keys have joined the waiting ones.
    pub added: u64,
    running: HashMap<K, Running>,
    timers: BTreeSet<(Instant, K)>,
    delayed: BTreeMap<K, (Instant, Priority)>,
    failures: HashMap<K, u32>,
}

struct Running {
    priority: Priority,
    origin: Origin,
    /// For what revisions it has been added again meanwhile, with 0 for any other cause.
    causes: BTreeMap<u64, Priority>,
    written: Vec<u64>,
}

impl<K> Default for Schedule<K> {
    fn default() -> Self {
        Self {
            lanes: Default::default(),
            waiting: BTreeMap::new(),
            arrivals: 0,
            now: Instant::now(),
            added: 0,
            running: HashMap::new(),
            timers: BTreeSet::new(),
            delayed: BTreeMap::new(),
            failures: HashMap::new(),
        }
    }
}

impl<K> Schedule<K> {
    pub fn depth(&self) -> usize {
        self.waiting.len()
    }
}

impl<K: Clone + Ord + Hash> Schedule<K> {
    pub fn add(&mut self, key: K, priority: Priority) {
        self.add_for(key, priority, 0);
    }

    /// Whether there is news for the workers.
    pub fn add_for(&mut self, key: K, priority: Priority, revision: u64) -> bool {
        let cause = match priority {
            Priority::Fresh => Cause::Change,
            Priority::Replay => Cause::Replay,
            Priority::Idle => Cause::Report,
        };
        self.enqueue(key, priority, revision, Origin { cause, since: self.now })
    }

    fn enqueue(&mut self, key: K, priority: Priority, revision: u64, origin: Origin) -> bool {
        if let Some(running) = self.running.get_mut(&key) {
            running.causes.entry(revision).and_modify(|held| *held = priority.min(*held)).or_insert(priority);
            return false;
        }
        match self.waiting.get(&key) {
            Some((held, ..)) if *held <= priority => return false,
            Some((held, arrival, _)) => drop(self.lanes[*held as usize].remove(arrival)),
            None => self.added += 1,
        }
        self.arrivals += 1;
        self.lanes[priority as usize].insert(self.arrivals, key.clone());
        self.waiting.insert(key, (priority, self.arrivals, origin));
        true
    }

    pub fn wrote(&mut self, key: &K, revision: u64) {
        if let Some(running) = self.running.get_mut(key).filter(|_| revision != 0) {
            running.written.push(revision);
        }
    }

    pub fn add_at(&mut self, key: K, mut priority: Priority, mut due: Instant) {
        if let Some((held_due, held_priority)) = self.delayed.remove(&key) {
            self.timers.remove(&(held_due, key.clone()));
            (due, priority) = (due, priority).min((held_due, held_priority));
        }
        self.timers.insert((due, key.clone()));
        self.delayed.insert(key, (due, priority));
    }

    pub fn retry_now(&mut self) {
        for key in std::mem::take(&mut self.failures).into_keys() {
            self.enqueue(key, Priority::Fresh, 0, Origin { cause: Cause::Retry, since: self.now });
        }
    }

    pub fn is_failing(&self, key: &K) -> bool {
        self.failures.contains_key(key)
    }

    pub fn is_stuck(&self, key: &K) -> bool {
        self.failures.get(key).is_some_and(|failures| *failures > URGENT_TRIES)
    }

    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty() || !self.running.is_empty() || self.failures.keys().any(|key| !self.is_stuck(key))
    }

    /// `None` unless the key is running.
    pub fn origin(&self, key: &K) -> Option<Origin> {
        self.running.get(key).map(|running| running.origin)
    }

    pub fn backlog(&self) -> usize {
        self.depth() - self.lanes[Priority::Idle as usize].len()
    }

    pub fn fresh(&self) -> usize {
        let running = self.running.values().filter(|running| running.priority == Priority::Fresh);
        running.count() + self.lanes[Priority::Fresh as usize].len()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// The key to start now, if there is one and a worker for it.
    pub fn next(&mut self, workers: usize, now: Instant) -> Option<(K, Priority)> {
        while self.next_timer().is_some_and(|due| due <= now) {
            let (since, key) = self.timers.pop_first()?;
            let (_, priority) = self.delayed.remove(&key)?;
            let cause = match priority {
                _ if self.is_failing(&key) => Cause::Retry,
                Priority::Idle => Cause::Report,
                _ => Cause::Timer,
            };
            self.enqueue(key, priority, 0, Origin { cause, since });
        }
        if self.running.len() >= workers {
            return None;
        }
        let others = self.running.values().filter(|running| running.priority != Priority::Fresh).count();
        let allowed = if others < workers - workers / 4 { &Priority::ALL[..] } else { &[Priority::Fresh] };
        let mut wanted = allowed.iter().copied().filter(|priority| !self.lanes[*priority as usize].is_empty());
        let unserved = |priority: &Priority| self.running.values().all(|running| running.priority != *priority);
        let priority = wanted.clone().find(unserved).or_else(|| wanted.next())?;
        let (_, key) = self.lanes[priority as usize].pop_first()?;
        let (.., origin) = self.waiting.remove(&key)?;
        self.running.insert(key.clone(), Running { priority, origin, causes: BTreeMap::new(), written: Vec::new() });
        Some((key, priority))
    }

    /// Gives the number of failures in a row.
    pub fn finish(&mut self, key: &K, succeeded: bool, now: Instant) -> u32 {
        let Some(Running { priority, mut causes, written, .. }) = self.running.remove(key) else { return 0 };
        causes.retain(|revision, _| !written.contains(revision));
        if let Some(again) = causes.into_values().min() {
            self.add(key.clone(), again);
        }
        if succeeded {
            self.failures.remove(key);
            return 0;
        }
        let failures = self.failures.entry(key.clone()).or_default();
        let backoff = BACKOFF.pause(*failures);
        *failures = failures.saturating_add(1);
        let failures = *failures;
        let priority = if self.is_stuck(key) { priority.max(Priority::Replay) } else { priority };
        self.add_at(key.clone(), priority, now + backoff);
        failures
    }
}
