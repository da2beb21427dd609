//! The binary: arguments and wiring.

mod agent;
mod logging;
mod m3db;
mod memory;
mod operator;
mod serve;
mod traces;

use std::process::ExitCode;

use clap::Parser;

use self::memory::{give_back, giving_back};

/// A multi-cluster Kubernetes control plane that speaks Karmada's API
#[derive(Parser)]
#[command(name = "flotilla", version, max_term_width = 120)]
#[command(after_help = "Examples:
  flotilla demo                                       See it work, on this machine
  flotilla up                                         Start a control plane on this machine
  flotilla join east --cluster-kubeconfig east.yaml   Add a cluster of your own
  flotilla get pods --operation-scope members         See what runs where")]
enum Command {
    #[command(flatten)]
    Client(flotilla_cli::Command),
    /// Run the controllers and admission against an API server, as `up` does for you
    #[command(after_help = "Example:
  flotilla serve --kubeconfig plane.yaml --advertise-url https://127.0.0.1:8443 \\
    --tls-cert-file serve.crt --tls-private-key-file serve.key --ca-file ca.crt")]
    Serve(serve::Args),
    /// Run the operator, which installs a control plane for each Karmada object of a cluster
    #[command(after_help = "Examples:
  flotilla operator manifests --image registry.example/flotilla:1 | kubectl apply -f -
  flotilla operator --image registry.example/flotilla:1 --kubeconfig host.yaml")]
    Operator(operator::Args),
    /// Run the M3DB operator, or print the objects that run it
    #[command(
        subcommand,
        after_help = "Examples:
  flotilla m3db manifests --image registry.example/flotilla:1 | kubectl apply -f -
  flotilla m3db status metrics --namespace monitoring
  flotilla m3db operator -kubecfg-file cluster.yaml -namespace metrics -proxy"
    )]
    M3db(m3db::Command),
    Agent(agent::Args),
}

fn main() -> ExitCode {
    let command = match flotilla_cli::command_line::parse(std::env::args_os()) {
        Ok(command) => command,
        Err(code) => return code,
    };
    match run(command) {
        Ok(code) => code,
        Err(error) => {
            flotilla_cli::report_error(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().on_thread_park(give_back).build()?;
    let result = match command {
        Command::Client(command) => runtime.block_on(command.run()),
        Command::Operator(args) => runtime.block_on(operator::run(args)).map(|()| ExitCode::SUCCESS),
        Command::M3db(command) => runtime.block_on(command.run()).map(|()| ExitCode::SUCCESS),
        Command::Agent(args) => runtime.block_on(giving_back(agent::run(args))).map(|()| ExitCode::SUCCESS),
        Command::Serve(args) => runtime.block_on(giving_back(serve::run(args))).map(|()| ExitCode::SUCCESS),
    };
    // A probe or a name lookup that is still blocked must not delay the exit.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use flotilla_cli::command_line;

    use super::Command;

    fn check(command: &clap::Command, path: &str) {
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(examples.contains("Example") && examples.contains(path), "`{path} --help` has no example");
        assert!(command.get_about().is_some(), "`{path}` does not say what it does");
        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            check(inner, &format!("{path} {}", inner.get_name()));
        }
    }

    #[test]
    fn every_command_is_sound_and_has_examples_under_both_names() {
        for name in ["flotilla", "kubectl flotilla"] {
            let tree = command_line::tree::<Command>(name);
            check(&tree, name);
            tree.debug_assert();
        }
    }
}
