//! A fleet that several tests have to themselves, one after another, since it takes long to start.

use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use super::Fleet;

/// Even an idle fleet takes processor time, so it is stopped when no test has come for this long. Tests start in the
/// order of their names, so those of one module follow each other at once.
const LINGER: Duration = Duration::from_secs(3);

/// Its tests may come in any order. So each works in a namespace of its own, and mends what it has broken.
pub struct Rota {
    flags: &'static str,
    state: Mutex<State>,
}

struct State {
    fleet: Option<Fleet>,
    turns: usize,
}

/// It derefs to the fleet.
pub struct Turn {
    rota: &'static Rota,
    state: MutexGuard<'static, State>,
}

impl Rota {
    /// `flags` are those of `up`.
    pub const fn new(flags: &'static str) -> Self {
        Self { flags, state: Mutex::new(State { fleet: None, turns: 0 }) }
    }

    /// Waits until no other test has the fleet, and starts it if it is not running.
    pub fn turn(&'static self) -> Turn {
        let mut state = self.lock();
        state.turns += 1;
        state.fleet.get_or_insert_with(|| Fleet::private(self.flags));
        Turn { rota: self, state }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Deref for Turn {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        self.state.fleet.as_ref().unwrap()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // A test that fails has mended nothing, so the next one gets a new fleet.
        if thread::panicking() {
            self.state.fleet = None;
        }
        let (rota, turns) = (self.rota, self.state.turns);
        thread::spawn(move || {
            thread::sleep(LINGER);
            let mut state = rota.lock();
            if state.turns == turns {
                state.fleet = None;
            }
        });
    }
}
