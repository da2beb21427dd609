//! Reads from a control plane what a question needs, and asks it.

mod ask;
mod board;
mod copies;
mod estate;
mod maintenance;
mod members;
mod rehearsal;
mod rollouts;
mod stored;
mod trial;
mod view;
mod waiting;
mod watched;
mod watches;
mod what_if;
mod why;

pub use self::{
    ask::{Status, compare, dossier, members_in_view, release_diff, view_path, what_if, why},
    board::{Board, Picture},
    estate::Estate,
    maintenance::{drain, rebalance},
    rehearsal::Manner,
    rollouts::rollout_policy,
    stored::{Named, identify},
    view::{Members, Question, Reach, View},
    waiting::{Waiting, waiting},
    watches::Report,
};
