//! Putting the right bytes in the place of damaged content, however that is stored.

use std::borrow::Cow;
use std::ops::Range;

use super::chunk_table::{self, Slot, StoredTable};
use super::compression::compress_to_fit;
use super::fault::{damaged, unless_damaged};
use super::row::{Codec, Extent};
use super::rule::Rule;
use super::writer::Writer;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::format::chunks::{CHUNK_BYTES, GROUP_CHUNKS, chunk_count, chunk_range};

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

    fn overwrite(&self, extent: Extent, right: &RightBytes<'_>, written: &mut Vec<Range<u64>>) -> Result<()> {
        let (file, slots) = (self.file(), self.slots_of(extent)?);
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
            write(StoredTable::of(extent)?.start, &chunk_table::encode(&slots, right.states))?;
        }
        Ok(())
    }

    /// Where the parts of the content are. Together they fill exactly its room, so writing to them harms nothing else.
    fn slots_of(&self, extent: Extent) -> Result<Vec<Slot>> {
        let mut room = self.snapshot().view.ranges_of(extent)?;
        let full_lengths = (0..chunk_count(extent.size)).map(|at| (extent.size - at * CHUNK_BYTES).min(CHUNK_BYTES));
        let slots = match extent.codec {
            Codec::RAW => laid_out(&room, full_lengths),
            Codec::ZSTD => laid_out(&room, [extent.length]),
            Codec::CHUNKED => {
                let table = StoredTable::of(extent)?;
                room.pop();
                room.push(extent.position..table.start);
                let mut lengths = Vec::new();
                for group in 0..table.chunks.div_ceil(GROUP_CHUNKS) {
                    let rows = unless_damaged(table.rows(self.file(), group))?.unwrap_or_default();
                    lengths.extend(rows.iter().map(|row| u64::from(row.slot.length)));
                }
                // Raw chunks can be found without the table, which may be what is damaged.
                let from_table = || laid_out(&room, lengths).filter(|slots| slots.len() as u64 == table.chunks);
                laid_out(&room, full_lengths).or_else(from_table)
            }
            _ => return Err(damaged("some content has an unknown codec")),
        };
        slots.ok_or_else(beyond_mending)
    }
}

/// Slots of these `lengths`, one after another in `room`. `None` unless they fill it exactly.
fn laid_out(room: &[Range<u64>], lengths: impl IntoIterator<Item = u64>) -> Option<Vec<Slot>> {
    let (mut lengths, mut slots) = (lengths.into_iter(), Vec::new());
    for Range { start: mut position, end } in room.iter().cloned() {
        while position < end {
            let length = u32::try_from(lengths.next()?).ok().filter(|length| *length > 0)?;
            slots.push(Slot { position, length });
            position = position.checked_add(length.into()).filter(|next| *next <= end)?;
        }
    }
    lengths.next().is_none().then_some(slots)
}

fn beyond_mending() -> Error {
    Error::corrupt("the archive's compressed copy of these bytes is damaged, and cannot be mended where it lies")
        .with_cause(ErrorCause::ContentLost)
        .with_help("repair the archive from a backup or a mirror")
}
