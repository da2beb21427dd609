//! Loopback ports that are free now, and likely to be free after a restart.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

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
    let port = choose(|port| assigned.values().all(|taken| *taken != port))?.port();
    assigned.insert(name.into(), port);
    Ok(port)
}

/// An address for a server that is about to start.
pub fn free_address() -> Result<SocketAddr> {
    choose(|_| true)
}

fn choose(is_allowed: impl Fn(u16) -> bool) -> Result<SocketAddr> {
    // A random start keeps installations apart even while one of them is stopped.
    let start = RandomState::new().hash_one(()) as usize % RANGE.len();
    (RANGE.cycle().skip(start).take(RANGE.len()))
        .filter(|port| is_allowed(*port))
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .find(|address| reserve(*address).is_ok())
        .with_context(|| format!("cannot listen on any port of 127.0.0.1 from {} to {}", RANGE.start, RANGE.end))
}

/// Keeps an installation that starts at the same time from choosing this port before its server listens.
///
/// A connection that has been closed holds its port for a minute, against all but servers, which set `SO_REUSEADDR`.
fn reserve(address: SocketAddr) -> io::Result<()> {
    TcpSocket::new_v4()?.bind(address)?;
    let listener = TcpListener::bind(address)?;
    let _client = TcpStream::connect(address)?;
    listener.accept().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_port_is_free_for_its_server_and_is_not_chosen_again() {
        let address = free_address().unwrap();
        assert!(choose(|port| port == address.port()).is_err());
        TcpListener::bind(address).unwrap();
    }
}
