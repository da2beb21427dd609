//! One connection to each member cluster, and the delivery of its Works.
//!
//! Each member, and each kind within it, has its own queue and watch, so one that hangs holds up no other.

mod apply;
mod brake;
mod capacity;
mod claims;
mod comparisons;
mod connection;
mod copies;
mod courier;
mod deliveries;
mod dropped;
mod endpoints;
mod execute;
mod occupants;
mod pacing;
mod pool;
mod probe;
mod record;
mod remove;
mod repairs;
mod strays;
mod tally;
mod usage;

use std::sync::Arc;

use flotilla_api::cluster::ResourceModel;
use flotilla_runtime::{Client, Task};

use self::{capacity::Changed, connection::Execute};
pub use self::{
    connection::Member,
    courier::Courier,
    pool::Members,
    probe::Probe,
    usage::{Reader, Usage},
};

/// Connects to a member. `settings` is a digest of what the connection is made from.
pub fn start(
    name: &str,
    settings: String,
    client: Client,
    models: Vec<ResourceModel>,
    courier: Arc<Courier>,
    changed: Changed,
) -> Arc<Member> {
    let execute: Execute = |member, key, priority| Box::pin(execute::reconcile(member, key, priority));
    let member = Member::start(name, settings, client, models, courier, changed.clone(), execute);
    member.keep([Task::spawn(tally::run(member.clone(), changed)), Task::spawn(strays::follow(member.clone()))]);
    member
}
