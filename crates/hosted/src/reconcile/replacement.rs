//! Carrying out the replacement of an etcd member, and finding one that needs it.

use anyhow::{Context, Result};
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{NODE, POD};
use flotilla_runtime::{Deletion, Manner, clock};
use serde_json::Value;

use super::Reconciler;
use crate::members::claim_name;
use crate::names::MEMBER_LABEL;
use crate::objects::{is_same, title};
use crate::replacement::{self, Node, Phase, Replacement};
use crate::rights::{CLAIM, STATEFUL_SET};
use crate::{LocalEtcd, State, observe, stall};

/// For how many seconds a new member may exit. The others refuse it until its name resolves to its address for them.
const INTRODUCTION: i64 = 120;

impl Reconciler<'_> {
    /// Takes a replacement as far as it can go now. Until the member may be prepared, gives what it waits for.
    pub(super) async fn replace(&mut self, etcd: &LocalEtcd) -> Result<Option<State>> {
        let Some(Replacement { member, phase, .. }) = self.record.settled.replacement.clone() else { return Ok(None) };
        match phase {
            Phase::Swapping => self.swap(etcd, &member).await,
            Phase::Clearing => self.clear(&member).await,
            Phase::Joining if self.objects.serving(self.wanted).contains(&member) => {
                self.enter(None).await.map(|()| None)
            }
            Phase::Preparing | Phase::Joining => Ok(None),
        }
    }

    /// Records the next phase of the replacement, or its end.
    pub(super) async fn enter(&mut self, phase: Option<Phase>) -> Result<()> {
        let replacement = &mut self.record.settled.replacement;
        *replacement = replacement.take().zip(phase).map(|(replacement, phase)| Replacement { phase, ..replacement });
        self.save_record().await
    }

    async fn swap(&mut self, etcd: &LocalEtcd, member: &str) -> Result<Option<State>> {
        let (pod, serving) = (self.desired().swapper(etcd, member), self.objects.serving(self.wanted));
        if self.objects.like(&pod).is_some_and(|live| live["status"]["phase"] == "Succeeded" && !live.is_terminating())
        {
            self.enter(Some(Phase::Clearing)).await?;
            return self.clear(member).await;
        }
        if serving.iter().any(|it| it == member) {
            // It has come back by itself.
            self.objects.delete_where(|live| is_same(live, &pod)).await?;
            return self.enter(None).await.map(|()| None);
        }
        if replacement::refusal(&self.record, &serving, member).is_some() {
            return Ok(Some(State::Waiting(format!("the other members, before {member} is replaced"))));
        }
        self.objects.launch(&pod).await?;
        Ok(Some(match self.objects.state_of(self.objects.like(&pod).unwrap_or(&pod)).await {
            stalled @ State::Stalled(_) => stalled,
            _ => State::Waiting(format!("etcd to take a new member in the place of {member}")),
        }))
    }

    async fn clear(&mut self, member: &str) -> Result<Option<State>> {
        let is_its = |object: &Value| {
            object.label(MEMBER_LABEL) == Some(member)
                || (object.kind() == STATEFUL_SET.kind && object.name() == member)
                || (object.kind() == CLAIM.kind && object.name() == claim_name(member))
        };
        self.objects.delete_where(is_its).await?;
        for pod in self.objects.of(&POD).filter(|pod| is_its(pod) && pod.is_terminating()).collect::<Vec<_>>() {
            // No kubelet will confirm its end. Should it still run, etcd no longer listens to it.
            if !matches!(self.node(pod.str_at(&["spec", "nodeName"])).await?, Node::Up) {
                let at_once = Deletion { manner: Manner::WithoutGrace, ..Deletion::of(pod.uid()) };
                let deleted = self.objects.api(&POD).delete(pod.name(), at_once).await;
                deleted.with_context(|| format!("cannot delete the {}", title(pod)))?;
            }
        }
        if let Some(left) = self.objects.all().find(|object| is_its(object)) {
            return Ok(Some(State::Waiting(format!("the {} to go", title(left)))));
        }
        let settled = &mut self.record.settled;
        settled.abandoned.extend(settled.nodes.remove(member).map(|node| (member.to_owned(), node)));
        settled.prepared.remove(member);
        settled.rejoined.insert(member.into());
        self.enter(Some(Phase::Preparing)).await.map(|()| None)
    }

    /// What to report of a member that does not work. Begins to replace it if its data is gone for certain.
    pub(super) async fn triage(&mut self, member: &str, state: State) -> Result<State> {
        let pod = self.objects.get(&POD, &format!("{member}-0"));
        let is_new = pod.is_some_and(|pod| stall::age(pod, clock::now()) < INTRODUCTION);
        let crashes = matches!(&state, State::Stalled(stall) if stall.reason == stall::CRASH_LOOP);
        if is_new && crashes && self.record.phase_of(member) == Some(Phase::Joining) {
            return Ok(State::Waiting(format!("the other members to accept {member}")));
        }
        let tie = self.record.settled.nodes.get(member).cloned();
        let name = tie.clone().or(pod.map(|pod| pod.str_at(&["spec", "nodeName"]).into())).unwrap_or_default();
        let node = match self.node(&name).await? {
            // Its claim may follow it to another.
            Node::Gone(_) if tie.is_none() => Node::Up,
            node => node,
        };
        let refusal = replacement::refusal(&self.record, &self.objects.serving(self.wanted), member);
        if refusal.is_none() && replacement::is_lost(&state, node) {
            self.record.begin_replacing(member);
            self.save_record().await?;
            return Ok(State::Waiting(format!("{member} to be replaced, since its node or its data is gone")));
        }
        Ok(replacement::explained(state, node, member, &self.wanted.namespace, refusal))
    }

    async fn node<'n>(&self, name: &'n str) -> Result<Node<'n>> {
        if name.is_empty() {
            return Ok(Node::Up);
        }
        match self.objects.api(&NODE).get::<Value>(name).await {
            Ok(None) => Ok(Node::Gone(name)),
            Ok(Some(node)) if !observe::is_ready(&node) => Ok(Node::Down(name)),
            Err(error) if error.code() != Some(403) => Err(error).context("cannot read the nodes"),
            // Nothing is concluded from a node that may not be read.
            _ => Ok(Node::Up),
        }
    }
}
