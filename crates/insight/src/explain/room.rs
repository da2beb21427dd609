//! What limits a workload's room on a cluster, found by asking for one thing at a time.

use flotilla_api::binding::{Binding, BindingSpec, NodeClaim};
use flotilla_object::ResourceList;
use flotilla_plan::place::capacity::{self, Demand};

use super::Case;

pub(super) fn limit(case: &Case, Binding { spec, .. }: &Binding, cluster: &str) -> Option<String> {
    let Some(free) = case.world.free(cluster) else { return Some("it has not reported its capacity".into()) };
    let namespace = &spec.resource.namespace;
    let room = |resource: &str, with_claim: bool| {
        let mut spec = spec.clone();
        for (requests, claim) in parts(&mut spec) {
            requests.retain(|name, _| name == resource);
            claim.take_if(|_| !with_claim);
        }
        capacity::estimate(&free, &[], &[], &Demand::of(&spec, None))
    };
    let whole = Demand::of(spec, Some(case.template));
    let quotas = case.world.member_quotas(cluster, namespace);
    if capacity::estimate(&free, &quotas, &[], &whole) < capacity::estimate(&free, &[], &[], &whole) {
        return Some(format!("its ResourceQuota in {namespace} allows no more"));
    }
    let mut copy = spec.clone();
    let requests = parts(&mut copy).flat_map(|(requests, _)| requests.clone());
    let shortest = requests.map(|(name, amount)| (room(&name, true), name, amount)).min_by_key(|(room, ..)| *room);
    let (on_suitable, on_any) = (room("", true), room("", false));
    Some(match shortest {
        Some((room, name, amount)) if room < on_suitable => {
            format!("short of {name}, of which a pod asks for {amount}")
        }
        _ if on_suitable < on_any => "too few nodes meet its nodeSelector, affinity and tolerations".into(),
        _ => "short of pod slots on ready nodes".into(),
    })
}

fn parts(spec: &mut BindingSpec) -> impl Iterator<Item = (&mut ResourceList, &mut Option<NodeClaim>)> {
    let components = spec.components.iter_mut().filter_map(|component| component.replica_requirements.as_mut());
    let own = spec.replica_requirements.iter_mut().map(|it| (&mut it.resource_request, &mut it.node_claim));
    own.chain(components.map(|it| (&mut it.resource_request, &mut it.node_claim)))
}
