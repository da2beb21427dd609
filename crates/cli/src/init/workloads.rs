//! The settings that every component has, and how those of Karmada's own components carry over to Flotilla.

use flotilla_hosted::{Etcd, Installation, Workload};
use flotilla_install::findings::Findings;

use super::catalog::{API_SERVER, CONTROLLERS, ETCD, FLOTILLA_AND_REPLACED, KARMADA_CONTROLLERS};
use super::given::{Entry, Given};
use super::request::labels;

const FLOTILLA: &str = FLOTILLA_AND_REPLACED[0];
/// The arguments of Karmada's controller manager that `flotilla serve` has too.
const SHARED_ARGUMENTS: [&str; 2] = ["--skipped-propagating-apis", "--skipped-propagating-namespaces"];

/// Each workload, with the start of its flags.
pub fn all(installation: &mut Installation) -> Vec<(&'static str, &mut Workload)> {
    let mut all = vec![
        (API_SERVER, &mut installation.api_server),
        (CONTROLLERS, &mut installation.controller_manager),
        (FLOTILLA, &mut installation.flotilla),
    ];
    if let Etcd::Local(local) = &mut installation.etcd {
        all.push((ETCD, &mut local.workload));
    }
    all
}

pub fn apply(given: &Given, installation: &mut Installation, findings: &mut Findings) {
    for (component, workload) in all(installation) {
        let sources = if component == FLOTILLA { &FLOTILLA_AND_REPLACED[..] } else { &[component] };
        replicas(given, sources, workload, findings);
        if let Some(entry) = prevailing(given, sources, "priority-class", findings) {
            workload.priority_class = entry.text().into();
        }
        let filled = |entry: &Entry| Some(entry.value.clone()).filter(|value| *value != serde_json::json!({}));
        if let Some(entry) = prevailing(given, sources, "resources", findings) {
            workload.resources = filled(entry);
        }
        if let Some(entry) = prevailing(given, sources, "affinity", findings) {
            workload.affinity = filled(entry);
        }
        if let Some(entry) = prevailing(given, sources, "tolerations", findings) {
            workload.tolerations = entry.value.as_array().cloned().unwrap_or_default();
        }
        let selectors = prevailing(given, sources, "node-selector", findings).into_iter();
        let selectors: Vec<_> = selectors.chain(given.get(&format!("{component}-node-selector-labels"))).collect();
        if !selectors.is_empty() {
            workload.node_selector = selectors.into_iter().flat_map(|entry| labels(entry, findings)).collect();
        }
        if let Some(entry) = given.get(&format!("{component}-extra-args")) {
            workload.extra_args.retain(|argument| component == FLOTILLA && SHARED_ARGUMENTS.contains(&name(argument)));
            arguments(entry, findings).into_iter().for_each(|argument| set(workload, argument));
        }
        sources.iter().skip(1).for_each(|replaced| carry_arguments(given, replaced, workload, findings));
    }
}

/// The entry of the first source that has one. The sources after the first are replaced components.
fn prevailing<'a>(given: &'a Given, sources: &[&str], end: &str, findings: &mut Findings) -> Option<&'a Entry> {
    let entries = || sources.iter().map(|source| given.get(&format!("{source}-{end}")));
    let first = entries().flatten().next()?;
    for entry in entries().skip(1).flatten() {
        findings.note(match entry.value == first.value {
            true => format!("{} is superseded, and carries over to Flotilla", entry.origin),
            false => format!("{} is superseded: Flotilla takes {}", entry.origin, first.origin),
        });
    }
    Some(first)
}

/// Flotilla is as available as the most available of the components that it replaces.
fn replicas(given: &Given, sources: &[&str], workload: &mut Workload, findings: &mut Findings) {
    let mut entries = sources.iter().map(|source| given.filled(&format!("{source}-replicas")));
    let own = entries.next().flatten().and_then(|entry| entry.number(findings));
    let replaced: Vec<_> = entries.flatten().collect();
    let largest = replaced.iter().filter_map(|entry| entry.number(findings)).max();
    workload.replicas = own.or(largest).unwrap_or(workload.replicas);
    for entry in replaced {
        findings.note(format!(
            "{} is superseded: Flotilla does that work, with replicas: {}",
            entry.origin, workload.replicas
        ));
    }
}

fn carry_arguments(given: &Given, replaced: &str, flotilla: &mut Workload, findings: &mut Findings) {
    let Some(entry) = given.get(&format!("{replaced}-extra-args")) else { return };
    let shares = replaced == KARMADA_CONTROLLERS;
    let own = given.get(&format!("{FLOTILLA}-extra-args")).map(Entry::list).unwrap_or_default();
    flotilla
        .extra_args
        .retain(|argument| !shares || own.contains(argument) || !SHARED_ARGUMENTS.contains(&name(argument)));
    let mut fates = Vec::new();
    for argument in arguments(entry, findings) {
        // Only names are shown, since a value may be a credential.
        let (name, value) = (name(&argument).to_owned(), argument.split_once('=').unwrap_or_default().1);
        let carried = name == "--feature-gates" || (shares && SHARED_ARGUMENTS.contains(&name.as_str()));
        fates.push(format!("{name} {}", if carried { "carries over to Flotilla" } else { "has no effect" }));
        if name == "--feature-gates" {
            let gate = |text: &str| {
                text.split_once('=').and_then(|(gate, on)| Some((gate.into(), on.to_lowercase().parse().ok()?)))
            };
            let gates: Option<Vec<_>> = value.split(',').filter(|text| !text.is_empty()).map(gate).collect();
            flotilla.feature_gates.extend(
                entry.accept(gates.ok_or("write each gate as NAME=true or NAME=false"), findings).unwrap_or_default(),
            );
        } else if carried && !own.iter().any(|own| self::name(own) == name) {
            set(flotilla, argument);
        }
    }
    if !fates.is_empty() {
        findings.note(format!("{} is superseded: {}", entry.origin, fates.join("; ")));
    }
}

fn arguments(entry: &Entry, findings: &mut Findings) -> Vec<String> {
    let is_sound = |argument: &String| {
        let word = name(argument).strip_prefix("--").unwrap_or_default();
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let (sound, unsound): (Vec<_>, Vec<_>) = entry.list().into_iter().partition(is_sound);
    if !unsound.is_empty() {
        findings.problem(format!("{}: write each argument as --name or --name=value", entry.origin));
    }
    sound
}

fn set(workload: &mut Workload, argument: String) {
    workload.extra_args.retain(|other| name(other) != name(&argument));
    workload.extra_args.push(argument);
    // Their order must not depend on the run that brought them, or a repeated run would restart the pods.
    workload.extra_args.sort();
}

pub fn name(argument: &str) -> &str {
    argument.split_once('=').map_or(argument, |(name, _)| name)
}
