//! All that the pass over a template may touch.

use std::sync::Arc;

use flotilla_plan::claim::skip::Skips;
use flotilla_runtime::{Client, Store};

use super::{bulk::Bulk, heirs::Heirs, pace::Pace, patience::Patience};
use crate::{
    cache::{CachedBinding, CachedCluster, CachedOverride, CachedPolicy, CachedWork, Templates, Twins},
    events::Events,
    interpreter::LiveInterpreter,
    ledger::Ledger,
    member::{Courier, Members},
    metrics::Meters,
    options::MemberHpas,
    rollouts::Rollouts,
    scaling::Scaling,
    served::Served,
    services::Services,
    template_queue::TemplateQueue,
    tenants::Tenants,
    works::WorkWriter,
};

pub struct Context {
    pub client: Client,
    pub skips: Skips,
    pub member_hpas: MemberHpas,
    pub interpreter: Arc<LiveInterpreter>,
    pub served: Arc<Served>,
    pub template_queue: Arc<TemplateQueue>,
    pub templates: Arc<Templates>,
    pub policies: Arc<Twins<CachedPolicy>>,
    pub overrides: Arc<Twins<CachedOverride>>,
    pub bindings: Arc<Twins<CachedBinding>>,
    pub works: Arc<Store<CachedWork>>,
    pub clusters: Arc<Store<CachedCluster>>,
    pub writer: WorkWriter,
    pub ledger: Arc<Ledger>,
    pub members: Arc<Members>,
    pub courier: Arc<Courier>,
    pub rollouts: Arc<Rollouts>,
    pub scaling: Arc<Scaling>,
    pub services: Arc<Services>,
    pub tenants: Arc<Tenants>,
    pub events: Arc<Events>,
    pub meters: Arc<Meters>,
    pub bulk: Bulk,
    pub heirs: Heirs,
    pub pace: Pace,
    pub patience: Patience,
}
