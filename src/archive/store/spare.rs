//! Spare room: zeros that a busy writer keeps after the end of the log.
//!
//! A sync that also makes the file longer has to wait for the file system's own records. A write into spare room does
//! not, and takes about half the time. The room holds nothing, so any writer may use it or cut it off.

use std::ops::Range;

use super::fault::unless_damaged;
use super::file::ArchiveFile;
use crate::base::error::Result;

/// The most spare room that a file has. A handle reads it all whenever another handle has written.
pub(super) const MOST_SPARE: u64 = 512 << 10;
/// A handle adds no room before it has made this many writes, so that a short command writes only its own bytes.
pub(super) const WRITES_BEFORE_SPARE: u64 = 8;
/// Room is worth its zeros only if several writes fit in it.
const LARGEST_MEAN_WRITE: u64 = MOST_SPARE / 8;

/// The small writes that a handle has made in a row.
#[derive(Clone, Copy, Default)]
pub(super) struct Streak {
    writes: u64,
    bytes: u64,
}

impl Streak {
    /// Counts a write of this many bytes. A write that would not have fitted any spare room ends the streak.
    pub(super) fn add(&mut self, bytes: u64) {
        *self = if bytes > MOST_SPARE {
            Self::default()
        } else {
            Self { writes: self.writes + 1, bytes: self.bytes + bytes }
        };
    }

    /// How much room to add if the next write does not fit. It grows with the streak, so that little of it is wasted.
    pub(super) fn spare_wanted(self, least_writes: u64) -> u64 {
        let is_worth_it = self.writes >= least_writes && self.bytes / self.writes.max(1) <= LARGEST_MEAN_WRITE;
        if is_worth_it { (2 * self.bytes).min(MOST_SPARE) } else { 0 }
    }
}

impl ArchiveFile {
    /// Whether `range`, which ends where the file does, is only spare room. An empty range is.
    pub(super) fn is_spare(&self, range: Range<u64>) -> Result<bool> {
        Ok(range.end - range.start <= MOST_SPARE && self.end_of_data(range.clone())? == range.start)
    }

    /// Where the zeros begin with which `range` ends. Bytes that cannot be read do not count as zeros.
    pub(super) fn end_of_data(&self, mut range: Range<u64>) -> Result<u64> {
        const STEP: usize = 32 << 10;
        static ZEROS: [u8; STEP] = [0; STEP];
        let mut buffer = vec![0; STEP.min((range.end - range.start) as usize)];
        while !range.is_empty() {
            let start = range.start.max(range.end.saturating_sub(STEP as u64));
            let bytes = &mut buffer[..(range.end - start) as usize];
            if unless_damaged(self.read_up_to(start, bytes))? != Some(bytes.len()) {
                break;
            }
            if *bytes != ZEROS[..bytes.len()] {
                return Ok(range.end - bytes.iter().rev().take_while(|byte| **byte == 0).count() as u64);
            }
            range.end = start;
        }
        Ok(range.end)
    }
}
