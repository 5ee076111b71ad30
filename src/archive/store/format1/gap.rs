//! Telling a row that an index never had from one that damage hides.
//!
//! Format 1 reads its pages with no check. A damaged key can send a search the wrong way, so that it misses a row that exists. The search then ends beside the
//! damaged key, or in a place where the sought key does not belong. So after a miss, the rows on both sides are checked.
//! The sought key must sort between them, and each must match the leaf that it points to.

use std::ops::Bound::{Excluded, Included, Unbounded};

use crate::archive::store::View;
use crate::archive::store::fault::damaged;
use crate::archive::store::index::{IndexRows, Pair, Table, leaf_named_by, owner, replay_key};
use crate::base::error::Result;
use crate::base::id::{RomRef, RunId};

impl View {
    /// Fails if damage may be why `rom` was not found.
    pub(crate) fn confirm_no_rom(&self, rom: &RomRef) -> Result<()> {
        match rom {
            RomRef::Id(id) => self.confirm_gap(Table::Paths, id.path().as_bytes()),
            RomRef::Digest(digest) => self.confirm_gap(Table::Objects, digest.as_bytes()),
        }
    }

    /// Fails if damage may be why the run's segment `seq` was not found.
    pub(crate) fn confirm_no_segment(&self, run: &RunId, seq: u64) -> Result<()> {
        self.confirm_gap(Table::Replay, &replay_key(run, seq))
    }

    /// Fails if damage may make a listing of names from `path` begin too late. The listing checks its own rows.
    pub(crate) fn confirm_first_name(&self, path: &[u8]) -> Result<()> {
        self.confirm_start(Table::Paths, path)
    }

    fn confirm_start(&self, table: Table, start: &[u8]) -> Result<()> {
        if self.log.is_some() {
            return self.require_whole();
        }
        let before = self.last(table, (Unbounded, Excluded(start)))?;
        before.map_or(Ok(()), |row| self.confirm_row(table, &row, *row.0 < *start))
    }

    fn confirm_gap(&self, table: Table, sought: &[u8]) -> Result<()> {
        if self.log.is_some() {
            return self.require_whole();
        }
        self.confirm_start(table, sought)?;
        let after = self.range(table, (Included(sought), Unbounded))?.next().transpose()?;
        after.map_or(Ok(()), |row| self.confirm_row(table, &row, *row.0 > *sought))
    }

    fn confirm_row(&self, table: Table, (key, value): &Pair, is_in_order: bool) -> Result<()> {
        let (index, mut is_made) = (owner(leaf_named_by(table, key, value))?, false);
        let row = self.ledger_row(index)?;
        IndexRows::like(self).of(index, &row.leaf()?, |of, made, _| is_made |= (of, made) == (table, key));
        if is_made && is_in_order {
            return Ok(());
        }
        Err(damaged(format_args!("rows of the table `{}` are out of reach", table.name())))
    }
}
