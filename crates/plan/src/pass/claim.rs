//! Finds a template's policy, and makes the edits that the template itself needs.

use flotilla_api::{binding::Binding, keys::annotation, policy::Policy};
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::{Agenda, Edit, Life, Next, Snapshot, Write};
use crate::{
    claim::{
        self, Choice, Claim, Ground, bind,
        content::{self, Content},
        inert, selector,
        skip::Skips,
    },
    inherit,
    reason::Notice,
    scale::member_hpa,
};

pub(super) enum State {
    /// The template must be edited first.
    Unsettled(Agenda),
    Settled(Claimed),
}

pub(super) struct Claimed {
    pub content: Content,
    /// The policy is lazy, or Karmada did not act on it, and the template has not changed since.
    pub dormant: bool,
}

/// The template's policy. `served` are the versions that its kind is served in.
pub fn choose<'a>(
    template: &Value,
    served: &[String],
    skips: &Skips,
    binding: Option<&Binding>,
    policies: &[&'a Policy],
) -> Option<Choice<'a>> {
    if skips.object(template) {
        return None;
    }
    let allowed = served.iter().map(String::as_str).filter(|version| !skips.kind(version, template.kind()));
    let versions: Vec<&str> = allowed.chain([template.api_version()]).collect();

    // A tool that replaces the template takes its marks off, and the binding then remembers the claim.
    let marks = [Claim::id_in(|key| template.label(key)), Claim::id_in(|key| binding?.metadata.label(key))];
    let holder = marks.into_iter().flatten().find(|id| policies.iter().any(|policy| Claim::of(policy).id == *id));
    let namespace = template.namespace();
    let names_it = |policy: &&Policy| {
        let naming = policy.spec.resource_selectors.iter().filter(|selector| selector.namespace == namespace);
        policy.metadata.namespace == namespace
            || selector::best(&Vec::from_iter(naming.cloned()), template, &versions).is_some()
    };
    match skips.must_be_named(namespace) {
        true => claim::choose(template, &versions, holder, &Vec::from_iter(policies.iter().copied().filter(names_it))),
        false => claim::choose(template, &versions, holder, policies),
    }
}

/// Whether a policy would hold the template if every version that it names were served.
pub fn is_selected_in_any_version(template: &Value, skips: &Skips, policies: &[&Policy]) -> bool {
    let selectors = policies.iter().flat_map(|policy| &policy.spec.resource_selectors);
    let versions = selectors.map(|selector| selector.api_version.clone());
    let own = versions.filter(|version| flotilla_object::split_api_version(version).0 == template.group());
    choose(template, &Vec::from_iter(own), skips, None, policies).is_some()
}

impl Snapshot<'_> {
    /// Asks for no edit up to `edited`.
    pub(super) fn claim(&self, edited: Option<Edit>) -> State {
        let (template, around) = (self.template, self.around);
        if self.life != Life::Stored {
            // A deletion is not the change that a lazy policy waits for.
            let dormant =
                self.binding.is_some() && self.policy().is_some_and(|it| it.spec.activation_preference.is_some());
            return State::Settled(Claimed { content: Content::of(template, None), dormant });
        }
        let is_open = |edit| edited < Some(edit);
        let unsettled = |edit, body, notices| {
            let writes = vec![Write::EditTemplate(edit, body)];
            State::Unsettled(Agenda { writes, notices, next: Next::Again, ..Agenda::default() })
        };
        let edits: [(Edit, &dyn Fn() -> Option<Value>); 3] = [
            (Edit::Inert, &|| inert::settle(template, self.policy.is_some())),
            (Edit::AutoscalerLabel, &|| member_hpa::mark(template, around.wants_autoscaler_label()?)),
            (Edit::AutoscalerReplicas, &|| {
                let follows = member_hpa::is_followed(template) && around.follows_members();
                follows.then(|| member_hpa::sync(template, self.binding)).flatten()
            }),
        ];
        if let Some((edit, body)) = edits.iter().filter(|it| is_open(it.0)).find_map(|it| Some((it.0, it.1()?))) {
            return unsettled(edit, body, Vec::new());
        }

        // Our labels change a Secret's revision too, so that will do as its digest only for a mere dependency.
        let was_claimed = self.policy.is_some() || self.binding.is_some_and(|binding| binding.spec.placement.is_some());
        let salt = template.annotation(annotation::SALT).filter(|salt| !salt.is_empty());
        let new_salt = (salt.is_none() && content::is_secret(template) && was_claimed).then(|| around.new_id());
        let content = Content::of(template, salt.or(new_salt.as_deref()));
        let is_skipped = inherit::is_skipped(template);
        let dormant =
            self.policy().is_some_and(|it| is_skipped || bind::is_dormant(it, template, &content, self.binding));
        let awaiting = (dormant && self.binding.is_none()).then_some(content.plain.as_str());
        let mut patch = Claim::patch(self.policy().map(Claim::of).as_ref(), awaiting, template);
        let news = patch.as_ref().and_then(|_| self.claim_news(dormant && !is_skipped));
        let conditional = || json!({"metadata": {"resourceVersion": template.resource_version()}});
        if let Some(salt) = new_salt {
            patch.get_or_insert_with(conditional).set_annotation(annotation::SALT, &salt);
        }
        if !is_skipped && template.annotation(annotation::INHERITED).is_some() {
            let mark = ["metadata", "annotations", annotation::INHERITED];
            patch.get_or_insert_with(conditional).set_at(&mark, Value::Null);
        }
        match patch.filter(|_| is_open(Edit::Claim)) {
            Some(patch) => unsettled(Edit::Claim, patch, Vec::from_iter(news)),
            None => State::Settled(Claimed { content, dormant }),
        }
    }

    /// An ordinary claim is told together with its placement.
    fn claim_news(&self, dormant: bool) -> Option<Notice> {
        match self.policy {
            Some((policy, Ground::Preempts)) => Some(Notice::Preempted(Claim::of(policy))),
            Some((policy, _)) => dormant.then(|| Notice::ClaimedLazily(Claim::of(policy))),
            None => self.binding.map(|_| Notice::PolicyLost),
        }
    }
}
