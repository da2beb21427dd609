//! Members and leaders that are out for long enough to be given up.

mod leader;
mod members;

use crate::harness::Rota;

static FLEET: Rota = Rota::new("--members 2");
