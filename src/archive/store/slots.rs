//! Working out where each part of some content is, from the frames that hold it. This needs little of its table.

use std::ops::Range;

use super::chunk_table::{Slot, StoredTable};
use super::fault::unless_damaged;
use super::log::Log;
use super::row::{Codec, Extent};
use crate::base::error::Result;
use crate::format::chunks::{CHUNK_BYTES, GROUP_CHUNKS, chunk_count};

impl Log {
    /// The slot of each MiB of the content at `extent`, or of its one compressed frame. `None` if damage hides them.
    ///
    /// Together they fill exactly the content's room, so writing to them harms nothing else.
    pub(super) fn slots_of(&self, extent: Extent) -> Result<Option<Vec<Slot>>> {
        let mut room = self.ranges_of(extent)?;
        let full_lengths = (0..chunk_count(extent.size)).map(|at| (extent.size - at * CHUNK_BYTES).min(CHUNK_BYTES));
        match extent.codec {
            Codec::RAW => return Ok(laid_out(&room, full_lengths)),
            Codec::ZSTD => return Ok(laid_out(&room, [extent.length])),
            _ => {}
        }
        let table = StoredTable::of(extent)?;
        room.pop();
        room.push(extent.position..table.start);
        // Raw chunks can be found without the table, which may be what is damaged.
        if let Some(slots) = laid_out(&room, full_lengths) {
            return Ok(Some(slots));
        }
        let mut lengths = Vec::new();
        for group in 0..table.chunks.div_ceil(GROUP_CHUNKS) {
            let Some(rows) = unless_damaged(table.rows(&self.file, group))? else { return Ok(None) };
            lengths.extend(rows.iter().map(|row| u64::from(row.slot.length)));
        }
        Ok(laid_out(&room, lengths))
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
