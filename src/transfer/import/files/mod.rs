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

pub(super) struct Entry {
    /// Its path on disk, or its name in the zip.
    pub(super) path: PathBuf,
    pub(super) size: u64,
    /// Why it is passed over, whatever it holds.
    pub(super) skip_reason: Option<&'static str>,
}

/// A folder or a zip. An index is a place in its [`entries`](Self::entries).
pub(super) trait Files {
    fn entries(&self) -> &[Entry];

    /// What reports call a file.
    fn item(&self, index: usize) -> String;

    fn open(&self, index: usize) -> Result<Box<dyn Seekable>>;

    /// Gives `read` a file that may be too large to copy. `read` must not open another.
    fn stream(&self, index: usize, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()> {
        self.open(index).map(|mut file| read(&mut file))
    }
}

/// The first bytes of a file, which tell how it is packed.
pub(super) fn magic(file: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    file.take(4).read_to_end(&mut magic).map(|_| magic)
}
