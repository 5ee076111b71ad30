//! What a verification found.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RunId};
use crate::format::tlog::Checkpoint;

/// The result of verifying an archive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[must_use = "verification reports faults here, not as an error"]
pub struct VerifyReport {
    pub(super) ok: bool,
    pub(super) pinned: bool,
    pub(super) deep: bool,
    pub(super) roms: u64,
    pub(super) runs: u64,
    pub(super) bytes: u64,
    pub(super) checkpoint: Option<Checkpoint>,
    pub(super) faults: Vec<Finding>,
    pub(super) distrusted: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) changes: Option<Changes>,
}

impl VerifyReport {
    /// Whether there is no [fault](Self::faults) and nothing [distrusted](Self::distrusted).
    pub fn is_ok(&self) -> bool {
        self.ok
    }

    /// The report if it [is ok](Self::is_ok), for use with `?`.
    ///
    /// # Errors
    /// *Corrupt*, with the first fault; or else *untrusted*, with the first thing that a stolen key signed.
    pub fn into_result(self) -> Result<Self> {
        require_none(&self.faults)?;
        let affected: BTreeSet<_> = self.distrusted.iter().flat_map(|finding| &finding.affects).collect();
        let Some(first) = affected.first() else { return Ok(self) };
        let more = if affected.len() > 1 { format!(" and {} more", affected.len() - 1) } else { String::new() };
        Err(Error::untrusted(format!("the archive does not verify: a stolen key signed {first}{more}"))
            .with_cause(ErrorCause::KeyRevoked)
            .with_help(
                "endorse each ROM whose content is right by saving or dumping it again with a trusted key; erase the rest",
            ))
    }

    /// As [`into_result`](Self::into_result), but lets pass what a stolen key signed, for the work that deals with it.
    pub(crate) fn require_undamaged(self) -> Result<Self> {
        require_none(&self.faults).map(|()| self)
    }

    /// Whether the root key came from outside the file. If not, the file was only found to agree with itself.
    pub fn is_pinned(&self) -> bool {
        self.pinned
    }

    /// How many ROMs the ledger names, erased ones included.
    pub fn roms(&self) -> u64 {
        self.roms
    }

    /// How many runs the ledger names.
    pub fn runs(&self) -> u64 {
        self.runs
    }

    /// How many bytes of content were hashed.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The checkpoint up to which the archive was verified, unless its signature is itself a fault.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    /// Damage and tampering.
    pub fn faults(&self) -> &[Finding] {
        &self.faults
    }

    /// What is intact but was signed by a key that is revoked for that stretch, and is neither endorsed nor erased.
    pub fn distrusted(&self) -> &[Finding] {
        &self.distrusted
    }

    /// What happened after the checkpoint given to [`since`](super::VerifyOptions::since), if the archive extends it.
    pub fn changes(&self) -> Option<&Changes> {
        self.changes.as_ref()
    }
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub message: String,
    /// The ids of the ROMs and runs that it bears on.
    pub affects: Vec<String>,
}

/// What was added to an archive after an earlier checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// ROMs saved.
    pub roms: Vec<RomId>,
    /// Runs that started or went on.
    pub runs: Vec<RunId>,
    /// The ids of the ROMs and runs erased.
    pub erased: Vec<String>,
    /// The names of the keys added.
    pub keys_added: Vec<String>,
    /// The names of the keys revoked.
    pub keys_revoked: Vec<String>,
}

fn require_none(faults: &[Finding]) -> Result<()> {
    let Some(Finding { message, affects }) = faults.first() else { return Ok(()) };
    let affected = affects.first().map(|id| format!(" (affects {id})")).unwrap_or_default();
    let more = if faults.len() > 1 { format!(", and {} more faults", faults.len() - 1) } else { String::new() };
    Err(Error::corrupt(format!("the archive does not verify: {message}{affected}{more}"))
        .with_cause(ErrorCause::VerificationFailed))
}

/// Findings being gathered. Those with one message become one.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    by_message: BTreeMap<String, (u64, BTreeSet<String>)>,
    /// How many messages and ids have been added, which is what their memory grows with.
    pub(super) weight: usize,
}

impl Findings {
    /// Adds a finding. `at` is the ledger index by which it is sorted.
    pub(super) fn add(
        &mut self,
        at: u64,
        message: impl Into<String>,
        affects: impl IntoIterator<Item = impl Into<String>>,
    ) {
        let (first, ids) = self.by_message.entry(message.into()).or_insert((at, BTreeSet::new()));
        let before = ids.len();
        ids.extend(affects.into_iter().map(Into::into));
        *first = at.min(*first);
        self.weight += (ids.len() - before).max(1);
    }

    /// Gives the value of `outcome`, or records its error as a finding. An error that says nothing about the archive's
    /// integrity ends the verification.
    pub(super) fn note<T>(&mut self, at: u64, affects: Option<&str>, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is_incidental() => Err(error),
            Err(error) => {
                self.add(at, format!("{error:#}"), affects);
                Ok(None)
            }
        }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        other.by_message.into_iter().for_each(|(message, (at, ids))| self.add(at, message, ids));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_message.is_empty()
    }

    pub(super) fn into_sorted(self) -> Vec<Finding> {
        let mut findings: Vec<_> = self.by_message.into_iter().collect();
        findings.sort_by_key(|(_, (at, _))| *at);
        findings
            .into_iter()
            .map(|(message, (_, ids))| Finding { message, affects: ids.into_iter().collect() })
            .collect()
    }

    /// *Corrupt* unless there is no finding.
    #[cfg(feature = "s3")]
    pub(crate) fn require_none(self) -> Result<()> {
        require_none(&self.into_sorted())
    }
}
