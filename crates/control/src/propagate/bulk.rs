//! Bounds the copies that passes hold in memory at once. Sixteen passes over a thousand each would take gigabytes.

use tokio::sync::{Semaphore, SemaphorePermit};

const MOST_COPIES: u32 = 2048;
/// A pass over so few never waits.
const FEW: usize = 64;

pub type Admitted<'a> = SemaphorePermit<'a>;

pub struct Bulk(Semaphore);

impl Default for Bulk {
    fn default() -> Self {
        Self(Semaphore::new(MOST_COPIES as usize))
    }
}

impl Bulk {
    /// A pass must hold no admission while it waits for one.
    pub async fn admit(&self, copies: usize) -> Option<Admitted<'_>> {
        let copies = (copies > FEW).then(|| copies.min(MOST_COPIES as usize))?;
        self.0.acquire_many(copies as u32).await.ok()
    }
}
