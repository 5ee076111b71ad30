//! The public methods that read a `romdb.toml`.

use std::path::Path;

use super::tables;
use crate::base::error::Result;
use crate::run::Config;

impl Config {
    /// Reads a file. The programs that the file names will run in the file's folder.
    ///
    /// # Errors
    /// *Not found* or *I/O* if the file cannot be read; otherwise as [`parse`](Self::parse).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        tables::load(path.as_ref())
    }

    /// Reads TOML whose programs will run in `folder`.
    ///
    /// # Errors
    /// *Invalid*, with the place, for a syntax error, an unknown key or a value that makes no sense.
    pub fn parse(toml: impl AsRef<[u8]>, folder: impl AsRef<Path>) -> Result<Self> {
        tables::parse(toml.as_ref(), folder.as_ref())
    }
}
