//! Neither Kubernetes nor etcd can skip a minor version. Pure.
//!
//! A request is held against the versions that have run, and not against the last request, whose image may never
//! have started.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_install::components::Program;
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::names::PART_LABEL;
use super::{Installation, Part, Stored, check, observe};

/// Major and minor.
pub(super) type Version = (u32, u32);
/// By component. There are two during an upgrade.
pub(super) type Ran = BTreeMap<String, BTreeSet<Version>>;

const GUARDED: [(Part, Program, &str); 2] =
    [(Part::Etcd, Program::Etcd, "etcd"), (Part::ApiServer, Program::KubeApiserver, "Kubernetes")];

/// From a tag such as `v1.34.3-eks` or `3.6.6-0`.
pub(super) fn version(image: &str) -> Option<Version> {
    let mut numbers = check::tag(image).trim_start_matches('v').split(['.', '-', '_']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// Takes in the versions of the ready pods. A component that has none keeps what is known of it.
pub(super) fn observe(ran: &mut Ran, pods: &[&Value]) {
    for (part, program, _) in GUARDED {
        let runs = |pod: &&&Value| {
            pod.label(PART_LABEL) == Some(part.name()) && observe::is_ready(pod) && !pod.is_terminating()
        };
        let containers = pods.iter().filter(runs).flat_map(|pod| pod.list_at(&["spec", "containers"]));
        let images: Vec<_> =
            containers.filter(|it| it["name"] == program.name()).map(|it| it.str_at(&["image"])).collect();
        if !images.is_empty() {
            ran.insert(part.name().into(), images.into_iter().filter_map(version).collect());
        }
    }
}

pub(super) fn refusals(stored: &Stored, wanted: &Installation) -> Vec<String> {
    let of = |installation: &Installation, part| {
        version(&installation.workloads().into_iter().find(|(own, _)| *own == part)?.1.image)
    };
    let refusal = |(part, _, name): (Part, Program, &str)| {
        let (to @ (major, minor), ran) = (of(wanted, part)?, &stored.settled.ran);
        // An earlier release recorded only its request, and has left no pod to tell more.
        let asked = of(&stored.installation, part).filter(|from| ran.is_empty() && stored.removed && *from < to);
        let mut known = ran.get(part.name()).into_iter().flatten().copied().chain(asked);
        let from = known.find(|from| from.0 != major || from.1.abs_diff(minor) > 1)?;
        let next = if from < to { from.1.saturating_add(1) } else { from.1.saturating_sub(1) };
        Some(format!(
            "{name} cannot go from {0}.{1} to {major}.{minor}, since it cannot skip a minor version; give an image of \
             {0}.{next} first, and wait until that is ready",
            from.0, from.1
        ))
    };
    GUARDED.into_iter().filter_map(refusal).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tests::{edited, local};

    fn pod(part: Part, container: &str, tag: &str) -> Value {
        let ready = if tag.ends_with('!') { "False" } else { "True" };
        json!({
            "metadata": {"labels": {PART_LABEL: part.name()}},
            "spec": {"containers": [{"name": "proxy", "image": "p:9.9"}, {"name": container, "image": format!("r:5000/a:{tag}")}]},
            "status": {"conditions": [{"type": "Ready", "status": ready}]},
        })
    }

    #[test]
    fn a_request_is_held_against_what_has_run() {
        // A pod whose tag ends in "!" is not ready.
        for (running, asked, expected) in [
            ("v1.33.4", "v1.34.0", ""),
            ("v1.33.4", "v1.32.0", ""),
            ("v1.33.4", "v1.35.2", "Kubernetes cannot go from 1.33 to 1.35"),
            ("v1.33.4", "v1.31.0", "an image of 1.32 first"),
            ("v1.33.4 v1.34.0", "v1.35.2", "from 1.33"),
            ("v1.33.4 v1.34.0!", "v1.35.2", "an image of 1.34 first"),
            ("v1.29.0!", "v1.35.2", ""),
            ("latest", "v1.35.2", ""),
            ("v1.33.4", "latest", ""),
        ] {
            let pods: Vec<_> = running.split(' ').map(|tag| pod(Part::ApiServer, "kube-apiserver", tag)).collect();
            let (mut stored, mut wanted) = (Stored::default(), edited(|_| ()));
            observe(&mut stored.settled.ran, &Vec::from_iter(&pods));
            observe(&mut stored.settled.ran, &[]);
            wanted.api_server.image = format!("a:{asked}");
            let found = refusals(&stored, &wanted).join("\n");
            assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{running} {asked}: {found}");
        }
    }

    #[test]
    fn etcd_is_guarded_too_and_so_is_what_an_earlier_release_has_removed() {
        let mut stored = Stored::default();
        observe(&mut stored.settled.ran, &[&pod(Part::Etcd, "etcd", "3.4.16-0")]);
        assert!(refusals(&stored, &edited(|_| ()))[0].contains("etcd cannot go from 3.4 to 3.6"));
        let installation = edited(|it| local(it).workload.image = "etcd:3.4.16".into());
        assert_eq!(refusals(&Stored { installation, removed: true, ..Stored::default() }, &edited(|_| ())).len(), 1);
    }
}
