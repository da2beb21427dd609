//! `get --watch`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use flotilla_object::ObjectExt;
use serde_json::json;

use super::Printer;
use super::format::Format;
use super::grid::Grid;
use crate::terminal::emit;
use crate::verbs::conclude;
use crate::verbs::search::{Batch, Found, Row, follow};
use crate::verbs::wanted::{is_same_kind, qualified};

/// Ends only when no cluster can be watched any more, or the output is closed.
pub async fn run(printer: &Printer<'_>, found: Found) -> Result<ExitCode> {
    let batches = &found.batches;
    let is_one_kind = batches.iter().all(|batch| is_same_kind(&batch.resource, &batches[0].resource));
    ensure!(is_one_kind, "--watch takes one type; run the command once for each");
    conclude(&found.faults);

    let layout = printer.layout(&batches.iter().collect::<Vec<_>>(), false);
    let (mut grid, mut headings) = (Grid::default(), (!printer.args.no_headers).then(|| layout.headings()));
    let mut is_first = true;
    let mut show = |changes: Vec<(&str, &Batch, &Row)>| {
        if printer.format.is_grid() && !changes.is_empty() {
            let lines = changes.iter().map(|(event, batch, row)| printer.cells(&layout, event, batch, row));
            return emit(grid.align(headings.take().into_iter().chain(lines).collect()));
        }
        changes.into_iter().try_for_each(|(event, batch, row)| {
            let (object, is_told) = (printer.object(batch, row), printer.args.output_watch_events);
            if let Format::Name = printer.format {
                let event = if is_told { format!("{event} ") } else { String::new() };
                return emit(format!("{event}{}\n", qualified(&batch.resource, object.name())));
            }
            let document = if is_told { json!({"type": event, "object": object}) } else { object };
            let is_later = !std::mem::take(&mut is_first);
            let separator = if is_later && matches!(printer.format, Format::Yaml) { "---\n" } else { "" };
            emit(format!("{separator}{}", printer.format.render(&document)?))
        })
    };
    if !printer.args.watch_only {
        show(found.rows().map(|(batch, row)| ("ADDED", batch, row)).collect())?;
    }

    follow(batches, |event, batch, row| show(vec![(event, batch, row)])).await?;
    Ok(ExitCode::FAILURE)
}
