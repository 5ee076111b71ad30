//! The lock bytes that tell whether a run has a driver.
//!
//! They are bytes of the archive's own file, so every name of the file leads to them, and they need no right but that to
//! open the file.

use std::ops::Range;

use super::file::ArchiveFile;
use super::lock::{self, Mode};
use super::{Access, Store, format1};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::RunId;

/// What the holder of a run's lock says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunClaim {
    /// It drives the run.
    Driving,
    /// It asks the run's driver to pause, so that it can cancel the run.
    Cancelling,
}

/// An open of the archive's file that is only for one run's locks. Dropping it releases them.
#[derive(Debug)]
pub(crate) struct RunLocks {
    file: ArchiveFile,
    first_byte: u64,
}

impl Store {
    /// With [`Access::Read`], the locks can be tested but not taken.
    pub(crate) fn run_locks(&self, run: &RunId, access: Access) -> Result<RunLocks> {
        self.require_own()?;
        let hash = Digest::of(run.as_str()).as_bytes().iter().take(8).fold(0, |high, low| high << 8 | u64::from(*low));
        let first_byte = lock::RUNS.start + hash % (lock::RUNS.end - lock::RUNS.start) / 2 * 2;
        Ok(RunLocks { file: ArchiveFile::open(&self.path, &self.settings.with_access(access))?, first_byte })
    }

    /// Whether `locks` are those of the file that the path names now.
    pub(crate) fn still_has(&self, locks: &RunLocks) -> Result<bool> {
        locks.file.is_at(&self.path)
    }
}

impl RunLocks {
    fn byte(&self, claim: RunClaim) -> Range<u64> {
        lock::byte(self.first_byte + u64::from(claim == RunClaim::Cancelling))
    }

    /// False if someone else has made the claim.
    pub(crate) fn try_claim(&self, claim: RunClaim) -> Result<bool> {
        self.file.locks.try_keep(self.byte(claim), Mode::Alone)
    }

    /// Whether someone else has made the claim.
    pub(crate) fn is_claimed(&self, claim: RunClaim) -> Result<bool> {
        // The drivers of a format 1 file take no such lock, so any other program that has the file open may be one.
        let is_unknown = claim == RunClaim::Driving && format1::is_redb_file(&self.file)?;
        self.file.locks.is_taken(if is_unknown { lock::EVERYTHING } else { self.byte(claim) })
    }
}
