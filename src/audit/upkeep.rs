//! Compaction and backups: verified copies of an archive.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;

use super::VerifyReport;
use crate::archive::{Reader, copy};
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
    /// The file's other hard links. They now name the old file, which no later erasure will reach or report.
    pub hard_links: u64,
}

pub(super) fn backup(reader: &Reader, path: &Path) -> Result<VerifyReport> {
    reader.require_pinned()?;
    if path.symlink_metadata().is_ok() {
        return Err(Error::conflict(format!("{} already exists", path.display())));
    }
    let file = DraftFile::new(path, reader.audience())?;
    let report = copy_verified(reader, file.path(), &HashSet::new())?.verify()?.require_undamaged()?;
    file.persist().map(|()| report)
}

pub(super) fn compact(reader: &Reader) -> Result<Compaction> {
    let bytes_before = reader.file_size()?.on_disk;
    let hard_links = super::HardLinks::of(reader.path())?.map_or(0, |links| links.count);
    copy::replace_file(reader, |old, draft| {
        copy_verified(old, draft, &HashSet::new())?.verify()?.require_undamaged().map(drop)
    })?;
    Ok(Compaction { bytes_before, bytes_after: reader.file_size()?.on_disk, hard_links })
}

/// Copies the archive to `path` without the content that `dropped` names, but only if the archive verifies. A copy has
/// new indexes, which would hide any tampering with the old ones.
pub(crate) fn copy_verified(reader: &Reader, path: &Path, dropped: &HashSet<Erasure>) -> Result<Reader> {
    let _ = reader.verify()?.require_undamaged()?;
    copy::copy_into(reader, path, dropped)
}
