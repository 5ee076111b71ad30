//! Repairing an archive: making its index anew, and restoring what is damaged from a copy.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;

use crate::archive::check::{Faults, Finding, FindingKind, does_not_verify, summary};
use crate::archive::{OpenOptions, Reader, copy, rebuild};
use crate::base::error::{Error, ErrorCause, Result};

/// What a repair did, and what is still wrong.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use = "a repair reports the faults that remain here, not as an error"]
pub struct RepairReport {
    /// The faults that the archive had, and no longer has.
    pub repaired: Vec<Finding>,
    /// The sorted ids of the ROMs, runs and streams for which leaves or bytes came from the copy.
    pub restored: Vec<String>,
    /// The faults that remain.
    pub faults: Vec<Finding>,
    /// Whether the file was replaced. It is left as it was if its ledger cannot be made whole.
    pub replaced: bool,
    /// The file's other hard links. They now name the old file, which no later erasure will reach or report.
    pub hard_links: u64,
}

impl RepairReport {
    /// Whether no fault remains.
    pub fn is_ok(&self) -> bool {
        self.faults.is_empty()
    }

    /// The report if it [is ok](Self::is_ok), for use with `?`.
    ///
    /// # Errors
    /// *Corrupt*, with the first fault that remains.
    pub fn into_result(self) -> Result<Self> {
        let Some(summary) = summary(&self.faults) else { return Ok(self) };
        let is_only_content = self.faults.iter().all(|fault| fault.kind == FindingKind::Content);
        let cause = if self.replaced && is_only_content { ErrorCause::ContentLost } else { ErrorCause::LeavesLost };
        Err(does_not_verify(&summary).with_cause(cause))
    }
}

/// Opens the archive that is to be repaired.
pub(crate) fn open_for_repair(options: &OpenOptions, path: &Path) -> Result<Reader> {
    let reader = options.open_reader(path).map_err(advise_restoring)?;
    reader.require_pinned().map(|()| reader)
}

/// Damage that a repair itself fails on must not be answered with the advice to repair.
fn advise_restoring(error: Error) -> Error {
    if !error.has_cause(&ErrorCause::ArchiveDamaged) && !error.has_cause(&ErrorCause::NotAnArchive) {
        return error;
    }
    error.with_help("this file cannot be repaired; keep it, and put a backup in its place or pull from a remote anew")
}

pub(crate) fn repair(options: &OpenOptions, path: &Path, source: Option<&Reader>) -> Result<RepairReport> {
    let reader = open_for_repair(options, path)?;
    if let Some(source) = source.filter(|source| source.first_leaf_hash() != reader.first_leaf_hash()) {
        let (source, path) = (source.path().display(), path.display());
        return Err(Error::invalid(format!("{source} is another archive, not a copy of {path}")));
    }
    if source.is_some_and(|source| source.path() == reader.path()) {
        return Err(Error::invalid(format!("{} cannot be repaired from itself", path.display())));
    }
    let hard_links = super::HardLinks::of(reader.path())?.map_or(0, |links| links.count);
    let mut before = Vec::new();
    let replaced = copy::replace_file(&reader, |old, draft| {
        before = old.verify()?.damage();
        let (new, restored) = rebuild::rebuild(old, source, draft)?;
        // A fault of the ledger itself, such as a leaf that its signer had no right to, stays for good.
        let after = Faults::of(&new, &|_, _| ())?;
        after.require_among(&before)?;
        Ok(([after.others, after.altered].concat(), Vec::from_iter(restored)))
    });
    match replaced {
        Ok((faults, restored)) => {
            let remaining = HashSet::<_>::from_iter(faults.iter().map(|fault| (fault.kind, &fault.affects)));
            before.retain(|fault| !remaining.contains(&(fault.kind, &fault.affects)));
            tracing::info!(path = ?reader.path(), repaired = before.len(), faults = faults.len(), "a repair is done");
            Ok(RepairReport { repaired: before, restored, faults, replaced: true, hard_links })
        }
        Err(error) if error.has_cause(&ErrorCause::LeavesLost) || error.has_cause(&ErrorCause::VerificationFailed) => {
            let message = error.message().to_owned();
            before.insert(0, Finding { kind: FindingKind::Leaf, ledger_index: None, message, affects: Vec::new() });
            Ok(RepairReport { faults: before, ..RepairReport::default() })
        }
        Err(error) => Err(advise_restoring(error)),
    }
}
