//! Counting an archive a leaf at a time, and noting when each part of its ledger was written.
//!
//! A commit's time comes from its writer's clock, so times need not rise along the ledger, and no binary search finds
//! one. A [`Timeline`] instead cuts the ledger into *stretches* of equal length, and keeps the least and the greatest
//! time of each. When there are too many, neighbours are joined, so its memory is bounded.

use super::rom_map::RomMap;
use super::{Filter, LedgerLeaf, Reader, Stats};
use crate::base::error::Result;
use crate::base::time::Timestamp;
use crate::format::leaf::Leaf;

const MOST_STRETCHES: usize = 4096;
const MOST_GROWTH_POINTS: usize = 200;

/// What the first leaves of a ledger add up to.
#[derive(Clone, Default)]
pub(crate) struct Census {
    pub(crate) stats: Stats,
    pub(crate) timeline: Timeline,
}

impl Census {
    /// How many leaves have been counted.
    pub(crate) fn size(&self) -> u64 {
        self.stats.leaves.count
    }

    /// Counts the ledger's next leaf. After an error nothing has changed.
    pub(crate) fn add(&mut self, reader: &Reader, entry: &LedgerLeaf) -> Result<()> {
        self.stats.add(reader, entry)?;
        self.timeline.roms.add(if let Leaf::Rom(rom) = &entry.leaf { Some(rom.id.as_str()) } else { None });
        if let Leaf::Commit(commit) = &entry.leaf {
            self.timeline.add_commit(entry.index() + 1, commit.time, self.stats.stored_bytes());
        }
        Ok(())
    }
}

/// How large the archive was at some time. What has been erased since does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Growth {
    pub at: Timestamp,
    /// The room that the content and the leaves take.
    pub stored_bytes: u64,
    pub leaves: u64,
}

/// When the first leaves of a ledger were committed. A later leaf may have any time.
#[derive(Clone, Default)]
pub(crate) struct Timeline {
    /// A stretch has `1 << scale` leaves. The last may have fewer.
    scale: u32,
    size: u64,
    stretches: Vec<Stretch>,
    roms: RomMap,
}

#[derive(Clone, Copy)]
struct Stretch {
    least: Timestamp,
    /// The greatest time, and the archive's size after the last commit that has a leaf in the stretch.
    end: Growth,
}

impl Stretch {
    fn followed_by(self, later: Self) -> Self {
        Self { least: self.least.min(later.least), end: Growth { at: self.end.at.max(later.end.at), ..later.end } }
    }
}

impl Timeline {
    /// Adds the commit that takes the ledger to `size` leaves.
    fn add_commit(&mut self, size: u64, time: Timestamp, stored_bytes: u64) {
        let last = size - 1;
        while last >> self.scale >= MOST_STRETCHES as u64 {
            let joined = self.stretches.chunks(2).filter_map(|pair| pair.iter().copied().reduce(Stretch::followed_by));
            (self.stretches, self.scale) = (joined.collect(), self.scale + 1);
        }
        let commit = Stretch { least: time, end: Growth { at: time, stored_bytes, leaves: size } };
        for number in self.size >> self.scale..=last >> self.scale {
            match self.stretches.get_mut(number as usize) {
                Some(stretch) => *stretch = stretch.followed_by(commit),
                None => self.stretches.push(commit),
            }
        }
        self.size = size;
    }

    /// The least and the greatest time that the leaf at `index` may have, unless it may have any.
    fn times_of(&self, index: u64) -> Option<(Timestamp, Timestamp)> {
        let stretch = self.stretches.get((index >> self.scale) as usize).filter(|_| index < self.size)?;
        Some((stretch.least, stretch.end.at))
    }

    /// False if the time of the leaf at `index` is not one that `filter` keeps.
    pub(crate) fn may_keep(&self, filter: &Filter, index: u64) -> bool {
        self.times_of(index).is_none_or(|(least, greatest)| filter.meets(least, greatest))
    }

    /// False if `filter` does not keep a stream whose first and last events are these leaves.
    pub(crate) fn may_keep_stream(&self, filter: &Filter, [first, last]: [u64; 2]) -> bool {
        let times = self.times_of(first).zip(self.times_of(last));
        times.is_none_or(|((least, _), (_, greatest))| filter.meets(least.min(greatest), greatest))
    }

    /// The last leaf before the one at `before` whose time `filter` may keep.
    pub(crate) fn last_kept(&self, filter: &Filter, before: u64) -> Option<u64> {
        let mut index = before.checked_sub(1)?;
        while !self.may_keep(filter, index) {
            index = (index >> self.scale << self.scale).checked_sub(1)?;
        }
        Some(index)
    }

    /// As [`last_kept`](Self::last_kept), for a leaf that may also be a ROM whose id begins with one of `prefixes`.
    pub(crate) fn last_rom_kept(&self, prefixes: &[String], filter: &Filter, mut before: u64) -> Option<u64> {
        loop {
            let index = self.roms.last_within(prefixes, self.last_kept(filter, before)? + 1)?;
            if self.may_keep(filter, index) {
                return Some(index);
            }
            before = index;
        }
    }

    /// The archive's size over time, oldest first. A time that went back is shown as the latest one before it.
    pub(crate) fn growth(&self) -> Vec<Growth> {
        let (mut points, mut latest) = (Vec::<Growth>::new(), None);
        for stretches in self.stretches.chunks(self.stretches.len().div_ceil(MOST_GROWTH_POINTS).max(1)) {
            if let Some(Stretch { end, .. }) = stretches.iter().copied().reduce(Stretch::followed_by) {
                latest = latest.max(Some(end.at));
                points.push(Growth { at: latest.unwrap_or(end.at), ..end });
            }
        }
        points.dedup_by_key(|point| point.leaves);
        points
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_found_wherever_a_wrong_clock_put_it_and_memory_stays_bounded() {
        let time = |ticks| Timestamp::from_unix_ticks(ticks).unwrap();
        let mut timeline = Timeline::default();
        // Each commit has three leaves. One early commit is far ahead of its neighbours.
        for commit in 1..=100_000 {
            timeline.add_commit(3 * commit as u64, time(if commit == 700 { 99_000 } else { commit }), commit as u64);
        }
        assert!(timeline.stretches.len() <= MOST_STRETCHES);

        let filter = Filter::new().since(time(99_000)).until(time(99_000));
        let before = |index: &u64| timeline.last_kept(&filter, *index);
        let kept = Vec::from_iter(std::iter::successors(before(&300_000), before));
        assert!([2097, 2099, 296_997, 296_999].iter().all(|index| kept.contains(index)));
        assert!(kept.len() <= 4 << timeline.scale, "{}", kept.len());
        assert!(timeline.may_keep(&filter, 300_000), "a leaf that is not counted yet may have any time");

        let growth = timeline.growth();
        assert!(growth.len() <= MOST_GROWTH_POINTS && growth.is_sorted_by_key(|point| point.at));
        assert_eq!(growth.last(), Some(&Growth { at: time(100_000), stored_bytes: 100_000, leaves: 300_000 }));
    }
}
