//! Putting the right bytes in the place of damaged content, however that is stored.

use std::borrow::Cow;
use std::ops::Range;

use super::chunk_table::{self, StoredTable};
use super::compression::compress_to_fit;
use super::fault::unless_damaged;
use super::row::{Codec, Extent};
use super::rule::Rule;
use super::writer::Writer;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::format::chunks::chunk_range;

/// Content that is known to be right.
pub(crate) struct RightBytes<'r> {
    /// Gives the bytes in a range. For content above the size of one frame, each range is one chunk.
    pub(crate) read: &'r dyn Fn(Range<u64>) -> Result<Cow<'r, [u8]>>,
    /// The states of its chunks, if it is large.
    pub(crate) states: &'r [Digest],
}

impl Writer<'_> {
    /// Overwrites whatever differs from `right` at `extent`. That is durable at once.
    pub(crate) fn mend(&self, extent: Extent, right: &RightBytes<'_>) -> Result<()> {
        let mut written = Vec::new();
        self.overwrite(extent, right, &mut written)?;
        self.file().sync(Rule::SyncOverwrite).inspect_err(|_| {
            // Bytes that a failed sync has dropped must not read as mended.
            for range in written {
                _ = self.file().write_zeros(range);
            }
        })
    }

    /// Adds to `written` what must be undone if the sync fails.
    fn overwrite(&self, extent: Extent, right: &RightBytes<'_>, written: &mut Vec<Range<u64>>) -> Result<()> {
        let (file, slots) = (self.file(), self.snapshot().log.slots_of(extent)?.ok_or_else(beyond_mending)?);
        let mut write = |position: u64, bytes: &[u8]| {
            written.push(self.within_log(position..position.saturating_add(bytes.len() as u64))?);
            file.write(position, bytes)
        };
        for (number, slot) in (0..).zip(&slots) {
            let range = if extent.codec == Codec::ZSTD { 0..extent.size } else { chunk_range(number, extent.size) };
            let plain = (right.read)(range)?;
            let mut stored = vec![0; plain.len()];
            if unless_damaged(file.read_slot(*slot, &mut stored))? == Some(true) && stored == *plain {
                continue;
            }
            match slot.length as usize {
                length if length == plain.len() => write(slot.position, &plain)?,
                length if length > plain.len() => return Err(beyond_mending()),
                length => write(slot.position, &compress_to_fit(&plain, length).ok_or_else(beyond_mending)?)?,
            }
        }
        if extent.is_chunked() {
            if right.states.len() != slots.len() {
                return Err(beyond_mending());
            }
            let (table, right_table) = (StoredTable::of(extent)?, chunk_table::encode(&slots, right.states));
            if unless_damaged(file.read_whole(table.range()))?.as_ref() != Some(&right_table) {
                self.within_log(table.range()).and_then(|range| file.write(range.start, &right_table))?;
                // Without its rows, compressed chunks could not be found again. Its hashes are enough to undo.
                written.push(table.hashes_start()..table.range().end);
            }
        }
        Ok(())
    }
}

fn beyond_mending() -> Error {
    Error::corrupt("the archive's compressed copy of these bytes is damaged, and cannot be mended where it lies")
        .with_cause(ErrorCause::ContentLost)
        .with_help("repair the archive from a backup or a mirror")
}
