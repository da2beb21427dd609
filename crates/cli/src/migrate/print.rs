//! The result of `migrate check` as text, and as JSON.

use flotilla_insight::forecast::Forecast;
use flotilla_migrate::Check;
use serde_json::{Value, json};

use crate::{
    plan::print as plan,
    status::style::{Colour, Style, count, one_line},
};

pub fn json(check: &Check) -> Value {
    let Check { changes, deferred, findings, .. } = check;
    json!({"changes": plan::json(changes), "deferred": plan::json(deferred), "findings": findings, "clean": check.is_clean()})
}

pub fn text(check: &Check, style: Style, with_diffs: bool) -> String {
    let mut lines = Vec::new();
    let mut section = |title: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.extend([style.paint(Colour::Bold, title)].into_iter().chain(body).chain([String::new()]));
        }
    };
    let objects = |forecast: &Forecast| {
        let mut lines = Vec::new();
        forecast.objects.iter().for_each(|outcome| plan::object(outcome, style, with_diffs, &mut lines));
        Vec::from_iter(lines.into_iter().map(|line| format!("  {line}")))
    };
    let item = |colour, sign, text: &str| format!("  {} {}", style.paint(colour, sign), one_line(text));
    let findings = |blocks, colour| {
        let chosen = check.findings.iter().filter(|finding| finding.blocks == blocks);
        Vec::from_iter(chosen.map(|finding| item(colour, "!", &finding.message)))
    };
    let unknown = check.changes.unknown.iter().map(|it| {
        let about = it.object.as_ref().map(|object| format!("{object}: ")).unwrap_or_default();
        item(Colour::Yellow, "?", &format!("{about}{}", it.message))
    });
    section("Would change at the takeover", objects(&check.changes));
    section("Stays as Karmada left it, and waits for the object's next change", objects(&check.deferred));
    section("Not known in advance", unknown.collect());
    section("Good to know", findings(false, Colour::Yellow));
    section("In the way", findings(true, Colour::Red));

    let changing = check.changes.objects.iter().map(|outcome| outcome.copies.len()).sum();
    lines.push(match (changing, check.is_clean()) {
        (0, true) => format!("Nothing would change on any member; {} compared.", count(check.copies, "object")),
        (0, false) => "Something stands in the way of a takeover.".into(),
        _ => format!("The takeover would change {} on members.", count(changing, "object")),
    });
    lines.join("\n")
}
