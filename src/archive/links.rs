//! Following the links between ROMs and runs: the runs that use a ROM, and the dumps of a run.
//!
//! Both kinds of link share one index, so a look-up for one kind passes over leaves of the other.

use super::ledger::misdirected;
use super::{Reader, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RunId};
use crate::format::leaf::Leaf;

/// How many links one read transaction follows.
#[cfg(any(feature = "server", feature = "mcp"))]
const LINKS_PER_TRANSACTION: usize = 128;

/// A run that pinned a plan's bytes when it started.
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) struct PlanUse {
    /// The ledger index of the run's first segment.
    pub(crate) index: u64,
    /// `None` if the run only calls those bytes, or knows them by another name.
    pub(crate) run: Option<RunId>,
}

impl Reader {
    /// The next few uses of a plan's bytes, from ledger index `from` on. The list is empty only at the end.
    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(crate) fn uses_of_plan(&self, plan: &RomInfo, from: u64) -> Result<Vec<PlanUse>> {
        self.with_ledger(|ledger| {
            let mut uses = Vec::new();
            for index in ledger.view.runs_using(&plan.digest(), from)?.take(LINKS_PER_TRANSACTION) {
                let index = index?;
                if index < from {
                    return Err(misdirected(plan.id()));
                }
                let run = match ledger.row(index)?.0.leaf()? {
                    Leaf::Run(leaf) if leaf.plan.as_ref() == Some(plan.id()) => Some(leaf.run),
                    _ => None,
                };
                uses.push(PlanUse { index, run });
            }
            Ok(uses)
        })
    }

    /// The runs that pin the plan or material with this digest, oldest first.
    ///
    /// # Errors
    /// *Corrupt* if the ledger does not bear out the index.
    pub(crate) fn runs_using(&self, digest: Digest) -> Result<Vec<RunId>> {
        self.with_ledger(|ledger| {
            let mut runs = Vec::new();
            for index in ledger.view.runs_using(&digest, 0)? {
                match ledger.row(index?)?.0.leaf()? {
                    Leaf::Run(leaf) if leaf.uses.contains(&digest) => runs.push(leaf.run),
                    Leaf::Rom(_) => {}
                    _ => return Err(misdirected(digest)),
                }
            }
            Ok(runs)
        })
    }

    /// Up to `limit` of a run's dumps, oldest first. To page, give the last one's id as `after`.
    ///
    /// # Errors
    /// *Not found* if `after` names nothing; *corrupt* if the ledger does not bear out the index.
    pub fn dumps_of(&self, run: &RunId, after: Option<&RomId>, limit: usize) -> Result<Vec<RomInfo>> {
        self.with_ledger(|ledger| {
            let from = after.map(|id| ledger.rom_as_signed(&id.into())).transpose()?.map_or(0, |it| it.index + 1);
            let mut dumps = Vec::new();
            for index in ledger.view.dumps_of(run, from)? {
                if dumps.len() == limit {
                    break;
                }
                let signed = ledger.signed(index?)?;
                match &signed.leaf {
                    // An endorsed dump has two leaves, and its name leads to the later.
                    Leaf::Rom(rom) if rom.run.as_ref() == Some(run) => {
                        if ledger.view.rom_index(&rom.id)? == Some(signed.index) {
                            dumps.push(RomInfo::new(ledger, &signed)?);
                        }
                    }
                    Leaf::Run(_) => {}
                    _ => return Err(Error::corrupt(format!("the index of the dumps of run {run} is damaged"))),
                }
            }
            Ok(dumps)
        })
    }
}
