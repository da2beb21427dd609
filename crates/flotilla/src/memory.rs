//! The allocator, and returning to the system what a burst of work has left free.

use std::cell::Cell;
use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::time::timeout;

/// Passes build and drop many small JSON trees, which this allocator is made for.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Memory that is given back costs a page fault when it is needed again.
const PERIOD: Duration = Duration::from_secs(2);

/// For a thread that has nothing to do. Each has a heap of its own, which shrinks unasked only while it is in use.
pub fn give_back() {
    thread_local! {
        static LAST: Cell<Instant> = Cell::new(Instant::now());
    }
    if LAST.get().elapsed() >= PERIOD {
        mimalloc::collect(true);
        LAST.set(Instant::now());
    }
}

/// For the main thread, which runs no task but `work`. The runtime does not say when that one is idle.
pub async fn giving_back<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        match timeout(PERIOD, &mut work).await {
            Ok(result) => return result,
            Err(_) => give_back(),
        }
    }
}
