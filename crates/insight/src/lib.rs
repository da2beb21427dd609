//! What Flotilla can tell a person about a control plane, as data that the command line or a web page shows.
//!
//! | question | read by | answered by |
//! | --- | --- | --- |
//! | Why is this object where it is? | [`load::why`] | [`explain`] |
//! | What would these files change? | [`load::what_if`] | [`forecast`] |
//! | What needs attention? | [`load::Status`] | [`overview`] |
//! | What runs where? | [`load::Board`] | [`board`] |
//! | What is each cluster given of this object? | [`load::dossier`] | [`dossier`] |
//! | How do two releases differ? | [`load::release_diff`] | [`releases`] |
//! | How do the copies differ from what they should be? | [`load::compare`] | [`comparison`] |
//! | What would a drain or a rebalance move? | [`load::drain`], [`load::rebalance`] | [`maintenance`] |
//! | What waits for the end of a pause? | [`load::waiting`] | [`resumption`] |
//!
//! Only [`load`] does I/O, and it writes nothing. It uses the caller's own rights, or where those end at a namespace,
//! has `serve` answer through a [`load::View`]. The rest are pure functions, which take their decisions from
//! [`flotilla_plan::pass`].

pub mod board;
pub mod comparison;
pub mod dossier;
pub mod explain;
pub mod forecast;
pub mod load;
pub mod maintenance;
pub mod overview;
pub mod releases;
pub mod resumption;
#[cfg(test)]
mod sample;

/// Others' text must not steer the terminal, nor pass for a line of ours.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
