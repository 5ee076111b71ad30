//! Adding leaves, their content and notes to the log, as one write.

use std::collections::HashMap;
use std::ops::Range;

use super::Access;
use super::chunk_table::{self, Slot};
use super::commits::Notes;
use super::connection::Connection;
use super::fault::damaged;
use super::file::{CHUNK, PAGE};
use super::lock::{self, Deadline, Held};
use super::log::{Header, Kind, NoteBody, RECORD_PREFIX, Record};
use super::mend::RightBytes;
use super::output::{Counts, Output};
use super::packing::{NewChunk, NewContent};
use super::row::{Codec, Extent, Place, write_entry};
use super::snapshot::{Snapshot, Waiting};
use super::view::{Note, View};
use super::writer::Writer;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::format::leaf::Leaf;
use crate::format::tlog::{Frontier, Peaks, Signature};

/// Adds leaves to an archive. It checks no rule and no signature: that is its caller's job.
///
/// Its view shows a new leaf only after a [`flush`](Self::flush). Nobody else sees anything before the write is durable.
pub(crate) struct Appender<'a> {
    writer: &'a Writer<'a>,
    /// The archive as it will be.
    snapshot: Snapshot,
    waiting: Waiting,
    /// Dropped before the lock, so that a failed write is gone before anyone can read it.
    output: Output,
    _lock: Held<'a>,
    commit: OpenCommit,
    /// The content of the ROMs that the view does not show yet.
    objects: HashMap<Digest, Extent>,
}

/// The leaves since the last signature.
#[derive(Default)]
struct OpenCommit {
    before: Counts,
    /// The frame's body so far. The prefixes of its records are still zeros, since they depend on its position.
    body: Vec<u8>,
    entries: Vec<Range<usize>>,
    /// How many of the entries the view shows.
    shown: usize,
}

impl<'a> Appender<'a> {
    pub(super) fn begin(writer: &'a Writer<'a>) -> Result<Self> {
        let connection = writer.connection;
        let _lock = connection.file.locks.hold(lock::APPEND, Deadline::after(connection.settings.timeout))?;
        let (snapshot, output) = Self::next_write(writer);
        let (waiting, commit, objects) = Default::default();
        Ok(Self { writer, snapshot, waiting, output, _lock, commit, objects })
    }

    fn next_write(writer: &Writer<'_>) -> (Snapshot, Output) {
        let mut snapshot = Snapshot::clone(&writer.snapshot());
        snapshot.begin_write();
        let output = Output::new(snapshot.log.clone(), snapshot.view.end, snapshot.last_head);
        (snapshot, output)
    }

    pub(crate) fn view(&self) -> &View {
        &self.snapshot.view
    }

    /// The index that the next leaf gets.
    pub(crate) fn size(&self) -> u64 {
        self.frontier().size()
    }

    pub(crate) fn frontier(&self) -> &Frontier {
        &self.snapshot.frontier
    }

    pub(crate) fn root(&mut self) -> Result<Digest> {
        self.snapshot.peaks().map(Peaks::root)
    }

    /// Whether an earlier ROM, waiting or flushed, has the content of `leaf`. Only ROMs share content.
    pub(crate) fn has_content(&self, leaf: &Leaf) -> Result<bool> {
        Ok(self.earlier_copy(leaf)?.is_some())
    }

    fn earlier_copy(&self, leaf: &Leaf) -> Result<Option<Extent>> {
        let Leaf::Rom(rom) = leaf else { return Ok(None) };
        match self.objects.get(&rom.digest) {
            Some(extent) => Ok(Some(*extent)),
            None => Ok(self.view().first_object(&rom.digest)?.and_then(|(_, place)| place.extent())),
        }
    }

    /// Decides where the content of `leaf` goes, and stores it if it is new.
    fn place(&mut self, leaf: &Leaf, content: NewContent<'_>) -> Result<Place> {
        match (content, leaf) {
            (NewContent::Nothing, _) => Ok(Place::Nowhere),
            (NewContent::AsBefore, _) => match self.earlier_copy(leaf)? {
                Some(extent) => Ok(Place::Shared(extent)),
                None => Err(damaged("the index has lost content that it had a moment ago")),
            },
            (NewContent::Repeating(bytes), Leaf::Event(event)) => {
                self.flush()?;
                let content = self.view().pack_repeating(event, bytes)?;
                self.place(leaf, content)
            }
            (content, Leaf::Rom(rom)) => {
                if let Some(extent) = self.objects.get(&rom.digest) {
                    return Ok(Place::Shared(*extent));
                }
                let extent = self.store(content, rom.size)?;
                self.objects.insert(rom.digest, extent);
                Ok(Place::Own(extent))
            }
            (content, _) => self.store(content, leaf.content().map_or(0, |(_, size)| size)).map(Place::Own),
        }
    }

    /// Adds content of `size` bytes to the commit's frame.
    fn store(&mut self, content: NewContent<'_>, size: u64) -> Result<Extent> {
        let position = self.output.position();
        let (codec, link, last_bytes) = match content {
            NewContent::Bytes(bytes) => {
                limits::check("the content of one leaf", bytes.len(), limits::STORED_BYTES as usize)?;
                return Ok(Extent::raw(self.output.add_content(&bytes)?, bytes.len() as u64));
            }
            NewContent::Compressed(frames) => (Codec::ZSTD, 0, frames),
            NewContent::Prefixed(frame, prefix_leaf) => (Codec::PREFIXED, prefix_leaf, frame.into()),
            NewContent::Chunks(chunks) => {
                let (mut slots, mut states) = (Vec::new(), Vec::new());
                for chunk in chunks {
                    let NewChunk { stored, state } = chunk?;
                    slots.push(self.add_chunk(&stored)?);
                    states.push(state);
                }
                (Codec::CHUNKED, 0, chunk_table::encode(&slots, &states).into())
            }
            NewContent::Uploaded(upload, states) => {
                (Codec::CHUNKED, upload.open_in(self.view())?, chunk_table::encode(&upload.slots, states).into())
            }
            NewContent::Nothing | NewContent::AsBefore | NewContent::Repeating(_) => {
                return Err(Error::internal("there is nothing to store"));
            }
        };
        self.output.add_content(&last_bytes)?;
        Ok(Extent { codec, position, length: self.output.position() - position, size, link })
    }

    fn add_chunk(&mut self, stored: &[u8]) -> Result<Slot> {
        let slot = Slot { position: self.output.add_content(stored)?, length: stored.len() as u32 };
        if stored.len() as u64 >= CHUNK {
            self.snapshot.log.file.begin_writing_back(slot.position..slot.end());
        }
        Ok(slot)
    }

    /// Adds a piece that holds `chunks` and follows the piece at `previous`. Gives the chunks' slots.
    pub(super) fn add_piece(&mut self, previous: u64, chunks: &[impl AsRef<[u8]>]) -> Result<Vec<Slot>> {
        let slots = chunks.iter().map(|chunk| self.add_chunk(chunk.as_ref())).collect::<Result<_>>()?;
        self.add_frame(Kind::PIECE, &previous.to_be_bytes()).map(|()| slots)
    }

    /// Adds `leaf`, whose hashed form is `bytes`, with its content, and gives the leaf's hash.
    ///
    /// Every leaf of every archive is written here, whether it is saved, pulled, copied or repaired.
    pub(crate) fn append(&mut self, bytes: &[u8], leaf: &Leaf, content: NewContent<'_>) -> Result<Digest> {
        debug_assert!(leaf.content().is_some() || matches!(content, NewContent::Nothing), "this leaf takes no content");
        if self.commit.entries.is_empty() {
            self.begin_commit()?;
        }
        let place = self.place(leaf, content)?;
        let OpenCommit { body, entries, .. } = &mut self.commit;
        body.extend([0; RECORD_PREFIX]);
        let start = body.len();
        write_entry(place, bytes, body);
        entries.push(start..body.len());
        if self.snapshot.frontier.size() == 0 {
            Header::write_first_leaf(&self.snapshot.log.file, self.snapshot.log.salt, &body[start..])?;
        }
        self.snapshot.add_leaf(&mut self.waiting, bytes, Some(leaf))
    }

    /// The first commit that begins in a page carries the tree so far. If a page is lost, the commits after it can
    /// therefore still be checked against their signatures.
    fn begin_commit(&mut self) -> Result<()> {
        let is_first_in_page = self.output.open_frame()? / PAGE != self.snapshot.last_commit / PAGE;
        self.commit.before = self.snapshot.counts();
        let roots = if is_first_in_page { self.snapshot.peaks()?.roots() } else { &[] };
        self.commit.body.reserve(1024);
        self.commit.body.push(roots.len() as u8);
        self.commit.body.extend(roots.iter().flat_map(Digest::as_bytes));
        Ok(())
    }

    /// Ends a commit with the signature over the tree as it is now.
    pub(crate) fn seal(&mut self, signature: &Signature) -> Result<()> {
        let OpenCommit { before, mut body, entries, .. } = std::mem::take(&mut self.commit);
        if entries.is_empty() {
            return Err(Error::internal("a commit has no leaves"));
        }
        let (start, salt) = (self.output.position(), self.snapshot.log.salt);
        for entry in &entries {
            let prefix = record_in(&body, start, entry).prefix(salt);
            body[entry.start - RECORD_PREFIX..entry.start].copy_from_slice(&prefix);
        }
        body.extend_from_slice(signature);
        let head = self.output.close_frame(Kind::COMMIT, before, &body)?;
        let records = entries.iter().map(|entry| record_in(&body, start, entry));
        self.snapshot.end_commit(&mut self.waiting, &head, records, signature);
        Ok(())
    }

    /// Makes the view show everything so far.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        let OpenCommit { body, entries, shown, .. } = &mut self.commit;
        // These rows hold their leaves, so they can be read. They get their positions when the commit is sealed.
        let unshown = &entries[std::mem::replace(shown, entries.len())..];
        let first = self.snapshot.frontier.size() - unshown.len() as u64;
        self.waiting.add_records(first, unshown.iter().map(|entry| record_in(body, 0, entry)));
        self.snapshot.show(&mut self.waiting);
        self.objects.clear();
        self.output.flush()
    }

    /// Sets a note, or with an empty `value` takes it back. No commit may be open.
    pub(crate) fn set_note(&mut self, note: Note<'_>, value: &[u8]) -> Result<()> {
        self.add_frame(Kind::NOTE, &NoteBody { key: &note.key(), value }.to_bytes())
    }

    /// Says whether the archive mirrors another.
    #[cfg(feature = "s3")]
    pub(crate) fn set_follower(&mut self, is_follower: bool) -> Result<()> {
        if self.view().is_follower()? == is_follower {
            return Ok(());
        }
        self.set_note(Note::Follower, if is_follower { &[1] } else { &[] })
    }

    /// Says that the archive is a copy, whose original may have gone on from here.
    pub(crate) fn set_copied(&mut self) -> Result<()> {
        self.set_note(Note::Copied, &self.size().to_be_bytes())
    }

    /// Gives this archive the notes of the archive that it is a new version of.
    pub(crate) fn copy_notes(&mut self, notes: &Notes) -> Result<()> {
        notes.0.iter().try_for_each(|(key, value)| self.add_frame(Kind::NOTE, &NoteBody { key, value }.to_bytes()))?;
        self.flush()
    }

    /// Sets aside room for `pages` more pages of the index.
    pub(super) fn add_extent(&mut self, pages: u64) -> Result<()> {
        self.output.open_frame()?;
        self.output.skip_to(self.output.position().next_multiple_of(PAGE) + pages * PAGE)?;
        self.add_frame(Kind::EXTENT, &[])
    }

    pub(super) fn add_frame(&mut self, kind: Kind, body: &[u8]) -> Result<()> {
        if !self.commit.entries.is_empty() {
            return Err(Error::internal("a frame was begun inside a commit"));
        }
        let head = self.output.close_frame(kind, self.snapshot.counts(), body)?;
        self.snapshot.add_frame(&mut self.waiting, &head, body)
    }

    /// Puts the right bytes in the place of damaged content. That is durable at once, whatever becomes of this write.
    pub(crate) fn mend(&self, extent: Extent, right: &RightBytes<'_>) -> Result<()> {
        self.writer.mend(extent, right)
    }

    /// Lets the archive be folded here, between two commits, if it is a draft. A long copy then needs little memory.
    pub(crate) fn rest(&mut self) -> Result<()> {
        if self.writer.connection.settings.access == Access::Draft && self.snapshot.is_import_due() {
            self.publish()?;
            self.writer.fold()?;
            (self.snapshot, self.output) = Self::next_write(self.writer);
        }
        Ok(())
    }

    /// Makes everything so far durable, and shows it to the handle's readers.
    pub(super) fn publish(&mut self) -> Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        let Connection { streak, settings, .. } = self.writer.connection;
        let (start, spare) = (self.snapshot.view.end, streak.lock().spare_wanted(settings.writes_before_spare()));
        let length = self.snapshot.seam.length().unwrap_or(start);
        // A draft is never synced, so spare room would gain it nothing.
        let spare = if settings.access == Access::Draft { 0 } else { spare };
        let (last, seam) = self.output.commit(self.snapshot.counts(), length, spare)?;
        streak.lock().add(last.next() - start);
        self.snapshot.end_write(&last);
        self.snapshot.show(&mut self.waiting);
        self.snapshot.seam = seam;
        self.objects.clear();
        self.writer.publish(self.snapshot.clone());
        Ok(())
    }
}

/// The record whose entry is at `entry` in `body`, which goes at `start`.
fn record_in<'b>(body: &'b [u8], start: u64, entry: &Range<usize>) -> Record<'b> {
    Record { position: start + (entry.start - RECORD_PREFIX) as u64, entry: &body[entry.clone()] }
}
