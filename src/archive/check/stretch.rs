//! Reading consecutive leaves of the ledger, as many as one thread should check at a time.

use std::ops::Range;

use super::Tally;
use super::findings::{FindingKind, Site};
use super::leaves::{Baseline, Checker};
use super::tree::Tiles;
use crate::archive::store::{LedgerRow, Place, View};
use crate::base::error::{Error, Result};
use crate::format::tlog;

/// A stretch ends at whichever of these comes first, so that its memory is small.
const STRETCH_LEAVES: usize = 4096;
const STRETCH_LEAF_BYTES: usize = 2 << 20;
const STRETCH_CONTENT_BYTES: u64 = 64 << 20;

/// Consecutive rows of the ledger.
pub(super) struct Stretch {
    /// The leaves that the stretch answers for. In a damaged file, `rows` may lack some of them.
    pub(super) indexes: Range<u64>,
    rows: Vec<(u64, LedgerRow)>,
    /// Why the rows end early.
    failure: Option<Error>,
}

impl Stretch {
    /// Reads the first stretch of `indexes`. It always covers at least one index, so a scan moves on past damage.
    pub(super) fn read(view: &View, indexes: Range<u64>) -> Self {
        debug_assert!(!indexes.is_empty());
        let (mut rows, mut leaf_bytes, mut content_bytes, mut end) = (Vec::new(), 0, 0_u64, indexes.end);
        let scanned = view.scan_ledger(indexes.start, |index, row| {
            if index >= indexes.end {
                return false;
            }
            leaf_bytes += row.bytes().len();
            if let Place::Own(extent) = row.place
                && !extent.is_chunked()
            {
                content_bytes = content_bytes.saturating_add(extent.size());
            }
            rows.push((index, row));
            // The hasher works on several objects at once, so even very large ones are taken two at a time.
            let is_heavy = rows.len() > 1 && content_bytes >= STRETCH_CONTENT_BYTES;
            let is_full = is_heavy || rows.len() >= STRETCH_LEAVES || leaf_bytes >= STRETCH_LEAF_BYTES;
            if is_full {
                end = index + 1;
            }
            !is_full
        });
        if scanned.is_err() {
            let failed_at = rows.last().map_or(indexes.start, |(index, _)| index + 1);
            end = failed_at.saturating_add(1).min(indexes.end);
        }
        Self { indexes: indexes.start..end, rows, failure: scanned.err() }
    }

    pub(super) fn check(self, view: &View, baseline: &Baseline) -> Result<Tally> {
        let mut checker = Checker::new(view, baseline);
        let Range { start: mut expected, end } = self.indexes;
        let mut tiles = Tiles::read(view, self.rows.iter().map(|(index, _)| *index));
        let hashes = tlog::leaf_hashes(self.rows.iter().map(|(_, row)| row.message()));
        for ((index, row), hash) in self.rows.iter().zip(hashes) {
            note_missing(&mut checker.tally, expected..*index);
            checker.leaf(*index, row, hash, tiles.check(*index, hash))?;
            expected = index + 1;
        }
        match self.failure {
            Some(error) => {
                let error = error.with_context(format_args!("the ledger cannot be read at leaf {expected}"));
                checker.tally.faults.add_error(FindingKind::Leaf, Site::Leaf(expected), None, error)?;
            }
            None => note_missing(&mut checker.tally, expected..end),
        }
        checker.hash_contents()?;
        Ok(checker.tally)
    }
}

fn note_missing(tally: &mut Tally, Range { start, end }: Range<u64>) {
    let message = match end.saturating_sub(start) {
        0 => return,
        1 => format!("leaf {start} is missing from the ledger"),
        count => format!("{count} leaves are missing from {start} on"),
    };
    tally.faults.add(FindingKind::Leaf, Site::Leaf(start), message, None);
}
