//! Listing the ROMs that were saved in a span of time, newest first.
//!
//! There are two ways to find them, which give the same order. A *walk* reads the ledger backwards, and suits a query
//! that keeps much of what was written in the span. A *sift* reads every index row of the query's ranges or of its
//! label, which suits a small folder, a rare label, or a span with few ROMs among its leaves.
//!
//! A position is the id of a ROM, or the ledger index that the listing has reached.

use std::iter;
use std::sync::Arc;

use super::records::{Record, Records};
use crate::archive::{Filter, Timeline, Walked};
use crate::base::error::Result;
use crate::base::id::RomId;
use crate::worldspace::paging::{Row, unknown_position};
use crate::worldspace::view::View;

/// How many leaves one step of a walk reads, and how many ROMs one sift gives.
const WALKED_LEAVES: u64 = 32;
const SIFTED_ROMS: usize = 1024;
/// Fewer ROMs than this are sifted at once.
const FEW_ROMS: usize = 200;
/// Otherwise a sift takes over after more than this many steps in a row have given nothing.
const VAIN_STEPS: u32 = 64;

impl View {
    /// The ROMs in `ranges` that `filter` keeps, after the position `after`.
    pub(super) fn roms_by_time<'v>(
        &'v self,
        ranges: Vec<String>,
        filter: &'v Filter,
        timeline: Arc<Timeline>,
        after: &str,
    ) -> Result<Records<'v>> {
        let mut before = match (after.parse::<u64>(), after.parse::<RomId>()) {
            _ if after.is_empty() => u64::MAX,
            (Ok(index), _) => index,
            (_, Ok(id)) => self.rom(&id.into()).map_err(|_| unknown_position())?.index(),
            _ => return Err(unknown_position()),
        };
        let is_few =
            self.archive().is_quick_to_sift(&ranges, filter, FEW_ROMS).map_err(|error| self.redacted(error))?;
        let mut way = if is_few { Way::Sift } else { Way::Walk { vain_steps: 0 } };
        let steps = iter::from_fn(move || {
            let walked = match way {
                _ if before == 0 => return None,
                Way::Walk { .. } => self.archive().walk_roms(&ranges, (filter, &timeline), before, WALKED_LEAVES),
                Way::Sift => self.archive().sift_roms(&ranges, (filter, &timeline), before, SIFTED_ROMS),
            };
            before = walked.as_ref().map_or(0, |walked| walked.reached);
            let step = walked.and_then(|Walked { roms, .. }| self.named_as_wanted(roms, &ranges, filter));
            way = way.after_finding(step.as_ref().map_or(0, Vec::len));
            Some(step.map(|roms| (roms, before)))
        });
        let rows = steps.flat_map(move |step| {
            let (roms, end) = match step {
                Ok((roms, reached)) => (roms, (reached > 0).then(|| Ok(Row::shown(reached, None).uncounted()))),
                Err(error) => (Vec::new(), Some(Err(error))),
            };
            roms.into_iter().map(move |(index, id)| self.row_by_time(index, &id, filter)).chain(end)
        });
        Ok(Box::new(rows.map(|row| row.map_err(|error| self.redacted(error)))))
    }

    /// Those of `roms` that are in `ranges`, and have the labels of `filter`.
    fn named_as_wanted(
        &self,
        roms: Vec<(u64, RomId)>,
        ranges: &[String],
        filter: &Filter,
    ) -> Result<Vec<(u64, RomId)>> {
        let mut wanted = Vec::new();
        for (index, id) in roms {
            if ranges.iter().any(|range| id.as_str().starts_with(range))
                && filter.keeps_labels(self.archive(), &(&id).into())?
            {
                wanted.push((index, id));
            }
        }
        Ok(wanted)
    }

    fn row_by_time(&self, index: u64, id: &RomId, filter: &Filter) -> Result<Row<Record>> {
        Ok(match self.archive().info_as_signed(id)? {
            rom if !self.shows(&rom) => Row::hidden(index),
            // An endorsement may have taken the name over from this leaf.
            rom if rom.index() == index && filter.keeps_save(&rom) => Record::Rom(Box::new(rom)).into_row(),
            _ => Row::shown(index, None).uncounted(),
        })
    }
}

#[derive(Clone, Copy)]
enum Way {
    Walk { vain_steps: u32 },
    Sift,
}

impl Way {
    /// The way to go on, after a step that found `count` ROMs.
    fn after_finding(self, count: usize) -> Self {
        match self {
            Self::Walk { .. } if count > 0 => Self::Walk { vain_steps: 0 },
            Self::Walk { vain_steps } if vain_steps < VAIN_STEPS => Self::Walk { vain_steps: vain_steps + 1 },
            _ => Self::Sift,
        }
    }
}
