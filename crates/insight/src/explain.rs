//! Follows one template from its policy to its members, and says what to do next.
//!
//! It prints what the controller's own two decisions say, so it cannot tell a story that they would not act out.

mod cluster;
mod delivery;
mod pause;
mod policy;
mod rollout;
mod room;
mod scheduling;
mod symptom;
pub mod takeover;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use flotilla_api::{binding::Binding, names::Identity};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    interpret,
    pass::{self, BindingDecision, Edit, Progress, Snapshot, WorksDecision},
    world::World,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{cluster::explain_cluster, symptom::Symptom};
use crate::one_line;

/// What was read beside the world.
#[derive(Default)]
pub struct Clues {
    /// The message of the latest warning event on the template.
    pub warning: Option<String>,
    /// By cluster, why its copy is not healthy.
    pub symptoms: BTreeMap<String, Symptom>,
}

/// One template as it is stored, and what a pass over it would decide.
struct Case<'a> {
    world: &'a World,
    snapshot: Snapshot<'a>,
    template: &'a Value,
    binding: Option<&'a Binding>,
    decided: BindingDecision,
    works: WorksDecision,
    clues: &'a Clues,
    /// The interpreter webhook, which only the control plane can ask.
    webhook: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Ok,
    Waiting,
    Failed,
    Note,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub state: State,
    pub text: String,
    pub steps: Vec<Step>,
}

impl Step {
    fn new(state: State, text: impl Into<String>) -> Self {
        Self { state, text: text.into(), steps: Vec::new() }
    }

    fn with(self, steps: impl IntoIterator<Item = Self>) -> Self {
        Self { steps: steps.into_iter().collect(), ..self }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Explanation {
    pub object: String,
    pub steps: Vec<Step>,
    /// The remedy for the first thing that is wrong; `None` if nothing is.
    pub next: Option<String>,
    /// The clusters whose nodes would make it more exact.
    #[serde(skip)]
    pub estimated: BTreeSet<String>,
    /// The clusters whose pods and events may say why a copy is not healthy.
    #[serde(skip)]
    pub ailing: BTreeSet<String>,
    /// What could not be read, and what follows from that.
    #[serde(skip)]
    pub unknown: BTreeSet<String>,
}

impl Explanation {
    fn add(&mut self, state: State, text: impl Into<String>, advice: impl Into<String>) {
        self.steps.push(Step::new(state, text));
        self.advise(advice);
    }

    fn advise(&mut self, advice: impl Into<String>) {
        self.next.get_or_insert_with(|| advice.into());
    }
}

/// The world needs the template's own Works, and the bindings of its namespace.
pub fn explain(world: &World, template: &Value, clues: &Clues) -> Explanation {
    let id = Identity::of(template);
    let scene = world.scene(&id, None);
    let snapshot = scene.snapshot(template);
    // No write is taken as done: the template is not edited, and the Works are those of the stored binding.
    let progress = Progress { edited: Some(Edit::Claim), has_lock: true, ..Progress::default() };
    let decided = BindingDecision { deferred: None, ..pass::decide_binding(&snapshot, &progress) };
    let (works, binding) = (pass::decide_works(&snapshot, &progress, &decided), snapshot.binding);
    let webhook = world.interpreter.placing_webhook(template, true).filter(|_| !snapshot.can_interpret);
    // Only a placement that is tried out below is worth reading members' nodes for.
    scene.estimated.take();
    let case = Case { world, snapshot, template, binding, decided, works, clues, webhook };
    let mut story = Explanation { object: id.to_string(), ..Explanation::default() };
    if template.is_terminating() {
        story.add(State::Waiting, "It is being deleted", "if this lasts, look at its finalizers.");
    }
    policy::tell(&case, &mut story);
    let (fence, allowed) = (snapshot.fence(), snapshot.allowed());
    for tenant in fence.tenants() {
        let names = interpret::name_some(allowed.iter().map(|cluster| cluster.metadata.name.as_str()));
        let names = if allowed.is_empty() { "no cluster" } else { &names };
        story.steps.push(Step::new(State::Note, format!("It belongs to the Tenant {tenant}, and may go to {names}")));
    }
    binding.into_iter().for_each(|binding| scheduling::tell(&case, binding, &mut story));
    rollout::tell(&case, &mut story);
    pause::tell_strays(&case, &mut story);
    delivery::tell(&case, &mut story);
    takeover::tell(&case, &mut story);
    story.estimated = scene.estimated.take();
    story
}

/// A reason as the start of a line.
fn sentence(reason: impl ToString) -> String {
    let mut text = reason.to_string();
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    text
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.object)?;
        branch(f, &self.steps, "")?;
        write!(f, "\nNext: {}", self.next.as_deref().unwrap_or("nothing; it is where it should be."))
    }
}

fn branch(f: &mut fmt::Formatter<'_>, steps: &[Step], indent: &str) -> fmt::Result {
    for (index, step) in steps.iter().enumerate() {
        let (fork, stem) = if index + 1 == steps.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let sign = match step.state {
            State::Ok => "✓ ",
            State::Waiting => "… ",
            State::Failed => "✗ ",
            State::Note => "",
        };
        // A member's message is not ours, and must not steer the terminal.
        writeln!(f, "{indent}{fork} {sign}{}", one_line(&step.text))?;
        branch(f, &step.steps, &format!("{indent}{stem}"))?;
    }
    Ok(())
}
