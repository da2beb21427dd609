//! The versions that the images' tags promise.

use flotilla_api::OLDEST_PLANE;
use flotilla_install::findings::Findings;

use crate::Installation;
use crate::skew::version as of;

const OLDEST_ETCD: (u32, u32) = (3, 4);

/// That Kubernetes is too old is among the request's own problems.
pub(super) fn check(wanted: &Installation, stored: Option<&Installation>, findings: &mut Findings) {
    let etcd = wanted.local_etcd().map(|etcd| &etcd.workload.image);
    if let Some(image) = etcd.filter(|image| of(image).is_some_and(|version| version < OLDEST_ETCD)) {
        findings.problem(format!("{image} is too old; use etcd 3.4 or later"));
    }
    let floor = format!("1.{OLDEST_PLANE}");
    let kubernetes = [&wanted.api_server.image, &wanted.controller_manager.image].map(|image| (image, &*floor));
    for (image, oldest) in
        kubernetes.into_iter().chain(etcd.map(|image| (image, "3.4"))).filter(|(image, _)| of(image).is_none())
    {
        findings.note(format!("the tag of {image} does not tell its version, which must be {oldest} or later"));
    }
    let Some(server) = of(&wanted.api_server.image) else { return };
    if of(&wanted.controller_manager.image).is_some_and(|manager| manager > server) {
        findings.problem(format!(
            "{} is newer than {}, which Kubernetes does not support; use one version for both",
            wanted.controller_manager.image, wanted.api_server.image
        ));
    }
    // No problem yet, since the earlier image may be one that never ran. The reconcile asks the pods.
    if let Some((_, earlier)) = stored.and_then(|stored| of(&stored.api_server.image))
        && !(earlier..=earlier.saturating_add(1)).contains(&server.1)
    {
        findings.note(format!(
            "the API server goes from 1.{earlier} to 1.{}, but Kubernetes supports only upgrades by one minor version",
            server.1
        ));
    }
}
