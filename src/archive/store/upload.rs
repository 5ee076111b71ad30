//! Putting large content into the log in *pieces*, between other writers' commits, before its leaf exists.
//!
//! A piece is a frame that holds some chunks, and names the piece before it. An *upload* is such a chain, and is known
//! by its last piece. It is *open* until a commit takes it as a leaf's content, or a frame says that it was freed.
//!
//! The writer of an open upload *claims* it with a lock. An open upload that nobody claims is *abandoned*, and the next
//! writer frees its pieces.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::Ending;
use super::chunk_table::Slot;
use super::connection::Connection;
use super::fault::{damaged, unless_damaged};
use super::file::ArchiveFile;
use super::log::{Kind, Log, Salt};
use super::packing::Compression;
use super::row::{Extent, LedgerRow, Place};
use super::rule::Rule;
use super::snapshot::Snapshot;
use super::tables::number;
use super::view::View;
use super::writer::Writer;
use crate::base::error::{Error, Result};
use crate::format::chunks::CHUNK_BYTES;

/// The pieces that one save has written so far. Dropping this abandons them.
#[derive(Default)]
pub(crate) struct Upload {
    claim: Option<Claim>,
    pub(super) slots: Vec<Slot>,
}

/// The lock on an upload's last piece.
struct Claim {
    file: Arc<ArchiveFile>,
    salt: Salt,
    piece: u64,
    /// Lets the store take this open of the file up again, if it has let go of it.
    _connection: Option<Arc<Connection>>,
}

impl Claim {
    /// Claims the piece that is about to be written after `snapshot`.
    fn new(snapshot: &Snapshot) -> Result<Self> {
        let (Log { file, salt }, piece) = (snapshot.log.clone(), snapshot.view.end);
        file.locks.claim(piece).map(|()| Self { file, salt, piece, _connection: snapshot.view.connection.upgrade() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.file.locks.release_claim(self.piece);
    }
}

/// The chunks of one piece, as they are to be stored.
pub(crate) struct Piece<'p>(Vec<Cow<'p, [u8]>>);

impl<'p> Piece<'p> {
    /// `plain` is whole chunks, unless it is the end of the content.
    pub(crate) fn new(plain: &'p [u8], compression: Compression) -> Self {
        let stored = |chunk: &'p [u8]| compression.frame(chunk).map_or(chunk.into(), Cow::Owned);
        Self(plain.chunks(CHUNK_BYTES as usize).map(stored).collect())
    }
}

impl Upload {
    /// The position of the last piece, if the upload is still open in the archive that `view` shows.
    pub(crate) fn open_in(&self, view: &View) -> Result<u64> {
        let is_here = |claim: &&Claim| view.log.as_ref().is_some_and(|log| log.salt == claim.salt);
        let open = self.claim.as_ref().filter(is_here).map(|claim| claim.piece).filter(|at| view.uploads.has(*at));
        open.ok_or_else(|| Error::busy("the archive's file was replaced during the save").with_help("save it again"))
    }

    /// The unchecked bytes in `range`, which is one chunk.
    pub(crate) fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut plain = vec![0; (range.end - range.start) as usize];
        match self.claim.as_ref().zip(self.slots.get((range.start / CHUNK_BYTES) as usize)) {
            Some((claim, slot)) if claim.file.read_slot(*slot, &mut plain)? => Ok(plain),
            _ => Err(damaged("what was just written cannot be read")),
        }
    }
}

/// The last piece of each open upload. There are few.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct OpenUploads(pub(super) Vec<u64>);

/// What a frame does to the open uploads, each of which is named by its last piece.
#[derive(Clone, Copy)]
pub(super) enum UploadChange {
    Open(u64),
    Close(u64),
}

impl UploadChange {
    /// The changes that a piece at `position`, or a frame that frees an upload, makes.
    pub(super) fn of_frame(kind: Kind, position: u64, body: &[u8]) -> Result<impl Iterator<Item = Self> + use<>> {
        let closed = Some(number(body)?).filter(|piece| *piece != 0).map(Self::Close);
        Ok(closed.into_iter().chain((kind == Kind::PIECE).then_some(Self::Open(position))))
    }

    /// The change that a record with this `entry` makes, if its leaf takes an upload as its content.
    pub(super) fn of_entry(entry: &[u8]) -> Option<Self> {
        match LedgerRow::place_in(entry).ok()? {
            Place::Own(extent) => extent.last_piece().map(Self::Close),
            Place::Nowhere | Place::Shared(_) => None,
        }
    }
}

impl OpenUploads {
    fn has(&self, piece: u64) -> bool {
        self.0.contains(&piece)
    }

    /// False, and nothing changes, if the change closes an upload that is not open.
    pub(super) fn apply(&mut self, change: UploadChange) -> bool {
        match change {
            UploadChange::Open(piece) => self.0.push(piece),
            UploadChange::Close(piece) if self.has(piece) => self.0.retain(|open| *open != piece),
            UploadChange::Close(_) => return false,
        }
        true
    }
}

impl Log {
    /// Every part of the file that holds the content at `extent`, in order. They come from frames, and not from the
    /// content's own table, which an erasure may have overwritten in part.
    pub(super) fn ranges_of(&self, extent: Extent) -> Result<Vec<Range<u64>>> {
        let mut ranges = vec![Ok(extent.range())];
        ranges.extend(extent.last_piece().into_iter().flat_map(|last| self.pieces(last)));
        ranges.into_iter().rev().collect()
    }

    /// The content of each piece, from the one at `last` back to the first. A damaged piece ends them with an error.
    fn pieces(&self, last: u64) -> impl Iterator<Item = Result<Range<u64>>> {
        let mut next = Some(last);
        std::iter::from_fn(move || {
            let position = next.take()?;
            Some(self.piece(position).map(|(content, previous)| {
                next = Some(previous).filter(|previous| *previous != 0);
                content
            }))
        })
    }

    /// The content of the piece at `position`, and the position of the piece before it.
    fn piece(&self, position: u64) -> Result<(Range<u64>, u64)> {
        let lost = || damaged(format_args!("the piece of a large ROM at byte {position} cannot be read"));
        let head = self.head(position)?.filter(|head| head.kind == Kind::PIECE).ok_or_else(lost)?;
        let previous = number(&self.body(&head)?.ok_or_else(lost)?)?;
        if previous < position { Ok((head.content(), previous)) } else { Err(lost()) }
    }
}

impl View {
    /// As [`Log::ranges_of`], in a file of either format.
    pub(crate) fn ranges_of(&self, extent: Extent) -> Result<Vec<Range<u64>>> {
        self.log.as_ref().map_or_else(|| Ok(vec![extent.range()]), |log| log.ranges_of(extent))
    }

    pub(crate) fn has_open_uploads(&self) -> bool {
        !self.uploads.0.is_empty()
    }

    /// The room that the content at `extent` takes in the file.
    pub(crate) fn stored_bytes(&self, extent: Extent) -> Result<u64> {
        Ok(self.ranges_of(extent)?.iter().fold(0, |sum, range| sum.saturating_add(range.end - range.start)))
    }
}

impl Writer<'_> {
    /// Makes `piece` durable as the next one of `upload`.
    pub(crate) fn add_piece(&self, upload: &mut Upload, Piece(chunks): &Piece<'_>) -> Result<()> {
        let snapshot = self.snapshot();
        let previous = upload.claim.as_ref().map(|_| upload.open_in(&snapshot.view)).transpose()?;
        let claim = Claim::new(&snapshot)?;
        let slots = self.append(|appender| appender.add_piece(previous.unwrap_or(0), chunks).map(Ending::Commit))?;
        upload.slots.extend(slots);
        upload.claim = Some(claim);
        Ok(())
    }

    /// Gives back the space of the abandoned uploads, and removes their bytes from the file.
    pub(crate) fn free_abandoned_uploads(&self) -> Result<()> {
        let (snapshot, file) = (self.snapshot(), self.file());
        let mut abandoned = Vec::new();
        for last in &snapshot.view.uploads.0 {
            abandoned.extend((!file.locks.is_claimed(*last)?).then_some(*last));
        }
        if abandoned.is_empty() {
            return Ok(());
        }
        tracing::info!(path = ?self.connection.path, "freeing the pieces of a large save that stored no ROM");
        // A commit that took these pieces may have failed and been cut off. No power loss must be able to bring it back.
        self.trim()?;
        file.sync(Rule::SyncBeforeFreeing)?;
        for content in abandoned.iter().flat_map(|last| snapshot.log.pieces(*last)) {
            // Damage hides the pieces before it. Verification reports that, and a repair leaves them behind.
            if let Some(content) = unless_damaged(content)? {
                file.discard(self.within_log(content)?)?;
            }
        }
        file.sync(Rule::SyncOverwrite)?;
        self.append(|appender| {
            abandoned.iter().try_for_each(|last| appender.add_frame(Kind::FREED, &last.to_be_bytes()))?;
            Ok(Ending::Commit(()))
        })
    }
}
