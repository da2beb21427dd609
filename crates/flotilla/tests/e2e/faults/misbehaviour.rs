//! Servers that misbehave, and lose or disturb nothing by it.

mod costs;
mod loading;
mod members;
mod servers;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::harness::Rota;

static FLEET: Rota = Rota::new("--members 2 --bare-members");

/// Repeats `act` as fast as it goes while `meanwhile` runs.
fn during<T>(act: impl Fn(u32) + Sync, meanwhile: impl FnOnce() -> T) -> T {
    struct Ends<'a>(&'a AtomicBool);
    impl Drop for Ends<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| (0..20_000).take_while(|_| !over.load(Ordering::Relaxed)).for_each(&act));
        let _ends = Ends(&over);
        meanwhile()
    })
}
