//! `flotilla interpret`: checks and runs a customization's scripts, with no cluster.

pub mod inputs;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_api::config::ResourceInterpreterCustomization as Customization;
use flotilla_lua::World;
use flotilla_object::{ObjectExt, yaml};
use flotilla_plan::interpret::customization::{self, Answer, Operation, Question};
use flotilla_runtime::clock;
use serde_json::{Value, json};

use crate::terminal::say;

/// Check or run the Lua scripts of a ResourceInterpreterCustomization, with no cluster
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  flotilla interpret -f cache.yaml --check
  flotilla interpret -f cache.yaml --operation InterpretReplica --observed-file hot.yaml
  flotilla interpret -f cache.yaml --operation ReviseReplica --desired-file hot.yaml --desired-replica 2
  flotilla interpret -f cache.yaml --operation Retain --desired-file hot.yaml --observed-file live.yaml
  flotilla interpret -f cache.yaml --operation AggregateStatus --desired-file hot.yaml --status-file reports.yaml")]
pub struct Args {
    /// A file or a directory of customizations; any one file may be -, for standard input
    #[arg(short, long, value_name = "PATH", required = true, value_delimiter = ',')]
    filename: Vec<PathBuf>,
    /// Read the directories within a directory too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Check that each script compiles and defines its function
    #[arg(long, conflicts_with_all = ["operation", "desired_file", "observed_file", "status_file", "desired_replica"])]
    check: bool,
    /// Retain, InterpretReplica, InterpretComponent, ReviseReplica, InterpretStatus, AggregateStatus, InterpretHealth
    /// or InterpretDependency
    #[arg(long, value_name = "NAME", value_parser = operation)]
    operation: Option<Operation>,
    /// The object as the control plane has it
    #[arg(long, value_name = "FILE")]
    desired_file: Option<PathBuf>,
    /// The object as a member has it; only Retain tells the two apart
    #[arg(long, value_name = "FILE")]
    observed_file: Option<PathBuf>,
    /// The members' reports for AggregateStatus, as in a binding's status.aggregatedStatus
    #[arg(long, value_name = "FILE")]
    status_file: Option<PathBuf>,
    /// The share for ReviseReplica [default: 0]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(0..))]
    desired_replica: Option<i32>,
    #[arg(long, hide = true)]
    edit: bool,
    #[arg(long, hide = true)]
    show_doc: bool,
}

fn operation(text: &str) -> Result<Operation, String> {
    let found = Operation::ALL.into_iter().find(|operation| operation.name().eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("the operations are {}", Operation::ALL.map(Operation::name).join(", ")))
}

pub fn run(args: Args) -> Result<()> {
    ensure!(!args.edit && !args.show_doc, "--edit and --show-doc are not supported; edit the file, then use --check");
    let files = args.filename.iter().chain(&args.desired_file).chain(&args.observed_file).chain(&args.status_file);
    ensure!(files.filter(|path| inputs::is_stdin(path)).count() <= 1, "only one file can be read from standard input");
    let customizations = inputs::customizations(&args.filename, args.recursive)?;
    let world = World { now: clock::now(), print: |line| eprintln!("{line}") };
    match args.operation {
        Some(operation) => execute(&args, operation, &customizations, world),
        None if args.check => check(&customizations, world),
        None => bail!("give --check, or an --operation to run"),
    }
}

fn check(all: &[Customization], world: World) -> Result<()> {
    let mut failures = 0;
    for customization in all {
        let (spec, findings) = (&customization.spec, flotilla_lua::findings(customization, None, all));
        say(format!("{} ({} {})", customization.metadata.name, spec.target.api_version, spec.target.kind));
        for operation in Operation::ALL {
            let field = flotilla_lua::field_of(operation);
            let [problem, warning] = [&findings.problems, &findings.warnings]
                .map(|list| list.iter().find(|finding| finding.field == field).map(|it| it.message.clone()));
            let problem = operation
                .script(&spec.customizations)
                .map(|script| problem.or_else(|| flotilla_lua::check(script, operation, world).err()));
            failures += usize::from(matches!(problem, Some(Some(_))));
            let verdict = match problem {
                None => "UNSET".into(),
                Some(None) => warning.map_or("PASS".into(), |warning| format!("PASS, but {warning}")),
                Some(Some(problem)) => format!("ERROR: {problem}"),
            };
            say(format!("  {:<21}{verdict}", format!("{}:", operation.name())));
        }
    }
    ensure!(failures == 0, "{failures} of the scripts failed the check");
    Ok(())
}

fn execute(args: &Args, operation: Operation, all: &[Customization], world: World) -> Result<()> {
    let name = operation.name();
    ensure!(args.status_file.is_none() || operation == Operation::Aggregate, "{name} takes no --status-file");
    ensure!(args.desired_replica.is_none() || operation == Operation::Revise, "{name} takes no --desired-replica");
    let (object, observed) = match (operation, &args.desired_file, &args.observed_file) {
        (Operation::Retain, Some(desired), Some(live)) => (inputs::object(desired)?, Some(inputs::object(live)?)),
        (Operation::Retain, ..) => bail!("Retain needs both --desired-file and --observed-file"),
        (_, Some(only), None) | (_, None, Some(only)) => (inputs::object(only)?, None),
        _ => bail!("{name} needs either --desired-file or --observed-file"),
    };
    let items = args.status_file.as_deref().map(inputs::reports).transpose()?.unwrap_or_default();
    let (observed, replicas) = (observed.as_ref(), args.desired_replica.unwrap_or(0));
    let question = Question { operation, object: &object, observed, replicas, items: &items };

    let answers = customization::scripts(all, operation, &object).into_iter().map(|(customization, script)| {
        flotilla_lua::ask(script, &question, world)
            .map_err(|error| anyhow!("{} of the customization {customization}: {error}", operation.function()))
    });
    let answer = customization::merge(answers.collect::<Result<_>>()?).with_context(|| {
        format!("no customization has a {} script for {} {}", operation.field(), object.api_version(), object.kind())
    })?;
    let parts = parts(operation, answer);
    for (number, (name, value)) in (1..).zip(&parts) {
        say(format!("---\n# [{number}/{}] {name}:\n{}", parts.len(), yaml::to_string(value)?.trim_end_matches('\n')));
    }
    Ok(())
}

/// Under the names that karmadactl prints.
fn parts(operation: Operation, answer: Answer) -> Vec<(&'static str, Value)> {
    match answer {
        Answer::Replicas(it) => vec![("replica", json!(it.count)), ("requires", json!(it.requirements))],
        Answer::Components(components) => vec![("components", json!(components))],
        Answer::Dependencies(dependencies) => vec![("dependencies", json!(dependencies))],
        Answer::Status(status) => vec![("status", json!(status))],
        Answer::Healthy(healthy) => vec![("healthy", json!(healthy))],
        Answer::Object(object) if operation == Operation::Retain => vec![("retained", object)],
        Answer::Object(object) if operation == Operation::Revise => vec![("revised", object)],
        Answer::Object(object) => vec![("aggregatedStatus", object)],
    }
}
