//! A rollout, its history and the differences between its releases, as text and as JSON.

use flotilla_api::{
    keys::condition,
    rollout::{Approval, ClusterProgress, ClusterState, Phase, REST, Release, RolloutPolicy, RolloutStatus, Stage},
};
use flotilla_insight::{forecast::Action, releases::Difference};
use flotilla_object::Conditions;
use serde_json::{Value, json};

use crate::{
    hunks::{diff, look, painted},
    output::Format,
    status::style::{Colour, Style, one_line},
    terminal::table,
};

/// The policy's status, with its name.
pub fn report(policy: &RolloutPolicy) -> Value {
    let mut report = json!(policy.status);
    (report["name"], report["namespace"]) = (json!(policy.metadata.name), json!(policy.metadata.namespace));
    report
}

pub fn status(policy: &RolloutPolicy, output: Format, style: Style) -> String {
    if output == Format::Json {
        return format!("{:#}", report(policy));
    }
    let status = &policy.status;
    let colour = match status.phase {
        Some(Phase::Complete) => Colour::Green,
        Some(Phase::Halted | Phase::RollingBack | Phase::RolledBack) => Colour::Red,
        _ => Colour::Yellow,
    };
    let phase = style.paint(colour, &status.phase.map_or("Starting".into(), |phase| format!("{phase:?}")));
    let mut lines = vec![format!("{}: {phase}", style.paint(Colour::Bold, &policy.title()))];
    lines.extend(status.conditions.of_type(condition::READY).map(|ready| one_line(&ready.message)));

    let width = status.clusters.iter().map(|cluster| cluster.name.len()).max().unwrap_or_default();
    for (stage, gates) in stages(policy) {
        let gates = if gates.is_empty() { String::new() } else { format!(" ({})", gates.join(", ")) };
        lines.push(format!("\n{}{}", style.paint(Colour::Bold, &stage), style.paint(Colour::Faint, &gates)));
        let own = Vec::from_iter(status.clusters.iter().filter(|cluster| cluster.stage == stage));
        lines.extend(own.is_empty().then(|| "  no cluster with any of the objects".into()));
        lines.extend(own.into_iter().map(|it| cluster(it, width, style)));
    }
    lines.join("\n")
}

/// The name of each, and its gates in words.
pub fn stages(RolloutPolicy { spec, status, .. }: &RolloutPolicy) -> Vec<(String, Vec<String>)> {
    let rest = Stage { name: REST.into(), ..Stage::default() };
    let has_rest = status.clusters.iter().any(|it| it.stage == REST) && spec.stages.iter().all(|it| it.name != REST);
    spec.stages.iter().chain(has_rest.then_some(&rest)).map(|it| (it.name.clone(), gates(it, status))).collect()
}

fn gates(stage: &Stage, status: &RolloutStatus) -> Vec<String> {
    let approvals = status.history.last().into_iter().flat_map(|newest| &newest.approvals);
    let approval = match approvals.into_iter().find(|it| it.stage == stage.name) {
        Some(approved) => Some(format!("approved by {}", one_line(&approved.by))),
        None => (stage.approval == Approval::Manual).then(|| "needs an approval".into()),
    };
    let gates = [
        approval,
        (!stage.windows.is_empty()).then(|| "starts within its windows".into()),
        stage.max_concurrent.as_ref().map(|most| format!("{} at a time", most.to_string().trim_matches('"'))),
        (stage.soak_seconds > 0).then(|| format!("soaks for {} s", stage.soak_seconds)),
    ];
    gates.into_iter().flatten().collect()
}

fn cluster(
    ClusterProgress { name, release, state, message, .. }: &ClusterProgress,
    width: usize,
    style: Style,
) -> String {
    let (sign, colour) = match state {
        ClusterState::Healthy => ("✓", Colour::Green),
        ClusterState::Failed => ("✗", Colour::Red),
        ClusterState::Updating => ("…", Colour::Yellow),
        ClusterState::Unreachable => ("?", Colour::Yellow),
        ClusterState::Pending => ("·", Colour::Faint),
    };
    let detail = if message.is_empty() { String::new() } else { format!(": {}", one_line(message)) };
    format!("  {} {name:<width$}  release {release}  {state:?}{detail}", style.paint(colour, sign))
}

pub fn history(status: &RolloutStatus, output: Format) -> String {
    if output == Format::Json {
        return format!("{:#}", json!({"stableRelease": status.stable_release, "releases": status.history}));
    }
    let row = |it: &Release| {
        let outcome = match it.phase {
            Some(Phase::Progressing | Phase::Waiting | Phase::Paused) if it.release != status.release => {
                "Replaced".into()
            }
            phase => phase.map(|phase| format!("{phase:?}")).unwrap_or_default(),
        };
        let stable = if it.release == status.stable_release { " (stable)" } else { "" };
        let changes = match usize::try_from(it.changed).unwrap_or(0).saturating_sub(it.objects.len()) {
            _ if it.objects.is_empty() => "what was running".into(),
            0 => it.objects.join(", "),
            more => format!("{} and {more} more", it.objects.join(", ")),
        };
        let approvers = Vec::from_iter(it.approvals.iter().map(|it| format!("{}: {}", it.stage, it.by))).join(", ");
        format!(
            "{}{stable}\t{}\t{outcome}\t{}\t{}",
            it.release,
            it.created_at,
            one_line(&approvers),
            one_line(&changes)
        )
    };
    let heading = "RELEASE\tMADE\tOUTCOME\tAPPROVALS\tCHANGES".to_owned();
    table(&Vec::from_iter([heading].into_iter().chain(status.history.iter().map(row))))
}

pub fn differences_as_json([from, to]: [i64; 2], differences: &[Difference]) -> Value {
    let with_diff = |it: &Difference| {
        let mut object = json!(it);
        object["diff"] = diff(&it.before, &it.after).into();
        object
    };
    json!({"from": from, "to": to, "objects": Vec::from_iter(differences.iter().map(with_diff))})
}

pub fn differences([from, to]: [i64; 2], differences: &[Difference], output: Format, style: Style) -> String {
    if output == Format::Json {
        return format!("{:#}", differences_as_json([from, to], differences));
    }
    let mut lines =
        vec![format!("From release {from} to {to}{}", if differences.is_empty() { ": no change" } else { "" })];
    for it in differences {
        let ((sign, verb, colour), text) = (look(it.action), diff(&it.before, &it.after));
        lines.push(format!("\n{}", style.paint(colour, &one_line(&format!("{sign} {verb} {}", it.object)))));
        match (it.action, text.is_empty()) {
            (Action::Delete, _) => {}
            (_, false) => lines.extend(painted(&text, style).map(|line| format!("    {line}"))),
            (_, true) if it.after.is_none() => lines.push("    its revisions cannot be read with your rights".into()),
            (_, true) => lines.push("    it was deleted and made anew, or what differs is not shown".into()),
        }
    }
    lines.join("\n")
}
