//! A folder that is held open, so that what is written into it stays inside it.
//!
//! A path is resolved anew by each call that is given it. Someone who swaps a folder on that path for a link can
//! therefore send a later write elsewhere. On Unix, each step here starts from the open folder and follows no link. Other
//! systems have only paths, and there making a link takes a privilege.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

use super::Audience;

/// What a name in a folder stands for. A link is not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryKind {
    File,
    Folder,
    /// A link or a special file.
    Other,
}

/// Each `name` that its methods take is one segment of a path.
pub(crate) struct OpenFolder(#[cfg(unix)] File, #[cfg(not(unix))] std::path::PathBuf);

#[cfg(unix)]
impl OpenFolder {
    /// `path` itself may be a link.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// `None` if nothing has this name.
    pub(crate) fn kind_of(&self, name: &str) -> io::Result<Option<EntryKind>> {
        use rustix::fs::{AtFlags, FileType, statat};
        match statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).map(|found| FileType::from_raw_mode(found.st_mode)) {
            Ok(FileType::RegularFile) => Ok(Some(EntryKind::File)),
            Ok(FileType::Directory) => Ok(Some(EntryKind::Folder)),
            Ok(_) => Ok(Some(EntryKind::Other)),
            Err(rustix::io::Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The names of its entries, as the file system spells them.
    pub(crate) fn names(&self) -> io::Result<Vec<OsString>> {
        use std::os::unix::ffi::OsStringExt;
        let entries = rustix::fs::Dir::read_from(&self.0)?;
        entries.map(|entry| Ok(OsString::from_vec(entry?.file_name().to_bytes().to_vec()))).collect()
    }

    /// Opens an entry for reading. It does not wait for a pipe.
    pub(crate) fn open_file(&self, name: &str) -> io::Result<File> {
        self.open_entry(name, rustix::fs::OFlags::NONBLOCK)
    }

    pub(crate) fn enter(&self, name: &str) -> io::Result<Self> {
        self.open_entry(name, rustix::fs::OFlags::DIRECTORY).map(Self)
    }

    fn open_entry(&self, name: &str, flags: rustix::fs::OFlags) -> io::Result<File> {
        use rustix::fs::{Mode, OFlags, openat};
        Ok(openat(&self.0, name, flags | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    /// Creates and opens a subfolder. It is an error if the name is taken.
    pub(crate) fn create_folder(&self, name: &str, audience: Audience) -> io::Result<Self> {
        let create = |mode: u32| {
            rustix::fs::mkdirat(&self.0, name, rustix::fs::Mode::from_raw_mode(mode as _))?;
            Ok(self.enter(name)?.0)
        };
        audience.create_folder_by(create).map(Self)
    }

    /// Moves `file` here. It is an error if the name is taken.
    pub(crate) fn take(&self, file: NamedTempFile, name: &str) -> io::Result<()> {
        use rustix::fs::{AtFlags, CWD, linkat};
        // Some file systems have no hard links, and others cannot rename without replacing.
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        match rustix::fs::renameat_with(CWD, file.path(), &self.0, name, rustix::fs::RenameFlags::NOREPLACE) {
            Ok(()) => return file.keep().map(drop).map_err(io::Error::from),
            Err(rustix::io::Errno::INVAL | rustix::io::Errno::NOSYS | rustix::io::Errno::NOTSUP) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(linkat(CWD, file.path(), &self.0, name, AtFlags::empty())?)
    }
}

#[cfg(not(unix))]
impl OpenFolder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(path.to_owned()))
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Self::open(&self.0)
    }

    pub(crate) fn kind_of(&self, name: &str) -> io::Result<Option<EntryKind>> {
        match self.0.join(name).symlink_metadata() {
            Ok(found) if found.is_file() => Ok(Some(EntryKind::File)),
            Ok(found) if found.is_dir() => Ok(Some(EntryKind::Folder)),
            Ok(_) => Ok(Some(EntryKind::Other)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn names(&self) -> io::Result<Vec<OsString>> {
        self.0.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
    }

    pub(crate) fn open_file(&self, name: &str) -> io::Result<File> {
        File::open(self.0.join(name))
    }

    pub(crate) fn enter(&self, name: &str) -> io::Result<Self> {
        Ok(Self(self.0.join(name)))
    }

    pub(crate) fn create_folder(&self, name: &str, audience: Audience) -> io::Result<Self> {
        audience.create_folder(&self.0.join(name)).and_then(|()| self.enter(name))
    }

    pub(crate) fn take(&self, file: NamedTempFile, name: &str) -> io::Result<()> {
        file.persist_noclobber(self.0.join(name)).map(drop).map_err(io::Error::from)
    }
}
