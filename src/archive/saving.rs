//! Saving a material of any size from a stream or a file.
//!
//! One thread reads and hashes a piece while another writes the piece before it. No lock is held while input is awaited.
//! What is hashed is what is written, so a source that changes cannot be stored under a wrong digest.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{channel, sync_channel};

use super::commit::{Change, RomContent};
use super::expected::not_to_be_saved;
use super::ledger::{Ledger, object_of};
use super::store::{Object, Piece, RightBytes, Upload};
use super::{Archive, NewRom, Saved};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::limits;
use crate::format::chunks::{CHUNK_BYTES, Chain, Hashed, chunk_count, chunk_range, first_state, state_after};
use crate::format::leaf::{Erasure, Provenance, Role, RomLeaf};

impl Archive {
    /// Saves everything that `source` gives under a `material://` id, in little memory. It may be up to 1 TiB.
    ///
    /// Other writers go on meanwhile. The ROM exists only once this returns, and a save that fails or is killed leaves
    /// none. [`saving`](Self::saving) has options.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let download = &b"any reader: a socket, a pipe, a decoder"[..];
    /// assert_eq!(archive.save_from(&"material://inbox/report".parse()?, download)?.size(), 39);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`save_material`](Self::save_material), with *limit* only past 1 TiB, and *I/O* if `source` fails.
    pub fn save_from(&self, id: &RomId, source: impl Read) -> Result<Saved> {
        self.saving(id).read_from(source)
    }

    /// As [`save_from`](Self::save_from) for the file at `path`. Bytes that the archive has already are not written.
    ///
    /// # Errors
    /// As `save_from`, *not found* without the file, and *conflict* if the file changes while it is read.
    pub fn save_file(&self, id: &RomId, path: impl AsRef<Path>) -> Result<Saved> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| Error::io(format!("cannot read {}", path.display()), error))?;
        self.saving(id).read_file(&file)
    }

    /// Begins to save a material from a stream or a file, with options.
    pub fn saving(&self, id: &RomId) -> Saving<'_> {
        Saving { archive: self, id: id.clone(), expected: None, from: None, progress: Box::new(|_| ()) }
    }
}

/// A material that is about to be saved, from [`Archive::saving`].
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// let (id, announced) = ("material://inbox/report".parse()?, romdb::Digest::of("the whole report"));
/// assert!(archive.saving(&id).expect(announced).read_from(&b"the whole rep"[..]).is_err());
/// assert!(archive.saving(&id).expect(announced).read_from(&b"the whole report"[..])?.created());
/// # Ok::<(), romdb::Error>(())
/// ```
#[must_use = "nothing is saved until a source is read"]
pub struct Saving<'a> {
    archive: &'a Archive,
    id: RomId,
    expected: Option<Digest>,
    from: Option<Provenance>,
    progress: Box<dyn Fn(u64) + Send + Sync + 'a>,
}

/// A check, made just before the commit, that the source has not changed.
type Unchanged<'u> = &'u dyn Fn() -> Result<()>;

/// Reads a file, and fails as soon as the file turns out to have grown. Reading it might otherwise never end.
struct WatchedFile<'w> {
    file: &'w File,
    /// How much of the file's size at the start is left. Some files, such as those in `/proc`, have more than their size.
    unread: u64,
    unchanged: Unchanged<'w>,
}

impl Read for WatchedFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if count as u64 > self.unread {
            (self.unchanged)().map_err(io::Error::other)?;
        }
        self.unread = self.unread.saturating_sub(count as u64);
        Ok(count)
    }
}

impl<'a> Saving<'a> {
    /// Saves nothing, and fails as *corrupt*, unless the bytes have this digest.
    pub fn expect(self, digest: Digest) -> Self {
        Self { expected: Some(digest), ..self }
    }

    /// Sets a function that is told how many bytes have been read. A file that is read twice counts from 0 again.
    pub fn progress(self, progress: impl Fn(u64) + Send + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Records that the ROM is imported from another archive.
    pub(crate) fn imported(self, from: Option<Provenance>) -> Self {
        Self { from, ..self }
    }

    /// Saves everything that `source` gives.
    ///
    /// # Errors
    /// As [`Archive::save_from`].
    pub fn read_from(self, source: impl Read) -> Result<Saved> {
        self.require_allowed()?;
        self.save(source, &|| Ok(()))
    }

    /// Saves `file`, from its present position on. A pipe or a device is read as any other stream.
    ///
    /// # Errors
    /// As [`Archive::save_file`].
    pub fn read_file(self, mut file: &File) -> Result<Saved> {
        let before = file.metadata().map_err(|error| self.unreadable(error))?;
        if !before.is_file() {
            return self.read_from(file);
        }
        let start = file.stream_position().map_err(|error| self.unreadable(error))?;
        let size = before.len().saturating_sub(start);
        self.require_within_limit(size)?;
        self.require_allowed()?;
        let unchanged = &{
            let (this, file) = (&self, file);
            move || match file.metadata().map_err(|error| this.unreadable(error))? {
                after if (after.len(), after.modified().ok()) == (before.len(), before.modified().ok()) => Ok(()),
                _ => Err(Error::conflict(format!("the file for {} changed while it was read", this.id))
                    .with_cause(ErrorCause::FileChanged)),
            }
        };
        let watched = || WatchedFile { file, unread: size, unchanged };
        // Hashing first costs a second reading, so it is done only if the archive may have these bytes.
        if size > limits::CHUNKED_BYTES as u64 && self.archive.with_view(|view| view.has_large_rom_of(size))? {
            let hashed = self.hash(watched(), Ok)?;
            unchanged().and_then(|()| self.require_expected(hashed.digest))?;
            if self.needs_no_bytes(&hashed)? {
                return self.commit(self.leaf(&hashed), RomContent::OnlyHashed);
            }
            file.seek(SeekFrom::Start(start)).map_err(|error| self.unreadable(error))?;
        }
        self.save(watched(), unchanged)
    }

    /// Refuses now what the commit would refuse after all the reading.
    fn require_allowed(&self) -> Result<()> {
        self.id.require_kind(RomKind::Material)?;
        self.archive.check_subject()?;
        self.archive.require_role(Role::Write)
    }

    fn save(&self, mut source: impl Read, unchanged: Unchanged<'_>) -> Result<Saved> {
        let mut start = Vec::new();
        let read = source.by_ref().take(limits::CHUNKED_BYTES as u64 + 1).read_to_end(&mut start);
        if read.map_err(|error| self.unreadable(error))? <= limits::CHUNKED_BYTES {
            (self.progress)(start.len() as u64);
            let digest = Digest::of(&start);
            unchanged().and_then(|()| self.require_expected(digest))?;
            let rom = NewRom { digest: Some(digest), from: self.from.clone(), ..NewRom::new(self.id.clone(), start) };
            return self.archive.save_one(|batch| batch.stage(rom));
        }
        let source = io::Cursor::new(start).chain(source);
        if self.is_name_settled()? {
            let hashed = self.hash(source, Ok)?;
            unchanged().and_then(|()| self.require_expected(hashed.digest))?;
            return self.commit(self.leaf(&hashed), RomContent::OnlyHashed);
        }
        let saved = self.upload(source).and_then(|(upload, hashed)| {
            unchanged().and_then(|()| self.require_expected(hashed.digest))?;
            let (leaf, has_mended) = (self.leaf(&hashed), self.mend_stored_copy(&upload, &hashed)?);
            Ok(self.commit(leaf, RomContent::Uploaded(Box::new((upload, hashed))))?.mending(has_mended))
        });
        // Any writer frees the pieces that no leaf has taken. If this one cannot, the next one does.
        if self.archive.with_view(|view| Ok(view.has_open_uploads())).unwrap_or(true) {
            _ = self.archive.with_writer(|_| Ok(()));
        }
        saved
    }

    /// Writes `source` into the log in pieces.
    fn upload(&self, source: impl Read) -> Result<(Upload, Hashed)> {
        let (archive, compression) = (self.archive, self.archive.compression());
        // Two buffers go round between the threads.
        let ((to_write, pieces), (to_refill, written)) = (sync_channel::<Vec<u8>>(0), channel());
        _ = to_refill.send(Vec::new());
        let write_pieces = move || {
            let mut upload = Upload::default();
            for plain in pieces {
                let piece = Piece::new(&plain, compression);
                archive
                    .with_writer(|writer| writer.require_room().and_then(|()| writer.add_piece(&mut upload, &piece)))?;
                _ = to_refill.send(plain);
            }
            Result::Ok(upload)
        };
        std::thread::scope(|scope| {
            let writer = std::thread::Builder::new().spawn_scoped(scope, write_pieces);
            let writer = writer.map_err(|error| Error::io("cannot start a thread", error))?;
            let hashed = self.hash(source, move |piece| {
                let empty = to_write.send(piece).ok().and_then(|()| written.recv().ok());
                empty.ok_or_else(|| Error::internal("the thread that writes pieces has ended"))
            });
            // If writing has failed, that is why hashing has.
            Ok((writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, hashed?))
        })
    }

    /// Reads and hashes `source`. `take` gets each piece, and gives a buffer for the next.
    fn hash(&self, mut source: impl Read, mut take: impl FnMut(Vec<u8>) -> Result<Vec<u8>>) -> Result<Hashed> {
        let (mut chain, mut piece, mut size) = (Chain::default(), Vec::new(), 0);
        let piece_bytes = self.archive.store().settings().piece_bytes();
        loop {
            piece.resize(piece_bytes, 0);
            // Each chunk is hashed as soon as it is read, while it is in the processor's cache.
            for start in (0..piece_bytes).step_by(CHUNK_BYTES as usize) {
                let chunk = &mut piece[start..][..CHUNK_BYTES as usize];
                let count = read_up_to(&mut source, chunk).map_err(|error| self.unreadable(error))?;
                size += count as u64;
                self.require_within_limit(size)?;
                (self.progress)(size);
                if count < chunk.len() {
                    let hashed = chain.finish(&chunk[..count]);
                    piece.truncate(start + count);
                    return if piece.is_empty() { Ok(hashed) } else { take(piece).map(|_| hashed) };
                }
                chain.push(chunk);
            }
            piece = take(piece)?;
        }
    }

    /// Whether the name is taken, and its bytes need no mending. Saving can then only repeat that ROM, or be refused.
    fn is_name_settled(&self) -> Result<bool> {
        self.archive.with_view(|view| {
            let Some(row) = view.rom_row(&self.id)? else { return Ok(false) };
            let leaf = row.leaf()?;
            object_of(&leaf, row.place)?.map_or(Ok(true), |object| view.is_whole(object, leaf.states()))
        })
    }

    /// Whether the archive has these bytes whole, or has erased them.
    fn needs_no_bytes(&self, hashed: &Hashed) -> Result<bool> {
        self.archive.with_ledger(|ledger| match stored_copy(ledger, hashed)? {
            Some(object) => ledger.view.is_whole(object, Some(hashed.hash_of_states())),
            None => Ok(ledger.erasure(&Erasure::Content(hashed.digest))?.is_some()),
        })
    }

    /// If the archive has a damaged copy of the uploaded bytes, mends that copy. Tells whether it did.
    fn mend_stored_copy(&self, upload: &Upload, hashed: &Hashed) -> Result<bool> {
        let is_damaged = self.archive.with_ledger(|ledger| match stored_copy(ledger, hashed)? {
            Some(object) => Ok(!ledger.view.is_whole(object, Some(hashed.hash_of_states()))?),
            None => Ok(false),
        })?;
        if !is_damaged {
            return Ok(false);
        }
        let read = |range: Range<u64>| read_back(upload, hashed, range.start / CHUNK_BYTES).map(Into::into);
        self.archive.with_writer(|writer| {
            // It is looked up again under the lock, so that bytes which were erased meanwhile are not brought back.
            let Some(object) = self.archive.with_ledger(|ledger| stored_copy(ledger, hashed))? else {
                return Ok(false);
            };
            writer.mend(object.extent, &RightBytes { read: &read, states: &hashed.states })?;
            tracing::warn!(digest = %hashed.digest, "mended damaged content with the bytes that were saved");
            Ok(true)
        })
    }

    fn leaf(&self, hashed: &Hashed) -> RomLeaf {
        let (id, digest, size, states) = (self.id.clone(), hashed.digest, hashed.size, Some(hashed.hash_of_states()));
        let (from, by) = (self.from.clone(), self.archive.subject().map(str::to_owned));
        RomLeaf { id, digest, size, states, rom_hash: None, turns: None, run: None, endorses: None, from, by }
    }

    fn commit(&self, leaf: RomLeaf, content: RomContent) -> Result<Saved> {
        Saved::of(self.archive.commit_one(Change::Rom(leaf, content))?.0)
    }

    fn require_expected(&self, found: Digest) -> Result<()> {
        self.expected
            .filter(|it| *it != found)
            .map_or(Ok(()), |expected| Err(not_to_be_saved(&self.id, found, expected)))
    }

    fn require_within_limit(&self, size: u64) -> Result<()> {
        if size <= limits::MATERIAL_BYTES {
            return Ok(());
        }
        Err(Error::limit(format!("{} is larger than the limit of {} TiB", self.id, limits::MATERIAL_BYTES >> 40)))
    }

    /// A source that is itself a ROM fails with an error of romdb's, which is kept.
    fn unreadable(&self, error: io::Error) -> Error {
        error.downcast().unwrap_or_else(|error| Error::io(format!("cannot read the bytes for {}", self.id), error))
    }
}

/// Fills `buffer` as far as `source` goes, and tells how many bytes that was.
fn read_up_to(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match source.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// The content that the archive has under this digest, unless it has none or has erased it.
fn stored_copy(ledger: &Ledger<'_>, hashed: &Hashed) -> Result<Option<Object>> {
    let Some(index) = ledger.view.first_with_digest(&hashed.digest)? else { return Ok(None) };
    let (row, _) = ledger.row(index)?;
    let object = object_of(&row.leaf()?, row.place)?;
    Ok(object.filter(|object| (object.digest, object.extent.size()) == (hashed.digest, hashed.size)))
}

/// Chunk `number` of `upload`, checked against the state that it had on its way in.
fn read_back(upload: &Upload, Hashed { size, states, .. }: &Hashed, number: u64) -> Result<Vec<u8>> {
    debug_assert!(number < chunk_count(*size));
    let chunk = upload.read(chunk_range(number, *size))?;
    let before = number.checked_sub(1).map_or_else(first_state, |previous| states[previous as usize]);
    let is_whole = state_after(before, &chunk, number, *size) == states[number as usize];
    if is_whole { Ok(chunk) } else { Err(Error::corrupt("the disk does not give back what was just written to it")) }
}

impl fmt::Debug for Saving<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Saving").field("id", &self.id).field("expected", &self.expected).finish_non_exhaustive()
    }
}
