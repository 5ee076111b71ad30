//! Verifying the stored structure: every leaf, tree hash, signature, role, index row and byte of content.
//!
//! The ledger is checked in *stretches* of consecutive leaves. A stretch needs nothing from the stretch before it, so
//! threads can share the work. All of them read one view, so what writers add meanwhile is left out.
//!
//! Invariants:
//! - Nothing here writes, and nothing rests on what a handle has cached.
//! - A fault in the file becomes a [`Finding`], and the check goes on. Only an error that says nothing about the file,
//!   such as an I/O error, ends it.
//! - Memory grows only by a few words for each large ROM: a stretch is bounded, and so is the number of findings.

mod content;
mod events;
mod faults;
mod findings;
mod large;
mod leaves;
mod scan;
mod segments;
mod stretch;
mod tree;

pub(crate) use faults::Faults;
pub use findings::{Finding, FindingKind};
pub(crate) use findings::{Findings, Site, does_not_verify, summary};
pub(crate) use scan::{Progress, Scanned, scan};

use super::store::IndexSums;

/// What a part of the check has found and counted.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) faults: Findings,
    /// Content that is where it should be, but does not have its digest. Unlike `faults`, this harms nothing else.
    pub(crate) altered: Findings,
    /// What is intact, but was signed by a key that is revoked at that point of the ledger.
    pub(crate) distrusted: Findings,
    pub(crate) roms: u64,
    pub(crate) runs: u64,
    pub(crate) streams: u64,
    pub(crate) events: u64,
    /// Bytes of content that were hashed.
    pub(crate) bytes: u64,
    /// The large ROMs that have been met, whose chunks are still to be checked.
    large: Vec<large::LargeRom>,
    leaves: u64,
    index_sums: IndexSums,
}

impl Tally {
    fn absorb(&mut self, part: Self) {
        self.faults.absorb(part.faults);
        self.altered.absorb(part.altered);
        self.distrusted.absorb(part.distrusted);
        self.large.extend(part.large);
        self.leaves += part.leaves;
        self.roms += part.roms;
        self.runs += part.runs;
        self.streams += part.streams;
        self.events += part.events;
        self.bytes += part.bytes;
        self.index_sums.absorb(&part.index_sums);
    }
}

#[cfg(feature = "s3")]
pub(super) use range::first_faults;
#[cfg(feature = "s3")]
pub(crate) use range::require_sound;

#[cfg(feature = "s3")]
mod range;
