//! What every operator needs around its reconciler: its rights, its CRD, and the objects that run it.

mod definition;
mod rights;
mod workload;

pub use self::definition::Definition;
pub use self::rights::{Rules, rule};
pub use self::workload::{Bundle, STATUS_PORT};

/// Shows why the operator is not ready, and logs it if that is news.
pub fn obstruct(obstacle: &tokio::sync::watch::Sender<Option<String>>, why: String) {
    if obstacle.borrow().as_ref() != Some(&why) {
        tracing::warn!("waiting: {why}");
    }
    obstacle.send_replace(Some(why));
}
