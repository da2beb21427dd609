//! The objects that run the operator on a cluster.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::crds;
use flotilla_api::resources::KARMADA;
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::CUSTOM_RESOURCE_DEFINITION;
use flotilla_runtime::operator::{Bundle, Definition, Rules, STATUS_PORT, rule};
use flotilla_runtime::registration::Entry;
use serde_json::Value;

use crate::Manager;
use crate::rights::kinds_of;

pub const NAME: &str = "flotilla-operator";
/// One bundle serves all of these hosts, and survives their upgrades.
const HOST_MINORS: std::ops::RangeInclusive<u32> = 20..=34;

pub fn objects(bundle: &Bundle) -> Vec<Value> {
    let mut args =
        vec!["operator".into(), format!("--image={}", bundle.image), format!("--status-listen=0.0.0.0:{STATUS_PORT}")];
    args.extend(bundle.namespaced.then(|| format!("--watch-namespace={}", bundle.namespace)));
    let crd = definition().entry.object;
    let rules = rules(crd.name());
    let mut objects = bundle.objects(crd, rules, args);
    // The image names its user, and a host that assigns ids would refuse a pod that did.
    objects
        .iter_mut()
        .for_each(|object| drop(object.remove_at(&["spec", "template", "spec", "securityContext", "runAsUser"])));
    objects
}

pub(super) fn definition() -> Definition {
    Definition {
        entry: Entry::new(&CUSTOM_RESOURCE_DEFINITION, crds::karmada(), env!("CARGO_PKG_VERSION")),
        resource: &KARMADA,
        is_managed: true,
        remedy: "`flotilla operator manifests` prints the CRD and the role that the operator needs",
    }
}

fn rules(crd: &str) -> Rules {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    let mut want = |namespaced: bool, group: &'static str, resource: &'static str, verbs: &[&'static str]| {
        wanted.entry((namespaced, group, resource)).or_default().extend(verbs.iter().copied());
    };
    for minor in HOST_MINORS {
        for right in crate::rights(Manager::Operator, minor) {
            // The namespace of a Karmada exists, and outlives it.
            let verbs = if right.resource == "namespaces" { &["get"] } else { right.verbs };
            want(right.namespaced, right.group, right.resource, verbs);
        }
        kinds_of(Manager::Operator, minor)
            .into_iter()
            .for_each(|kind| want(true, &kind.group, &kind.plural, &["list", "watch"]));
    }
    want(true, &KARMADA.group, "karmadas", &["get", "list", "watch", "patch"]);
    want(true, &KARMADA.group, "karmadas/status", &["update"]);
    want(true, "", "events", &["create"]);
    let scoped = |scope: bool| -> Vec<_> {
        let here = wanted.iter().filter(|((namespaced, ..), _)| *namespaced == scope);
        here.map(|((_, group, resource), verbs)| rule(group, resource, &Vec::from_iter(verbs.iter().copied())))
            .collect()
    };
    Rules {
        cluster: [scoped(false), vec![Rules::definition(crd)]].concat(),
        watched: scoped(true),
        own: vec![Rules::lease()],
    }
}
