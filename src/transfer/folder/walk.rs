//! Listing a folder at every depth, in the order of the names that its files have in an archive.

use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::base::prefix::RomPrefix;

/// Anything in a folder, except a subfolder that has entries of its own.
#[derive(Debug)]
pub(crate) struct Entry {
    /// The path from the folder on, with `/` between its segments on every system. Bytes that are not UTF-8 are shown
    /// as U+FFFD.
    pub(crate) path: String,
    /// Where it is in the file system.
    pub(crate) location: PathBuf,
    pub(crate) found: Found,
}

/// What an [`Entry`] is.
#[derive(Debug)]
pub(crate) enum Found {
    /// A regular file, with the id that it has under the prefix.
    File(RomId),
    /// Something that has no bytes to keep.
    Omitted(Omission),
    /// A file whose path cannot be kept as a name, or a folder whose name is not UTF-8. The error does not repeat the
    /// path.
    BadName(Error),
    /// A folder that cannot be listed, so that it is unknown which files are in it. The error does not repeat the path.
    Unreadable(Error),
}

/// Something in a folder that has no bytes to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Omission {
    /// A symbolic link. It could lead to any file, and a saved ROM is permanent.
    Link,
    /// A pipe, a socket or a device.
    Special,
    EmptyFolder,
}

impl Omission {
    /// Why it is left out, for a report.
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Link => "it is a link",
            Self::Special => "it is a special file",
            Self::EmptyFolder => "it is an empty folder",
        }
    }
}

/// An iterator over the entries of a folder. It follows no link inside the folder.
///
/// Files come in the byte order of their paths, as the materials under a prefix do. The walk holds only the listings of
/// the folders that it is in, and no open handle.
pub(crate) struct Walk {
    prefix: RomPrefix,
    /// What is listed and not yet given, with the next entry last.
    waiting: Vec<Listed>,
}

struct Listed {
    /// As [`Entry::path`], but a folder's path ends in `/`. Sorting by this puts `a.txt` before `a/b`.
    path: String,
    location: PathBuf,
    file_type: FileType,
}

impl Walk {
    /// Starts at `folder`, which may itself be a link.
    ///
    /// # Errors
    /// *Not found* or *I/O* if `folder` cannot be listed.
    pub(crate) fn new(folder: &Path, prefix: &RomPrefix) -> Result<Self> {
        let waiting =
            list(folder, "").map_err(|error| Error::io(format!("cannot list {}", folder.display()), error))?;
        Ok(Self { prefix: prefix.clone(), waiting })
    }

    /// What `listed` is. A folder with entries gives `None`, and its entries come next.
    fn visit(&mut self, Listed { path, location, file_type }: &Listed) -> Option<Found> {
        Some(if file_type.is_symlink() {
            Found::Omitted(Omission::Link)
        } else if !file_type.is_file() && !file_type.is_dir() {
            Found::Omitted(Omission::Special)
        } else if location.file_name().is_some_and(|name| name.to_str().is_none()) {
            Found::BadName(Error::invalid("its name is not UTF-8").with_help("rename it"))
        } else if file_type.is_file() {
            self.prefix.join(path).map_or_else(Found::BadName, Found::File)
        } else {
            match list(location, path) {
                Err(error) => Found::Unreadable(Error::io("cannot list it", error)),
                Ok(entries) if entries.is_empty() => Found::Omitted(Omission::EmptyFolder),
                Ok(entries) => {
                    self.waiting.extend(entries);
                    return None;
                }
            }
        })
    }
}

impl Iterator for Walk {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        loop {
            let listed = self.waiting.pop()?;
            if let Some(found) = self.visit(&listed) {
                let Listed { mut path, location, .. } = listed;
                path.truncate(path.trim_end_matches('/').len());
                return Some(Entry { path, location, found });
            }
        }
    }
}

/// The entries of the folder that is at `location` and has `path`, in descending order.
fn list(location: &Path, path: &str) -> io::Result<Vec<Listed>> {
    let listed = fs::read_dir(location)?.map(|entry| {
        let entry = entry?;
        let file_type = entry.file_type()?;
        let slash = if file_type.is_dir() { "/" } else { "" };
        let path = [path, &entry.file_name().to_string_lossy(), slash].concat();
        Ok(Listed { path, location: entry.path(), file_type })
    });
    let mut listed = listed.collect::<io::Result<Vec<_>>>()?;
    listed.sort_unstable_by(|a, b| b.path.cmp(&a.path));
    Ok(listed)
}
