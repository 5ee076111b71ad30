//! Files that appear whole and durable, or not at all.
//!
//! A *draft* is written under a temporary name, synced, and only then given its real name. A draft never replaces an
//! existing file. Its [`Audience`] says who may open it.

mod audience;
mod open_folder;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub(crate) use audience::{Audience, inherit_access};
pub(crate) use open_folder::{EntryKind, OpenFolder};

use crate::base::error::{Error, Result};
use crate::base::fork::Homebound;

/// A file being written under a temporary name beside its destination. Dropping the draft removes the file, except in a
/// forked child.
pub(crate) struct DraftFile {
    file: Homebound<NamedTempFile>,
    path: PathBuf,
    destination: PathBuf,
}

impl DraftFile {
    /// Starts a file that `audience` may open.
    pub(crate) fn new(destination: &Path, audience: Audience) -> Result<Self> {
        let file = temporary_in(folder_of(destination), audience).map_err(|error| cannot_write(destination, error))?;
        Ok(Self { path: file.path().to_owned(), file: Homebound::new(file), destination: destination.to_owned() })
    }

    /// The temporary name.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Describes a failure to write this file.
    pub(crate) fn failed(&self, error: io::Error) -> Error {
        cannot_write(&self.destination, error)
    }

    /// Syncs the file and moves it to its destination. It is a *conflict* if the destination exists.
    pub(crate) fn persist(self) -> Result<()> {
        let (file, destination) = (self.file.into_inner()?, self.destination);
        let done = file.as_file().sync_all().and_then(|()| Ok(file.persist_noclobber(&destination)?));
        match done.and_then(|_| sync_folder_of(&destination)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::conflict(format!("{} already exists", destination.display())))
            }
            other => other.map_err(|error| cannot_write(&destination, error)),
        }
    }
}

impl Write for DraftFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.get().map_err(io::Error::other)?.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Creates a file with a unique name in `folder`. Dropping the result removes the file.
pub(crate) fn temporary_in(folder: &Path, audience: Audience) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".romdb-").suffix(".tmp").make_in(folder, |path| audience.create_file(path))
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::io(format!("cannot write {}", path.display()), error)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
thread_local! {
    /// The paths whose folder this thread has synced.
    static SYNCED: std::cell::RefCell<Vec<PathBuf>> = const { std::cell::RefCell::new(Vec::new()) };
}

/// Makes the creation or renaming of `path` durable.
pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    #[cfg(test)]
    SYNCED.with_borrow_mut(|synced| synced.push(path.to_owned()));
    // Only Unix can open a folder to sync it.
    if cfg!(unix) { File::open(folder_of(path))?.sync_all() } else { Ok(()) }
}

/// `path` with `suffix` added to its file name.
pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

#[cfg(test)]
mod tests {
    use super::SYNCED;
    use crate::{Archive, Key, OpenOptions};

    #[test]
    fn a_writer_syncs_the_folder_once_as_it_opens_and_a_reader_never() {
        let (folder, key) = (tempfile::tempdir().unwrap(), || Key::from_seed(&[1; 32]));
        let path = folder.path().canonicalize().unwrap().join("agent.romdb");
        drop((Archive::create(&path, key()).unwrap(), SYNCED.take()));
        OpenOptions::new().open_reader(&path).unwrap().checkpoint().unwrap();
        assert!(SYNCED.take().is_empty());
        for exclusive in [false, true] {
            let archive = OpenOptions::new().exclusive(exclusive).open(&path, key()).unwrap();
            assert_eq!(SYNCED.take(), std::slice::from_ref(&path));
            archive.save_material(&format!("material://t/{exclusive}").parse().unwrap(), "text").unwrap();
            assert!(SYNCED.take().is_empty());
        }
    }
}
