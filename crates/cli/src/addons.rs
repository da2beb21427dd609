//! `flotilla addons`.

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches};
use flotilla_hosted::{self as hosted, Installation, Manager};
use flotilla_install::addons::{ALL, Addon, Support};
use flotilla_install::progress::Progress;

use crate::host::HostFlags;
use crate::init;
use crate::terminal::{Steps, say, table};

/// Switch Karmada's addons, which run inside `flotilla serve`
#[derive(Debug, clap::Args)]
#[group(id = "addons")]
#[command(after_help = "Examples:
  flotilla addons list
  flotilla addons enable all
  flotilla addons disable karmada-search")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    host: HostFlags,
    #[command(flatten)]
    superseded: Superseded<false>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Switch addons on
    Enable(Enable),
    /// Switch addons off
    Disable {
        #[arg(required = true, value_name = "ADDON|all")]
        names: Vec<String>,
        /// Accepted as karmadactl takes it; nothing is asked, since no data is deleted
        #[arg(long, short, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        force: Option<bool>,
    },
    /// Show each addon's switch, and what it does in this version
    List,
}

#[derive(Debug, clap::Args)]
struct Enable {
    #[arg(required = true, value_name = "ADDON|all")]
    names: Vec<String>,
    /// Seconds to wait for Flotilla's pods; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 120)]
    pod_timeout: u32,
    /// Raise Flotilla's replicas to this, as do the next three
    #[arg(long, value_name = "N")]
    karmada_descheduler_replicas: Option<u32>,
    #[arg(long, value_name = "N")]
    karmada_estimator_replicas: Option<u32>,
    #[arg(long, value_name = "N")]
    karmada_metrics_adapter_replicas: Option<u32>,
    #[arg(long, value_name = "N")]
    karmada_search_replicas: Option<u32>,
    #[command(flatten)]
    superseded: Superseded<true>,
}

const INSIDE: &str = "the addons run in Flotilla's pods";
const ON_HOST: &str = "the switches are kept on the host";
const JOINED: &str = "every member is estimated, with the credentials that it joined with";

/// karmadactl's flags that have nothing to set here: whether only `enable` has each, and why it is not needed.
const SUPERSEDED: [(&str, bool, &str); 16] = [
    ("karmada-kubeconfig", false, ON_HOST),
    ("karmada-context", false, ON_HOST),
    ("cluster", false, JOINED),
    ("member-kubeconfig", true, JOINED),
    ("member-context", true, JOINED),
    ("apiservice-timeout", true, "--pod-timeout covers the whole wait"),
    ("host-cluster-domain", true, "the domain given to `init` holds"),
    ("private-image-registry", true, INSIDE),
    ("karmada-descheduler-image", true, INSIDE),
    ("karmada-scheduler-estimator-image", true, INSIDE),
    ("karmada-metrics-adapter-image", true, INSIDE),
    ("karmada-search-image", true, INSIDE),
    ("descheduler-priority-class", true, INSIDE),
    ("estimator-priority-class", true, INSIDE),
    ("metrics-adapter-priority-class", true, INSIDE),
    ("search-priority-class", true, INSIDE),
];

/// A note for each such flag that was given.
#[derive(Debug)]
struct Superseded<const ENABLE: bool>(Vec<String>);

impl<const ENABLE: bool> Superseded<ENABLE> {
    fn flags() -> impl Iterator<Item = (&'static str, &'static str)> {
        SUPERSEDED.into_iter().filter(|(_, enable, _)| *enable == ENABLE).map(|(flag, _, why)| (flag, why))
    }
}

impl<const ENABLE: bool> clap::Args for Superseded<ENABLE> {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(Self::flags().map(|(flag, why)| {
            let arg = Arg::new(flag).long(flag).short((flag == "cluster").then_some('C')).value_name("TEXT");
            arg.global(!ENABLE).help(format!("Not needed: {why}")).help_heading("Superseded")
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl<const ENABLE: bool> clap::FromArgMatches for Superseded<ENABLE> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = Self::flags().filter(|(flag, _)| matches.contains_id(flag));
        Ok(Self(given.map(|(flag, why)| format!("--{flag} is superseded: {why}")).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

pub async fn run(Args { action, host, superseded }: Args) -> Result<()> {
    let steps = Steps::default();
    let named = match &action {
        Action::Enable(Enable { names, .. }) | Action::Disable { names, .. } => select(names)?,
        Action::List => ALL.iter().collect(),
    };
    let (client, stored) = host.find().await?;
    let absent = || {
        format!(
            "there is no control plane in the namespace {}; run `flotilla init`, or name its namespace with -n",
            host.namespace
        )
    };
    let stored = stored.filter(|stored| !stored.removed).with_context(absent)?.installation;
    superseded.0.iter().for_each(|note| steps.note(note));

    let (mut wanted, mut seconds) = (stored.clone(), 120);
    match &action {
        Action::Enable(enable) => {
            enable.apply(&named, &mut wanted).iter().for_each(|note| steps.note(note));
            seconds = enable.pod_timeout;
        }
        Action::Disable { .. } => wanted.addons.retain(|name, _| named.iter().all(|addon| addon.name != name)),
        Action::List => {}
    }
    if !matches!(action, Action::List) {
        ensure!(
            stored.manager == Manager::Init,
            "this control plane is the operator's; switch addons in its Karmada resource"
        );
        hosted::run(&client, &wanted, &steps, init::timeout(seconds)).await?;
    }
    say(listing(&named, &wanted));
    Ok(())
}

impl Enable {
    /// Returns the notes for the user.
    fn apply(&self, named: &[&Addon], installation: &mut Installation) -> Vec<String> {
        for addon in named.iter().filter(|addon| addon.support != Support::AlwaysOn) {
            installation.addons.entry(addon.name.into()).or_insert_with(|| vec![addon.serve_argument()]);
        }
        let asked = [
            ("descheduler", self.karmada_descheduler_replicas),
            ("estimator", self.karmada_estimator_replicas),
            ("metrics-adapter", self.karmada_metrics_adapter_replicas),
            ("search", self.karmada_search_replicas),
        ];
        let replicas = &mut installation.flotilla.replicas;
        *replicas = asked.iter().filter_map(|(_, count)| *count).fold(*replicas, u32::max);
        let given = asked.iter().filter(|(_, count)| count.is_some());
        let notes = given
            .map(|(addon, _)| format!("--karmada-{addon}-replicas is superseded: {INSIDE}, with replicas: {replicas}"));
        notes.chain(self.superseded.0.iter().cloned()).collect()
    }
}

fn select(names: &[String]) -> Result<Vec<&'static Addon>> {
    let known = || ALL.iter().map(|addon| addon.name).collect::<Vec<_>>().join(", ");
    let named = names.iter().filter(|name| *name != "all");
    let named = named.map(|name| {
        Addon::find(name).with_context(|| format!("there is no addon {name:?}; name all, or any of {}", known()))
    });
    let named = named.collect::<Result<Vec<_>>>()?;
    Ok(ALL.iter().filter(|addon| named.contains(addon) || names.iter().any(|name| name == "all")).collect())
}

fn listing(addons: &[&Addon], installation: &Installation) -> String {
    let row = |addon: &&Addon| {
        let on = addon.support == Support::AlwaysOn || installation.addons.contains_key(addon.name);
        format!("{}\t{}\t{}", addon.name, if on { "enabled" } else { "disabled" }, addon.caveat())
    };
    table(&["ADDON\tSTATUS\tNOTE".to_owned()].into_iter().chain(addons.iter().map(row)).collect::<Vec<_>>())
}
