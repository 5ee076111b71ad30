//! What a verification found.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::archive::check::{Finding, FindingKind, does_not_verify, summary};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RunId};
use crate::base::stream_id::StreamId;
use crate::format::leaf::HoldTarget;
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
    pub(super) streams: u64,
    pub(super) events: u64,
    pub(super) bytes: u64,
    pub(super) checkpoint: Option<Checkpoint>,
    pub(super) faults: Vec<Finding>,
    pub(super) distrusted: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) unfinished_erasures: Vec<String>,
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

    /// As [`into_result`](Self::into_result), but what a stolen key signed is no error, and neither is an improper
    /// erasure. Upkeep must still work on such an archive.
    pub(crate) fn require_undamaged(self) -> Result<Self> {
        require_none(&self.damage()).map(|()| self)
    }

    /// The faults other than improper erasures.
    pub(crate) fn damage(&self) -> Vec<Finding> {
        self.faults.iter().filter(|fault| fault.kind != FindingKind::Erasure).cloned().collect()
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

    /// How many streams the ledger names.
    pub fn streams(&self) -> u64 {
        self.streams
    }

    /// How many events those have, erased ones included.
    pub fn events(&self) -> u64 {
        self.events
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

    /// What is intact, but was signed by a key that is revoked at that point of the ledger. A ROM leaves this list when
    /// it is erased, or when a trusted key saves it again.
    pub fn distrusted(&self) -> &[Finding] {
        &self.distrusted
    }

    /// The ids of the ROMs, runs and streams that are erased, but whose bytes may still be in the file, because their erasure is
    /// under way or was cut short. That is no fault: the next write finishes it.
    pub fn unfinished_erasures(&self) -> &[String] {
        &self.unfinished_erasures
    }

    /// What happened after the checkpoint given to [`since`](super::VerifyOptions::since), if the archive extends it.
    pub fn changes(&self) -> Option<&Changes> {
        self.changes.as_ref()
    }
}

/// What was added to an archive after an earlier checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// ROMs saved.
    pub roms: Vec<RomId>,
    /// Runs that started or went on.
    pub runs: Vec<RunId>,
    /// Streams that were appended to.
    pub streams: Vec<StreamId>,
    /// The ids of the ROMs and runs erased, and of the streams that lost events.
    pub erased: Vec<String>,
    /// What holds were placed on.
    pub held: Vec<HoldTarget>,
    /// What holds were released from.
    pub released: Vec<HoldTarget>,
    /// The names of the keys added.
    pub keys_added: Vec<String>,
    /// The names of the keys revoked.
    pub keys_revoked: Vec<String>,
}

fn require_none(faults: &[Finding]) -> Result<()> {
    let is_undamaged = faults.iter().all(|fault| fault.kind == FindingKind::Erasure);
    let cause = if is_undamaged { ErrorCause::ImproperErasure } else { ErrorCause::VerificationFailed };
    summary(faults).map_or(Ok(()), |summary| Err(does_not_verify(&summary).with_cause(cause)))
}
