//! Loopback ports that are free now, and likely to be free after a restart.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the ports that systems lend to outgoing connections, and below Kubernetes's node ports.
const RANGE: Range<u16> = 20_000..30_000;

pub fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}

/// The port called `name`, which is chosen and added to `assigned` if it is not there yet.
pub fn assign(assigned: &mut BTreeMap<String, u16>, name: &str) -> Result<u16> {
    if let Some(port) = assigned.get(name) {
        return Ok(*port);
    }
    // A random start keeps installations apart even while one of them is stopped.
    let start = RandomState::new().hash_one(name) as usize % RANGE.len();
    let port = (RANGE.cycle().skip(start).take(RANGE.len()))
        .find(|port| !assigned.values().any(|taken| taken == port) && is_free(*port))
        .with_context(|| format!("cannot listen on any port of 127.0.0.1 from {} to {}", RANGE.start, RANGE.end))?;
    assigned.insert(name.into(), port);
    Ok(port)
}
