//! The rows of the frames that are not folded yet, in memory.
//!
//! They are kept as a few sorted *runs* that never change, so a snapshot shares them and needs no lock. A new run is
//! merged into the one before it unless that is much larger, which keeps the number of runs logarithmic.

use std::ops::Bound;
use std::sync::Arc;

use super::table::{KeyRange, Table};

/// Where a row's key and value are in the bytes of its run.
#[derive(Clone, Copy)]
pub(super) struct Row {
    table: Table,
    start: usize,
    key_length: u32,
    /// `None` in a row that takes an older row with its key away.
    value_length: Option<u32>,
}

/// Rows sorted by table and key, with no key twice.
#[derive(Clone, Default)]
pub(super) struct Run {
    bytes: Vec<u8>,
    rows: Vec<Row>,
}

impl Run {
    pub(super) fn key(&self, row: &Row) -> &[u8] {
        &self.bytes[row.start..][..row.key_length as usize]
    }

    pub(super) fn value(&self, row: &Row) -> Option<&[u8]> {
        Some(&self.bytes[row.start + row.key_length as usize..][..row.value_length? as usize])
    }

    /// The rows of `table` whose key is within `keys`.
    pub(super) fn within(&self, table: Table, (start, end): KeyRange<'_>) -> &[Row] {
        let before = |key: &[u8]| self.rows.partition_point(|row| (row.table, self.key(row)) < (table, key));
        let through = |key: &[u8]| self.rows.partition_point(|row| (row.table, self.key(row)) <= (table, key));
        let start = match start {
            Bound::Included(key) => before(key),
            Bound::Excluded(key) => through(key),
            Bound::Unbounded => before(&[]),
        };
        let end = match end {
            Bound::Included(key) => through(key),
            Bound::Excluded(key) => before(key),
            Bound::Unbounded => self.rows.partition_point(|row| row.table <= table),
        };
        self.rows.get(start..end).unwrap_or_default()
    }

    /// The key and value of each row of `table`.
    pub(super) fn of(&self, table: Table) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.within(table, super::EVERY_KEY).iter().map(|row| (self.key(row), self.value(row)))
    }

    /// Sorts the rows. Of several with one key, the last stays.
    fn sorted(mut self) -> Self {
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_by(|a, b| (a.table, self.key(a)).cmp(&(b.table, self.key(b))));
        rows.dedup_by(|later, kept| {
            let is_same = later.table == kept.table && self.key(later) == self.key(kept);
            if is_same {
                *kept = *later;
            }
            is_same
        });
        Self { rows, ..self }
    }

    fn followed_by(mut self, newer: &Self) -> Self {
        let offset = self.bytes.len();
        self.bytes.extend_from_slice(&newer.bytes);
        self.rows.extend(newer.rows.iter().map(|row| Row { start: offset + row.start, ..*row }));
        self.sorted()
    }
}

/// Rows on their way into [`Recent`], in the order in which they were made.
#[derive(Default)]
pub(crate) struct NewRows(Run);

impl NewRows {
    /// Adds a row whose value is all of `parts`.
    pub(crate) fn insert(&mut self, table: Table, key: &[u8], parts: &[&[u8]]) {
        self.push(table, key, Some(parts.iter().map(|part| part.len() as u32).sum()));
        for part in parts {
            self.0.bytes.extend_from_slice(part);
        }
    }

    pub(crate) fn remove(&mut self, table: Table, key: &[u8]) {
        self.push(table, key, None);
    }

    fn push(&mut self, table: Table, key: &[u8], value_length: Option<u32>) {
        self.0.rows.push(Row { table, start: self.0.bytes.len(), key_length: key.len() as u32, value_length });
        self.0.bytes.extend_from_slice(key);
    }
}

/// The runs, oldest first. A row hides the rows with its key in older runs and in the database.
#[derive(Clone, Default)]
pub(crate) struct Recent(Vec<Arc<Run>>);

impl Recent {
    pub(crate) fn add(&mut self, NewRows(new): NewRows) {
        if new.rows.is_empty() {
            return;
        }
        let mut run = new.sorted();
        while let Some(older) = self.0.pop_if(|older| older.rows.len() <= 2 * run.rows.len()) {
            run = Arc::unwrap_or_clone(older).followed_by(&run);
        }
        self.0.push(Arc::new(run));
    }

    pub(super) fn newest_first(&self) -> impl Iterator<Item = &Run> {
        self.0.iter().rev().map(|run| &**run)
    }

    /// The run and the row that have the last word on `key`.
    pub(super) fn find(&self, table: Table, key: &[u8]) -> Option<(&Run, &Row)> {
        self.newest_first().find_map(|run| {
            let found = run.rows.binary_search_by(|row| (row.table, run.key(row)).cmp(&(table, key)));
            Some((run, &run.rows[found.ok()?]))
        })
    }

    pub(super) fn merged(&self) -> Arc<Run> {
        let merge = |newer: Arc<Run>, older: Arc<Run>| Arc::new(Run::clone(&older).followed_by(&newer));
        self.0.iter().rev().cloned().reduce(merge).unwrap_or_default()
    }
}
