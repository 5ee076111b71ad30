//! The folder `ARCHIVE.pull/`, in which downloads wait to be checked and outlast an interruption.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::bucket::{Bucket, missing};
use super::layout::Name;
use super::work::{LOCK_FILE, lock_folder};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::{self, Audience};

/// One pull's hold on the folder. Nothing in it is trusted, so nothing in it is synced.
pub(super) struct Spool {
    /// The archive's path, with links resolved.
    pub(super) archive: PathBuf,
    folder: PathBuf,
    /// Whether a file that was there already has been used in place of a download.
    reused: AtomicBool,
    _lock: File,
}

impl Spool {
    pub(super) fn open(archive: &Path, patience: Duration) -> Result<Self> {
        let cannot_create = |error| Error::io(format!("cannot create {}", archive.display()), error);
        let archive = archive.canonicalize().or_else(|_| std::path::absolute(archive)).map_err(cannot_create)?;
        archive.parent().map(fs::metadata).transpose().map_err(cannot_create)?;
        let folder = files::with_suffix(&archive, ".pull");
        let lock = lock_folder(&folder, Audience::Owner, patience)?;
        let lock = lock.ok_or_else(|| Error::busy(format!("another pull is writing to {}", archive.display())))?;
        Ok(Self { archive, folder, reused: false.into(), _lock: lock })
    }

    fn path(&self, name: Name) -> PathBuf {
        self.folder.join(format!("romdb-{}-{}", name.kind.folder(), name.file()))
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::new(ErrorKind::Io, format!("cannot use the folder {}", self.folder.display())).with_source(error)
    }

    /// Downloads an object, unless it is here.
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

    /// An empty file in which to build a new archive.
    pub(super) fn draft(&self) -> Result<PathBuf> {
        let path = self.folder.join("romdb-draft");
        self.create(&path).map(|_| path)
    }

    /// A new private file. An old one is removed, not emptied: after a kill it may be a second name of the archive.
    fn create(&self, path: &Path) -> Result<File> {
        let removed = if path.symlink_metadata().is_ok() { fs::remove_file(path) } else { Ok(()) };
        removed.and_then(|()| Audience::Owner.create_file(path)).map_err(|error| self.failed(error))
    }

    /// Removes every file that a pull put here, and tells whether one was used in place of a download.
    pub(super) fn clear(&self) -> Result<bool> {
        let cleared = fs::read_dir(&self.folder).and_then(|mut entries| {
            entries.try_for_each(|entry| match entry? {
                entry if entry.file_name().as_encoded_bytes().starts_with(b"romdb-") => fs::remove_file(entry.path()),
                _ => Ok(()),
            })
        });
        cleared.map(|()| self.reused.swap(false, Ordering::Relaxed)).map_err(|error| self.failed(error))
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        // The folder stays for as long as it holds downloads.
        let _ = fs::remove_file(self.folder.join(LOCK_FILE)).and_then(|()| fs::remove_dir(&self.folder));
    }
}
