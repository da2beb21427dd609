//! A status as text.

use std::collections::BTreeSet;

use flotilla_insight::{
    load::Report,
    overview::{ClusterRow, Overview, Trouble, Usage, Workload},
};

use super::style::{Colour, Style, count, names, one_line};

/// How many objects are listed under one heading, and how much of each message, unless all are asked for.
const MOST_ROWS: usize = 10;
const LONGEST_MESSAGE: usize = 160;
const LEFT_BEHIND: &str = "Left behind, with the command that deletes each";
const STRAYS: &str = "From after the backup and not managed, with the command that deletes each";
const PAUSED: &str = "Paused";
const BAR_WIDTH: usize = 8;

type Cell = (String, Option<Colour>);

pub fn text(Report { overview, warnings }: &Report, style: Style, all: bool) -> String {
    let Overview { clusters, objects, problems, left_behind, strays, idle_policies, unselected, workloads } = overview;
    let mut blocks = Vec::from_iter(
        warnings.iter().map(|it| format!("{} {}", style.paint(Colour::Yellow, "warning:"), one_line(it))),
    );
    let header = ["CLUSTER", "STATE", "MODE", "VERSION", "NODES", "CPU", "MEMORY", "PODS", "OBJECTS"];
    let rows = [header.map(|it| (it.to_owned(), None)).to_vec()].into_iter().chain(clusters.iter().map(row));
    blocks.push(match clusters.is_empty() {
        true => "No cluster has joined; see `flotilla join --help`.".into(),
        false => table(&Vec::from_iter(rows), style, ""),
    });

    let mut section = |title: &str, colour, entries: Vec<(String, &str)>| {
        let shown = if all { entries.len() } else { MOST_ROWS };
        // Half a command would be another command.
        let cut = |message: &str| match message
            .char_indices()
            .nth(LONGEST_MESSAGE)
            .filter(|_| !all && ![LEFT_BEHIND, STRAYS, PAUSED].contains(&title))
        {
            Some((end, _)) => format!("{}…", &message[..end]),
            None => message.into(),
        };
        let rows =
            Vec::from_iter(entries.iter().take(shown).map(|(name, it)| vec![(name.clone(), None), (cut(it), None)]));
        let more = entries.len().checked_sub(shown).filter(|more| *more > 0);
        let more = more.map(|more| format!("\n  and {more} more; --all lists them")).unwrap_or_default();
        if !rows.is_empty() {
            let title = style.paint(colour, &format!("{title} ({})", entries.len()));
            blocks.push(format!("{title}\n{}{more}", table(&rows, style, "  ")));
        }
    };
    section(
        "Not ready",
        Colour::Red,
        clusters.iter().filter_map(|it| Some((it.name.clone(), it.message.as_deref()?))).collect(),
    );
    let paused = Vec::from_iter(clusters.iter().filter_map(|it| Some((it.name.clone(), it.paused.as_deref()?))));
    section(PAUSED, Colour::Yellow, paused.clone());
    let taints =
        Vec::from_iter(clusters.iter().filter(|it| !it.taints.is_empty()).map(|it| (&it.name, it.taints.join(", "))));
    section(
        "Tainted",
        Colour::Yellow,
        taints.iter().map(|(name, taints)| (name.to_string(), taints.as_str())).collect(),
    );
    for (state, title, colour) in [
        (Trouble::Unscheduled, "Unscheduled", Colour::Red),
        (Trouble::Unapplied, "Unapplied", Colour::Red),
        (Trouble::Unhealthy, "Unhealthy", Colour::Red),
        (Trouble::Incomplete, "With fields dropped", Colour::Yellow),
        (Trouble::Released, "Without a policy", Colour::Yellow),
        (Trouble::Drifted, "Drifted", Colour::Yellow),
        (Trouble::Held, "Held", Colour::Yellow),
    ] {
        let entries =
            problems.iter().filter(|it| it.state == state).map(|it| (it.object.to_string(), it.message.as_str()));
        section(title, colour, entries.collect());
    }
    for (title, colour, copies) in [(STRAYS, Colour::Red, strays), (LEFT_BEHIND, Colour::Yellow, left_behind)] {
        let entries = copies.iter().map(|it| (format!("{} on {}", it.object, it.cluster), it.command.as_str()));
        section(title, colour, entries.collect());
    }
    let idle = idle_policies.iter().map(|it| (it.policy.to_string(), it.message.as_str()));
    section("Policies that match nothing", Colour::Yellow, idle.collect());
    let unselected = unselected.iter().map(|it| (it.to_string(), ""));
    section("Selected by no policy, and so on no cluster", Colour::Yellow, unselected.collect());
    if !workloads.is_empty() {
        let sum = |of: fn(&Workload) -> i64| workloads.iter().map(of).fold(0, i64::saturating_add);
        let (ready, all) = (sum(|it| it.ready_replicas), sum(|it| it.replicas));
        blocks.push(format!("{ready} of {all} replicas are ready, in {}.", count(workloads.len(), "workload")));
    }

    let ailing = BTreeSet::from_iter(problems.iter().map(|it| &it.object)).len();
    let down = Vec::from_iter(clusters.iter().filter(|it| !it.ready).map(|it| it.name.clone()));
    blocks.push(match problems.first().map(|it| &it.object) {
        _ if let Some(first) = down.first() => {
            let (verb, ailing) = (if down.len() == 1 { "is" } else { "are" }, count(ailing, "object"));
            one_line(&format!(
                "{} {verb} not ready, with trouble for {ailing}. Start with: flotilla why cluster/{first}",
                names(&down)
            ))
        }
        _ if !paused.is_empty() => {
            let paused = names(&Vec::from_iter(paused.into_iter().map(|(name, _)| name)));
            one_line(&format!("Nothing is written to {paused}. To see what waits: flotilla resume --dry-run"))
        }
        None if let Some(first) = strays.first() => one_line(&format!(
            "The control plane does not know of {}. Start with: flotilla why cluster/{}",
            count(strays.len(), "object"),
            first.cluster
        )),
        None if *objects == 0 => "Nothing is propagated yet.".into(),
        None => style.paint(Colour::Green, &format!("{} propagated, with no problem.", count(*objects, "object"))),
        Some(first) => {
            let namespace = if first.namespace.is_empty() { String::new() } else { format!(" -n {}", first.namespace) };
            let command = one_line(&format!("flotilla why {}/{}{namespace}", first.kind.to_lowercase(), first.name));
            let needs = if ailing == 1 { "needs" } else { "need" };
            format!("{} {needs} attention. Start with: {command}", count(ailing, "object"))
        }
    });
    blocks.join("\n\n")
}

fn row(cluster: &ClusterRow) -> Vec<Cell> {
    let (health, colour) = if cluster.ready { ("Ready", Colour::Green) } else { ("NotReady", Colour::Red) };
    let marks = [(cluster.cordoned, ",Cordoned"), (cluster.paused.is_some(), ",Paused"), (cluster.leaving, ",Leaving")];
    let marks = String::from_iter(marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)));
    let colour = if cluster.ready && !marks.is_empty() { Colour::Yellow } else { colour };
    let nodes = format!("{}/{}", cluster.ready_nodes, cluster.nodes);
    let version = if cluster.version.is_empty() { "-" } else { &cluster.version };
    let mut cells = vec![
        (cluster.name.clone(), None),
        (format!("{health}{marks}"), Some(colour)),
        (format!("{:?}", cluster.mode), None),
        (version.into(), None),
        (nodes, (cluster.ready_nodes < cluster.nodes).then_some(Colour::Yellow)),
    ];
    cells.extend(
        ["cpu", "memory", "pods"].map(|name| cluster.capacity.get(name).and_then(bar).unwrap_or(("-".into(), None))),
    );
    cells.push((cluster.objects.to_string(), None));
    cells
}

fn bar(usage: &Usage) -> Option<Cell> {
    let share = usage.share()?;
    let filled = ((share * BAR_WIDTH as f64).round() as usize).min(BAR_WIDTH);
    let colour = [(0.9, Colour::Red), (0.75, Colour::Yellow)].into_iter().find(|(from, _)| share >= *from);
    let text = format!("{}{} {:>3.0}%", "█".repeat(filled), "░".repeat(BAR_WIDTH - filled), share * 100.0);
    Some((text, colour.map(|(_, colour)| colour)))
}

/// Cells are padded before they are painted, since colour takes no room.
fn table(rows: &[Vec<Cell>], style: Style, indent: &str) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.0.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<Cell>| {
        let cells = row.iter().zip(&widths).map(|((text, colour), width)| {
            let padded = format!("{:width$}", one_line(text));
            colour.map_or_else(|| padded.clone(), |colour| style.paint(colour, &padded))
        });
        format!("{indent}{}", Vec::from_iter(cells).join("  ").trim_end())
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
