//! What is wrong with a request, by itself and beside what is installed.

use std::net::IpAddr;

use flotilla_api::OLDEST_PLANE;
use flotilla_install::components::flag_name;
use flotilla_install::pki::SHORTEST_VALIDITY;
use flotilla_object::{ObjectExt, syntax};
use flotilla_runtime::ServerVersion;

use super::{BackupSchedule, Etcd, Installation, Part, ServiceType, Storage, Stored, Workload, skew};

/// A StatefulSet's name may have 52 characters, and a pod of the controller manager adds 24 to ours.
const LONGEST_NAME: usize = 39;
const MATCH_CONDITIONS: &str = "AdmissionWebhookMatchConditions";
const MOST_REPLICAS: u32 = 100;

/// All that is wrong with the request itself.
pub fn problems(wanted: &Installation) -> Vec<String> {
    let of_etcd = of_etcd(&wanted.etcd).into_iter().map(|problem| format!("etcd: {problem}"));
    problems_beside_etcd(wanted).into_iter().chain(of_etcd).collect()
}

pub(super) fn problems_beside_etcd(wanted: &Installation) -> Vec<String> {
    let mut found = Vec::new();
    let mut note = |what: &str, result: Result<(), String>| found.extend(result.err().map(|it| format!("{what} {it}")));
    let name = &wanted.name;
    note("the name", syntax::dns_label(name));
    let fits = name.len() <= LONGEST_NAME && !name.starts_with(|c: char| c.is_ascii_digit());
    note(
        "the name",
        holds(fits, format!("{name:?} must start with a letter, and have at most {LONGEST_NAME} characters")),
    );
    note("the namespace", syntax::dns_label(&wanted.namespace));
    note("the DNS domain", syntax::dns_subdomain(&wanted.dns_domain));
    let subnet = &wanted.service_subnet;
    note("the service subnet", holds(subnet.split(',').all(is_range), format!("{subnet:?} must be like 10.96.0.0/12")));
    let lasts = wanted.certificates.validity >= SHORTEST_VALIDITY;
    note("certificates", holds(lasts, format!("must be valid for at least {} s", SHORTEST_VALIDITY.as_secs())));
    let etcd_sans = wanted.local_etcd().into_iter().flat_map(|etcd| &etcd.sans);
    for san in wanted.certificates.sans.iter().chain(etcd_sans).filter(|san| san.parse::<IpAddr>().is_err()) {
        note("the certificate name", syntax::dns_subdomain(&san.trim_start_matches("*.").to_ascii_lowercase()));
    }
    let (exposure, kind) = (&wanted.exposure, wanted.exposure.service_type);
    let (port, class) = (exposure.node_port.is_some(), exposure.load_balancer_class.is_some());
    note("a node port", holds(!port || kind != ServiceType::ClusterIp, "needs a NodePort or LoadBalancer Service"));
    note("a load balancer class", holds(!class || kind == ServiceType::LoadBalancer, "needs a LoadBalancer Service"));
    for (part, workload) in wanted.workloads() {
        found.extend(of_workload(part, workload).into_iter().map(|problem| format!("{}: {problem}", part.name())));
    }
    found.extend(wanted.backup.iter().flat_map(BackupSchedule::problems).map(|problem| format!("backup.{problem}")));
    found
}

fn of_workload(part: Part, workload: &Workload) -> Vec<String> {
    let Workload { image, image_pull_policy: policy, replicas, .. } = workload;
    let version = ServerVersion(tag(image).into());
    let is_old = matches!(part, Part::ApiServer | Part::Controllers)
        && version.0.starts_with("v1.")
        && (1..OLDEST_PLANE).contains(&version.minor());
    let bounds = |budget: &serde_json::Value| ["minAvailable", "maxUnavailable"].map(|key| budget.at(&[key]).is_some());
    let mut results = vec![
        holds(!image.is_empty(), "no image is named"),
        holds(!image.contains(char::is_whitespace), format!("the image {image:?} has a space in it")),
        holds(!is_old, format!("{version} is too old; a control plane needs Kubernetes 1.{OLDEST_PLANE} or later")),
        holds(
            workload.feature_gates.get(MATCH_CONDITIONS) != Some(&false),
            format!("the feature gate {MATCH_CONDITIONS} cannot be turned off; admission depends on it"),
        ),
        holds(
            matches!(policy.as_str(), "Always" | "IfNotPresent" | "Never"),
            format!("the pull policy {policy:?} must be Always, IfNotPresent or Never"),
        ),
        match part {
            Part::Etcd => holds(matches!(replicas, 1 | 3), format!("there must be 1 or 3 members, not {replicas}")),
            _ => holds(
                (1..=MOST_REPLICAS).contains(replicas),
                format!("there must be from 1 to {MOST_REPLICAS} replicas, not {replicas}"),
            ),
        },
        holds(
            workload.disruption_budget.as_ref().map(bounds).is_none_or(|[least, most]| least != most),
            "a disruption budget needs exactly one of minAvailable and maxUnavailable",
        ),
    ];
    for (key, value) in workload.labels.iter().chain(&workload.node_selector) {
        results.push(syntax::label_key(key).and(syntax::label_value(value)).map_err(|it| format!("the label {it}")));
    }
    for key in workload.labels.keys().chain(workload.annotations.keys()) {
        results.push(holds(!key.starts_with("flotilla.io/"), format!("the key {key} is reserved")));
    }
    let wiring: &[&str] = match part {
        Part::Etcd => &["name", "data-dir", "initial-cluster", "listen-metrics-urls", "config-file"],
        Part::ApiServer => &["secure-port", "etcd-servers"],
        Part::Flotilla => &["listen", "status-listen", "leader-identity"],
        Part::Controllers => &["secure-port"],
        Part::EtcdData | Part::Keeper | Part::Backup => &[],
    };
    for (index, arg) in workload.extra_args.iter().enumerate() {
        // The argument itself is not quoted, since a stray value may be a secret.
        results.push(holds(arg.starts_with('-'), format!("extra argument {} must be like --name=value", index + 1)));
        let name = flag_name(arg);
        results.push(holds(!wiring.contains(&name), format!("--{name} cannot be set; the installation depends on it")));
    }
    results.into_iter().filter_map(Result::err).collect()
}

fn of_etcd(etcd: &Etcd) -> Vec<String> {
    let results = match etcd {
        Etcd::External(external) => {
            let is_url = |url: &String| ["http://", "https://"].iter().any(|scheme| url.starts_with(scheme));
            let paired = external.tls.as_ref().is_none_or(|tls| tls.certificate.is_empty() == tls.key.is_empty());
            vec![
                holds(!external.servers.is_empty(), "no server is named"),
                holds(external.servers.iter().all(is_url), "each server must start with https:// or http://"),
                holds(paired, "a client certificate and its key go together"),
            ]
        }
        Etcd::Local(local) => vec![match &local.storage {
            Storage::HostPath { path } => holds(
                path.starts_with('/') && !path.split('/').any(|part| part == ".."),
                format!("the host path {path:?} must be absolute, with no '..'"),
            ),
            Storage::Claim { template } => holds(
                template.at(&["spec", "resources", "requests", "storage"]).is_some(),
                "the claim needs a size, in spec.resources.requests.storage",
            )
            .and(holds(
                local.workload.replicas == 1 || template.at(&["spec", "volumeName"]).is_none(),
                "three members cannot share the claim's volumeName",
            )),
            Storage::EmptyDir { .. } => holds(
                local.workload.replicas != 3,
                "three members need a host path or claims, because one that lost its emptyDir could not rejoin",
            ),
        }],
    };
    results.into_iter().filter_map(Result::err).collect()
}

/// What forbids going from `stored` to `wanted`.
pub fn conflicts(stored: &Stored, wanted: &Installation) -> Vec<String> {
    let mut found = Vec::from_iter(foreign(stored, wanted));
    if stored.started {
        let remedy = "keep it as it is, or back etcd up, purge the installation and restore into a new one";
        let changes = data_changes(&stored.installation, wanted).into_iter();
        found.extend(changes.map(|change| format!("changing {change} would lose the control plane's data; {remedy}")));
        found.extend(skew::refusals(stored, wanted));
    }
    found
}

/// Any front end may take up, or purge, what another has removed.
pub(super) fn foreign(stored: &Stored, wanted: &Installation) -> Option<String> {
    let Installation { name, namespace, manager, .. } = &stored.installation;
    (*manager != wanted.manager && !stored.removed).then(|| {
        format!("the control plane {namespace}/{name} belongs to {manager}; change or remove it there, or use another namespace")
    })
}

/// The differences that would part the API server from its data.
pub(super) fn data_changes(old: &Installation, new: &Installation) -> Vec<String> {
    let changed = |what: &str, of: fn(&Installation) -> String| {
        let (from, to) = (of(old), of(new));
        (from != to).then(|| format!("{what} from {from} to {to}"))
    };
    let mut found = Vec::from_iter(changed("etcd's storage", storage));
    found.extend(changed("etcd's key prefix", prefix));
    let (Some(before), Some(after)) = (old.local_etcd(), new.local_etcd()) else { return found };
    found.extend(changed("the number of etcd's members", |it| it.members().len().to_string()));
    if before.workload.replicas > 1 {
        found.extend(changed("the DNS domain, by which etcd's members know each other,", |it| it.dns_domain.clone()));
    }
    if let (Storage::EmptyDir { .. }, Storage::EmptyDir { .. }) = (&before.storage, &after.storage)
        && (before.workload != after.workload || before.storage != after.storage)
    {
        found.push("the pod of an etcd that keeps its data in an emptyDir".into());
    }
    found
}

fn storage(installation: &Installation) -> String {
    match installation.local_etcd().map(|etcd| &etcd.storage) {
        None => "an external etcd".into(),
        Some(Storage::HostPath { path }) => format!("the host path {}", path.trim_end_matches('/')),
        Some(Storage::EmptyDir { .. }) => "an emptyDir".into(),
        Some(Storage::Claim { template }) => {
            // A claim may grow, and nothing else about it may change.
            let mut spec = super::members::claim_spec(template);
            spec.remove_at(&["resources"]);
            format!("the claim {spec}")
        }
    }
}

fn prefix(installation: &Installation) -> String {
    let extra = installation.api_server.extra_args.iter().rev().find_map(|arg| arg.strip_prefix("--etcd-prefix="));
    format!("/{}", extra.unwrap_or(installation.etcd.prefix()).trim_matches('/'))
}

/// The tag of an image; empty if it has none.
pub(super) fn tag(image: &str) -> &str {
    let named = image.split_once('@').map_or(image, |(named, _)| named);
    named.rsplit_once(':').map(|(_, tag)| tag).filter(|tag| !tag.contains('/')).unwrap_or_default()
}

fn is_range(text: &str) -> bool {
    text.split_once('/').is_some_and(|(address, bits)| match (address.parse::<IpAddr>(), bits.parse::<u8>()) {
        (Ok(address), Ok(bits)) => bits < if address.is_ipv4() { 32 } else { 128 },
        _ => false,
    })
}

fn holds(condition: bool, problem: impl Into<String>) -> Result<(), String> {
    if condition { Ok(()) } else { Err(problem.into()) }
}
