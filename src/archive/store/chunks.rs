//! Reading and checking chunked content, a chunk at a time.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::chunk_table::{Row, Slot, StoredTable};
use super::compression::decompress;
use super::connection::Connection;
use super::content::{Checked, Object, WINDOW_BYTES};
use super::fault::{damaged, unless_damaged};
use super::file::ArchiveFile;
use super::log::Log;
use super::packing::NewChunk;
use super::row::Extent;
use super::view::View;
use crate::base::digest::{Digest, Midstate};
use crate::base::error::Result;
use crate::format::chunks::{CHUNK_BYTES, GROUP_CHUNKS, chunk_range, first_state, hash_of_list, state_after};

/// Chunked content, and the hash of its states that a leaf gives. It needs no view, so it can be kept for long.
pub(crate) struct Chunks {
    log: Log,
    /// Lets the store take this open of the file up again, if it has let go of it.
    _connection: Option<Arc<Connection>>,
    object: Object,
    states: Digest,
    table: StoredTable,
    /// The hash of each group's states, once they have matched the leaf.
    group_hashes: Option<Vec<Digest>>,
    group: Option<Group>,
    /// Where the frames say that the chunks are, once a copy has asked. It is empty if they do not say.
    slots: Option<Vec<Slot>>,
}

/// The rows that were read last.
struct Group {
    number: u64,
    rows: Vec<Row>,
    /// Whether their states are those that the leaf vouches for.
    is_sound: bool,
}

/// A chunk's place, and the two states between which it must lead.
#[derive(Clone, Copy)]
struct Link {
    before: Digest,
    row: Row,
}

impl View {
    /// The chunks of `object`, whose leaf has the member `states`. `None` if it is not stored in chunks.
    pub(crate) fn chunks(&self, object: Object, states: Option<Digest>) -> Result<Option<Chunks>> {
        let Some(states) = states.filter(|_| object.extent.is_chunked()) else { return Ok(None) };
        let (log, table) = (self.log_of_chunks()?.clone(), StoredTable::of(object.extent)?);
        let (_connection, (group_hashes, group, slots)) = (self.connection.upgrade(), Default::default());
        Ok(Some(Chunks { log, _connection, object, states, table, group_hashes, group, slots }))
    }

    fn log_of_chunks(&self) -> Result<&Log> {
        self.log.as_ref().ok_or_else(|| damaged("a format 1 file is said to have chunks"))
    }

    /// Fills `plain` with all of some chunked content, unchecked. False if a chunk cannot be decoded.
    pub(super) fn join_chunks(&self, extent: Extent, plain: &mut [u8]) -> Result<bool> {
        let (file, table) = (&self.log_of_chunks()?.file, StoredTable::of(extent)?);
        for (group, plain) in (0..).zip(plain.chunks_mut((GROUP_CHUNKS * CHUNK_BYTES) as usize)) {
            for (row, plain) in table.rows(file, group)?.into_iter().zip(plain.chunks_mut(CHUNK_BYTES as usize)) {
                if !file.read_slot(row.slot, plain)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

impl ArchiveFile {
    /// Fills `plain` with the unchecked bytes that `slot` stands for. False if they cannot be decoded.
    pub(super) fn read_slot(&self, slot: Slot, plain: &mut [u8]) -> Result<bool> {
        match (slot.length as usize).cmp(&plain.len()) {
            std::cmp::Ordering::Equal => self.fill(slot.position, plain).map(|()| true),
            std::cmp::Ordering::Less => Ok(decompress(&self.read_whole(slot.position..slot.end())?, plain)),
            std::cmp::Ordering::Greater => Ok(false),
        }
    }
}

impl Chunks {
    pub(crate) fn count(&self) -> u64 {
        self.table.chunks
    }

    /// Puts chunk `number` into `plain`. Those bytes may be used only if the answer is *whole*.
    pub(crate) fn read(&mut self, number: u64, plain: &mut Vec<u8>) -> Result<Checked<()>> {
        let Some(Link { before, row }) = self.link(number)? else { return Ok(Checked::Altered) };
        plain.resize(self.length_of(number), 0);
        let size = self.object.extent.size;
        let is_whole =
            self.log.file.read_slot(row.slot, plain)? && state_after(before, plain, number, size) == row.state;
        Ok(if is_whole { Checked::Whole(()) } else { Checked::Altered })
    }

    /// Checks the chunks with these `numbers`. Raw ones are hashed side by side.
    pub(crate) fn check(&mut self, numbers: Range<u64>) -> Result<Checked<()>> {
        let (mut raw, mut buffer) = (Vec::new(), Vec::new());
        for number in numbers.clone() {
            let Some(link) = self.link(number)? else { return Ok(Checked::Altered) };
            if u64::from(link.row.slot.length) == CHUNK_BYTES && number + 1 < self.count() {
                raw.push(link);
            } else if matches!(self.read(number, &mut buffer)?, Checked::Altered) {
                return Ok(Checked::Altered);
            }
            let is_due = raw.len() == Midstate::LANES || number + 1 == numbers.end;
            if is_due && !self.all_lead_on(&std::mem::take(&mut raw), &mut buffer)? {
                return Ok(Checked::Altered);
            }
        }
        Ok(Checked::Whole(()))
    }

    /// Whether each of these raw, full chunks leads to its state. They are read a window at a time, into `buffer`.
    fn all_lead_on(&self, links: &[Link], buffer: &mut Vec<u8>) -> Result<bool> {
        let mut states = Vec::from_iter(links.iter().map(|link| Midstate::from(link.before)));
        buffer.resize(links.len() * WINDOW_BYTES as usize, 0);
        for skip in (0..CHUNK_BYTES).step_by(WINDOW_BYTES as usize) {
            for (link, window) in links.iter().zip(buffer.chunks_mut(WINDOW_BYTES as usize)) {
                self.log.file.fill(link.row.slot.position.saturating_add(skip), window)?;
            }
            Midstate::advance_all(&mut states, &Vec::from_iter(buffer.chunks(WINDOW_BYTES as usize)));
        }
        Ok(links.iter().zip(states).all(|(link, state)| link.row.state == state.into()))
    }

    /// Whether chunk `number` can be read, and is as it should be.
    pub(crate) fn has_whole(&mut self, number: u64) -> Result<bool> {
        Ok(matches!(unless_damaged(self.read(number, &mut Vec::new()))?, Some(Checked::Whole(()))))
    }

    /// Chunk `number` as it is stored, unchecked, for a copy of the archive. Zeros stand for what cannot be read.
    ///
    /// Where only the table is damaged, the copy is whole: the chunk is found from its frames, and its state is worked
    /// out from the state `before` it.
    pub(crate) fn remains<'c>(&mut self, number: u64, before: Digest) -> Result<NewChunk<'c>> {
        let (length, size) = (self.length_of(number), self.object.extent.size);
        if self.slots.is_none() {
            self.slots = Some(unless_damaged(self.log.slots_of(self.object.extent))?.flatten().unwrap_or_default());
        }
        let found = self.slots.as_ref().and_then(|slots| slots.get(number as usize)).copied();
        let slot = found.or(unless_damaged(self.row(number))?.map(|row| row.slot));
        let Some(slot) = slot.filter(|slot| (1..=length).contains(&(slot.length as usize))) else {
            return Ok(NewChunk::lost(number, size, self.log.file.len()?));
        };
        let mut stored = vec![0; slot.length as usize];
        unless_damaged(self.log.file.fill(slot.position, &mut stored))?;
        let state = match unless_damaged(self.sound_row(number))?.flatten() {
            Some(row) => row.state,
            None => {
                let mut plain = vec![0; length];
                unless_damaged(self.log.file.read_slot(slot, &mut plain))?;
                state_after(before, &plain, number, size)
            }
        };
        Ok(NewChunk { stored: stored.into(), state })
    }

    fn length_of(&self, number: u64) -> usize {
        let Range { start, end } = chunk_range(number, self.object.extent.size);
        (end - start) as usize
    }

    /// `None` unless the leaf vouches for both states of chunk `number`.
    fn link(&mut self, number: u64) -> Result<Option<Link>> {
        let before = match number.checked_sub(1) {
            Some(previous) => self.sound_row(previous)?.map(|row| row.state),
            None => Some(first_state()),
        };
        let (is_last, digest) = (number + 1 == self.count(), self.object.digest);
        let row = self.sound_row(number)?.filter(|row| !is_last || row.state == digest);
        Ok(before.zip(row).map(|(before, row)| Link { before, row }))
    }

    fn sound_row(&mut self, number: u64) -> Result<Option<Row>> {
        let row = self.row(number)?;
        Ok(self.group.as_ref().is_some_and(|group| group.is_sound).then_some(row))
    }

    /// The row of chunk `number`, unchecked.
    fn row(&mut self, number: u64) -> Result<Row> {
        let wanted = number / GROUP_CHUNKS;
        let group = match self.group.take().filter(|group| group.number == wanted) {
            Some(group) => group,
            None => self.read_group(wanted)?,
        };
        let row = self.group.insert(group).rows.get((number % GROUP_CHUNKS) as usize);
        row.copied().ok_or_else(|| damaged("a table of chunks is cut short"))
    }

    fn read_group(&mut self, number: u64) -> Result<Group> {
        if self.group_hashes.is_none() {
            let hashes = self.table.group_hashes(&self.log.file)?;
            self.group_hashes = (hash_of_list(&hashes) == self.states).then_some(hashes);
        }
        let rows = self.table.rows(&self.log.file, number)?;
        let expected = self.group_hashes.as_ref().and_then(|hashes| hashes.get(number as usize));
        Ok(Group { number, is_sound: expected == Some(&hash_of_list(rows.iter().map(|row| &row.state))), rows })
    }
}

impl NewChunk<'_> {
    /// What stands in a copy for chunk `number` of `size` bytes, if nothing is left of it in a file of `file_length`.
    ///
    /// Its full room is kept, so that it can be mended. But a leaf must not be able to make a small file's copy huge.
    pub(crate) fn lost(number: u64, size: u64, file_length: u64) -> Self {
        let Range { start, end } = chunk_range(number, size);
        let stored = Cow::Owned(vec![0; if size <= file_length { (end - start) as usize } else { 1 }]);
        Self { stored, state: Digest::from_bytes([0; 32]) }
    }
}
