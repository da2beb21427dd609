//! Clients, caches and queues for any Kubernetes controller. Nothing here knows of Karmada.
//!
//! ```text
//! watch -> Store -> handler -> Queue -> reconcile(key) -> Api -> Store::record
//! ```

mod access;
mod api;
mod backoff;
mod body;
pub mod builtin;
mod client;
pub mod clock;
pub mod credentials;
pub mod discovery;
mod endpoint;
mod error;
mod events;
pub mod kubeconfig;
mod lease;
pub mod lines;
mod listener;
mod locks;
pub mod manifest;
mod metrics;
pub mod operator;
mod packed;
mod queue;
pub mod registration;
pub mod shutdown;
pub mod status;
mod store;
mod task;
mod tls;
mod transport;
pub mod wait;
mod watch;
mod webhook;

pub use api::{Api, Deletion, FIELD_MANAGER, Manner, Selection};
pub use backoff::Backoff;
pub use body::stamp;
pub use client::{Client, Exchange, ServerVersion};
pub use endpoint::Endpoint;
pub use error::ApiError;
pub use events::{Event, Recorder};
pub use kube::Config;
pub use lease::{Fence, Lease};
pub use listener::{Listener, PeerCertificates};
pub use locks::Locks;
pub use metrics::Metrics;
pub use packed::{Packed, Phrases};
pub use queue::{Priority, Queue};
pub use store::{Change, Key, Store, Stored, Typed};
pub use task::Task;
pub use tls::cryptography;
pub use watch::{Sieve, watch, watch_recent};
pub use webhook::Webhook;
