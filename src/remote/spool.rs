//! The spool: the folder `ARCHIVE.pull/`, in which downloads wait to be verified. They stay there if a pull is
//! interrupted, so that the next pull can reuse them.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::bucket::{Bucket, missing};
use super::layout::{Name, Pieces, altered};
use super::lock::{FolderLock, LOCK_FILE, lock_folder};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, Audience};

/// The spool, locked for one pull. Its downloads are verified whenever they are used, so they need not be synced.
pub(super) struct Spool {
    /// The archive's path, with links resolved.
    pub(super) archive: PathBuf,
    pub(super) folder: PathBuf,
    /// Whether a file that was already in the folder has been used in place of a download.
    reused: AtomicBool,
    lock: FolderLock,
}

impl Spool {
    /// Creates and locks the spool of `archive`. Waits up to `patience` for another pull to end.
    pub(super) fn open(archive: &Path, patience: Duration) -> Result<Self> {
        let cannot_create = |error| Error::io(format!("cannot create {}", archive.display()), error);
        let archive = archive.canonicalize().or_else(|_| std::path::absolute(archive)).map_err(cannot_create)?;
        // The archive's folder must exist. Otherwise creating the spool would create that folder too.
        if let Some(parent) = archive.parent() {
            fs::metadata(parent).map_err(cannot_create)?;
        }
        let folder = files::with_suffix(&archive, ".pull");
        let lock = lock_folder(&folder, Audience::Owner, patience)?;
        let lock = lock.ok_or_else(|| Error::busy(format!("another pull is writing to {}", archive.display())))?;
        Ok(Self { archive, folder, reused: false.into(), lock })
    }

    fn path(&self, name: Name) -> PathBuf {
        self.folder.join(format!("romdb-{}-{}", name.kind.folder(), name.file()))
    }

    pub(super) fn failed(&self, error: io::Error) -> Error {
        Error::new(ErrorKind::Io, format!("cannot use the folder {}", self.folder.display())).with_source(error)
    }

    /// Downloads an object, unless the spool has it already.
    pub(super) fn fetch(&self, bucket: &Bucket<'_>, name: Name) -> Result<()> {
        let path = self.path(name);
        if path.exists() {
            self.reused.store(true, Ordering::Relaxed);
            return Ok(());
        }
        let unfinished = path.with_extension("part");
        let mut file = self.create(&unfinished)?;
        let found = bucket.stream(name, |piece| file.write_all(piece).map_err(|error| self.failed(error)))?;
        found.ok_or_else(|| missing(name))?;
        fs::rename(unfinished, path).map_err(|error| self.failed(error))
    }

    pub(super) fn read(&self, name: Name) -> Result<Vec<u8>> {
        fs::read(self.path(name)).map_err(|error| self.failed(error))
    }

    /// The bytes in `range` of the ROM that has these `pieces`. They lie within one piece.
    pub(super) fn read_chunk(&self, pieces: Pieces, range: Range<u64>) -> Result<Vec<u8>> {
        let ((name, whole), mut bytes) = (pieces.around(range.start), vec![0; (range.end - range.start) as usize]);
        let mut read = || {
            let mut file = File::open(self.path(name))?;
            let has_size = file.metadata()?.len() == whole.end - whole.start;
            file.seek(SeekFrom::Start(range.start - whole.start))?;
            if has_size { file.read_exact(&mut bytes).map(|()| true) } else { Ok(false) }
        };
        match read() {
            Ok(true) => Ok(bytes),
            Ok(false) => Err(altered(format_args!("{name} does not have the size that its leaf gives it"))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(missing(name)),
            Err(error) => Err(self.failed(error)),
        }
    }

    /// Creates an empty file in which to build a new archive.
    pub(super) fn draft(&self) -> Result<PathBuf> {
        let path = self.folder.join("romdb-draft");
        self.create(&path).map(|_| path)
    }

    /// Creates an empty file that only its owner can open.
    ///
    /// An old file at `path` is removed, not truncated. After a kill, the old draft may be a hard link to the archive.
    fn create(&self, path: &Path) -> Result<File> {
        let removed = if path.symlink_metadata().is_ok() { fs::remove_file(path) } else { Ok(()) };
        removed.and_then(|()| Audience::Owner.create_file(path)).map_err(|error| self.failed(error))
    }

    /// Whether a file that was already in the folder has been used since the spool was opened or last cleared.
    pub(super) fn has_reused_files(&self) -> bool {
        self.reused.load(Ordering::Relaxed)
    }

    /// Removes every file that a pull put here.
    pub(super) fn clear(&self) -> Result<()> {
        for entry in fs::read_dir(&self.folder).map_err(|error| self.failed(error))? {
            let entry = entry.map_err(|error| self.failed(error))?;
            if entry.file_name().as_encoded_bytes().starts_with(b"romdb-") {
                fs::remove_file(entry.path()).map_err(|error| self.failed(error))?;
            }
        }
        self.reused.store(false, Ordering::Relaxed);
        Ok(())
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if !self.lock.is_held() {
            return;
        }
        // Only an empty folder can be removed, so the spool stays for as long as it holds downloads.
        let _ = fs::remove_file(self.folder.join(LOCK_FILE)).and_then(|()| fs::remove_dir(&self.folder));
    }
}
