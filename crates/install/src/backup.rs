//! A control plane in one file: its etcd keys at one revision, its authorities, its encryption key and its settings.
//!
//! ```text
//! etcd --Store::scan--> write --> file --> Backup::read --Store::load--> etcd
//! ```
//!
//! The keys are copied through etcd's API rather than as a snapshot of its database. So one method serves any number
//! of members, any storage and a prefix in somebody else's etcd, and nothing has to reach a node's disk. The price is
//! that every object gets a new resourceVersion. `flotilla-local` and `flotilla-hosted` stop and start the servers.

mod archive;
mod etcd;
pub mod forward;
mod header;
mod load;
mod occupant;
pub mod shelf;
mod store;

pub use self::archive::{Backup, Entry, Summary, write};
pub use self::header::{Header, Kind, identity};
pub use self::occupant::{Consent, Occupant};
pub(crate) use self::store::LOADING;
pub use self::store::Store;

#[cfg(test)]
mod tests;
