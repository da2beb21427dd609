//! One Deployment of Flotilla, from the settings of the seven components that it replaces.

use std::collections::BTreeMap;

use flotilla_api::gates;
use flotilla_api::operator::{self as api, DEFAULT_PRIORITY_CLASS, Pods, Program};
use flotilla_install::addons::{Addon, Support};
use flotilla_object::StringMap;

use super::{Conversion, flag, is_set};

/// The flags of Karmada's controller manager that `flotilla serve` has too, and one of its own.
const SHARED_FLAGS: [&str; 3] = ["skipped-propagating-apis", "skipped-propagating-namespaces", "log-format"];
const MANAGER: &str = "spec.components.karmadaControllerManager";

/// A replaced component that the spec names.
struct Source<'a> {
    field: String,
    program: &'a Program,
    gates: Option<&'a BTreeMap<String, bool>>,
    addon: Option<&'static Addon>,
}

/// In the order in which they prevail.
fn sources(all: &api::Components) -> Vec<Source<'_>> {
    let gated = [
        ("karmadaControllerManager", all.karmada_controller_manager.as_ref().map(|manager| &manager.gated)),
        ("karmadaScheduler", all.karmada_scheduler.as_ref()),
        ("karmadaAggregatedAPIServer", all.karmada_aggregated_api_server.as_ref().map(|server| &server.gated)),
    ];
    let plain = [
        ("karmadaWebhook", &all.karmada_webhook, None),
        ("karmadaDescheduler", &all.karmada_descheduler, Addon::find("descheduler")),
        ("karmadaSearch", &all.karmada_search, Addon::find("search")),
        ("karmadaMetricsAdapter", &all.karmada_metrics_adapter, Addon::find("metrics-adapter")),
    ];
    let field = |name| format!("spec.components.{name}");
    let gated = gated.into_iter().filter_map(|(name, given)| {
        given.map(|given| Source {
            field: field(name),
            program: &given.program,
            gates: Some(&given.feature_gates),
            addon: None,
        })
    });
    let plain = plain.into_iter().filter_map(|(name, given, addon)| {
        given.as_ref().map(|program| Source { field: field(name), program, gates: None, addon })
    });
    gated.chain(plain).collect()
}

impl Conversion {
    pub(super) fn flotilla(&mut self, spec: &api::KarmadaSpec, components: &api::Components, image: &str) {
        let sources = sources(components);
        for Source { field, program, addon, .. } in &sources {
            // For its refusals, which name this component rather than the merged one.
            self.workload(field, &program.pods, String::new());
            let named = [("imageRepository", &program.pods.image_repository), ("imageTag", &program.pods.image_tag)];
            for (name, _) in named.iter().filter(|(_, value)| !value.is_empty()) {
                self.supersede(format!("{field}.{name}"), format!("Flotilla does this work, from the image {image}"));
            }
            if let Some(addon) = addon {
                self.installation.addons.insert(addon.name.into(), vec![addon.serve_argument()]);
                if !matches!(addon.support, Support::Switched(_)) {
                    self.supersede(field, addon.caveat());
                }
            }
        }
        let (pods, refusals) = (self.merge(&sources), self.problems.len());
        self.installation.flotilla = self.workload(MANAGER, &pods, image.into());
        self.unset.flotilla = pods.replicas.is_none();
        self.problems.truncate(refusals);
        self.flags(&sources);
        self.gates(&sources, &spec.feature_gates);

        if components.karmada_aggregated_api_server.as_ref().is_some_and(|server| !server.cert_sans.is_empty()) {
            self.supersede("spec.components.karmadaAggregatedAPIServer.certSANs", "only the API server calls Flotilla");
        }
        let controllers = components.karmada_controller_manager.iter().flat_map(|manager| &manager.controllers);
        for name in controllers.filter(|name| *name != "*") {
            let problem = format!("Flotilla's controllers cannot be switched one by one; remove {name:?}");
            self.refuse(&format!("{MANAGER}.controllers"), &problem);
        }
    }

    fn merge(&mut self, sources: &[Source]) -> Pods {
        let all = || sources.iter().map(|source| &source.program.pods);
        // Flotilla is as available as the most available of them.
        let replicas = all().filter_map(|pods| pods.replicas).max();
        for source in sources.iter().filter(|source| source.program.pods.replicas.is_some_and(|n| Some(n) != replicas))
        {
            let reason = format!("Flotilla runs {}, the most that any of its parts asks for", replicas.unwrap_or(1));
            self.supersede(format!("{}.replicas", source.field), reason);
        }
        let mut tolerations = Vec::new();
        for toleration in all().flat_map(|pods| &pods.tolerations) {
            if !tolerations.contains(toleration) {
                tolerations.push(toleration.clone());
            }
        }
        let policy = |pods: &Pods| Some(pods.image_pull_policy.clone()).filter(|policy| !policy.is_empty());
        // The API server fills in the default, so it is no sign of a choice.
        let class = |pods: &Pods| Some(pods.priority_class_name.clone()).filter(|name| name != DEFAULT_PRIORITY_CLASS);
        let default_class = if sources.is_empty() { "" } else { DEFAULT_PRIORITY_CLASS };
        Pods {
            replicas,
            tolerations,
            image_pull_policy: self.first(sources, "imagePullPolicy", policy).unwrap_or_default(),
            priority_class_name: self.first(sources, "priorityClassName", class).unwrap_or(default_class.into()),
            resources: self.first(sources, "resources", |pods| pods.resources.clone().filter(is_set)),
            affinity: self.first(sources, "affinity", |pods| pods.affinity.clone().filter(is_set)),
            pod_disruption_budget_config: self
                .first(sources, "podDisruptionBudgetConfig", |pods| pods.pod_disruption_budget_config.clone()),
            labels: self.union(sources, "labels", |pods| &pods.labels),
            annotations: self.union(sources, "annotations", |pods| &pods.annotations),
            node_selector: self.union(sources, "nodeSelector", |pods| &pods.node_selector),
            ..Pods::default()
        }
    }

    /// The value of the first source that has one. Those that differ from it are superseded.
    fn first<T: PartialEq>(&mut self, sources: &[Source], name: &str, pick: impl Fn(&Pods) -> Option<T>) -> Option<T> {
        let mut set = sources.iter().filter_map(|source| Some((&source.field, pick(&source.program.pods)?)));
        let (winner, value) = set.next()?;
        for (loser, _) in set.filter(|(_, other)| *other != value) {
            self.supersede(format!("{loser}.{name}"), format!("Flotilla takes that of {winner}"));
        }
        Some(value)
    }

    fn union(&mut self, sources: &[Source], name: &str, pick: impl Fn(&Pods) -> &StringMap) -> StringMap {
        let mut all: StringMap = sources.iter().flat_map(|source| pick(&source.program.pods).clone()).collect();
        for (key, value) in &mut all {
            let chosen = self.first(sources, &format!("{name}[{key}]"), |pods| pick(pods).get(key).cloned());
            *value = chosen.unwrap_or_default();
        }
        all
    }

    fn flags(&mut self, sources: &[Source]) {
        for Source { field, program, .. } in sources {
            for (name, value) in &program.extra_args {
                let path = format!("{field}.extraArgs[{name}]");
                match name.trim_start_matches('-') {
                    name if field == MANAGER && SHARED_FLAGS.contains(&name) => {
                        self.installation.flotilla.extra_args.push(flag(name, value));
                    }
                    "feature-gates" => self.refuse(&path, "use the field featureGates"),
                    "controllers" if value != "*" => {
                        self.refuse(&path, "Flotilla's controllers cannot be switched one by one");
                    }
                    _ => self.supersede(path, "Flotilla has no such flag"),
                }
            }
        }
    }

    fn gates(&mut self, sources: &[Source], common: &BTreeMap<String, bool>) {
        let own = sources.iter().filter_map(|source| Some((source.field.as_str(), source.gates?)));
        for (field, set) in own.chain([("spec", common)]) {
            for (name, on) in set {
                let path = format!("{field}.featureGates[{name}]");
                if !gates::KNOWN.contains(&name.as_str()) {
                    self.refuse(&path, &format!("there is no such gate; the gates are {}", gates::KNOWN.join(", ")));
                } else if name != gates::QUOTA {
                    self.supersede(path, "no field of the API is behind a gate");
                } else if *self.installation.flotilla.feature_gates.entry(name.clone()).or_insert(*on) != *on {
                    self.supersede(path, "another component sets it otherwise");
                }
            }
        }
    }
}
