//! What the tests are written with. Everything is synchronous, and panics with the cause when it fails.
//!
//! ```ignore
//! let fleet = Fleet::shared();           // a plane and three members; this test has its own namespace
//! fleet.plane.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {in: $NS}}");
//! fleet.member(1).expect("ConfigMap", "a", "{data: {in: $NS}}");
//! eventually("the event", || { ensure!(!fleet.plane.list("Event").is_empty()); Ok(()) });
//! ```
//!
//! A test that stops processes, or changes clusters or anything else that others rely on, takes a
//! [`Fleet::private`] instead, or its turn on a [`Rota`]. One that needs pods which really run takes a [`Host`].

pub mod at_rest;
pub mod chart;
mod cluster;
mod fleet;
mod host;
pub mod manifests;
mod node;
mod operator;
pub mod pattern;
mod rota;
mod sandbox;
mod standalone;

use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

pub use self::cluster::Cluster;
pub use self::fleet::Fleet;
pub use self::host::Host;
pub use self::operator::Operator;
pub use self::rota::Rota;
pub use self::sandbox::{Outcome, Run, Sandbox, servers};
pub use self::standalone::{Standalone, issue, tether};

/// Only a failing test waits this long, so it can allow for a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `check` until it succeeds, and returns its value.
#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> anyhow::Result<T>) -> T {
    within(PATIENCE, what, check)
}

/// As [`eventually`], for what is known to take another time.
#[track_caller]
pub fn within<T>(patience: Duration, what: &str, mut check: impl FnMut() -> anyhow::Result<T>) -> T {
    let began = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(error) if began.elapsed() > patience => panic!("waited {patience:?} for {what}: {error:#}"),
            Err(_) => sleep(Duration::from_millis(100)),
        }
    }
}

/// Requires `check` to succeed throughout `seconds`, to show that something does not happen.
#[track_caller]
pub fn consistently(what: &str, seconds: u64, mut check: impl FnMut() -> anyhow::Result<()>) {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(seconds) {
        if let Err(error) = check() {
            panic!("{what} held for only {:?}: {error:#}", began.elapsed());
        }
        sleep(Duration::from_millis(200));
    }
}

/// Runs a future of the runtime crate, such as a call on [`Cluster::client`].
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(work)
}
