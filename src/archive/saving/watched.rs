//! Reading a file that someone may be changing.

use std::fs::File;
use std::io::{self, Read};

use crate::base::error::Result;

/// A check, made just before the commit, that the source has not changed.
pub(super) type Unchanged<'u> = &'u dyn Fn() -> Result<()>;

/// Reads a file, and fails as soon as the file turns out to have grown. Reading it might otherwise never end.
pub(super) struct WatchedFile<'w> {
    pub(super) file: &'w File,
    /// How much of the file's size at the start is left. Some files, such as those in `/proc`, have more than their size.
    pub(super) unread: u64,
    pub(super) unchanged: Unchanged<'w>,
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
