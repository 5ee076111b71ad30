//! Compaction and backups: verified copies of an archive.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;

use super::VerifyReport;
use crate::archive::{Archive, Reader};
use crate::base::error::{Error, Result};
use crate::base::files::DraftFile;
use crate::format::leaf::Erasure;

/// The space that an archive took before and after it was compacted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Compaction {
    /// Bytes on disk before.
    pub bytes_before: u64,
    /// Bytes on disk after.
    pub bytes_after: u64,
    /// The file's other hard links. They keep the old file, so that no later erasure reaches or reports them.
    pub hard_links: u64,
}

impl Reader {
    /// Writes a verified copy of the archive to a new file, while writers go on. The copy appears whole or not at all.
    ///
    /// Nobody can open the copy who cannot open the archive. What a stolen key signed is copied like the rest, and the
    /// report lists it as [distrusted](VerifyReport::distrusted).
    ///
    /// # Errors
    /// *Conflict* if `path` exists, *untrusted* unless the reader is pinned, and *corrupt* if the archive has a fault.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<VerifyReport> {
        self.require_pinned()?;
        let path = path.as_ref();
        if path.symlink_metadata().is_ok() {
            return Err(Error::conflict(format!("{} already exists", path.display())));
        }
        let file = DraftFile::new(path, self.audience())?;
        let report = self.copy_verified(file.path(), &HashSet::new())?.verify()?.require_undamaged()?;
        file.create().map(|()| report)
    }

    /// Copies the archive only if it verifies, since a copy's fresh indexes would hide tampering with the old ones.
    pub(crate) fn copy_verified(&self, path: &Path, dropped: &HashSet<Erasure>) -> Result<Reader> {
        let _ = self.verify()?.require_undamaged()?;
        self.copy_into(path, dropped)
    }
}

impl Archive {
    /// Rewrites the file without its free space. Every digest, checkpoint and proof stays the same.
    ///
    /// It needs room for a second copy. A kill at any point leaves the old file or the new one.
    ///
    /// # Errors
    /// *Busy* while any other handle has the file open, and *corrupt* if the archive has a fault.
    pub fn compact(&self) -> Result<Compaction> {
        let (_, bytes_before) = self.file_size()?;
        let hard_links = super::HardLinks::of(self.path())?.map_or(0, |links| links.count);
        self.replace_file(|old, draft| {
            old.copy_verified(draft, &HashSet::new())?.verify()?.require_undamaged().map(drop)
        })?;
        Ok(Compaction { bytes_before, bytes_after: self.file_size()?.1, hard_links })
    }
}
