//! The first part of an explanation: the policy that claimed the template, or why none did.

use flotilla_api::policy::{Policy, ResourceSelector};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    claim::{Choice, Claim, Ground, Match, bind, dependencies},
    interpret,
    reason::{Hold, Notice, Wait},
};

use super::{Case, Explanation, State, Step};

/// How many edits apart two names may be for one to pass as a misspelling of the other.
const TYPO: usize = 2;

pub(super) fn tell(case: &Case, story: &mut Explanation) {
    let Case { world, template, binding, .. } = *case;
    if world.skips.kind(template.api_version(), template.kind()) {
        let advice = "create it on the members directly, or see --skipped-propagating-apis of `flotilla serve`.";
        return story.add(State::Failed, "Objects of this kind are never propagated", advice);
    }
    if world.skips.object(template) {
        let advice = "move it to another namespace, or create it on the members directly.";
        return story.add(
            State::Failed,
            "Objects in this namespace, and the control plane's own, are never propagated",
            advice,
        );
    }
    if case.decided.agenda.waits.contains(&Wait::Skipped) {
        return story.add(State::Waiting, Wait::Skipped.to_string(), "change the object, if only by a label.");
    }
    let Some(choice) = world.choose(template) else { return unclaimed(case, story) };
    let claim = Claim::of(choice.winner.policy);
    let rivals = choice.passed_over.iter().map(|rival| Step::new(State::Note, passed_over(rival, &choice)));
    story.steps.push(Step::new(State::Ok, format!("Selected by {claim}")).with(rivals));

    let agenda = &case.decided.agenda;
    if agenda.waits.contains(&Wait::LazyPolicy) {
        let advice = "change the object, or take activationPreference off the policy.";
        return story.add(State::Waiting, "The policy is lazy, and the object has not changed since", advice);
    }
    let mut held = case.decided.hold.as_ref().map(|hold| (hold, format!("Changes are held back: {hold}")));
    for notice in &agenda.notices {
        match notice {
            Notice::NotPropagated(hold) => held = Some((hold, notice.to_string())),
            Notice::NoPriorityClass { .. } => story.steps.push(Step::new(State::Note, notice.to_string())),
            _ => {}
        }
    }
    // A quota's hold is told with the placement.
    match (held.filter(|(hold, _)| !matches!(hold, Hold::Quota(_))), binding, &case.clues.warning) {
        (Some((Hold::MissingOverrides { .. }, text)), ..) => {
            story.add(State::Waiting, text, "create that override, or take it out of dependentOverrides.");
        }
        (Some((_, text)), ..) => {
            story.add(State::Failed, text, "correct the object, or the script that interprets it.")
        }
        (None, Some(_), _) => {}
        (None, None, Some(warning)) => story.add(
            State::Failed,
            format!("It has no binding: {warning}"),
            "remove that obstacle; `flotilla doctor` finds webhooks that are in the way.",
        ),
        (None, None, None) => story.add(
            State::Waiting,
            "It has no binding yet",
            "if this lasts, check with `flotilla doctor` that the controllers are running.",
        ),
    }
}

fn unclaimed(case: &Case, story: &mut Explanation) {
    if case.snapshot.is_automatic() {
        return story.steps.push(Step::new(State::Ok, "A namespace goes to every cluster without a policy"));
    }
    if let Some(binding) = case.binding.filter(|binding| !bind::is_released(binding)) {
        let parents: Vec<&str> = binding.spec.required_by.iter().map(|parent| parent.name.as_str()).collect();
        let text = match parents.is_empty() {
            true if dependencies::is_only_required(binding) => "Nothing depends on it any more".into(),
            true => "Placed by a binding that was written by hand".into(),
            false => format!("A dependency of {}", interpret::name_some(parents.into_iter())),
        };
        return story.steps.push(Step::new(State::Ok, text));
    }
    if case.world.skips.must_be_named(&case.snapshot.id.namespace) {
        story.advise(format!(
            "name {} in a policy's selector: no other policy reaches into it.",
            case.snapshot.id.namespace
        ));
    }
    let misses: Vec<Step> = case.world.policies.values().filter_map(|policy| near_miss(case, policy)).collect();
    story.advise(match misses.is_empty() {
        true => "create a policy that selects it.",
        false => "correct that selector, or create a policy that selects it.",
    });
    let text = match case.binding {
        Some(_) => "No policy selects it any more, so its copies keep running and edits are not passed on",
        None => "No policy selects it",
    };
    story.steps.push(Step::new(State::Failed, text).with(misses));
}

fn passed_over(rival: &Match, choice: &Choice) -> String {
    let (winner, is_wide) = (&choice.winner, |found: &Match| found.policy.metadata.namespace.is_empty());
    let why = match (rival.policy.spec.priority, winner.policy.spec.priority) {
        _ if rival.specificity.is_wildcard() && !winner.specificity.is_wildcard() => "any other selector outranks *",
        _ if is_wide(rival) && !is_wide(winner) => "a policy of the namespace comes first",
        (lower, higher) if lower < higher => "its priority is lower",
        _ if choice.ground != Ground::BestMatch => "the object was already claimed, and this policy does not preempt",
        _ if rival.specificity < winner.specificity => "its selector is less specific",
        _ => "its name sorts later",
    };
    format!("passed over {}: {why}", Claim::of(rival.policy))
}

/// A policy with a selector that is wrong in one respect only.
fn near_miss(case: &Case, policy: &Policy) -> Option<Step> {
    let mut differences = policy.spec.resource_selectors.iter().filter_map(|it| differences(case, policy, it));
    let why = differences.find_map(|found| match found.as_slice() {
        [] if policy.metadata.is_terminating() => Some("it is being deleted".into()),
        [(_, only)] => Some(only.clone()),
        // Whoever gets a kind wrong has often got its version wrong with it.
        [(Respect::Kind, kind), (Respect::Version, version)] => Some(format!("{kind}; {version}")),
        _ => None,
    })?;
    Some(Step::new(State::Note, format!("nearly {}: {why}", Claim::of(policy))))
}

/// In which a selector differs from the template.
#[derive(Clone, Copy, PartialEq)]
enum Respect {
    Kind,
    Name,
    Version,
    Namespace,
    Labels,
}

/// `None` if the selector is plainly meant for something else.
fn differences(case: &Case, policy: &Policy, selector: &ResourceSelector) -> Option<Vec<(Respect, String)>> {
    let template = case.template;
    let mut found = Vec::new();
    if selector.is_wildcard() {
        let is_near = ["", template.namespace()].contains(&&*selector.namespace)
            && selector.label_selector.as_ref().is_none_or(|labels| labels.matches_object(template));
        let why =
            "* leaves out what a controller, Helm or Kubernetes has made, and without labels what has no namespace";
        return is_near.then(|| vec![(Respect::Kind, why.into())]);
    }
    let name = if selector.name.is_empty() { template.name() } else { &selector.name };
    let spelt =
        [(Respect::Kind, "kind", &*selector.kind, template.kind()), (Respect::Name, "name", name, template.name())];
    for (respect, field, wanted, actual) in spelt {
        let is_plural = respect == Respect::Kind
            && wanted.to_lowercase().starts_with(&actual.to_lowercase())
            && wanted.len() <= actual.len() + 2;
        if !is_plural
            && strsim::damerau_levenshtein(&wanted.to_lowercase(), &actual.to_lowercase()) > TYPO.min(actual.len() / 3)
        {
            return None;
        }
        found.extend(
            (wanted != actual).then(|| (respect, format!("it selects the {field} {wanted:?}, not {actual:?}"))),
        );
    }
    if !case.world.versions(case.snapshot.id).contains(&selector.api_version) {
        found.push((
            Respect::Version,
            format!("it selects the apiVersion {:?}, not {:?}", selector.api_version, template.api_version()),
        ));
    }
    let home = &policy.metadata.namespace;
    if !home.is_empty() && template.namespace().is_empty() {
        found.push((
            Respect::Namespace,
            "only a ClusterPropagationPolicy can select an object that has no namespace".into(),
        ));
    } else if !home.is_empty() && home != template.namespace() {
        // Many namespaces have a policy for a whole kind, and none of those was meant for this object.
        if selector.name.is_empty() {
            return None;
        }
        found.push((Respect::Namespace, format!("it is in the namespace {home:?}, and selects only there")));
    } else if !selector.namespace.is_empty() && selector.namespace != template.namespace() {
        found.push((Respect::Namespace, format!("it selects in the namespace {:?}", selector.namespace)));
    }
    if let Some(labels) =
        selector.label_selector.as_ref().filter(|it| selector.name.is_empty() && !it.matches_object(template))
    {
        let why = match labels.match_labels.iter().find(|(key, value)| template.label(key) != Some(value)) {
            Some((key, value)) => match template.label(key) {
                Some(actual) => format!("it selects the label {key}={value}, and the object has {key}={actual}"),
                None => format!("it selects the label {key}={value}, which the object lacks"),
            },
            None => "the object's labels do not meet its matchExpressions".into(),
        };
        found.push((Respect::Labels, why));
    }
    Some(found)
}
