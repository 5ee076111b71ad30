//! The rows of the frames that are not folded yet, in memory.
//!
//! Each table has a few sorted *runs* that never change, so a snapshot shares them and needs no lock. A new run is
//! merged into the one before it unless that is much larger, which keeps the number of runs logarithmic.

use std::cmp::Ordering;
use std::sync::Arc;

use super::block::shared_length;
use super::table::{KeyRange, Table};

/// Where a row's key and value are in the bytes of its run.
#[derive(Clone, Copy)]
pub(super) struct Row {
    /// The key's first eight bytes after those that the whole run shares. Most comparisons need nothing else.
    lead: u64,
    start: usize,
    key_length: u32,
    /// `None` in a row that takes an older row with its key away.
    value_length: Option<u32>,
}

/// Rows of one table, sorted by key, with no key twice.
#[derive(Default)]
pub(super) struct Run {
    bytes: Vec<u8>,
    rows: Vec<Row>,
    /// How many bytes all keys have in common at their start.
    shared: usize,
}

/// The first eight of `bytes`, as a number that sorts as they do.
fn lead_of(bytes: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
    u64::from_be_bytes(bytes.first_chunk().copied().unwrap_or_else(padded))
}

impl Run {
    pub(super) fn key(&self, row: &Row) -> &[u8] {
        &self.bytes[row.start..][..row.key_length as usize]
    }

    pub(super) fn value(&self, row: &Row) -> Option<&[u8]> {
        Some(&self.bytes[row.start + row.key_length as usize..][..row.value_length? as usize])
    }

    /// The key and value of each row.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.rows.iter().map(|row| (self.key(row), self.value(row)))
    }

    /// The bytes with which every key begins.
    fn prefix(&self) -> &[u8] {
        self.rows.first().map_or(&[], |row| &self.key(row)[..self.shared])
    }

    /// The place of the row with this key, or else the place where that row would go.
    fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let Some(rest) = key.strip_prefix(self.prefix()) else {
            return Err(if key < self.prefix() { 0 } else { self.rows.len() });
        };
        let lead = lead_of(rest);
        self.rows.binary_search_by(|row| row.lead.cmp(&lead).then_with(|| self.key(row).cmp(key)))
    }

    pub(super) fn has_key_beginning(&self, start: &[u8]) -> bool {
        let (Ok(place) | Err(place)) = self.search(start);
        // The leads tell nearly all keys apart, and are at hand while the keys themselves are not.
        let lead_bytes = start.len().saturating_sub(self.shared).min(8);
        let differs =
            |row: &Row| lead_bytes > 0 && (row.lead ^ lead_of(&start[self.shared..])) >> (8 * (8 - lead_bytes)) != 0;
        self.rows.get(place).is_some_and(|row| !differs(row) && self.key(row).starts_with(start))
    }

    /// The rows whose key is within `keys`.
    pub(super) fn within(&self, keys: KeyRange<'_>) -> &[Row] {
        self.rows.get(super::table::places_within(keys, self.rows.len(), |key| self.search(key))).unwrap_or_default()
    }

    /// Gives the rows their leads, for keys that have `shared` bytes in common.
    fn set_shared(&mut self, shared: usize, from_row: usize) {
        self.shared = shared;
        for row in &mut self.rows[from_row..] {
            row.lead = lead_of(&self.bytes[row.start..][shared..row.key_length as usize]);
        }
    }

    /// Sorts the rows, which have their leads. Of several with one key, the last stays.
    fn sorted(mut self) -> Self {
        let mut rows = std::mem::take(&mut self.rows);
        let order = |a: &Row, b: &Row| a.lead.cmp(&b.lead).then_with(|| self.key(a).cmp(self.key(b)));
        rows.sort_by(order);
        rows.dedup_by(|later, kept| {
            let is_same = order(later, kept) == Ordering::Equal;
            if is_same {
                *kept = *later;
            }
            is_same
        });
        Self { rows, ..self }
    }

    /// One run with the rows of all `runs`, which are given oldest first.
    fn merged<'r>(runs: impl Iterator<Item = &'r Self> + Clone) -> Self {
        let first = runs.clone().next().map_or(&[][..], |run| run.prefix());
        let shared = runs.clone().map(|run| shared_length(first, run.prefix())).min().unwrap_or(0);
        let mut merged = Self {
            bytes: Vec::with_capacity(runs.clone().map(|run| run.bytes.len()).sum()),
            rows: Vec::with_capacity(runs.clone().map(|run| run.rows.len()).sum()),
            shared,
        };
        for run in runs {
            let (offset, first_row) = (merged.bytes.len(), merged.rows.len());
            merged.bytes.extend_from_slice(&run.bytes);
            merged.rows.extend(run.rows.iter().map(|row| Row { start: offset + row.start, ..*row }));
            if run.shared != shared {
                merged.set_shared(shared, first_row);
            }
        }
        merged.sorted().without_replaced_bytes()
    }

    /// Drops the bytes of rows that later ones have replaced, once they are most of the run. Every commit replaces the
    /// row of the tree's last tile, and each merge would copy all of its old versions again.
    fn without_replaced_bytes(mut self) -> Self {
        let length = |row: &Row| (row.key_length + row.value_length.unwrap_or(0)) as usize;
        let used: usize = self.rows.iter().map(length).sum();
        if 2 * used < self.bytes.len() {
            let old = std::mem::replace(&mut self.bytes, Vec::with_capacity(used));
            for row in &mut self.rows {
                let start = std::mem::replace(&mut row.start, self.bytes.len());
                self.bytes.extend_from_slice(&old[start..][..length(row)]);
            }
        }
        self
    }
}

/// Rows on their way into [`Recent`], in the order in which they were made.
#[derive(Default)]
pub(crate) struct NewRows([Run; Table::COUNT]);

impl NewRows {
    /// Adds a row whose value is all of `parts`.
    pub(crate) fn insert(&mut self, table: Table, key: &[u8], parts: &[&[u8]]) {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.0[table as usize].bytes.reserve(key.len() + length);
        self.push(table, key, Some(length as u32));
        for part in parts {
            self.0[table as usize].bytes.extend_from_slice(part);
        }
    }

    pub(crate) fn remove(&mut self, table: Table, key: &[u8]) {
        self.push(table, key, None);
    }

    fn push(&mut self, table: Table, key: &[u8], value_length: Option<u32>) {
        let run = &mut self.0[table as usize];
        run.shared = if run.rows.is_empty() { key.len() } else { shared_length(run.prefix(), key) };
        run.rows.push(Row { lead: 0, start: run.bytes.len(), key_length: key.len() as u32, value_length });
        run.bytes.extend_from_slice(key);
    }
}

/// Each table's runs, oldest first. A row hides the rows with its key in older runs and in the database.
#[derive(Clone, Default)]
pub(crate) struct Recent([Arc<[Arc<Run>]>; Table::COUNT]);

impl Recent {
    pub(crate) fn add(&mut self, NewRows(tables): NewRows) {
        for (runs, mut new) in self.0.iter_mut().zip(tables).filter(|(_, new)| !new.rows.is_empty()) {
            new.set_shared(new.shared, 0);
            let (mut kept, mut newer_rows) = (runs.len(), new.rows.len());
            while let Some(older) = runs[..kept].last().filter(|older| older.rows.len() <= 2 * newer_rows) {
                (kept, newer_rows) = (kept - 1, newer_rows + older.rows.len());
            }
            let new = new.sorted();
            let newest = match &runs[kept..] {
                [] => new,
                older => Run::merged(older.iter().map(|run| &**run).chain([&new])),
            };
            *runs = runs[..kept].iter().cloned().chain([Arc::new(newest)]).collect();
        }
    }

    pub(super) fn newest_first(&self, table: Table) -> impl Iterator<Item = &Run> {
        self.0[table as usize].iter().rev().map(|run| &**run)
    }

    /// The run and the row that have the last word on `key`.
    pub(super) fn find(&self, table: Table, key: &[u8]) -> Option<(&Run, &Row)> {
        self.newest_first(table).find_map(|run| Some((run, &run.rows[run.search(key).ok()?])))
    }

    /// All rows of `table`, as one run.
    pub(super) fn merged(&self, table: Table) -> Arc<Run> {
        match &self.0[table as usize][..] {
            [only] => only.clone(),
            runs => Arc::new(Run::merged(runs.iter().map(|run| &**run))),
        }
    }
}
