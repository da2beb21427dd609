//! The list of commands in the top-level help.

use std::fmt::Write;

use clap::Command;

const GROUPS: &[(&str, &[&str])] = &[
    ("On this machine", &["demo", "up", "down"]),
    ("Install", &["init", "deinit", "addons", "operator", "m3db", "certs", "image"]),
    ("Move and recover", &["migrate", "backup", "restore", "pause", "resume"]),
    ("Members", &["join", "unjoin", "token", "register", "unregister"]),
    ("Maintain", &["cordon", "drain", "uncordon", "taint", "rebalance"]),
    ("Deploy", &["apply", "plan", "rollout", "sync", "promote", "interpret"]),
    ("Look", &["ui", "status", "why", "diff", "get", "describe", "top", "logs", "events", "exec", "attach", "doctor"]),
    ("Through kubectl", &["create", "delete", "edit", "patch", "label", "annotate", "explain"]),
    ("Servers", &["serve", "agent"]),
    ("Reference", &["api-resources", "api-versions", "options", "completion", "version"]),
];

/// clap has one heading for all commands, so the list is written into its template.
pub fn arrange(tree: Command) -> Command {
    let shown: Vec<&Command> = tree.get_subcommands().filter(|command| !command.is_hide_set()).collect();
    let is_grouped = |name: &&str| GROUPS.iter().any(|(_, names)| names.contains(name));
    let others: Vec<&str> = shown.iter().map(|command| command.get_name()).filter(|name| !is_grouped(name)).collect();
    let (heading, literal) = (tree.get_styles().get_header(), tree.get_styles().get_literal());

    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS.iter().copied().chain([("Other", &others[..])]) {
        let members = names.iter().filter_map(|name| shown.iter().find(|command| command.get_name() == *name));
        for (index, command) in members.enumerate() {
            if index == 0 {
                let _ = writeln!(template, "\n{heading}{title}:{heading:#}");
            }
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {literal}{:<15}{literal:#}{about}", command.get_name());
        }
    }
    let _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    tree.help_template(template)
}
