//! Listing and opening the files that an import reads, whether they lie in a folder or in a zip.
//!
//! [`Files`] is the view that folders and zips share. [`selection`] chooses which files to read, and [`finder`] finds
//! the other files of a conversation that spans several.
//!
//! A ROM cannot be changed once it is saved. So a link inside a folder or a zip is never followed, and compressed
//! content is checked to its end before any of it is given out.

pub(super) mod finder;
pub(super) mod folders;
mod junk;
pub(super) mod selection;
pub(super) mod zips;
pub(super) mod zstd;

use std::io::{Read, Seek};
use std::path::PathBuf;

use crate::base::error::Result;

pub(super) trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

/// One file of a folder or a zip.
pub(super) struct Entry {
    /// Its path on disk, or its name in the zip.
    pub(super) path: PathBuf,
    pub(super) size: u64,
    /// Why the file is skipped whatever it holds, if it is.
    pub(super) skip_reason: Option<&'static str>,
}

/// A folder or a zip. Each `index` is a position in its [`entries`](Self::entries).
pub(super) trait Files {
    fn entries(&self) -> &[Entry];

    /// A file's name in reports.
    fn item(&self, index: usize) -> String;

    fn open(&self, index: usize) -> Result<Box<dyn Seekable>>;

    /// Passes a file's content to `read`. Unlike [`open`](Self::open), this never makes a temporary copy, so it suits
    /// very large files. `read` must not open another of these files.
    fn stream(&self, index: usize, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()> {
        self.open(index).map(|mut file| read(&mut file))
    }
}

/// The first four bytes of a file, which show whether it is a zip or is compressed.
pub(super) fn magic(file: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    file.take(4).read_to_end(&mut magic).map(|_| magic)
}
