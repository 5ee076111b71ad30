//! The *table* of chunked content, which says where each chunk is and gives its state.
//!
//! A table is a row for each chunk, and then the hash of each group of states. It is the end of the content's extent.
//! The chunks come before it in that extent, or else lie in the pieces of an upload.

use std::ops::Range;

use super::fault::damaged;
use super::file::ArchiveFile;
use super::row::Extent;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::limits;
use crate::format::chunks::{GROUP_CHUNKS, chunk_count, group_hashes};

/// A row is a `u64` position, a `u32` length and the state.
const ROW_BYTES: usize = 44;
const HASH_BYTES: usize = 32;

/// Where a chunk is stored. It is compressed if that takes fewer bytes than the chunk has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub(super) position: u64,
    pub(super) length: u32,
}

impl Slot {
    pub(super) fn end(self) -> u64 {
        self.position.saturating_add(self.length.into())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) slot: Slot,
    pub(super) state: Digest,
}

/// The bytes of the table for chunks with these slots and states.
pub(super) fn encode(slots: &[Slot], states: &[Digest]) -> Vec<u8> {
    debug_assert_eq!(slots.len(), states.len());
    let groups = group_hashes(states);
    let mut table = Vec::with_capacity(slots.len() * ROW_BYTES + groups.len() * HASH_BYTES);
    for (slot, state) in slots.iter().zip(states) {
        table.extend(slot.position.to_be_bytes());
        table.extend(slot.length.to_be_bytes());
        table.extend(state.as_bytes());
    }
    table.extend(groups.iter().flat_map(Digest::as_bytes));
    table
}

/// A table in the file. Nothing has vouched for what is read from it.
#[derive(Clone, Copy)]
pub(super) struct StoredTable {
    pub(super) start: u64,
    pub(super) chunks: u64,
}

impl StoredTable {
    pub(super) fn of(extent: Extent) -> Result<Self> {
        let table = Self { start: 0, chunks: chunk_count(extent.size) };
        let is_possible = (1..=limits::MATERIAL_BYTES).contains(&extent.size);
        let before = is_possible.then(|| extent.length.checked_sub(table.range().end)).flatten();
        let start = before.filter(|_| extent.position.checked_add(extent.length).is_some());
        let start = start.ok_or_else(|| damaged("some content has no room for its table of chunks"))?;
        Ok(Self { start: extent.position + start, ..table })
    }

    pub(super) fn range(self) -> Range<u64> {
        self.start..self.hashes_start() + self.chunks.div_ceil(GROUP_CHUNKS) * HASH_BYTES as u64
    }

    pub(super) fn hashes_start(self) -> u64 {
        self.start + self.chunks * ROW_BYTES as u64
    }

    /// The hash of each group's states.
    pub(super) fn group_hashes(self, file: &ArchiveFile) -> Result<Vec<Digest>> {
        let bytes = file.read_whole(self.hashes_start()..self.range().end)?;
        Ok(bytes.as_chunks().0.iter().copied().map(Digest::from_bytes).collect())
    }

    /// The rows of one group.
    pub(super) fn rows(self, file: &ArchiveFile, group: u64) -> Result<Vec<Row>> {
        let row_start = |group: u64| self.start + (group * GROUP_CHUNKS).min(self.chunks) * ROW_BYTES as u64;
        let bytes = file.read_whole(row_start(group)..row_start(group + 1))?;
        let parse = |row: &[u8; ROW_BYTES]| {
            let (position, rest) = row.split_first_chunk()?;
            let (length, state) = rest.split_first_chunk()?;
            let slot = Slot { position: u64::from_be_bytes(*position), length: u32::from_be_bytes(*length) };
            Some(Row { slot, state: Digest::from_bytes(*state.first_chunk()?) })
        };
        Ok(bytes.as_chunks().0.iter().filter_map(parse).collect())
    }
}
