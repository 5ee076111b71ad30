//! The log: the header and the frames after it, and reading them.
//!
//! A *write* is one or more frames that become durable together, by one sync. A *mark* is written after that sync. A
//! valid mark, or the head of a later write, therefore proves that everything before it was durable.

mod body;
mod frame;
mod header;
mod salt;
mod walk;

use std::sync::Arc;

pub(super) use body::{CommitBody, NoteBody, RECORD_PREFIX, Record};
pub(super) use frame::{HEAD_BYTES, Head, Kind, MARK_BYTES, Mark};
pub(super) use header::{
    FileRole, Found, Header, HeaderPages, IndexRecord, LOG_START, LogEnd, MOST_EXTENTS, RoleRecord,
};
pub(super) use salt::Salt;
pub(super) use walk::{Passage, Walk};
use xxhash_rust::xxh3::Xxh3;

use super::fault::unless_damaged;
use super::file::{ArchiveFile, chunks};
use super::spare::MOST_SPARE;
use crate::base::error::Result;

/// The frames of an open file.
#[derive(Clone, Debug)]
pub(super) struct Log {
    pub(super) file: Arc<ArchiveFile>,
    pub(super) salt: Salt,
}

impl Log {
    /// The head at `position`, if there is a valid one.
    pub(super) fn head(&self, position: u64) -> Result<Option<Head>> {
        Ok(self.file.read(position, HEAD_BYTES)?.and_then(|bytes| Head::parse(self.salt, position, &bytes)))
    }

    /// The frame's body, if it matches its checksum.
    pub(super) fn body(&self, head: &Head) -> Result<Option<Vec<u8>>> {
        let body = self.file.read(head.body_start(), head.body_length)?;
        Ok(body.filter(|body| self.salt.checksum(head.body_start(), body) == head.body_checksum))
    }

    /// Whether the frame's content is as it was written. Only in a last write with no mark can that be required,
    /// because later erasures change content.
    pub(super) fn has_content(&self, head: &Head) -> Result<bool> {
        if head.kind == Kind::EXTENT {
            return Ok(true);
        }
        let mut hasher = Xxh3::new();
        for chunk in chunks(head.content()) {
            let Some(bytes) = self.file.read(chunk.start, chunk.end - chunk.start)? else { return Ok(false) };
            hasher.update(&bytes);
        }
        Ok(hasher.digest() == head.content_checksum)
    }

    /// The heads of the write that begins at `start`, if all of them are valid and each names the one before it.
    pub(super) fn write_at(&self, start: u64) -> Result<Option<Vec<Head>>> {
        let mut heads: Vec<Head> = Vec::new();
        while let Some(head) = self.head(heads.last().map_or(start, Head::next))? {
            if head.write_start != start || heads.last().is_some_and(|last| last.checksum != head.previous) {
                break;
            }
            heads.push(head);
            if head.ends_write {
                return Ok(Some(heads));
            }
        }
        Ok(None)
    }

    /// The mark at `position`, if a valid one can be read there.
    fn mark(&self, position: u64) -> Result<Option<Mark>> {
        let bytes = unless_damaged(self.file.read(position, MARK_BYTES))?.flatten();
        Ok(bytes.and_then(|bytes| Mark::parse(self.salt, position, &bytes)))
    }

    /// Whether the file ends with a mark, or with spare room after one. It does unless a write is unfinished or the
    /// end is lost.
    pub(super) fn ends_with_mark(&self) -> Result<bool> {
        let length = self.file.len()?;
        let before_spare = self.file.end_of_data(length.saturating_sub(MOST_SPARE)..length)?;
        let is_end = |end: u64| Result::Ok(self.mark(end.saturating_sub(MARK_BYTES))?.is_some());
        Ok(is_end(length)? || is_end(before_spare.next_multiple_of(frame::ALIGNMENT))?)
    }

    /// Whether the write that ends with the frame `last` has its mark, or another write after it.
    pub(super) fn is_confirmed(&self, last: &Head) -> Result<bool> {
        let mut after = [0; (MARK_BYTES + HEAD_BYTES) as usize];
        self.file.read_up_to(last.end(), &mut after)?;
        let (mark, head) = after.split_at(MARK_BYTES as usize);
        Ok(Mark::parse(self.salt, last.end(), mark).is_some_and(|mark| mark.last_head == last.checksum)
            || Head::parse(self.salt, last.next(), head).is_some_and(|head| head.previous == last.checksum))
    }
}
