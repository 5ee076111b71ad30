//! Finding the leaves that a listing by age or by label has to look at, a few at a time.
//!
//! All that is found here is a *candidate*. No signature is checked, so the caller loads what a candidate names in the
//! usual way, and judges it again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Bound;

use super::census::Timeline;
use super::ledger::misdirected;
use super::store::{Series, View};
use super::{Filter, Reader};
use crate::base::error::Result;
use crate::base::id::{RomId, RunId};
use crate::base::label::Label;
use crate::base::stream_id::{AnyId, StreamId};
use crate::base::time::Timestamp;
use crate::format::leaf::{Committed, EraseLeaf, Leaf, RunLeaf};

const IDS_PER_READ: usize = 1024;

/// What a walk back along the ledger has found.
pub(crate) struct Walked {
    /// Each ROM's leaf and id, newest first.
    pub(crate) roms: Vec<(u64, RomId)>,
    /// The last leaf that was covered. The next walk goes on before it.
    pub(crate) reached: u64,
}

impl Reader {
    fn with_whole_view<T>(&self, body: impl Fn(&View) -> Result<T>) -> Result<T> {
        self.with_view(|view| view.require_whole().and_then(|()| body(view)))
    }

    /// The last `limit` leaves of `series` that come before the leaf at `before`, newest first.
    pub(crate) fn series_before(&self, series: Series, before: u64, limit: usize) -> Result<Vec<u64>> {
        self.with_whole_view(|view| view.series_before(series, before, limit))
    }

    /// The last leaf of each unfinished run, in no order.
    pub(crate) fn unfinished_run_leaves(&self) -> Result<Vec<u64>> {
        self.with_whole_view(View::unfinished_run_leaves)
    }

    /// One end of up to `limit` runs whose id begins with `prefix`, in no order.
    pub(crate) fn runs_by_id(&self, prefix: &str, end: RunEnd, limit: usize) -> Result<Vec<u64>> {
        self.with_whole_view(|view| {
            view.runs_by_id(prefix, limit)?.iter().filter_map(|run| end.of(view, run).transpose()).collect()
        })
    }

    /// One end of each run that was given `label`, in no order.
    pub(crate) fn runs_with_label(&self, label: &Label, end: RunEnd) -> Result<Vec<u64>> {
        self.with_whole_view(|view| {
            let (mut leaves, mut after) = (Vec::new(), String::new());
            while let Some(id) = view.ids_with_label(label, "", &after, 1)?.pop() {
                after = id.to_string();
                match (&id, after.split_once("://")) {
                    (AnyId::Run(run), _) => leaves.extend(end.of(view, run)?),
                    // `;` is the byte after `:`, so this passes over every id with the scheme.
                    (_, Some((scheme, _))) => after = format!("{scheme};"),
                    (_, None) => {}
                }
            }
            Ok(leaves)
        })
    }

    /// The index of a run's first or last leaf.
    pub(crate) fn run_leaf_index(&self, run: &RunId, end: RunEnd) -> Result<Option<u64>> {
        self.with_view(|view| end.of(view, run))
    }

    /// The leaf at `index`, which an index gave as a run's, and the time of its commit.
    pub(crate) fn run_leaf(&self, index: u64) -> Result<(RunLeaf, Timestamp)> {
        self.with_ledger(|ledger| match ledger.row(index)?.0.leaf()? {
            Leaf::Run(leaf) => Ok((leaf, ledger.stored_commit(index)?.1.time)),
            _ => Err(misdirected("a run")),
        })
    }

    /// The leaf at `index`, which an index gave as an erasure's. It counts even if its key was stolen, since the content
    /// is gone.
    pub(crate) fn erase_leaf(&self, index: u64) -> Result<(EraseLeaf, Committed)> {
        let signed = self.with_ledger(|ledger| ledger.signed(index))?;
        if let Leaf::Erase(leaf) = signed.leaf { Ok((leaf, signed.commit)) } else { Err(misdirected("an erasure")) }
    }

    /// The first `limit` ids that were given `label`, begin with `prefix` and come after the text `after`, in order.
    pub(crate) fn ids_with_label(&self, label: &Label, prefix: &str, after: &str, limit: usize) -> Result<Vec<AnyId>> {
        self.with_whole_view(|view| view.ids_with_label(label, prefix, after, limit))
    }

    /// The first stream whose id begins with `prefix` and comes after the text `after`.
    pub(crate) fn stream_after(&self, prefix: &str, after: &str) -> Result<Option<StreamId>> {
        let from = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        Ok(self.with_whole_view(|view| view.next_stream(from))?.filter(|id| id.as_str().starts_with(prefix)))
    }

    /// False if `timeline` shows that `filter` does not keep the stream. No leaf is read.
    pub(crate) fn may_keep_stream(&self, stream: &StreamId, filter: &Filter, timeline: &Timeline) -> Result<bool> {
        self.with_view(|view| {
            let last = view.stream_end(stream)?.saturating_sub(1);
            let ends = view.event_index(stream, 0)?.zip(view.event_index(stream, last)?);
            Ok(ends.is_none_or(|ends| timeline.may_keep_stream(filter, ends.into())))
        })
    }

    /// Walks back from the leaf before `before`, for the ROMs that were saved in the span of `filter`. It reads about
    /// `most` leaves, and of a commit outside the span only one. It may leave out ROMs that have none of `prefixes`.
    pub(crate) fn walk_roms(
        &self,
        prefixes: &[String],
        (filter, timeline): (&Filter, &Timeline),
        before: u64,
        most: u64,
    ) -> Result<Walked> {
        self.with_ledger(|ledger| {
            let (mut roms, mut reached, mut left) = (Vec::new(), before.min(ledger.head.size()), most);
            while left > 0 {
                let Some(last) = timeline.last_rom_kept(prefixes, filter, reached) else {
                    return Ok(Walked { roms, reached: 0 });
                };
                let (_, commit, _) = ledger.stored_commit(last)?;
                (reached, left) = (commit.first, left - 1);
                if filter.keeps_time(commit.time) {
                    reached = reached.max(last.saturating_sub(left));
                    left -= last - reached;
                    for index in (reached..=last).rev() {
                        if let Leaf::Rom(rom) = ledger.view.ledger_row(index)?.leaf()? {
                            roms.push((index, rom.id));
                        }
                    }
                }
            }
            Ok(Walked { roms, reached })
        })
    }

    /// Whether [`sift_roms`](Self::sift_roms) would read fewer than `most` index rows.
    pub(crate) fn is_quick_to_sift(&self, prefixes: &[String], filter: &Filter, most: usize) -> Result<bool> {
        self.with_view(|view| {
            let mut left = most;
            for prefix in prefixes {
                left -= match filter.labels.first() {
                    Some(label) => view.ids_with_label(label, prefix, "", left)?.len(),
                    None => view.count_roms(&path_prefix(prefix), left)?,
                };
            }
            Ok(left > 0)
        })
    }

    /// As [`walk_roms`](Self::walk_roms), for the ROMs whose id begins with one of `prefixes`, and that have the first
    /// label of `filter`. It reads every index row of those ROMs, but only the leaves of the `most` newest.
    pub(crate) fn sift_roms(
        &self,
        prefixes: &[String],
        (filter, timeline): (&Filter, &Timeline),
        before: u64,
        most: usize,
    ) -> Result<Walked> {
        self.with_whole_view(|view| {
            let mut newest = BinaryHeap::new();
            let mut visit = |index| {
                if index < before && timeline.may_keep(filter, index) {
                    newest.push(Reverse(index));
                    if newest.len() > most {
                        newest.pop();
                    }
                }
            };
            for prefix in prefixes {
                match filter.labels.first() {
                    Some(label) => each_labelled_rom(view, label, prefix, &mut visit)?,
                    None => view.each_rom_index(&path_prefix(prefix), &mut visit)?,
                }
            }
            let reached = newest.peek().filter(|_| newest.len() == most).map_or(0, |oldest| oldest.0);
            let rom = |Reverse(index)| match view.ledger_row(index)?.leaf()? {
                Leaf::Rom(rom) => Ok((index, rom.id)),
                _ => Err(misdirected("a ROM")),
            };
            Ok(Walked { roms: newest.into_sorted_vec().into_iter().map(rom).collect::<Result<_>>()?, reached })
        })
    }
}

/// How the paths begin of the ROMs whose id begins with `prefix`, which has a whole scheme.
pub(crate) fn path_prefix(prefix: &str) -> String {
    format!("rom/{}", prefix.replacen("://", "/", 1))
}

fn each_labelled_rom(view: &View, label: &Label, prefix: &str, visit: &mut impl FnMut(u64)) -> Result<()> {
    let mut after = String::new();
    loop {
        let ids = view.ids_with_label(label, prefix, &after, IDS_PER_READ)?;
        let Some(last) = ids.last() else { return Ok(()) };
        after = last.to_string();
        for id in &ids {
            if let AnyId::Rom(rom) = id
                && let Some(index) = view.rom_index(rom)?
            {
                visit(index);
            }
        }
    }
}

/// One end of a run's chain of segments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunEnd {
    First,
    Last,
}

impl RunEnd {
    fn of(self, view: &View, run: &RunId) -> Result<Option<u64>> {
        match self {
            Self::First => view.segment_index(run, 0),
            Self::Last => Ok(view.last_segment_index(run)?.map(|(_, index)| index)),
        }
    }
}
