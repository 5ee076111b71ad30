//! Saving a material of any size from a stream or a file.
//!
//! This file decides what to do with a source. [`pieces`] reads, hashes and writes it, [`stored`] deals with bytes that
//! the archive has already, and [`watched`] notices a file that changes.

mod pieces;
mod stored;
mod watched;

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use watched::{Unchanged, WatchedFile};

use super::commit::{Change, RomContent, erased_for_good};
use super::expected::not_to_be_saved;
use super::{Archive, NewRom, Saved};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::limits;
use crate::base::threads::Pause;
use crate::format::chunks::Hashed;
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
        self.saving(id).save_from(source)
    }

    /// As [`save_from`](Self::save_from) for the file at `path`. Bytes that the archive has already are not written.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let path = folder.path().join("report.txt");
    /// std::fs::write(&path, "All is well.").unwrap();
    /// assert_eq!(archive.save_file(&"material://docs/report.txt".parse()?, &path)?.size(), 12);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `save_from`, *not found* without the file, and *conflict* if the file changes while it is read.
    pub fn save_file(&self, id: &RomId, path: impl AsRef<Path>) -> Result<Saved> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| Error::io(format!("cannot read {}", path.display()), error))?;
        self.saving(id).save_file(&file)
    }

    /// Begins to save a material from a stream or a file, with options.
    pub fn saving(&self, id: &RomId) -> Saving<'_> {
        Saving { archive: self, id: id.clone(), expected: None, from: None, progress: Box::new(|_| ()), stop: None }
    }
}

/// A material that is about to be saved, from [`Archive::saving`].
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// let (id, announced) = ("material://inbox/report".parse()?, romdb::Digest::of("the whole report"));
/// assert!(archive.saving(&id).expect(announced).save_from(&b"the whole rep"[..]).is_err());
/// assert!(archive.saving(&id).expect(announced).save_from(&b"the whole report"[..])?.created());
/// # Ok::<(), romdb::Error>(())
/// ```
#[must_use = "nothing is saved until a source is read"]
pub struct Saving<'a> {
    archive: &'a Archive,
    id: RomId,
    expected: Option<Digest>,
    from: Option<Provenance>,
    progress: Box<dyn Fn(u64) + Send + Sync + 'a>,
    stop: Option<Pause>,
}

impl<'a> Saving<'a> {
    /// Requires the bytes to have this digest. With other bytes, nothing is saved and the error is *corrupt*.
    pub fn expect(self, digest: Digest) -> Self {
        Self { expected: Some(digest), ..self }
    }

    /// Sets a function that is told how many bytes have been read. A file that is read twice counts from 0 again.
    pub fn progress(self, progress: impl Fn(u64) + Send + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Stops reading a large source once `pause` is requested. Nothing is then saved, and the error has the cause
    /// [`Stopped`](ErrorCause::Stopped).
    pub fn stop_on(self, pause: &Pause) -> Self {
        Self { stop: Some(pause.clone()), ..self }
    }

    /// Records that the ROM is imported from another archive.
    pub(crate) fn imported(self, from: Option<Provenance>) -> Self {
        Self { from, ..self }
    }

    /// Saves everything that `source` gives.
    ///
    /// # Errors
    /// As [`Archive::save_from`].
    pub fn save_from(self, source: impl Read) -> Result<Saved> {
        self.require_allowed()?;
        self.save(source, &|| Ok(()))
    }

    /// Saves `file`, from its present position on. A pipe or a device is read as any other stream.
    ///
    /// # Errors
    /// As [`Archive::save_file`].
    pub fn save_file(self, mut file: &File) -> Result<Saved> {
        let before = file.metadata().map_err(|error| self.unreadable(error))?;
        if !before.is_file() {
            return self.save_from(file);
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
        self.archive.require_role(Role::Write)?;
        // Erased bytes are kept out of the file even for a moment, if they are known beforehand.
        match self.expected.map(|digest| self.archive.erasure(&Erasure::Content(digest))).transpose()?.flatten() {
            Some(_) => Err(erased_for_good(&self.id)),
            None => Ok(()),
        }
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
        let unreadable = Error::new(ErrorKind::Io, format!("cannot read the bytes for {}", self.id));
        error.downcast().unwrap_or_else(|error| unreadable.with_source(error).with_cause(ErrorCause::SourceUnreadable))
    }
}

impl fmt::Debug for Saving<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Saving").field("id", &self.id).field("expected", &self.expected).finish_non_exhaustive()
    }
}
