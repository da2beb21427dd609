//! The decisions of one pass over one template, in their order: claim, draft, schedule, keep to the quota, render.
//!
//! The controllers take these steps among their caches and store the results. `plan` and `why` take them in a copy
//! of what is stored, so all three come to the same answer.

mod draft;
mod place;
mod prune;
mod recall;
#[cfg(test)]
mod tests;
mod works;

use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::annotation,
    names::{self, Identity},
    policy::Policy,
    quota::FederatedResourceQuota,
    work::Work,
};
use flotilla_object::{ObjectExt, ResourceList, Time};
use serde_json::{Value, json};

pub use self::{draft::Draft, place::Reserved, prune::Pruning, recall::Recall};
use crate::{
    claim::{
        self, Choice, Claim, bind,
        content::{self, Content},
        selector,
        skip::Skips,
    },
    interpret::{self, Interpreter},
    place::{
        capacity::{Demand, Promise},
        schedule::Peer,
    },
};

/// What a pass must know beyond its own template, binding and Works.
pub trait Surroundings {
    fn interpreter(&self) -> &dyn Interpreter;
    fn skips(&self) -> &Skips;
    fn now(&self) -> Time;
    fn new_id(&self) -> String;
    /// Whether a binding of this name, in the template's namespace, is another template's.
    fn is_binding_name_taken(&self, name: &str) -> bool;
    fn is_work_name_taken(&self, cluster: &str, name: &str) -> bool;
    fn has_override(&self, namespace: &str, name: &str) -> bool;
    /// Whether a Work in the cluster holds an autoscaler of the template.
    fn is_autoscaled(&self, cluster: &str) -> bool;
    /// Whether the binding of this namespace and name still wants a Work in the cluster, and has lost it.
    fn lacks_work(&self, namespace: &str, binding: &str, cluster: &str) -> bool;
    /// The versions that the template's kind is served in.
    fn served(&self) -> Vec<String>;
    fn priority_class(&self, name: &str) -> Option<i32>;
    /// The quotas that bindings in the namespace must keep to.
    fn quotas(&self, namespace: &str) -> Vec<FederatedResourceQuota>;
    /// What a binding uses as it is stored.
    fn charged(&self, binding: &Binding) -> ResourceList;
    /// What the other bindings of its namespace use together.
    fn used_by_others(&self, binding: &Binding) -> ResourceList;
    /// The other workloads of its affinity group, and of its anti-affinity group.
    fn peers(&self, binding: &Binding) -> [Vec<Peer>; 2];
    /// At most `most` of the other bindings that wait for room or quota with a higher priority, the highest first.
    fn waiting_above(&self, priority: i32, most: usize) -> Vec<Binding>;
    /// How many more units fit for a workload with `own` pods there; `None` if the cluster's nodes are not known.
    fn room(&self, cluster: &str, workload: &Identity, own: i64, demand: &Demand, ahead: &[Promise]) -> Option<i32>;
    /// The time until which an eviction must wait; `None` lets it start.
    fn eviction_turn(&self) -> Option<Time>;
    /// Takes the time at which the answer will change by itself.
    fn wake_at(&self, time: Option<Time>);
    /// Takes a state that no condition shows.
    fn warn(&self, reason: &'static str, message: String);
}

pub struct Pass<'a> {
    pub around: &'a dyn Surroundings,
    pub id: &'a Identity,
    pub template: &'a Value,
    pub clusters: Vec<&'a Cluster>,
    /// The template's Works, as stored.
    pub works: &'a [Work],
}

pub struct Claimed {
    pub content: Content,
    /// The policy is lazy, and the template has not changed since.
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

/// The state of the claim, and the merge patch that gives the template its policy's marks or takes them off.
/// `random` becomes the salt of a Secret that needs one.
pub fn claim(
    template: &Value,
    policy: Option<&Policy>,
    binding: Option<&Binding>,
    random: &str,
) -> (Claimed, Option<Value>) {
    // Our marks change a Secret's revision too, so that will do only for a mere dependency.
    let was_claimed = policy.is_some() || binding.is_some_and(|binding| binding.spec.placement.is_some());
    let salt = template.annotation(annotation::SALT).filter(|salt| !salt.is_empty());
    let new_salt = Some(random).filter(|_| salt.is_none() && content::is_secret(template) && was_claimed);
    let content = Content::of(template, salt.or(new_salt));
    let dormant = policy.is_some_and(|policy| bind::is_dormant(policy, template, &content, binding));
    let awaiting = (dormant && binding.is_none()).then_some(content.plain.as_str());
    let mut patch = Claim::patch(policy.map(Claim::of).as_ref(), awaiting, template);
    if let Some(salt) = new_salt {
        let conditional = || json!({"metadata": {"resourceVersion": template.resource_version()}});
        patch.get_or_insert_with(conditional).set_annotation(annotation::SALT, salt);
    }
    (Claimed { content, dormant }, patch)
}

impl<'a> Pass<'a> {
    /// Whether a lazy policy has something to do once the template changes.
    pub fn is_put_off(&self, policy: &Policy, claimed: &Claimed, binding: Option<&Binding>) -> bool {
        claimed.dormant
            && binding.is_none_or(|binding| {
                let (mut woken, content) = (binding.clone(), &claimed.content.public);
                claimed.content.blind(&mut woken);
                let _ = bind::refresh(&mut woken, self.around.interpreter(), self.template, content, policy);
                woken.spec != binding.spec
            })
    }

    pub fn cluster(&self, name: &str) -> Option<&'a Cluster> {
        self.clusters.iter().copied().find(|cluster| cluster.metadata.name == name)
    }

    pub fn work_in(&self, cluster: &str) -> Option<&'a Work> {
        self.works.iter().find(|work| names::cluster_of(&work.metadata.namespace) == Some(cluster))
    }

    /// A Job or a Pod that has ended, and must not start anywhere again.
    fn is_finished(&self) -> bool {
        let status = self.template.get("status");
        status.is_some_and(|status| interpret::is_finished(&self.id.group, &self.id.kind, status))
    }
}
