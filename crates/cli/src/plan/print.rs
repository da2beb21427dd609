//! A forecast as text, and as JSON.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_insight::forecast::{Action, Forecast, Outcome, Shift};
use serde_json::{Value, json};

use crate::{
    hunks::{diff, look, painted},
    status::style::{Colour, Style, count, names, one_line},
};

/// The forecast as it is, with each copy's diff and the totals.
pub fn json(forecast: &Forecast) -> Value {
    let mut report = json!(forecast);
    for (at, outcome) in forecast.objects.iter().enumerate() {
        for (index, effect) in outcome.copies.iter().enumerate() {
            report["objects"][at]["copies"][index]["diff"] = diff(&effect.before, &effect.after).into();
        }
    }
    let [create, change, delete, orphan, leave, withhold] = ACTIONS.map(|action| total(forecast, action));
    report["summary"] = json!({
        "create": create, "change": change, "delete": delete, "orphan": orphan, "leave": leave, "withhold": withhold,
        "move": moves(forecast), "differs": forecast.differs(),
    });
    report
}

pub fn text(forecast: &Forecast, style: Style, with_diffs: bool) -> String {
    let mut lines = Vec::new();
    let written = Vec::from_iter(forecast.control_plane.iter().filter(|it| it.action != Action::Keep));
    if !written.is_empty() {
        lines.push(style.paint(Colour::Bold, "On the control plane"));
        for it in &written {
            let (sign, _, colour) = look(it.action);
            lines.push(format!("  {} {}", style.paint(colour, sign), one_line(&it.object.to_string())));
        }
        lines.push(String::new());
    }
    for outcome in &forecast.objects {
        object(outcome, style, with_diffs, &mut lines);
        lines.push(String::new());
    }
    if !forecast.unknown.is_empty() {
        lines.push(style.paint(Colour::Bold, "Not known in advance"));
        let mut by_message = BTreeMap::<&str, Vec<String>>::new();
        for it in &forecast.unknown {
            by_message.entry(&it.message).or_default().extend(it.object.iter().map(ToString::to_string));
        }
        for (message, objects) in by_message {
            let about = if objects.is_empty() { String::new() } else { format!("{}: ", names(&objects)) };
            lines.push(format!("  {} {}", style.paint(Colour::Yellow, "?"), one_line(&format!("{about}{message}"))));
        }
        lines.push(String::new());
    }
    lines.push(summary(forecast, style));
    lines.join("\n")
}

const ACTIONS: [Action; 6] =
    [Action::Create, Action::Change, Action::Delete, Action::Orphan, Action::Leave, Action::Withhold];

pub fn object(outcome: &Outcome, style: Style, with_diffs: bool, lines: &mut Vec<String>) {
    lines.push(style.paint(Colour::Bold, &one_line(&outcome.object.to_string())));
    let placement = if outcome.moves { "moves" } else { "placement" };
    for (label, Shift { before, after }) in [("policy", &outcome.policy), (placement, &outcome.placement)] {
        match (before, after) {
            _ if before == after => {}
            (None, Some(after)) => lines.push(format!("  {label}: {after}")),
            (before, after) => {
                let [before, after] = [before, after].map(|it| it.as_deref().unwrap_or("none"));
                lines.push(format!("  {label}: {before} → {after}"));
            }
        }
    }
    // Clusters to which the same happens share a line and a diff.
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    let first_new = outcome.copies.iter().find(|effect| effect.action == Action::Create);
    for effect in &outcome.copies {
        // What is deleted is known by its name, and its whole text would bury the rest.
        let diff = match (effect.action, first_new) {
            _ if !with_diffs || effect.action == Action::Delete => String::new(),
            (Action::Create, Some(first)) if first.after != effect.after => {
                format!("as on {}, but for\n{}", first.cluster, diff(&first.after, &effect.after))
            }
            _ => diff(&effect.before, &effect.after),
        };
        groups.entry((effect.action, &effect.reason, diff)).or_default().push(&effect.cluster);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|((action, ..), clusters)| (*action, clusters.first().copied()));
    for ((action, reason, diff), clusters) in groups {
        let (sign, verb, colour) = look(action);
        let reason = reason.as_ref().map(|reason| format!(": {}", one_line(reason))).unwrap_or_default();
        lines.push(format!("  {}{reason}", style.paint(colour, &format!("{sign} {verb} on {}", clusters.join(", ")))));
        lines.extend(painted(&diff, style).map(|line| format!("      {line}")));
    }
    lines.extend(outcome.notes.iter().map(|note| format!("  {} {}", style.paint(Colour::Yellow, "!"), one_line(note))));
}

fn summary(forecast: &Forecast, style: Style) -> String {
    let parts = ACTIONS.into_iter().map(|action| (look(action), action, total(forecast, action))).filter(|it| it.2 > 0);
    let parts = parts.map(|((_, verb, colour), action, total)| match action {
        Action::Withhold => style.paint(colour, &format!("{total} withheld")),
        _ => style.paint(colour, &format!("{total} to {}", verb.to_lowercase())),
    });
    let clusters = BTreeSet::from_iter(forecast.objects.iter().flat_map(|it| &it.copies).map(|it| &it.cluster));
    let moves = match moves(forecast) {
        0 => String::new(),
        1 => "; 1 object moves".into(),
        many => format!("; {many} objects move"),
    };
    match Vec::from_iter(parts).join(", ") {
        _ if !forecast.differs() => "No changes.".into(),
        parts if parts.is_empty() && forecast.unknown.is_empty() => "Plan: nothing changes on any member.".into(),
        parts if parts.is_empty() => "Plan: no change on any member is foreseen.".into(),
        parts => format!("Plan for {}: {parts}{moves}.", count(clusters.len(), "cluster")),
    }
}

fn total(forecast: &Forecast, action: Action) -> usize {
    forecast.objects.iter().flat_map(|outcome| &outcome.copies).filter(|effect| effect.action == action).count()
}

fn moves(forecast: &Forecast) -> usize {
    forecast.objects.iter().filter(|outcome| outcome.moves).count()
}
