//! An archive's faults, sorted by whether a copy of the archive may be made all the same.

use std::collections::HashSet;

use super::{Finding, Progress, does_not_verify, scan, summary};
use crate::archive::Reader;
use crate::base::error::Result;

/// What a verification finds wrong with an archive.
pub(crate) struct Faults {
    /// Damaged content, which harms nothing else.
    pub(crate) altered: Vec<Finding>,
    pub(crate) others: Vec<Finding>,
}

impl Faults {
    pub(crate) fn of(reader: &Reader, progress: &Progress<'_>) -> Result<Self> {
        let tally = scan(&reader.afresh()?, 0, Some(progress))?.tally;
        if tally.altered.is_full() || tally.faults.is_full() {
            return Err(does_not_verify("it has too many faults for the rest to be checked"));
        }
        Ok(Self { altered: tally.altered.into_sorted(), others: tally.faults.into_sorted() })
    }

    /// Fails if any fault but damaged content is not one of `allowed`.
    pub(crate) fn require_among(&self, allowed: &[Finding]) -> Result<()> {
        let allowed = HashSet::<_>::from_iter(allowed.iter().map(|fault| &fault.message));
        let beyond = Vec::from_iter(self.others.iter().filter(|fault| !allowed.contains(&fault.message)).cloned());
        summary(&beyond).map_or(Ok(()), |summary| Err(does_not_verify(&summary)))
    }
}
