//! The columns of a table, and their alignment.

use flotilla_api::keys::label;
use flotilla_object::jsonpath::{Template, text_of};
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::clock;
use serde_json::Value;

use crate::terminal::harmless;
use crate::verbs::search::Batch;
use crate::verbs::wanted::qualified;

const GAP: usize = 3;

enum Column {
    Event,
    Namespace,
    Name {
        with_kind: bool,
    },
    Cluster,
    /// Known by its name, since members of different versions have different columns.
    Served(String),
    Age,
    Adoption,
    Label(String),
    Labels,
    Path(Template),
}

pub struct Layout(Vec<(String, Column)>);

impl Layout {
    /// The servers' columns, with karmadactl's two: CLUSTER after the first, and ADOPTION last.
    pub fn served(batches: &[&Batch], wide: bool, with_kind: bool) -> Self {
        let mut columns: Vec<(String, Column)> = Vec::new();
        let definitions = batches.iter().flat_map(|batch| &batch.columns);
        for definition in definitions.filter(|it| wide || it.int_at(&["priority"]).unwrap_or(0) == 0) {
            let name = definition.str_at(&["name"]);
            let column = if name == "Name" { Column::Name { with_kind } } else { Column::Served(name.into()) };
            if !columns.iter().any(|(heading, _)| *heading == name.to_uppercase()) {
                columns.push((name.to_uppercase(), column));
            }
        }
        if columns.is_empty() {
            columns = vec![("NAME".into(), Column::Name { with_kind }), ("AGE".into(), Column::Age)];
        }
        columns.insert(1, ("CLUSTER".into(), Column::Cluster));
        // Pods are made by the member, so nearly all would say N.
        if wide || batches.iter().any(|batch| batch.resource.plural != "pods") {
            columns.push(("ADOPTION".into(), Column::Adoption));
        }
        Self(columns)
    }

    pub fn of_paths(columns: &[(String, Template)]) -> Self {
        Self(columns.iter().map(|(heading, path)| (heading.clone(), Column::Path(path.clone()))).collect())
    }

    pub fn with(self, event: bool, namespace: bool, labels: &[String], all_labels: bool) -> Self {
        let before = [(event, "EVENT", Column::Event), (namespace, "NAMESPACE", Column::Namespace)];
        let before = before.into_iter().filter(|(shown, ..)| *shown).map(|(_, heading, it)| (heading.to_owned(), it));
        let heading = |key: &str| key.rsplit('/').next().unwrap_or(key).to_uppercase();
        let labels = labels.iter().map(|key| (heading(key), Column::Label(key.clone())));
        Self(before.chain(self.0).chain(labels).chain(all_labels.then(|| ("LABELS".into(), Column::Labels))).collect())
    }

    pub fn headings(&self) -> Vec<String> {
        self.0.iter().map(|(heading, _)| heading.clone()).collect()
    }

    pub fn cells(&self, event: &str, batch: &Batch, served: &[Value], object: &Value) -> Vec<String> {
        let joined = |parts: Vec<String>| if parts.is_empty() { "<none>".into() } else { parts.join(",") };
        let cell = |(_, column): &(String, Column)| match column {
            Column::Event => event.into(),
            Column::Namespace => object.namespace().into(),
            Column::Name { with_kind: true } => qualified(&batch.resource, object.name()),
            Column::Name { with_kind: false } => object.name().into(),
            Column::Cluster => batch.site.name().into(),
            Column::Served(name) => match batch.columns.iter().position(|it| it["name"] == **name) {
                Some(index) => served.get(index).filter(|it| !it.is_null()).map(text_of).unwrap_or_default(),
                None => "<none>".into(),
            },
            Column::Age => age(object.str_at(&["metadata", "creationTimestamp"]), clock::now()),
            Column::Adoption if batch.site.cluster.is_none() => "-".into(),
            Column::Adoption => if object.label(label::MANAGED) == Some("true") { "Y" } else { "N" }.into(),
            Column::Label(key) => object.label(key).unwrap_or_default().into(),
            Column::Labels => joined(object.labels().map(|(key, value)| format!("{key}={value}")).collect()),
            Column::Path(path) => {
                let values = path.values(object).unwrap_or_default();
                joined(values.into_iter().filter(|it| !it.is_null()).map(text_of).collect())
            }
        };
        self.0.iter().map(cell).collect()
    }
}

/// How long ago a timestamp was, in its two largest units while the second still matters.
pub fn age(timestamp: &str, now: Time) -> String {
    let Ok(then) = timestamp.parse() else { return "<unknown>".into() };
    let seconds = now.seconds_since(then).max(0);
    let units = [("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)];
    let index = units.iter().position(|(_, length)| seconds >= 2 * length).unwrap_or(3);
    let (unit, length) = units[index];
    match units.get(index + 1).map(|(lesser, part)| (lesser, seconds % length / part)) {
        Some((lesser, rest)) if seconds / length < 8 && rest > 0 => format!("{}{unit}{rest}{lesser}", seconds / length),
        _ => format!("{}{unit}", seconds / length),
    }
}

/// Remembers its widths, so that the later lines of a watch stay in line.
#[derive(Default)]
pub struct Grid(Vec<usize>);

impl Grid {
    pub fn align(&mut self, mut rows: Vec<Vec<String>>) -> String {
        for row in &mut rows {
            self.0.resize(self.0.len().max(row.len()), 0);
            for (cell, width) in row.iter_mut().zip(&mut self.0) {
                let first = cell.split_once(['\n', '\r']).map(|(first, _)| format!("{first}..."));
                *cell = harmless(first.as_ref().unwrap_or(cell)).replace('\t', " ");
                *width = cell.chars().count().max(*width);
            }
        }
        let line = |row: &Vec<String>| {
            let pad = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width + GAP - cell.chars().count());
            row.iter().zip(&self.0).map(pad).collect::<String>().trim_end().to_owned() + "\n"
        };
        rows.iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_on_its_line_and_later_rows_keep_the_widths() {
        let mut grid = Grid::default();
        let rows = |cells: &[[&str; 2]]| cells.iter().map(|row| row.map(String::from).to_vec()).collect();
        assert_eq!(grid.align(rows(&[["NAME", "X"], ["a\nb", "\x1b[2J"]])), "NAME   X\na...   \\u{1b}[2J\n");
        assert_eq!(grid.align(rows(&[["é", "y"]])), "é      y\n");
    }

    #[test]
    fn ages_are_short() {
        let ages =
            [-5, 119, 150, 600, 7260, 200_000, 900_000].map(|it| age("1970-01-01T00:00:00Z", Time::from_unix(it)));
        assert_eq!(ages, ["0s", "119s", "2m30s", "10m", "2h1m", "2d7h", "10d"]);
    }
}
