//! Reading a table's rows: the folded ones and the recent ones as one.

use std::cmp::{Ordering, Reverse};
use std::ops::{Bound, RangeBounds};

use super::folded::{Cell, FoldedRows, out_of_order};
use super::recent::{Row, Run};
use super::table::{Direction, EVERY_KEY, KeyRange, Table};
use crate::archive::store::View;
use crate::base::error::Result;

/// A key and its value.
pub(crate) type Pair = (Vec<u8>, Vec<u8>);

impl View {
    pub(in crate::archive::store) fn get(&self, table: Table, key: &[u8]) -> Result<Option<Cell<'_>>> {
        if let Some((run, row)) = self.recent.find(table, key) {
            return Ok(run.value(row).map(Cell::Recent));
        }
        self.folded.as_ref().map_or(Ok(None), |folded| folded.get(table, key))
    }

    /// For each of `starts`, false if no key of `table` begins with it.
    ///
    /// They are looked for in the table's own order. For many, that is several times faster than a look-up of each.
    pub(super) fn sift(&self, table: Table, starts: &[&[u8]]) -> Vec<bool> {
        let mut sorted = Vec::from_iter(starts.iter().copied().zip(0..));
        sorted.sort_unstable();
        let (mut in_folded, mut found) = (self.folded.as_ref().map(|it| it.sieve(table)), vec![false; starts.len()]);
        for (start, place) in sorted {
            found[place] = self.recent.newest_first(table).any(|run| run.has_key_beginning(start))
                || in_folded.as_mut().is_some_and(|has| has(start));
        }
        found
    }

    pub(in crate::archive::store) fn range(&self, table: Table, keys: KeyRange<'_>) -> Result<Rows<'_>> {
        self.rows(table, keys, Direction::Forwards)
    }

    pub(in crate::archive::store) fn last(&self, table: Table, keys: KeyRange<'_>) -> Result<Option<Pair>> {
        self.rows(table, keys, Direction::Backwards)?.next().transpose()
    }

    /// Whether `table` has no row, not even one that takes another away. After the first time, this reads no page.
    pub(in crate::archive::store) fn is_without_rows(&self, table: Table) -> Result<bool> {
        Ok(self.recent.newest_first(table).next().is_none()
            && self.folded.as_ref().map(|folded| folded.last_row(table, EVERY_KEY)).transpose()?.flatten().is_none())
    }

    /// The last row within `keys` of a table whose rows never change. Every commit asks for a few of these.
    pub(in crate::archive::store) fn last_of(&self, table: Table, keys: KeyRange<'_>) -> Result<Option<Pair>> {
        debug_assert!(!table.has_changing_rows());
        let folded = self.folded.as_ref().map(|folded| folded.last_row(table, keys)).transpose()?.flatten();
        let recent = self.recent.newest_first(table).filter_map(|run| {
            let row = run.within(keys).last()?;
            Some((run.key(row), run.value(row)?))
        });
        // Of two rows with one key, the newer comes first.
        let rows = recent.chain(folded.as_deref().map(|(key, value)| (&key[..], &value[..])));
        Ok(rows.min_by_key(|(key, _)| Reverse(*key)).map(|(key, value)| (key.to_vec(), value.to_vec())))
    }

    pub(in crate::archive::store) fn rows(
        &self,
        table: Table,
        keys: KeyRange<'_>,
        direction: Direction,
    ) -> Result<Rows<'_>> {
        let recent = self.recent.newest_first(table).map(|run| (run, run.within(keys).iter()));
        let folded = self.folded.as_ref().map(|folded| folded.rows(table, keys, direction)).transpose()?.flatten();
        let recent = recent.filter(|(_, rows)| rows.len() > 0).collect();
        Ok(Rows { recent, next_recent: None, folded, is_folded_used: true, direction })
    }

    /// Visits the rows from `start` on until `visit` says no, and makes sure that a look-up finds each of them too.
    ///
    /// A scan never reads the keys by which a look-up chooses its way, so a wrong one hides rows only from look-ups.
    pub(in crate::archive::store) fn audit_rows(
        &self,
        table: Table,
        start: Bound<&[u8]>,
        mut visit: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()> {
        let (mut rows, mut previous) = (self.range(table, (start, Bound::Unbounded))?, None::<Vec<u8>>);
        if let Some(folded) = &mut rows.folded {
            folded.is_audited = true;
        }
        while let Some((key, value)) = rows.lend()? {
            self.require_wanted()?;
            let lower = previous.as_deref().map_or(start, Bound::Excluded);
            if !RangeBounds::<[u8]>::contains(&(lower, Bound::Unbounded), key) {
                return Err(out_of_order(table));
            }
            if !visit(key, value) {
                break;
            }
            key.clone_into(previous.get_or_insert_default());
        }
        Ok(())
    }
}

/// Rows in the order of their keys. It ends at its first error.
pub(crate) struct Rows<'v> {
    /// The unread rows of each run, newest run first.
    recent: Vec<(&'v Run, std::slice::Iter<'v, Row>)>,
    /// The row that comes first of all recent ones. It has been taken out of them.
    next_recent: Option<(&'v [u8], Option<&'v [u8]>)>,
    /// `None` once they are all read.
    folded: Option<FoldedRows<'v>>,
    /// Whether the present row of `folded` has been given or hidden.
    is_folded_used: bool,
    direction: Direction,
}

impl<'v> Rows<'v> {
    /// The next row's key and value, with no copy made of them.
    pub(crate) fn lend(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        loop {
            if std::mem::take(&mut self.is_folded_used)
                && let Some(folded) = &mut self.folded
                && !folded.advance()?
            {
                self.folded = None;
            }
            if self.next_recent.is_none() {
                self.next_recent = self.take_recent();
            }
            let Some((key, value)) = self.next_recent else { break };
            match self.folded.as_ref().map(|folded| self.order(folded.key(), key)) {
                Some(Ordering::Less) => break,
                // A recent row hides the folded row with its key.
                order => (self.next_recent, self.is_folded_used) = (None, order == Some(Ordering::Equal)),
            }
            if let Some(value) = value {
                return Ok(Some((key, value)));
            }
        }
        self.is_folded_used = true;
        Ok(self.folded.as_ref().map(|folded| (folded.key(), folded.value())))
    }

    /// Whether `a` comes before `b` in the direction of these rows.
    fn order(&self, a: &[u8], b: &[u8]) -> Ordering {
        if self.direction == Direction::Forwards { a.cmp(b) } else { b.cmp(a) }
    }

    /// Takes the next key out of all runs, and gives the row of the newest run that has it.
    fn take_recent(&mut self) -> Option<(&'v [u8], Option<&'v [u8]>)> {
        let direction = self.direction;
        let front = |(run, rows): &(&'v Run, std::slice::Iter<'v, Row>)| {
            direction.next(&mut rows.clone()).map(|row| (run.key(row), run.value(row)))
        };
        let first = self.recent.iter().filter_map(front).min_by(|a, b| self.order(a.0, b.0))?;
        for run in &mut self.recent {
            if front(run).is_some_and(|(key, _)| key == first.0) {
                direction.next(&mut run.1);
            }
        }
        Some(first)
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Pair>;

    fn next(&mut self) -> Option<Self::Item> {
        let row = self.lend().map(|row| row.map(|(key, value)| (key.to_vec(), value.to_vec())));
        row.inspect_err(|_| (self.recent, self.next_recent, self.folded) = Default::default()).transpose()
    }
}
