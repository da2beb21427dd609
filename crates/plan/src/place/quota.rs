//! FederatedResourceQuota: what a binding uses, and whether it may use more.

mod assignments;
#[cfg(test)]
mod tests;

use flotilla_api::binding::{Binding, BindingSpec, TargetCluster};
use flotilla_api::keys::annotation;
use flotilla_api::names::Identity;
use flotilla_api::policy::Placement;
use flotilla_api::quota::FederatedResourceQuota;
use flotilla_object::{Quantity, ResourceList};

pub use self::assignments::{owner, status, work};
use crate::{interpret, place::schedule::Strategy};

/// The resource of a pod that a quota's entry limits, such as `cpu` for `requests.cpu`.
/// `None` for an entry that requests and replica counts do not tell, such as `limits.cpu` or `services`.
pub fn pod_resource(entry: &str) -> Option<&str> {
    let name = if entry == "count/pods" { "pods" } else { entry.strip_prefix("requests.").unwrap_or(entry) };
    let is_other = name.starts_with("count/") || name.starts_with("limits.") || name.contains(".k8s.io/");
    let is_usual = matches!(name, "cpu" | "memory" | "ephemeral-storage" | "pods") || name.starts_with("hugepages-");
    (is_usual || name.contains('/') && !is_other).then_some(name)
}

/// The requests of all the pods, and their number, if the binding's object were delivered to `targets`.
pub fn cost(spec: &BindingSpec, targets: &[TargetCluster]) -> ResourceList {
    let mut total = ResourceList::new();
    let mut add = |requests: Option<&ResourceList>, pods: i64| {
        let each = requests.into_iter().flatten().map(|(name, amount)| (name.as_str(), *amount));
        for (name, amount) in each.chain([("pods", Quantity::from_units(1))]).filter(|_| pods > 0) {
            let sum = total.entry(name.into()).or_default();
            *sum = amount.times(pods).max(Quantity::default()) + *sum;
        }
    };
    let copies = |replicas: i32| i64::try_from(targets.len()).unwrap_or(i64::MAX).saturating_mul(replicas.into());
    if spec.components.len() > 1 {
        for part in &spec.components {
            add(part.replica_requirements.as_ref().map(|it| &it.resource_request), copies(part.replicas));
        }
    } else {
        let divides = Strategy::of(spec, spec.placement.as_ref().unwrap_or(&Placement::default())).divides();
        let pods = if divides { targets.iter().map(|it| i64::from(it.replicas)).sum() } else { copies(spec.replicas) };
        add(spec.replica_requirements.as_ref().map(|it| &it.resource_request), pods);
    }
    total
}

/// What a stored binding counts for: what runs, which is less than it asks for while it is [held](hold).
pub fn usage(binding: &Binding) -> ResourceList {
    if has_finished(binding) || binding.metadata.is_terminating() {
        return ResourceList::new();
    }
    let held = binding.metadata.annotation(annotation::QUOTA_HELD_AT).and_then(|text| serde_json::from_str(text).ok());
    held.unwrap_or_else(|| cost(&binding.spec, &binding.spec.clusters))
}

/// A Job or a Pod that has ended everywhere.
pub fn has_finished(binding: &Binding) -> bool {
    let (id, items) = (Identity::from(&binding.spec.resource), &binding.status.aggregated_status);
    let is_final = |status| interpret::is_finished(&id.group, &id.kind, status);
    !items.is_empty() && items.iter().all(|item| item.status.as_ref().is_some_and(is_final))
}

/// Why the binding's Works must stay as they are, if what it now asks for passes the budget. It notes on the binding
/// what those Works use.
pub fn hold(binding: &mut Binding, budget: &Budget) -> Option<String> {
    let refusal = budget.refusal(&cost(&binding.spec, &binding.spec.clusters));
    let annotations = &mut binding.metadata.annotations;
    match refusal.as_ref().and_then(|_| serde_json::to_string(&budget.charged).ok()) {
        Some(charged) => annotations.insert(annotation::QUOTA_HELD_AT.into(), charged),
        None => annotations.remove(annotation::QUOTA_HELD_AT),
    };
    refusal
}

/// What the quotas of its namespace leave to one binding.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    /// What it uses now. It may keep that, whatever the limits.
    charged: ResourceList,
    /// What the other bindings use.
    others: ResourceList,
    /// Each quota's name and overall limits.
    limits: Vec<(String, ResourceList)>,
}

impl Budget {
    pub const UNLIMITED: Self = Self { charged: ResourceList::new(), others: ResourceList::new(), limits: Vec::new() };

    pub fn new(quotas: &[&FederatedResourceQuota], charged: ResourceList, others: ResourceList) -> Self {
        let mut limits: Vec<_> = quotas.iter().map(|it| (it.metadata.name.clone(), it.spec.overall.clone())).collect();
        limits.sort();
        Self { charged, others, limits }
    }

    pub fn is_limited(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Why the binding may not use `wanted`. What others use is left out: each change to it would be a write.
    pub fn refusal(&self, wanted: &ResourceList) -> Option<String> {
        let mut entries = self.limits.iter().flat_map(|(quota, limits)| limits.iter().map(move |it| (quota, it)));
        entries.find_map(|(quota, (entry, limit))| {
            let resource = pod_resource(entry)?;
            let [wanted, charged, others] = [wanted, &self.charged, &self.others].map(|list| amount(list, resource));
            (wanted > charged && wanted + others > *limit).then(|| {
                format!(
                    "it needs {wanted} of {entry} in all, which is more than is left of the {limit} that \
                     FederatedResourceQuota {quota} allows"
                )
            })
        })
    }
}

/// Whether `wanted` has more of anything than `charged`.
pub fn grows(charged: &ResourceList, wanted: &ResourceList) -> bool {
    wanted.iter().any(|(name, wanted)| *wanted > amount(charged, name))
}

/// What `wanted` has beyond `charged`.
pub fn growth(charged: &ResourceList, wanted: &ResourceList) -> ResourceList {
    let more = wanted.iter().map(|(name, wanted)| (name.clone(), *wanted - amount(charged, name)));
    more.filter(|(_, more)| *more > Quantity::default()).collect()
}

fn amount(list: &ResourceList, name: &str) -> Quantity {
    list.get(name).copied().unwrap_or_default()
}
