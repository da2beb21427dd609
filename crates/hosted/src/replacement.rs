//! When one of etcd's three members may be replaced, and asking for it. A reconcile carries it out.
//!
//! Only a member that does not work is replaced, and only while both others do. So the quorum is never smaller for
//! it, and what is deleted is never the only copy.

use anyhow::{Context, Result, ensure};
use flotilla_runtime::Client;
use serde::{Deserialize, Serialize};

use super::objects::Objects;
use super::rights::STATEFUL_SET;
use super::tasks::DATA_IS_GONE;
use super::{Installation, Refusal, Stall, State, Stored};

/// The reason of a stall that a member's node causes.
const NODE_DOWN: &str = "NodeDown";
/// What a kubelet says of a member's directory that is missing.
const NO_DIRECTORY: &str = "hostPath type check failed";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Replacement {
    pub member: String,
    pub phase: Phase,
    /// Where the member's directory was.
    pub old_node: Option<String>,
}

/// Each is recorded before anything of it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Phase {
    /// A pod has etcd exchange the member for a new one. Nothing has been deleted.
    Swapping,
    /// Its StatefulSet, pods and claim go.
    Clearing,
    /// It gets an empty directory.
    Preparing,
    /// It runs, and fetches the data from the others.
    Joining,
}

/// What is known of the node that a member needs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Node<'a> {
    /// Or the member is tied to none.
    Up,
    Down(&'a str),
    Gone(&'a str),
}

impl Stored {
    /// The etcd member that is being replaced.
    pub fn replacing(&self) -> Option<&str> {
        self.settled.replacement.as_ref().map(|replacement| replacement.member.as_str())
    }

    pub(super) fn begin_replacing(&mut self, member: &str) {
        let old_node = self.settled.nodes.get(member).cloned();
        self.settled.replacement = Some(Replacement { member: member.into(), phase: Phase::Swapping, old_node });
    }

    pub(super) fn phase_of(&self, member: &str) -> Option<Phase> {
        self.settled.replacement.as_ref().filter(|it| it.member == member).map(|it| it.phase)
    }
}

impl Objects<'_> {
    /// The members that run their present template, and answer.
    pub fn serving(&self, installation: &Installation) -> Vec<String> {
        let serves = |member: &String| self.get(&STATEFUL_SET, member).is_some_and(|set| self.is_rolled_out(set));
        installation.members().into_iter().filter(serves).collect()
    }
}

/// Has the next reconciles replace the member. Of `installation`, only the name and the namespace count.
pub async fn replace_member(client: &Client, installation: &Installation, member: &str) -> Result<()> {
    let mut objects = Objects::read(client, installation).await?;
    let mut record = objects.record()?.context("the installation is gone")?;
    let refusal = refusal(&record, &objects.serving(&record.installation), member);
    ensure!(refusal.is_none(), Refusal(Vec::from_iter(refusal)));
    // Asked again, it goes on from where it is, unless the new member has failed too.
    if record.phase_of(member).is_none_or(|phase| phase == Phase::Joining) {
        record.begin_replacing(member);
    }
    objects.save(&record.object()).await
}

/// Why the member may not be replaced now.
pub(super) fn refusal(record: &Stored, serving: &[String], member: &str) -> Option<String> {
    let members = record.installation.members();
    let silent: Vec<_> = members.iter().filter(|it| *it != member && !serving.contains(it)).cloned().collect();
    Some(match record.replacing() {
        _ if members.is_empty() => "this control plane's etcd is external; replace its members yourself".into(),
        _ if !members.iter().any(|it| it == member) => {
            format!("etcd has no member {member}; name one of {}", members.join(", "))
        }
        _ if members.len() == 1 => {
            format!("{member} has the only copy of the data; if that is lost, restore a backup with `flotilla restore`")
        }
        _ if record.removed || !record.started => "etcd is not running; install the control plane first".into(),
        Some(other) if other != member => format!("{other} is still being replaced; wait until it works"),
        _ if !silent.is_empty() => format!(
            "{member} cannot be replaced without {}; bring that back, or restore a backup with `flotilla restore`",
            silent.join(" and ")
        ),
        None if serving.iter().any(|it| it == member) => {
            format!("{member} works, and replacing it would put the quorum at risk; to move it, drain its node first")
        }
        _ => return None,
    })
}

/// Whether a member that does not work has lost its data for certain, and so is replaced unasked.
pub(super) fn is_lost(state: &State, node: Node) -> bool {
    let says = |text: &str| matches!(state, State::Stalled(stall) if stall.to_string().contains(text));
    matches!(node, Node::Gone(_)) || says(NO_DIRECTORY) || says(DATA_IS_GONE)
}

/// The state of a member that does not work, with what the user can do. `refusal` is why it cannot be replaced.
pub(super) fn explained(state: State, node: Node, member: &str, namespace: &str, refusal: Option<String>) -> State {
    let is_lost = is_lost(&state, node);
    let stall = |cause| Stall { pod: None, reason: NODE_DOWN, cause, log: Vec::new() };
    let mut stall = match (node, state) {
        (Node::Gone(node), _) => stall(format!("the node {node} of the etcd member {member} is gone")),
        (Node::Down(node), _) => stall(format!("the node {node} of the etcd member {member} is not ready")),
        (Node::Up, State::Stalled(stall)) => stall,
        (Node::Up, other) => return other,
    };
    match refusal {
        None => stall.cause.push_str(&format!(
            "; if its node or disk will not come back, run `flotilla init replace-etcd-member {member} -n {namespace}`"
        )),
        Some(why) if is_lost || stall.reason == NODE_DOWN => stall.cause.push_str(&format!("; {why}")),
        Some(_) => {}
    }
    State::Stalled(stall)
}

#[cfg(test)]
mod tests;
