//! Whether the API server answers, and how much of it could be seen.

use std::collections::BTreeMap;

use flotilla_runtime::ApiError;

use super::{Facts, Notes, some_of};

pub(super) fn judge(facts: &Facts, notes: &mut Notes) {
    let server = &facts.server;
    match &facts.unusable {
        Some(error) if error.code() == Some(401) => notes.fault(
            format!("{server} refuses the kubeconfig's credentials: {error}"),
            "get a current kubeconfig; `flotilla certs renew` writes one for an installation of Flotilla",
        ),
        Some(error) if error.to_string().to_lowercase().contains("certificate") => notes.fault(
            error.to_string(),
            "check that the kubeconfig is this control plane's; if a certificate has expired, renew it (`flotilla certs renew`)",
        ),
        Some(error) => notes.fault(error.to_string(), "check the kubeconfig's address, and that the API server and its etcd run"),
        None => {}
    }
    if facts.is_ordinary_cluster() {
        notes.fault(
            format!("{server} has none of Karmada's CRDs, so it is an ordinary cluster or an unfinished control plane"),
            "name the control plane with --kubeconfig and --karmada-context; if this is it, start `flotilla serve` or apply Karmada's CRDs",
        );
    }
    if facts.unready {
        notes.fault(
            "the API server is not ready",
            "`kubectl get --raw '/readyz?verbose'` names the part that fails, which is most often etcd",
        );
    }
    let mut unread = BTreeMap::<Option<u16>, (Vec<&str>, &ApiError)>::new();
    for (what, error) in &facts.unread {
        unread.entry(error.code()).or_insert((Vec::new(), error)).0.push(what);
    }
    for (code, (mut names, error)) in unread {
        names.dedup();
        let problem = format!("cannot read {}: {error}", some_of(&names));
        match code {
            Some(403) => notes.warn(problem, "use an administrator's kubeconfig to have them examined"),
            _ => notes.fault(
                problem,
                "see the API server's log, and any APIService named here; if it is only slow, raise --timeout",
            ),
        }
    }
}
