//! Looking up what has been erased.

use super::commit::Bars;
use super::{Reader, RomInfo};
use crate::base::error::Result;
use crate::base::id::RomId;
use crate::format::history::{Bar, EachTurn, History, HistoryOptions};
use crate::format::leaf::{EraseLeaf, Erasure};

impl Reader {
    /// The order to erase `target`, if there is one.
    pub(crate) fn erasure(&self, target: &Erasure) -> Result<Option<EraseLeaf>> {
        self.with_ledger(|ledger| Ok(ledger.erasure(target)?.map(|(leaf, _)| leaf)))
    }

    /// The order that took the content of `rom`: the one for its bytes, or else the one for its name alone.
    pub(crate) fn erasure_of(&self, rom: &RomInfo) -> Result<Option<EraseLeaf>> {
        match self.erasure(&Erasure::Content(rom.digest()))? {
            None => self.erasure(&Erasure::Name(rom.id().clone())),
            of_bytes => Ok(of_bytes),
        }
    }

    /// Whether anything was ever erased.
    #[cfg(feature = "s3")]
    pub(crate) fn has_erasures(&self) -> Result<bool> {
        self.with_ledger(|ledger| Ok(ledger.view.has_erasures()))
    }

    /// The indexes of the leaves that own the content which `target` names, oldest first.
    pub(crate) fn owners_of(&self, target: &Erasure) -> Result<Vec<u64>> {
        self.with_ledger(|ledger| match target {
            Erasure::Content(digest) => Ok(Vec::from_iter(ledger.view.first_with_digest(digest)?)),
            Erasure::Run(run) => (0..).map_while(|seq| ledger.view.segment_index(run, seq).transpose()).collect(),
            Erasure::Events(events) => ledger.event_leaves(events),
            Erasure::Name(_) | Erasure::Series(_) => Ok(Vec::new()),
        })
    }

    /// Every bar with its leaf. A *bar* keeps the later versions of an erased conversation out of the archive.
    pub(crate) fn bar_leaves(&self) -> Result<Vec<(Bar, EraseLeaf)>> {
        self.with_ledger(|ledger| {
            let mut leaves = Vec::new();
            for bar in ledger.view.bars("")? {
                let (bar, _) = bar?;
                if let Some((leaf, _)) = ledger.erasure(&Erasure::Series(bar.clone()))? {
                    leaves.push((bar, leaf));
                }
            }
            Ok(leaves)
        })
    }

    /// The archive's bars, ready for many histories to be checked. `None` if nothing was ever erased.
    pub(crate) fn bars(&self) -> Result<Option<ArchiveBars>> {
        self.with_ledger(|ledger| {
            if !ledger.view.has_erasures() {
                return Ok(None);
            }
            Ok(Some(ArchiveBars { reader: self.clone(), bars: Bars::load(ledger.view)? }))
        })
    }
}

/// An archive's bars, with the archive in which to look up the rest of them.
pub(crate) struct ArchiveBars {
    reader: Reader,
    bars: Bars,
}

impl ArchiveBars {
    pub(crate) fn is_empty(&self) -> bool {
        self.bars.is_empty()
    }

    /// The bars that keep `history` out.
    pub(crate) fn against(&self, history: &History) -> Result<Vec<Bar>> {
        self.reader.with_ledger(|ledger| self.bars.against(ledger.view, history))
    }

    /// The bars that would keep out a history with this name, these keys in its front matter and these turns.
    pub(crate) fn against_turns(&self, name: &RomId, fields: &HistoryOptions, turns: EachTurn<'_>) -> Result<Vec<Bar>> {
        self.reader.with_ledger(|ledger| self.bars.against_turns(ledger.view, name, fields, turns))
    }
}
