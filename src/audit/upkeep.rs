//! Compaction and backups: verified copies of an archive.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::VerifyReport;
use crate::archive::Reader;
use crate::archive::check::{FindingKind, does_not_verify, summary};
use crate::archive::copy::{self, Purpose, copy_verified};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::files::DraftFile;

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
    let report = copy_verified(reader, file.path(), Purpose::Backup)?.verify()?;
    let damage = report.damage();
    if damage.iter().any(|fault| fault.kind != FindingKind::Content) {
        return report.require_undamaged();
    }
    file.persist()?;
    let lacking = BTreeSet::from_iter(damage.iter().flat_map(|fault| &fault.affects).map(String::as_str));
    if lacking.is_empty() {
        return Ok(report);
    }
    let (path, lacking) = (path.display(), Vec::from_iter(lacking).join(", "));
    Err(Error::corrupt(format!("{path} was written, but lacks what is damaged in the archive: {lacking}"))
        .with_cause(ErrorCause::ContentLost))
}

pub(super) fn compact(reader: &Reader) -> Result<Compaction> {
    let bytes_before = reader.file_size()?.on_disk;
    let hard_links = super::HardLinks::of(reader.path())?.map_or(0, |links| links.count);
    match reader.upgrade()?.as_deref().map(summary) {
        Some(Some(faults)) => {
            return Err(does_not_verify(&faults).with_context("upgraded to format 2, with its faults"));
        }
        Some(None) => {}
        None => copy::replace_file(reader, |old, draft| {
            copy_verified(old, draft, Purpose::Replacement)?.verify()?.require_undamaged().map(drop)
        })?,
    }
    Ok(Compaction { bytes_before, bytes_after: reader.file_size()?.on_disk, hard_links })
}
