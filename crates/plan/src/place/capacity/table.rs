//! What is left on each of thousands of nodes, in one block that is quick to copy and to go through.

use std::sync::Arc;

use flotilla_object::Quantity;

/// A row for each node, and a column for each resource that any of them has. The amounts are in billionths.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Table {
    resources: Arc<[String]>,
    cells: Vec<i128>,
}

/// What one pod takes from a row, by column.
pub(super) struct Needs(Vec<(usize, i128)>);

impl Table {
    /// It has nothing left anywhere.
    pub fn new<'a>(resources: impl Iterator<Item = &'a String>, rows: usize) -> Self {
        let resources: Arc<[String]> = resources.cloned().collect();
        Self { cells: vec![0; rows * resources.len()], resources }
    }

    pub fn column(&self, resource: &str) -> Option<usize> {
        self.resources.iter().position(|name| name == resource)
    }

    /// Adds amounts to a row, or with a `sign` of -1 takes them off it.
    pub fn add<'a>(&mut self, row: usize, sign: i128, amounts: impl Iterator<Item = (&'a str, Quantity)>) {
        for (name, amount) in amounts {
            if let Some(column) = self.column(name) {
                self.cells[row * self.resources.len() + column] += sign * amount.nanos();
            }
        }
    }

    /// A table of these rows, in this order.
    pub fn select(&self, rows: &[usize]) -> Self {
        let width = self.resources.len();
        let mut cells = Vec::with_capacity(rows.len() * width);
        rows.iter().for_each(|row| cells.extend_from_slice(&self.cells[row * width..][..width]));
        Self { resources: self.resources.clone(), cells }
    }

    pub fn rows(&self) -> impl Iterator<Item = &[i128]> {
        self.cells.chunks_exact(self.resources.len().max(1))
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [i128]> {
        self.cells.chunks_exact_mut(self.resources.len().max(1))
    }

    /// `None` if the pod asks for a resource that no node has.
    pub fn needs<'a>(&self, amounts: impl Iterator<Item = (&'a str, Quantity)>) -> Option<Needs> {
        let asked = amounts.filter(|(_, amount)| amount.nanos() > 0);
        asked.map(|(name, amount)| Some((self.column(name)?, amount.nanos()))).collect::<Option<_>>().map(Needs)
    }
}

impl Needs {
    /// Whether one pod fits, which takes no division.
    pub fn fit(&self, row: &[i128]) -> bool {
        self.0.iter().all(|&(column, need)| row[column] >= need)
    }

    /// How many pods fit.
    pub fn count(&self, row: &[i128]) -> i64 {
        let counts = self.0.iter().map(|&(column, need)| row[column].max(0) / need);
        counts.min().unwrap_or_default().try_into().unwrap_or(i64::MAX)
    }

    /// Charges the row for as many pods as fit, up to `most`, and says how many that was.
    pub fn place(&self, row: &mut [i128], most: i64) -> i64 {
        let placed = self.count(row).min(most);
        self.0.iter().for_each(|&(column, need)| row[column] -= need * i128::from(placed));
        placed
    }
}
