//! Listing and opening the files of a folder.

use std::fs::File;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::junk::{self, is_junk};
use super::{Entry, Files, Seekable};
use crate::base::error::{Error, Result};
use crate::transfer::import::pipeline::Feed;
use crate::transfer::import::stop::Stopped;

/// The reason that an import gives for skipping a link. A link could lead to any file, and a saved ROM is permanent.
pub(super) const NOT_A_FILE: &str = "it is a link or a special file";

/// Every entry under `folder`, at any depth and in order of name, except for the folders. A junk folder is not entered:
/// it is given as one entry.
pub(crate) fn walk(folder: &Path) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> + use<> {
    let mut entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    std::iter::from_fn(move || {
        loop {
            match entries.next()? {
                Ok(entry) if entry.file_type().is_dir() && is_junk(entry.file_name()) => {
                    entries.skip_current_dir();
                    return Some(Ok(entry));
                }
                Ok(entry) if entry.file_type().is_dir() => {}
                entry => return Some(entry),
            }
        }
    })
}

/// Why an entry from [`walk`] is skipped whatever it holds, if it is.
pub(crate) fn skip_reason(entry: &DirEntry) -> Option<&'static str> {
    if is_junk(entry.file_name()) {
        return Some(junk::REASON);
    }
    (!entry.file_type().is_file()).then_some(NOT_A_FILE)
}

pub(crate) struct Folder {
    entries: Vec<Entry>,
}

impl Folder {
    /// Lists `folder`, and reports to `feed` the parts of it that cannot be listed.
    pub(crate) fn list(folder: &Path, feed: &mut Feed<'_>) -> Result<Self, Stopped> {
        let mut entries = Vec::new();
        for entry in walk(folder) {
            match entry {
                Ok(entry) => {
                    let size = entry.metadata().map_or(0, |metadata| metadata.len());
                    entries.push(Entry { size, skip_reason: skip_reason(&entry), path: entry.into_path() });
                }
                Err(error) => feed.fail_walk(folder, error)?,
            }
        }
        Ok(Self { entries })
    }
}

impl Files for Folder {
    fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn item(&self, index: usize) -> String {
        self.entries[index].path.display().to_string()
    }

    fn open(&self, index: usize) -> Result<Box<dyn Seekable>> {
        open(&self.entries[index].path)
    }
}

pub(super) fn open(path: &Path) -> Result<Box<dyn Seekable>> {
    Ok(Box::new(File::open(path).map_err(|error| Error::io("cannot read it", error))?))
}
