//! Noticing that another file's bytes were copied over the open file, as `cp` does.
//!
//! redb keeps its cache and its list of free pages for as long as the header gives the same transaction number. A fork
//! of the archive can have that number too, and redb would then mix the two files' pages, and write the mixture.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::bookkeeping::primary_slot;

/// The commit that a header names.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
struct Commit {
    number: [u8; 8],
    /// The page and checksum of the root of all tables.
    root: [u8; 32],
}

impl Commit {
    fn named_by(header: &[u8]) -> Option<Self> {
        let slot = primary_slot(header)?;
        Some(Self { number: slot[104..112].try_into().ok()?, root: slot[8..40].try_into().ok()? })
    }
}

/// Follows the headers that one open of the file reads and writes.
#[derive(Debug)]
pub(super) struct OverwriteWatch {
    /// Whether nobody else may commit, so that any other header is foreign.
    is_exclusive: bool,
    last: Mutex<Option<Commit>>,
    is_overwritten: AtomicBool,
}

impl OverwriteWatch {
    pub(super) fn new(is_exclusive: bool) -> Self {
        Self { is_exclusive, last: Mutex::default(), is_overwritten: AtomicBool::new(false) }
    }

    pub(super) fn wrote(&self, header: &[u8]) {
        *self.last.lock() = Commit::named_by(header);
    }

    /// Fails if `header` cannot have followed the last one.
    pub(super) fn read(&self, header: &[u8]) -> io::Result<()> {
        if let Some(now) = Commit::named_by(header)
            && let Some(last) = self.last.lock().replace(now)
            && now != last
            && (now.number == last.number || self.is_exclusive)
        {
            self.is_overwritten.store(true, Ordering::Relaxed);
        }
        self.require_same_file()
    }

    pub(super) fn is_overwritten(&self) -> bool {
        self.is_overwritten.load(Ordering::Relaxed)
    }

    /// Fails from the moment that the file is known to be another, so that nothing more is written to it.
    pub(super) fn require_same_file(&self) -> io::Result<()> {
        if self.is_overwritten() { Err(io::Error::other("the file was overwritten while it was open")) } else { Ok(()) }
    }
}
