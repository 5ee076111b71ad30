//! The look-ups that let a listing begin anywhere, and go by age. A look-up only says where to look in the ledger.

use std::ops::Bound;

use super::rows::{
    ERASURE_MARK, START_MARK, end_mark, label_mark, leaf_named_by, owner, replay_position, stage_key, with_numbers,
};
use super::table::{Direction, Table};
use crate::archive::store::View;
use crate::archive::store::fault::damaged;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::RunId;
use crate::base::label::Label;
use crate::base::status::StatusKind;
use crate::base::stream_id::AnyId;
use crate::format::leaf::Leaf;

/// Some leaves of one kind, which an index has in the ledger's order.
#[derive(Clone, Copy)]
pub(crate) enum Series {
    /// The first leaf of each run.
    Starts,
    /// The first leaf of each run that pins this digest.
    StartsUsing(Digest),
    /// The leaves that end a run with this status. A cancelled run may have two.
    Ends(StatusKind),
    Erasures,
}

impl View {
    /// The last `limit` leaves of `series` that come before the leaf at `before`, newest first.
    pub(crate) fn series_before(&self, series: Series, before: u64, limit: usize) -> Result<Vec<u64>> {
        let (table, prefix) = match series {
            Series::StartsUsing(digest) => (Table::Links, digest.as_bytes().to_vec()),
            _ if self.has_format1_rows() => {
                let mut leaves = self.unmarked_series(series)?;
                leaves.sort_unstable();
                return Ok(leaves.into_iter().rev().filter(|index| *index < before).take(limit).collect());
            }
            Series::Starts => (Table::Marks, START_MARK.to_vec()),
            Series::Ends(status) => (Table::Marks, end_mark(status)),
            Series::Erasures => (Table::Marks, ERASURE_MARK.to_vec()),
        };
        let end = with_numbers(prefix.clone(), &[before]);
        let rows = self.rows(table, (Bound::Included(&prefix), Bound::Excluded(&end)), Direction::Backwards)?;
        let mut later = before;
        let mut read = |(key, value): (Vec<u8>, Vec<u8>)| match owner(leaf_named_by(table, &key, &value))? {
            index if index < std::mem::replace(&mut later, index) => Ok(index),
            _ => Err(damaged(format_args!("the table `{}` is out of order", table.name()))),
        };
        rows.take(limit).map(|row| row.and_then(&mut read)).collect()
    }

    /// All of a series for which format 1 has no marks, in any order.
    fn unmarked_series(&self, series: Series) -> Result<Vec<u64>> {
        match series {
            Series::Erasures => self.erase_leaves()?.collect(),
            Series::Ends(status) => self.last_leaves_at(|stage| stage == status),
            Series::Starts | Series::StartsUsing(_) => {
                let runs = self.runs_by_id("", usize::MAX)?;
                runs.iter().filter_map(|run| self.segment_index(run, 0).transpose()).collect()
            }
        }
    }

    /// The last leaves of the runs whose stage `is_wanted`, found by reading that leaf of every run.
    fn last_leaves_at(&self, is_wanted: impl Fn(StatusKind) -> bool) -> Result<Vec<u64>> {
        let (mut run, mut leaves) = (None, Vec::new());
        while let Some(next) = self.next_run(run.as_ref())? {
            if let Some((_, index)) = self.last_segment_index(&next)?
                && matches!(self.ledger_row(index)?.leaf()?, Leaf::Run(last) if is_wanted(last.stage))
            {
                leaves.push(index);
            }
            run = Some(next);
        }
        Ok(leaves)
    }

    /// The last leaf of each unfinished run, in the order of the runs' ids.
    pub(crate) fn unfinished_run_leaves(&self) -> Result<Vec<u64>> {
        if self.log.is_none() {
            return self.last_leaves_at(|stage| !stage.is_finished());
        }
        let mut leaves = Vec::new();
        self.each_owner(Table::Stages, &stage_key(StatusKind::Running, ""), |index| leaves.push(index))?;
        Ok(leaves)
    }

    /// The first `limit` runs whose id begins with `prefix`.
    pub(crate) fn runs_by_id(&self, prefix: &str, limit: usize) -> Result<Vec<RunId>> {
        let first = self.range(Table::Replay, (Bound::Included(prefix.as_bytes()), Bound::Unbounded))?.next();
        let mut run: Option<RunId> = first.map(|row| Ok(replay_position(&row?.0)?.0)).transpose()?;
        let mut runs = Vec::new();
        while let Some(id) = run.filter(|id| id.as_str().starts_with(prefix) && runs.len() < limit) {
            run = self.next_run(Some(&id))?;
            runs.push(id);
        }
        Ok(runs)
    }

    /// Visits the leaf of every ROM whose path begins with `prefix`. No leaf is read.
    pub(crate) fn each_rom_index(&self, prefix: &str, visit: impl FnMut(u64)) -> Result<()> {
        self.each_owner(Table::Paths, prefix.as_bytes(), visit)
    }

    /// How many ROMs have a path that begins with `prefix`, counted up to `most`.
    pub(crate) fn count_roms(&self, prefix: &str, most: usize) -> Result<usize> {
        let rows = self.range(Table::Paths, (Bound::Included(prefix.as_bytes()), Bound::Unbounded))?;
        Ok(rows
            .take(most)
            .take_while(|row| row.as_ref().is_ok_and(|(key, _)| key.starts_with(prefix.as_bytes())))
            .count())
    }

    fn each_owner(&self, table: Table, prefix: &[u8], mut visit: impl FnMut(u64)) -> Result<()> {
        let mut rows = self.range(table, (Bound::Included(prefix), Bound::Unbounded))?;
        while let Some((_, value)) = rows.lend()?.filter(|(key, _)| key.starts_with(prefix)) {
            visit(owner(value)?);
        }
        Ok(())
    }

    /// The first `limit` ids that a leaf gives `label`, begin with `prefix` and come after the text `after`, in order.
    pub(crate) fn ids_with_label(&self, label: &Label, prefix: &str, after: &str, limit: usize) -> Result<Vec<AnyId>> {
        let mark = label_mark(label);
        // Every key has a zero byte after the id.
        let [prefix, start] = [&[prefix, ""], &[after, "\u{1}"]].map(|text| [&mark, text.concat().as_bytes()].concat());
        let mut rows = self.range(Table::Marks, (Bound::Included((&start).max(&prefix)), Bound::Unbounded))?;
        let mut ids = Vec::<AnyId>::new();
        while ids.len() < limit
            && let Some((key, _)) = rows.lend()?.filter(|(key, _)| key.starts_with(&prefix))
        {
            let text = key[mark.len()..].split_last_chunk::<9>().and_then(|(text, _)| str::from_utf8(text).ok());
            let id = text.and_then(|text| text.parse::<AnyId>().ok());
            let id = id.filter(|id| id.as_str() > after && ids.last().is_none_or(|last| last.as_str() <= id.as_str()));
            let id = id.ok_or_else(|| damaged("the labels in the table `marks` are out of order"))?;
            if ids.last() != Some(&id) {
                ids.push(id);
            }
        }
        Ok(ids)
    }
}
