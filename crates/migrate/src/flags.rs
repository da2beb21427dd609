//! From the flags of Karmada's programs to those of `flotilla serve`, and to what has no counterpart.

use flotilla_api::gates::QUOTA;
use flotilla_install::addons::Addon;
use flotilla_plan::settings::Settings;

use crate::Finding;

pub const CONTROLLER_MANAGER: &str = "karmada-controller-manager";
pub const SCHEDULER: &str = "karmada-scheduler";
pub const WEBHOOK: &str = "karmada-webhook";
pub const AGGREGATED: [&str; 2] = ["karmada-aggregated-apiserver", "karmada-search"];
const DESCHEDULER: &str = "karmada-descheduler";
const OTHERS: [&str; 2] = ["karmada-metrics-adapter", "karmada-scheduler-estimator"];

/// They mean the same to `serve`.
const CARRIED: [&str; 4] =
    ["skipped-propagating-apis", "skipped-propagating-namespaces", "resource-eviction-rate", "unschedulable-threshold"];
const SWITCHED: [&str; 2] = ["hpaScaleTargetMarker", "deploymentReplicasSyncer"];
/// What the names of flags start with that are about the process, and not about what it decides.
const HOUSEKEEPING: [&str; 22] = [
    "kubeconfig",
    "master",
    "leader-elect",
    "bind-address",
    "secure-port",
    "cert-dir",
    "tls-",
    "metrics-",
    "health-",
    "log",
    "vmodule",
    "enable-pprof",
    "profiling-",
    "concurrent-",
    "rate-limiter-",
    "kube-api-",
    "cluster-api-",
    "cluster-cache-",
    "cluster-status-update-frequency",
    "resync-period",
    "enable-scheduler-estimator",
    "scheduler-estimator-",
];

/// One container of Karmada's.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub name: &'static str,
    flags: Vec<(String, String)>,
}

#[derive(Debug, Default)]
pub struct Translation {
    pub arguments: Vec<String>,
    pub settings: Settings,
    pub findings: Vec<Finding>,
}

impl Program {
    /// `None` for a command that Flotilla does not replace, such as a second scheduler.
    pub fn of(command: &[&str]) -> Option<Self> {
        let (path, words) = command.split_first()?;
        let known = [CONTROLLER_MANAGER, SCHEDULER, WEBHOOK, DESCHEDULER].into_iter().chain(AGGREGATED).chain(OTHERS);
        let name = known.into_iter().find(|name| path.rsplit('/').next() == Some(name))?;
        let (mut flags, mut words) = (Vec::new(), words.iter().peekable());
        while let Some(word) = words.next() {
            let flag = word.trim_start_matches('-');
            let (flag, value) = flag
                .split_once('=')
                .unwrap_or_else(|| (flag, words.next_if(|next| !next.starts_with("--")).map_or("true", |value| value)));
            flags.push((flag.to_owned(), value.to_owned()));
        }
        let program = Self { name, flags };
        program
            .flag("scheduler-name")
            .is_none_or(|name| name == flotilla_api::policy::DEFAULT_SCHEDULER)
            .then_some(program)
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().rfind(|(flag, _)| flag == name).map(|(_, value)| value.as_str())
    }
}

pub fn translate(programs: &[&Program]) -> Translation {
    let mut it = Translation::default();
    for program in programs {
        it.arguments.extend(Addon::find(program.name).filter(|_| program.name != OTHERS[1]).map(Addon::serve_argument));
        if [CONTROLLER_MANAGER, SCHEDULER, WEBHOOK, DESCHEDULER].contains(&program.name) {
            program.flags.iter().for_each(|(flag, value)| it.take(program.name, flag, value));
        }
    }
    it
}

impl Translation {
    fn take(&mut self, program: &str, flag: &str, value: &str) {
        let entries = || value.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        match flag {
            _ if CARRIED.contains(&flag) => {
                self.arguments.push(format!("--{flag}={value}"));
                match flag {
                    "skipped-propagating-apis" => self.settings.skipped_apis = value.into(),
                    "skipped-propagating-namespaces" => {
                        self.settings.skipped_namespaces = entries().map(Into::into).collect()
                    }
                    _ => {}
                }
            }
            "controllers" => {
                for entry in entries().filter(|entry| *entry != "*") {
                    if SWITCHED.contains(&entry.trim_start_matches('-')) {
                        self.arguments.push(format!("--controllers={entry}"));
                    } else if let Some(off) = entry.strip_prefix('-') {
                        self.note(format!("{program} has its controller {off} turned off, and Flotilla's always runs"));
                    }
                }
                if !entries().any(|entry| entry == "*") {
                    self.note(format!("{program} runs only some of its controllers, and Flotilla runs all"));
                }
            }
            "feature-gates" => {
                for (gate, on) in entries().filter_map(|entry| entry.split_once('=')) {
                    if [QUOTA, "AllAlpha"].contains(&gate) && program == CONTROLLER_MANAGER {
                        self.arguments.push(format!("--feature-gates={gate}={on}"));
                        self.settings.enforce_quota = on == "true";
                    } else if on == "false" && gate != QUOTA {
                        self.note(format!("{program} has the gate {gate} off, and Flotilla does what objects ask for"));
                    }
                }
            }
            "plugins" if value != "*" => {
                self.note(format!(
                    "{program} has --plugins={value}, and Flotilla's scheduler has no plugins to switch"
                ));
            }
            "v"
            | "plugins"
            | "scheduler-name"
            | "enable-no-execute-taint-eviction"
            | "allow-no-execute-taint-policy" => {}
            _ if HOUSEKEEPING.iter().any(|start| flag.starts_with(start)) => {}
            // Its value may be a credential.
            _ => self.note(format!("{program} has the flag --{flag}, which Flotilla has no counterpart to")),
        }
    }

    fn note(&mut self, message: String) {
        self.findings.push(Finding::note(message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(command: &str) -> Option<Program> {
        Program::of(&Vec::from_iter(command.split_whitespace()))
    }

    #[test]
    fn only_what_flotilla_replaces_is_karmadas() {
        for (command, expected) in [
            ("/bin/karmada-scheduler --scheduler-name=default-scheduler", Some(SCHEDULER)),
            ("/bin/karmada-scheduler --scheduler-name mine", None),
            ("karmada-webhook", Some(WEBHOOK)),
            ("kube-controller-manager", None),
            ("/bin/karmada-agent", None),
        ] {
            assert_eq!(program(command).map(|it| it.name), expected, "{command}");
        }
    }

    #[test]
    fn each_flag_is_carried_over_or_named_unless_it_is_about_the_process() {
        let commands = [
            "/bin/karmada-controller-manager --kubeconfig /etc/k --v=2 --leader-elect --controllers=*,-namespace,hpaScaleTargetMarker \
             --skipped-propagating-namespaces=kube-.*,ops --feature-gates=FederatedQuotaEnforcement=true,Failover=true \
             --graceful-eviction-timeout=1m",
            "/bin/karmada-scheduler --plugins=*,-ClusterLocality --enable-scheduler-estimator=true",
            "/bin/karmada-descheduler --unschedulable-threshold=2m",
            "/bin/karmada-scheduler-estimator --cluster-name=east",
        ];
        let programs = commands.map(|command| program(command).unwrap());
        assert_eq!(programs[0].flag("kubeconfig"), Some("/etc/k"));
        let Translation { arguments, settings, findings } = translate(&Vec::from_iter(&programs));
        let expected = "--controllers=hpaScaleTargetMarker --skipped-propagating-namespaces=kube-.*,ops \
            --feature-gates=FederatedQuotaEnforcement=true --addons=karmada-descheduler --unschedulable-threshold=2m";
        assert_eq!(arguments.join(" "), expected);
        assert_eq!((settings.enforce_quota, settings.skipped_namespaces), (true, vec!["kube-.*".into(), "ops".into()]));
        assert_eq!(findings.len(), 3);
        for (finding, named) in findings.iter().zip(["namespace", "--graceful-eviction-timeout", "-ClusterLocality"]) {
            assert!(finding.message.contains(named), "{finding:?}");
        }
    }
}
